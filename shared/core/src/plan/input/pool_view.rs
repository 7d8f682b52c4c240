//! One pool of the cluster file, joined to the catalogue of what its cloud offers it.

use std::collections::BTreeSet;

use super::right_sizing::RightSizing;
use crate::{
    boot,
    config::{Machines, Pool},
    model::{Catalogue, Listing, Machine, Offer, Reservation, Shape, Stock},
    table::snapshot::Snapshot,
    units::{Digest, PoolId},
};

/// A pool's settings, with what has been worked out from them once for the whole plan.
pub(in crate::plan) struct PoolView<'a> {
    pub(super) id: &'a PoolId,
    pub(in crate::plan) settings: &'a Pool,
    /// The pool's cloud block.
    pub(in crate::plan) machines: Machines,
    /// `None` until the cloud has been asked about the pool's current settings.
    pub(in crate::plan) catalogue: Option<&'a Catalogue>,
    /// The revision that a machine launched now would have. It is unknown while the image is an
    /// alias that has yet to be resolved.
    pub(in crate::plan) revision: Option<Digest>,
    pub(in crate::plan) right_sizing: RightSizing,
    /// The features that some of its machines have.
    machine_features: BTreeSet<&'a str>,
}

impl<'a> PoolView<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, id: &'a PoolId, settings: &'a Pool) -> Self {
        let config = &snapshot.applied.config;
        let mut catalogues = snapshot.catalogues.iter().map(|read| &**read);
        let catalogue = catalogues.find(|found| found.pool == *id && found.answers(settings));
        let stock = catalogue.map(|found| &found.stock).filter(|it| !it.listings.is_empty());
        let revision = match stock {
            Some(stock) => Some(boot::revision(config, settings, stock)),
            None => Stock::unlisted(settings).map(|it| boot::revision(config, settings, &it)),
        };
        let kinds = stock.into_iter().flat_map(|stock| stock.listings.chunk_by(Listing::is_like));
        let machine_features = kinds.flat_map(|it| config.machine_features(&it[0].offer)).collect();
        let right_sizing =
            stock.map(|it| RightSizing::of(config, settings, it)).unwrap_or_default();
        let machines = settings.machines();
        Self { id, settings, machines, catalogue, revision, right_sizing, machine_features }
    }

    /// Whether the pool has a queue and the features that jobs of this shape ask for.
    pub(in crate::plan) fn admits(&self, shape: &Shape) -> bool {
        let has = |name: &str| {
            self.settings.has_feature(self.id, name) || self.machine_features.contains(name)
        };
        shape.admits(&self.settings.queues, has)
            && !shape.placement.excluded_pools.contains(self.id)
    }

    /// The reservation that an offer of this pool is in, if it has one that is known.
    pub(in crate::plan) fn reservation(&self, offer: &Offer) -> Option<&'a Reservation> {
        self.catalogue?.reservations.get(offer.reservation.as_ref()?)
    }

    /// Whether the pool's current settings could have launched this machine.
    ///
    /// A revision, subnet or list of reservations that we don't know counts as a match, so that a
    /// failed look-up never retires a node.
    pub(super) fn would_launch(&self, machine: &Machine) -> bool {
        let offer = &machine.offer;
        let revisions = self.revision.as_ref().zip(machine.revision.as_ref());
        let knows_reservations =
            self.catalogue.is_some_and(|it| it.error.is_none() && it.reservation_failure.is_none());
        revisions.is_none_or(|(current, its_own)| current == its_own)
            && self.machines.allows_type(&offer.instance_type)
            && (offer.subnet.as_str().is_empty() || self.machines.subnets().contains(&offer.subnet))
            && self.settings.capacity_types().any(|it| it == offer.capacity_type)
            && (offer.reservation.is_none()
                || !knows_reservations
                || self.reservation(offer).is_some())
            && self.machines.has_zone(&offer.zone)
    }
}
