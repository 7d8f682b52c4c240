//! Picks among the quotes for a request, and buys. Jobs that each fit one host get the cheapest
//! machines for them all, and a job that spans hosts gets the cheapest few.

use std::cmp::Reverse;

use super::{
    Market, Quote, Unmet,
    choice::{Choice, one_per_zone, ranking_price},
};
use crate::{
    model::Listing,
    plan::{
        commit_limits::MAX_PURCHASES,
        scale_out::{caps::Caps, request::Request, slots::Slot},
    },
    units::Zone,
};

/// Small machines empty sooner than large ones, but each has a disk and takes a launch. So under
/// `right_sizing` the jobs of one shape are divided among no more than this many.
const MOST_SMALL_MACHINES: u32 = 32;
/// Nor are they divided among more machines than the room under the caps, divided by this.
const SHARE_OF_ROOM: u32 = 10;

/// The machines for one job that spans hosts.
struct Gang<'q, 'a> {
    quote: &'q Quote<'a>,
    listing: &'a Listing,
    nodes: u32,
    /// A cheaper machine in place of the last of those, for the ranks that don't fill one.
    last: Option<(&'q Quote<'a>, &'a Listing)>,
}

impl<'a> Market<'a> {
    fn right_sizes(&self, quote: &Quote<'_>) -> bool {
        let Choice { pool, reservation, .. } = self.choices[quote.choice];
        reservation.is_none() && self.cx.pools[pool].right_sizing.is_on()
    }

    /// Buys machines of one type for some or all of `units`, which are jobs that don't depend on
    /// each other. Returns their slots. The caller comes back for any jobs that are left.
    ///
    /// Under `right_sizing`, the type is chosen as though `expected` more such jobs had come.
    pub(in crate::plan::scale_out) fn buy_some(
        &mut self,
        request: &Request<'_>,
        units: u32,
        expected: u32,
        caps: &mut Caps<'_>,
    ) -> Result<Vec<Slot<'a>>, Unmet<'a>> {
        let quotes = self.avoid_scarce(self.quotes(request, units, false, caps)?, units);
        let (jobs, most_machines) = if quotes.iter().all(|quote| self.right_sizes(quote)) {
            let room = quotes.iter().map(|quote| quote.room).max().unwrap_or(0);
            (units.saturating_add(expected), (room / SHARE_OF_ROOM).clamp(1, MOST_SMALL_MACHINES))
        } else {
            (units, 1)
        };
        let cost_of = |quote: &Quote<'_>, jobs: u32| quote.cheapest() * jobs.div_ceil(quote.holds);
        let filled_by = |quote: &Quote<'_>, jobs: u32| (jobs / quote.holds).max(1).min(quote.room);
        let pool_of = |quote: &Quote<'_>| self.choices[quote.choice].pool;
        // A type is judged by the cost of the machines that it fills, plus the cheapest way to hold
        // the rest, within the caps if there is one.
        let total = |quote: &Quote<'_>| {
            let full = filled_by(quote, jobs);
            let rest = jobs.saturating_sub(full * quote.holds);
            let ways = quotes.iter().map(|other| {
                let used = if pool_of(other) == pool_of(quote) { full } else { 0 };
                let is_capped = rest.div_ceil(other.holds) > other.room.saturating_sub(used);
                (is_capped, cost_of(other, rest))
            });
            quote.cheapest() * full + ways.min().unwrap_or_default().1
        };
        // At equal cost, the smallest type wins of which not too many are needed.
        let enough = jobs.div_ceil(most_machines);
        let best = quotes
            .iter()
            .min_by_key(|it| (total(it), Reverse(it.holds.min(enough)), it.holds.min(jobs)))
            .expect("quotes are never empty");

        let Choice { pool, most_per_launch, .. } = self.choices[best.choice];
        let machines = filled_by(best, units).min(self.obstacles.most_machines(pool, request));
        let spread = self.buy_spread(&quotes, (best, machines), request, caps);
        if !spread.is_empty() {
            return Ok(spread);
        }
        let count = machines.min(most_per_launch);
        Ok(self.purchase(best.choice, one_per_zone(&best.listings), count, false, request, caps))
    }

    /// Does [`Self::buy_all`] with machines of one rank in one pool.
    pub(super) fn buy_all_alike(
        &mut self,
        request: &Request<'_>,
        units: u32,
        near: Option<&Zone>,
        caps: &mut Caps<'_>,
    ) -> Result<Vec<Slot<'a>>, Unmet<'a>> {
        let quotes = self.quotes(request, units, true, caps)?;
        let quotes = if near.is_some() { quotes } else { self.avoid_scarce(quotes, units) };
        let fewest = quotes.iter().map(|quote| units.div_ceil(quote.holds)).min().unwrap_or(0);
        let gangs = quotes.iter().flat_map(|quote| {
            quote.listings.iter().map(|listing| self.gang(quote, listing, &quotes, units))
        });
        // The ranks talk to each other, so they are not scattered to save a little.
        let best = gangs.min_by_key(|Gang { listing, nodes, last, .. }| {
            let last = last.map_or(*listing, |(_, last)| last);
            let price = ranking_price(listing) * (nodes - 1) + ranking_price(last);
            (Some(&listing.offer.zone) != near, *nodes > fewest.saturating_mul(2), price, *nodes)
        });
        let Gang { quote, listing, nodes, last } = best.expect("quotes are never empty");

        // One machine with no others to be near may be in any zone that has capacity.
        let anywhere = nodes == 1 && near.is_none();
        let listings = if anywhere { one_per_zone(&quote.listings) } else { vec![listing] };
        let (alike, most) =
            (nodes - u32::from(last.is_some()), self.choices[quote.choice].most_per_launch);
        let mut slots = vec![];
        for bought in (0..alike).step_by(most as usize) {
            let count = (alike - bought).min(most);
            slots.extend(self.purchase(
                quote.choice,
                listings.clone(),
                count,
                nodes > 1,
                request,
                caps,
            ));
        }
        if let Some((quote, listing)) = last {
            slots.extend(self.purchase(quote.choice, vec![listing], 1, true, request, caps));
        }
        Ok(slots)
    }

    /// The machines that hold `units`, if all but the last are of this listing.
    fn gang<'q>(
        &self,
        quote: &'q Quote<'a>,
        listing: &'a Listing,
        quotes: &'q [Quote<'a>],
        units: u32,
    ) -> Gang<'q, 'a> {
        let Choice { pool, most_per_launch, .. } = self.choices[quote.choice];
        let (nodes, rest) = (units.div_ceil(quote.holds), units % quote.holds);
        let may_mix = nodes > 1
            && rest > 0
            && self.right_sizes(quote)
            && self.purchases.len() + (nodes.div_ceil(most_per_launch) as usize) < MAX_PURCHASES;
        let others = quotes
            .iter()
            .filter(|it| may_mix && it.holds >= rest && self.choices[it.choice].pool == pool)
            .flat_map(|other| other.listings.iter().map(move |it| (other, *it)))
            .filter(|(_, it)| it.offer.subnet == listing.offer.subnet)
            .filter(|(_, it)| it.offer.zone == listing.offer.zone)
            .filter(|(_, it)| ranking_price(it) < ranking_price(listing));
        Gang { quote, listing, nodes, last: others.min_by_key(|(_, it)| ranking_price(it)) }
    }
}
