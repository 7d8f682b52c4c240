//! Decides which nodes go, and stops or terminates their machines.
//!
//! A node goes in one of two ways. A node that is *released* finishes its jobs first: the agent
//! closes its host, waits, and takes it out of the scheduler. A node that is *evicted* is ended at
//! once, with any jobs that it has.
//!
//! These are all the reasons to let a node go. The first that applies is the one that it gets.
//!
//! 1. `rules`: the reasons that one node shows by itself, such as an operator's order, a failed
//!    boot or a spot warning. Every eviction is among them.
//! 2. `rolling`: the cluster file no longer allows the node, as it is outdated, expired or over a
//!    cap.
//! 3. It uses up a cap that blocks waiting jobs. `scale_out` finds these as it places the jobs.
//! 4. `idle`: nothing has needed it for its pool's `idle_timeout`.
//!
//! The first two hold whatever the demand, so they run before demand is placed, and the last
//! after. `endings` deals with the machines of nodes that have left the scheduler, or that an
//! earlier plan evicted. It too runs before demand is placed, since jobs may be given the stopped
//! ones. `cordon` keeps new jobs off some of the nodes that stay, so that they fall idle sooner.

mod cordon;
mod endings;
mod idle;
mod rolling;
mod rules;

pub(super) use self::{
    cordon::cordon,
    endings::{Endings, end_machines},
    idle::release_idle,
    rolling::unwanted,
    rules::apply_rules,
};
use super::{
    feedback::{BootRecords, Feedback},
    input::{Context, LaunchReview},
    intents::Intents,
    scale_out::Surge,
};

/// Releases the next few nodes that the cluster file no longer allows, and says how many successors
/// to launch for those that have to wait for one.
pub(super) fn roll<'a>(
    cx: &'a Context<'a>,
    launches: &LaunchReview<'_>,
    feedback: &Feedback,
    boots: &BootRecords,
    intents: Intents,
) -> (Intents, Surge<'a>) {
    if cx.viewed_at.is_none() {
        // A rolling change takes idle nodes first, and only a fresh view says which those are.
        return (intents, Surge::new());
    }
    let (next, surge) = rolling::next_batch(cx, launches, feedback, boots, &intents);
    (intents.releasing(next), surge)
}
