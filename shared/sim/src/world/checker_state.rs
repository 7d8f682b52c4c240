//! What the checker remembers from one moment to the next. This is only data, which the world
//! holds. The methods in `checker` record what happens in it, and read it to judge each promise.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    config::Config,
    model::{Boot, Fleet},
    units::{Dollars, LaunchId, NodeId, PoolId},
};
use jiff::Timestamp;

use crate::violation::Violation;

/// What the checker remembers of one boot of a machine.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct BootHistory {
    /// One of the documented exceptions has applied, so the machine may be ended with jobs on it.
    pub(super) may_kill_jobs: bool,
    /// It was ended by headcount with no such exception, so no job may start on it any more.
    pub(super) ended: bool,
    /// It has been unreachable, held, faulty, slow to boot, too old or the subject of an operator's
    /// request. Launching another machine in its place is therefore not a runaway.
    pub(super) may_be_replaced: bool,
    /// Its host has been open and healthy at some time.
    pub(super) joined: bool,
    /// The fleet has been stopped while it ran, which overrides an admin's hold.
    pub(super) was_told_to_go: bool,
    /// Whether any job was waiting when it was launched.
    pub(super) was_for_jobs: Option<bool>,
    /// A job has started on it, it has stood ready for a floor, or all the jobs that it may have
    /// been launched for have found room elsewhere.
    pub(super) used: bool,
    /// When its host was first open and healthy.
    pub(super) ready_at: Option<Timestamp>,
    /// When it last had a job, or else when it was first seen running.
    pub(super) worked_at: Option<Timestamp>,
    /// The first and the last moment of its latest spell of being unreachable.
    pub(super) unreachable: Option<(Timestamp, Timestamp)>,
}

/// What the checker remembers of a stretch in which calls are prompt and none fails.
pub(super) struct Calm {
    /// Whether a lasting fault is on. It may hold work up, but `status` must then say so.
    pub(super) is_faulty: bool,
    /// When the jobs or the cluster file last changed.
    pub(super) changed_at: Timestamp,
    /// How many jobs had been submitted, and how many had finished, at that time.
    pub(super) job_counts: (u32, u32),
    /// How many machines may go unused without any fault, as when a change outdates them at once.
    pub(super) spare_launches: u32,
    /// The first job in line, and since when it has been that.
    pub(super) first_in_line: Option<(u32, Timestamp)>,
    /// The pools that have had their `min_nodes` ready since their limits last changed.
    pub(super) at_floor: BTreeSet<PoolId>,
    /// Since when something has been stuck while `status` showed no problem.
    pub(super) untold_since: Option<Timestamp>,
}

/// What the checker has to remember in order to judge what happens next.
pub(super) struct CheckerState {
    /// The first promise that was broken. Later ones are likely to be its consequences.
    pub(super) violation: Option<Violation>,
    pub(super) histories: BTreeMap<(NodeId, Boot), BootHistory>,
    /// The earlier cluster files, each with when it was replaced.
    pub(super) superseded: Vec<(Timestamp, Config)>,
    /// Whether the operator has the fleet running or stopped.
    pub(super) fleet: Fleet,
    /// The nodes that an operator has retired, which overrides an admin's hold.
    pub(super) retired: BTreeSet<NodeId>,
    /// The nodes that an operator has protected.
    pub(super) protected: BTreeSet<NodeId>,
    /// The nodes whose items have been deleted, so that headcount can't know their past.
    pub(super) forgotten: BTreeSet<NodeId>,
    /// When an item was last lost that machines are counted by.
    pub(super) lost_count_at: Timestamp,
    /// When each instance was launched.
    pub(super) launched_at: BTreeMap<NodeId, Timestamp>,
    /// What the machines have really cost so far.
    pub(super) spent: Dollars,
    /// When the agent last read the scheduler.
    pub(super) viewed_at: Timestamp,
    /// Set while no passing fault is on, so that cost and progress can be judged.
    pub(super) calm: Option<Calm>,
    /// The stack is being deleted, so any machine may be ended.
    pub(super) tearing_down: bool,
    /// `teardown` has reported success, so no machine may be left.
    pub(super) torn_down: bool,
    /// The earliest time from which a plan could be counting the agent's silence.
    pub(super) agent_heard_at: Timestamp,
    /// When there was last a job or a floor that could justify a launch. A floor is a number of
    /// nodes that a pool keeps even without jobs.
    pub(super) last_demand_at: Timestamp,
    /// The most healthy machines that all the work so far could have called for. It only grows.
    pub(super) justified_machines: u32,
    /// How many machines each launch has made.
    pub(super) launched: BTreeMap<LaunchId, usize>,
    /// For each pool, the launches since one of its machines last joined: when the first was, and
    /// how many machines they made.
    pub(super) launched_since_join: BTreeMap<PoolId, (Timestamp, usize)>,
}

impl CheckerState {
    /// Makes a checker that has seen nothing yet.
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            violation: None,
            histories: BTreeMap::new(),
            superseded: vec![],
            fleet: Fleet::Running,
            retired: BTreeSet::new(),
            protected: BTreeSet::new(),
            forgotten: BTreeSet::new(),
            lost_count_at: Timestamp::MIN,
            launched_at: BTreeMap::new(),
            spent: Dollars::ZERO,
            viewed_at: now,
            calm: None,
            tearing_down: false,
            torn_down: false,
            agent_heard_at: now,
            last_demand_at: now,
            justified_machines: 0,
            launched: BTreeMap::new(),
            launched_since_join: BTreeMap::new(),
        }
    }
}
