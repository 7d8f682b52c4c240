//! Stops or terminates the machines of nodes that have left the scheduler, or are evicted.
//!
//! It returns the orders to send now, and the orders to remember. An order is remembered until it
//! shows its effect, so that it is sent again if its sender died, and so that nobody starts a
//! machine that a late stop could still hit.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;

use crate::{
    config::{CapacityType, OnIdle, Site},
    model::{End, Ending, Fleet, Intent, Membership, Node, Reason, State},
    plan::input::{Context, LaunchReview, NodeView},
    timing::LEASE,
    units::{Duration, NodeId, PoolId},
};

/// The most orders that are remembered at once, which keeps the plan state well inside one item.
/// The cloud's rate limit is lower still.
const MAX_UNDER_WAY: usize = 5000;
/// How often a stop that fails is sent again, two minutes apart, before the machine is terminated.
const MAX_STOP_REPEATS: u32 = 5;
/// How soon a refused termination is sent again. Each later try waits twice as long.
const FIRST_RETRY: Duration = Duration::seconds(4);
/// How long a cloud without events may take over a stop or a deletion before it is asked again.
const STUCK_AFTER: Duration = Duration::minutes(30);

/// What this plan does with the machines of nodes that are going or are stopped.
pub(in crate::plan) struct Endings<'a> {
    /// The orders to send now.
    pub(in crate::plan) orders: BTreeMap<NodeId, End>,
    /// The orders to remember: these, and earlier ones that may still take effect.
    pub(in crate::plan) under_way: BTreeMap<NodeId, Ending>,
    /// The stopped nodes that jobs may be given. One that is also in `under_way` can't be started
    /// just yet.
    pub(in crate::plan) stopped: Vec<&'a NodeView<'a>>,
    /// Why each of these nodes is terminated, though its pool stops idle nodes.
    pub(in crate::plan) reasons: Vec<(&'a NodeView<'a>, Reason)>,
    pub(in crate::plan) ec2_rate: Ec2RateLimit,
}

/// Decides, for each machine that is due to end, whether to stop or terminate it, and whether the
/// order goes out in this pass.
pub(in crate::plan) fn end_machines<'a>(
    cx: &'a Context<'a>,
    launches: &LaunchReview<'a>,
) -> Endings<'a> {
    let mut endings = Endings {
        orders: BTreeMap::new(),
        under_way: BTreeMap::new(),
        stopped: vec![],
        reasons: vec![],
        ec2_rate: Ec2RateLimit { refilled_at: cx.before.ends_paid_until },
    };
    let mut new_orders_left = MAX_UNDER_WAY.saturating_sub(cx.before.endings.len());
    let mut stopped_in_pool = BTreeMap::<&PoolId, u32>::new();
    let mut nodes: Vec<_> = cx.nodes.iter().filter(|node| is_due_to_end(cx, node)).collect();
    // Places under `max_stopped_nodes` go to the nodes that are already stopped, newest first.
    nodes.sort_by_key(|node| (node.machine.state.is_alive(), Reverse(node.state_since)));

    for node in nodes {
        let (id, state) = (node.id(), node.machine.state);
        if state == State::Failed && cx.awaits_operation(node) {
            // Until its launch has an outcome, the machine's status may be the only word on why.
            continue;
        }
        let earlier = cx.before.endings.get(id).filter(|ending| ending.boot == node.machine.boot);
        // The stored intent is used, and not this plan's, so that no machine dies before its node
        // item says why.
        let is_evicted = matches!(node.intent, Intent::Evict(_));
        // An earlier order is dropped if an operator has protected the node since, or if its item
        // was deleted and made again, so that it may have been given jobs.
        let is_reprieved = node.is_protected() || node.is_counted();
        let is_terminating = node.termination_ordered
            || earlier.is_some_and(|ending| ending.how == End::Terminate) && !is_reprieved;
        let how = if is_evicted || is_terminating || state == State::Failed || is_stuck(cx, node) {
            End::Terminate
        } else if node.membership != Membership::Left || launches.may_start(node) {
            // Starting and ending a node exclude each other, or its new jobs could be killed.
            continue;
        } else {
            let stopped = stopped_in_pool.entry(&node.machine.pool).or_default();
            let (how, reason) = stop_or_terminate(cx, node, earlier, stopped);
            endings.reasons.extend(reason.map(|reason| (node, reason)));
            how
        };

        let (last, earlier) = (earlier, earlier.filter(|ending| ending.how == how));
        let would_have_effect = match how {
            End::Stop => state.is_alive(),
            // AWS doesn't document whether an instance can be terminated while it is stopping, so
            // the order waits until it has stopped.
            End::Terminate => state != State::Stopping || is_stuck(cx, node),
        };
        let is_due = || match earlier {
            Some(ending) => cx.has_passed(ending.ordered_at + time_to_repeat(node, ending)),
            None => new_orders_left > 0,
        };
        if would_have_effect && is_due() && endings.ec2_rate.admit(cx, node) {
            new_orders_left = new_orders_left.saturating_sub(1);
            cx.wake_at(cx.now + LEASE * 2);
            endings.orders.insert(id.clone(), how);
            let repeats = earlier.map_or(0, |ending| ending.repeats.saturating_add(1));
            let ending = Ending { how, boot: node.machine.boot, ordered_at: cx.now, repeats };
            endings.under_way.insert(id.clone(), ending);
        } else if how == End::Stop && state == State::Stopped {
            endings.stopped.push(node);
            // A stop that arrived late would kill the jobs of the next boot. So the order stays,
            // and holds back any start, until the invocation that sends it must have timed out.
            let recent = last.filter(|ending| !cx.has_passed(ending.ordered_at + LEASE));
            endings.under_way.extend(recent.map(|ending| (id.clone(), *ending)));
        } else if let Some(ending) = earlier.or_else(|| cx.before.endings.get(id)) {
            endings.under_way.insert(id.clone(), *ending);
        }
    }
    endings
}

/// How long an order that shows no effect stands before it is sent again. Unless the cloud has refused
/// it, its sender may still be at work. A refusal is most often for the account's rate limit.
fn time_to_repeat(node: &Node, ending: &Ending) -> Duration {
    let longest = LEASE * 2;
    if ending.how == End::Terminate && node.end_error.is_some() {
        (FIRST_RETRY * 2_u32.pow(ending.repeats.min(8))).min(longest)
    } else {
        longest
    }
}

/// Whether the node's machine needs ending, or is stopped or being ended and needs watching.
fn is_due_to_end(cx: &Context<'_>, node: &Node) -> bool {
    match node.machine.state {
        State::Terminating | State::Gone => is_stuck(cx, node),
        State::Stopping | State::Failed => true,
        State::Pending | State::Running | State::Stopped => {
            node.membership == Membership::Left
                || matches!(node.intent, Intent::Evict(_))
                || cx.before.endings.contains_key(node.id())
        }
    }
}

/// Whether a cloud without events accepted a stop or a deletion long ago, and has not finished it.
/// Such a cloud can fail at it later and never tell us.
fn is_stuck(cx: &Context<'_>, node: &Node) -> bool {
    matches!(node.machine.state, State::Stopping | State::Terminating)
        && !node.machine.site.sends_events()
        && cx.has_passed(node.state_since + STUCK_AFTER)
}

/// Decides whether a node that has left the scheduler is kept stopped, for a faster start later.
///
/// `stopped` counts the nodes of its pool that have been given a place so far. A termination comes
/// with a reason, unless the node's intent already gives one.
fn stop_or_terminate(
    cx: &Context<'_>,
    node: &NodeView<'_>,
    earlier: Option<&Ending>,
    stopped: &mut u32,
) -> (End, Option<Reason>) {
    if node.is_protected() && !node.machine.state.is_alive() {
        return (End::Stop, None);
    }
    // A stop that fails once has most likely been throttled. One that keeps failing would leave the
    // machine billed for ever.
    let will_not_stop = node.machine.state.is_alive()
        && node.end_error.is_some()
        && earlier.is_some_and(|ending| ending.repeats >= MAX_STOP_REPEATS);
    // Only a machine that worked, and went merely for lack of work, is worth starting again. A
    // spot machine is never kept, since EC2 can't stop one that a fleet has launched.
    let is_worth_keeping = node.machine.offer.capacity_type == CapacityType::OnDemand
        && node.joined_at.is_some()
        && !will_not_stop
        && node.intent.reason().is_none_or(Reason::is_surplus);
    let Some(pool) = node.settings.filter(|pool| pool.on_idle == OnIdle::Stop && is_worth_keeping)
    else {
        return (End::Terminate, None);
    };
    let stopped_too_long = node.machine.state == State::Stopped
        && cx.has_passed(pool.stopped_timeout.end(node.state_since));
    let too_many_stopped = *stopped >= pool.max_stopped_nodes.unwrap_or(pool.max_nodes);
    let reason = (node.outdated)
        .or(cx.has_passed(node.expires_at()).then_some(Reason::Expired))
        .or(node.notice.map(|notice| notice.kind.into()))
        .or(node.request.map(|_| Reason::Retired))
        .or((cx.snapshot.fleet != Fleet::Running).then_some(Reason::FleetStopped))
        .or(stopped_too_long.then_some(Reason::StoppedTooLong))
        .or(too_many_stopped.then_some(Reason::TooManyStopped));
    if reason.is_some() {
        return (End::Terminate, reason);
    }
    *stopped += 1;
    (End::Stop, None)
}

/// Our copy of EC2's token bucket for stopping and terminating instances. It is worth keeping to,
/// since EC2 refuses the whole of a call that is over it.
pub(in crate::plan) struct Ec2RateLimit {
    /// When the bucket will be full again.
    pub(in crate::plan) refilled_at: Option<Timestamp>,
}

impl Ec2RateLimit {
    /// By default EC2 ends 1,000 instances at once. Some are left for the rest of the account.
    const BURST: u32 = 950;
    /// After that it ends 20 a second.
    const REFILL_TIME: Duration = Duration::millis(50);

    /// Takes a token for this node's machine, if it needs one. Returns whether it may be ended now.
    fn admit(&mut self, cx: &Context<'_>, node: &Node) -> bool {
        if node.machine.site != Site::Aws {
            return true;
        }
        let refilled_at = self.refilled_at.map_or(cx.now, |at| at.max(cx.now)) + Self::REFILL_TIME;
        let has_token = refilled_at <= cx.now + Self::REFILL_TIME * Self::BURST;
        if has_token {
            self.refilled_at = Some(refilled_at);
        } else {
            cx.wake_at(cx.now + Duration::seconds(1));
        }
        has_token
    }
}
