//! The last decision: releases the nodes that have had no work for long enough, and keeps the rest.
//!
//! A node that an earlier plan released for being idle is taken back here if it is needed again,
//! which is quicker and cheaper than launching another.

use crate::{
    config::IdleTimeout,
    model::{HostState, Intent, Reason},
    plan::{
        input::{Context, NodeView},
        intents::Intents,
    },
};

/// Gives an intent to every node that can stay and has none yet. `needed` are the nodes that jobs,
/// floors or the forecast count on.
pub(in crate::plan) fn release_idle<'a>(
    cx: &'a Context<'a>,
    needed: impl Iterator<Item = &'a NodeView<'a>>,
    intents: Intents,
) -> Intents {
    let kept: Vec<_> = needed.filter(|node| intents.keeps(node)).collect();
    let intents = intents.with(kept.into_iter().map(|node| (node, Intent::Keep)));

    let undecided = cx.nodes.iter().filter(|node| node.can_stay() && intents.get(node).is_none());
    let decisions = undecided.map(|node| {
        let goes = has_idled_enough(cx, node);
        (node, if goes { Intent::Release(Reason::Idle) } else { Intent::Keep })
    });
    let decisions: Vec<_> = decisions.collect();
    intents.with(decisions)
}

/// Whether a node that nothing needs should be released, or stay released, for being idle.
fn has_idled_enough(cx: &Context<'_>, node: &NodeView<'_>) -> bool {
    let Some((pool, since)) = node.settings.zip(node.idle_since()) else { return false };
    // A node that was taken back is left alone until its host has reopened. Otherwise two idle
    // nodes could take each other's place for ever, each released while the other reopens.
    let is_closed = node.host().is_some_and(|host| host.state == HostState::Closed);
    if node.should_be_open() && is_closed && !cx.will_not_reopen(node) {
        return false;
    }
    // If the agent was down, we can't know that the node stayed idle, so its timer restarts. A node
    // that is already being drained stays so.
    node.intent == Intent::Release(Reason::Idle)
        || match pool.idle_timeout {
            IdleTimeout::Fixed(limit) => cx
                .has_passed(node.right_sizing.idle_timeout(node.advertised.cpus, limit).end(since)),
            // The nodes that the forecast finds worth keeping were among the needed.
            IdleTimeout::Auto => true,
        }
}
