//! Chooses which new machines to buy for a request, or says what stands in the way.
//!
//! Pools are tried in order of `priority`, and each pool's capacity types in the order that it
//! lists them. Among the instance types of the best rank that can be launched, the cheapest for the
//! whole request wins. The result is a list of [`Purchase`]s, each of which becomes one launch.

mod choice;
mod explain;
mod obstacles;
mod rates;
mod reserved;
mod sizes;
mod spot;

use jiff::Timestamp;

pub(super) use self::{choice::Rank, rates::Rates, reserved::ReservedRoom};
use self::{
    choice::{Choice, dearest, ranking_price},
    explain::explain,
    obstacles::Obstacles,
};
use super::{
    caps::Caps,
    request::Request,
    slots::{Origin, Slot, Tier},
};
use crate::{
    model::{Listing, Node, Offer, RuledOut, Scarcity, Stock, Wait},
    plan::{
        commit_limits::MAX_PURCHASES,
        feedback::{BootRecords, Feedback},
        input::Context,
    },
    units::{Dollars, PoolId, Resources},
};

/// What one plan could buy, and what it has bought so far.
#[derive(Clone)]
pub(super) struct Market<'a> {
    cx: &'a Context<'a>,
    /// Everything that any pool could launch, best rank first.
    choices: Vec<Choice<'a>>,
    obstacles: Obstacles<'a>,
    scarcities: Vec<Scarcity>,
    reserved: ReservedRoom<'a>,
    /// What has been bought so far, in order.
    pub(super) purchases: Vec<Purchase<'a>>,
}

/// Machines of one type to be asked for in one launch.
#[derive(Clone)]
pub(super) struct Purchase<'a> {
    pub(super) pool: &'a PoolId,
    pub(super) stock: &'a Stock,
    /// The advertised size of each.
    pub(super) size: &'a Resources,
    /// The cloud may fill the launch from any of these.
    pub(super) offers: Vec<&'a Offer>,
    /// The hourly price of the dearest offer, so that the caps hold whichever the cloud picks.
    pub(super) price: Dollars,
    pub(super) count: u32,
    /// Whether they are for one multi-node job, and so must be launched all or none.
    pub(super) whole: bool,
    /// Whether they are to tell the scheduler of their cores and threads.
    pub(super) topology: bool,
}

/// A choice that one request could buy now.
struct Quote<'a> {
    /// Its index in the market's choices.
    choice: usize,
    /// The listings that may be asked for, cheapest first.
    listings: Vec<&'a Listing>,
    /// How many of the request's units one machine holds.
    holds: u32,
    /// How many machines the caps and any reservation allow.
    room: u32,
}

/// Why a request got no machine.
pub(super) struct Unmet<'a> {
    pub(super) why: Wait,
    /// How many units it was asked for.
    pub(super) units: u32,
    /// The machines that only a cap or recent trouble kept it from, best first.
    pub(super) wanted: Vec<Wanted<'a>>,
}

/// A kind of machine that would do for a request.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) pool: &'a PoolId,
    /// The lowest price that it could be had at.
    pub(super) price: Dollars,
    /// How many of the request's units one machine holds.
    pub(super) holds: u32,
    /// Whether recent trouble rules it out, so that room under the caps would not help yet.
    pub(super) is_refused: bool,
}

impl<'a> Market<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        feedback: &Feedback,
        boots: &BootRecords,
        slots: &[Slot<'_>],
        reserved: ReservedRoom<'a>,
    ) -> Self {
        Self {
            cx,
            choices: Choice::all(cx, feedback),
            obstacles: Obstacles::new(cx, feedback, boots, slots),
            scarcities: feedback.scarcities.clone(),
            reserved,
            purchases: vec![],
        }
    }

    /// The size of every machine that these pools could ever launch.
    pub(super) fn sizes(&self, pools: &[&PoolId]) -> Vec<&Resources> {
        let is_open = |pool| pools.contains(&pool) && self.cx.config.pools[pool].max_nodes > 0;
        let choices = self.choices.iter().filter(|choice| is_open(choice.pool));
        choices.map(|choice| &choice.usable).collect()
    }

    /// Whether some pool may have enough machines without GPUs for one whole job.
    pub(super) fn is_wide_enough_without_gpus(&self, request: &Request<'_>) -> bool {
        self.choices.iter().filter(|choice| !choice.usable.has_gpus()).any(|choice| {
            let max_nodes = self.cx.config.pools[choice.pool].max_nodes;
            self.units_in(choice, request).saturating_mul(max_nodes) >= request.ranks
        })
    }

    /// How many of the request's units one such machine takes, which is none if it is not to be
    /// bought for them.
    fn units_in(&self, choice: &Choice<'_>, request: &Request<'_>) -> u32 {
        let is_barred = request.avoids_gpus && choice.usable.has_gpus()
            || !request.pools.contains(&choice.pool)
            || choice.listings_for(request).next().is_none()
            || request.ruled_out.as_ref().is_some_and(|it| self.is_ruled_out(choice, it));
        if is_barred { 0 } else { request.units_in(Some(choice.pool), &choice.usable) }
    }

    /// A type that is smaller than one which failed in its pool would fail too.
    fn is_ruled_out(&self, choice: &Choice<'_>, ruled_out: &RuledOut) -> bool {
        let has_failed =
            |it: &Choice<'_>| ruled_out.covers_type(it.pool, &it.listings[0].offer.instance_type);
        let is_larger = |it: &Choice<'_>| {
            it.advertised != choice.advertised && it.advertised.holds(choice.advertised) > 0
        };
        let mut in_pool = self.choices.iter().filter(|it| it.pool == choice.pool);
        has_failed(choice) || in_pool.any(|it| has_failed(it) && is_larger(it))
    }

    /// Whether the pool backs off, for jobs that have waited since this time or else for a floor.
    pub(super) fn backs_off(&self, pool: &PoolId, waiting_since: Option<Timestamp>) -> bool {
        self.obstacles.backs_off(pool, waiting_since)
    }

    /// Whether no recent trouble rules out starting this stopped node.
    pub(super) fn may_start(&self, node: &Node, request: &Request<'_>) -> bool {
        self.obstacles.may_start(node, request)
    }

    /// Returns the choices that could be bought now, of the best rank that has any. The list is
    /// never empty. With `all_at_once`, a choice counts only if all the machines for `units` are
    /// allowed.
    fn quotes(
        &self,
        request: &Request<'_>,
        units: u32,
        all_at_once: bool,
        caps: &Caps<'_>,
    ) -> Result<Vec<Quote<'a>>, Unmet<'a>> {
        let mut quotes: Vec<Quote<'a>> = vec![];
        let mut waits = vec![];
        let mut blocked = vec![];
        // For a stalled job, a pool that it has not been tried in comes before any that it has.
        let failed = || request.ruled_out.iter().flat_map(|it| &it.types);
        let was_tried = |choice: &Choice<'_>| failed().any(|it| it.pool == *choice.pool);
        let rank = |choice: &Choice<'_>| (was_tried(choice), choice.rank);
        let all = self.choices.iter().enumerate();
        let untried = all.clone().filter(|(_, choice)| !was_tried(choice));
        for (index, choice) in untried.chain(all.filter(|(_, choice)| was_tried(choice))) {
            if quotes.first().is_some_and(|best| rank(&self.choices[best.choice]) < rank(choice)) {
                break;
            }
            let holds = self.units_in(choice, request);
            let takes_too_many = |most: u32| all_at_once && holds.saturating_mul(most) < units;
            if holds == 0 || request.max_hosts.is_some_and(takes_too_many) {
                continue;
            }
            let nodes = units.div_ceil(holds);
            match self.quote(choice, if all_at_once { nodes } else { 1 }, request, caps) {
                Ok((listings, room)) => quotes.push(Quote { choice: index, listings, holds, room }),
                Err(wait) => {
                    if matches!(
                        wait,
                        Wait::Capped { .. } | Wait::Refused { .. } | Wait::BootsFailing { .. }
                    ) {
                        blocked.push((choice, holds));
                    }
                    waits.push(wait);
                }
            }
        }
        let launches = |quote: &Quote<'_>| {
            units.div_ceil(quote.holds).div_ceil(self.choices[quote.choice].most_per_launch)
        };
        let most = quotes.iter().filter(|_| all_at_once).map(launches).max().unwrap_or(1);
        if quotes.is_empty() {
            let is_whole = |holds| all_at_once && units > holds;
            let wanted = blocked.into_iter().map(|(choice, holds)| {
                (choice.rank, self.wanted(choice, request, holds, is_whole(holds)))
            });
            let mut wanted: Vec<_> = wanted.collect();
            wanted.sort_by_key(|(rank, machine)| (*rank, machine.price));
            let wanted = wanted.into_iter().map(|(_, machine)| machine).collect();
            Err(Unmet { why: explain(self.cx, request, waits), units, wanted })
        } else if self.purchases.len() + most as usize > MAX_PURCHASES {
            Err(Unmet { why: Wait::NextPass, units, wanted: vec![] })
        } else {
            Ok(quotes)
        }
    }

    /// Describes a choice that could not be bought.
    fn wanted(
        &self,
        choice: &Choice<'a>,
        request: &Request<'_>,
        holds: u32,
        whole: bool,
    ) -> Wanted<'a> {
        let all = || choice.listings_for(request).collect::<Vec<_>>();
        let allowed = self.obstacles.allowed(choice.pool, request, all(), whole);
        let is_refused = allowed.is_err();
        let prices =
            allowed.unwrap_or_else(|_| all()).into_iter().filter_map(|it| it.price_per_hour);
        Wanted { pool: choice.pool, price: prices.min().unwrap_or_default(), holds, is_refused }
    }

    /// Returns one choice's listings that may be asked for, and how many machines the caps allow.
    /// If `least` machines can't be had, the error says why.
    fn quote(
        &self,
        choice: &Choice<'a>,
        least: u32,
        request: &Request<'_>,
        caps: &Caps<'_>,
    ) -> Result<(Vec<&'a Listing>, u32), Wait> {
        let width = request.ranks.div_ceil(request.units_in(Some(choice.pool), &choice.usable));
        if width > 1 && least > caps.most_nodes(choice.pool) {
            return Err(Wait::TooWide { nodes: width });
        }
        let reserved_room = self.reserved_room(choice, least, request)?;
        // A machine of unknown price could break a cap in dollars.
        let needs_price = self.cx.config.caps_cost_of(&self.cx.config.pools[choice.pool]);
        let priced =
            choice.listings_for(request).filter(|it| it.price_per_hour.is_some() || !needs_price);
        let mut listings: Vec<_> = priced.collect();
        listings.sort_by_key(|listing| ranking_price(listing));

        let room = |listings: &[&Listing]| {
            let room =
                caps.room_at(choice.pool, &choice.listings[0].offer, dearest(listings), least);
            room.map_err(|cap| Wait::Capped { cap })
        };
        // The caps are tried first, on the cheapest listing, so that a cap is named before a
        // shortage.
        room(listings.get(..1).ok_or_else(|| Wait::NoPrice { pool: choice.pool.clone() })?)?;
        let mut listings = self.obstacles.allowed(choice.pool, request, listings, least > 1)?;
        // A zone whose price would break the cap is left out, rather than block the cheaper ones.
        while listings.len() > 1 && room(&listings).is_err() {
            listings.pop();
        }
        let room = room(&listings)?.min(reserved_room);
        Ok((listings, room))
    }

    /// Records a purchase, counts it against the caps, and returns a slot for each machine.
    fn purchase(
        &mut self,
        choice: usize,
        listings: Vec<&'a Listing>,
        count: u32,
        whole: bool,
        request: &Request<'_>,
        caps: &mut Caps<'_>,
    ) -> Vec<Slot<'a>> {
        let is_free_now = self.take_reserved_room(choice, count);
        let Choice { pool, stock, advertised: size, ref usable, most_per_launch, .. } =
            self.choices[choice];
        let (price, topology) = (dearest(&listings), request.needs_topology());
        let offers: Vec<_> = listings.into_iter().map(|listing| &listing.offer).collect();
        let launched_from = Some(offers.iter().copied().cloned().collect());
        caps.take(pool, count, price);
        self.obstacles.note_purchase(pool, count);
        // A purchase is merged only into the last one, even if an earlier one is alike. Launches
        // then keep the order that their room was filled in, and the next plan lays the same demand
        // out in the same way.
        match self.purchases.last_mut() {
            _ if !is_free_now => {}
            Some(last)
                if !(whole || last.whole)
                    && (last.pool, &last.offers, last.topology) == (pool, &offers, topology)
                    && last.count + count <= most_per_launch =>
            {
                last.count += count;
            }
            _ => self.purchases.push(Purchase {
                pool,
                stock,
                size,
                offers,
                price,
                count,
                whole,
                topology,
            }),
        }
        let slot = Slot::idle(Tier::New, Origin::Purchase, pool, usable.clone());
        vec![Slot { lacks_topology: !topology, launched_from, ..slot }; count as usize]
    }
}

impl Quote<'_> {
    fn cheapest(&self) -> Dollars {
        self.listings.first().map(|listing| ranking_price(listing)).unwrap_or_default()
    }
}
