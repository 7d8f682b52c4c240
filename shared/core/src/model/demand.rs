//! What waiting jobs need, in terms that are the same for every scheduler.
//!
//! A scheduler's adapter turns each waiting job into a [`Job`] with a [`Shape`]. The agent groups
//! the jobs of one shape into a [`Demand`], which is what the planner finds machines for.

use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Payer, Placement};
use crate::units::{Duration, Resources, greater_limit, join, printable};

/// How the ranks of one job may be spread over hosts. See [`Shape::ranks`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spread {
    /// Any number of ranks may share a host.
    #[default]
    Any,
    /// Each rank needs a different host.
    Distinct,
    /// All ranks must be on one host.
    Together,
    /// All ranks go on one host if any machine is large enough, and otherwise as for `Any`.
    Compact,
}

/// What one job needs. Jobs of the same shape are planned together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// The queues that the job was submitted to, which Slurm calls partitions. A host in any one of
    /// them will do. An empty set means any queue at all.
    pub queues: BTreeSet<String>,
    /// The features, or labels, that the job asks of a host. A host needs every feature in one of
    /// these sets, unless there are no sets. A pool's name counts as a feature of its hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<BTreeSet<String>>,
    /// The resources that one rank needs.
    pub each: Resources,
    /// How many ranks the job has. A rank is one piece of a parallel job, and the job starts only
    /// when there is room for all of its ranks at once.
    pub ranks: u32,
    /// How the ranks may be spread over hosts.
    pub spread: Spread,
    /// Whether the job refuses to share a host with another job.
    pub exclusive: bool,
    /// Any further rules about the hosts that it runs on.
    #[serde(default, skip_serializing_if = "Placement::is_unrestricted")]
    pub placement: Placement,
}

impl Shape {
    /// The shape of a job with one rank, which may run on any host that has room for `each`.
    pub fn of(each: Resources) -> Self {
        let (queues, features, placement) = Default::default();
        Self { queues, features, each, ranks: 1, spread: Spread::Any, exclusive: false, placement }
    }

    /// Whether the job may run on a host with these queues and features, if there is room. A host
    /// with no queues serves them all.
    pub fn admits(&self, queues: &[String], has_feature: impl Fn(&str) -> bool) -> bool {
        let any_queue = self.queues.is_empty() || queues.is_empty();
        let has_all = |features: &BTreeSet<String>| features.iter().all(|name| has_feature(name));
        (any_queue || queues.iter().any(|queue| self.queues.contains(queue)))
            && (self.features.is_empty() || self.features.iter().any(has_all))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranks > 1 {
            write!(f, "{} × ", self.ranks)?;
        }
        write!(f, "{}", self.each)?;
        if self.exclusive {
            f.write_str(" exclusive")?;
        }
        if !self.features.is_empty() {
            let features = join(self.features.iter().map(|all| join(all, "&")), "|");
            write!(f, " with {}", printable(features))?;
        }
        if !self.queues.is_empty() {
            write!(f, " in {}", printable(join(&self.queues, ",")))?;
        }
        self.placement.other_components.iter().try_for_each(|it| write!(f, " + {it}"))
    }
}

/// A waiting job that would start now if there were room.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The scheduler's id for the job.
    pub id: String,
    /// How many copies wait. A job array, which submits one script many times, has more than one.
    pub count: u32,
    /// What each copy needs.
    pub shape: Shape,
    /// Whose it is, as far as the scheduler says.
    pub payer: Payer,
    /// How long each copy may run, if it has a limit.
    pub time_limit: Option<Duration>,
}

impl Job {
    /// So many copies of a job whose payer is not known, and that has no time limit.
    pub fn new(id: String, count: u32, shape: Shape) -> Self {
        Self { id, count, shape, payer: Payer::default(), time_limit: None }
    }
}

/// All the waiting jobs of one shape that would start now if there were room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    /// What each of the jobs needs.
    pub shape: Shape,
    /// How many jobs wait, counting every copy.
    pub count: u32,
    /// When these jobs last made progress: when their number fell, or the first of them left the
    /// queue. A long queue that keeps moving therefore never looks stuck.
    pub waiting_since: Timestamp,
    /// The ids of the first few jobs, in the scheduler's order.
    pub jobs: Vec<String>,
    /// The longest of their time limits, if each of them has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Duration>,
}

impl Demand {
    /// So many jobs that have just begun to wait, and have neither ids nor time limits.
    pub fn new(shape: Shape, count: u32, now: Timestamp) -> Self {
        Self { shape, count, waiting_since: now, jobs: vec![], time_limit: None }
    }

    /// Adds so many jobs with this time limit.
    pub fn add(&mut self, count: u32, time_limit: Option<Duration>) {
        let longest = greater_limit(self.time_limit, time_limit);
        self.time_limit = if self.count == 0 { time_limit } else { longest };
        self.count = self.count.saturating_add(count);
    }
}
