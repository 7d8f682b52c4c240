//! Holds the promises against the world's truth. It sees what an all-knowing onlooker would (the
//! machines, the jobs, the calls as they land, the table) and nothing of how a part decided.

mod harm;
mod launches;
mod rest;

use std::{collections::BTreeMap, fmt};

use headcount_core::{
    config::Config,
    model::{Boot, Fleet, Request},
    units::{LaunchId, NodeId, PoolId},
};
use jiff::Timestamp;

use crate::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    NoJobKilled = 1,
    NoLeak,
    NoGhosts,
    DyingIsNotCapacity,
    CapsHold,
    UnknownIsNotGone,
    TroubleStaysLocal,
    NoRunaway,
    OnlyOursIsTouched,
    EverythingHasAReason,
}

#[derive(Clone)]
pub struct Violation {
    pub promise: Promise,
    pub what: String,
    pub timeline: Vec<String>,
}

impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { promise, what, timeline } = self;
        let lines = &timeline[timeline.len().saturating_sub(f.precision().unwrap_or(40))..];
        write!(
            f,
            "promise {} ({promise:?}) is broken: {what}\n{}",
            *promise as u8,
            lines.join("\n")
        )
    }
}

/// What the checker remembers of one boot of a machine.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Dossier {
    /// One of the stated exceptions has applied, so it may be ended with jobs on it.
    excused: bool,
    /// We ended it, with no such excuse.
    ended: bool,
    /// It has been unreachable, held or slow, so it may have been replaced.
    troubled: bool,
    joined: bool,
    /// From when until when it was last unreachable.
    silence: Option<(Timestamp, Timestamp)>,
}

pub(crate) struct Checker {
    violation: Option<Violation>,
    dossiers: BTreeMap<(NodeId, Boot), Dossier>,
    /// Earlier cluster files, each with when it was replaced.
    superseded: Vec<(Timestamp, Config)>,
    fleet: Fleet,
    /// An operator has told nodes to go, which overrides an admin's hold.
    has_retired: bool,
    tearing_down: bool,
    torn_down: bool,
    agent_heard_at: Timestamp,
    /// When a launch last had a possible reason.
    wanted_at: Timestamp,
    /// The most sound machines that all the work so far could have called for.
    pub(crate) may_want: u32,
    launched: BTreeMap<LaunchId, usize>,
    /// Since a pool's last good boot: when that was, and how many machines it has had.
    fruitless: BTreeMap<PoolId, (Timestamp, usize)>,
}

impl Checker {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self {
            violation: None,
            dossiers: BTreeMap::new(),
            superseded: vec![],
            fleet: Fleet::Running,
            has_retired: false,
            tearing_down: false,
            torn_down: false,
            agent_heard_at: now,
            wanted_at: now,
            may_want: 0,
            launched: BTreeMap::new(),
            fruitless: BTreeMap::new(),
        }
    }
}

impl World {
    pub(crate) fn verdict(&self) -> Result<(), Violation> {
        self.checker.violation.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn violation(&self, promise: Promise, what: String) -> Violation {
        Violation { promise, what, timeline: self.timeline() }
    }

    fn flag(&mut self, promise: Promise, what: String) {
        if self.checker.violation.is_none() {
            self.checker.violation = Some(self.violation(promise, what));
        }
    }

    fn dossier(&mut self, id: &NodeId) -> &mut Dossier {
        let boot = self.guests.get(id).map_or(Boot(Timestamp::MIN), |guest| guest.boot);
        self.checker.dossiers.entry((id.clone(), boot)).or_default()
    }

    pub(crate) fn check_tick(&mut self) {
        self.watch_machines();
        self.watch_demand();
        self.check_accounts();
    }

    pub(crate) fn note_apply(&mut self, config: Config) {
        self.log("operator: apply".to_owned());
        let old = std::mem::replace(&mut self.config, config);
        self.checker.superseded.push((self.now, old));
        self.checker.fruitless.clear();
        self.watch_demand();
        let floors = self.config.pools.values().map(|pool| {
            let scheduled = pool.schedules.iter().flat_map(|it| [it.min_nodes, it.spare_nodes]);
            pool.min_nodes + pool.spare_nodes + scheduled.flatten().sum::<u32>()
        });
        // What runs now may be out of date, and yet stay until its turn comes.
        self.checker.may_want +=
            floors.sum::<u32>() + headcount_core::units::count(self.alive().count());
    }

    pub(crate) fn note_fleet(&mut self, fleet: Fleet) {
        self.checker.fleet = fleet;
        self.checker.has_retired |= fleet != Fleet::Running;
        self.watch_machines();
    }

    pub(crate) fn note_request(&mut self, id: &NodeId, request: Option<Request>) {
        self.checker.has_retired |= matches!(request, Some(Request::Retire | Request::ForceRetire));
        let dossier = self.dossier(id);
        dossier.excused |= request == Some(Request::ForceRetire);
        dossier.troubled = true;
    }

    pub(crate) fn excuse_all_from_now(&mut self) {
        self.log("operator: delete the stack".to_owned());
        self.checker.tearing_down = true;
    }

    pub(crate) fn note_teardown(&mut self) {
        self.log("teardown: done".to_owned());
        self.checker.torn_down = true;
    }
}
