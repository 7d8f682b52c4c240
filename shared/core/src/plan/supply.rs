//! All the room that demand could go onto, soonest first.

use std::cmp::Reverse;

use super::{Context, Intents, launches::Review, memory, retire};
use crate::{
    membership::is_working,
    model::{Host, HostState, Intent, Ledger, Membership, Node, Offer, OtherHost, Source},
    units::{Duration, LaunchId, PoolId, Resources},
};

/// A reopened host may take this long to answer again, and is still counted on meanwhile.
const REOPENING: Duration = Duration::minutes(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Live,
    OnItsWay,
    Closed,
    Stopped,
    New,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Node(&'a Node),
    Other(&'a OtherHost),
    Launch(&'a LaunchId),
    Purchase,
}

/// One machine's room.
#[derive(Clone)]
pub(super) struct Slot<'a> {
    pub(super) tier: Tier,
    pub(super) origin: Origin<'a>,
    /// A host that isn't ours has no pool, and no known size.
    pub(super) pool: Option<&'a PoolId>,
    pub(super) size: Resources,
    pub(super) free: Resources,
    /// It holds no job, running or planned.
    pub(super) empty: bool,
    /// This plan counts on it.
    pub(super) claimed: bool,
}

impl<'a> Slot<'a> {
    pub(super) fn unused(
        tier: Tier,
        origin: Origin<'a>,
        pool: &'a PoolId,
        size: Resources,
    ) -> Self {
        Self {
            tier,
            origin,
            pool: Some(pool),
            free: size.clone(),
            size,
            empty: true,
            claimed: false,
        }
    }

    pub(super) fn node(&self) -> Option<&'a Node> {
        if let Origin::Node(node) = self.origin { Some(node) } else { None }
    }
}

pub(super) struct Supply<'a> {
    pub(super) slots: Vec<Slot<'a>>,
}

impl<'a> Supply<'a> {
    pub(super) fn gather(
        cx: &Context<'a>,
        ledger: &Ledger,
        launches: &Review<'a>,
        intents: &Intents<'a>,
        stopped: &[&'a Node],
    ) -> Self {
        let usable =
            |pool, offer: &Offer, size| memory::usable(ledger, pool, &offer.instance_type, size);
        let unused = |tier, origin, node: &'a Node| {
            let (pool, offer) = (&node.machine.pool, &node.machine.offer);
            let listed = || Some(&cx.pools.get(pool)?.catalogue?.listing(offer)?.size);
            Slot::unused(tier, origin, pool, usable(pool, offer, listed().unwrap_or(&node.size)))
        };

        let mut slots: Vec<_> = cx.report.other_hosts.iter().map(other).collect();
        for node in cx.nodes().filter(|node| is_kept(node, intents)) {
            if let Some((tier, host)) = tier_of(cx, node) {
                let mut slot = unused(tier, Origin::Node(node), node);
                if let Some(host) = host {
                    (slot.free, slot.empty) = (host.free.clone(), !host.busy);
                }
                slots.push(slot);
            }
        }
        for standing in &launches.standing {
            let (launch, origin) = (standing.launch, Origin::Launch(&standing.launch.id));
            if let Source::New { offers, .. } = &launch.source
                && let Some(offer) = offers.first()
            {
                let size = usable(&launch.pool, offer, &launch.each);
                let slot = Slot::unused(Tier::OnItsWay, origin, &launch.pool, size);
                slots.extend((0..standing.owed).map(|_| slot.clone()));
            }
            slots.extend(standing.starting.iter().map(|node| unused(Tier::OnItsWay, origin, node)));
        }
        slots.extend(stopped.iter().map(|node| unused(Tier::Stopped, Origin::Node(node), node)));

        slots.sort_by_cached_key(|slot| (slot.tier, Place::of(cx, slot)));
        Self { slots }
    }
}

/// Whether the node is alive and nothing but lack of work would end it.
pub(super) fn is_kept(node: &Node, intents: &Intents<'_>) -> bool {
    node.can_stay() && intents.get(node.id()).is_none_or(|intent| *intent == Intent::Keep)
}

fn other(host: &OtherHost) -> Slot<'_> {
    Slot {
        tier: Tier::Live,
        origin: Origin::Other(host),
        pool: None,
        size: Resources::default(),
        free: host.free.clone(),
        empty: !host.busy,
        claimed: false,
    }
}

/// With the host, if its room is known. A held or unreachable node is no room at all.
fn tier_of<'a>(cx: &Context<'a>, node: &Node) -> Option<(Tier, Option<&'a Host>)> {
    let sighting = cx.report.hosts.get(node.id());
    let host = sighting.and_then(|sighting| sighting.host.as_ref());
    let wanted = node.intent == Intent::Keep;
    let pending = if wanted { Tier::OnItsWay } else { Tier::Closed };

    if host.is_some_and(|host| is_working(node, host)) {
        return Some((Tier::Live, host));
    }
    if node.joined_at.is_none() {
        return retire::boot_failure(cx, node).is_none().then_some((pending, None));
    }
    let unreachable_since = sighting.and_then(|sighting| sighting.unreachable_since);
    let answers = unreachable_since.is_none_or(|since| !cx.has_passed(since + REOPENING));
    let reopening = |host: &&Host| match host.state {
        HostState::Closed => answers,
        HostState::Open => node.membership == Membership::Closed && answers,
        HostState::Held => false,
    };
    host.filter(reopening).map(|host| (pending, Some(host)))
}

/// A slot's place within its tier.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    /// Costs nothing to use, so it comes first.
    NotOurs(&'a str),
    /// Fill the nodes that stay anyway, and let the longest idle run out.
    Up {
        unprotected: bool,
        idle_since: Option<Reverse<jiff::Timestamp>>,
    },
    /// As they were sent for, so that the next plan lays demand out just as the last one did.
    SentFor(String),
    Stopped(&'a PoolId, &'a crate::units::NodeId),
}

impl<'a> Place<'a> {
    fn of(cx: &Context<'_>, slot: &Slot<'a>) -> Self {
        match (slot.origin, slot.tier) {
            (Origin::Other(host), _) => Self::NotOurs(&host.name),
            (Origin::Launch(id), _) => Self::SentFor(id.to_string()),
            (Origin::Node(node), Tier::Stopped) => Self::Stopped(&node.machine.pool, node.id()),
            (Origin::Node(node), Tier::Live) => {
                let idle_since = cx.report.hosts.get(node.id()).and_then(|seen| seen.idle_since);
                Self::Up { unprotected: !node.is_protected(), idle_since: idle_since.map(Reverse) }
            }
            (Origin::Purchase, _) | (_, Tier::Closed) => Self::SentFor(String::new()),
            (Origin::Node(node), _) if node.intent_generation > 0 => {
                Self::SentFor(format!("{:08}", node.intent_generation))
            }
            (Origin::Node(node), _) => Self::SentFor(node.machine.launch.to_string()),
        }
    }
}
