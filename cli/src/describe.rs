//! The phrases that several commands print, so that each says the same thing in the same words.
//!
//! Each function takes a piece of the cluster's state and the current time, and returns text.

use headcount_core::{
    model::{HostState, Node, Report, Request, Status, Waiting},
    table::DamagedItem,
    units::{Duration, next_try, printable},
};
use jiff::Timestamp;

/// Says what is waiting for nodes, why, and when the planner will try again.
pub(crate) fn waiting(waiting: &Waiting, now: Timestamp) -> String {
    printable(format!("{waiting}{}", next_try(waiting.why.retry_at(), now)))
}

/// Says why a node has its status. The node's item doesn't know whether its host is running jobs,
/// so that part comes from the agent's latest `report` of the scheduler.
pub(crate) fn node_reason(node: &Node, report: &Report, now: Timestamp) -> String {
    let reason = printable(node.reason());
    let Some(seen) = report.hosts.get(node.id()) else { return reason };
    let elapsed = |since| Duration::between(since, now).rough();
    let activity = match (&seen.host, seen.unreachable_since, seen.idle_since) {
        (Some(host), ..) if host.state == HostState::Held => {
            let words = host.hold.as_ref().map(|hold| format!(" ({})", printable(&hold.reason)));
            let kind = if host.fault().is_some() { "closed for a fault" } else { "on hold" };
            format!("{kind} in the scheduler{}", words.unwrap_or_default())
        }
        (_, Some(since), _) => format!("unreachable for {}", elapsed(since)),
        (.., Some(since)) => format!("idle for {}", elapsed(since)),
        _ => "running jobs".to_owned(),
    };
    match node.status() {
        Status::Ready if matches!(node.request, Some(Request::Retire | Request::ForceRetire)) => {
            format!("retired by an operator, and `scale` has yet to act on that; {activity}")
        }
        // An ordinary working node has nothing to explain but what it is doing.
        Status::Ready if !node.is_protected() && !node.cordoned => activity,
        Status::Ready | Status::Draining => format!("{reason}; {activity}"),
        Status::Leaving if seen.host.as_ref().is_some_and(|host| host.busy) => {
            format!("{reason}; {activity}")
        }
        _ => reason,
    }
}

/// Says what becomes of a node whose item can't be read.
pub(crate) fn damaged_node(item: &DamagedItem) -> String {
    let (id, why) = (&item.key.id, &item.damage.why);
    printable(format!(
        "{id} is left alone, since its item can't be read ({why}); mend or delete it in DynamoDB"
    ))
}
