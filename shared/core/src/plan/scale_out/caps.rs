//! Keeps count of how much more the caps allow, in nodes and in dollars.
//!
//! The caps are `max_nodes`, `max_cost_per_hour` and `max_cost_per_month`. The cluster and each
//! pool may have any of them, and a machine must fit under all that cover it.

use std::collections::BTreeMap;

use crate::{
    config::MAX_NODES,
    model::{Cap, Offer, Spending},
    plan::input::{Context, LaunchReview},
    ports::Kind,
    units::{Dollars, PoolId, count},
};

/// The cluster's caps and each pool's, with the machines that have been counted against them.
#[derive(Clone)]
pub(in crate::plan) struct Caps<'a> {
    cluster: Allowance<'a>,
    pools: BTreeMap<&'a PoolId, Allowance<'a>>,
    /// The monthly caps that have been reached.
    spent_this_month: Vec<Cap>,
}

/// The caps of one pool or of the whole cluster, and how much of them is taken.
#[derive(Clone, Copy)]
struct Allowance<'a> {
    /// `None` for the cluster.
    pool: Option<&'a PoolId>,
    max_nodes: u32,
    max_per_hour: Option<Dollars>,
    /// The machines that are alive or on their way.
    taken: Share,
    /// Those of them that will soon be gone.
    going: Share,
    /// The machines that waiting jobs are to get once those have gone.
    promised: Share,
}

/// How much of a cap some machines take.
#[derive(Clone, Copy, Default)]
struct Share {
    nodes: u32,
    per_hour: Dollars,
}

impl Share {
    fn of(nodes: u32, price: Dollars) -> Self {
        Self { nodes, per_hour: price * nodes }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            nodes: self.nodes.saturating_add(other.nodes),
            per_hour: self.per_hour + other.per_hour,
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            nodes: self.nodes.saturating_sub(other.nodes),
            per_hour: self.per_hour - other.per_hour,
        }
    }
}

impl<'a> Caps<'a> {
    /// The caps with no machine counted against them yet.
    pub(in crate::plan) fn unused(cx: &Context<'a>, spending: &Spending) -> Self {
        let allowance = |pool, max_nodes, max_per_hour| Allowance {
            pool,
            max_nodes,
            max_per_hour,
            taken: Share::default(),
            going: Share::default(),
            promised: Share::default(),
        };
        let pools = cx.config.pools.iter();
        Self {
            cluster: allowance(
                None,
                cx.config.max_nodes.unwrap_or(MAX_NODES),
                cx.config.max_cost_per_hour,
            ),
            pools: pools
                .map(|(id, it)| (id, allowance(Some(id), it.max_nodes, it.max_cost_per_hour)))
                .collect(),
            spent_this_month: spending.at(cx.now).spent_budgets(cx.config).collect(),
        }
    }

    /// The caps less every live machine, and every machine that a launch may yet bring.
    pub(super) fn remaining(
        cx: &Context<'a>,
        spending: &Spending,
        launches: &LaunchReview<'_>,
    ) -> Self {
        let mut caps = Self::unused(cx, spending);
        for node in cx.nodes.iter().filter(|node| node.machine.state.is_alive()) {
            // A machine counts until the cloud says that it is going, since it may refuse to go.
            caps.take(node.pool, 1, node.price);
        }
        for full in &cx.snapshot.full_nodes {
            caps.take(&full.pool, full.count, full.price_per_hour);
        }
        for item in cx.snapshot.damaged(Kind::Node) {
            let share = Share::of(1, item.damage.price_per_hour.unwrap_or_default());
            let pools = caps.pools.iter_mut();
            // If even its pool can't be read, it may be in any.
            let own = pools.filter(|(id, _)| item.damage.pool.as_ref().is_none_or(|it| it == **id));
            for allowance in own.map(|(_, allowance)| allowance).chain([&mut caps.cluster]) {
                allowance.taken = allowance.taken.plus(share);
            }
        }
        for pending in &launches.pending {
            // The stopped nodes that one launch starts may differ in price.
            pending.starting.iter().for_each(|node| caps.take(node.pool, 1, node.price));
            let new = pending.expected - count(pending.starting.len());
            caps.take(&pending.launch.pool, new, pending.launch.price_per_hour);
        }
        caps
    }

    /// Returns how many more machines at this price the pool may have. If that is fewer than
    /// `least`, the error is the cap in the way.
    pub(in crate::plan) fn room(
        &self,
        pool: &PoolId,
        price: Dollars,
        least: u32,
    ) -> Result<u32, Cap> {
        self.room_beside(pool, price, least, Allowance::spoken_for)
    }

    /// Does [`Self::room`] for machines of this offer. No cap in dollars holds back reserved ones.
    pub(in crate::plan) fn room_at(
        &self,
        pool: &PoolId,
        offer: &Offer,
        price: Dollars,
        least: u32,
    ) -> Result<u32, Cap> {
        if offer.reservation.is_none() {
            return self.room(pool, price, least);
        }
        self.room_in_both(pool, Dollars::ZERO, least, Allowance::spoken_for)
    }

    /// Does [`Self::room`] for the time when the machines that are going have gone.
    pub(super) fn room_later(&self, pool: &PoolId, price: Dollars, least: u32) -> Result<u32, Cap> {
        self.room_beside(pool, price, least, |it| it.taken.minus(it.going).plus(it.promised))
    }

    /// Whether the caps would allow so many machines if there were no others.
    pub(super) fn could_allow(&self, pool: &PoolId, price: Dollars, nodes: u32) -> bool {
        self.room_beside(pool, price, nodes, |_| Share::default()).is_ok()
    }

    fn room_beside(
        &self,
        pool: &PoolId,
        price: Dollars,
        least: u32,
        used: impl Fn(&Allowance<'a>) -> Share,
    ) -> Result<u32, Cap> {
        if let Some(budget) = self.spent_this_month.iter().find(|cap| cap.covers(pool)) {
            return Err(budget.clone());
        }
        self.room_in_both(pool, price, least, used)
    }

    /// The room under the pool's caps and the cluster's, whatever the month has cost.
    fn room_in_both(
        &self,
        pool: &PoolId,
        price: Dollars,
        least: u32,
        used: impl Fn(&Allowance<'a>) -> Share,
    ) -> Result<u32, Cap> {
        let room = |allowance: &Allowance<'a>| allowance.room(used(allowance), price, least);
        Ok(self.pools.get(pool).map_or(Ok(u32::MAX), room)?.min(room(&self.cluster)?))
    }

    /// The most nodes that the pool could ever have at once.
    pub(super) fn most_nodes(&self, pool: &PoolId) -> u32 {
        self.pools.get(pool).map_or(0, |own| own.max_nodes).min(self.cluster.max_nodes)
    }

    /// Counts so many machines, at this price each, against the pool's caps and the cluster's.
    pub(in crate::plan) fn take(&mut self, pool: &PoolId, nodes: u32, price: Dollars) {
        self.change(pool, |it| it.taken = it.taken.plus(Share::of(nodes, price)));
    }

    /// Notes that one of the machines that are counted will soon be gone, or after all will not.
    pub(super) fn set_going(&mut self, pool: &PoolId, price: Dollars, is_going: bool) {
        let change = if is_going { Share::plus } else { Share::minus };
        self.change(pool, |it| it.going = change(it.going, Share::of(1, price)));
    }

    /// Keeps room for so many machines, which nothing that is placed later may take.
    pub(super) fn promise(&mut self, pool: &PoolId, nodes: u32, price: Dollars) {
        self.change(pool, |it| it.promised = it.promised.plus(Share::of(nodes, price)));
    }

    /// Undoes [`Self::promise`].
    pub(super) fn retract(&mut self, pool: &PoolId, nodes: u32, price: Dollars) {
        self.change(pool, |it| it.promised = it.promised.minus(Share::of(nodes, price)));
    }

    fn change(&mut self, pool: &PoolId, change: impl FnMut(&mut Allowance<'a>)) {
        self.pools.get_mut(pool).into_iter().chain([&mut self.cluster]).for_each(change);
    }
}

impl Allowance<'_> {
    fn spoken_for(&self) -> Share {
        self.taken.plus(self.promised.minus(self.going))
    }

    fn room(&self, used: Share, price: Dollars, least: u32) -> Result<u32, Cap> {
        let pool = || self.pool.cloned();
        let by_count = self.max_nodes.saturating_sub(used.nodes);
        if by_count < least {
            return Err(Cap::MaxNodes { pool: pool(), limit: self.max_nodes });
        }
        let Some(limit) = self.max_per_hour else { return Ok(by_count) };
        let by_cost = (limit - used.per_hour).buys(price);
        if by_cost < least {
            return Err(Cap::MaxCostPerHour { pool: pool(), limit });
        }
        Ok(by_count.min(by_cost))
    }
}
