//! Makes a pool back off when the nodes that replace faulty ones get faults too.
//!
//! A broken prolog or health check drains every node that it runs on. A drained node is no room, so
//! without a back-off the waiting jobs would get one new node after another.

use super::{BootRecords, unused::STARTUP};
use crate::{
    model::{Backoff, BootRecord},
    plan::input::{Context, NodeView},
    units::Duration,
};

/// The first delay and the longest. The first is not waited for: see [`BootRecord::has_recurred`].
const DELAYS: [Duration; 2] = [Duration::minutes(2), Duration::hours(1)];
/// A fault that comes later than this after a node has joined is that node's own.
const PROBATION: Duration = Duration::minutes(10);

/// Adds the new nodes that have just got a fault to the last plan's records. A pool has recovered
/// once a newer node has stayed sound, or after an `apply`, which may have mended the cause.
pub(super) fn update(cx: &Context<'_>) -> BootRecords {
    let mut records = cx.before.faults.clone();
    records.retain(|pool, record| {
        let is_sound = |node: &NodeView<'_>| {
            node.machine.pool == *pool
                && node.machine.boot.0 > record.judged_at
                && node.can_stay()
                && node.faulty_since().is_none()
                && node.joined_at.is_some_and(|at| cx.has_passed(at + PROBATION))
        };
        let is_current = |backoff: Backoff| {
            backoff.last_at >= cx.last_apply.seen_at && cx.now < backoff.until + DELAYS[1]
        };
        cx.pools.contains_key(pool)
            && record.backoff.is_some_and(is_current)
            && !cx.nodes.iter().any(is_sound)
    });
    for node in cx.nodes.iter().filter(|node| node.can_stay() && node.outdated.is_none()) {
        let (pool, boot) = (&node.machine.pool, node.machine.boot);
        let Some((since, fault)) = node.faulty_since().zip(node.present_fault(node.host())) else {
            continue;
        };
        let before = records.get(pool);
        // Nodes that were launched together count once.
        let judged_at = before.map_or(cx.last_apply.seen_at - STARTUP, |it| it.judged_at);
        let is_new = boot.0 > judged_at;
        // In a large pool, a few nodes have faults of their own at any time.
        let is_widespread = || {
            let new = cx
                .nodes
                .iter()
                .filter(|it| it.machine.pool == *pool && it.machine.boot.0 > judged_at);
            let tried = new.filter(|it| it.faulty_since().is_some() || it.is_busy());
            let (faulty, sound): (Vec<_>, Vec<_>) =
                tried.partition(|it| it.faulty_since().is_some());
            faulty.len() >= sound.len()
        };
        if is_new
            && node.joined_at.is_none_or(|at| since < at + PROBATION)
            && cx.now < since + PROBATION
            && is_widespread()
        {
            let record = BootRecord {
                judged_at: cx.now.max(boot.0),
                node: node.id().clone(),
                boot,
                evidence: fault.to_owned(),
                backoff: Some(Backoff::after(before.and_then(|it| it.backoff), cx.now, DELAYS)),
            };
            records.insert(pool.clone(), record);
        }
    }
    records
}
