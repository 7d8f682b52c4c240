//! Each node joined, once, to all that the snapshot says about it.

use std::ops::Deref;

use jiff::Timestamp;

use super::context::{Context, PoolInfo};
use crate::{
    config::{Machines, Pool},
    model::{Host, Intent, Node, Reason, Sighting},
    units::{Dollars, Duration, Resources},
};

const GIVE_UP_REOPENING: Duration = Duration::minutes(5);

pub(super) struct Known<'a> {
    index: usize,
    node: &'a Node,
    /// None if its pool has been removed.
    pub(super) settings: Option<&'a Pool>,
    pub(super) sighting: Option<&'a Sighting>,
    /// Today's size and price, or else those that it was first seen with.
    pub(super) advertised: &'a Resources,
    pub(super) price: Dollars,
    /// Why the cluster file would no longer launch this machine, if it wouldn't.
    pub(super) obsolescence: Option<Reason>,
}

impl<'a> Known<'a> {
    pub(super) fn new(
        index: usize,
        node: &'a Node,
        pool: Option<&PoolInfo<'a>>,
        sighting: Option<&'a Sighting>,
    ) -> Self {
        let listing = pool.and_then(|pool| pool.catalogue?.listing(&node.machine.offer));
        Self {
            index,
            node,
            settings: pool.map(|pool| pool.settings),
            sighting,
            advertised: listing.map_or(&node.size, |listing| &listing.size),
            price: listing
                .and_then(|it| it.price_per_hour)
                .or(node.price_per_hour)
                .unwrap_or_default(),
            obsolescence: match pool {
                Some(pool) => (!is_current(node, pool)).then_some(Reason::Outdated),
                None => Some(Reason::PoolRemoved),
            },
        }
    }

    pub(super) fn host(&self) -> Option<&'a Host> {
        self.sighting?.host.as_ref()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.host().is_some_and(|host| host.busy)
    }

    /// The agent has tried for minutes to open its host again.
    pub(super) fn will_not_reopen(&self, cx: &Context<'_>) -> bool {
        let since = self.sighting.and_then(|sighting| sighting.reopening_since);
        since.is_some_and(|since| cx.has_passed(since + GIVE_UP_REOPENING))
    }

    pub(super) fn idle_since(&self) -> Option<Timestamp> {
        Some(self.sighting?.idle_since?.max(self.joined_at?))
    }
}

impl Deref for Known<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

fn is_current(node: &Node, pool: &PoolInfo<'_>) -> bool {
    let offer = &node.machine.offer;
    pool.revision.as_ref().zip(node.machine.revision.as_ref()).is_none_or(|(a, b)| a == b)
        && pool.machines.instance_types().contains(&offer.instance_type)
        && (offer.subnet.as_str().is_empty() || pool.machines.subnets().contains(&offer.subnet))
        && pool.settings.capacity_type.contains(&offer.capacity_type)
        && !matches!(&pool.machines, Machines::Gcp(gcp) if !gcp.zones.contains(&offer.zone))
}

/// What the plan being made has decided for each node so far.
pub(super) struct Intents(Vec<Option<Intent>>);

impl Intents {
    pub(super) fn undecided(nodes: &[Known<'_>]) -> Self {
        Self(vec![None; nodes.len()])
    }

    pub(super) fn get(&self, node: &Known<'_>) -> Option<Intent> {
        self.0[node.index]
    }

    pub(super) fn set(&mut self, node: &Known<'_>, intent: Intent) {
        self.0[node.index] = Some(intent);
    }

    /// Whether the node is alive and nothing but lack of work would end it.
    pub(super) fn keeps(&self, node: &Known<'_>) -> bool {
        node.can_stay() && self.get(node).is_none_or(|intent| intent == Intent::Keep)
    }
}
