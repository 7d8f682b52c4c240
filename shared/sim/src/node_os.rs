//! The software on one simulated machine: a boot script, and then the scheduler's daemon, which is
//! the program that registers the machine with the head and runs its jobs.
//!
//! This is only the state. The [`World`](crate::World) makes one at each boot and moves it along.

use headcount_core::{
    model::Boot,
    units::{Amount, PoolId, Resources},
};
use jiff::Timestamp;

/// How a boot ends. It is decided when the machine is powered on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BootOutcome {
    /// The daemon starts and registers with the scheduler.
    Joins,
    /// The boot script fails, and reports that it has.
    Fails,
    /// The machine runs, but neither joins nor reports anything, as after a kernel panic.
    StaysSilent,
}

/// How far a boot has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BootStage {
    /// The cloud still has the instance as `pending`.
    PoweringOn,
    /// The machine runs, and its daemon will try to start at this time.
    BootingUntil(Timestamp),
    /// The daemon runs.
    Up,
    /// The machine runs, but its daemon has exited or never started.
    Down,
    /// The machine is stopped or terminated, or is on its way to that.
    Off,
}

/// What runs on an instance during one boot.
#[derive(Debug)]
pub struct NodeOs {
    /// How this boot will end. A test may change it at any time before then.
    pub fate: BootOutcome,
    /// The resources that its host offers to jobs.
    pub size: Resources,
    /// Until this time the machine is frozen: the head hears nothing from it and its jobs can't
    /// end.
    pub hung_until: Timestamp,
    /// Until this time the cloud leaves the instance out of every listing, although it exists.
    pub hidden_until: Timestamp,
    pub(crate) pool: PoolId,
    /// Which start of the instance this is. A stopped instance keeps its id, and boots again.
    pub(crate) boot: Boot,
    pub(crate) stage: BootStage,
}

impl NodeOs {
    /// Returns whether the head can hear from the daemon.
    pub(crate) fn is_responsive(&self, now: Timestamp) -> bool {
        self.stage == BootStage::Up && self.hung_until <= now
    }
}

/// What a host has of its type's memory, since the kernel keeps some for itself.
pub(crate) fn usable_memory(advertised: Amount) -> Amount {
    Amount::whole(advertised.floor() * 95 / 100)
}
