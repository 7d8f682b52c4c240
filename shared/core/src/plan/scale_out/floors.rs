//! Fills the *floors*: claims the nodes that no waiting job has asked for, buying them if need be.
//!
//! In order, these are replacements for nodes that the cloud is about to take, room that the
//! scheduler has requested, and each pool's `spare_nodes` and `min_nodes`. They come after the
//! jobs, so a floor never takes a place under a cap from a job.

use std::collections::BTreeMap;

use super::{
    packer::{Layout, Packer},
    request::Request,
    slots::{Slot, Tier, Usage},
};
use crate::{
    config::CapacityType,
    model::{Need, Shape},
    plan::{
        feedback::UsableSizes,
        input::{Context, NodeView},
        intents::Intents,
    },
    units::{PoolId, Resources, count},
};

/// For each pool, how many nodes to have above its floor, as successors of nodes that are still in
/// service.
pub(in crate::plan) type Surge<'a> = BTreeMap<&'a PoolId, u32>;

/// Takes the packer with the jobs on it, and returns the finished layout.
pub(in crate::plan) fn fill_floors<'a>(
    cx: &Context<'_>,
    sizes: &UsableSizes,
    mut packer: Packer<'a>,
    intents: &Intents,
    surge: &Surge<'_>,
) -> Layout<'a> {
    for node in cx.nodes.iter().filter(|node| node.is_protected() || !intents.keeps(node)) {
        if let Some(work) = work_to_replace(cx, sizes, node) {
            let pool = node.pool;
            claim_idle(&mut packer, pool, work, 1, &Need::Replacement { pool: pool.clone() });
        }
    }
    hold_requested_room(cx, &mut packer);
    for (id, pool) in &cx.config.pools {
        let is_reserved_first = pool.capacity_types().next() == Some(CapacityType::Reserved);
        let paid_before = if is_reserved_first { idle_at_a_cost(packer.slots(), id) } else { 0 };
        let (spare, need) = (pool.spare_nodes_at(cx.now), Need::SpareNodes { pool: id.clone() });
        if spare > 0 {
            packer.without_room_for_retries(|it| {
                claim_idle(it, id, Resources::default(), spare, &need);
            });
        }
        let least = match surge.get(id) {
            Some(successors @ 1..) => pool.floor_at(cx.now) + successors,
            _ => pool.min_nodes_at(cx.now),
        };
        if least > 0 {
            let missing = least.saturating_sub(nodes_in_use(cx, packer.slots(), intents, id));
            let need = Need::MinNodes { pool: id.clone() };
            claim_idle(&mut packer, id, Resources::default(), missing, &need);
        }
        if paid_before > 0 {
            let held = paid_before - idle_at_a_cost(packer.slots(), id);
            move_into_reserved_room(&mut packer, id, held);
        }
    }
    packer.finish()
}

/// Counts the pool's open nodes that are not reserved, and that nothing has claimed.
fn idle_at_a_cost(slots: &[Slot<'_>], pool: &PoolId) -> u32 {
    let idle =
        slots.iter().filter(|it| it.pool == Some(pool) && it.tier == Tier::Live && it.is_idle());
    count(idle.filter_map(Slot::node).filter(|node| node.place_in().is_none()).count())
}

/// Launches reserved machines for as many of a floor's other nodes as there is room for. Once they
/// have joined the floor holds them first, and the others go as any idle node does.
fn move_into_reserved_room(packer: &mut Packer<'_>, pool: &PoolId, nodes: u32) {
    let shape = whole_node(Resources::default());
    let mut request = idle_request(packer, pool, &shape);
    request.needs_reserved = true;
    packer.without_room_for_retries(|it| it.place_some(&request, nodes));
}

/// Claims machines for a request such as Ray's `request_resources`. That asks for a cluster of a
/// certain size rather than for free room, so a machine counts in full whatever runs on it.
fn hold_requested_room(cx: &Context<'_>, packer: &mut Packer<'_>) {
    if cx.report.floor.is_empty() {
        return;
    }
    packer.with_whole_machines(|packer| {
        for (shape, count) in &cx.report.floor {
            packer.place(
                &packer.request(shape, None),
                *count,
                &Need::Requested { shape: shape.clone() },
            );
        }
    });
}

/// Claims so many idle nodes of the pool, each with at least `least` free.
fn claim_idle(packer: &mut Packer<'_>, pool: &PoolId, least: Resources, nodes: u32, need: &Need) {
    if nodes > 0 {
        let shape = whole_node(least);
        packer.place(&idle_request(packer, pool, &shape), nodes, need);
    }
}

fn whole_node(least: Resources) -> Shape {
    Shape { exclusive: true, ..Shape::of(least) }
}

/// A request that only an idle node of the pool meets.
fn idle_request<'a: 'r, 'r>(
    packer: &Packer<'a>,
    pool: &'r PoolId,
    shape: &'r Shape,
) -> Request<'r> {
    let mut request = packer.request_in(shape, vec![pool], None);
    request.needs_empty_host = true;
    request
}

/// Returns what the jobs use on a node that the cloud is about to take, if a replacement is due.
///
/// One is due from a `boot_timeout` before the machine goes, so that it is ready when the jobs are
/// queued again. If the machine is still there a `boot_timeout` after, the warning came to nothing.
fn work_to_replace(
    cx: &Context<'_>,
    sizes: &UsableSizes,
    node: &NodeView<'_>,
) -> Option<Resources> {
    let notice = node.notice.filter(|_| node.can_stay())?;
    let lead = node.settings?.boot_timeout;
    let host = node.host().filter(|host| host.busy)?;
    let is_due = cx.has_passed(notice.due - lead) && !cx.has_passed(notice.due + lead);
    is_due.then(|| {
        let (pool, offer) = (node.pool, &node.machine.offer);
        let mut used = sizes.of(cx, pool, &offer.instance_type, &node.size);
        used.take(&host.free, 1);
        used
    })
}

/// Counts the pool's nodes that will be there whatever `min_nodes` says: those that are kept and
/// not idle, and the machines that this plan has claimed and that have yet to come up.
fn nodes_in_use(cx: &Context<'_>, slots: &[Slot<'_>], intents: &Intents, pool: &PoolId) -> u32 {
    let kept = cx.nodes.iter().filter(|node| *node.pool == *pool && intents.keeps(node));
    let mut in_use = kept.count();
    for slot in slots.iter().filter(|slot| slot.pool == Some(pool)) {
        match slot.node().filter(|node| node.can_stay()) {
            Some(node) => in_use -= usize::from(slot.is_idle() && intents.keeps(node)),
            None => in_use += usize::from(slot.usage == Usage::Claimed),
        }
    }
    count(in_use) + cx.snapshot.full_nodes_in(pool).map(|it| it.count).sum::<u32>()
}
