//! The cluster file: read, checked, and with `defaults` folded into each pool.

mod aws;
mod azure;
mod check;
mod clouds;
mod gcp;
mod mistake;
mod pool;
mod schedule;
mod scheduler;
mod schema;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    aws::{Aws, RootVolume},
    azure::{Azure, AzureAccess},
    clouds::{Access, Machines, Site},
    gcp::{Gcp, GcpAccess},
    mistake::Mistakes,
    pool::{CapacityType, IdleTimeout, Mount, OnIdle, Pool, Prices, Secret},
    schedule::Schedule,
    scheduler::{ClearMl, GridEngine, Scheduler, ray_address},
    schema::schema,
};
use crate::units::{ClusterName, Dollars, Duration, Limit, PoolId};

/// The most nodes that a cluster may have. `docs/performance.md` says what lies beyond.
pub const MAX_NODES: u32 = 20_000;
pub const MAX_FILE_BYTES: usize = 256 * 1024;
const MAX_POOLS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Always 1.
    version: u32,
    /// The stack's `ClusterName`.
    pub cluster: ClusterName,
    /// Which scheduler, and where.
    pub scheduler: Scheduler,
    /// The agent's settings.
    #[serde(default)]
    pub agent: Agent,
    /// For all pools together. At most 20,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_nodes: Option<u32>,
    /// In dollars, for all pools together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<Dollars>,
    /// In dollars, for all pools together, by the UTC calendar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_month: Option<Dollars>,
    /// How to get into GCP and Azure.
    #[serde(default, skip_serializing_if = "Access::is_empty")]
    pub clouds: Access,
    /// Any pool key. Blocks merge with a pool's own; lists and values give way to it.
    #[serde(default, skip_serializing)]
    #[schemars(with = "Option<Pool>")]
    defaults: Folded,
    /// Up to 100, by name.
    pub pools: BTreeMap<PoolId, Pool>,
}

/// Already folded into `pools`. It is a field so that a misspelling of it gets advice.
type Folded = serde::de::IgnoredAny;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Agent {
    /// How often the scheduler is read, from 100ms to 30s.
    pub poll_interval: Duration,
    /// Silence from the agent for this long ends every node, with its jobs.
    pub terminate_nodes_after: Limit,
}

impl Default for Agent {
    fn default() -> Self {
        Self { poll_interval: Duration::seconds(2), terminate_nodes_after: Limit::Never }
    }
}

impl Config {
    /// Reads and checks a cluster file. `path` is only for messages.
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Mistakes> {
        let text = yaml::decode(bytes).map_err(|one| Mistakes::new(path, "", vec![one]))?;
        Self::from_text(text).map_err(|all| Mistakes::new(path, text, all))
    }

    fn from_text(text: &str) -> Result<Self, Vec<mistake::Mistake>> {
        let mut tree = yaml::Tree::parse(text).map_err(|one| vec![one])?;
        tree.fold_defaults().map_err(|one| vec![one])?;
        tree.lower_case("scheduler", "kind");
        let config = tree.read::<Self>().map_err(|one| vec![one])?;
        let mistakes = check::check(&config, &tree);
        if mistakes.is_empty() { Ok(config) } else { Err(mistakes) }
    }

    /// The pool that a valid file names first, which `pools` doesn't remember.
    pub fn first_pool_in(&self, bytes: &[u8]) -> Option<&PoolId> {
        let tree = yaml::Tree::parse(yaml::decode(bytes).ok()?).ok()?;
        self.pools.keys().min_by_key(|id| tree.span_of(&["pools", id.as_str()]).start)
    }

    /// As a cluster file with every default spelt out.
    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("a config is plain maps, lists and scalars")
    }

    /// A node outlives its pool's settings, and then has the default.
    pub(crate) fn unhealthy_timeout(&self, pool: &PoolId) -> Duration {
        self.pools.get(pool).map_or(Duration::minutes(10), |pool| pool.unhealthy_timeout)
    }

    /// Whether a cap in dollars covers this pool.
    pub(crate) fn caps_cost_of(&self, pool: &Pool) -> bool {
        let own = pool.max_cost_per_hour.or(pool.max_cost_per_month);
        own.or(self.max_cost_per_hour).or(self.max_cost_per_month).is_some()
    }
}
