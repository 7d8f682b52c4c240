//! What the scheduler says, as the agent publishes it for the planner.
//!
//! The functions can't reach the scheduler, so the [`Report`] is all that they know of it. It is
//! large, and is written only when it changes. The small [`Heartbeat`] says how lately it was true.
//!
//! A *view* is one reading of the scheduler. Views are *unbroken* while no two in a row are more
//! than [`STALE`](crate::timing::STALE) apart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Demand, HeadInfo, JobEnd, Shape, SpentBudget};
use crate::units::{NodeId, Resources};

/// Whether the scheduler may start new jobs on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostState {
    /// It may.
    Open,
    /// We closed the host, or it registered closed and we have yet to open it.
    Closed,
    /// Someone else, such as an admin, closed the host. We never open it.
    Held,
}

/// Why a host is [held](HostState::Held).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// The scheduler's words, such as the reason of a drain.
    pub reason: String,
    /// Whether the scheduler or a health check found a fault. Otherwise a person closed the host.
    pub is_fault: bool,
}

/// What the scheduler says of one of our hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Host {
    /// Whether new jobs may start on it.
    pub state: HostState,
    /// Whether it holds a job, be that starting, running or finishing.
    pub busy: bool,
    /// Whether the scheduler is in touch with it and finds it fit for jobs.
    pub healthy: bool,
    /// The resources that no job is using.
    pub free: Resources,
    /// Why it is held, if it is and the scheduler says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The user whose jobs have it to themselves, as after Slurm's `--exclusive=user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Whether it has told the scheduler of its cores and threads. Slurm gives a job whole cores
    /// there, so only a node that was launched for a job which asks about them does so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_topology: bool,
    /// The end of its last job, if it has spare CPUs and every job there has a time limit. The
    /// agent works this out from the running jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_end: Option<JobEnd>,
    /// Whether a waiting job asks for it by name. Such a job is no demand, and yet needs it open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_asked_for: bool,
}

impl Host {
    /// A host of which the scheduler says no more than this.
    pub fn new(state: HostState, busy: bool, healthy: bool, free: Resources) -> Self {
        let (hold, owner, has_topology, last_end, is_asked_for) = Default::default();
        Self { state, busy, healthy, free, hold, owner, has_topology, last_end, is_asked_for }
    }

    /// The scheduler's words, if it has closed the host for a fault.
    pub fn fault(&self) -> Option<&str> {
        self.hold.as_ref().filter(|hold| hold.is_fault).map(|hold| hold.reason.as_str())
    }

    /// Whether a person has closed it, who may be working on it.
    pub(crate) fn is_held_by_admin(&self) -> bool {
        self.state == HostState::Held && self.fault().is_none()
    }

    /// Whether it is open and healthy, and has the GPUs of `size`, its node's advertised size.
    ///
    /// A host that came up without its GPUs can't run the jobs that it was launched for. Only an
    /// idle host can be checked, since a busy one's GPUs may be in use.
    pub(crate) fn is_working(&self, size: &Resources) -> bool {
        self.state == HostState::Open && self.healthy && (self.busy || self.free.gpus >= size.gpus)
    }
}

/// An open, healthy host that isn't ours, such as one of the site's own servers. The planner counts
/// on its room before it launches anything, and we never touch it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherHost {
    /// The scheduler's name for it.
    pub name: String,
    /// The queues that it serves. An empty list means all of them.
    pub queues: Vec<String>,
    /// The features that jobs can ask for and find on it.
    pub features: Vec<String>,
    /// Whether it holds a job.
    pub busy: bool,
    /// The resources that no job is using.
    pub free: Resources,
}

/// One of our hosts in the latest view, and how long it has been that way.
///
/// The times go back only as far as the views are unbroken. If the agent was down, we can't know
/// that a host stayed idle or unreachable, so they start again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// The host, or `None` if the scheduler no longer lists it and we don't know that it has left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// Since when it has had no job. A held host doesn't count as idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_since: Option<Timestamp>,
    /// Since when it has been unhealthy or missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreachable_since: Option<Timestamp>,
    /// Since when its node has been wanted again while the host is still closed. The planner stops
    /// counting on a host that will not reopen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reopening_since: Option<Timestamp>,
    /// Since when it has been held for a fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faulty_since: Option<Timestamp>,
}

/// The `report` item: one view of the scheduler, with the times carried over from earlier views.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// When the present run of unbroken views began.
    pub watching_since: Timestamp,
    /// Our hosts, by their node's id.
    pub hosts: BTreeMap<NodeId, Sighting>,
    /// The hosts that aren't ours and have room.
    pub other_hosts: Vec<OtherHost>,
    /// The waiting jobs by shape, in the scheduler's order of priority.
    pub demand: Vec<Demand>,
    /// Shapes and counts that our hosts together should be large enough for, whether or not their
    /// room is in use. Ray's `request_resources` asks for this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub floor: Vec<(Shape, u32)>,
    /// How many jobs wait for something that no machine would help with, such as another job, by
    /// the scheduler's reason.
    pub blocked: BTreeMap<String, u32>,
    /// Whether a busy host that is to go stays open until it is idle, as on Ray.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub busy_hosts_stay_open: bool,
    /// The budgets that are spent. The jobs that they cover are in `blocked`, and not in `demand`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spent_budgets: Vec<SpentBudget>,
}

impl Report {
    /// How a reason in [`blocked`](Self::blocked) starts if the jobs ask for labels that no node could
    /// have. Unlike the other reasons, it lasts until a person acts.
    pub const UNKNOWN_LABELS: &str = "labels that no pool has";

    /// A node's host, if the scheduler lists it.
    pub fn host(&self, id: &NodeId) -> Option<&Host> {
        self.hosts.get(id)?.host.as_ref()
    }
}

/// The `heartbeat` item. It shows that the agent is alive and that its report still holds, and it
/// keeps a second agent from starting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The agent's name: its machine, and the lock file that it holds there.
    pub agent: String,
    /// When this was written. It is by the agent's clock, as are all times in the report.
    pub at: Timestamp,
    /// When the report was last known to be true.
    pub viewed_at: Option<Timestamp>,
    /// The [`Report::watching_since`] of the report that `viewed_at` speaks of. The two items are
    /// written apart, so without this a report from after a gap or a jump in the clock could be
    /// taken for the one that the heartbeat confirms.
    pub watching_since: Timestamp,
    /// What went wrong in the agent's last pass, for operators.
    pub problems: Vec<String>,
    /// When each of those first appeared, in the same order. The released agent doesn't say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems_since: Vec<Timestamp>,
    /// What the scheduler last said about the head. It is `None` until the scheduler has answered,
    /// and if it has nothing to say. The released agent doesn't ask.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<HeadInfo>,
    /// Which keys and fields the agent knows, as a number that rises when some are added. It is not
    /// the table's `format`. The agent of release 0.1.0 doesn't say, and counts as 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_format: Option<u32>,
}

impl Heartbeat {
    /// This build's [`Self::reads_format`]. `Config::key_unknown_to` says which keys each format
    /// adds.
    pub(crate) const READS_FORMAT: u32 = 8;
    /// The first format whose agent closes a [cordoned](super::Node::cordoned) node.
    pub(crate) const KNOWS_CORDONS: u32 = 7;

    /// A heartbeat which says that the report with this `watching_since` is true at `now`. It
    /// stands in for an agent's in a preview or a replay.
    pub fn vouching(watching_since: Timestamp, now: Timestamp) -> Self {
        Self {
            agent: String::new(),
            at: now,
            viewed_at: Some(now),
            watching_since,
            problems: vec![],
            problems_since: vec![],
            head: None,
            reads_format: Some(Self::READS_FORMAT),
        }
    }
}
