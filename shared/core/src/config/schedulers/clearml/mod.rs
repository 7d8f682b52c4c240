//! ClearML in the cluster file and at boot.
//!
//! A node joins by starting a *worker*, which pulls tasks from the pool's queues on the server.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    block::{FixedAtLaunch, NodeSpec, SchedulerBlock, check_queue_names, check_worker_flags},
    starter::{Starter, store_secret},
};
use crate::{
    config::{checker::Checker, mistake::Mistake, pool::Pool},
    units::{Amount, Resources, join},
};

/// The resource that counts a ClearML node's workers, each of which runs one task at a time.
pub const CLEARML_WORKERS: &str = "workers";

const KILLS_TASKS: &str = "remove it; such a worker kills its tasks when it is told to leave";
const IS_NO_WORKER: &str = "remove it; the node runs the worker in the foreground";
/// The flags of `clearml-agent daemon` under which a node could not join, or could not leave safely.
const REFUSED_FLAGS: [(&str, &str); 8] = [
    ("--services-mode", KILLS_TASKS),
    ("--dynamic-gpus", "use `gpus_per_worker`; such a worker kills its tasks when it leaves"),
    ("--detached", IS_NO_WORKER),
    ("-d", IS_NO_WORKER),
    ("--stop", IS_NO_WORKER),
    ("--queue", "list queues under the pool's `queues`"),
    ("--create-queue", "remove it; the agent creates the queues"),
    ("--git-pass", "give it as the secret CLEARML_AGENT_GIT_PASS"),
];

/// What `headcount init` writes and advises for this scheduler.
pub(super) const STARTER: Starter = Starter {
    kind: "clearml",
    keys: &["address: http://10.0.0.5:8008  # the API server"],
    queue: Some("default"),
    secrets: &["CLEARML_API_ACCESS_KEY", "CLEARML_API_SECRET_KEY"],
    advice,
};

/// The `scheduler` block for ClearML.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearMl {
    /// The URL of ClearML's API server.
    pub address: String,
    /// The URL of its web server, which is used for the links in tasks' output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_address: Option<String>,
    /// The URL of its file server, where tasks put their artifacts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_address: Option<String>,
}

impl SchedulerBlock for ClearMl {
    fn can_reopen_hosts(&self) -> bool {
        false
    }

    fn check(&self, block: &mut Checker<'_>) {
        let urls = [
            ("address", Some(&self.address)),
            ("web_address", self.web_address.as_ref()),
            ("files_address", self.files_address.as_ref()),
        ];
        for (key, url) in urls.into_iter().filter_map(|(key, url)| Some((key, url?))) {
            // A URL is stored and put into user data, so it must carry no password or token.
            let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
            let is_valid = rest.is_some_and(|it| !it.is_empty() && !it.contains([' ', '@', '?']));
            let fix = "write one such as http://10.0.0.5:8008, with no password in it";
            block.require(is_valid, &[key], "this is not a server's URL", fix);
        }
    }

    /// A queue's name is free text. It must only not look like an option to the worker's command,
    /// or break the list of queues, which has one on each line.
    fn check_queues(&self, queues: &[String], pool: &mut Checker<'_>) {
        let is_name = |name: &str| {
            !name.starts_with('-') && !name.is_empty() && !name.contains(char::is_control)
        };
        check_queue_names(queues, is_name, pool);
    }

    fn pool_keys(&self) -> &'static [&'static str] {
        &["worker_flags", "clearml_conf", "gpus_per_worker", "max_requeues"]
    }

    fn check_pool(&self, pool: &Pool, block: &mut Checker<'_>) {
        let mut refused = REFUSED_FLAGS.to_vec();
        if let Some(gpus) = pool.gpus_per_worker {
            let (cause, fix) =
                ("a worker needs at least one GPU", "for one worker, remove the key");
            block.require(gpus > 0, &["gpus_per_worker"], cause, fix);
            let fix = "remove it, or remove `gpus_per_worker`";
            refused.extend([("--gpus", fix), ("--cpu-only", fix)]);
        }
        check_worker_flags(pool, &refused, block);
        if pool.clearml_conf.as_deref().is_some_and(holds_a_secret) {
            let cause = "`clearml_conf` seems to hold a secret, which would be stored in the table";
            let fix = "list it under `secrets`, and write ${NAME} in its place, outside any quotes";
            block.report(&["clearml_conf"], Mistake::new(cause, fix).hiding_the_line());
        }
    }

    fn join_script(&self) -> &'static str {
        concat!(include_str!("../worker.sh"), include_str!("join.sh"))
    }

    fn node_secrets(&self) -> &'static [&'static str] {
        STARTER.secrets
    }

    fn install_script(&self) -> &'static str {
        concat!(include_str!("../pip.sh"), include_str!("install.sh"))
    }

    fn join_variables(&self, node: &NodeSpec<'_>) -> Vec<(&'static str, String)> {
        let gpu_lists = node.pool.gpus_per_worker.map(|each| {
            let each = u64::from(each);
            let list = |worker| join(worker * each..(worker + 1) * each, ",");
            // The check of the cluster file gets here with any figure that a user has written.
            join((0..workers(node.pool, node.size).min(1024)).map(list), "\n")
        });
        let variables = [
            ("HEADCOUNT_GPU_LISTS", gpu_lists),
            ("HEADCOUNT_CONF", node.pool.clearml_conf.clone()),
            ("CLEARML_WEB_HOST", self.web_address.clone()),
            ("CLEARML_FILES_HOST", self.files_address.clone()),
            ("CLEARML_API_HOST", Some(self.address.clone())),
            ("HEADCOUNT_QUEUES", Some(node.pool.queues.join("\n"))),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn usable_size(&self, pool: &Pool, advertised: &Resources) -> Resources {
        let mut size = advertised.clone();
        size.set(CLEARML_WORKERS, Amount::whole(workers(pool, advertised)));
        size
    }

    /// A worker is given its queues when it starts, and can't be told of others.
    fn fixed_at_launch(&self) -> FixedAtLaunch {
        FixedAtLaunch::BlockAndQueues
    }
}

/// How many workers one of the pool's machines of this size runs.
fn workers(pool: &Pool, size: &Resources) -> u64 {
    pool.gpus_per_worker.map_or(1, |each| size.gpus.floor() / u64::from(each.max(1)))
}

/// Whether a `clearml.conf` writes out the value of a key that ClearML has for a secret.
fn holds_a_secret(conf: &str) -> bool {
    const ENDINGS: [&str; 6] =
        ["secret", "secret_key", "account_key", "git_pass", "password", "token"];
    let lines = conf.lines().filter(|line| !line.trim_start().starts_with(['#', '/']));
    lines.flat_map(|line| line.split(',')).any(|text| {
        text.match_indices([':', '=']).any(|(at, _)| {
            let key = text[..at].trim_end_matches([' ', '"']).to_lowercase();
            let value = text[at + 1..].trim_start();
            let is_harmless = ["${", "\"${", "\"\"", "{", "null", "true", "false"];
            ENDINGS.iter().any(|ending| key.ends_with(ending))
                && !value.is_empty()
                && !is_harmless.iter().any(|start| value.starts_with(start))
        })
    })
}

fn advice(cluster: &str) -> String {
    format!(
        "Stop ClearML's own autoscaler, and store the workers' keys:\n\n{}\n{}",
        store_secret(cluster, "CLEARML_API_ACCESS_KEY", "KEY"),
        store_secret(cluster, "CLEARML_API_SECRET_KEY", "SECRET"),
    )
}
