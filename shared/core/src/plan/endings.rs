//! Stopping and terminating the nodes that the scheduler has let go of.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;

use super::{Context, Intents, Known, launches::Review};
use crate::{
    config::{CapacityType, OnIdle, Site},
    model::{End, Ending, Fleet, Intent, Membership, Node, Reason, State},
    timing::LEASE,
    units::{Duration, NodeId, PoolId},
};

/// Keeps the ledger well inside one item. The cloud's rate limit is lower still.
const MAX_UNDER_WAY: usize = 5000;
/// By default EC2 ends 1,000 instances at once, and then 20 a second. Some are left for others.
const EC2_ENDS_AT_ONCE: u32 = 950;
const EC2_END_TIME: Duration = Duration::millis(50);

#[derive(Default)]
pub(super) struct Endings<'a> {
    /// To send now.
    pub(super) orders: BTreeMap<NodeId, End>,
    pub(super) under_way: BTreeMap<NodeId, Ending>,
    /// Stopped nodes that jobs may have. One that is also under way can't be started just yet.
    pub(super) parked: Vec<&'a Known<'a>>,
    pub(super) paid_until: Option<Timestamp>,
}

impl Endings<'_> {
    /// Keeps to EC2's rate, since a refused order is not sent again for two minutes.
    fn take_turn(&mut self, cx: &Context<'_>, node: &Node) -> bool {
        let paid_until = self.paid_until.map_or(cx.now, |time| time.max(cx.now)) + EC2_END_TIME;
        if node.machine.site != Site::Aws {
            true
        } else if paid_until <= cx.now + EC2_END_TIME * EC2_ENDS_AT_ONCE {
            self.paid_until = Some(paid_until);
            true
        } else {
            cx.wake_at(cx.now + Duration::seconds(1));
            false
        }
    }
}

pub(super) fn decide<'a>(
    cx: &'a Context<'a>,
    launches: &Review<'a>,
    intents: &mut Intents,
) -> Endings<'a> {
    let mut endings = Endings { paid_until: cx.before.ends_paid_until, ..Endings::default() };
    let mut room = MAX_UNDER_WAY.saturating_sub(cx.before.endings.len());
    let mut parked = BTreeMap::new();
    let mut nodes: Vec<_> = cx.nodes().filter(|node| is_due_to_end(cx, node)).collect();
    nodes.sort_by_key(|node| (node.machine.state.is_alive(), Reverse(node.state_since)));

    for node in nodes {
        let (id, state) = (node.id(), node.machine.state);
        if state == State::Failed && cx.awaits_operation(node) {
            // Its status may be the only word on why.
            continue;
        }
        let earlier = cx.before.endings.get(id).filter(|ending| ending.boot == node.machine.boot);
        // Only once its row says why, so that no machine dies without a reason.
        let evicted = matches!(node.intent, Intent::Evict(_));
        let terminating = earlier.is_some_and(|ending| ending.how == End::Terminate);
        let how = if evicted || terminating || state == State::Failed || is_stuck(cx, node) {
            End::Terminate
        } else if node.membership != Membership::Left || launches.may_start(node) {
            continue;
        } else if let Err(reason) = park(cx, node, &mut parked) {
            if let Some(reason) = reason {
                intents.set(node, Intent::Release(reason));
            }
            End::Terminate
        } else {
            End::Stop
        };

        let earlier = earlier.filter(|ending| ending.how == how);
        let has_effect = match how {
            End::Stop => state.is_alive(),
            End::Terminate => state != State::Stopping || is_stuck(cx, node),
        };
        // An order that shows no effect is sent again, in case its sender died.
        let due =
            || earlier.map_or(room > 0, |ending| cx.has_passed(ending.ordered_at + LEASE * 2));
        if has_effect && due() && endings.take_turn(cx, node) {
            room = room.saturating_sub(1);
            cx.wake_at(cx.now + LEASE * 2);
            endings.orders.insert(id.clone(), how);
            let ending = Ending { how, boot: node.machine.boot, ordered_at: cx.now };
            endings.under_way.insert(id.clone(), ending);
        } else if how == End::Stop && state == State::Stopped {
            endings.parked.push(node);
            // A late stop would kill the jobs of the next boot, so the start must wait it out.
            let lingering = earlier.filter(|ending| !cx.has_passed(ending.ordered_at + LEASE));
            endings.under_way.extend(lingering.map(|ending| (id.clone(), *ending)));
        } else if let Some(ending) = earlier.or_else(|| cx.before.endings.get(id)) {
            endings.under_way.insert(id.clone(), *ending);
        }
    }
    endings
}

fn is_due_to_end(cx: &Context<'_>, node: &Node) -> bool {
    match node.machine.state {
        State::Terminating | State::Gone => is_stuck(cx, node),
        State::Stopping | State::Failed => true,
        _ => {
            node.membership == Membership::Left
                || matches!(node.intent, Intent::Evict(_))
                || cx.before.endings.contains_key(node.id())
        }
    }
}

/// A cloud without events has accepted its end, and may have failed at it later.
fn is_stuck(cx: &Context<'_>, node: &Node) -> bool {
    matches!(node.machine.state, State::Stopping | State::Terminating)
        && !node.machine.site.sends_events()
        && cx.has_passed(node.state_since + Duration::minutes(30))
}

/// Takes a place among its pool's stopped nodes. An error has the reason why not, unless the
/// node's intent already gives one.
fn park<'a>(
    cx: &Context<'_>,
    node: &'a Known<'a>,
    parked: &mut BTreeMap<&'a PoolId, u32>,
) -> Result<(), Option<Reason>> {
    if node.is_protected() && !node.machine.state.is_alive() {
        return Ok(());
    }
    let pool = node.settings.filter(|pool| pool.on_idle == OnIdle::Stop).ok_or(None)?;
    let sound = node.machine.offer.capacity_type == CapacityType::OnDemand
        && node.joined_at.is_some()
        && node.end_error.is_none()
        && node.intent.reason().is_none_or(Reason::is_surplus);
    if !sound {
        return Err(None);
    }
    let parked = parked.entry(&node.machine.pool).or_default();
    let too_long = || cx.has_passed(pool.stopped_timeout.end(node.state_since));
    let reason = (node.obsolescence)
        .or(node.notice.map(|notice| notice.kind.into()))
        .or(node.request.map(|_| Reason::Retired))
        .or((cx.snapshot.fleet != Fleet::Running).then_some(Reason::FleetStopped))
        .or((node.machine.state == State::Stopped && too_long()).then_some(Reason::StoppedTooLong))
        .or((*parked >= pool.max_stopped_nodes.unwrap_or(pool.max_nodes))
            .then_some(Reason::TooManyStopped));
    if reason.is_some() {
        return Err(reason);
    }
    *parked += 1;
    Ok(())
}
