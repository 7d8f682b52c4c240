use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Offer;
use crate::{
    config::Site,
    units::{Digest, LaunchId, NodeId, PoolId, display_as_stored},
};

/// One start of an instance, named by the cloud's stamp for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Boot(pub Timestamp);

/// In the order that a boot goes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Running,
    Stopping,
    Stopped,
    /// Will never run, but is ours to delete.
    Failed,
    Terminating,
    Gone,
}

display_as_stored!(State);

impl State {
    /// Up or on its way up, and so billed.
    pub fn is_alive(self) -> bool {
        self <= Self::Running
    }
}

/// What the cloud says about one of our instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    #[serde(rename = "instance_id")]
    pub id: NodeId,
    #[serde(default, skip_serializing_if = "Site::sends_events")]
    pub site: Site,
    pub pool: PoolId,
    pub launch: LaunchId,
    /// Of the pool's settings when it was launched.
    pub revision: Option<Digest>,
    #[serde(flatten)]
    pub offer: Offer,
    pub boot: Boot,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
}
