//! What a job asks of its hosts besides room: the rules that a scheduler places it by.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Shape;
use crate::units::{Amount, PoolId, Resources};

/// The rules for placing one job. Most jobs have none, which is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The hosts that it may not run on: ours by instance id, and others by name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded_hosts: BTreeSet<String>,
    /// The pools whose hosts it can't run on, though they have its queue and features.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded_pools: BTreeSet<PoolId>,
    /// It asks for sockets, cores or threads, so its hosts must tell the scheduler of theirs. See
    /// [`Host::has_topology`](super::Host::has_topology).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_topology: bool,
    /// A host must be at least this large, however little of it the job takes.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub least_host: Resources,
    /// A quota: the job starts on a host only if no more than this many CPUs are then in use there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cpus_per_host: Option<u32>,
    /// The pools whose hosts have a lower such quota.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub max_cpus_in_pool: BTreeMap<PoolId, u32>,
    /// It shares a host only with jobs that have the same owner. See
    /// [`Host::owner`](super::Host::owner).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Set if the job would also take more hosts than it has ranks, and need less on each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<Box<Layouts>>,
    /// The other components of a heterogeneous job. They all start together, on different hosts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_components: Vec<Shape>,
}

impl Placement {
    /// The most CPUs that may be in use on a host of this pool, or on one that isn't ours.
    pub(crate) fn cpu_quota(&self, pool: Option<&PoolId>) -> Option<u32> {
        pool.and_then(|id| self.max_cpus_in_pool.get(id).copied()).or(self.max_cpus_per_host)
    }

    /// Whether it has no rule at all.
    pub(super) fn is_unrestricted(&self) -> bool {
        *self == Self::default()
    }
}

/// The ways in which a job's tasks can be divided evenly among hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layouts {
    /// The most hosts that it will take.
    pub max_hosts: u32,
    /// How many processes it has. One can't be split between hosts.
    pub tasks: u32,
    /// What each of them needs.
    pub per_task: Resources,
    /// What it needs on each of its hosts, besides what its tasks need.
    pub per_host: Resources,
    /// What it needs on all its hosts together, besides that.
    pub per_job: Resources,
}

impl Layouts {
    /// What the job needs on each host, if it gets so many.
    pub fn on_each_of(&self, hosts: u32) -> Resources {
        let hosts = hosts.max(1);
        let mut each = self.per_task.times(self.tasks.div_ceil(hosts));
        let share = |total: Amount| Amount::whole(total.floor().div_ceil(hosts.into()));
        let shares = self.per_job.iter().map(|(name, total)| (name, share(total)));
        for (name, amount) in self.per_host.iter().chain(shares) {
            each.set(name, each.get(name).plus(amount));
        }
        each
    }

    /// The fewest hosts of this size that hold the job, from `least` up, if any number does.
    pub(crate) fn fewest_hosts(&self, size: &Resources, least: u32) -> Option<u32> {
        let fits = |hosts| size.holds(&self.on_each_of(hosts)) > 0;
        // More hosts never need more on each, so the range can be halved.
        let (mut low, mut high) = (least, self.max_hosts);
        while low < high {
            let middle = low.midpoint(high);
            if fits(middle) { high = middle } else { low = middle + 1 }
        }
        fits(low).then_some(low)
    }
}
