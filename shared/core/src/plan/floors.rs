//! Nodes that no job has asked for yet: replacements, requested room, `spare_nodes` and `min_nodes`.

use super::{Context, Intents, Known, Packer, memory};
use crate::{
    model::{Need, Shape},
    units::{PoolId, Resources, count},
};

pub(super) fn fill(cx: &Context<'_>, packer: &mut Packer<'_>, intents: &Intents) {
    for node in cx.nodes() {
        if let Some(work) = work_to_rehouse(cx, node) {
            let pool = &node.machine.pool;
            reserve(packer, pool, work, 1, &Need::Replacement { pool: pool.clone() });
        }
    }
    hold_requested_room(cx, packer);
    for (id, pool) in &cx.config.pools {
        let spare = pool.spare_nodes_at(cx.now);
        reserve(packer, id, Resources::default(), spare, &Need::SpareNodes { pool: id.clone() });
        let least = pool.min_nodes_at(cx.now);
        if least > 0 {
            let missing = least.saturating_sub(staying(cx, packer, intents, id));
            reserve(
                packer,
                id,
                Resources::default(),
                missing,
                &Need::MinNodes { pool: id.clone() },
            );
        }
    }
}

/// A request for room is met by whole machines, whatever runs on them.
fn hold_requested_room(cx: &Context<'_>, packer: &mut Packer<'_>) {
    if cx.report.floor.is_empty() {
        return;
    }
    let room: Vec<_> = packer
        .slots
        .iter_mut()
        .map(|slot| std::mem::replace(&mut slot.free, slot.size.clone()))
        .collect();
    for (shape, count) in &cx.report.floor {
        packer.place(&packer.request(shape), *count, &Need::Requested { shape: shape.clone() });
    }
    for (slot, free) in packer.slots.iter_mut().zip(room) {
        slot.free = free;
    }
}

/// Claims empty nodes of the pool that have at least this much.
fn reserve(packer: &mut Packer<'_>, pool: &PoolId, least: Resources, nodes: u32, need: &Need) {
    if nodes > 0 {
        let shape = Shape { exclusive: true, ..Shape::of(least) };
        let mut request = packer.request_in(&shape, vec![pool]);
        request.needs_empty_host = true;
        packer.place(&request, nodes, need);
    }
}

/// What runs on a node that the cloud is about to take, from one boot's time before until one after.
fn work_to_rehouse(cx: &Context<'_>, node: &Known<'_>) -> Option<Resources> {
    let notice = node.notice.filter(|_| node.can_stay())?;
    let lead = node.settings?.boot_timeout;
    let host = node.host().filter(|host| host.busy)?;
    let in_window = cx.has_passed(notice.due - lead) && !cx.has_passed(notice.due + lead);
    in_window.then(|| {
        let (pool, offer) = (&node.machine.pool, &node.machine.offer);
        let mut used = memory::usable(cx.before, pool, &offer.instance_type, &node.size);
        used.take(&host.free, 1);
        used
    })
}

/// The pool's nodes that will be there whatever `min_nodes` says.
fn staying(cx: &Context<'_>, packer: &Packer<'_>, intents: &Intents, pool: &PoolId) -> u32 {
    let kept = cx.nodes().filter(|node| node.machine.pool == *pool && intents.keeps(node));
    let mut staying = kept.count();
    for slot in packer.slots.iter().filter(|slot| slot.pool == Some(pool)) {
        match slot.node().filter(|node| node.can_stay()) {
            Some(node) => staying -= usize::from(slot.empty && intents.keeps(node)),
            None => staying += usize::from(slot.claimed),
        }
    }
    count(staying)
}
