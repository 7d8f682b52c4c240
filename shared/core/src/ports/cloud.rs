use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;

use super::{Failures, Unknown};
use crate::{
    config::{Access, Pool, Site},
    model::{End, Finding, Launch, Machine, Refusal, Stock},
    units::{Digest, LaunchId, NodeId},
};

/// Which of the cluster's instances to describe. Those without its tag are never included.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    All,
    /// Ids that the cloud doesn't know are left out of the answer.
    Nodes(&'a [NodeId]),
    Launch(&'a LaunchId),
}

/// The cloud's answer to a launch: all, some or none of the machines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launched {
    pub nodes: Vec<NodeId>,
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// With a handle to ask about it by.
    UnderWay(String),
    Done(Launched),
}

/// Connects to a site only once it is asked for.
pub trait Clouds: Send + Sync {
    fn at(&self, site: &Site, access: &Access) -> Result<Arc<dyn Cloud>, Unknown>;
}

/// One site. No call waits for a machine.
#[async_trait]
pub trait Cloud: Send + Sync {
    async fn stock(&self, pool: &Pool) -> Result<Stock, Unknown>;

    /// Every page, or an error. The answer may be minutes behind.
    async fn describe(&self, scope: Scope<'_>) -> Result<Vec<Machine>, Unknown>;

    /// Sends the request once, with no retry. Sent again, it launches nothing more.
    /// For a launch that has an operation, it only asks how that is going.
    async fn launch(&self, launch: &Launch) -> Result<Progress, Unknown>;

    /// Success means accepted, not finished.
    async fn end(&self, how: End, nodes: &[NodeId]) -> Failures;

    /// Tries what it can of a pool's launch, and launches nothing.
    async fn check(&self, _pool: &Pool, _stock: &Stock, _launch: &Launch) -> Vec<Finding> {
        vec![]
    }

    /// What the machine has printed on its console.
    async fn console(&self, node: &NodeId) -> Result<String, Unknown>;

    /// Deletes what launches left behind, such as templates, except for the revisions to keep.
    async fn tidy(&self, keep: &BTreeSet<Digest>) -> Result<(), Unknown>;
}
