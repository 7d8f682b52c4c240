//! Finds the nodes that the cluster file no longer allows, and releases them a few at a time.
//!
//! A new image makes every node of a pool outdated at once. Closing them all together would leave
//! no host to start a job on until their successors had booted, and none at all if the image is
//! bad. So at most a fifth of a pool is out of service, counting successors that aren't ready, and
//! the change pauses while the pool can't get working nodes.

use std::collections::BTreeMap;

use crate::{
    config::{CapacityType, Pool},
    model::{Intent, Lack, Need, Reason, Spending, Wait},
    plan::{
        feedback::{BootRecords, Feedback, unexplained_rejections},
        input::{Context, LaunchReview, NodeView},
        intents::Intents,
        scale_out::{Caps, Surge},
    },
    units::{Duration, PoolId},
};

/// A change to the cluster file closes one node in this many at a time, pool by pool and rounded
/// up. Idle nodes that nothing will replace don't wait their turn.
const ONE_IN: u32 = 5;
/// A node doesn't expire until it has been open for this long, which lets the scheduler start the
/// job that it was launched for.
const SHORTEST_SERVICE: Duration = Duration::minutes(3);
/// A node that has gone counts as out of service for this long. By then its successor has been
/// launched, and counts in its place.
const HANDOVER: Duration = Duration::minutes(1);

/// Lists the nodes that are outdated, expired or over a cap, among those that `intents` keeps.
pub(in crate::plan) fn unwanted<'a>(
    cx: &'a Context<'a>,
    spending: &Spending,
    intents: &Intents,
) -> Vec<(&'a NodeView<'a>, Reason)> {
    let mut caps = Caps::unused(cx, spending);
    let mut staying: Vec<_> = cx.nodes.iter().filter(|node| intents.keeps(node)).collect();
    // The nodes most worth keeping are counted against the caps first, so the others are over.
    staying
        .sort_by_key(|node| (!node.is_protected(), !node.is_busy(), node.intent != Intent::Keep));
    // Each pool's `min_nodes` come before the further nodes of any other pool.
    let mut places = BTreeMap::new();
    let (first, rest): (Vec<_>, Vec<_>) = staying.into_iter().partition(|node| {
        let min_nodes = || node.settings.map_or(0, |pool| pool.min_nodes_at(cx.now));
        let left = places.entry(node.pool).or_insert_with(min_nodes);
        let has_place = *left > 0 || node.is_protected();
        *left = left.saturating_sub(1);
        has_place
    });
    let mut unwanted = vec![];
    for node in first.into_iter().chain(rest) {
        let (pool, price) = (node.pool, node.price);
        let expiry = node.joined_at.map(|at| node.expires_at().max(at + SHORTEST_SERVICE));
        let reason = (node.outdated)
            .or_else(|| expiry.is_some_and(|at| cx.has_passed(at)).then_some(Reason::Expired))
            .or_else(|| {
                caps.room_at(pool, &node.machine.offer, price, 1)
                    .is_err()
                    .then_some(Reason::OverCap)
            });
        match reason.filter(|_| !node.is_protected()) {
            Some(reason) => unwanted.push((node, reason)),
            None => caps.take(pool, 1, price),
        }
    }
    unwanted
}

/// Picks which of the unwanted nodes to release now: those already released, then idle ones, then
/// the oldest. A node that a floor needs waits for its successor, if the caps leave room for both.
pub(super) fn next_batch<'a>(
    cx: &'a Context<'a>,
    launches: &LaunchReview<'_>,
    feedback: &Feedback,
    boots: &BootRecords,
    intents: &Intents,
) -> (Vec<(&'a NodeView<'a>, Reason)>, Surge<'a>) {
    let mut unwanted = unwanted(cx, &feedback.spending, intents);
    unwanted.sort_by_key(|(node, _)| (!is_rolling(node), node.is_busy(), node.machine.boot));
    let mut pools = BTreeMap::new();
    unwanted.retain(|&(node, reason)| {
        let pool = node.pool;
        let progress = pools.entry(pool).or_insert_with(|| Progress {
            can_launch: can_launch(cx, feedback, boots, pool),
            is_trial_due: boots
                .get(pool)
                .and_then(|it| it.backoff)
                .is_some_and(|it| cx.has_passed(it.until)),
            ..Progress::of(cx, launches, intents, pool)
        });
        is_rolling(node) || progress.release(node, reason)
    });
    (unwanted, pools.into_iter().map(|(pool, progress)| (pool, progress.surge())).collect())
}

fn is_rolling(node: &NodeView<'_>) -> bool {
    node.intent.reason().is_some_and(Reason::is_rolling)
}

/// Whether the node has come to be on demand in a pool that buys no such machine. It has then lost
/// the price that it was launched at.
fn has_outlived_its_reservation(node: &NodeView<'_>) -> bool {
    node.machine.offer.capacity_type == CapacityType::OnDemand
        && node.price_per_hour.is_none()
        && node.settings.is_some_and(Pool::may_get_unwanted_on_demand)
}

/// Whether the pool can get a working node, as far as we know. A cooldown counts for as long as it
/// is remembered, or each of its retries would cost the pool another fifth.
fn can_launch(cx: &Context<'_>, feedback: &Feedback, boots: &BootRecords, pool: &PoolId) -> bool {
    let catalogue = cx.pools.get(pool).and_then(|view| view.catalogue);
    let mut listings = catalogue.into_iter().flat_map(|catalogue| &catalogue.stock.listings);
    let is_refused = |offer| {
        feedback.cooldowns.iter().any(|it| !it.whole_only && it.shortage.blocks(pool, offer))
    };
    let unused = feedback.unused.get(pool).filter(|record| record.is_repeated());
    boots.get(pool).is_none_or(|record| record.backoff.is_none())
        && unused.and_then(|record| record.backoff).is_none_or(|it| cx.has_passed(it.until))
        && listings.any(|listing| !is_refused(&listing.offer))
        // The offers that nobody has asked for may be rejected just the same.
        && unexplained_rejections(cx, &feedback.cooldowns, pool).next().is_none()
}

/// How far one pool is through a rolling change.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Progress {
    /// How many nodes the pool keeps without jobs.
    floor: u32,
    /// The nodes that have joined, and have not left the scheduler.
    joined: u32,
    /// Those of them that have not been told to go.
    staying: u32,
    /// The nodes that have been released for the change, and are not long gone.
    closed: u32,
    /// The machines that have been launched, and have yet to join.
    starting: u32,
    /// The unwanted nodes that wait for a successor.
    waiting: u32,
    /// Whether a job or a floor is using any of them.
    is_in_use: bool,
    can_launch: bool,
    /// Whether the pool's boots have failed, and it may try again. No job may be waiting to make it
    /// try, so the change has to, or it would stay paused for ever.
    is_trial_due: bool,
    /// Whether the pool has its `max_nodes`.
    is_full: bool,
    /// Whether a cap leaves no room for a successor until a node has gone.
    is_capped: bool,
}

impl Progress {
    fn of(cx: &Context<'_>, launches: &LaunchReview<'_>, intents: &Intents, pool: &PoolId) -> Self {
        let settings = cx.config.pools.get(pool);
        let pending = launches.pending.iter().filter(|pending| pending.launch.pool == *pool);
        let mut progress = Self {
            floor: settings.map_or(0, |settings| settings.floor_at(cx.now)),
            starting: pending.map(|pending| pending.expected).sum(),
            ..Self::default()
        };
        let mut alive = progress.starting;
        for node in cx.nodes.iter().filter(|node| *node.pool == *pool) {
            let (is_alive, has_joined) = (node.machine.state.is_alive(), node.joined_at.is_some());
            alive += u32::from(is_alive);
            progress.joined += u32::from(has_joined && node.is_counted());
            if is_rolling(node) {
                // A held host is out of service by an admin's choice, and may stay so for weeks.
                let is_out = if is_alive {
                    !node.is_held()
                } else {
                    !cx.has_passed(node.state_since + HANDOVER)
                };
                progress.closed += u32::from(is_out);
            } else if has_joined {
                progress.staying += u32::from(intents.keeps(node));
            } else {
                progress.starting += u32::from(is_alive);
            }
        }
        let floor_is_capped = cx.before.waiting.iter().any(|waiting| {
            matches!(&waiting.need, Need::MinNodes { pool: own } if own == pool)
                && matches!(
                    waiting.why,
                    Wait::Capped { .. }
                        | Wait::NoPrice { .. }
                        | Wait::Reserved { lack: Lack::Full, .. }
                )
        });
        // A node that is above the floor, or is already going, will make room without any dip.
        let makes_room = progress.closed > 0 || progress.staying > progress.floor;
        progress.is_capped = floor_is_capped && !makes_room
            || settings.is_none_or(|it| it.max_nodes <= progress.floor);
        progress.is_full = settings.is_some_and(|it| alive >= it.max_nodes);
        progress
    }

    /// How many nodes may be out of service at once.
    fn share(&self) -> u32 {
        self.joined.div_ceil(ONE_IN)
    }

    /// Returns whether it is this node's turn to go, and counts it either way.
    fn release(&mut self, node: &NodeView<'_>, reason: Reason) -> bool {
        let is_in_service = node.joined_at.is_some() && !node.is_held();
        let is_last = matches!(reason, Reason::OverCap | Reason::PoolRemoved)
            || reason == Reason::Outdated && has_outlived_its_reservation(node);
        let goes = match reason {
            // Nothing will replace such a node, so nothing is gained by making an idle one wait.
            _ if is_last => !node.is_busy() || self.closed < self.share(),
            _ if !is_in_service => true,
            _ => {
                // With no room for a successor, the floor itself has to give up a fifth.
                let can_dip = self.is_capped && self.starting == 0;
                let least = self.floor - if can_dip { self.floor.div_ceil(ONE_IN) } else { 0 };
                let has_turn = self.can_launch && self.closed + self.starting < self.share();
                let frees_a_place = self.is_full && self.wants_trial();
                let is_due = (has_turn || frees_a_place) && self.staying > least;
                self.is_in_use |= !is_due && (node.is_busy() || self.floor > 0);
                self.waiting += u32::from(!is_due);
                is_due
            }
        };
        self.closed += u32::from(goes);
        self.staying = self.staying.saturating_sub(u32::from(goes && node.joined_at.is_some()));
        goes
    }

    /// Whether to launch one node, to see if the pool boots again.
    fn wants_trial(&self) -> bool {
        self.is_trial_due && self.closed + self.starting == 0
    }

    /// How many nodes to have above the floor, so that successors are launched.
    fn surge(&self) -> u32 {
        if self.wants_trial() && self.is_in_use {
            self.staying.saturating_sub(self.floor) + 1
        } else if self.floor == 0 || self.staying > self.floor {
            0
        } else {
            self.waiting.min(self.share().saturating_sub(self.closed))
        }
    }
}
