//! Lists what the pools could launch. It takes their catalogues, and returns a [`Choice`] for each
//! instance type at each capacity type.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    model::{Listing, Stock},
    plan::{
        feedback::{Feedback, usable_size},
        input::Context,
        scale_out::request::Request,
    },
    units::{Dollars, PoolId, Resources},
};

/// Lower is better: the pool's priority, then its order of capacity types. Price comes after.
pub(in crate::plan::scale_out) type Rank = (Reverse<i32>, usize);

/// One instance type at one capacity type in one pool, over all the pool's subnets.
#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub(super) pool: &'a PoolId,
    pub(super) stock: &'a Stock,
    pub(super) rank: Rank,
    pub(super) advertised: &'a Resources,
    /// The advertised size, less the memory that jobs turn out not to get.
    pub(super) usable: Resources,
    /// One for each subnet.
    pub(super) listings: &'a [Listing],
    pub(super) most_per_launch: u32,
}

impl<'a> Choice<'a> {
    /// Everything that any pool could launch, best rank first.
    pub(super) fn all(cx: &'a Context<'a>, feedback: &Feedback) -> Vec<Self> {
        let mut choices = vec![];
        for (&pool, view) in &cx.pools {
            let Some(stock) = view.catalogue.map(|catalogue| &catalogue.stock) else { continue };
            // A catalogue's listings are sorted by type and capacity type, so alike ones are
            // adjacent.
            let alike = |a: &Listing, b: &Listing| {
                (a.offer.instance_type == b.offer.instance_type)
                    && a.offer.capacity_type == b.offer.capacity_type
            };
            for listings in stock.listings.chunk_by(alike) {
                let first = &listings[0];
                let order = &view.settings.capacity_type;
                let preference = order.iter().position(|it| *it == first.offer.capacity_type);
                choices.extend(preference.map(|preference| Self {
                    pool,
                    stock,
                    rank: (Reverse(view.settings.priority), preference),
                    advertised: &first.size,
                    usable: usable_size(
                        cx,
                        &feedback.usable_memory,
                        pool,
                        &first.offer.instance_type,
                        &first.size,
                    ),
                    listings,
                    most_per_launch: view.machines.most_per_launch(),
                }));
            }
        }
        choices.sort_by_key(|choice| choice.rank);
        choices
    }

    /// Its listings, less those in a zone or of a kind that the request rules out.
    pub(super) fn listings_for(&self, request: &Request<'_>) -> impl Iterator<Item = &'a Listing> {
        self.listings.iter().filter(|it| request.takes_offer(self.pool, &it.offer, &self.usable))
    }
}

/// The price to compare a listing by. If it has none, its size stands in: five cents a CPU and
/// fifty a GPU are near enough to sort by.
pub(super) fn ranking_price(listing: &Listing) -> Dollars {
    let size = &listing.size;
    let guess = || Dollars::cents(size.cpus.floor() * 5 + size.gpus.floor() * 50);
    listing.price_per_hour.unwrap_or_else(guess)
}

pub(super) fn dearest(listings: &[&Listing]) -> Dollars {
    listings.iter().filter_map(|listing| listing.price_per_hour).max().unwrap_or_default()
}

/// Keeps the first listing in each zone, since EC2 refuses a request that names a type twice in
/// one.
pub(super) fn one_per_zone<'a>(listings: &[&'a Listing]) -> Vec<&'a Listing> {
    let mut by_zone = BTreeMap::new();
    for &listing in listings {
        by_zone.entry(&listing.offer.zone).or_insert(listing);
    }
    by_zone.into_values().collect()
}
