//! A host, which is the scheduler's record of a machine that can run jobs. From the record, this
//! works out the host's state, its free room and whether it may take a job.

use std::net::IpAddr;

use headcount_core::{
    model::{Boot, Hold, HostState, Shape},
    units::Resources,
};
use jiff::Timestamp;

/// One machine as the scheduler knows it. The record can outlive the machine.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Host {
    /// Whether it is closed to new jobs, either by the agent or because it registered that way.
    pub closed: bool,
    /// Whether the scheduler's admin has closed it. The agent must never lift such a hold.
    pub held: bool,
    /// Why it was drained, if the scheduler or a health check did that.
    pub drained: Option<Hold>,
    /// All that it offers to jobs, including what is in use.
    pub size: Resources,
    /// Whether the head has heard from it recently.
    pub healthy: bool,
    /// The boot of the machine that it stands for, or `None` for a host that isn't ours.
    pub(crate) boot: Option<Boot>,
    /// The pieces of jobs that run here, each with its job's id and the resources that it takes.
    pub(crate) ranks: Vec<(u32, Resources)>,
    /// The queues whose jobs it serves.
    pub(crate) queues: Vec<String>,
    /// The labels by which a job can ask for it.
    pub(crate) features: Vec<String>,
    pub(crate) address: Option<IpAddr>,
    /// When the head last heard from its daemon.
    pub(crate) heard_at: Timestamp,
    /// Whether it may take one more job although it is closed. A ClearML worker notices that its
    /// gate is gone only at the start of its next round of polling.
    pub(crate) takes_one_more: bool,
}

impl Host {
    /// Returns whether any job runs on it.
    pub fn is_busy(&self) -> bool {
        !self.ranks.is_empty()
    }

    /// Returns the resources that no job is using.
    pub(crate) fn free(&self) -> Resources {
        let mut free = self.size.clone();
        for (_, taken) in &self.ranks {
            free.take(taken, 1);
        }
        free
    }

    /// Returns whether a job of this shape may start here, provided that there is room.
    pub(crate) fn accepts(&self, shape: &Shape) -> bool {
        (self.state() == HostState::Open || self.takes_one_more)
            && self.healthy
            && !(shape.exclusive && self.is_busy())
            && shape.admits(&self.queues, |name| self.features.iter().any(|it| it == name))
    }

    /// Returns the state that the agent is shown. An admin's hold takes precedence over our close.
    pub(crate) fn state(&self) -> HostState {
        match (self.held || self.drained.is_some(), self.closed) {
            (true, _) => HostState::Held,
            (_, true) => HostState::Closed,
            _ => HostState::Open,
        }
    }
}
