//! Jobs, as a test describes them and as the scheduler records them once they are submitted.
//!
//! A job is made of one or more *ranks*, equal pieces that each fit on one host and that must all
//! start together.

use headcount_core::{
    model::{Payer, Shape, Spread},
    units::{Amount, Duration, NodeId, Resources},
};
use jiff::Timestamp;

use super::Host;

/// The description of a job, of which any number of copies can be submitted.
#[derive(Clone, Debug)]
pub struct Work {
    /// What the job needs.
    pub shape: Shape,
    /// How long it runs once it has started.
    pub lasts: Duration,
    /// Whether the scheduler shows it as runnable but never starts it, as happens under a quota
    /// that headcount can't see.
    pub stuck: bool,
    /// Whether the scheduler would start it on a host, by some rule that headcount can't see.
    pub suits: Option<fn(&Host) -> bool>,
    /// How long it says that it may run.
    pub time_limit: Option<Duration>,
    /// Whose it is.
    pub payer: Payer,
}

impl Work {
    /// Describes a job that needs this many CPUs on one host for an hour, in the queue `batch`.
    pub fn cpus(cpus: u64) -> Self {
        let shape =
            Shape { queues: ["batch".to_owned()].into(), ..Shape::of(Resources::new(cpus, 0, 0)) };
        Self {
            shape,
            lasts: Duration::hours(1),
            stuck: false,
            suits: None,
            time_limit: None,
            payer: Payer::default(),
        }
    }

    /// Describes a job that needs this many whole nodes at once for an hour, in the queue `batch`.
    pub fn nodes(nodes: u32) -> Self {
        let mut work = Self::cpus(1);
        (work.shape.ranks, work.shape.exclusive) = (nodes, true);
        work.shape.spread = if nodes > 1 { Spread::Distinct } else { Spread::Any };
        work
    }

    /// Makes each rank need this much of a resource, such as `gpus` or `memory_mib`.
    pub fn with(mut self, resource: &str, amount: u64) -> Self {
        self.shape.each.set(resource, Amount::whole(amount));
        self
    }

    /// Sends the job to this queue instead.
    pub fn in_queue(mut self, queue: &str) -> Self {
        self.shape.queues = [queue.to_owned()].into();
        self
    }

    /// Makes it this user's, under this account.
    pub fn by(self, user: &str, account: &str) -> Self {
        Self { payer: Payer::new(user, account), ..self }
    }

    /// Makes the job run for this long instead.
    pub fn lasting(self, lasts: Duration) -> Self {
        Self { lasts, ..self }
    }

    /// Makes the job run for this long, and say so as its time limit.
    pub fn limited_to(self, limit: Duration) -> Self {
        Self { lasts: limit, time_limit: Some(limit), ..self }
    }
}

/// A job that has been submitted and has not yet ended.
#[derive(Debug)]
pub struct Job {
    /// Its number, counted from 1 in order of submission.
    pub id: u32,
    pub work: Work,
    /// The host of each rank. It is empty while the job waits.
    pub hosts: Vec<NodeId>,
    /// When it began to wait, or to run.
    pub since: Timestamp,
}
