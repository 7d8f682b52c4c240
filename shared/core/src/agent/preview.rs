//! The reading half of a pass, for showing what would happen without an agent at work.
//!
//! It takes a snapshot of the table and a scheduler, and returns a snapshot that the planner can be
//! run on.

use std::sync::Arc;

use jiff::Timestamp;

use super::{report, shapes};
use crate::{
    model::Heartbeat,
    plan::Snapshot,
    ports::{Member, Scheduler, Unknown},
};

/// Returns the snapshot as it would be if an agent had just started and published its first report.
/// Nothing is written to the table or changed in the scheduler.
pub async fn preview(
    mut snapshot: Snapshot,
    scheduler: &dyn Scheduler,
    now: Timestamp,
) -> Result<Snapshot, Unknown> {
    let config = &snapshot.applied.config;
    scheduler.note_pools(&shapes::pool_shapes(
        config,
        &snapshot.catalogues,
        snapshot.ledger.as_deref(),
    ));
    let members: Vec<_> = snapshot.nodes.iter().map(|node| Member::of(node, config)).collect();
    let mut view = scheduler.observe(&members).await?;
    report::mark_faults(&mut view, config, &snapshot.nodes);
    snapshot.report = Arc::new(report::next_report(None, false, view, &snapshot.nodes, now));
    snapshot.heartbeat = Some(Arc::new(Heartbeat::vouching(now, now)));
    Ok(snapshot)
}
