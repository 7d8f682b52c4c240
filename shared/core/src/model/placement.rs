//! What a job asks of its hosts besides room: the rules that a scheduler places it by.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Shape;
use crate::units::Resources;

/// The rules for placing one job. Most jobs have none, which is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The hosts that it may not run on: ours by instance id, and others by name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded_hosts: BTreeSet<String>,
    /// A host must be at least this large, however little of it the job takes.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub least_host: Resources,
    /// A quota: the job starts on a host only if no more than this many CPUs are then in use there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cpus_per_host: Option<u32>,
    /// It shares a host only with jobs that have the same owner. See
    /// [`Host::owner`](super::Host::owner).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Set if what the job needs on each host depends on how many hosts it gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<Box<Layouts>>,
    /// The other components of a heterogeneous job. They all start together, on different hosts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_components: Vec<Shape>,
}

impl Placement {
    /// Whether it has no rule at all.
    pub(super) fn is_unrestricted(&self) -> bool {
        *self == Self::default()
    }
}

/// The ways in which a job's ranks can be divided evenly among hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layouts {
    /// The fewest hosts that it will take.
    pub min_hosts: u32,
    /// The most hosts that it will take.
    pub max_hosts: u32,
    /// What it needs on each of its hosts, besides what its ranks need.
    pub per_host: Resources,
    /// What it needs on all its hosts together, besides that.
    pub per_job: Resources,
}
