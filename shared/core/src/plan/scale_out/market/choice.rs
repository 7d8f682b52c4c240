//! Lists what the pools could launch. It takes their catalogues, and returns a [`Choice`] for each
//! instance type at each capacity type.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    config::{CapacityType, Pool},
    model::{Listing, Reservation, Stock},
    plan::{feedback::Feedback, input::Context, scale_out::request::Request},
    units::{Dollars, PoolId, Resources},
};

/// Lower is better: the pool's priority, then its order of capacity types. Price comes after.
pub(in crate::plan::scale_out) type Rank = (Reverse<i32>, usize);

/// One instance type at one capacity type or reservation in one pool, over all the pool's subnets.
#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub(super) pool: &'a PoolId,
    pub(super) stock: &'a Stock,
    pub(super) rank: Rank,
    pub(super) reservation: Option<&'a Reservation>,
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
            for listings in stock.listings.chunk_by(Listing::is_like) {
                let first = &listings[0];
                let preference = preference(view.settings, first.offer.capacity_type);
                choices.extend(preference.map(|preference| Self {
                    pool,
                    stock,
                    rank: (Reverse(view.settings.priority), preference),
                    reservation: view.reservation(&first.offer),
                    advertised: &first.size,
                    usable: feedback.usable_sizes.of(
                        cx,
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

/// A capacity type's place in a pool's order. Reserved room goes just ahead of the type that follows
/// it, so that having some doesn't push a pool's other types behind another pool's.
fn preference(pool: &Pool, capacity_type: CapacityType) -> Option<usize> {
    let is_bought = |it: CapacityType| it != CapacityType::Reserved;
    let place = pool.capacity_types().position(|it| it == capacity_type)?;
    let bought_before = pool.capacity_types().take(place).filter(|it| is_bought(*it)).count();
    Some(2 * bought_before + usize::from(is_bought(capacity_type)))
}

/// The price to compare a listing by. If it has none, or is reserved and so ranked only against
/// others that are, its size stands in: five cents a CPU and fifty a GPU are near enough to sort by.
pub(super) fn ranking_price(listing: &Listing) -> Dollars {
    let size = &listing.size;
    let guess = || Dollars::cents(size.cpus.floor() * 5 + size.gpus.floor() * 50);
    listing.price_per_hour.filter(|_| listing.offer.reservation.is_none()).unwrap_or_else(guess)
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
