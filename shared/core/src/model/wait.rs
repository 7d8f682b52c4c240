//! Why demand still waits.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Shape;
use crate::units::{Dollars, PoolId, join, plural};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub need: Need,
    pub count: u32,
    pub why: Wait,
}

/// What wants a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Need {
    Jobs { shape: Shape, ids: Vec<String> },
    Requested { shape: Shape },
    Replacement { pool: PoolId },
    SpareNodes { pool: PoolId },
    MinNodes { pool: PoolId },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Wait {
    /// There is room now, and the next move is the scheduler's.
    Scheduler,
    Booting,
    NoPool,
    TooLarge,
    /// It needs more nodes at once than the caps would ever allow.
    TooWide {
        nodes: u32,
    },
    Capped {
        cap: Cap,
    },
    Refused {
        causes: Vec<String>,
        retry_at: Timestamp,
    },
    BootsFailing {
        pool: PoolId,
        retry_at: Option<Timestamp>,
    },
    SetAside {
        retry_at: Option<Timestamp>,
    },
    NoCatalogue {
        pool: PoolId,
        error: Option<String>,
    },
    NoPrice {
        pool: PoolId,
    },
    /// One plan starts only so much; the next follows at once.
    NextPass,
    FleetStopped,
    AgentSilent,
}

/// A limit from the cluster file: the pool's, or the cluster's if there is no pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "key", rename_all = "snake_case")]
pub enum Cap {
    MaxNodes { pool: Option<PoolId>, limit: u32 },
    MaxCostPerHour { pool: Option<PoolId>, limit: Dollars },
    MaxCostPerMonth { pool: Option<PoolId>, limit: Dollars },
}

impl Cap {
    pub fn pool(&self) -> Option<&PoolId> {
        let (Self::MaxNodes { pool, .. }
        | Self::MaxCostPerHour { pool, .. }
        | Self::MaxCostPerMonth { pool, .. }) = self;
        pool.as_ref()
    }

    pub(crate) fn covers(&self, pool: &PoolId) -> bool {
        self.pool().is_none_or(|capped| capped == pool)
    }
}

impl Wait {
    /// Whether the wait is simply part of getting a machine.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Scheduler | Self::Booting | Self::NextPass)
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        match self {
            Self::Refused { retry_at, .. } => Some(*retry_at),
            Self::BootsFailing { retry_at, .. } | Self::SetAside { retry_at } => *retry_at,
            _ => None,
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pool() {
            Some(pool) => write!(f, "pool {pool}'s ")?,
            None => f.write_str("the cluster's ")?,
        }
        match self {
            Self::MaxNodes { limit, .. } => write!(f, "max_nodes of {limit}"),
            Self::MaxCostPerHour { limit, .. } => write!(f, "max_cost_per_hour of {limit}"),
            Self::MaxCostPerMonth { limit, .. } => write!(f, "max_cost_per_month of {limit}"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scheduler => f.write_str("there is room; the scheduler has yet to start it"),
            Self::Booting => f.write_str("nodes are on their way"),
            Self::NoPool => f.write_str("no pool has its queue and features"),
            Self::TooLarge => f.write_str("no instance type in its pools is large enough"),
            Self::TooWide { nodes } => {
                write!(f, "it needs {} at once, which is over max_nodes", plural(*nodes, "node"))
            }
            Self::Capped { cap } => write!(f, "{cap} is reached"),
            Self::Refused { causes, .. } => f.write_str(&join(causes, "; ")),
            Self::BootsFailing { pool, retry_at: Some(_) } => {
                write!(f, "nodes in pool {pool} fail to boot")
            }
            Self::BootsFailing { pool, retry_at: None } => {
                write!(f, "nodes in pool {pool} failed to boot, so one job's nodes go first")
            }
            Self::SetAside { retry_at: Some(_) } => {
                f.write_str("set aside, since it did not start on the nodes that it was given")
            }
            Self::SetAside { retry_at: None } => {
                f.write_str("it did not start before, so one job goes first")
            }
            Self::NoCatalogue { pool, error: Some(error) } => {
                write!(f, "pool {pool} can't launch: {error}")
            }
            Self::NoCatalogue { pool, error: None } => {
                write!(f, "pool {pool}'s instance types are not looked up yet")
            }
            Self::NoPrice { pool } => write!(
                f,
                "a cost cap is set and pool {pool}'s types have no known price; set price_per_hour"
            ),
            Self::NextPass => f.write_str("its launch is in the next pass"),
            Self::FleetStopped => f.write_str("the fleet is stopped"),
            Self::AgentSilent => f.write_str("the agent has no fresh view of the scheduler"),
        }
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = plural(self.count, "node");
        match &self.need {
            Need::Jobs { shape, .. } => write!(f, "{} ({shape})", plural(self.count, "job")),
            Need::Requested { shape } => {
                write!(f, "{} ({shape})", plural(self.count, "requested bundle"))
            }
            Need::Replacement { pool } => write!(f, "{nodes} to replace warned ones in {pool}"),
            Need::SpareNodes { pool } => write!(f, "{nodes} for {pool}'s spare_nodes"),
            Need::MinNodes { pool } => write!(f, "{nodes} for {pool}'s min_nodes"),
        }?;
        write!(f, ": {}", self.why)
    }
}
