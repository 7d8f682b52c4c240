//! What a pool with `idle_timeout: auto` has learnt about its jobs, as the plan state stores it.
//!
//! `plan::auto_idle` has the model that reads and updates these numbers, and explains its terms.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::units::Duration;

/// One pool's forecast. It follows the number of nodes that jobs hold or wait for. A rise in that
/// number is an arrival, a fall is a job ending, and either is an event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Forecast {
    /// How many nodes jobs hold or wait for.
    pub(crate) wanted: u32,
    /// When `wanted` last changed.
    pub(crate) changed_at: Timestamp,
    /// The numbers that `wanted` has lately fallen from, and when. A fixed timeout would still be
    /// keeping that many nodes.
    pub(crate) peaks: Vec<(Timestamp, u32)>,
    /// Events by size: of one node, of two, of up to four, of up to eight, and so on.
    #[serde(rename = "widths")]
    pub(crate) sizes: Vec<JobSize>,
    /// How many arrivals follow an event, for each time scale and each kind of event.
    #[serde(rename = "omens")]
    pub(crate) rates: [[ArrivalRate; Self::EVENT_KINDS]; Self::TIME_SCALES],
    /// The logarithm of a factor on the cost of making a job wait. It rises whenever a job has to
    /// wait for a boot, and then more nodes are kept.
    pub(crate) caution: f32,
    /// The median time that the pool's nodes take to join.
    pub boot_time: Option<Duration>,
    /// How many idle nodes are being kept, and when the first of them will go if no job comes.
    pub warm: Option<(u32, Timestamp)>,
    /// Under `right_sizing`, each size of large node has a forecast of its own, by its CPUs. The
    /// other fields are then those of the small nodes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub large: BTreeMap<u64, Self>,
}

impl Forecast {
    /// An event's effect is followed over this many time scales, from seconds to hours.
    pub(crate) const TIME_SCALES: usize = 5;
    /// An arrival or an end of the same size, and an arrival or an end of any size.
    pub(crate) const EVENT_KINDS: usize = 4;
}

/// The recent events of one class of size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobSize {
    /// About the largest number of nodes among them.
    pub(crate) nodes: f32,
    /// How many were arrivals. This decays with each arrival of any size.
    pub(crate) arrivals: f32,
    /// Its arrivals and its ends, decayed over each time scale.
    #[serde(rename = "changes")]
    pub(crate) events: [[f32; 2]; Forecast::TIME_SCALES],
}

/// Arrivals per event of one kind, as a fraction: the arrivals credited to such events, and how
/// many such events there were.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ArrivalRate(pub(crate) f32, pub(crate) f32);
