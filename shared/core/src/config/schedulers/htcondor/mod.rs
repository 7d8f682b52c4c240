//! HTCondor in the cluster file and at boot.
//!
//! HTCondor has no queues. A job picks its machines by its `requirements`, an expression over the
//! attributes in each machine's *ad*, so a pool's `features` become attributes. A node joins by
//! running a *startd*, the daemon that offers a machine to jobs, with one partitionable slot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    block::{NodeSpec, SchedulerBlock, check_address, less_kernel_memory, without_port},
    starter::{Starter, store_secret},
};
use crate::{
    config::{
        checker::{Checker, USE_A_WORD, is_word},
        pool::{Pool, USUAL_DISK_GIB},
    },
    units::{Amount, DISK, PoolId, Resources, join},
};

/// The issuer of the token with which the agent opens and closes nodes. `join.sh` has it too.
pub const TOKEN_ISSUER: &str = "headcount";
/// The commands that make the nodes' token and the agent's, as root on the head.
pub const MAKE_TOKENS: &str = include_str!("tokens.sh");

/// How much of a root disk is taken to be in use before any job runs.
const SYSTEM_GIB: u16 = 4;
/// More than any machine's local disks hold.
const ANY_LOCAL_DISKS_MIB: u64 = 1 << 30;
/// The attributes that are a node's own, and the ClassAd language's words.
const RESERVED: &str = "cpus memory disk gpus name machine start requirements rank \
    true false undefined error is isnt my target parent";

const EXAMPLE_CONF: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../infra/examples/htcondor.conf"));

/// What `headcount init` writes and advises for this scheduler.
pub(super) const STARTER: Starter = Starter {
    kind: "htcondor",
    keys: &["address: 10.0.0.5          # the central manager, as nodes reach it"],
    queue: None,
    secrets: &["CONDOR_TOKEN"],
    advice,
};

/// The `scheduler` block for HTCondor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HtCondor {
    /// Where nodes reach the central manager, as `HOST`, or `HOST:PORT` if the port is not 9618.
    pub address: String,
    /// Your `UID_DOMAIN` and `FILESYSTEM_DOMAIN`, if nodes have your users and mount their files.
    /// Without it, jobs run as `nobody`, and HTCondor transfers their files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
}

impl SchedulerBlock for HtCondor {
    fn check(&self, block: &mut Checker<'_>) {
        check_address(&self.address, without_port(&self.address), block);
        let is_valid = self.domain.as_deref().is_none_or(is_word);
        block.require(is_valid, &["domain"], "this is not a domain", USE_A_WORD);
    }

    fn later_kind(&self) -> Option<(&'static str, u32)> {
        Some(("kind: htcondor", 8))
    }

    fn check_queues(&self, queues: &[String], pool: &mut Checker<'_>) {
        pool.require(queues.is_empty(), &["queues"], "HTCondor has no queues", "remove this");
    }

    fn check_pool(&self, pool: &Pool, block: &mut Checker<'_>) {
        let (cause, fix) = (
            "a node can't join without the secret CONDOR_TOKEN",
            "add it to the pool's `secrets`; docs/htcondor.md says how to make it",
        );
        block.require(!pool.lacks_variable("CONDOR_TOKEN"), &["secrets"], cause, fix);
        let fix = "choose another name, of letters, digits and underscores";
        let cause = |name: &str| format!("a node's ad can't be given an attribute `{name}`");
        for (index, feature) in pool.features.iter().enumerate() {
            let (name, _) = attribute_of(feature);
            block.require(is_attribute(name), &["features", &index.to_string()], &cause(name), fix);
        }
        for (name, _) in custom_resources(&pool.resources) {
            block.require(is_attribute(name), &["resources", name], &cause(name), fix);
        }
    }

    /// A feature is `NAME` or `NAME=VALUE`.
    fn is_feature(&self, feature: &str) -> bool {
        feature.splitn(2, '=').all(is_word)
    }

    fn join_script(&self) -> &'static str {
        include_str!("join.sh")
    }

    fn node_secrets(&self) -> &'static [&'static str] {
        STARTER.secrets
    }

    fn install_script(&self) -> &'static str {
        include_str!("install.sh")
    }

    fn join_variables(&self, node: &NodeSpec<'_>) -> Vec<(&'static str, String)> {
        let attributes = attributes(node.pool_id, &node.pool.features, node.machine_features);
        let names = join(attributes.iter().map(|(name, _)| name), " ");
        let mut lines = vec![format!("STARTD_ATTRS = $(STARTD_ATTRS) {names}")];
        // The prefix keeps an attribute from being taken for one of HTCondor's own settings.
        lines.extend(attributes.iter().map(|(name, value)| {
            let value = value.to_string().replace('[', "{").replace(']', "}");
            format!("SLOT_TYPE_1_{name} = {value}")
        }));
        let resources = custom_resources(node.size);
        lines.extend(
            resources.map(|(name, it)| format!("MACHINE_RESOURCE_{name} = {}", it.floor())),
        );
        lines.extend(self.domain.iter().map(|domain| {
            format!("UID_DOMAIN = {domain}\nFILESYSTEM_DOMAIN = {domain}\nTRUST_UID_DOMAIN = true")
        }));
        let mut variables =
            vec![("HEADCOUNT_HEAD", self.address.clone()), ("HEADCOUNT_CONF", join(lines, "\n"))];
        variables.extend(node.pool.scratch.clone().map(|path| ("HEADCOUNT_SCRATCH", path)));
        variables
    }

    /// The planner goes by one size of disk for a whole pool. Local disks differ by type, so with
    /// `scratch` it is the jobs' `requirements` that rule out the types with too little.
    fn usable_size(&self, pool: &Pool, advertised: &Resources) -> Resources {
        let mut size = less_kernel_memory(pool, advertised);
        if size.get(DISK) == Amount::ZERO {
            let root = free_root_disk_mib(pool.machines().disk_gib());
            size.set(
                DISK,
                Amount::whole(pool.scratch.as_ref().map_or(root, |_| ANY_LOCAL_DISKS_MIB)),
            );
        }
        size
    }
}

/// What jobs are taken to have of a root disk, given the size that the pool sets.
pub fn free_root_disk_mib(disk_gib: Option<u16>) -> u64 {
    u64::from(disk_gib.unwrap_or(USUAL_DISK_GIB).saturating_sub(SYSTEM_GIB).max(1)) << 10
}

/// The resources that HTCondor doesn't find by itself, such as one that `request_fpga` asks for.
pub fn custom_resources(size: &Resources) -> impl Iterator<Item = (&str, Amount)> {
    size.named().filter(|(name, _)| *name != DISK && !name.starts_with("gpus:"))
}

/// The attributes that headcount adds to a node's ad.
pub fn attributes<'a>(
    pool: &PoolId,
    features: &'a [String],
    machine_features: &[String],
) -> Vec<(&'a str, Value)> {
    let ours = [
        ("HeadcountPool", json!(pool)),
        ("HeadcountMachine", json!(machine_features)),
        ("HeadcountFeatures", json!(features)),
    ];
    ours.into_iter().chain(features.iter().map(|feature| attribute_of(feature))).collect()
}

/// A feature with no value is `true`. A value is a string unless it is a number, `true` or `false`.
fn attribute_of(feature: &str) -> (&str, Value) {
    let (name, value) = feature.split_once('=').unwrap_or((feature, "true"));
    let plain = value.parse().ok().filter(|it: &Value| it.is_number() || it.is_boolean());
    // A version such as 1.10 is no number, since it would be written as another.
    let is_exact = plain.as_ref().map(Value::to_string).as_deref() == Some(value);
    (name, plain.filter(|_| is_exact).unwrap_or_else(|| json!(value)))
}

fn is_attribute(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with("headcount")
        && RESERVED.split(' ').all(|it| it != name)
}

fn advice(cluster: &str) -> String {
    let indented = |text: &str, heading: usize| {
        join(text.lines().skip(heading).map(|line| format!("    {line}")), "\n")
    };
    let token = "\"$(ssh HEAD sudo cat /etc/condor/headcount/headcount)\"";
    format!(
        "On the central manager and each access point, save this as\n\
         /etc/condor/config.d/90-headcount.conf, and run condor_reconfig:\n\n{}\n\n\
         As root on the central manager, where the agent will run too, make two tokens:\n\n{}\n\n\
         From here, store the first for the nodes. HEAD is the central manager's name:\n\n{}",
        indented(EXAMPLE_CONF, 3),
        indented(MAKE_TOKENS, 1),
        store_secret(cluster, "CONDOR_TOKEN", token),
    )
}
