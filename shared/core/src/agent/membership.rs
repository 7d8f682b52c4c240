//! The state machine by which hosts join and leave the scheduler without a job being killed.
//!
//! [`next_step`] is pure. It takes a node and the [`Facts`] of the latest view, and returns the
//! node's next [`Membership`] with the [`Verb`] to send, if any. No verb is assumed to have worked:
//! it is sent again on each pass until a view shows its effect. `scale` ends a released node's
//! machine only once the membership is `Left`.
//!
//! With [`RemovalStyle::ClosesFirst`] (Slurm, Grid Engine, HTCondor and `command`):
//!
//! ```text
//!          admit          drain             drain            confirm_removal
//! Absent ────────▶ Open ────────▶ Closed ──────────▶ Leaving ───────────────▶ Left
//!                   ▲               │    seen idle           stayed absent
//!                   └───────────────┘
//!                  admit: wanted again
//! ```
//!
//! [`cordon`] takes a node that is kept from `Open` to `Closed`, and no further.
//!
//! With [`RemovalStyle::LeavesAtOnce`] (Ray and ClearML), which has no close to undo:
//!
//! ```text
//!          admit         ask_to_leave          await_departure
//! Absent ────────▶ Open ─────────────▶ Leaving ───────────────▶ Left
//!                   ▲                     │    known to be gone
//!                   └─────────────────────┘
//!                    the scheduler refuses
//! ```
//!
//! The executor takes that last arrow, since a refusal is the answer to a verb. In both styles,
//! [`evict_dead`] takes a node whose machine has died from any membership to `Leaving` and `Left`.

use std::{collections::HashSet, net::IpAddr};

use crate::{
    model::{Host, HostState, Intent, Membership, Node, Reason, State},
    ports::{RemovalStyle, Verb},
    units::{Duration, NodeId},
};

/// What one pass does for one node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Step {
    /// The membership that the node should have, which is often the one that it has.
    pub(super) membership: Membership,
    /// What to ask of the scheduler, once the table holds that membership.
    pub(super) verb: Option<Verb>,
}

impl Step {
    /// A step that asks nothing of the scheduler.
    fn to(membership: Membership) -> Self {
        Self { membership, verb: None }
    }

    /// A step that leaves the node's membership as it is.
    fn unchanged(node: &Node) -> Self {
        Self::to(node.membership)
    }

    /// The same step, followed by `verb`.
    fn and(self, verb: Verb) -> Self {
        Self { verb: Some(verb), ..self }
    }

    /// Whether the step needs a write to the node.
    pub(super) fn changes(self, node: &Node) -> bool {
        self.membership != node.membership
    }

    /// Whether the step only notes that a new host works, which no late verb can make unsafe.
    pub(super) fn records_join(self, node: &Node) -> bool {
        node.membership == Membership::Absent && self == Self::to(Membership::Open)
    }
}

/// All that a node's step depends on, besides the node itself.
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Facts<'a> {
    /// How this scheduler's hosts leave.
    pub(super) style: RemovalStyle,
    /// Whether this scheduler's close may end the jobs that are running.
    pub(super) close_may_end_jobs: bool,
    /// The node's host in the latest view, or `None` if the scheduler doesn't list it.
    pub(super) host: Option<&'a Host>,
    /// Whether the host is missing although it may still have jobs. The agent then waits, and the
    /// planner treats the node like any other that is unreachable.
    pub(super) is_unknown: bool,
    /// For a leaving node whose host is missing, how long it has stayed out of unbroken views.
    pub(super) absent_for: Option<Duration>,
    /// Whether the scheduler knows that the missing host won't be back.
    pub(super) departed: bool,
    /// The `unhealthy_timeout` of the node's pool.
    pub(super) unhealthy_timeout: Duration,
    /// Whether an earlier node's host still has its name. See [`waiting_for_address`].
    pub(super) address_taken: bool,
}

/// Decides the one step that takes the node's host towards what the table wants.
pub(super) fn next_step(node: &Node, facts: &Facts<'_>) -> Step {
    if !node.machine.state.is_alive() {
        return evict_dead(node, facts);
    }
    // Leaving is tested first because it is final, even for a node that is wanted again.
    let is_leaving = node.membership >= Membership::Leaving;
    // An operator's protection takes effect here at once, before `scale` has changed the intent.
    let is_wanted = node.intent == Intent::Keep || node.is_protected();
    match facts.style {
        RemovalStyle::ClosesFirst { .. } => {
            if is_leaving {
                confirm_removal(node, facts)
            } else if is_wanted && node.cordoned && !node.is_protected() {
                cordon(node, facts)
            } else if is_wanted {
                admit(node, facts)
            } else {
                drain(node, facts)
            }
        }
        RemovalStyle::LeavesAtOnce => {
            // A close can't be undone here, so a closed host is leaving whatever the table says.
            let is_closed = facts.host.is_some_and(|host| host.state == HostState::Closed);
            if is_leaving || is_closed {
                await_departure(node, facts)
            } else if is_wanted {
                admit(node, facts)
            } else {
                ask_to_leave(node, facts)
            }
        }
    }
}

/// Opens the host of a node that is wanted, and marks the node as open once a view shows it
/// working.
///
/// A node registers closed, and only this opens it. A removed host registers again if its daemon
/// restarts, and if it came back open it could take a job just before its machine is ended. Ray
/// alone can't register closed, which [`ask_to_leave`] allows for.
fn admit(node: &Node, facts: &Facts<'_>) -> Step {
    let can_open = node.machine.state == State::Running
        && node.machine.address.is_some()
        && !node.size.is_empty()
        && !facts.address_taken;
    match facts.host {
        Some(host) if host.is_working(&node.size) => Step::to(Membership::Open),
        // It is held by an admin, or is open but not working. Opening it would help with neither.
        Some(host) if host.state != HostState::Closed => Step::unchanged(node),
        _ if can_open => Step::unchanged(node).and(Verb::Open),
        _ => Step::unchanged(node),
    }
}

/// `ClosesFirst`, for a node that is kept but cordoned: closes its host to new jobs, and no more.
fn cordon(node: &Node, facts: &Facts<'_>) -> Step {
    match facts.host {
        Some(host) if host.state == HostState::Open => {
            Step::to(Membership::Closed).and(Verb::Close)
        }
        _ => Step::unchanged(node),
    }
}

/// `ClosesFirst`, for a node that is to go: closes its host to new jobs, waits for the running ones
/// to finish, and then starts the removal. Until that last step the node can be taken back.
fn drain(node: &Node, facts: &Facts<'_>) -> Step {
    let overrides_hold = node.intent.reason().is_some_and(Reason::overrides_hold);
    let close = Step::to(Membership::Closed).and(Verb::Close);
    match facts.host {
        // An admin who has put a host on hold may be working on it.
        Some(host) if host.is_held_by_admin() && !overrides_hold => Step::unchanged(node),
        Some(host) if host.state == HostState::Open => close,
        // A job can start between a view and the close, so only a view from a later pass than the
        // close shows that the host is idle. That goes for a host that looks closed or missing too.
        _ if node.membership != Membership::Closed => close,
        Some(host) if host.busy => Step::to(Membership::Closed),
        None if facts.is_unknown => Step::to(Membership::Closed),
        _ => Step::to(Membership::Leaving).and(Verb::Remove),
    }
}

/// `ClosesFirst`, for a node that is leaving: repeats the removal until the host has stayed away
/// for long enough, and then marks the node as left.
///
/// A scheduler that crashes can bring a removed host back, open and even busy. The host is then
/// closed again, and its jobs finish first.
fn confirm_removal(node: &Node, facts: &Facts<'_>) -> Step {
    match facts.host {
        Some(host) if host.state == HostState::Open => Step::unchanged(node).and(Verb::Close),
        // The machine is about to be ended, so there is no time to prove another removal. The host
        // stays closed, and `evict_dead` clears it afterwards.
        Some(_) if node.membership == Membership::Left => Step::unchanged(node),
        Some(host) if host.busy => Step::unchanged(node),
        Some(_) => Step::unchanged(node).and(Verb::Remove),
        None if is_removal_proven(node, facts) => Step::to(Membership::Left),
        None => Step::unchanged(node),
    }
}

/// `LeavesAtOnce`, for a node that is to go: marks it as leaving and tells its host to leave,
/// unless there is a reason to wait. This step can't be taken back.
fn ask_to_leave(node: &Node, facts: &Facts<'_>) -> Step {
    match facts.host {
        // It is still booting. It could register open, and take work on a machine that is being
        // ended, so it has to join or fail its boot first.
        None if node.joined_at.is_none() && !will_never_join(node, facts) => Step::unchanged(node),
        // The join is recorded first, since only a node that has joined can be seen to depart.
        Some(host) if host.healthy && node.membership == Membership::Absent => {
            Step::to(Membership::Open)
        }
        // It is left open while it has work, so `scale` may keep it.
        Some(host) if host.busy && waits_for_idle(node, facts) => Step::unchanged(node),
        _ => Step { membership: Membership::Leaving, verb: await_departure(node, facts).verb },
    }
}

/// `LeavesAtOnce`, for a node that is leaving: tells its host to go for as long as it is open, and
/// marks the node as left once the host is gone. The scheduler itself waits for the jobs.
fn await_departure(node: &Node, facts: &Facts<'_>) -> Step {
    let leaving = Step::to(node.membership.max(Membership::Leaving));
    match facts.host {
        // It takes no new work, and goes by itself when its jobs are done.
        Some(host) if host.state != HostState::Open => leaving,
        // It must go although it is busy. Ray would refuse a removal, but a close makes the host
        // finish its jobs and then leave.
        Some(host) if host.busy && !waits_for_idle(node, facts) => leaving.and(Verb::Close),
        Some(_) => leaving.and(Verb::Remove),
        None if is_removal_proven(node, facts) => Step::to(Membership::Left),
        None => leaving,
    }
}

/// For a node whose machine is no longer alive, in either style: has the scheduler requeue the
/// host's jobs and forget it, and marks the node as left once it has.
fn evict_dead(node: &Node, facts: &Facts<'_>) -> Step {
    // A stopped node whose host is healthy, and in the state that hosts register in, has been
    // started again. The table has yet to hear of the new boot, and that host must not be evicted.
    let has_restarted = |host: &Host| {
        let is_as_registered =
            host.state == HostState::Closed || facts.style == RemovalStyle::LeavesAtOnce;
        node.machine.state <= State::Stopped && is_as_registered && host.healthy
    };
    match (node.membership, facts.host) {
        (Membership::Left, Some(host)) if !has_restarted(host) => {
            Step::unchanged(node).and(Verb::Evict)
        }
        (Membership::Leaving, None) if is_removal_proven(node, facts) => Step::to(Membership::Left),
        (Membership::Left, _) | (Membership::Leaving, None) => Step::unchanged(node),
        _ => Step::to(Membership::Leaving).and(Verb::Evict),
    }
}

/// Whether a missing host has been away for long enough to be sure that no job runs on it or can
/// start there.
fn is_removal_proven(node: &Node, facts: &Facts<'_>) -> bool {
    let proof_time = match facts.style {
        // Slurm's is ten seconds, because a controller that crashes forgets a recent delete, and
        // would start a job on a machine that is being ended.
        RemovalStyle::ClosesFirst { proof_time } => proof_time,
        RemovalStyle::LeavesAtOnce => {
            let cannot_return =
                !node.machine.state.is_alive() || facts.departed || will_never_join(node, facts);
            // After the head restarts, a working host is missing until it reconnects. So a mere
            // absence counts only once it has lasted as long as makes any node unhealthy.
            if cannot_return { Duration::ZERO } else { facts.unhealthy_timeout }
        }
    };
    !facts.is_unknown && facts.absent_for.is_some_and(|time| time >= proof_time)
}

/// Whether the node has not joined and is not expected to, because its boot has failed or the
/// scheduler has given it up.
fn will_never_join(node: &Node, facts: &Facts<'_>) -> bool {
    node.joined_at.is_none()
        && (facts.departed || node.intent.reason().is_some_and(Reason::is_boot_failure))
}

/// Whether a busy host is left open until it is idle, where a close can't be undone. That is so if
/// it was released only for being idle.
///
/// It is also so wherever a close would harm its jobs, unless the cloud is about to end them anyway.
/// Ray Train takes a close for a spot warning, and ends its workers two minutes later.
fn waits_for_idle(node: &Node, facts: &Facts<'_>) -> bool {
    if facts.close_may_end_jobs {
        node.reclaimed_at().is_none()
    } else {
        matches!(node.intent.reason(), None | Some(Reason::Idle))
    }
}

/// The nodes whose address also belongs to an earlier node that has yet to leave the scheduler.
///
/// A cloud can give a dead machine's address to a new one at once, and with it the host name that
/// Slurm and Grid Engine know it by. The new node waits, or the old one's eviction would hit its
/// jobs.
///
/// `damaged` are the addresses in node items that can't be read, whose hosts may still be there.
pub(super) fn waiting_for_address<'a>(
    nodes: impl Iterator<Item = &'a Node>,
    damaged: impl Iterator<Item = IpAddr>,
) -> Vec<&'a NodeId> {
    let mut present: Vec<_> = nodes.filter(|node| node.membership != Membership::Left).collect();
    present.sort_by_key(|node| node.machine.boot);
    let mut taken: HashSet<_> = damaged.collect();
    let is_taken = |node: &&Node| node.machine.address.is_some_and(|it| !taken.insert(it));
    present.into_iter().filter(is_taken).map(Node::id).collect()
}
