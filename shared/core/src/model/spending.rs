//! The meters of what the machines cost, and what they read at any later time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Cap;
use crate::{
    config::Config,
    units::{Day, Dollars, Duration, PoolId},
};

/// What the machines have cost in one UTC month. It is rewritten only when a rate changes, and
/// [`Spending::at`] gives the reading at any later time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    /// When the meters had these readings.
    pub at: Timestamp,
    /// Each pool's meter.
    pub pools: BTreeMap<PoolId, Meter>,
}

/// What the machines of one pool, or of the whole cluster, cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    /// The cost since the start of the month.
    pub this_month: Dollars,
    /// The sum of the hourly prices of the machines that are billed.
    pub per_hour: Dollars,
    /// How many more machines are billed, at a price that is unknown.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unpriced_nodes: u32,
    /// Whether there has been such a machine this month, so that the true cost is higher.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unpriced_this_month: bool,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(number: &u32) -> bool {
    *number == 0
}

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
