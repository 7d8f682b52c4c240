use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::units::{Resources, join};

/// How the ranks of one job may lie across hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spread {
    #[default]
    Any,
    /// One on each host.
    Distinct,
    /// All on one host.
    Together,
    /// On one host if any machine is large enough, and otherwise anyhow.
    Compact,
}

/// What one job needs. Jobs of the same shape are planned together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// Any one of these will do. None means any queue at all.
    pub queues: BTreeSet<String>,
    /// A host needs every feature of one of these sets. A pool's name counts as its feature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<BTreeSet<String>>,
    pub each: Resources,
    /// How many of `each` the job needs at once.
    pub ranks: u32,
    pub spread: Spread,
    /// It shares no host with another job.
    pub exclusive: bool,
}

impl Shape {
    /// One rank, on any host.
    pub fn of(each: Resources) -> Self {
        let (queues, features) = Default::default();
        Self { queues, features, each, ranks: 1, spread: Spread::Any, exclusive: false }
    }

    /// Whether a host in these queues, with these features, may run it.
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
            write!(f, " with {}", join(self.features.iter().map(|all| join(all, "&")), "|"))?;
        }
        if !self.queues.is_empty() {
            write!(f, " in {}", join(&self.queues, ","))?;
        }
        Ok(())
    }
}

/// A job, or the tasks of an array, that would run now if there were room.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: String,
    pub count: u32,
    pub shape: Shape,
}

/// All the runnable jobs of one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub shape: Shape,
    pub count: u32,
    /// When the line last moved.
    pub waiting_since: Timestamp,
    /// The first few.
    pub jobs: Vec<String>,
}
