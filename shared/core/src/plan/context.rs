//! The snapshot, indexed, and the planner's only view of time.

use std::{cell::Cell, collections::BTreeMap};

use jiff::Timestamp;

use super::{Snapshot, is_recent};
use crate::{
    boot,
    config::{Config, Machines, Pool},
    model::{Catalogue, Fleet, Ledger, Node, Reason, Report, Stock, Wait},
    units::{Digest, Dollars, NodeId, PoolId},
};

pub(super) struct Context<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) config: &'a Config,
    pub(super) report: &'a Report,
    /// The ledger that the last plan left.
    pub(super) before: &'a Ledger,
    pub(super) pools: BTreeMap<&'a PoolId, PoolInfo<'a>>,
    pub(super) nodes: BTreeMap<&'a NodeId, &'a Node>,
    /// When the report was last true, if that is recent enough to act on.
    pub(super) viewed_at: Option<Timestamp>,
    pub(super) now: Timestamp,
    deadline: Cell<Timestamp>,
}

pub(super) struct PoolInfo<'a> {
    pub(super) settings: &'a Pool,
    pub(super) machines: Machines,
    pub(super) catalogue: Option<&'a Catalogue>,
    /// Unknown while an alias has yet to be resolved.
    revision: Option<Digest>,
}

impl<'a> Context<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, before: &'a Ledger, now: Timestamp) -> Self {
        let config = &snapshot.applied.config;
        let pools = config.pools.iter().map(|(id, settings)| {
            let mut catalogues = snapshot.catalogues.iter().map(|read| &**read);
            let catalogue = catalogues.find(|found| found.pool == *id && found.answers(settings));
            let stock = catalogue.map(|found| &found.stock).filter(|it| !it.listings.is_empty());
            let revision = match stock {
                Some(stock) => Some(boot::revision(config, settings, stock)),
                None => Stock::unlisted(settings).map(|it| boot::revision(config, settings, &it)),
            };
            (id, PoolInfo { settings, machines: settings.machines(), catalogue, revision })
        });
        let heartbeat = snapshot.heartbeat.as_ref();
        let vouching = heartbeat.filter(|it| it.watching_since == snapshot.report.watching_since);
        let viewed_at = vouching.and_then(|heartbeat| heartbeat.viewed_at);
        Self {
            snapshot,
            config,
            report: &snapshot.report,
            before,
            pools: pools.collect(),
            nodes: snapshot.nodes.iter().map(|node| (node.id(), &**node)).collect(),
            viewed_at: viewed_at.filter(|at| is_recent(*at, now)),
            now,
            deadline: Cell::new(Timestamp::MAX),
        }
    }

    /// The generation of the plan being made.
    pub(super) fn generation(&self) -> u64 {
        self.before.generation.saturating_add(1)
    }

    /// Whether `time` has come. If it hasn't, `scale` is woken when it does.
    pub(super) fn has_passed(&self, time: Timestamp) -> bool {
        if time > self.now {
            self.wake_at(time);
        }
        time <= self.now
    }

    pub(super) fn wake_at(&self, time: Timestamp) {
        self.deadline.set(self.deadline.get().min(time));
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        Some(self.deadline.get()).filter(|time| *time < Timestamp::MAX)
    }

    /// Why nothing at all may be launched.
    pub(super) fn halt(&self) -> Option<Wait> {
        match self.snapshot.fleet {
            Fleet::Stopped { .. } => Some(Wait::FleetStopped),
            Fleet::Running => self.viewed_at.is_none().then_some(Wait::AgentSilent),
        }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'_, 'a> {
        self.nodes.values().copied()
    }

    /// Whether the cloud has yet to say how this node's launch went.
    pub(super) fn awaits_operation(&self, node: &Node) -> bool {
        self.snapshot.launches.iter().any(|it| it.is_under_way() && it.id == node.machine.launch)
    }

    pub(super) fn pool_of(&self, node: &Node) -> Option<&'a Pool> {
        self.config.pools.get(&node.machine.pool)
    }

    /// Today's price, or else the one that it was first seen at.
    pub(super) fn price_of(&self, node: &Node) -> Dollars {
        let catalogue = self.pools.get(&node.machine.pool).and_then(|pool| pool.catalogue);
        let listed = catalogue.and_then(|found| found.listing(&node.machine.offer)?.price_per_hour);
        listed.or(node.price_per_hour).unwrap_or_default()
    }

    /// Why the cluster file would no longer launch this machine, if it wouldn't.
    pub(super) fn obsolescence(&self, node: &Node) -> Option<Reason> {
        let Some(pool) = self.pools.get(&node.machine.pool) else {
            return Some(Reason::PoolRemoved);
        };
        let (settings, offer) = (pool.settings, &node.machine.offer);
        let current = pool
            .revision
            .as_ref()
            .zip(node.machine.revision.as_ref())
            .is_none_or(|(a, b)| a == b)
            && pool.machines.instance_types().contains(&offer.instance_type)
            && (offer.subnet.as_str().is_empty()
                || pool.machines.subnets().contains(&offer.subnet))
            && settings.capacity_type.contains(&offer.capacity_type)
            && !matches!(&pool.machines, Machines::Gcp(gcp) if !gcp.zones.contains(&offer.zone));
        (!current).then_some(Reason::Outdated)
    }
}
