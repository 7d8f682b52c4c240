//! Says which machines recent trouble rules out: refusals that are cooling down, failed boots, and
//! nodes that went unused.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    model::{BootRecord, Cooldown, Listing, Node, Offer, Shortage, Wait},
    plan::{
        feedback::{BootRecords, FLOOR_SERVICE, Feedback},
        input::{Context, NodeView},
        scale_out::{
            request::Request,
            slots::{Slot, Tier},
        },
    },
    units::PoolId,
};

/// After throttling, one plan asks for only so many machines. A cloud refuses the whole of a
/// request that is over its allowance, while a small one gets through as the allowance refills.
const MOST_WHEN_THROTTLED: u32 = 50;

/// The back-offs that are in force for one plan, and how much of each pool's retry it has used.
#[derive(Clone)]
pub(super) struct Obstacles<'a> {
    cx: &'a Context<'a>,
    /// The cooldowns that have not yet ended.
    cooldowns: Vec<Cooldown>,
    /// The pools that back off.
    failing: BTreeMap<PoolId, Failing>,
    /// How many more machines this plan may ask for, in each pool that was throttled lately.
    throttled: BTreeMap<PoolId, u32>,
}

/// What became of a pool's last nodes.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Unused,
    Faults,
    FailedBoots,
}

/// A pool whose last nodes failed to boot, got faults or went unused.
#[derive(Clone)]
struct Failing {
    cause: Cause,
    retry: Retry,
    /// Set if they went unused. Jobs that have waited only since a later time are not held back.
    unused_for_jobs_until: Option<Timestamp>,
}

/// How far a pool that backs off has got with trying again.
#[derive(Clone, Copy)]
enum Retry {
    /// It launches nothing until then.
    NotBefore(Timestamp),
    /// One job's nodes may be launched, as a test.
    Allowed,
    /// They have been, and the other jobs wait to see whether they boot.
    UnderWay,
}

impl<'a> Obstacles<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        feedback: &Feedback,
        boots: &BootRecords,
        slots: &[Slot<'_>],
    ) -> Self {
        let cooldowns = &feedback.cooldowns;
        let unused = feedback.unused.iter().filter(|(_, record)| record.is_repeated());
        let until = |record: &BootRecord| record.backoff.map(|it| it.until);
        // A pool may have both faults and failed boots. The back-off that ends later holds.
        let faults = feedback.faults.iter().filter(|(pool, record)| {
            record.has_recurred() && until(record) >= boots.get(*pool).and_then(until)
        });
        let records = (unused.map(|it| (it, Cause::Unused)))
            .chain(boots.iter().map(|it| (it, Cause::FailedBoots)))
            // Where a pool is listed twice, the later entry replaces the earlier.
            .chain(faults.map(|it| (it, Cause::Faults)));
        let failing = records.filter_map(|((pool, record), cause)| {
            let until = record.backoff?.until;
            // Where nodes went unused or got faults, it is not enough for the trial to join.
            let awaits_use = |node: &NodeView<'_>| {
                let is_new = |at| !cx.has_passed(at + FLOOR_SERVICE * 2);
                (cause == Cause::Faults || cause == Cause::Unused && !node.is_busy())
                    && node.machine.boot.0 > record.judged_at
                    && node.joined_at.is_some_and(is_new)
            };
            let is_trial = |slot: &Slot<'_>| {
                slot.pool == Some(pool)
                    && (slot.tier == Tier::OnItsWay
                        || slot.tier == Tier::Live && slot.node().is_some_and(awaits_use))
            };
            let retry = if cx.now < until {
                Retry::NotBefore(until)
            } else if slots.iter().any(is_trial) {
                Retry::UnderWay
            } else {
                Retry::Allowed
            };
            let unused_for_jobs_until =
                (cause == Cause::Unused).then(|| record.launched_for_jobs_until());
            Some((pool.clone(), Failing { cause, retry, unused_for_jobs_until }))
        });
        let cooling = cooldowns.iter().filter(|cooldown| cx.now < cooldown.backoff.until);
        let throttled = cooldowns.iter().filter_map(|cooldown| match &cooldown.shortage {
            Shortage::Throttled { pool } => Some((pool.clone(), MOST_WHEN_THROTTLED)),
            _ => None,
        });
        Self {
            cx,
            cooldowns: cooling.cloned().collect(),
            failing: failing.collect(),
            throttled: throttled.collect(),
        }
    }

    /// Whether the pool is backing off, or is being tried again after that, for jobs that have
    /// waited since this time. A floor has no such time.
    pub(super) fn backs_off(&self, pool: &PoolId, waiting_since: Option<Timestamp>) -> bool {
        self.failing.get(pool).is_some_and(|failing| {
            failing.unused_for_jobs_until.is_none_or(|until| waiting_since <= Some(until))
        })
    }

    /// The most machines that the pool may buy now, for jobs that don't depend on each other.
    pub(super) fn most_machines(&self, pool: &PoolId, request: &Request<'_>) -> u32 {
        if request.is_held_back_in(pool) {
            1
        } else {
            self.throttled.get(pool).copied().unwrap_or(u32::MAX)
        }
    }

    /// Counts a purchase against a throttled pool's limit, or as a failing pool's one test.
    pub(super) fn note_purchase(&mut self, pool: &PoolId, count: u32) {
        if let Some(left) = self.throttled.get_mut(pool) {
            *left = left.saturating_sub(count);
        }

        if let Some(failing) = self.failing.get_mut(pool) {
            failing.retry = Retry::UnderWay;
        }
    }

    /// Whether this stopped node may be started.
    pub(super) fn may_start(&self, node: &Node, request: &Request<'_>) -> bool {
        let wont_start = Shortage::WontStart { node: node.id().clone() };
        !request.is_held_back_in(&node.machine.pool)
            && self.against(&node.machine.pool, &node.machine.offer, false).next().is_none()
            && self.cooldowns.iter().all(|cooldown| cooldown.shortage != wont_start)
    }

    /// The cooldowns that rule this offer out. `whole` says that the launch would be all or
    /// nothing.
    fn against(
        &self,
        pool: &PoolId,
        offer: &Offer,
        whole: bool,
    ) -> impl Iterator<Item = &Cooldown> {
        let applies =
            move |it: &&Cooldown| (whole || !it.whole_only) && it.shortage.blocks(pool, offer);
        self.cooldowns.iter().filter(applies)
    }

    /// Returns those of one choice's listings that may be asked for now, or else why none may.
    pub(super) fn allowed<'l>(
        &self,
        pool: &PoolId,
        request: &Request<'_>,
        listings: Vec<&'l Listing>,
        whole: bool,
    ) -> Result<Vec<&'l Listing>, Wait> {
        let failing = self.failing.get(pool).filter(|_| request.is_held_back_in(pool));
        let [unused, faulty] =
            [Cause::Unused, Cause::Faults].map(|cause| failing.is_some_and(|it| it.cause == cause));
        let backing_off =
            |retry_at| Err(Wait::BootsFailing { pool: pool.clone(), retry_at, unused, faulty });
        match failing.map(|it| it.retry) {
            Some(Retry::NotBefore(time)) => return backing_off(Some(time)),
            Some(Retry::UnderWay) => return backing_off(None),
            _ if self.most_machines(pool, request) == 0 => return Err(Wait::NextPass),
            Some(Retry::Allowed) | None => {}
        }
        if let Some(listing) = listings.first() {
            self.check_fallback(pool, &listing.offer, whole)?;
        }
        let (open, cooling): (Vec<_>, Vec<_>) = (listings.into_iter())
            .partition(|listing| self.against(pool, &listing.offer, whole).next().is_none());
        if !open.is_empty() {
            return Ok(open);
        }
        let against = || cooling.iter().flat_map(|it| self.against(pool, &it.offer, whole));
        Err(Wait::Refused {
            causes: Cooldown::summarize(against()).iter().map(ToString::to_string).collect(),
            retry_at: against().map(|it| it.backoff.until).min().unwrap_or(self.cx.now),
        })
    }

    /// Holds a capacity type back until one before it has been refused for `fallback_after`, so
    /// that a short lack of spot machines doesn't buy dearer ones. Reserved ones are never dearer.
    fn check_fallback(&self, pool: &PoolId, offer: &Offer, whole: bool) -> Result<(), Wait> {
        let view = &self.cx.pools[pool];
        let earlier = view.settings.capacity_types().take_while(|it| *it != offer.capacity_type);
        let listings = view.catalogue.iter().flat_map(|catalogue| &catalogue.stock.listings);
        let preferred =
            listings.filter(|listing| earlier.clone().any(|it| it == listing.offer.capacity_type));
        let refusals = preferred.flat_map(|listing| self.against(pool, &listing.offer, whole));
        let since = refusals.map(|cooldown| cooldown.backoff.first_at).min();
        match since.map(|since| since + view.settings.fallback_after) {
            Some(retry_at) if offer.reservation.is_none() && self.cx.now < retry_at => {
                let cause = format!("{} waits for fallback_after", offer.capacity_type);
                Err(Wait::Refused { causes: vec![cause], retry_at })
            }
            _ => Ok(()),
        }
    }
}
