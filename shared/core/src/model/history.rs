use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::units::Duration;

/// Something that happened, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    /// An instance id, a pool, or `cluster`.
    pub subject: String,
    pub what: String,
    pub why: String,
}

impl Event {
    pub const KEPT_FOR: Duration = Duration::hours(30 * 24);

    pub fn new(
        at: Timestamp,
        subject: &str,
        what: impl Into<String>,
        why: impl Into<String>,
    ) -> Self {
        Self { at, subject: subject.to_owned(), what: what.into(), why: why.into() }
    }
}
