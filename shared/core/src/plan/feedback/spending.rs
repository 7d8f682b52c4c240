//! Keeps count of what the machines cost, for `status` and for `max_cost_per_month`.
//!
//! Each pool has a meter: the amount spent up to one moment, and the hourly rate since then. The
//! amount at any later time follows from those, so the meters are written only when a rate changes.

use std::collections::BTreeMap;

use crate::{
    model::{Meter, Spending},
    plan::input::Context,
    ports::Kind,
    units::Dollars,
};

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
