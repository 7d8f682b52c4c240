//! Lists all the room that demand could go onto, in the order that it should be filled.
//!
//! That is the room on hosts that aren't ours, on the nodes that are kept, on machines that have
//! been launched and have no node yet, and on stopped nodes. A dying machine is never among them.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{
    caps::Caps,
    make_room::RoomMaker,
    market::ReservedRoom,
    slots::{Origin, Slot, Slots, Tier},
};
use crate::{
    model::{Host, HostState, Intent, Membership, Reason, Source},
    plan::{
        feedback::Feedback,
        input::{Context, LaunchReview, NodeView},
        intents::Intents,
    },
    units::{Amount, Duration, NodeId, PoolId},
};

/// A reopened host may take this long to answer again, and is still counted on meanwhile.
const REOPENING: Duration = Duration::minutes(1);

/// What we have, and how much more we may get.
#[derive(Clone)]
pub(in crate::plan) struct Supply<'a> {
    pub(super) slots: Slots<'a>,
    pub(super) caps: Caps<'a>,
    pub(super) reserved: ReservedRoom<'a>,
    pub(super) room: RoomMaker<'a>,
}

/// Makes a slot for each machine, and works out what is left of the caps. `stopped` are the stopped
/// nodes that jobs may be given.
pub(in crate::plan) fn gather_supply<'a>(
    cx: &'a Context<'a>,
    feedback: &Feedback,
    launches: &LaunchReview<'a>,
    intents: &Intents,
    stopped: &[&'a NodeView<'a>],
) -> Supply<'a> {
    let sizes = &feedback.usable_sizes;
    let idle_slot = |tier, origin, node: &'a NodeView<'a>| {
        let (pool, offer) = (node.pool, &node.machine.offer);
        let size = sizes.of(cx, pool, &offer.instance_type, node.advertised);
        Slot::idle(tier, origin, pool, size)
    };

    let mut slots = Vec::with_capacity(cx.nodes.len());
    slots.extend(cx.report.other_hosts.iter().map(Slot::of_other_host));
    for node in cx.nodes.iter().filter(|node| intents.keeps(node)) {
        if let Some((tier, host)) = tier_of(cx, node) {
            let slot = idle_slot(tier, Origin::Node(node), node);
            slots.push(match host {
                Some(host) => slot.with_host(host),
                None => slot,
            });
        }
    }
    for pending in launches.pending.iter().filter(|pending| !pending.is_given_up) {
        let (launch, origin) = (pending.launch, Origin::Launch(&pending.launch.id));
        if let Source::New { offers, .. } = &launch.source
            && let Some(offer) = offers.first()
        {
            let size = sizes.of(cx, &launch.pool, &offer.instance_type, &launch.each);
            let slot = Slot::idle(Tier::OnItsWay, origin, &launch.pool, size);
            let slot = Slot { launched_from: Some(offers[..].into()), ..slot };
            slots.extend((0..pending.expected).map(|_| slot.clone()));
        }
        slots.extend(pending.starting.iter().map(|node| Slot {
            launched_from: Some([node.machine.offer.clone()].into()),
            ..idle_slot(Tier::OnItsWay, origin, node)
        }));
    }
    slots.extend(stopped.iter().map(|node| idle_slot(Tier::Stopped, Origin::Node(node), node)));
    slots.sort_by_cached_key(|slot| (slot.tier, FillOrder::of(slot)));
    let (slots, mut caps) = (Slots::new(slots), Caps::remaining(cx, &feedback.spending, launches));
    Supply {
        room: RoomMaker::new(cx, &slots, &mut caps, intents),
        slots,
        caps,
        reserved: ReservedRoom::new(cx, launches),
    }
}

/// Returns how soon a node could take a job, with its host if the host's free room is known. A node
/// that is on hold, is unreachable or has failed to boot is no room at all.
///
/// A node is on its way until a report first shows it open and healthy. If it stopped counting as
/// soon as its machine was running, its jobs would be given a second machine while it joined.
fn tier_of<'a>(cx: &Context<'_>, node: &NodeView<'a>) -> Option<(Tier, Option<&'a Host>)> {
    let host = node.host();
    if host.is_some_and(|host| host.is_working(&node.size)) {
        return Some((if node.cordoned { Tier::Cordoned } else { Tier::Live }, host));
    }
    let tier = match node.intent {
        Intent::Keep | Intent::Release(Reason::Idle)
            if node.is_large() && node.joined_at.is_some() =>
        {
            Tier::Cordoned
        }
        Intent::Keep => Tier::OnItsWay,
        _ => Tier::Closed,
    };
    // A node can be drained before any report has shown it open. One that was faulty from the start
    // still counts, or a broken pool would launch its successors as fast as they boot.
    if host.is_some_and(|host| host.hold.as_ref().is_some_and(|it| host.busy || !it.is_fault)) {
        return None;
    }
    if node.joined_at.is_none() {
        return cx.boot_failure(node).is_none().then_some((tier, None));
    }
    let unreachable_since = node.sighting.and_then(|sighting| sighting.unreachable_since);
    let answers = unreachable_since.is_none_or(|since| !cx.has_passed(since + REOPENING));
    let can_reopen = |host: &&Host| match host.state {
        HostState::Closed => answers && !cx.will_not_reopen(node),
        HostState::Open => node.membership == Membership::Closed && answers,
        HostState::Held => false,
    };
    host.filter(can_reopen).map(|host| (tier, Some(host)))
}

/// The order in which the slots of one tier are filled.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum FillOrder<'a> {
    /// A host that isn't ours costs nothing to use, so it comes first.
    NotOurs(&'a str),
    /// Protected and busy nodes stay anyway, so they are filled first, and then reserved ones, which
    /// are paid for anyway. The node that has been idle longest comes last, so that its
    /// `idle_timeout` can run out.
    Open {
        unprotected: bool,
        is_idle_at_a_cost: bool,
        idle_since: Option<Reverse<Timestamp>>,
    },
    /// A node that is being opened again comes first, and then the fullest.
    Cordoned(bool, Amount),
    /// Machines on their way are filled in the order that they were asked for. Each plan then lays
    /// the same demand out as the last did, and finds nothing more to buy.
    AskedFor(String),
    Stopped(&'a PoolId, &'a NodeId),
}

impl<'a> FillOrder<'a> {
    fn of(slot: &Slot<'a>) -> Self {
        match (slot.origin, slot.tier) {
            (Origin::Other(host), _) => Self::NotOurs(&host.name),
            (Origin::Launch(id), _) => Self::AskedFor(id.to_string()),
            (Origin::Node(node), Tier::Stopped) => Self::Stopped(node.pool, node.id()),
            (Origin::Node(node), Tier::Cordoned) => {
                Self::Cordoned(!node.should_be_open(), slot.free.cpus)
            }
            (Origin::Node(node), Tier::Live) => {
                let idle_since = node.sighting.and_then(|seen| seen.idle_since).map(Reverse);
                let is_idle_at_a_cost = idle_since.is_some() && node.place_in().is_none();
                Self::Open { unprotected: !node.is_protected(), is_idle_at_a_cost, idle_since }
            }
            (Origin::Purchase, _) | (_, Tier::Closed) => Self::AskedFor(String::new()),
            // It was taken back. A launch's id begins with its plan's generation in this form, so
            // the node sorts among the launches by when that was.
            (Origin::Node(node), _) if node.intent_generation > 0 => {
                Self::AskedFor(format!("{:08}", node.intent_generation))
            }
            (Origin::Node(node), _) => Self::AskedFor(node.machine.launch.to_string()),
        }
    }
}
