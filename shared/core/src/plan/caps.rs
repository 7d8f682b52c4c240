//! How much more the caps allow, in nodes and in dollars, for the cluster and each pool.

use std::collections::BTreeMap;

use super::{Context, launches::Review};
use crate::{
    config::MAX_NODES,
    model::{Cap, Spending},
    units::{Dollars, PoolId},
};

#[derive(Clone)]
pub(super) struct Caps<'a> {
    cluster: Allowance<'a>,
    pools: BTreeMap<&'a PoolId, Allowance<'a>>,
    spent_budgets: Vec<Cap>,
}

#[derive(Clone, Copy)]
struct Allowance<'a> {
    pool: Option<&'a PoolId>,
    max_nodes: u32,
    max_per_hour: Option<Dollars>,
    nodes: u32,
    per_hour: Dollars,
}

impl<'a> Caps<'a> {
    /// With no node counted yet.
    pub(super) fn full(cx: &Context<'a>, spending: &Spending) -> Self {
        let allowance = |pool, max_nodes, max_per_hour| Allowance {
            pool,
            max_nodes,
            max_per_hour,
            nodes: 0,
            per_hour: Dollars::ZERO,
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
            spent_budgets: spending.at(cx.now).spent_budgets(cx.config).collect(),
        }
    }

    /// What the nodes and the standing launches leave.
    pub(super) fn left(cx: &Context<'a>, spending: &Spending, launches: &Review<'_>) -> Self {
        let mut caps = Self::full(cx, spending);
        for node in cx.nodes().filter(|node| node.machine.state.is_alive()) {
            // One that has left gives up its place at once, but is billed until it dies.
            caps.add(&node.machine.pool, node.is_counted().into(), node.price);
        }
        for standing in &launches.standing {
            caps.take(&standing.launch.pool, standing.owed, standing.launch.price_per_hour);
        }
        caps
    }

    /// How many more at this price the pool may have, or the cap that keeps it from `least`.
    pub(super) fn room(&self, pool: &PoolId, price: Dollars, least: u32) -> Result<u32, Cap> {
        if let Some(budget) = self.spent_budget(pool) {
            return Err(budget.clone());
        }
        let own = self.pools.get(pool).map_or(Ok(u32::MAX), |own| own.room(price, least))?;
        Ok(own.min(self.cluster.room(price, least)?))
    }

    /// The most nodes that the pool could ever have at once.
    pub(super) fn widest(&self, pool: &PoolId) -> u32 {
        self.pools.get(pool).map_or(0, |own| own.max_nodes).min(self.cluster.max_nodes)
    }

    pub(super) fn spent_budget(&self, pool: &PoolId) -> Option<&Cap> {
        self.spent_budgets.iter().find(|budget| budget.covers(pool))
    }

    pub(super) fn take(&mut self, pool: &PoolId, nodes: u32, price: Dollars) {
        self.add(pool, nodes, price * nodes);
    }

    fn add(&mut self, pool: &PoolId, nodes: u32, per_hour: Dollars) {
        for allowance in self.pools.get_mut(pool).into_iter().chain([&mut self.cluster]) {
            allowance.nodes = allowance.nodes.saturating_add(nodes);
            allowance.per_hour += per_hour;
        }
    }
}

impl Allowance<'_> {
    fn room(&self, price: Dollars, least: u32) -> Result<u32, Cap> {
        let pool = || self.pool.cloned();
        let by_count = self.max_nodes.saturating_sub(self.nodes);
        if by_count < least {
            return Err(Cap::MaxNodes { pool: pool(), limit: self.max_nodes });
        }
        let Some(limit) = self.max_per_hour else { return Ok(by_count) };
        let by_cost = (limit - self.per_hour).buys(price);
        if by_cost < least {
            return Err(Cap::MaxCostPerHour { pool: pool(), limit });
        }
        Ok(by_count.min(by_cost))
    }
}
