//! A pool in the cluster file: which jobs its nodes serve, how many it has, and how they boot.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    clouds::{Aws, Azure, Gcp, Machines},
    prices::Prices,
    schedule::Schedule,
    schedulers::Container,
    secret::Secret,
};
use crate::units::{Dollars, Duration, Limit, PoolId, ReservationId, Resources, serde_as_text};

/// A group of nodes that have the same settings, and serve the same queues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// The queues whose jobs this pool runs: Slurm partitions, or Grid Engine or ClearML queues. It
    /// is required, except on HTCondor and Ray, which have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<String>,
    /// Names that jobs can ask for, as with Slurm's `--constraint`. On HTCondor they are attributes
    /// of a node's ad, and on Ray labels, both written `KEY=VALUE`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// Countable things that each node has, by name. `cpus`, `memory_mib` and `gpus` replace the
    /// instance type's own figures, and any other name adds a resource.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub resources: Resources,
    /// When several pools could run a job, the one with the highest priority is tried first,
    /// whatever the price.
    #[serde(default)]
    pub priority: i32,

    /// The most nodes that the pool may have.
    pub max_nodes: u32,
    /// The pool keeps at least this many nodes, whether or not there is work.
    #[serde(default)]
    pub min_nodes: u32,
    /// The pool keeps this many nodes idle, beside those that are working, so that a new job need
    /// not wait for a boot.
    #[serde(default)]
    pub spare_nodes: u32,
    /// Other values of `min_nodes` and `spare_nodes` for certain hours of the week. Where several
    /// apply, the first wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<Schedule>,

    /// How long a node with no job is kept. It is a duration, `never`, or `auto` to learn it from
    /// the pool's jobs.
    #[serde(default = "five_minutes")]
    pub idle_timeout: IdleTimeout,
    /// In a pool with several sizes, whether to buy small machines, keep long jobs off the spare
    /// room of large ones, and let those go sooner when idle. It has no effect on Ray and ClearML.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    #[schemars(extend("default" = true))]
    pub right_sizing: bool,
    /// How long a new node may take to join the scheduler. After that it is terminated, and counts
    /// as a failed boot.
    #[serde(default = "minutes::<15>")]
    pub boot_timeout: Duration,
    /// How long the scheduler may be unable to reach a node before the node is terminated, with its
    /// jobs. A node with a fault is replaced after as long, once its jobs have ended.
    #[serde(default = "minutes::<10>")]
    pub unhealthy_timeout: Duration,
    /// Patterns for the reasons that a health check gives when it drains a node, in which `*`
    /// stands for any text. Such a drain is a fault, while any other is a person's and is left alone.
    #[serde(default = "node_health_check", skip_serializing_if = "is_node_health_check")]
    #[schemars(extend("default" = NODE_HEALTH_CHECK))]
    pub unhealthy_reasons: Vec<String>,
    /// A node of this age is retired: it takes no new jobs, and goes when its jobs have ended.
    #[serde(default)]
    pub expire_after: Limit,
    /// How long a node that must go, such as a retired one, is given to finish its jobs. After that
    /// it is terminated, with its jobs. A node that goes only for lack of work or room is exempt.
    #[serde(default, skip_serializing_if = "is_never")]
    #[schemars(extend("default" = "never"))]
    pub drain_timeout: Limit,

    /// How machines are bought: `spot`, `on-demand`, `reserved`, or a list of these in order of
    /// preference. In a pool with `reservations`, `reserved` comes first unless it is listed.
    #[serde(default = "on_demand")]
    pub capacity_type: Vec<CapacityType>,
    /// The reserved capacity that the pool may use. On AWS these are the ids of Capacity
    /// Reservations and Capacity Blocks, or the ARNs of resource groups of them. On GCP they are
    /// the names of reservations, and on Azure the resource ids of capacity reservation groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<ReservationId>,
    /// How long the cloud must refuse one capacity type before the next is tried.
    #[serde(default)]
    pub fallback_after: Duration,

    /// What happens to an idle node's machine: `terminate`, or `stop` to keep its disk for a faster
    /// start. A spot or reserved machine is always terminated.
    #[serde(default)]
    pub on_idle: OnIdle,
    /// The most stopped nodes that the pool keeps. Without it, the limit is `max_nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_stopped_nodes: Option<u32>,
    /// How long a stopped node is kept before it is terminated.
    #[serde(default = "a_week")]
    pub stopped_timeout: Limit,

    /// What a machine costs an hour, in place of the cloud's price. It is one amount in dollars, or
    /// an amount for each instance type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<Prices>,
    /// The most dollars an hour that the pool's machines may cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<Dollars>,
    /// Once the pool has cost this many dollars in a month (by UTC), it launches nothing more, and
    /// its nodes go as their jobs end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_month: Option<Dollars>,

    /// File systems that a node mounts on every boot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// A folder on which a node mounts its machine's local disks, striped and formatted, on every
    /// boot. Whatever those disks held is lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch: Option<String>,
    /// Environment variables whose values a node fetches from a secret store on every boot. Write
    /// references here, never the values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Secret>,
    /// Environment variables for a node's commands and for the scheduler's daemon.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Shell commands that a node runs on its first boot, before it joins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_commands: Vec<String>,
    /// Shell commands that a node runs on every boot, after any `setup_commands` and before it
    /// joins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boot_commands: Vec<String>,
    /// Shell commands that a node runs on every boot, in place of the built-in steps that join the
    /// scheduler.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub start_commands: Vec<String>,
    /// The user who runs the pool's commands, and Ray's or ClearML's worker, in a login shell that
    /// starts in their home folder. Without it they run as root, and no profile is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_as: Option<String>,

    /// On Ray and ClearML, more arguments for `ray start` or `clearml-agent daemon`. Each item is
    /// one argument, and no shell reads it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worker_flags: Vec<String>,
    /// On Ray, a container for the node's worker to run in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    /// On ClearML, text that is added to the end of the workers' `clearml.conf`. Name a secret in
    /// it as `${NAME}`, and never write its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearml_conf: Option<String>,
    /// On ClearML, a node runs one worker for each so many of its GPUs. Without it, a node runs one
    /// worker, which has them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus_per_worker: Option<u32>,
    /// On ClearML, how often a task that has lost its worker is put back in its queue. The next
    /// loss marks it as failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = MAX_REQUEUES))]
    pub max_requeues: Option<u32>,

    /// The pool's machines, if they are on EC2. A pool has exactly one of `aws`, `gcp` and `azure`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aws: Option<Arc<Aws>>,
    /// The pool's machines, if they are on Compute Engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gcp: Option<Arc<Gcp>>,
    /// The pool's machines, if they are on Azure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) azure: Option<Arc<Azure>>,
}

/// NHC, the usual health check on Slurm clusters, starts its reasons so.
const NODE_HEALTH_CHECK: [&str; 1] = ["NHC:*"];

fn node_health_check() -> Vec<String> {
    NODE_HEALTH_CHECK.map(str::to_owned).into()
}

fn is_node_health_check(reasons: &[String]) -> bool {
    reasons == NODE_HEALTH_CHECK
}

/// The default of `max_requeues`. Ray retries a task as often.
pub(crate) const MAX_REQUEUES: u32 = 3;
/// The size of a root disk that the pool says nothing of, which is that of the smallest stock images.
pub const USUAL_DISK_GIB: u16 = 8;
/// The default `boot_timeout`.
pub(crate) const BOOT_MINUTES: u64 = 15;
/// The default `unhealthy_timeout`.
pub(super) const UNHEALTHY_MINUTES: u64 = 10;

fn yes() -> bool {
    true
}

fn is_never(limit: &Limit) -> bool {
    *limit == Limit::Never
}

fn minutes<const N: u64>() -> Duration {
    Duration::minutes(N)
}

fn five_minutes() -> IdleTimeout {
    IdleTimeout::Fixed(Limit::After(Duration::minutes(5)))
}

fn a_week() -> Limit {
    Limit::After(Duration::hours(7 * 24))
}

fn on_demand() -> Vec<CapacityType> {
    vec![CapacityType::OnDemand]
}

impl Pool {
    /// Whether headcount's own steps would start the scheduler's daemon without this variable.
    pub(crate) fn lacks_variable(&self, name: &str) -> bool {
        self.start_commands.is_empty()
            && !self.secrets.contains_key(name)
            && !self.env.contains_key(name)
    }

    /// How many nodes the pool keeps at this time if it has no jobs.
    pub fn floor_at(&self, now: Timestamp) -> u32 {
        self.min_nodes_at(now).max(self.spare_nodes_at(now))
    }

    /// Whether `price_per_hour` leaves any of its types for the cloud to price.
    pub fn needs_prices(&self) -> bool {
        let is_priced = |name| self.price_per_hour.as_ref().is_some_and(|it| it.of(name).is_some());
        !self.machines().instance_types().iter().all(is_priced)
    }

    /// How its machines are bought, in order of preference.
    pub fn capacity_types(&self) -> impl Iterator<Item = CapacityType> + Clone {
        let is_implied =
            !self.reservations.is_empty() && !self.capacity_type.contains(&CapacityType::Reserved);
        is_implied
            .then_some(CapacityType::Reserved)
            .into_iter()
            .chain(self.capacity_type.iter().copied())
    }

    /// Whether it buys nothing on demand, and yet may be billed so for a machine that outlives its
    /// reservation.
    pub(crate) fn may_get_unwanted_on_demand(&self) -> bool {
        !self.reservations.is_empty() && !self.capacity_type.contains(&CapacityType::OnDemand)
    }

    /// Whether all its nodes have this feature. `id` is its name, which is one.
    pub(crate) fn has_feature(&self, id: &PoolId, name: &str) -> bool {
        name == id.as_str() || self.features.iter().any(|it| it == name)
    }

    /// Whether any of its commands run in a login shell.
    pub(crate) fn has_login_shell(&self) -> bool {
        self.run_as.is_some() || self.container.is_some()
    }

    /// The keys that it sets, of those that only some schedulers have a use for.
    pub(super) fn scheduler_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("worker_flags", !self.worker_flags.is_empty()),
            ("container", self.container.is_some()),
            ("clearml_conf", self.clearml_conf.is_some()),
            ("gpus_per_worker", self.gpus_per_worker.is_some()),
            ("max_requeues", self.max_requeues.is_some()),
        ];
        keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key))
    }

    /// The keys that it sets and that release 0.1.0 lacks, each with the format that added it.
    pub(super) fn later_keys(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let keys = [
            ("unhealthy_reasons", 2, !is_node_health_check(&self.unhealthy_reasons)),
            ("drain_timeout", 3, !is_never(&self.drain_timeout)),
            ("run_as", 3, self.run_as.is_some()),
            ("reservations", 5, !self.reservations.is_empty()),
            ("scratch", 5, self.scratch.is_some()),
            ("boot_commands", 5, !self.boot_commands.is_empty()),
            ("exclude_types", 5, !self.machines().block().exclude_types().is_empty()),
            ("right_sizing", 7, !self.right_sizing),
        ];
        let set =
            keys.into_iter().filter_map(|(key, format, is_set)| is_set.then_some((key, format)));
        set.chain(self.scheduler_keys().map(|key| (key, 3)))
            .chain(self.machines().block().later_keys())
    }

    /// The pool's cloud block. A pool that has passed the checks has exactly one.
    pub fn machines(&self) -> Machines {
        self.cloud_blocks().next().unwrap_or_else(|| Machines::Aws(Arc::default()))
    }

    /// Every cloud block that the pool has.
    pub(super) fn cloud_blocks(&self) -> impl Iterator<Item = Machines> {
        let blocks = [
            self.gcp.clone().map(Machines::Gcp),
            self.azure.clone().map(Machines::Azure),
            self.aws.clone().map(Machines::Aws),
        ];
        blocks.into_iter().flatten()
    }

    /// The `min_nodes` that is in force at this time, by the pool's schedules.
    pub fn min_nodes_at(&self, now: Timestamp) -> u32 {
        self.scheduled(now, |schedule| schedule.min_nodes).unwrap_or(self.min_nodes)
    }

    /// The `spare_nodes` that is in force at this time, by the pool's schedules.
    pub fn spare_nodes_at(&self, now: Timestamp) -> u32 {
        self.scheduled(now, |schedule| schedule.spare_nodes).unwrap_or(self.spare_nodes)
    }

    fn scheduled(&self, now: Timestamp, floor: fn(&Schedule) -> Option<u32>) -> Option<u32> {
        self.schedules.iter().filter(|schedule| schedule.covers(now)).find_map(floor)
    }
}

/// How a machine is bought. A spot machine is cheaper, but the cloud may take it back at any time.
/// A reserved one is paid for whether or not it runs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    Spot,
    OnDemand,
    Reserved,
}

impl CapacityType {
    /// Its name in the cluster file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
            Self::Reserved => "reserved",
        }
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How long a node with no job is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleTimeout {
    /// For as long as the pool's own history of jobs and boots says that it is worth it.
    Auto,
    /// For a set time, or for ever.
    Fixed(Limit),
}

impl FromStr for IdleTimeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse().map(Self::Fixed).map_err(|advice| format!("{advice} or auto"))
    }
}

impl fmt::Display for IdleTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(limit) => limit.fmt(f),
        }
    }
}

serde_as_text!(IdleTimeout);

/// What is done with the machine of a node that goes for lack of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnIdle {
    #[default]
    Terminate,
    Stop,
}

/// A file system that a node mounts on every boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// What to mount, such as `10.0.0.5:/home`.
    pub source: String,
    /// The folder to mount it on, which is made if it is missing.
    pub path: String,
    /// The type of file system, as for `mount -t`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The options, as for `mount -o`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<String>,
}
