//! Letting go of nodes that have no work, and taking back those that are wanted again.

use std::collections::BTreeSet;

use super::{Context, Intents, Packer, Supply, pack::Squeeze, supply::is_kept};
use crate::{
    model::{Cap, Intent, Node, Reason},
    units::{PoolId, Resources, count},
};

/// Idle nodes that use up a cap, and are no good to the jobs that it blocks, go at once.
pub(super) fn make_room<'a>(cx: &Context<'a>, packer: &mut Packer<'a>, intents: &mut Intents<'a>) {
    let mut leaving: Vec<_> = cx.nodes().filter(|n| n.is_counted() && !n.can_stay()).collect();
    for Squeeze { cap, pool, nodes, useless } in std::mem::take(&mut packer.squeezes) {
        if let Cap::MaxCostPerMonth { .. } = cap {
            continue;
        }
        let frees_cap = |node: &Node| cap.covers(&node.machine.pool);
        let kept_in = |pool: &PoolId, intents: &Intents<'_>| {
            count(cx.nodes().filter(|n| n.machine.pool == *pool && is_kept(n, intents)).count())
        };
        let mut wanted = nodes;
        if cap.pool().is_none() {
            wanted =
                wanted.min(cx.config.pools[pool].max_nodes.saturating_sub(kept_in(pool, intents)));
        }
        // Room that is about to come free anyway serves first.
        leaving.retain(|node| {
            let serves = wanted > 0 && frees_cap(node);
            wanted -= u32::from(serves);
            !serves
        });

        let slots = &mut packer.supply.slots;
        let mut idle: Vec<_> = (useless.into_iter().filter(|&index| slots[index].empty))
            .filter_map(|index| Some((index, slots[index].node()?)))
            .filter(|(_, node)| node.can_stay() && node.joined_at.is_some() && !node.is_protected())
            .filter(|(_, node)| frees_cap(node))
            .collect();
        idle.sort_by_key(|(_, node)| {
            (node.intent == Intent::Keep, idle_since(cx, node), node.id())
        });
        for (index, node) in idle {
            let own = &node.machine.pool;
            let floor = cx.pool_of(node).map_or(0, |settings| settings.min_nodes_at(cx.now));
            // In the blocked pool, the new node makes up the minimum again.
            if wanted > 0 && (own == pool || floor == 0 || kept_in(own, intents) > floor) {
                wanted -= 1;
                slots[index].empty = false;
                slots[index].free = Resources::default();
                intents.insert(node.id(), Intent::Release(Reason::MakingRoom));
            }
        }
    }
}

/// Gives every node that has no intent yet its own, by whether anything needs it.
pub(super) fn release_unused<'a>(cx: &Context<'a>, supply: &Supply<'a>, intents: &mut Intents<'a>) {
    let claimed = supply.slots.iter().filter(|slot| slot.claimed);
    let claimed: BTreeSet<_> = claimed.filter_map(|slot| Some(slot.node()?.id())).collect();
    for node in cx.nodes().filter(|node| node.can_stay()) {
        intents.entry(node.id()).or_insert_with(|| {
            let timed_out = || {
                let timeout = cx.pool_of(node)?.idle_timeout;
                let since = idle_since(cx, node)?;
                // A gap in the agent's views restarts the idle time, but undoes no release.
                Some(
                    node.intent == Intent::Release(Reason::Idle)
                        || cx.has_passed(timeout.end(since)),
                )
            };
            if !claimed.contains(node.id()) && timed_out() == Some(true) {
                Intent::Release(Reason::Idle)
            } else {
                Intent::Keep
            }
        });
    }
}

fn idle_since(cx: &Context<'_>, node: &Node) -> Option<jiff::Timestamp> {
    Some(cx.report.hosts.get(node.id())?.idle_since?.max(node.joined_at?))
}
