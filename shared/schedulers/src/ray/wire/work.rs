//! The messages by which jobs, tasks and actors are looked up.

use std::collections::BTreeMap;

use headcount_core::units::join;
use prost::Message;

use super::Bundle;

/// The values of Ray's `TaskStatus` that we tell apart.
pub(in crate::ray) const TASK_NEEDS_NODE: i32 = 2;
pub(in crate::ray) const TASK_SENT_TO_WORKER: i32 = 5;
pub(in crate::ray) const TASK_FINISHED: i32 = 11;
pub(in crate::ray) const TASK_FAILED: i32 = 12;
/// The values of Ray's `TaskType`. A plain task has nothing to do with an actor.
pub(in crate::ray) const PLAIN_TASK: i32 = 0;
pub(in crate::ray) const MAKES_ACTOR: i32 = 1;
pub(in crate::ray) const CALLS_ACTOR: i32 = 2;
/// The values of Ray's `ActorState`, but for those in which an actor waits for a node.
pub(in crate::ray) const ACTOR_NEEDS_ARGUMENTS: i32 = 0;
pub(in crate::ray) const ACTOR_ALIVE: i32 = 2;
pub(in crate::ray) const ACTOR_DEAD: i32 = 4;

/// An id, as Ray prints it.
pub(in crate::ray) fn hex(id: &[u8]) -> String {
    join(id.iter().map(|byte| format!("{byte:02x}")), "")
}

/// The request of `GetAllJobInfo`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct JobQuery {
    /// A job's id in hexadecimal, or the id that `ray job submit` gave it.
    #[prost(string, tag = "2")]
    pub(in crate::ray) id: String,
    #[prost(bool, tag = "3")]
    pub(in crate::ray) skip_submission: bool,
    /// Without this the GCS calls each job's program, and waits for it.
    #[prost(bool, tag = "4")]
    pub(in crate::ray) skip_running_tasks: bool,
}

/// The reply to `GetAllJobInfo`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct JobReply {
    #[prost(message, repeated, tag = "2")]
    pub(in crate::ray) jobs: Vec<RayJob>,
}

/// One run of a program that uses Ray (`JobTableData`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct RayJob {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) id: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub(in crate::ray) is_dead: bool,
    #[prost(message, optional, tag = "6")]
    pub(in crate::ray) config: Option<JobConfig>,
    /// Where the program itself runs.
    #[prost(message, optional, tag = "12")]
    pub(in crate::ray) driver: Option<Address>,
}

/// A job's settings.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct JobConfig {
    /// A job from `ray job submit` has its `job_submission_id` here.
    #[prost(btree_map = "string, string", tag = "6")]
    pub(in crate::ray) metadata: BTreeMap<String, String>,
}

/// Where one of Ray's processes runs.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Address {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) node: Vec<u8>,
}

/// The request of `GetTaskEvents`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct TaskQuery {
    /// The most attempts to list.
    #[prost(int64, optional, tag = "3")]
    pub(in crate::ray) limit: Option<i64>,
    #[prost(message, optional, tag = "4")]
    pub(in crate::ray) filters: Option<TaskFilters>,
}

/// Which tasks to list (`GetTaskEventsRequest.Filters`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct TaskFilters {
    #[prost(message, repeated, tag = "1")]
    pub(in crate::ray) jobs: Vec<IdFilter>,
    #[prost(message, repeated, tag = "2")]
    pub(in crate::ray) tasks: Vec<IdFilter>,
    /// Whether to leave out the program itself, which Ray lists as a task that runs.
    #[prost(bool, tag = "5")]
    pub(in crate::ray) exclude_driver: bool,
    #[prost(message, repeated, tag = "6")]
    pub(in crate::ray) states: Vec<StateFilter>,
}

/// A test that a task's latest status has this name, such as `RUNNING`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct StateFilter {
    #[prost(string, tag = "2")]
    pub(in crate::ray) state: String,
}

/// A test that an id is this one (`JobIdFilter` and `TaskIdFilter`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct IdFilter {
    #[prost(bytes, tag = "2")]
    pub(in crate::ray) id: Vec<u8>,
}

/// The reply to `GetTaskEvents`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct TaskReply {
    #[prost(message, repeated, tag = "2")]
    pub(in crate::ray) attempts: Vec<Attempt>,
}

/// What the GCS has heard of one attempt at a task (`TaskEvents`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Attempt {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) task: Vec<u8>,
    #[prost(int32, tag = "2")]
    pub(in crate::ray) number: i32,
    #[prost(message, optional, tag = "3")]
    pub(in crate::ray) needs: Option<TaskNeeds>,
    #[prost(message, optional, tag = "4")]
    pub(in crate::ray) progress: Option<Progress>,
    #[prost(bytes, tag = "6")]
    pub(in crate::ray) job: Vec<u8>,
}

/// What a task asks for (`TaskInfoEntry`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct TaskNeeds {
    /// This is 1 for a task that makes an actor, and 2 for a call to an actor.
    #[prost(int32, tag = "1")]
    pub(in crate::ray) kind: i32,
    #[prost(string, tag = "2")]
    pub(in crate::ray) name: String,
    #[prost(btree_map = "string, double", tag = "13")]
    pub(in crate::ray) bundle: Bundle,
    #[prost(btree_map = "string, string", tag = "28")]
    pub(in crate::ray) labels: BTreeMap<String, String>,
}

/// How far an attempt has got (`TaskStateUpdate`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Progress {
    /// The raylet that it was given to.
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) node: Vec<u8>,
    /// When it reached each `TaskStatus` so far.
    #[prost(btree_map = "int32, int64", tag = "14")]
    pub(in crate::ray) reached: BTreeMap<i32, i64>,
}

/// The request of `GetActorInfo`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ActorQuery {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) id: Vec<u8>,
}

/// The reply to `GetActorInfo`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ActorReply {
    #[prost(message, optional, tag = "2")]
    pub(in crate::ray) actor: Option<Actor>,
}

/// One actor (`ActorTableData`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Actor {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub(in crate::ray) job: Vec<u8>,
    /// Whether it outlives the job that made it.
    #[prost(bool, tag = "11")]
    pub(in crate::ray) is_detached: bool,
    /// The name that its maker gave it, or empty.
    #[prost(string, tag = "12")]
    pub(in crate::ray) name: String,
    #[prost(string, tag = "23")]
    pub(in crate::ray) class: String,
    /// Its `ActorState`.
    #[prost(int32, tag = "6")]
    pub(in crate::ray) state: i32,
    #[prost(btree_map = "string, double", tag = "28")]
    pub(in crate::ray) bundle: Bundle,
    /// The raylet that it lives on.
    #[prost(bytes, tag = "29")]
    pub(in crate::ray) node: Vec<u8>,
    #[prost(btree_map = "string, string", tag = "35")]
    pub(in crate::ray) labels: BTreeMap<String, String>,
}

/// The request of `GetAllActorInfo`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ActorsQuery {
    #[prost(message, optional, tag = "3")]
    pub(in crate::ray) filters: Option<ActorFilters>,
}

/// Which actors to list.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ActorFilters {
    #[prost(int32, tag = "3")]
    pub(in crate::ray) state: i32,
}

/// The reply to `GetAllActorInfo`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ActorsReply {
    #[prost(message, repeated, tag = "2")]
    pub(in crate::ray) actors: Vec<Actor>,
}
