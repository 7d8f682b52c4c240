use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    config::{CapacityType, Pool},
    units::{Digest, Dollars, InstanceType, PoolId, Resources, Subnet, Zone},
};

/// One way to get a machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offer {
    pub instance_type: InstanceType,
    pub capacity_type: CapacityType,
    pub zone: Zone,
    pub subnet: Subnet,
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.capacity_type, self.instance_type, self.zone)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    #[serde(flatten)]
    pub offer: Offer,
    pub size: Resources,
    pub price_per_hour: Option<Dollars>,
}

/// What a cloud has for a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    /// With any alias resolved.
    pub image: String,
    /// The user's base template, as `ID:VERSION`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template: Option<String>,
    pub listings: Vec<Listing>,
}

impl Stock {
    /// With no listings, for a pool that has no alias to resolve.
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
    pub pool: PoolId,
    /// Of the settings that it answers.
    question: Digest,
    pub checked_at: Timestamp,
    /// Why the last fetch failed. The stock is then the one from before, if any.
    pub error: Option<String>,
    #[serde(flatten)]
    pub stock: Stock,
}

impl Catalogue {
    pub fn new(id: PoolId, pool: &Pool, mut stock: Stock, now: Timestamp) -> Self {
        for listing in &mut stock.listings {
            let own = pool.price_per_hour.as_ref().and_then(|p| p.of(&listing.offer.instance_type));
            listing.price_per_hour = own.or(listing.price_per_hour);
            listing.size.extend(pool.resources.iter());
        }
        stock.listings.sort_by(|a, b| a.offer.cmp(&b.offer));
        Self { pool: id, question: Self::question(pool), checked_at: now, error: None, stock }
    }

    pub(crate) fn failed(self, error: String) -> Self {
        Self { error: Some(error), ..self }
    }

    fn question(pool: &Pool) -> Digest {
        Digest::of(&(pool.machines(), &pool.capacity_type, &pool.resources, &pool.price_per_hour))
    }

    /// Whether it was fetched for these settings.
    pub fn answers(&self, pool: &Pool) -> bool {
        self.question == Self::question(pool)
    }

    /// A machine whose subnet is not known has the terms of any in its zone.
    pub fn listing(&self, offer: &Offer) -> Option<&Listing> {
        let listings = &self.stock.listings;
        let found = listings.get(listings.partition_point(|listing| listing.offer < *offer))?;
        let subnet =
            if offer.subnet.as_str().is_empty() { &found.offer.subnet } else { &offer.subnet };
        let [ours, theirs] =
            [offer, &found.offer].map(|it| (&it.instance_type, it.capacity_type, &it.zone));
        (ours == theirs && *subnet == found.offer.subnet).then_some(found)
    }
}
