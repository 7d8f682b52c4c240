//! The rules of the cluster file that its types can't carry.

mod clouds;

use super::{Config, MAX_NODES, MAX_POOLS, Pool, Prices, Scheduler, mistake::Mistake, yaml::Tree};
use crate::{
    boot,
    timing::{LONGEST_POLL, STALE},
    units::{Duration, Limit, PoolId},
};

pub(super) fn check(config: &Config, tree: &Tree) -> Vec<Mistake> {
    let mut mistakes = vec![];
    let mut file = Block { tree, path: vec![], mistakes: &mut mistakes };
    check_cluster(config, &mut file);
    clouds::check_access(&config.clouds, &mut file.under(&["clouds"]));
    check_scheduler(&config.scheduler, &mut file.under(&["scheduler"]));
    for (id, pool) in config.pools.iter().take(MAX_POOLS) {
        let mut block = file.under(&["pools", id.as_str()]);
        check_names(&config.scheduler, id, pool, &mut block);
        check_sizes(pool, &mut block);
        check_boot(config, id, pool, &mut block);
        clouds::check_pool(id, pool, &mut block);
    }
    mistakes
}

/// A place in the file, and the list that its mistakes go on.
struct Block<'a> {
    tree: &'a Tree,
    path: Vec<&'a str>,
    mistakes: &'a mut Vec<Mistake>,
}

impl Block<'_> {
    fn under<'b>(&'b mut self, steps: &[&'b str]) -> Block<'b> {
        Block { tree: self.tree, path: [&self.path, steps].concat(), mistakes: self.mistakes }
    }

    fn require(&mut self, holds: bool, at: &[&str], cause: &str, fix: &str) {
        if !holds {
            let span = self.tree.span_of(&[&self.path, at].concat());
            self.mistakes.push(Mistake::new(cause, fix).at(span));
        }
    }

    /// Checks that each item of a list is `valid`, and stands once.
    fn each<'t>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = &'t str>,
        valid: fn(&str) -> bool,
        (what, fix): (&str, &str),
    ) {
        let mut seen = std::collections::BTreeSet::new();
        for (index, item) in items.into_iter().enumerate() {
            let at = [key, &index.to_string()];
            self.require(valid(item), &at, &format!("`{item}` is not {what}"), fix);
            self.require(
                seen.insert(item),
                &at,
                &format!("`{item}` is listed twice"),
                "remove one",
            );
        }
    }

    fn not_empty<T>(&mut self, key: &str, list: &[T]) {
        self.require(!list.is_empty(), &[key], &format!("`{key}` is empty"), "list at least one");
    }
}

/// Safe in a scheduler's lists and expressions, and never taken for an option.
fn is_word(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

const WORD: &str = "use up to 64 letters, digits, dots, hyphens and underscores";

fn check_cluster(config: &Config, file: &mut Block<'_>) {
    let cause = format!("version {} is not known to this headcount", config.version);
    file.require(config.version == 1, &["version"], &cause, "write `version: 1`");

    let cause = format!("a cluster has from 1 to {MAX_POOLS} pools");
    let fix = "add a pool, or merge some: one pool can list several instance types";
    file.require((1..=MAX_POOLS).contains(&config.pools.len()), &["pools"], &cause, fix);

    let total = |of: fn(&Pool) -> u32| config.pools.values().map(of).fold(0, u32::saturating_add);
    let cause = format!("a cluster can have at most {MAX_NODES} nodes");
    let fix = format!("set the top-level `max_nodes` to {MAX_NODES} or less");
    let cap = config.max_nodes.unwrap_or_else(|| total(|pool| pool.max_nodes));
    let at = if config.max_nodes.is_some() { "max_nodes" } else { "pools" };
    file.require(cap <= MAX_NODES, &[at], &cause, &fix);

    let least = total(|pool| pool.min_nodes);
    let cause = format!("the pools' `min_nodes` add up to {least}, which is over `max_nodes`");
    let fits = config.max_nodes.is_none_or(|cap| least <= cap);
    file.require(fits, &["max_nodes"], &cause, "raise this, or lower a pool's `min_nodes`");

    let polls = Duration::millis(100)..=LONGEST_POLL;
    let fix = format!("choose from {} to {}", polls.start(), polls.end());
    let in_range = polls.contains(&config.agent.poll_interval);
    file.require(in_range, &["agent", "poll_interval"], "`poll_interval` is out of range", &fix);

    if let Limit::After(silence) = config.agent.terminate_nodes_after {
        let cause = "a short pause of the agent would kill running jobs";
        let fix = format!("allow at least {STALE}, and better some hours");
        file.require(silence >= STALE, &["agent", "terminate_nodes_after"], cause, &fix);
    }
}

fn check_scheduler(scheduler: &Scheduler, block: &mut Block<'_>) {
    let mut check_address = |address: &str, host: &str| {
        let valid = !host.is_empty() && host.split('.').all(is_word);
        let fix = "write the head's private address or name, such as 10.0.0.5";
        block.require(valid, &["address"], &format!("`{address}` is not an address"), fix);
    };
    match scheduler {
        Scheduler::Slurm { address } | Scheduler::Ray { address } => {
            let with_port = address.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
            check_address(address, with_port.map_or(address, |(host, _)| host));
        }
        Scheduler::GridEngine(engine) => {
            check_address(&engine.address, &engine.address);
            let cause = "`root` is not an absolute path";
            block.require(engine.root.starts_with('/'), &["root"], cause, "write your $SGE_ROOT");
            block.require(is_word(&engine.cell), &["cell"], "this is not a cell's name", WORD);
        }
        Scheduler::ClearMl(server) => {
            let urls = [
                ("address", Some(&server.address)),
                ("web_address", server.web_address.as_ref()),
                ("files_address", server.files_address.as_ref()),
            ];
            for (key, url) in urls.into_iter().filter_map(|(key, url)| Some((key, url?))) {
                let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
                let valid =
                    rest.is_some_and(|rest| !rest.is_empty() && !rest.contains([' ', '@', '?']));
                let fix = "write one such as http://10.0.0.5:8008, with no password in it";
                block.require(valid, &[key], "this is not a server's URL", fix);
            }
        }
        Scheduler::Command { command } => block.not_empty("command", command),
    }
}

fn check_names(scheduler: &Scheduler, id: &PoolId, pool: &Pool, block: &mut Block<'_>) {
    let valid = is_word(id.as_str()) && id.as_str().len() <= 32 && !id.as_str().contains('.');
    let fix = "use up to 32 letters, digits, hyphens and underscores";
    block.require(valid, &[], &format!("`{id}` is not a pool name"), fix);

    let is_ray = matches!(scheduler, Scheduler::Ray { .. });
    if is_ray {
        block.require(pool.queues.is_empty(), &["queues"], "Ray has no queues", "remove this");
    } else {
        block.require(
            !pool.queues.is_empty(),
            &["queues"],
            "the pool serves no queue",
            "list at least one under `queues`",
        );
    }
    let is_name: fn(&str) -> bool = match scheduler {
        Scheduler::ClearMl(_) => {
            |name| !name.starts_with('-') && !name.is_empty() && !name.contains(char::is_control)
        }
        _ => is_word,
    };
    block.each("queues", pool.queues.iter().map(String::as_str), is_name, ("a queue name", WORD));
    let is_feature: fn(&str) -> bool = if is_ray {
        |label| label.splitn(2, '=').all(|side| side.split('/').all(is_word))
    } else {
        is_word
    };
    block.each(
        "features",
        pool.features.iter().map(String::as_str),
        is_feature,
        ("a feature", WORD),
    );
    for (name, _) in pool.resources.iter() {
        let cause = format!("`{name}` is not a resource name");
        block.require(name.split(':').all(is_word), &["resources", name], &cause, WORD);
    }
    if let Some(Prices::ByType(prices)) = &pool.price_per_hour {
        for name in prices.keys() {
            let cause = format!("`{name}` is priced, but is not in `instance_types`");
            let listed = pool.machines().instance_types().contains(name);
            block.require(listed, &["price_per_hour", name.as_str()], &cause, "add or remove it");
        }
    }
}

fn check_sizes(pool: &Pool, block: &mut Block<'_>) {
    let max = pool.max_nodes;
    let mut check_floor = |at: &[&str], key: &str, floor: u32| {
        let cause = format!("`{key}` is {floor}, which is over the pool's `max_nodes` of {max}");
        block.require(floor <= max, &[at, &[key]].concat(), &cause, "lower it, or raise the cap");
    };
    check_floor(&[], "min_nodes", pool.min_nodes);
    check_floor(&[], "spare_nodes", pool.spare_nodes);
    for (index, schedule) in pool.schedules.iter().enumerate() {
        let at = ["schedules", &index.to_string()];
        check_floor(&at, "min_nodes", schedule.min_nodes.unwrap_or(0));
        check_floor(&at, "spare_nodes", schedule.spare_nodes.unwrap_or(0));
    }
    for (index, schedule) in pool.schedules.iter().enumerate() {
        let acts = schedule.min_nodes.or(schedule.spare_nodes).is_some();
        let (cause, fix) = ("this schedule changes nothing", "add `min_nodes` or `spare_nodes`");
        block.require(acts, &["schedules", &index.to_string()], cause, fix);
    }

    block.not_empty("capacity_type", &pool.capacity_type);
    let distinct = matches!(pool.capacity_type[..], [] | [_])
        || matches!(pool.capacity_type[..], [first, second] if first != second);
    block.require(distinct, &["capacity_type"], "a capacity type is listed twice", "remove one");

    let timeouts =
        [("boot_timeout", pool.boot_timeout), ("unhealthy_timeout", pool.unhealthy_timeout)];
    for (key, timeout) in timeouts {
        let cause = format!("`{key}` is zero, which would end every node");
        block.require(timeout > Duration::ZERO, &[key], &cause, "allow some minutes");
    }
    let lives = pool.expire_after != Limit::After(Duration::ZERO);
    block.require(lives, &["expire_after"], "nodes would expire as they start", "write never");
}

fn check_boot(config: &Config, id: &PoolId, pool: &Pool, block: &mut Block<'_>) {
    let names = pool.env.keys().map(|name| ("env", name));
    for (key, name) in names.chain(pool.secrets.keys().map(|name| ("secrets", name))) {
        let valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let cause = format!("`{name}` is not a name for an environment variable");
        block.require(valid, &[key, name], &cause, "use letters, digits and underscores");
    }
    for (index, mount) in pool.mounts.iter().enumerate() {
        let cause = format!("`{}` is not an absolute path", mount.path);
        let at = ["mounts", &index.to_string(), "path"];
        block.require(mount.path.starts_with('/'), &at, &cause, "start it with /");
    }
    if let Err(cause) = boot::check_size(config, id, pool) {
        let fix = "move long commands into the image, or into a script on a mount";
        block.require(false, &["setup_commands"], &cause, fix);
    }
}
