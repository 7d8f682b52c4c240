//! The state of the simulated scheduler.
//!
//! A batch scheduler runs on a machine called the head. Users submit jobs to its queues, and it
//! starts each on hosts that have room. This module holds those hosts and jobs as they really are.
//! The [`World`](crate::World) changes them, and the agent sees them only through its calls.

mod broken_verb;
mod hosts;
mod jobs;
mod placement;

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    model::Shape,
    ports::{RemovalStyle, Verb},
    units::{Duration, NodeId},
};
use jiff::Timestamp;

pub use self::{
    broken_verb::{BrokenVerb, VerbFault},
    hosts::Host,
    jobs::{Job, Work},
};

/// Which real scheduler the head imitates. They differ in how hosts join and leave. A host that is
/// *closed* runs the jobs that it has, but gets no new ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// Each node registers itself, closed, and the agent opens it. A crash of the head can undo the
    /// last few seconds' changes.
    Slurm,
    /// The agent adds each host. Hosts are named after their addresses, so a dead host blocks a new
    /// machine that gets the same address.
    GridEngine,
    /// Each node registers itself, already open. Ray refuses to remove a busy node unless it has
    /// been closed first, and a close can't be undone.
    Ray,
    /// The agent makes a *gate* for each worker, an empty queue without which the worker can't run.
    /// Once the gate is deleted, the worker finishes its task and exits.
    ClearMl,
    /// A node is closed whenever its daemon starts. Only the node itself can open, close or prove that
    /// it is idle, and views show a new job late.
    HtCondor,
}

impl Dialect {
    /// Every dialect, for tests that run on each.
    pub const ALL: [Self; 5] =
        [Self::Slurm, Self::GridEngine, Self::Ray, Self::ClearMl, Self::HtCondor];

    /// Returns how hosts are removed from this scheduler, as its real adapter would say.
    pub fn manner(self) -> RemovalStyle {
        match self {
            Self::Slurm => RemovalStyle::ClosesFirst { proof_time: Duration::seconds(10) },
            Self::GridEngine | Self::HtCondor => {
                RemovalStyle::ClosesFirst { proof_time: Duration::ZERO }
            }
            Self::Ray | Self::ClearMl => RemovalStyle::LeavesAtOnce,
        }
    }
}

/// The scheduler's hosts and jobs, and the faults that it currently has.
pub struct Head {
    pub dialect: Dialect,
    /// Every host that it lists: ours by their instance ids, and the user's own by their names.
    pub hosts: BTreeMap<NodeId, Host>,
    /// The jobs that wait or run, in order of priority.
    pub jobs: Vec<Job>,
    /// The total size that Ray's `request_resources` has asked for, as a shape and a number of
    /// copies.
    pub(crate) floor: Option<(Shape, u32)>,
    /// The hosts that it knows will not come back.
    pub(crate) departed: BTreeSet<NodeId>,
    /// How many jobs have run to their end.
    pub finished: u32,
    /// How many times a job has lost a host and gone back to waiting.
    pub requeued: u32,
    /// Until this time the head is down: it answers no call and starts no job.
    pub down_until: Timestamp,
    /// Until this time every view is empty, as an adapter's may be while its scheduler restarts.
    /// The hosts and the jobs carry on.
    pub blank_until: Timestamp,
    /// The commands that keep going wrong.
    pub broken_verbs: Vec<BrokenVerb>,
    /// How long after it last heard from a host it still shows that host as healthy.
    pub patience: Duration,
    /// The hosts that it is too overloaded to hear from. They look unhealthy, although they work.
    pub deaf_to: BTreeSet<NodeId>,
    /// The hosts for which every command of the agent's fails.
    pub cursed: BTreeSet<NodeId>,
    /// How many of the agent's commands have been sent and have yet to take effect. They hold the
    /// agent's lock even if it has died.
    pub(crate) commands_in_flight: u32,
    /// How many jobs have been submitted, which is also the id of the latest.
    pub(crate) submitted: u32,
    /// Whether anything has happened that could let a waiting job start. Skipping the search
    /// otherwise keeps long simulations fast.
    pub(crate) needs_scheduling: bool,
}

impl Head {
    /// Makes a working head with no hosts and no jobs.
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            hosts: BTreeMap::new(),
            jobs: vec![],
            floor: None,
            departed: BTreeSet::new(),
            finished: 0,
            requeued: 0,
            down_until: Timestamp::MIN,
            blank_until: Timestamp::MIN,
            broken_verbs: vec![],
            patience: Duration::seconds(30),
            deaf_to: BTreeSet::new(),
            cursed: BTreeSet::new(),
            commands_in_flight: 0,
            submitted: 0,
            needs_scheduling: false,
        }
    }

    /// Returns the worst way in which this verb is broken for this host, if it is.
    pub(crate) fn fault_of(&self, verb: Verb, host: &NodeId) -> Option<VerbFault> {
        self.broken_verbs.iter().filter(|it| it.covers(verb, host)).map(|it| it.fault).max()
    }

    /// Returns the jobs that have not started, in order of priority.
    pub fn waiting(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.hosts.is_empty())
    }
}
