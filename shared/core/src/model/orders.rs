//! What operators have asked for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub config: Config,
    pub applied_at: Timestamp,
}

/// Set by `headcount stop` and `headcount start`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "fleet", rename_all = "snake_case")]
pub enum Fleet {
    #[default]
    Running,
    Stopped {
        force: bool,
    },
}
