use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// `doctor`'s question to `scale`, which has the rights to try things, and then the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkup {
    pub asked_at: Timestamp,
    pub answered_at: Option<Timestamp>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub detail: String,
    /// None if all is well.
    pub fix: Option<String>,
}

impl Finding {
    /// `result` says what is so, or else what is wrong.
    pub fn of(check: impl Into<String>, result: Result<String, String>, fix: &str) -> Self {
        let fix = result.is_err().then(|| fix.to_owned());
        Self { check: check.into(), detail: result.unwrap_or_else(|trouble| trouble), fix }
    }
}
