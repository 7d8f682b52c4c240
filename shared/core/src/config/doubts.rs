//! Finds the values in a cluster file that can be read, but may not mean what their writer thinks.
//!
//! One whose reading is plainly wrong is a mistake, and any other gets a warning. These rules look
//! at the text as it was written, so they never apply to a config that is read from the table.

use super::{
    checker::Checker,
    cluster::Config,
    mistake::Mistake,
    pool::Pool,
    schedulers::Scheduler,
    yaml::{Tree, as_bool},
};
use crate::units::{Amount, Dollars, Duration, Limit, may_mark_thousands};

const AGENT_DURATIONS: [&str; 2] = ["poll_interval", "terminate_nodes_after"];
const POOL_DURATIONS: [&str; 7] = [
    "idle_timeout",
    "drain_timeout",
    "boot_timeout",
    "unhealthy_timeout",
    "expire_after",
    "fallback_after",
    "stopped_timeout",
];

/// The built-in resources, each with the names that it has elsewhere.
const RESOURCE_NAMES: [(&str, &[&str]); 3] = [
    ("cpus", &["cpu", "ncpus", "numcpus", "vcpu", "vcpus", "cores", "slots"]),
    ("gpus", &["gpu", "ngpus", "numgpus"]),
    ("memory_mib", &["memory", "memorymib", "memorymb", "memorygib", "memorygb", "mem", "ram"]),
];
/// No machine has less memory than this, so a smaller figure is likely to be in GiB.
const LEAST_MEMORY_MIB: Amount = Amount::whole(512);

/// Looks at everything outside `pools`.
pub(super) fn doubt_cluster(config: &Config, file: &mut Checker<'_>) {
    doubt_durations(&AGENT_DURATIONS, &mut file.under(&["agent"]));
    doubt_caps(config.max_cost_per_hour, config.max_cost_per_month, file);
    // `defaults` is looked at in the pools that inherit it.
    doubt_blanks(&["defaults", "pools"], file);
    if let Scheduler::Command { command } = &config.scheduler
        && let [program] = &command[..]
        && program.contains(char::is_whitespace)
    {
        let cause = "all of this is taken as the program's name, since no shell splits it";
        let fix = "to give it arguments, write a list such as [/opt/adapter, --verbose]";
        file.warn(&["scheduler", "command"], Mistake::new(cause, fix));
    }
}

/// Looks at one pool, whose block this is.
pub(super) fn doubt_pool(pool: &Pool, block: &mut Checker<'_>) {
    doubt_durations(&POOL_DURATIONS, block);
    doubt_lifetime(pool, block);
    doubt_timeouts(pool, block);
    doubt_caps(pool.max_cost_per_hour, pool.max_cost_per_month, block);
    doubt_blanks(&[], block);
    doubt_resources(pool, block);
    doubt_shell_text(pool, block);
    if pool.aws.as_ref().and_then(|aws| as_bool(aws.placement_group.as_ref()?)).is_some() {
        let (cause, fix) = (
            "this is taken as a group's name",
            "write `auto` for a group, or remove the key for none",
        );
        block.warn(&["aws", "placement_group"], Mistake::new(cause, fix));
    }
    for index in 0..pool.schedules.len() {
        doubt_hours(&mut block.under(&["schedules", &index.to_string()]));
    }
    for (index, _) in pool.queues.iter().enumerate().filter(|(_, name)| name.contains(',')) {
        let cause = "this is read as one queue, with a comma in its name";
        let fix = "for several queues, write a list such as [small, large]";
        block.warn(&["queues", &index.to_string()], Mistake::new(cause, fix));
    }
}

/// The text under a key, if it is a duration and not a word such as `never`.
fn written_duration<'a>(key: &str, block: &Checker<'a>) -> Option<&'a str> {
    block.written(&[key])?.text().filter(|text| text.parse::<Duration>().is_ok())
}

fn doubt_durations(keys: &[&str], block: &mut Checker<'_>) {
    for key in keys {
        match written_duration(key, block).map(Duration::parse_typed) {
            Some(Err(message)) => block.report(&[key], Mistake::from_message(&message)),
            Some(Ok((_, Some(doubt)))) => block.warn(&[key], Mistake::from_message(&doubt)),
            _ => {}
        }
    }
}

fn doubt_lifetime(pool: &Pool, block: &mut Checker<'_>) {
    let (Limit::After(life), boot) = (pool.expire_after, pool.boot_timeout) else { return };
    if life >= boot {
        return;
    }
    let at = ["expire_after"];
    // A value with two readings, of which ours is too short for a boot, was meant the other way.
    if let Some(Ok((_, Some(doubt)))) = written_duration(at[0], block).map(Duration::parse_typed) {
        return block.report(&at, Mistake::from_message(&doubt));
    }
    let cause = format!(
        "`expire_after` is shorter than the `boot_timeout` of {boot}, \
         so a node may expire before it joins"
    );
    block.warn(&at, Mistake::new(cause, "raise `expire_after`, or lower `boot_timeout`"));
}

/// A timeout of zero is refused elsewhere.
fn doubt_timeouts(pool: &Pool, block: &mut Checker<'_>) {
    let timeouts =
        [("boot_timeout", pool.boot_timeout), ("unhealthy_timeout", pool.unhealthy_timeout)];
    for (key, timeout) in timeouts {
        if timeout > Duration::ZERO && timeout < Duration::seconds(1) {
            let cause = format!("`{key}` is under a second, which would end healthy nodes");
            block.warn(&[key], Mistake::new(cause, "write `m` for minutes; `ms` is milliseconds"));
        }
    }
}

/// Finds a working day on the 12-hour clock, as in 9:00 to 5:00. A leading zero rules that out.
fn doubt_hours(schedule: &mut Checker<'_>) {
    let time = |key| schedule.written(&[key])?.text()?.split_once(':');
    let (Some((opens, _)), Some((closes, minutes))) = (time("from"), time("to")) else { return };
    if let (Ok(opens @ ..=12), Ok(hour @ 1..)) = (opens.parse::<u8>(), closes.parse::<u8>())
        && closes.len() == 1
        && hour < opens
    {
        let cause = format!("`{hour}:{minutes}` is read as the next morning");
        let fix =
            format!("write {}:{minutes} for the same day, or else 0{hour}:{minutes}", hour + 12);
        schedule.warn(&["to"], Mistake::new(cause, fix));
    }
}

fn doubt_caps(per_hour: Option<Dollars>, per_month: Option<Dollars>, block: &mut Checker<'_>) {
    for (key, cap) in [("max_cost_per_hour", per_hour), ("max_cost_per_month", per_month)] {
        let Some(cap) = cap else { continue };
        if cap == Dollars::ZERO {
            let cause = format!("`{key}` is zero, which leaves nothing to spend");
            block.warn(&[key], Mistake::new(cause, "for no cap, remove the key"));
        }
        doubt_dollars(cap, &[key], block);
    }
}

/// In much of the world, 5.000 is five thousand.
pub(super) fn doubt_dollars(amount: Dollars, at: &[&str], block: &mut Checker<'_>) {
    if let Some(text) = block.written(at).and_then(Tree::text)
        && may_mark_thousands(text, '.')
    {
        let fix = "leave the point out if it marks thousands, or else write two decimals";
        block.warn(at, Mistake::new(format!("`{text}` is read as {amount}"), fix));
    }
}

/// A key with nothing after it is often a value that was forgotten, or a template's variable that
/// was not set. The entries named in `except` are passed over.
fn doubt_blanks(except: &[&str], block: &mut Checker<'_>) {
    let entries = block.written(&[]).into_iter().flat_map(Tree::entries);
    let entries = entries.filter(|(key, _)| !except.contains(key));
    for (key, blank) in entries.flat_map(|(key, value)| value.blanks(key)) {
        let effect = if key.starts_with("max_") { "it sets no cap" } else { "it sets nothing" };
        let fix = "give it a value, or remove it, or write `null` if that is meant";
        let mistake = Mistake::new(format!("`{key}` is empty, so {effect}"), fix);
        block.warn(&[], mistake.at(blank.span_of(&[])));
    }
}

fn doubt_resources(pool: &Pool, block: &mut Checker<'_>) {
    for (name, _) in pool.resources.named() {
        let kind = name.split(':').next().unwrap_or(name);
        let plain = kind.to_lowercase().replace(['_', '-'], "");
        let is_like =
            |(ours, others): &(&str, &[&str])| plain == *ours || others.contains(&plain.as_str());
        if let Some((ours, _)) = RESOURCE_NAMES.into_iter().find(is_like)
            && ours != kind
        {
            let cause = format!("`{kind}` is a resource of your own, and not the node's `{ours}`");
            let fix = format!("did you mean `{}`?", name.replacen(kind, ours, 1));
            block.warn(&["resources", name], Mistake::new(cause, fix));
        }
    }
    let memory = pool.resources.memory_mib;
    if memory > Amount::ZERO && memory < LEAST_MEMORY_MIB {
        let cause = format!("a node would have only {memory} MiB of memory for jobs");
        let fix = "write it in MiB, such as 16384 for 16 GiB";
        block.warn(&["resources", "memory_mib"], Mistake::new(cause, fix));
    }
}

/// Finds text that was written for a shell, and won't reach one as it was written.
fn doubt_shell_text(pool: &Pool, block: &mut Checker<'_>) {
    let lists = [
        ("setup_commands", &pool.setup_commands),
        ("start_commands", &pool.start_commands),
        ("boot_commands", &pool.boot_commands),
    ];
    for (key, commands) in lists {
        for (index, command) in commands.iter().enumerate() {
            // A script of several lines may have a lone quote in a here-document.
            if !command.contains('\n') && shlex::split(command).is_none() {
                let cause = "this command ends inside quotes, or in a backslash";
                let fix = "put all of it in YAML's quotes, or else ` #` ends it, \
                           as a comma does between brackets";
                block.warn(&[key, &index.to_string()], Mistake::new(cause, fix));
            }
        }
    }
    for (name, value) in &pool.env {
        let mut variables = value.split('$').skip(1).filter_map(|rest| {
            rest.trim_start_matches('{').split(|c: char| !c.is_alphanumeric() && c != '_').next()
        });
        if variables.any(|variable| variable == name) {
            let cause =
                format!("`${name}` stays as it is, since values under `env` are plain text");
            block.warn(&["env", name], Mistake::new(cause, "write the whole value out"));
        }
    }
}
