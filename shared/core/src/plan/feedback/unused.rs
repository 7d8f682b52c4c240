//! The last defence against endless launches: makes a pool back off when its new nodes keep going
//! without having run a job, whatever the cause.
//!
//! Nodes also go unused when nothing is wrong, as when a job is cancelled. So a node counts only if
//! what it was launched for is still there: jobs that have not moved in all its life, or a floor
//! that it hardly served. The back-off holds only those jobs and the floors. Later jobs get nodes
//! as usual, so that one job which fits no host doesn't stop the whole pool.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::BootRecords;
use crate::{
    model::{Backoff, BootRecord, Cap, Intent, Need, Node, Reason, Wait},
    plan::{
        input::{Context, NodeView},
        intents::Intents,
    },
    units::{Duration, PoolId},
};

/// The first delay and the longest. The first two are not waited for: see
/// [`BootRecord::is_repeated`].
const DELAYS: [Duration; 2] = [Duration::seconds(30), Duration::minutes(30)];
/// A node that has stood ready for this long has been of use to a floor.
pub(in crate::plan) const FLOOR_SERVICE: Duration = Duration::minutes(5);
/// A record is dropped this long after its back-off, if no other node has gone unused.
const FORGET_AFTER: Duration = Duration::hours(1);
/// Ray shows a new host as busy for a moment, while it starts up.
pub(super) const STARTUP: Duration = Duration::seconds(10);

impl BootRecord {
    /// Jobs that began to wait after this time are not among those that the unused node was for.
    pub(in crate::plan) fn launched_for_jobs_until(&self) -> Timestamp {
        self.boot.0 + STARTUP
    }
}

/// Returns the last plan's records, without those of the pools that have recovered: the jobs have
/// moved and a newer node has been of use, or an `apply` may have mended the cause.
pub(super) fn update(cx: &Context<'_>) -> BootRecords {
    let mut records = cx.before.unused.clone();
    records.retain(|pool, record| {
        let is_stuck =
            stuck_since(cx, pool).is_some_and(|it| it <= record.launched_for_jobs_until());
        let is_of_use = |node: &NodeView<'_>| {
            node.machine.pool == *pool
                && node.machine.boot.0 > record.judged_at
                && (has_worked(node) || node.intent == Intent::Keep && has_served(cx, node))
        };
        let is_current = |backoff: Backoff| {
            backoff.last_at >= cx.last_apply.seen_at && cx.now < backoff.until + FORGET_AFTER
        };
        cx.pools.contains_key(pool)
            && record.backoff.is_some_and(is_current)
            && (is_stuck || !cx.nodes.iter().any(is_of_use))
    });
    records
}

/// Adds the nodes that have just died, or that `intents` lets go, without having been of use.
pub(in crate::plan) fn record_unused(
    cx: &Context<'_>,
    mut records: BootRecords,
    intents: &Intents,
) -> BootRecords {
    let mut stuck = BTreeMap::new();
    for node in cx.nodes.iter().filter(|node| node.intent == Intent::Keep) {
        let (pool, boot) = (&node.machine.pool, node.machine.boot);
        let intent = intents.get(node).unwrap_or(node.intent);
        let before = records.get(pool);
        // Nodes that were launched together go together, and count once. One that was launched
        // before an `apply` says nothing about the new settings.
        let is_new = boot.0 > before.map_or(cx.last_apply.seen_at - STARTUP, |it| it.judged_at);
        if !is_new || !goes_unused(node, intent) {
            continue;
        }
        let has_floor = node.settings.is_some_and(|settings| settings.floor_at(cx.now) > 0);
        let failed_its_floor =
            has_floor && intent != Intent::Release(Reason::Idle) && !has_served(cx, node);
        let stuck_since = *stuck.entry(pool).or_insert_with(|| stuck_since(cx, pool));
        if failed_its_floor || stuck_since.is_some_and(|since| since <= boot.0 + STARTUP) {
            let record = BootRecord {
                judged_at: cx.now.max(boot.0),
                node: node.id().clone(),
                boot,
                evidence: Node { intent, ..Node::clone(node) }.reason(),
                backoff: Some(Backoff::after(before.and_then(|it| it.backoff), cx.now, DELAYS)),
            };
            records.insert(pool.clone(), record);
        }
    }
    records
}

/// Whether the node is going without having had a job. A failed boot has its own back-off, and an
/// operator's order is no loop.
fn goes_unused(node: &NodeView<'_>, intent: Intent) -> bool {
    let is_known_unused = match node.joined_at {
        Some(_) => node.idle_since().is_some() && !has_worked(node),
        None => !node.is_busy(),
    };
    is_known_unused
        && match intent.reason() {
            Some(Reason::Retired | Reason::FleetStopped) => false,
            Some(reason) => !reason.is_boot_failure(),
            None => !node.machine.state.is_alive() && node.joined_at.is_some(),
        }
}

/// Whether the node has stood ready for long enough to be of use to a floor. Time after its expiry
/// doesn't count, since it then only waits for a successor that this back-off holds up.
fn has_served(cx: &Context<'_>, node: &NodeView<'_>) -> bool {
    let due = node.joined_at.map(|at| at + FLOOR_SERVICE);
    due.is_some_and(|due| due <= node.expires_at() && cx.has_passed(due))
}

/// Whether the node has had a job since it joined, or may have had one during a gap in the views.
pub(super) fn has_worked(node: &NodeView<'_>) -> bool {
    let Some(since) = node.joined_at.map(|at| at + STARTUP) else { return false };
    node.is_busy() || node.idle_since().is_some_and(|idle_since| idle_since > since)
}

/// Since when jobs that this pool could be launching for have made no progress.
fn stuck_since(cx: &Context<'_>, id: &PoolId) -> Option<Timestamp> {
    let pool = cx.pools.get(id)?;
    let wanting_nodes = cx.before.waiting.iter().filter_map(|waiting| {
        let wants_nodes = matches!(
            waiting.why,
            Wait::Booting
                | Wait::BootsFailing { .. }
                | Wait::Capped { cap: Cap::MaxNodes { .. } | Cap::MaxCostPerHour { .. } }
        );
        match &waiting.need {
            Need::Jobs { shape, .. } if wants_nodes && pool.admits(shape) => Some(shape),
            _ => None,
        }
    });
    let shapes: HashSet<_> = wanting_nodes.collect();
    let demand = cx.report.demand.iter().filter(|demand| shapes.contains(&demand.shape));
    demand.map(|demand| demand.waiting_since).min()
}
