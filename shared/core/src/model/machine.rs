//! What a cloud says about one machine, in terms that are the same for every cloud.
//!
//! [`Cloud::describe`](crate::ports::Cloud::describe) returns [`Machine`]s, and the handlers merge
//! each into its [`Node`](super::Node).

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Offer;
use crate::{
    config::Site,
    units::{Digest, LaunchId, NodeId, PoolId, display_as_stored},
};

/// One start of a machine, identified by the time that the cloud gives for it. A machine that is
/// stopped and started again keeps its id, and has a later boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Boot(pub Timestamp);

/// A machine's state in the cloud.
///
/// The variants are in the order that a boot goes through them. Of two answers about one boot, the
/// greater state is therefore the newer, whichever arrived first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The cloud is starting it.
    Pending,
    /// It is powered on, though it may not have finished booting.
    Running,
    /// It is being powered off.
    Stopping,
    /// It is powered off, and can be started again.
    Stopped,
    /// It will never run, but it exists until we delete it.
    Failed,
    /// It is being deleted.
    Terminating,
    /// It has been deleted, or the cloud no longer knows it.
    Gone,
}

display_as_stored!(State);

impl State {
    /// Whether the machine is up or on its way up.
    pub fn is_alive(self) -> bool {
        self <= Self::Running
    }

    /// Whether the machine is off or being turned off, and could be started again.
    pub(crate) fn is_stopping_or_stopped(self) -> bool {
        matches!(self, Self::Stopping | Self::Stopped)
    }
}

/// What the cloud says about one of our instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The cloud's id for it, which is also its node's.
    #[serde(rename = "instance_id")]
    pub id: NodeId,
    /// The cloud and account that it is in. The default, AWS, is not stored.
    #[serde(default, skip_serializing_if = "Site::is_default")]
    pub site: Site,
    /// The pool that its tag names.
    pub pool: PoolId,
    /// The launch that created it, as its tag names it.
    pub launch: LaunchId,
    /// The digest of its pool's settings when it was launched. If the pool's digest differs today,
    /// the machine is outdated.
    pub revision: Option<Digest>,
    /// Its type, how it was bought, and where it is.
    #[serde(flatten)]
    pub offer: Offer,
    /// Its latest start.
    pub boot: Boot,
    /// How far that boot has come.
    pub state: State,
    /// The cloud's explanation of the state, if it gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_reason: Option<String>,
    /// Its private host name, once it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// Its private address, once it has one. A later machine may be given the same address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The digest of the random id that GCP or Azure gave it. The machine quotes that id to show
    /// that a report is its own, so the id itself is not stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_id_digest: Option<Digest>,
}

impl Machine {
    /// What [`Self::unique_id_digest`] holds for this id. Azure's may come in either letter case.
    pub fn digest_of(unique_id: &str) -> Digest {
        Digest::of(&unique_id.to_lowercase())
    }
}
