//! Picks the large nodes to close to new jobs, so that a small, long job can't keep one running.
//!
//! It takes the finished layout. A node that a waiting job or a floor counts on is left open, or
//! opened again.

use std::collections::BTreeSet;

use crate::{
    model::{Heartbeat, Need, Wait},
    plan::{input::Context, intents::Intents, scale_out::Layout},
    units::PoolId,
};

/// Decides which of the nodes that are kept are cordoned. A full one is too, since all its room may
/// come free at once.
pub(in crate::plan) fn cordon(cx: &Context<'_>, layout: &Layout<'_>, intents: Intents) -> Intents {
    let format = cx.snapshot.heartbeat.as_ref().and_then(|it| it.reads_format);
    let agent_obeys = format >= Some(Heartbeat::KNOWS_CORDONS);
    let short = pools_short_of_machines(cx, layout);
    let nodes = layout.nodes_not_needed_open().filter(|node| {
        let pool = node.pool;
        agent_obeys
            && node.is_large()
            && node.joined_at.is_some()
            && !node.is_protected()
            && !node.host().is_some_and(|host| host.is_asked_for)
            // The scheduler may know of ways to start those jobs that we don't, such as preemption.
            && !short.contains(pool)
            // At a cap no job could have a machine of its own, so a new cordon would only delay it.
            && (node.cordoned || layout.may_grow(pool, node.price))
    });
    intents.cordoning(nodes)
}

/// The pools that have waiting jobs for which no machine is being launched.
fn pools_short_of_machines<'a>(cx: &Context<'a>, layout: &Layout<'_>) -> BTreeSet<&'a PoolId> {
    let is_withheld = |why: &Wait| {
        matches!(
            why,
            Wait::Capped { .. }
                | Wait::Refused { .. }
                | Wait::BootsFailing { .. }
                | Wait::SetAside { .. }
        )
    };
    let shapes = layout.waiting.iter().filter_map(|waiting| match &waiting.need {
        Need::Jobs { shape, .. } if is_withheld(&waiting.why) => Some(shape),
        _ => None,
    });
    let pools = cx.pools.iter().filter(|(_, pool)| pool.right_sizing.is_on());
    pools.filter(|(_, pool)| shapes.clone().any(|it| pool.admits(it))).map(|(id, _)| *id).collect()
}
