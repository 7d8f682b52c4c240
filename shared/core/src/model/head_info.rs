//! What the agent has learned about the head, the machine that the scheduler runs on.

use serde::{Deserialize, Serialize};

use super::Finding;

/// Facts about the head that seldom change. Each scheduler gives only some of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeadInfo {
    /// The version of Slurm's controller, such as `24.11.5`, of HTCondor, or of Ray, such as `2.61.0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The version of Python under Ray's head, such as `3.11.7`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_version: Option<String>,
    /// The name that Grid Engine's qmaster goes by, as in its file `act_qmaster`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The folder whose file system Slurm counts as a node's scratch disk: its `TmpFS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch_folder: Option<String>,
    /// What the checks of the scheduler's settings found. Only `doctor` shows these, since a
    /// cluster may well be working in spite of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Finding>,
}
