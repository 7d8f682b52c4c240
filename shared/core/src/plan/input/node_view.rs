//! One node, joined once to its pool's settings and to what the scheduler says of its host.

use std::ops::Deref;

use jiff::Timestamp;

use super::{pool_view::PoolView, right_sizing::RightSizing};
use crate::{
    config::Pool,
    model::{Host, HostState, Node, Reason, Sighting},
    units::{Dollars, PoolId, Resources},
};

/// A node with all that the snapshot says about it. It dereferences to the stored [`Node`].
pub(in crate::plan) struct NodeView<'a> {
    /// Its place in the context's list of nodes.
    pub(in crate::plan) index: usize,
    node: &'a Node,
    /// Its pool's name. The nodes of a pool share one copy, which is far quicker to compare.
    pub(in crate::plan) pool: &'a PoolId,
    /// Its pool's settings, or `None` if the pool has been removed from the cluster file.
    pub(in crate::plan) settings: Option<&'a Pool>,
    /// What the agent's report says of it, if anything.
    pub(in crate::plan) sighting: Option<&'a Sighting>,
    /// Its size in today's catalogue, or else the size that it was first seen with.
    pub(in crate::plan) advertised: &'a Resources,
    /// Its price for an hour, found in the same way. An unknown price counts as zero.
    pub(in crate::plan) price: Dollars,
    /// Whether that price is known.
    pub(in crate::plan) is_priced: bool,
    /// Why the cluster file would no longer launch this machine, if it wouldn't.
    pub(in crate::plan) outdated: Option<Reason>,
    /// When it must stop taking jobs, if it is in a block.
    pub(in crate::plan) closes_at: Option<Timestamp>,
    /// Its pool's right-sizing, which is off for a reserved machine, whose room is paid for anyway.
    pub(in crate::plan) right_sizing: RightSizing,
}

impl<'a> NodeView<'a> {
    pub(super) fn new(
        index: usize,
        node: &'a Node,
        pool: Option<&PoolView<'a>>,
        sighting: Option<&'a Sighting>,
    ) -> Self {
        let listing = pool.and_then(|pool| pool.catalogue?.listing(&node.machine.offer));
        let price = node.price(pool.and_then(|pool| pool.catalogue), listing);
        Self {
            index,
            node,
            pool: pool.map_or(&node.machine.pool, |pool| pool.id),
            settings: pool.map(|pool| pool.settings),
            sighting,
            advertised: listing.map_or(&node.size, |listing| &listing.size),
            price: price.unwrap_or_default(),
            is_priced: price.is_some(),
            closes_at: pool.and_then(|pool| pool.reservation(&node.machine.offer)?.closes_at()),
            right_sizing: (pool.filter(|_| node.place_in().is_none()))
                .map(|pool| pool.right_sizing)
                .unwrap_or_default(),
            outdated: match pool {
                Some(pool) => (!pool.would_launch(&node.machine)).then_some(Reason::Outdated),
                None => Some(Reason::PoolRemoved),
            },
        }
    }

    /// Its host in the scheduler, if the scheduler has one.
    pub(in crate::plan) fn host(&self) -> Option<&'a Host> {
        self.sighting?.host.as_ref()
    }

    /// Whether `right_sizing` counts it as large.
    pub(in crate::plan) fn is_large(&self) -> bool {
        self.right_sizing.is_large(self.advertised.cpus)
    }

    /// Whether the scheduler shows a job on it.
    pub(in crate::plan) fn is_busy(&self) -> bool {
        self.host().is_some_and(|host| host.busy)
    }

    /// Since when the scheduler or the cloud has found a fault with it, unless a person holds it.
    pub(in crate::plan) fn faulty_since(&self) -> Option<Timestamp> {
        let by_scheduler = self.sighting.and_then(|sighting| sighting.faulty_since);
        let by_cloud = self.impairment.as_ref().map(|it| it.since);
        by_scheduler.into_iter().chain(by_cloud).min().filter(|_| !self.is_held_by_admin())
    }

    /// Whether a person has put its host on hold.
    pub(in crate::plan) fn is_held_by_admin(&self) -> bool {
        self.host().is_some_and(Host::is_held_by_admin)
    }

    /// Whether its host is on hold, for a fault or by the scheduler's admin.
    pub(in crate::plan) fn is_held(&self) -> bool {
        self.host().is_some_and(|host| host.state == HostState::Held)
    }

    /// When it reaches its pool's `expire_after`.
    pub(in crate::plan) fn expires_at(&self) -> Timestamp {
        self.settings.map_or(Timestamp::MAX, |pool| pool.expire_after.end(self.launched_at()))
    }

    /// Since when it has had no job. The time before it joined doesn't count, since it could not
    /// have taken one then.
    pub(in crate::plan) fn idle_since(&self) -> Option<Timestamp> {
        Some(self.sighting?.idle_since?.max(self.joined_at?))
    }

    /// Since when the scheduler has been unable to reach a host that once worked, or has
    /// stopped listing one that may have jobs.
    ///
    /// A node that is still booting is left to `boot_timeout`, and a host that an admin has put on
    /// hold is the admin's business.
    pub(in crate::plan) fn unreachable_since(&self) -> Option<Timestamp> {
        let was_working = self.joined_at.is_some() || self.host().is_none_or(|host| host.busy);
        let since =
            self.sighting?.unreachable_since.filter(|_| was_working && !self.is_held_by_admin())?;
        self.joined_at.max(Some(since))
    }
}

impl Deref for NodeView<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}
