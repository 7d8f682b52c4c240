//! Whose a job is, and what a running one holds. Costs are divided by these.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::units::{Duration, NodeId, Resources};

/// The most characters that are kept of a name which users choose. It bounds the size of an item.
const MAX_NAME_CHARS: usize = 100;

/// Who a job's cost is put down to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Payer {
    /// Who submitted it, if the scheduler says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The account or project that it was submitted under, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl Payer {
    /// Takes the names as a scheduler gives them. An empty one is not known.
    pub fn new(user: &str, account: &str) -> Self {
        Self { user: short_name(user), account: short_name(account) }
    }

    /// Whether neither name is known.
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

/// A name as it is stored, or `None` if it is empty.
pub(crate) fn short_name(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.chars().take(MAX_NAME_CHARS).collect())
}

/// A job that holds room on our hosts. The default, with some hosts, stands for work that the
/// scheduler can't name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunningJob {
    /// The scheduler's id for it. Several entries may share one.
    pub id: String,
    /// The queue that it runs in, or empty if there is none.
    pub queue: String,
    /// Whose it is.
    pub payer: Payer,
    /// What it holds on each host. A host may be listed more than once.
    pub hosts: Vec<(NodeId, Holding)>,
    /// When it must end, if it has a time limit.
    pub end: Option<JobEnd>,
}

/// When a running job reaches its time limit. These sort by that time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobEnd {
    /// The time.
    pub at: Timestamp,
    /// The limit, counted from the job's start.
    pub time_limit: Duration,
}

impl JobEnd {
    /// The end of a job that started at this time.
    pub fn after(start: Timestamp, time_limit: Duration) -> Self {
        Self { at: start + time_limit, time_limit }
    }
}

/// What a running job holds of one host.
#[derive(Clone, Debug, PartialEq)]
pub enum Holding {
    /// These resources.
    Part(Resources),
    /// All of it, since no other job may run there.
    Whole,
    /// The scheduler doesn't say. Such jobs divide whatever is in use that no other job holds.
    Unstated,
}
