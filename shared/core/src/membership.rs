//! The agent's decisions: one step for each node towards the scheduler matching the table.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::{
    model::{Host, HostState, Intent, Membership, Node, Report, State},
    ports::Verb,
    timing::CLOUD_LAG,
    units::NodeId,
};

/// The membership is written first, against the version that was read, and the verb follows only
/// if that holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) membership: Membership,
    pub(crate) verb: Option<Verb>,
}

pub(crate) struct Facts<'a> {
    pub(crate) host: Option<&'a Host>,
    /// Its host has stayed out of the scheduler, since it was removed, for the time that proves it.
    pub(crate) proven_out: bool,
    /// An earlier node with its address has yet to leave, and may still hold its name.
    pub(crate) address_taken: bool,
}

pub(crate) fn step(node: &Node, facts: &Facts<'_>) -> Step {
    let (membership, verb) = if !node.machine.state.is_alive() {
        bury(node, facts)
    } else if node.membership >= Membership::Leaving {
        see_out(node, facts)
    } else if node.intent == Intent::Keep || node.is_protected() {
        admit(node, facts)
    } else {
        release(node, facts.host)
    };
    Step { membership, verb }
}

fn admit(node: &Node, facts: &Facts<'_>) -> (Membership, Option<Verb>) {
    let can_open = node.machine.state == State::Running
        && node.machine.address.is_some()
        && !node.size.is_empty()
        && !facts.address_taken;
    match facts.host {
        Some(host) if is_working(node, host) => (Membership::Open, None),
        Some(host) if host.state != HostState::Closed => (node.membership, None),
        _ => (node.membership, can_open.then_some(Verb::Open)),
    }
}

/// Open, healthy, and with the GPUs that it was bought for.
pub(crate) fn is_working(node: &Node, host: &Host) -> bool {
    host.state == HostState::Open && host.healthy && (host.busy || host.free.gpus >= node.size.gpus)
}

fn release(node: &Node, host: Option<&Host>) -> (Membership, Option<Verb>) {
    let overrides_hold = node.intent.reason().is_some_and(crate::model::Reason::overrides_hold);
    match host {
        Some(host) if host.state == HostState::Held && !overrides_hold => (node.membership, None),
        Some(host) if host.state == HostState::Open => (Membership::Closed, Some(Verb::Close)),
        // Only a view taken after the close says anything about jobs.
        _ if node.membership != Membership::Closed => (Membership::Closed, Some(Verb::Close)),
        Some(host) if host.busy => (Membership::Closed, None),
        _ => (Membership::Leaving, Some(Verb::Remove)),
    }
}

/// A scheduler that crashes can bring a removed host back, open and even busy.
fn see_out(node: &Node, facts: &Facts<'_>) -> (Membership, Option<Verb>) {
    match facts.host {
        Some(host) if host.state == HostState::Open => (node.membership, Some(Verb::Close)),
        // It is about to be ended, so there is no time to prove another removal.
        Some(_) if node.membership == Membership::Left => (Membership::Left, None),
        Some(host) => (node.membership, (!host.busy).then_some(Verb::Remove)),
        None if facts.proven_out => (Membership::Left, None),
        None => (node.membership, None),
    }
}

fn bury(node: &Node, facts: &Facts<'_>) -> (Membership, Option<Verb>) {
    // A stopped node that answers has been started again, and the table has yet to hear.
    let restarted = |host: &Host| {
        node.machine.state <= State::Stopped && host.state == HostState::Closed && host.healthy
    };
    match (node.membership, facts.host) {
        (Membership::Left, Some(host)) if !restarted(host) => (Membership::Left, Some(Verb::Evict)),
        (Membership::Left, _) => (Membership::Left, None),
        (Membership::Leaving, None) if facts.proven_out => (Membership::Left, None),
        (Membership::Leaving, None) => (Membership::Leaving, None),
        _ => (Membership::Leaving, Some(Verb::Evict)),
    }
}

/// The nodes whose address an earlier node has yet to give up in the scheduler.
pub(crate) fn waiting_for_address<'a>(nodes: impl Iterator<Item = &'a Node>) -> Vec<&'a NodeId> {
    let mut present: Vec<_> = nodes.filter(|node| node.membership != Membership::Left).collect();
    present.sort_by_key(|node| node.machine.boot);
    let mut held = HashSet::new();
    let shares = |node: &&Node| node.machine.address.is_some_and(|a| !held.insert(a));
    present.into_iter().filter(shares).map(Node::id).collect()
}

/// Hosts with our mark and no node. A live one is about to be adopted, so only the silent go.
pub(crate) fn strays(
    report: &Report,
    has_node: impl Fn(&NodeId) -> bool,
    now: Timestamp,
) -> impl Iterator<Item = &NodeId> {
    let silent = move |since: Timestamp| since + CLOUD_LAG <= now;
    (report.hosts.iter())
        .filter(move |(id, seen)| seen.unreachable_since.is_some_and(silent) && !has_node(id))
        .map(|(id, _)| id)
}
