//! The messages by which an autoscaler ends nodes, stores values and reports its own state.

use jiff::Timestamp;
use prost::Message;

use super::{DRAINING, Gang, NodeState, Request};

/// Why a node is drained, which decides how it goes.
#[derive(Clone, Copy)]
pub(in crate::ray) enum DrainReason {
    /// The raylet exits if it is idle, and otherwise refuses.
    Idle,
    /// The machine is lost at this time. The raylet takes no new work, and exits when its work is
    /// done. Ray's libraries move or restart their work before then.
    Preemption(Timestamp),
}

/// The request of `DrainNode`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Drain {
    #[prost(bytes, tag = "1")]
    node: Vec<u8>,
    #[prost(int32, tag = "2")]
    reason: i32,
    #[prost(string, tag = "3")]
    message: String,
    #[prost(int64, tag = "4")]
    deadline_ms: i64,
}

impl Drain {
    /// Makes the request for one raylet.
    pub(in crate::ray) fn new(node: &NodeState, reason: DrainReason) -> Self {
        // A raylet that is sent the reason 0 aborts.
        let (reason, message, deadline_ms) = match reason {
            DrainReason::Idle => (1, "it is no longer needed", 0),
            DrainReason::Preemption(at) => (2, "the cloud is taking it back", at.as_millisecond()),
        };
        let message = format!("headcount: {message}");
        Self { node: node.id.clone(), reason, message, deadline_ms }
    }
}

/// The reply to `DrainNode`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct DrainReply {
    /// This is false if the raylet has work and was asked to go only if idle.
    #[prost(bool, tag = "1")]
    pub(in crate::ray) accepted: bool,
}

/// The request of `InternalKVGet`, which reads one key of the GCS's key-value store.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct KvGet {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub(in crate::ray) namespace: Vec<u8>,
}

/// The reply to `InternalKVGet`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct KvReply {
    /// The stored value, which is empty if there is no such key.
    #[prost(bytes, tag = "2")]
    pub(in crate::ray) value: Vec<u8>,
}

/// The reply to `GetInternalConfig`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ConfigReply {
    /// The head's `--system-config`, which every process of the cluster takes on.
    #[prost(string, tag = "2")]
    pub(in crate::ray) json: String,
}

/// The request of `InternalKVPut`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct KvPut {
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub(in crate::ray) value: Vec<u8>,
    #[prost(bool, tag = "3")]
    pub(in crate::ray) overwrite: bool,
}

/// The request of `UnregisterNode`, which marks a raylet as dead at once.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Unregister {
    #[prost(bytes, tag = "1")]
    node: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    death: Option<Death>,
}

/// Why a raylet is dead (`NodeDeathInfo`).
#[derive(Clone, PartialEq, Message)]
struct Death {
    #[prost(int32, tag = "1")]
    reason: i32,
    #[prost(string, tag = "2")]
    message: String,
}

impl Unregister {
    /// Makes the request for one raylet. Work that is lost to a preemption which Ray was warned of
    /// doesn't use up its retries.
    pub(in crate::ray) fn new(node: &NodeState) -> Self {
        const UNEXPECTED: i32 = 2;
        const PREEMPTED: i32 = 3;
        let reason = if node.status == DRAINING { PREEMPTED } else { UNEXPECTED };
        let death = Death { reason, message: "headcount: its machine is gone".into() };
        Self { node: node.id.clone(), death: Some(death) }
    }
}

/// The request of `ReportAutoscalingState`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct StateReport {
    #[prost(message, optional, tag = "1")]
    pub(in crate::ray) state: Option<AutoscalingState>,
}

/// What the autoscaler is doing, and what it can't do.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct AutoscalingState {
    /// The GCS ignores a report whose version is below that of the last.
    #[prost(int64, tag = "2")]
    pub(in crate::ray) version: i64,
    #[prost(message, repeated, tag = "4")]
    pub(in crate::ray) infeasible_requests: Vec<Request>,
    #[prost(message, repeated, tag = "5")]
    pub(in crate::ray) infeasible_gangs: Vec<Gang>,
    #[prost(message, repeated, tag = "7")]
    pub(in crate::ray) pending: Vec<PendingInstance>,
    #[prost(message, repeated, tag = "8")]
    pub(in crate::ray) failed: Vec<FailedLaunch>,
}

/// A machine that is on its way.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct PendingInstance {
    #[prost(string, tag = "1")]
    pub(in crate::ray) instance_type: String,
    #[prost(string, tag = "2")]
    pub(in crate::ray) pool: String,
    #[prost(string, tag = "3")]
    pub(in crate::ray) instance_id: String,
    #[prost(string, tag = "4")]
    pub(in crate::ray) address: String,
    #[prost(string, tag = "5")]
    pub(in crate::ray) details: String,
}

/// A failure to get machines (`FailedInstanceRequest`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct FailedLaunch {
    /// `ray status` starts the line with this (`ray_node_type_name`).
    #[prost(string, tag = "2")]
    pub(in crate::ray) heading: String,
    #[prost(string, tag = "4")]
    pub(in crate::ray) reason: String,
    /// In seconds since the epoch (`start_ts`).
    #[prost(int64, tag = "5")]
    pub(in crate::ray) at: i64,
}

/// The request of `ReportJobError`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ErrorReport {
    #[prost(message, optional, tag = "1")]
    error: Option<JobError>,
}

/// A message that drivers print (`ErrorTableData`).
#[derive(Clone, PartialEq, Message)]
struct JobError {
    #[prost(bytes, tag = "1")]
    job: Vec<u8>,
    #[prost(string, tag = "2")]
    kind: String,
    #[prost(string, tag = "3")]
    message: String,
}

impl ErrorReport {
    /// Makes a message for every driver, which the id of no job stands for.
    pub(in crate::ray) fn to_all(message: String) -> Self {
        let kind = "infeasible_resource_requests".into();
        Self { error: Some(JobError { job: vec![0xff; 4], kind, message }) }
    }
}
