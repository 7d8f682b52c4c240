//! The messages in which the GCS describes the cluster's nodes and its unmet demand.

use std::collections::BTreeMap;

use prost::Message;

/// Amounts of resources by Ray's names for them, such as `CPU`. Memory is in bytes.
pub(in crate::ray) type Bundle = BTreeMap<String, f64>;

/// The reply to `GetClusterResourceState`.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct StateReply {
    #[prost(message, optional, tag = "1")]
    pub(in crate::ray) state: Option<ClusterState>,
}

/// The cluster's nodes and its unmet demand (`ClusterResourceState`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct ClusterState {
    /// Every raylet, including dead ones, so an instance id can appear more than once.
    #[prost(message, repeated, tag = "3")]
    pub(in crate::ray) nodes: Vec<NodeState>,
    /// The waiting tasks and actors, grouped by what they need.
    #[prost(message, repeated, tag = "4")]
    pub(in crate::ray) requests: Vec<CountedRequest>,
    /// The waiting placement groups.
    #[prost(message, repeated, tag = "5")]
    pub(in crate::ray) gangs: Vec<Gang>,
    /// What `request_resources` asked for, if Ray is set to use its newer autoscaler.
    #[prost(message, repeated, tag = "6")]
    pub(in crate::ray) constraints: Vec<Constraint>,
}

/// The status of a node that is open and has work.
pub(in crate::ray) const RUNNING: i32 = 1;
/// The status of a node whose raylet has exited or been lost.
pub(in crate::ray) const DEAD: i32 = 2;
/// The status of a node that is open and has no work.
pub(in crate::ray) const IDLE: i32 = 3;
/// The status of a node that takes no new work, and exits when it has none.
pub(in crate::ray) const DRAINING: i32 = 4;

/// One raylet.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct NodeState {
    /// Ray's own id, which is new each time that a raylet starts.
    #[prost(bytes, tag = "1")]
    pub(in crate::ray) id: Vec<u8>,
    /// The instance id that the boot script gave it, or empty.
    #[prost(string, tag = "2")]
    pub(in crate::ray) instance_id: String,
    /// The pool that the boot script named, or empty (`ray_node_type_name`).
    #[prost(string, tag = "3")]
    pub(in crate::ray) pool: String,
    /// Its free resources. One that is fully used is left out.
    #[prost(btree_map = "string, double", tag = "4")]
    pub(in crate::ray) available: Bundle,
    /// All of its resources, free or not.
    #[prost(btree_map = "string, double", tag = "5")]
    pub(in crate::ray) total: Bundle,
    /// [`RUNNING`], [`DEAD`], [`IDLE`] or [`DRAINING`].
    #[prost(int32, tag = "8")]
    pub(in crate::ray) status: i32,
    #[prost(string, tag = "10")]
    pub(in crate::ray) address: String,
    /// The labels that selectors are matched against.
    #[prost(btree_map = "string, string", tag = "13")]
    pub(in crate::ray) labels: BTreeMap<String, String>,
}

/// A request, and how many like it there are (`ResourceRequestByCount`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct CountedRequest {
    #[prost(message, optional, tag = "1")]
    pub(in crate::ray) request: Option<Request>,
    #[prost(int64, tag = "2")]
    pub(in crate::ray) count: i64,
}

/// What one task, actor or bundle needs on one node (`ResourceRequest`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Request {
    /// The resources that it needs.
    #[prost(btree_map = "string, double", tag = "1")]
    pub(in crate::ray) bundle: Bundle,
    /// The node must match any one of these, if there are some.
    #[prost(message, repeated, tag = "3")]
    pub(in crate::ray) selectors: Vec<Selector>,
}

/// A set of tests that a node's labels must all pass (`LabelSelector`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Selector {
    #[prost(message, repeated, tag = "1")]
    pub(in crate::ray) tests: Vec<LabelTest>,
}

/// The operator for a label that must have one of the listed values.
pub(in crate::ray) const IN: i32 = 1;
/// The operator for a label that must have none of the listed values.
pub(in crate::ray) const NOT_IN: i32 = 2;

/// A condition on whether the label `key` has one of `values` (`LabelConstraint`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct LabelTest {
    #[prost(string, tag = "1")]
    pub(in crate::ray) key: String,
    /// [`IN`] or [`NOT_IN`].
    #[prost(int32, tag = "2")]
    pub(in crate::ray) operator: i32,
    #[prost(string, repeated, tag = "3")]
    pub(in crate::ray) values: Vec<String>,
}

/// Those of a placement group's bundles that have no node yet (`GangResourceRequest`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Gang {
    /// The bundles in their older form, which has no label selectors.
    #[prost(message, repeated, tag = "1")]
    pub(in crate::ray) requests: Vec<Request>,
    /// The group's id, strategy and state, as `ID:STRATEGY|STATE`.
    #[prost(string, tag = "2")]
    pub(in crate::ray) details: String,
    /// The bundles in their newer form, with label selectors. We read only the first list.
    #[prost(message, repeated, tag = "3")]
    pub(in crate::ray) choices: Vec<BundleList>,
}

impl Gang {
    /// Its bundles, in the newer form if it has that.
    pub(in crate::ray) fn bundles(&self) -> &[Request] {
        self.choices.first().map_or(&self.requests, |it| &it.requests)
    }

    /// The three parts of its `details`.
    pub(in crate::ray) fn id_strategy_and_state(&self) -> (&str, &str, &str) {
        let (id, rest) = self.details.split_once(':').unwrap_or_default();
        let (strategy, state) = rest.split_once('|').unwrap_or((rest, ""));
        (id, strategy, state)
    }
}

/// One list of bundles that would satisfy a placement group.
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct BundleList {
    #[prost(message, repeated, tag = "1")]
    pub(in crate::ray) requests: Vec<Request>,
}

/// A minimum size for the cluster (`ClusterResourceConstraint`).
#[derive(Clone, PartialEq, Message)]
pub(in crate::ray) struct Constraint {
    #[prost(message, repeated, tag = "1")]
    pub(in crate::ray) requests: Vec<CountedRequest>,
}
