//! The top level of the cluster file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use wildmatch::WildMatch;

use super::{
    budgets::Budgets,
    clouds::Access,
    pool::{Pool, UNHEALTHY_MINUTES},
    schedulers::Scheduler,
};
use crate::units::{Amount, ClusterName, Dollars, Duration, Limit, PoolId, Resources};

/// The most nodes that a cluster may have. `docs/performance.md` says what lies beyond.
pub const MAX_NODES: u32 = 20_000;
/// The most pools that a cluster may have.
pub const MAX_POOLS: usize = 100;

/// A cluster file, with `defaults` already folded into each pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The version of the file's format, which is always 1.
    pub(super) version: u32,
    /// The cluster's name. It must be the `ClusterName` that the stack was deployed with.
    pub cluster: ClusterName,
    /// Which scheduler the cluster has, and how nodes reach it.
    pub scheduler: Scheduler,
    /// Settings for the agent, which runs beside the scheduler.
    #[serde(default)]
    pub agent: Agent,
    /// The most nodes that all pools together may have. It can be at most 20,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_nodes: Option<u32>,
    /// The most dollars an hour that all pools' machines together may cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<Dollars>,
    /// Once all pools together have cost this many dollars in a month (by UTC), nothing more is
    /// launched, and nodes go as their jobs end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_month: Option<Dollars>,
    /// What each user and each account may spend in a month (by UTC). Past that, their waiting jobs
    /// get no new nodes, and their running jobs carry on.
    #[serde(default, skip_serializing_if = "Budgets::is_empty")]
    pub budgets: Budgets,
    /// How headcount signs in to GCP and Azure. Pools on AWS need nothing here.
    #[serde(default, skip_serializing_if = "Access::is_empty")]
    pub clouds: Access,
    /// Pool keys that every pool inherits. A block here is merged with the pool's own, key by key.
    /// A list or a single value is replaced by the pool's own.
    // It has been folded into the pools by now. It is a field so that a misspelling gets advice.
    #[serde(default, skip_serializing)]
    #[schemars(with = "Option<Pool>")]
    defaults: IgnoredAny,
    /// The pools, by name, of which there can be at most 100. A pool is a group of nodes with the
    /// same settings.
    pub pools: BTreeMap<PoolId, Pool>,
}

/// The `agent` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Agent {
    /// How often the agent reads the scheduler, from 100ms to 30s.
    pub poll_interval: Duration,
    /// If the agent is silent for this long, every node that isn't protected is terminated, with
    /// its jobs. This limits the bill when a head is lost.
    pub terminate_nodes_after: Limit,
}

impl Default for Agent {
    fn default() -> Self {
        Self { poll_interval: Duration::seconds(2), terminate_nodes_after: Limit::Never }
    }
}

impl Config {
    /// Writes it as a cluster file, with every default spelt out.
    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("a config is plain maps, lists and scalars")
    }

    /// A pool's `unhealthy_timeout`. A node can outlive its pool, and then gets the default.
    pub(crate) fn unhealthy_timeout(&self, pool: &PoolId) -> Duration {
        self.pools
            .get(pool)
            .map_or(Duration::minutes(UNHEALTHY_MINUTES), |pool| pool.unhealthy_timeout)
    }

    /// Whether a drain with this reason is a health check's, for a node of this pool.
    pub(crate) fn is_unhealthy_reason(&self, pool: &PoolId, reason: &str) -> bool {
        let mut patterns = self.pools.get(pool).into_iter().flat_map(|it| &it.unhealthy_reasons);
        patterns.any(|pattern| WildMatch::new(pattern).matches(reason))
    }

    /// A key in use that an agent which reads no later format than this would stop at.
    pub(crate) fn key_unknown_to(&self, format: u32) -> Option<&'static str> {
        let own = (!self.budgets.is_empty()).then_some(("budgets", 6));
        let mut keys = self
            .pools
            .values()
            .flat_map(Pool::later_keys)
            .chain(own)
            .chain(self.scheduler.block().later_kind());
        keys.find(|(_, added_in)| *added_in > format).map(|(key, _)| key)
    }

    /// What jobs can use of one of a pool's machines. `seen` is the memory that an idle host of its
    /// type has offered, if one has.
    pub fn usable_size(
        &self,
        pool: &PoolId,
        advertised: &Resources,
        seen: Option<Amount>,
    ) -> Resources {
        let mut size = match self.pools.get(pool) {
            Some(pool) => self.scheduler.block().usable_size(pool, advertised),
            None => advertised.clone(),
        };
        size.memory_mib = seen.map_or(size.memory_mib, |seen| seen.min(advertised.memory_mib));
        size
    }

    /// Whether the pool asks for `right_sizing`, and the scheduler allows it.
    pub(crate) fn right_sizes(&self, pool: &Pool) -> bool {
        pool.right_sizing && self.scheduler.block().can_reopen_hosts()
    }

    /// Whether any cap in dollars, its own or the cluster's, covers this pool.
    pub(crate) fn caps_cost_of(&self, pool: &Pool) -> bool {
        let own = pool.max_cost_per_hour.or(pool.max_cost_per_month);
        own.or(self.max_cost_per_hour).or(self.max_cost_per_month).is_some()
    }
}
