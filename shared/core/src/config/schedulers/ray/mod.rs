//! Ray in the cluster file and at boot.
//!
//! Ray has no queues. Work picks its nodes by their resources and their *labels*, so a pool's
//! `features` become labels. A node joins by running `ray start` with them.

pub(super) mod container;

use std::collections::BTreeMap;

use super::{
    block::{NodeSpec, SchedulerBlock, check_address, check_worker_flags, without_port},
    starter::{Starter, store_secret},
};
use crate::{
    config::{
        checker::{Checker, is_word},
        mistake::Mistake,
        pool::Pool,
    },
    units::{Amount, PoolId, Resources, join},
};

/// The label that marks a node as ours. Its value is the cluster's name.
pub const CLUSTER_LABEL: &str = "headcount-cluster";

/// The `--system-config` for a head under which a task is soon retried if its machine loses its power.
pub const SYSTEM_CONFIG: &str =
    r#"{"grpc_client_keepalive_time_ms":30000,"grpc_client_keepalive_timeout_ms":30000}"#;

/// The size of a node's object store in bytes, which Ray lists among its resources.
const OBJECT_STORE: &str = "object_store_memory";
/// What a resource's name starts with in Ray, if it stands for a model of GPU.
const ACCELERATOR: &str = "accelerator_type:";
/// The most that Ray gives its object store by default, which is 200 GB.
const MAX_OBJECT_STORE_MIB: u64 = 190_735;

const USE_RESOURCES: &str = "set it in the pool's `resources`, so that launches are planned by it";
const USE_FEATURES: &str = "write labels as the pool's `features`";
/// The flags of `ray start` that would make a node other than it was planned.
const REFUSED_FLAGS: [(&str, &str); 8] = [
    ("--head", "remove it; headcount launches only workers"),
    ("--address", "remove it; nodes join the scheduler's `address`"),
    ("--num-cpus", USE_RESOURCES),
    ("--num-gpus", USE_RESOURCES),
    ("--memory", USE_RESOURCES),
    ("--resources", USE_RESOURCES),
    ("--labels", USE_FEATURES),
    ("--labels-file", USE_FEATURES),
];

/// What `headcount init` writes and advises for this scheduler.
pub(super) const STARTER: Starter = Starter {
    kind: "ray",
    keys: &["address: 10.0.0.5:6379     # the head, as nodes reach it"],
    queue: None,
    secrets: &["RAY_AUTH_TOKEN"],
    advice,
};

/// The `scheduler` block for Ray, borrowed from its variant of `Scheduler`.
pub(super) struct Ray<'a> {
    pub(super) address: &'a str,
}

impl SchedulerBlock for Ray<'_> {
    fn can_reopen_hosts(&self) -> bool {
        false
    }

    fn check(&self, block: &mut Checker<'_>) {
        check_address(self.address, without_port(self.address), block);
    }

    fn check_queues(&self, queues: &[String], pool: &mut Checker<'_>) {
        pool.require(queues.is_empty(), &["queues"], "Ray has no queues", "remove this");
    }

    fn pool_keys(&self) -> &'static [&'static str] {
        &["worker_flags", "container"]
    }

    fn check_pool(&self, pool: &Pool, block: &mut Checker<'_>) {
        check_worker_flags(pool, &REFUSED_FLAGS, block);
        if let Some(container) = &pool.container {
            container.check(&mut block.under(&["container"]));
        }
        for (theirs, ours) in [("CPU", "cpus"), ("GPU", "gpus"), ("memory", "memory_mib")] {
            if pool.resources.get(theirs) > Amount::ZERO {
                let cause = format!("`ray start` refuses a resource that is called `{theirs}`");
                let mistake = Mistake::new(cause, format!("write `{ours}`"));
                block.report(&["resources", theirs], mistake);
            }
        }
        let is_enough = !(1..75 << 20).contains(&pool.resources.get(OBJECT_STORE).floor());
        let (cause, fix) = ("Ray's object store needs at least 75 MiB", "write its size in bytes");
        block.require(is_enough, &["resources", OBJECT_STORE], cause, fix);
    }

    /// A label is `KEY` or `KEY=VALUE`, and a key may have a prefix, as in `example.com/team`.
    fn is_feature(&self, label: &str) -> bool {
        label.splitn(2, '=').all(|side| side.split('/').all(is_word))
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
        let size = self.usable_size(node.pool, node.size);
        let mut labels = labels(node.pool_id, &node.pool.features, &size);
        labels.insert(CLUSTER_LABEL.to_owned(), node.cluster.to_string());
        let labels = labels.iter().map(|(key, value)| format!("{key}={value}"));
        // Ray finds a GPU's model itself, but may not give it the name that it was planned by.
        let resources = node.size.named().filter(|(name, _)| *name != OBJECT_STORE);
        let resources: BTreeMap<_, _> = resources
            .map(|(name, amount)| {
                let is_model = name.starts_with("gpus:");
                (resource_in_ray(name), if is_model { Amount::whole(1) } else { amount })
            })
            .collect();
        let mut variables = vec![
            ("HEADCOUNT_HEAD", with_port(self.address)),
            ("HEADCOUNT_LABELS", join(labels, ",")),
            ("HEADCOUNT_RESOURCES", serde_json::json!(resources).to_string()),
            ("HEADCOUNT_TASK_MEMORY", (size.memory_mib.floor() << 20).to_string()),
        ];
        let object_store = Some(node.size.get(OBJECT_STORE).floor()).filter(|bytes| *bytes > 0);
        variables.extend(object_store.map(|bytes| ("HEADCOUNT_OBJECT_STORE", bytes.to_string())));
        variables
    }

    /// Ray keeps 30% of the memory for its object store, up to a limit. Left alone it would take
    /// that share of whatever is free as it starts, so a node is told the exact figure.
    fn usable_size(&self, pool: &Pool, advertised: &Resources) -> Resources {
        let amounts = advertised.iter().filter(|(name, _)| *name != OBJECT_STORE);
        let mut size: Resources =
            amounts.map(|(name, amount)| (resource_from_ray(name), amount)).collect();
        if pool.resources.memory_mib == Amount::ZERO && pool.start_commands.is_empty() {
            let all = size.memory_mib.floor();
            // The kernel and Ray's own processes take about a twentieth.
            let beside = |object_store| (all * 95 / 100).saturating_sub(object_store);
            size.memory_mib = Amount::whole(match advertised.get(OBJECT_STORE).floor() {
                0 => (all * 7 / 10).max(beside(MAX_OBJECT_STORE_MIB)),
                bytes => beside(bytes >> 20),
            });
        }
        size
    }
}

/// Returns our name for one of Ray's named resources, which differs only for a model of GPU.
///
/// Ray tells names apart by case, and our nodes offer their model in capitals. Any other spelling
/// stays a resource of its own, or a machine would be bought for a task that can't run on it.
pub fn resource_from_ray(name: &str) -> String {
    match name.strip_prefix(ACCELERATOR) {
        Some(model) if model == model.to_uppercase() => format!("gpus:{}", model.to_lowercase()),
        _ => name.to_owned(),
    }
}

/// The reverse of [`resource_from_ray`].
pub fn resource_in_ray(name: &str) -> String {
    name.strip_prefix("gpus:")
        .map_or_else(|| name.to_owned(), |model| format!("{ACCELERATOR}{}", model.to_uppercase()))
}

/// Returns the block's `address`, with Ray's usual port if it gives none.
pub fn with_port(address: &str) -> String {
    if address.contains(':') { address.to_owned() } else { format!("{address}:6379") }
}

/// The labels that a pool's nodes of this size will have wherever they run, those that Ray adds
/// included. A feature with no value is a label whose value is `true`.
pub fn labels(pool: &PoolId, features: &[String], size: &Resources) -> BTreeMap<String, String> {
    let model =
        size.gpu_model().map(|it| ("ray.io/accelerator-type".to_owned(), it.to_uppercase()));
    let own = features.iter().map(|feature| feature.split_once('=').unwrap_or((feature, "true")));
    let own = [("ray.io/node-group", pool.as_str())].into_iter().chain(own);
    model.into_iter().chain(own.map(|(key, value)| (key.to_owned(), value.to_owned()))).collect()
}

fn advice(cluster: &str) -> String {
    format!(
        "Start the head without its own autoscaler, and store its token for the nodes:\n\n    \
         ray start --head --no-monitor \\\n        --system-config='{SYSTEM_CONFIG}'\n{}",
        store_secret(cluster, "RAY_AUTH_TOKEN", "\"$(cat ~/.ray/auth_token)\""),
    )
}
