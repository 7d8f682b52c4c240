//! A shape of job, worked out against this cluster's pools: what it needs, and which slots it fits.

use std::collections::BTreeSet;

use super::slots::{Origin, Slot, Tier, Usage};
use crate::{
    config::Config,
    model::{Offer, Placement, RuledOut, Shape, Spread},
    plan::input::NodeView,
    units::{Amount, Duration, PoolId, Resources, Zone},
};

/// When a request is given room on a cordoned node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// Whenever it fits.
    Always,
    /// If that is likely to cost no more than a machine of its own.
    IfNoDearer { time_limit: Option<Duration> },
}

/// What the packer places. It is made of *units*, each of which must lie on one host. A unit is a
/// whole job, or else one rank (one process) of a job that may span several hosts.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is a rule of its own")]
pub(super) struct Request<'a> {
    config: &'a Config,
    shape: &'a Shape,
    /// Whether the shape asks for no feature, and has no rule about its hosts.
    is_unrestricted: bool,
    /// The one zone that its machines may be bought in, if it is bound to one.
    zone: Option<Zone>,
    /// Whether only a reserved machine will do.
    pub(super) needs_reserved: bool,
    /// What one unit needs.
    pub(super) each: Resources,
    /// How many units make one job.
    pub(super) ranks: u32,
    /// The most hosts that they may be on.
    pub(super) max_hosts: Option<u32>,
    pub(super) sharing: Sharing,
    /// The most units that one host may take, however much room it has.
    most_per_host: u32,
    /// The pools that may run it.
    pub(super) pools: Vec<&'a PoolId>,
    /// Those of them that back off, since their new machines have failed or gone unused.
    failing_pools: Vec<&'a PoolId>,
    /// It needs no GPU, and a machine without one could run it. No GPU machine is bought or
    /// started for it then.
    pub(super) avoids_gpus: bool,
    /// Only a whole, idle host of ours will do. Floors ask for that, and so does a shape that did
    /// not start on shared room that seemed to fit it.
    pub(super) needs_empty_host: bool,
    /// The room on which such jobs have not started.
    pub(super) ruled_out: Option<RuledOut>,
    /// The same job on other numbers of hosts, which are tried in order if this one can't be had.
    pub(super) other_layouts: Vec<Self>,
    /// The parts that must start together with this one.
    pub(super) other_components: Vec<Self>,
}

impl<'a> Request<'a> {
    /// `sizes` are those of the machines that `pools` could launch.
    pub(super) fn new(
        config: &'a Config,
        shape: &'a Shape,
        pools: Vec<&'a PoolId>,
        failing_pools: Vec<&'a PoolId>,
        sizes: &[&Resources],
    ) -> Self {
        let whole = shape.each.times(shape.ranks.max(1));
        let holds_whole = |size: &&Resources| within_quota(shape, size).holds(&whole) > 0;
        let (each, ranks) = match shape.spread {
            Spread::Together => (whole, 1),
            Spread::Compact if sizes.iter().any(holds_whole) => (whole, 1),
            _ => (shape.each.clone(), shape.ranks.max(1)),
        };
        let most_per_host = match shape.spread {
            Spread::Distinct if ranks > 1 => 1,
            _ if ranks > 1 || shape.exclusive => ranks,
            _ => u32::MAX,
        };
        let mut request = Self {
            config,
            shape,
            is_unrestricted: shape.features.is_empty() && shape.placement.is_unrestricted(),
            zone: None,
            needs_reserved: false,
            each,
            ranks,
            max_hosts: shape.placement.max_hosts,
            sharing: Sharing::Always,
            most_per_host,
            pools,
            failing_pools,
            avoids_gpus: false,
            needs_empty_host: false,
            ruled_out: None,
            other_layouts: vec![],
            other_components: vec![],
        };
        request.avoids_gpus = request.fits_without_gpus(sizes);
        request
    }

    /// The job on more hosts, in each number that is the fewest for one of the sizes.
    ///
    /// There are none if it fits some machine as it is. A scheduler may not show whether the user
    /// would take more hosts, so only a job that could not otherwise run is assumed to.
    pub(super) fn wider_layouts(&self, sizes: &[&Resources]) -> Vec<Self> {
        let Some(layouts) = &self.shape.placement.layouts else { return vec![] };
        let sizes_within = sizes.iter().map(|size| within_quota(self.shape, size));
        let widths: BTreeSet<_> =
            sizes_within.filter_map(|size| layouts.fewest_hosts(&size, self.ranks)).collect();
        let on = |&ranks: &u32| {
            let each = layouts.on_each_of(ranks);
            let wider = Self { each, ranks, most_per_host: 1, ..self.clone() };
            Self { avoids_gpus: wider.fits_without_gpus(sizes), ..wider }
        };
        if widths.contains(&self.ranks) { vec![] } else { widths.iter().map(on).collect() }
    }

    fn fits_without_gpus(&self, sizes: &[&Resources]) -> bool {
        sizes.iter().any(|size| !size.has_gpus() && self.units_in(None, size) > 0)
    }

    /// Lets it have GPU machines if `can_do_without` says that no others would do, in any layout.
    pub(super) fn allow_gpus_unless(&mut self, can_do_without: impl Fn(&Self) -> bool) {
        if ![&*self].into_iter().chain(&self.other_layouts).any(can_do_without) {
            self.avoids_gpus = false;
            self.other_layouts.iter_mut().for_each(|layout| layout.avoids_gpus = false);
        }
    }

    /// Keeps it off the room that has failed it before, and off shared hosts if need be.
    pub(super) fn restrict(&mut self, ruled_out: Option<&RuledOut>, needs_empty_host: bool) {
        (self.ruled_out, self.needs_empty_host) = (ruled_out.cloned(), needs_empty_host);
        for other in self.other_layouts.iter_mut().chain(&mut self.other_components) {
            other.restrict(ruled_out, needs_empty_host);
        }
    }

    /// Says when it may have a cordoned node's room, in any of its layouts and components.
    pub(super) fn set_sharing(&mut self, sharing: Sharing) {
        self.sharing = sharing;
        for other in self.other_layouts.iter_mut().chain(&mut self.other_components) {
            other.set_sharing(sharing);
        }
    }

    /// The same request, for machines in one zone.
    pub(super) fn bound_to(&self, zone: &Zone) -> Self {
        Self { zone: Some(zone.clone()), ..self.clone() }
    }

    /// The same request, with another limit on its hosts.
    pub(super) fn on_at_most(&self, max_hosts: Option<u32>) -> Self {
        Self { max_hosts, ..self.clone() }
    }

    /// Whether its hosts must tell the scheduler of their cores and threads.
    pub(super) fn needs_topology(&self) -> bool {
        self.shape.placement.needs_topology
    }

    /// How many units an empty machine of this size takes, in a given pool or at best.
    pub(super) fn units_in(&self, pool: Option<&PoolId>, size: &Resources) -> u32 {
        let is_large_enough = size.holds(&self.shape.placement.least_host) > 0;
        if is_large_enough { self.units_beside(pool, Amount::ZERO, size) } else { 0 }
    }

    /// How many units go into `free`, on a host that has so many CPUs in use.
    fn units_beside(&self, pool: Option<&PoolId>, in_use: Amount, free: &Resources) -> u32 {
        let under_quota =
            |most: u32| Amount::whole(most.into()).minus(in_use).holds(self.each.cpus);
        let quota = self.shape.placement.cpu_quota(pool).map_or(u32::MAX, under_quota);
        free.holds(&self.each).min(self.most_per_host).min(quota)
    }

    /// Whether it may run on a machine of this size that was bought by this offer.
    pub(super) fn takes_offer(&self, pool: &PoolId, offer: &Offer, size: &Resources) -> bool {
        let has = |name: &str| {
            self.config.pools.get(pool).is_some_and(|it| it.has_feature(pool, name))
                || self.config.machine_features(offer).any(|it| it == name)
        };
        self.shape.placement.takes_offer(pool, offer, size)
            && (offer.reservation.is_some() || !self.needs_reserved)
            && self.zone.as_ref().is_none_or(|zone| *zone == offer.zone)
            && self.shape.admits(&[], has)
    }

    /// Whether the offer is in a block that would be reclaimed under it.
    pub(super) fn outlasts(&self, offer: &Offer) -> bool {
        offer.reservation.as_ref().is_some_and(|id| self.shape.placement.outlasts.contains(id))
    }

    /// Whether its components may be on the same hosts.
    pub(super) fn components_share_hosts(&self) -> bool {
        self.shape.placement.components_share_hosts
    }

    /// Whether the pool's back-off applies to it.
    pub(super) fn is_held_back_in(&self, pool: &PoolId) -> bool {
        self.failing_pools.contains(&pool)
    }

    /// Whether it can't go on a host that holds other work.
    pub(super) fn needs_host_to_itself(&self) -> bool {
        self.shape.exclusive || self.needs_empty_host
    }

    /// How many units this slot takes, which is none if the request may not or should not use it.
    pub(super) fn units_on(&self, slot: &Slot<'_>) -> u32 {
        let is_too_full =
            slot.free.cpus < self.each.cpus || slot.free.memory_mib < self.each.memory_mib;
        if is_too_full
            || self.would_waste_gpus(slot)
            || self.needs_host_to_itself() && !slot.is_idle()
        {
            return 0;
        }
        let units = self.units_beside(slot.pool, slot.size.cpus.minus(slot.free.cpus), &slot.free);
        let may_share = || slot.is_idle() || slot.owner == self.shape.placement.owner;
        if units > 0 && may_share() && self.may_run_on(slot) { units } else { 0 }
    }

    /// Whether the machines that are up or on their way could run one job, if they had no others.
    pub(super) fn fits_when_empty(&self, slots: &[Slot<'_>]) -> bool {
        let mut left = self.ranks;
        slots
            .iter()
            .filter(|slot| slot.tier != Tier::Stopped && slot.usage != Usage::Withdrawn)
            .any(|slot| {
                let units =
                    if slot.pool.is_some() { self.units_in(slot.pool, &slot.size) } else { 0 };
                if units > 0 && self.may_run_on(slot) {
                    left = left.saturating_sub(units);
                }
                left == 0
            })
    }

    /// Puts so many units on the slot.
    pub(super) fn occupy(&self, slot: &mut Slot<'_>, units: u32) {
        (slot.usage, slot.awaits_others) = (Usage::Claimed, false);
        slot.free.take(&self.each, units);
        slot.owner.clone_from(&self.shape.placement.owner);
        if self.shape.exclusive {
            slot.free = Resources::default();
        }
    }

    /// Whether any machine of its pools will do, as for most jobs. Their nodes need then not be read.
    fn takes_any_machine(&self) -> bool {
        self.is_unrestricted
            && self.zone.is_none()
            && !self.needs_reserved
            && self.ruled_out.is_none()
    }

    /// Whether the job could run on the slot's host, if there were room.
    fn may_run_on(&self, slot: &Slot<'_>) -> bool {
        let placement = &self.shape.placement;
        match (slot.pool, slot.origin) {
            (Some(pool), _) => {
                let is_barred = |node: &NodeView<'_>| {
                    placement.excluded_hosts.contains(node.id().as_str())
                        || self.ruled_out.as_ref().is_some_and(|it| it.covers(node))
                };
                self.pools.contains(&pool)
                    && slot.size.holds(&placement.least_host) > 0
                    && !(placement.needs_topology && slot.lacks_topology)
                    && (self.takes_any_machine()
                        || !slot.node().is_some_and(is_barred)
                            && slot.offers().iter().all(|offer| {
                                self.takes_offer(pool, offer, &slot.size) && !self.outlasts(offer)
                            }))
            }
            (None, Origin::Other(host)) if !self.needs_empty_host && self.ruled_out.is_none() => {
                self.shape.admits(&host.queues, |name| host.features.iter().any(|it| it == name))
                    && !placement.excluded_hosts.contains(&host.name)
            }
            (None, _) => false,
        }
    }

    /// Whether counting on this slot would keep a GPU machine for work that needs no GPU.
    ///
    /// It wouldn't if the host is already open, since the scheduler will use it whatever we think.
    /// Nor would it if GPU work has claimed the machine, which is then coming anyway, unless its
    /// pool's boots are failing.
    fn would_waste_gpus(&self, slot: &Slot<'_>) -> bool {
        let comes_anyway = || {
            slot.usage == Usage::Claimed
                && slot.pool.is_some_and(|pool| !self.is_held_back_in(pool))
        };
        self.avoids_gpus && slot.size.has_gpus() && slot.tier != Tier::Live && !comes_anyway()
    }
}

/// As much of a machine as the shape's rules let it have.
fn within_quota(shape: &Shape, size: &Resources) -> Resources {
    let Placement { least_host, max_cpus_per_host, .. } = &shape.placement;
    let mut usable = if size.holds(least_host) > 0 { size.clone() } else { Resources::default() };
    let quota = max_cpus_per_host.map_or(size.cpus, |most| Amount::whole(most.into()));
    usable.cpus = usable.cpus.min(quota);
    usable
}
