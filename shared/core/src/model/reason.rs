use std::fmt;

use serde::{Deserialize, Serialize};

use super::NoticeKind;

/// Why a node is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Idle,
    MakingRoom,
    Outdated,
    Expired,
    PoolRemoved,
    OverCap,
    OverBudget,
    Interrupted,
    Rebalance,
    Maintenance,
    BootFailed,
    BootTimeout,
    Retired,
    FleetStopped,
    Unhealthy,
    AgentSilent,
    StoppedTooLong,
    TooManyStopped,
}

impl Reason {
    /// The node is sound and merely unused, so waiting jobs may take it back, and it may be
    /// stopped for later.
    pub fn is_surplus(self) -> bool {
        matches!(self, Self::Idle | Self::MakingRoom)
    }

    /// Whether the node goes even though the scheduler's admin has it on hold: a person asked for
    /// that, or it never was a working host.
    pub(crate) fn overrides_hold(self) -> bool {
        matches!(self, Self::Retired | Self::FleetStopped) || self.is_boot_failure()
    }

    /// It follows from the cluster file, and is applied to a share of the nodes at a time.
    pub(crate) fn is_rolling(self) -> bool {
        matches!(self, Self::Outdated | Self::Expired | Self::PoolRemoved | Self::OverCap)
    }

    pub(crate) fn is_boot_failure(self) -> bool {
        matches!(self, Self::BootFailed | Self::BootTimeout)
    }
}

impl From<NoticeKind> for Reason {
    fn from(notice: NoticeKind) -> Self {
        match notice {
            NoticeKind::Interruption => Self::Interrupted,
            NoticeKind::Rebalance => Self::Rebalance,
            NoticeKind::Maintenance => Self::Maintenance,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Idle => "idle for its pool's idle_timeout",
            Self::MakingRoom => "idle, and waiting jobs need its share of a cap",
            Self::Outdated => "its pool's settings have changed",
            Self::Expired => "older than its pool's expire_after",
            Self::PoolRemoved => "its pool is no longer in the cluster file",
            Self::OverCap => "over max_nodes or max_cost_per_hour",
            Self::OverBudget => "max_cost_per_month is spent",
            Self::Interrupted => "the cloud is taking this spot machine back",
            Self::Rebalance => "the cloud may soon take this spot machine back",
            Self::Maintenance => "the cloud has scheduled its retirement",
            Self::BootFailed => "its boot script failed",
            Self::BootTimeout => "it did not join within boot_timeout",
            Self::Retired => "retired by an operator",
            Self::FleetStopped => "the fleet is stopped",
            Self::Unhealthy => "unreachable for its pool's unhealthy_timeout",
            Self::AgentSilent => "the agent was silent for terminate_nodes_after",
            Self::StoppedTooLong => "stopped for its pool's stopped_timeout",
            Self::TooManyStopped => "its pool keeps no more stopped nodes",
        })
    }
}
