//! A request for machines, from the plan that makes it until each of its machines has a node.
//!
//! `scale` commits a [`Launch`] with its plan, sends it to the cloud, and stores the [`Outcome`].
//! It may die between any two of these steps, so the item holds all that is needed to carry on.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Boot, CallFailure, Machine, Offer, Refusal};
use crate::{
    config::{Machines, Site},
    timing::{CLOUD_LAG, LEASE},
    units::{Digest, Dollars, LaunchId, NodeId, PoolId, ReservationId, Resources, count},
};

/// The `launch` item: a request for machines, stored before it is sent.
///
/// A launch counts in full until it has an outcome, and then each of its instances counts until it
/// has a node. A cloud may take minutes to list a new machine, and every plan in that time would
/// otherwise launch another for the same jobs.
///
/// A launch with no outcome may be *replayed*: sent again unchanged, with its token, and only once
/// its sender must be dead. A new request could launch the machines twice, and a replay beside a
/// live sender could have an answer stored that leaves out that sender's machines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Its id, which its machines carry as a tag. Ids sort in the order that launches were made.
    pub id: LaunchId,
    /// The idempotency token, by which the cloud knows a replay and launches nothing more for it.
    pub token: String,
    /// The pool that the machines are for.
    pub pool: PoolId,
    /// The cloud and account that it is sent to. The default, AWS, is not stored.
    #[serde(default, skip_serializing_if = "Site::is_default")]
    pub site: Site,
    /// Which machines it asks for.
    pub source: Source,
    /// The size of each machine.
    pub each: Resources,
    /// The most that one of the machines can cost.
    pub price_per_hour: Dollars,
    /// When the plan made it.
    pub created_at: Timestamp,
    /// When an invocation last took on sending it. This is later than `created_at` for a replay.
    pub claimed_at: Timestamp,
    /// The handle by which to ask how it is going, on a cloud that accepts a request and answers
    /// later, as GCP and Azure do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// The cloud's answer, once it has been stored.
    pub outcome: Option<Outcome>,
    /// When `reconcile` last asked the cloud for its instances, and recorded what it found.
    pub looked_up_at: Option<Timestamp>,
    /// Set while the calls that send it, ask after it or look it up are failing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<CallFailure>,
}

/// Where a launch's machines come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    /// The cloud creates them.
    New {
        /// The offers that the cloud may choose from. They share one type and capacity type, and
        /// there is at most one for each zone.
        offers: Vec<Offer>,
        /// How many machines to create.
        count: u32,
        /// Whether the cloud must give all of them or none, since a multi-node job can't use a
        /// part.
        whole: bool,
        /// How to set them up.
        blueprint: Arc<Blueprint>,
    },
    /// They are stopped machines of ours, which the cloud starts again.
    Restart {
        /// The nodes to start, each with the boot that it was stopped in. A later boot shows that
        /// the start has happened.
        nodes: BTreeMap<NodeId, Boot>,
    },
}

/// Everything that a new machine is made from. It is copied into the launch, so that a replay is
/// the same request even if the cluster file has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    /// The digest of the pool's settings, which the machines carry as a tag.
    pub revision: Digest,
    /// The pool's cloud block, with its image resolved.
    #[serde(flatten)]
    pub machines: Machines,
    /// The script that each machine runs when it boots.
    pub user_data: String,
}

/// The cloud's answer to a launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// When the answer came.
    pub at: Timestamp,
    /// The machines that it gave, which may be fewer than were asked for.
    pub nodes: Vec<NodeId>,
    /// Why it gave no more.
    pub refusals: Vec<Refusal>,
}

impl Launch {
    /// How many machines it asks for.
    pub fn count(&self) -> u32 {
        match &self.source {
            Source::New { count, .. } => *count,
            Source::Restart { nodes } => count(nodes.len()),
        }
    }

    /// Whether an answer that names these machines can be taken as complete.
    ///
    /// A replay that names no instance settles nothing until a look-up [`CLOUD_LAG`] later. The
    /// first call may have launched machines all the same, and they would be launched again.
    pub(crate) fn is_fully_answered_by(&self, nodes: &[NodeId]) -> bool {
        let replayed = self.claimed_at > self.created_at;
        !replayed || !nodes.is_empty()
    }

    /// The outcome, if there is one and it can be taken as complete.
    pub(crate) fn known_outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref().filter(|outcome| self.is_fully_answered_by(&outcome.nodes))
    }

    /// The time from which a look-up finds every instance that the launch will ever have.
    pub(crate) fn visible_at(&self) -> Timestamp {
        let sender_dead_at = self.claimed_at + LEASE;
        self.known_outcome().map_or(sender_dead_at, |outcome| outcome.at) + CLOUD_LAG
    }

    /// Whether the cloud has accepted the request and has yet to say how it ended.
    pub(crate) fn is_under_way(&self) -> bool {
        self.operation.is_some() && self.outcome.is_none()
    }

    /// When jobs stop waiting for it, if its calls keep failing. A cloud that is down may never
    /// answer the look-up that would settle it.
    pub(crate) fn given_up_at(&self) -> Option<Timestamp> {
        let failure = self.failure.as_ref().filter(|failure| failure.is_repeated())?;
        Some(failure.since + LEASE + CLOUD_LAG)
    }

    /// Whether the machine's latest boot is this launch's doing.
    pub(crate) fn has_started(&self, machine: &Machine) -> bool {
        match &self.source {
            Source::New { .. } => machine.launch == self.id,
            Source::Restart { nodes } => {
                nodes.get(&machine.id).is_some_and(|it| *it < machine.boot)
            }
        }
    }

    /// The reservation that its machines go into, if any.
    pub fn reservation(&self) -> Option<&ReservationId> {
        let Source::New { offers, .. } = &self.source else { return None };
        offers.first()?.reservation.as_ref()
    }

    /// Whether it asks for all of its machines or none.
    pub fn is_whole(&self) -> bool {
        matches!(self.source, Source::New { whole: true, .. })
    }

    /// Names for its machines, for clouds that leave the naming to us. They follow from the token,
    /// so a replay asks for the same names and no other launch ever does.
    pub fn names(&self) -> impl Iterator<Item = NodeId> + use<> {
        let stem = Digest::of(&self.token);
        (0..self.count()).map(move |number| format!("hc-{stem}-{number}").into())
    }

    /// Whether a look-up late enough to find all its machines has been recorded, so that any which
    /// are still missing will never come.
    pub(crate) fn is_fully_looked_up(&self) -> bool {
        self.looked_up_at >= Some(self.visible_at()) && !self.is_under_way()
    }
}
