//! What each pool can launch, with sizes and prices.
//!
//! A cloud answers a pool's settings with a [`Stock`]. The handlers store that as the pool's
//! [`Catalogue`], so that the planner can choose machines without calling a cloud.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CallFailure, Reservation, Reservations};
use crate::{
    config::{CapacityType, Config, Pool},
    units::{Digest, Dollars, InstanceType, PoolId, ReservationId, Resources, Subnet, Zone, join},
};

/// One way to get a machine: a type, bought in one way, in one place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offer {
    /// The cloud's name for the machine's size, such as `c7i.large`.
    pub instance_type: InstanceType,
    /// How it is bought.
    pub capacity_type: CapacityType,
    /// The reservation that it is in, if it is bought as reserved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<ReservationId>,
    /// The zone that the machine is in.
    pub zone: Zone,
    /// The subnet that it takes its address from. Empty if the cloud didn't say.
    pub subnet: Subnet,
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.capacity_type, self.instance_type, self.zone)?;
        self.reservation.iter().try_for_each(|id| write!(f, " ({id})"))
    }
}

impl Config {
    /// The features that a node has by its machine: its type, and how it was bought. A name that the
    /// file gives to a pool or to a pool's feature keeps that meaning alone.
    pub(crate) fn machine_features<'a>(
        &'a self,
        offer: &'a Offer,
    ) -> impl Iterator<Item = &'a str> {
        let names = [offer.instance_type.as_str(), offer.capacity_type.name()];
        names
            .into_iter()
            .filter(|name| !self.pools.iter().any(|(id, pool)| pool.has_feature(id, name)))
    }
}

/// An offer, with the size and price of the machine that it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// How to get the machine.
    #[serde(flatten)]
    pub offer: Offer,
    /// The machine's resources, as the cloud advertises them.
    pub size: Resources,
    /// The price, if the cloud or the cluster file gives one.
    pub price_per_hour: Option<Dollars>,
    /// How many of its CPUs make one core, if the cloud says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads_per_core: Option<u32>,
    /// How much its local disks hold together, in MiB. It is given only if the pool has `scratch`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_disks_mib: Option<u64>,
}

impl Listing {
    /// Whether two differ only in where their machines are. A catalogue is sorted by offer, so such
    /// listings are adjacent in it.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let (a, b) = (&self.offer, &other.offer);
        (&a.instance_type, a.capacity_type, &a.reservation)
            == (&b.instance_type, b.capacity_type, &b.reservation)
    }
}

/// What a cloud has for a pool, as [`Cloud::stock`](crate::ports::Cloud::stock) returns it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    /// The image to boot, with any alias resolved to the image that it names today.
    pub image: String,
    /// The user's own EC2 launch template, if the pool builds on one, as `ID:VERSION`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template: Option<String>,
    /// Every offer that the pool's settings allow. A cloud gives a reserved one wherever a
    /// reservation could be used, with no id and no price, and the catalogue keeps those that have one.
    pub listings: Vec<Listing>,
    /// A sentence for each type or zone that the pool names, and of which nothing can be had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// Why the cloud's prices could not be looked up. Machines are launched without them.
    #[serde(skip)]
    pub price_error: Option<String>,
}

impl Stock {
    /// The stock of a pool that boots this image. One type or zone that can't be had is no reason
    /// to do without the rest, so `left_out` is an error only if nothing else is on offer.
    pub fn of(image: &str, listings: Vec<Listing>, left_out: Vec<String>) -> Result<Self, String> {
        if listings.is_empty() {
            return Err(format!("nothing is on offer: {}", join(left_out, "; ")));
        }
        Ok(Self { image: image.to_owned(), listings, left_out, ..Self::default() })
    }

    /// A stock with no listings, made without asking the cloud, which is enough to work out the
    /// pool's revision. It is `None` if the pool has an image alias or a launch template, since
    /// only the cloud can resolve those.
    pub(crate) fn unlisted(pool: &Pool) -> Option<Self> {
        let image = pool.machines().image().to_owned();
        let is_plain = !image.starts_with("resolve:")
            && pool.aws.as_ref().is_none_or(|aws| aws.launch_template.is_none());
        is_plain.then(|| Self { image, ..Self::default() })
    }
}

/// A pool's stock as last fetched, with the pool's own prices and resources applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalogue {
    /// The pool that it was fetched for.
    pub pool: PoolId,
    /// A digest of the settings that it was fetched for. See [`Self::answers`].
    question: Digest,
    /// When a fetch was last tried.
    pub checked_at: Timestamp,
    /// Why the last fetch failed. The stock is then the one from before, if any.
    pub error: Option<String>,
    /// Set while the cloud's prices can't be looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_failure: Option<CallFailure>,
    /// The pool's reservations, as last counted.
    #[serde(default, skip_serializing_if = "Reservations::is_empty")]
    pub reservations: Reservations,
    /// Set while they can't be looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation_failure: Option<CallFailure>,
    /// What each type costs on demand, in a pool that has reservations and buys nothing on demand. A
    /// machine that outlives its reservation is billed so all the same.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub on_demand_prices: BTreeMap<InstanceType, Dollars>,
    /// The stock, whose listings are sorted by offer.
    #[serde(flatten)]
    pub stock: Stock,
}

impl Catalogue {
    /// Makes a pool's catalogue from what the cloud said. Prices and resources that the cluster
    /// file gives take the place of the cloud's.
    pub fn new(id: PoolId, pool: &Pool, mut stock: Stock, now: Timestamp) -> Self {
        for listing in &mut stock.listings {
            let own = pool.price_per_hour.as_ref().and_then(|p| p.of(&listing.offer.instance_type));
            listing.price_per_hour = own.or(listing.price_per_hour);
            listing.size = stated_size(&listing.size, &pool.resources);
        }
        stock.listings.sort_by(|a, b| a.offer.cmp(&b.offer));
        let only_priced = stock.listings.extract_if(.., |it| {
            pool.may_get_unwanted_on_demand() && it.offer.capacity_type == CapacityType::OnDemand
        });
        let on_demand_prices = only_priced
            .filter_map(|it| Some((it.offer.instance_type, it.price_per_hour?)))
            .collect();
        Self {
            on_demand_prices,
            pool: id,
            question: Self::settings_digest(pool),
            checked_at: now,
            error: None,
            price_failure: None,
            reservations: Reservations::default(),
            reservation_failure: None,
            stock,
        }
    }

    /// Gives it the pool's reservations. Each gets a listing in each subnet of its zone, at no
    /// price, in place of the reserved listings that there were.
    pub fn with_reservations(mut self, reservations: Reservations) -> Self {
        let (reserved, mut listings): (Vec<_>, Vec<_>) = (self.stock.listings.into_iter())
            .partition(|it| it.offer.capacity_type == CapacityType::Reserved);
        for it in &reservations.found {
            let suits = |listing: &&Listing| {
                (&listing.offer.instance_type, &listing.offer.zone) == (&it.instance_type, &it.zone)
            };
            listings.extend(reserved.iter().filter(suits).map(|listing| Listing {
                offer: Offer { reservation: Some(it.id.clone()), ..listing.offer.clone() },
                price_per_hour: Some(Dollars::ZERO),
                ..listing.clone()
            }));
        }
        listings.sort_by(|a, b| a.offer.cmp(&b.offer));
        listings.dedup_by(|a, b| a.offer == b.offer);
        self.stock.listings = listings;
        Self { reservations, ..self }
    }

    /// The reservations that the pool has an offer in.
    pub fn usable_reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.found.iter().filter(|it| self.can_use(&it.id))
    }

    fn can_use(&self, id: &ReservationId) -> bool {
        self.stock.listings.iter().any(|it| it.offer.reservation.as_ref() == Some(id))
    }

    /// A sentence for each reservation that the pool names to no purpose. A group may rightly hold
    /// some that are for other pools.
    pub(crate) fn vain_reservations(&self, pool: &Pool) -> Vec<String> {
        let has_any = self.usable_reservations().next().is_some();
        let vain =
            self.reservations.found.iter().filter(|it| {
                !self.can_use(&it.id) && (!has_any || pool.reservations.contains(&it.id))
            });
        let vain = vain.map(|Reservation { id, instance_type, zone, .. }| {
            let why = if pool.machines().allows_type(instance_type) {
                "where the pool has no subnet or can't launch it"
            } else {
                "which is not among the pool's types"
            };
            format!("{id} is for {instance_type} in {zone}, {why}")
        });
        self.reservations.left_out.iter().cloned().chain(vain).collect()
    }

    /// Marks the catalogue as left over from before a fetch that failed.
    pub(crate) fn with_error(self, error: String) -> Self {
        Self { error: Some(error), ..self }
    }

    /// Marks the catalogue as lacking the cloud's present prices, if there is a failure.
    pub(crate) fn with_price_failure(self, price_failure: Option<CallFailure>) -> Self {
        Self { price_failure, ..self }
    }

    /// A digest of those of the pool's settings that a catalogue depends on.
    fn settings_digest(pool: &Pool) -> Digest {
        let released =
            (pool.machines(), &pool.capacity_type, &pool.resources, &pool.price_per_hour);
        if pool.reservations.is_empty() && pool.scratch.is_none() {
            Digest::of(&released)
        } else {
            Digest::of(&(released, &pool.reservations, pool.scratch.is_some()))
        }
    }

    /// Whether it was fetched for these settings. After an `apply` that changes them, it is out of
    /// date until it is fetched again.
    pub fn answers(&self, pool: &Pool) -> bool {
        self.question == Self::settings_digest(pool)
    }

    /// Finds an offer's listing. An offer whose subnet is unknown gets the first one in its zone.
    pub fn listing(&self, offer: &Offer) -> Option<&Listing> {
        let listings = &self.stock.listings;
        // An empty subnet sorts first, so the search then lands on the zone's first listing.
        let found = listings.get(listings.partition_point(|listing| listing.offer < *offer))?;
        let matches = found.offer.instance_type == offer.instance_type
            && found.offer.capacity_type == offer.capacity_type
            && found.offer.reservation == offer.reservation
            && found.offer.zone == offer.zone
            && (offer.subnet.as_str().is_empty() || found.offer.subnet == offer.subnet);
        matches.then_some(found)
    }
}

/// The cloud's size with a pool's `resources` in place of its own figures. The GPUs are still counted
/// under one model only, and all of them are.
fn stated_size(size: &Resources, stated: &Resources) -> Resources {
    let mut size = size.clone();
    if stated.gpu_model().is_some() {
        size.forget_gpu_model();
    } else if let Some(model) = size.gpu_model().filter(|_| stated.has_gpus()) {
        size.set(&format!("gpus:{model}"), stated.gpus);
    }
    size.extend(stated.iter());
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pools_resources_leave_its_gpus_under_one_model() {
        let parse = |json| serde_json::from_str::<Resources>(json).unwrap();
        let size = |stated| stated_size(&parse(r#"{"gpus": 1, "gpus:t4": 1}"#), &parse(stated));
        assert_eq!(size(r#"{"cpus": 2}"#).to_string(), "cpus=2 gpus=1 gpus:t4=1");
        assert_eq!(size(r#"{"gpus": 7}"#).to_string(), "gpus=7 gpus:t4=7");
        assert_eq!(size(r#"{"gpus:own": 1}"#).to_string(), "gpus=1 gpus:own=1");
    }
}
