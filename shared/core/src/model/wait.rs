//! The planner's account of what still waits for a machine, and why.
//!
//! Each plan stores a list of [`Waiting`] in the plan state. The command prints it for operators,
//! and the alarms' metrics are partly derived from it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Shape, Shortfall};
use crate::units::{Dollars, PoolId, ReservationId, join, plural, utc};

/// A number of like things that wait for the same reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// What is waiting.
    pub need: Need,
    /// How many wait: jobs, requested bundles or nodes, according to `need`.
    pub count: u32,
    /// What they are waiting for.
    pub why: Wait,
    /// What the machines lack, if they are [`Wait::TooLarge`] for any one resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<Shortfall>,
}

impl Waiting {
    /// What they are waiting for, as a phrase for operators.
    pub fn reason(&self) -> String {
        match (&self.shortfall, &self.need, &self.why) {
            (Some(shortfall), ..) => shortfall.to_string(),
            // It names no queue or feature, so the scheduler's own rules have ruled every pool out.
            (_, Need::Jobs { shape, .. }, Wait::NoPool)
                if shape.queues.is_empty() && shape.features.is_empty() =>
            {
                "no pool's machines meet its requirements".to_owned()
            }
            (.., why) => why.to_string(),
        }
    }
}

/// Something that the planner finds room for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Need {
    /// Waiting jobs of one shape, with the ids of the first few.
    Jobs { shape: Shape, ids: Vec<String> },
    /// Room that a program has asked the cluster to have. See
    /// [`Report::floor`](super::Report::floor).
    Requested { shape: Shape },
    /// A node for the jobs of one that the cloud is about to take away.
    Replacement { pool: PoolId },
    /// The idle nodes that the pool's `spare_nodes` keeps ready.
    SpareNodes { pool: PoolId },
    /// The nodes that the pool's `min_nodes` calls for.
    MinNodes { pool: PoolId },
}

/// Why a [`Need`] has not been met yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Wait {
    /// There is room now, and the scheduler has yet to start the job.
    Scheduler,
    /// Machines have been launched for it, and have yet to join.
    Booting,
    /// No pool has the queue and the features that it asks for.
    NoPool,
    /// No instance type in the pools that could run it is large enough.
    TooLarge,
    /// It needs more nodes at once than the caps would ever allow.
    TooWide {
        /// How many nodes one job needs.
        nodes: u32,
    },
    /// A limit in the cluster file has been reached.
    Capped {
        /// The limit that stands in the way.
        cap: Cap,
    },
    /// The cloud lately refused every offer that would do.
    Refused {
        /// The refusals, as sentences for operators.
        causes: Vec<String>,
        /// When the first of those offers may be tried again.
        retry_at: Timestamp,
    },
    /// The pool's last nodes failed to boot or went unused, so it is backing off.
    BootsFailing {
        /// The pool that is backing off.
        pool: PoolId,
        /// When the back-off ends. `None` means that it has, and that one job's nodes are being
        /// tried before any more are launched.
        retry_at: Option<Timestamp>,
        /// Whether the nodes did boot, and then went without running a job.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unused: bool,
        /// Whether the nodes did boot, and then got a fault.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        faulty: bool,
    },
    /// Jobs of this shape did not start on the room that they were given. See
    /// [`Stall`](super::Stall).
    SetAside {
        /// When the shape is tried again. `None` means that one job is being tried now, and the
        /// rest wait to see whether it starts.
        retry_at: Option<Timestamp>,
    },
    /// The pool's instance types have not been looked up, so nothing can be launched in it.
    NoCatalogue {
        /// The pool that has no catalogue.
        pool: PoolId,
        /// Why the look-up failed, if it has been tried.
        error: Option<String>,
    },
    /// A cost cap is set, and it can't be kept because the pool's types have no known price.
    NoPrice {
        /// The pool whose prices are unknown.
        pool: PoolId,
    },
    /// The reservation that could run it has no room for it now.
    Reserved {
        /// The reservation.
        reservation: ReservationId,
        /// Why it has none.
        #[serde(flatten)]
        lack: Lack,
    },
    /// One plan launches only so much, and the next plan follows at once.
    NextPass,
    /// An operator ran `headcount stop`.
    FleetStopped,
    /// The agent's last view of the scheduler is too old to launch anything on.
    AgentSilent,
}

/// A limit from the cluster file. It is the whole cluster's if `pool` is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "key", rename_all = "snake_case")]
pub enum Cap {
    /// The limit on the number of nodes.
    MaxNodes { pool: Option<PoolId>, limit: u32 },
    /// The limit on the sum of the nodes' hourly prices.
    MaxCostPerHour { pool: Option<PoolId>, limit: Dollars },
    /// The limit on what the nodes cost in one UTC month.
    MaxCostPerMonth { pool: Option<PoolId>, limit: Dollars },
}

/// Why a reservation has no room for a job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "lack", rename_all = "snake_case")]
pub enum Lack {
    /// It has yet to begin.
    NotBegun { begins_at: Timestamp },
    /// Too few of its machines are free.
    Full,
    /// It holds fewer machines than one job needs.
    TooSmall { count: u32 },
    /// It is a block that would be reclaimed under the job.
    Outlasted { reclaimed_at: Timestamp },
    /// It is a block whose reclaim has come, or is too near for a new machine.
    Over,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotBegun { begins_at } => write!(f, "begins at {}", utc(begins_at)),
            Self::Full => f.write_str("has too few machines free"),
            Self::TooSmall { count } => write!(f, "holds only {}", plural(count, "machine")),
            Self::Outlasted { reclaimed_at } => {
                write!(
                    f,
                    "takes only jobs with a time limit that ends before {}",
                    utc(reclaimed_at)
                )
            }
            Self::Over => f.write_str("is a block that is at its end"),
        }
    }
}

impl Cap {
    /// The pool that the cap belongs to, or `None` for a cap on the whole cluster.
    pub fn pool(&self) -> Option<&PoolId> {
        let (Self::MaxNodes { pool, .. }
        | Self::MaxCostPerHour { pool, .. }
        | Self::MaxCostPerMonth { pool, .. }) = self;
        pool.as_ref()
    }

    /// Whether this pool's nodes count against the cap.
    pub(crate) fn covers(&self, pool: &PoolId) -> bool {
        self.pool().is_none_or(|capped| capped == pool)
    }
}

impl Wait {
    /// Whether the wait is a normal part of getting a machine, and needs nobody's attention.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Scheduler | Self::Booting | Self::NextPass)
    }

    /// The pool whose back-off it waits for, if that is the reason.
    pub(crate) fn backing_off(&self) -> Option<&PoolId> {
        if let Self::BootsFailing { pool, .. } = self { Some(pool) } else { None }
    }

    /// When the planner will try again, for a wait that ends at a known time.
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
            Self::TooLarge => {
                f.write_str("no one instance type in its pools has all that it needs")
            }
            Self::TooWide { nodes } => {
                write!(f, "it needs {} at once, which is over max_nodes", plural(*nodes, "node"))
            }
            Self::Capped { cap } => write!(f, "{cap} is reached"),
            Self::Refused { causes, .. } => f.write_str(&join(causes, "; ")),
            Self::BootsFailing { pool, faulty: true, .. } => {
                write!(f, "new nodes in pool {pool} keep getting faults, so it is backing off")
            }
            Self::BootsFailing { pool, unused: true, .. } => {
                write!(f, "new nodes in pool {pool} keep going unused, so it is backing off")
            }
            Self::BootsFailing { pool, retry_at: Some(_), .. } => {
                write!(f, "nodes in pool {pool} fail to boot")
            }
            Self::BootsFailing { pool, retry_at: None, .. } => {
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
            Self::Reserved { reservation, lack } => write!(f, "reservation {reservation} {lack}"),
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
        write!(f, ": {}", self.reason())
    }
}
