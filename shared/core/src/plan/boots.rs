//! A pool whose nodes fail to boot backs off, and keeps the evidence.

use std::collections::BTreeMap;

use super::{Context, Intents, Known};
use crate::{
    model::{Backoff, BootRecord, Node, Reason},
    units::{Duration, PoolId},
};

const DELAYS: [Duration; 2] = [Duration::seconds(30), Duration::minutes(30)];

pub(super) fn update(cx: &Context<'_>, intents: &Intents) -> BTreeMap<PoolId, BootRecord> {
    let mut records = cx.before.boots.clone();
    records.retain(|pool, _| cx.pools.contains_key(pool));
    let applied_at = cx.snapshot.applied.applied_at;

    // Nodes that were launched together fail together, and count once.
    let mut failed: Vec<_> = cx.nodes().filter_map(|node| failure(cx, node, intents)).collect();
    failed.sort_by_key(|(node, _)| std::cmp::Reverse(node.machine.boot));
    for (node, evidence) in failed {
        let (pool, boot) = (&node.machine.pool, node.machine.boot);
        match records.get_mut(pool) {
            // The console output arrives a pass late.
            Some(record) if record.node == *node.id() && record.boot == boot => {
                record.evidence = evidence;
            }
            Some(record) if boot.0 <= record.judged_at => {}
            _ if node.obsolescence.is_some() => {}
            before => {
                let backoff = Backoff::after(before.and_then(|it| it.backoff), cx.now, DELAYS);
                let (node, judged_at) = (node.id().clone(), cx.now.max(boot.0));
                let record = BootRecord { judged_at, node, boot, evidence, backoff: Some(backoff) };
                records.insert(pool.clone(), record);
            }
        }
    }

    for (pool, record) in &mut records {
        let joined_since =
            |node: &Known<'_>| node.machine.pool == *pool && node.joined_at > Some(record.boot.0);
        let recovered =
            |backoff: &mut Backoff| backoff.last_at < applied_at || cx.nodes().any(joined_since);
        record.backoff.take_if(recovered);
    }
    records
}

/// The evidence, if this node will never join and neither we nor a shortage are the cause.
fn failure<'a>(
    cx: &Context<'_>,
    node: &'a Known<'a>,
    intents: &Intents,
) -> Option<(&'a Known<'a>, String)> {
    let intent = intents.get(node).unwrap_or(node.intent);
    let died = || {
        intent.reason().is_none()
            && !node.machine.state.is_alive()
            && node.notice.is_none()
            && !node.unallocated
            && !cx.awaits_operation(node)
    };
    let failed = node.joined_at.is_none()
        && (died() || intent.reason().is_some_and(Reason::is_boot_failure));
    failed.then(|| (node, Node { intent, ..Node::clone(node) }.boot_evidence()))
}
