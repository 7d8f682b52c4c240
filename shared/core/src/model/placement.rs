//! What a job asks of its hosts besides room: the rules that a scheduler places it by.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Offer, PoolType, Shape};
use crate::{
    config::CapacityType,
    units::{Amount, PoolId, ReservationId, Resources, Zone},
};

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
    /// The most hosts that its ranks may be spread over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_hosts: Option<u32>,
    /// Set if the job would also take more hosts than it has ranks, and need less on each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<Box<Layouts>>,
    /// The other components of a heterogeneous job. They all start together, on different hosts
    /// unless `components_share_hosts`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_components: Vec<Shape>,
    /// Whether several components may be on one host, as a Ray placement group's bundles may.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub components_share_hosts: bool,
    /// The machines that it can't run on, in pools where it can run on others.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded_offers: BTreeSet<OfferGroup>,
    /// The types that it can't run on, in pools where it can run on others.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded_types: BTreeSet<PoolType>,
    /// The blocks that would be reclaimed before its time limit is up.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub outlasts: BTreeSet<ReservationId>,
}

/// Those of a pool's offers that are alike in all that a job can choose by, apart from room.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OfferGroup {
    /// The pool that has them.
    pub pool: PoolId,
    /// How their machines are bought.
    pub capacity_type: CapacityType,
    /// Where their machines are.
    pub zone: Zone,
    /// The model of their machines' GPUs, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_model: Option<String>,
}

impl OfferGroup {
    /// The group of an offer whose machines have this size.
    pub(crate) fn of(pool: &PoolId, offer: &Offer, size: &Resources) -> Self {
        Self {
            pool: pool.clone(),
            capacity_type: offer.capacity_type,
            zone: offer.zone.clone(),
            gpu_model: size.gpu_model().map(str::to_owned),
        }
    }
}

impl Placement {
    /// The most CPUs that may be in use on a host of this pool, or on one that isn't ours.
    pub(crate) fn cpu_quota(&self, pool: Option<&PoolId>) -> Option<u32> {
        pool.and_then(|id| self.max_cpus_in_pool.get(id).copied()).or(self.max_cpus_per_host)
    }

    /// Whether the job may run on a machine of this size that was bought by this offer.
    pub(crate) fn takes_offer(&self, pool: &PoolId, offer: &Offer, size: &Resources) -> bool {
        let excluded = &self.excluded_offers;
        let its_type =
            || PoolType { pool: pool.clone(), instance_type: offer.instance_type.clone() };
        (excluded.is_empty() || !excluded.contains(&OfferGroup::of(pool, offer, size)))
            && (self.excluded_types.is_empty() || !self.excluded_types.contains(&its_type()))
    }

    /// Whether it has no rule at all.
    pub(crate) fn is_unrestricted(&self) -> bool {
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
