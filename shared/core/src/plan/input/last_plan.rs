//! The state that the last plan left, made again as far as it can be if its item has been lost.

use jiff::Timestamp;

use crate::{
    model::{End, Ending, PlanState},
    table::snapshot::Snapshot,
};

/// Returns the stored plan state. In place of a lost one, it returns one that assumes that every
/// call which the lost plan could have ordered is still on its way.
pub(in crate::plan) fn last_plan(snapshot: &Snapshot, now: Timestamp) -> PlanState {
    if let Some(stored) = &snapshot.ledger {
        return PlanState::clone(stored);
    }
    if snapshot.describe_lost_plan().is_none() {
        return PlanState::default();
    }
    let stopped = snapshot.nodes.iter().filter_map(|node| {
        // No stop is ordered once the table shows its effect.
        let ordered_at = node.state_since.min(now);
        let ending = Ending { how: End::Stop, boot: node.machine.boot, ordered_at, repeats: 0 };
        let is_stopped = node.machine.state.is_stopping_or_stopped();
        is_stopped.then(|| (node.id().clone(), ending))
    });
    PlanState {
        last_launch_at: Some(now),
        endings: stopped.collect(),
        spending: snapshot.spending_copy().cloned().unwrap_or_default(),
        ..PlanState::default()
    }
}
