//! Keeps count of what the machines cost, for `status` and for `max_cost_per_month`.
//!
//! Each pool has a meter: the amount spent up to one moment, and the hourly rate since then. The
//! amount at any later time follows from those, so the meters are written only when a rate changes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    config::Config,
    model::{Cap, Meter, Spending},
    plan::input::Context,
    ports::Kind,
    units::{Day, Dollars, Duration},
};

impl Spending {
    /// Returns the meters as they read at `now`, if no rate has changed. They start again from zero
    /// with each month, by the UTC calendar.
    pub fn at(&self, now: Timestamp) -> Self {
        let month_start = Day::of(now).first_of_month().start();
        let elapsed = Duration::between(self.at.max(month_start), now);
        let pools = self.pools.iter().map(|(id, meter)| {
            let is_new_month = self.at < month_start;
            let carried = if is_new_month { Dollars::ZERO } else { meter.this_month };
            let reading = Meter {
                this_month: carried + meter.per_hour.over(elapsed),
                unpriced_this_month: meter.unpriced_this_month && !is_new_month
                    || meter.unpriced_nodes > 0,
                ..*meter
            };
            (id.clone(), reading)
        });
        Self { at: now.max(self.at), pools: pools.collect() }
    }

    /// The monthly caps that these meters have reached.
    pub fn spent_budgets(&self, config: &Config) -> impl Iterator<Item = Cap> {
        let pools = config.pools.iter().map(|(id, pool)| {
            (Some(id), pool.max_cost_per_month, self.pools.get(id).copied().unwrap_or_default())
        });
        pools.chain([(None, config.max_cost_per_month, self.total())]).filter_map(
            |(pool, budget, meter)| {
                let limit = budget.filter(|budget| meter.this_month >= *budget)?;
                Some(Cap::MaxCostPerMonth { pool: pool.cloned(), limit })
            },
        )
    }

    /// The sum of all the pools' meters.
    pub fn total(&self) -> Meter {
        Meter {
            this_month: self.pools.values().map(|meter| meter.this_month).sum(),
            per_hour: self.pools.values().map(|meter| meter.per_hour).sum(),
            unpriced_nodes: self.pools.values().map(|meter| meter.unpriced_nodes).sum(),
            unpriced_this_month: self.pools.values().any(|meter| meter.unpriced_this_month),
        }
    }
}

/// What a pool costs at one moment: dollars an hour, and how many machines have no known price.
type Rate = (Dollars, u32);

/// Sets each pool's rate to the price of its billed machines. If no rate has changed, the result is
/// the same as before, so that a steady fleet costs no writes.
pub(super) fn update(cx: &Context<'_>) -> Spending {
    let mut rates = BTreeMap::<_, Rate>::new();
    for node in cx.nodes.iter().filter(|node| node.is_billed()) {
        let (per_hour, unpriced) = rates.entry(node.pool).or_default();
        *per_hour += node.price;
        *unpriced += u32::from(!node.is_priced);
    }
    for full in &cx.snapshot.full_nodes {
        rates.entry(&full.pool).or_default().0 += full.price_per_hour * full.count;
    }
    for item in cx.snapshot.damaged(Kind::Node) {
        if let Some((pool, price)) = item.damage.pool.as_ref().zip(item.damage.price_per_hour) {
            rates.entry(pool).or_default().0 += price;
        }
    }
    rates.retain(|_, rate| *rate != Rate::default());

    let before = &cx.before.spending;
    let old_rates = before.pools.iter().map(|(id, it)| (id, (it.per_hour, it.unpriced_nodes)));
    if old_rates.filter(|(_, rate)| *rate != Rate::default()).eq(rates.clone()) {
        return before.clone();
    }
    let mut spending = before.at(cx.now);
    for meter in spending.pools.values_mut() {
        (meter.per_hour, meter.unpriced_nodes) = Rate::default();
    }
    for (id, rate) in rates {
        let meter = spending.pools.entry(id.clone()).or_default();
        (meter.per_hour, meter.unpriced_nodes) = rate;
    }
    spending.pools.retain(|_, meter| *meter != Meter::default());
    spending
}
