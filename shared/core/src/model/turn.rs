//! The item by which overlapping runs of `scale` take turns to plan.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The `turn` item. It only saves work: of two plans made at once, one would fail to commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// When a plan last lost its commit to another. Runs take turns for a while after that.
    pub last_conflict_at: Timestamp,
    /// When a run took the turn, unless it has given it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Timestamp>,
}
