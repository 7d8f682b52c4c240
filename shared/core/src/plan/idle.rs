//! Letting go of nodes that have no work, and taking back those that are wanted again.

use std::collections::BTreeMap;

use super::{Context, Intents, Known, Packer, Slots, pack::Squeeze, slots::Slot};
use crate::{
    config::IdleTimeout,
    model::{Cap, HostState, Intent, Reason},
    units::Resources,
};

/// Idle nodes that use up a cap, and are no good to the jobs that it blocks, go at once.
pub(super) fn make_room(cx: &Context<'_>, packer: &mut Packer<'_>, intents: &mut Intents) {
    let mut squeezes = std::mem::take(&mut packer.squeezes);
    squeezes.retain(|it| !matches!(it.cap, Cap::MaxCostPerMonth { .. }) && !it.useless.is_empty());
    if squeezes.is_empty() {
        return;
    }
    let mut leaving: Vec<_> = cx.nodes().filter(|n| n.is_counted() && !n.can_stay()).collect();
    let mut kept: BTreeMap<_, u32> = cx.pools.keys().map(|&pool| (pool, 0)).collect();
    for node in cx.nodes().filter(|node| intents.keeps(node)) {
        *kept.entry(&node.machine.pool).or_default() += 1;
    }
    for Squeeze { cap, pool, nodes: mut wanted, useless } in squeezes {
        let frees_cap = |node: &Known<'_>| cap.covers(&node.machine.pool);
        if cap.pool().is_none() {
            wanted = wanted.min(cx.config.pools[pool].max_nodes.saturating_sub(kept[pool]));
        }
        // Room that is about to come free anyway serves first.
        leaving.retain(|node| {
            let serves = wanted > 0 && frees_cap(node);
            wanted -= u32::from(serves);
            !serves
        });

        let mut idle: Vec<_> = (useless.into_iter().filter(|&index| packer.slots[index].empty))
            .filter_map(|index| Some((index, packer.slots[index].node()?)))
            .filter(|(_, node)| node.can_stay() && node.joined_at.is_some() && !node.is_protected())
            .filter(|(_, node)| frees_cap(node))
            .collect();
        idle.sort_by_key(|(_, node)| (node.intent == Intent::Keep, node.idle_since(), node.id()));
        for (index, node) in idle {
            let own = &node.machine.pool;
            let floor = node.settings.map_or(0, |settings| settings.min_nodes_at(cx.now));
            let kept = kept.entry(own).or_default();
            // In the blocked pool, the new node makes up the minimum again.
            if wanted > 0 && (own == pool || *kept > floor) {
                (wanted, *kept) = (wanted - 1, *kept - 1);
                let slot = &mut packer.slots[index];
                (slot.empty, slot.free) = (false, Resources::default());
                intents.set(node, Intent::Release(Reason::MakingRoom));
            }
        }
    }
}

/// Gives every node that has no intent yet its own, by whether anything needs it.
pub(super) fn release_unused(cx: &Context<'_>, slots: &Slots<'_>, intents: &mut Intents) {
    for node in slots.iter().filter(|slot| slot.claimed).filter_map(Slot::node) {
        if intents.keeps(node) {
            intents.set(node, Intent::Keep);
        }
    }
    for node in cx.nodes().filter(|node| node.can_stay()) {
        if intents.get(node).is_none() {
            let is_spent = has_idled_enough(cx, node);
            intents.set(node, if is_spent { Intent::Release(Reason::Idle) } else { Intent::Keep });
        }
    }
}

fn has_idled_enough(cx: &Context<'_>, node: &Known<'_>) -> bool {
    let Some((pool, since)) = node.settings.zip(node.idle_since()) else { return false };
    // One that is being reopened is left to it, or two nodes could take each other's place for ever.
    let is_closed = node.host().is_some_and(|host| host.state == HostState::Closed);
    if node.intent == Intent::Keep && is_closed && !node.will_not_reopen(cx) {
        return false;
    }
    // A gap in the agent's views restarts the idle time, but undoes no release.
    node.intent == Intent::Release(Reason::Idle)
        || match pool.idle_timeout {
            IdleTimeout::Fixed(limit) => cx.has_passed(limit.end(since)),
            // The forecast has claimed those that are worth keeping.
            IdleTimeout::Auto => true,
        }
}
