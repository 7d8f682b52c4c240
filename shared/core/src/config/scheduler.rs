use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Scheduler {
    Slurm {
        /// Where nodes reach slurmctld: `HOST` or `HOST:PORT`.
        address: String,
    },
    GridEngine(GridEngine),
    Ray {
        /// The head's GCS: `HOST`, or `HOST:PORT` if the port is not 6379.
        address: String,
    },
    ClearMl(ClearMl),
    Command {
        /// The program and its arguments.
        command: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GridEngine {
    /// Where nodes reach qmaster.
    pub address: String,
    /// `SGE_ROOT`, on the head and on the nodes.
    #[serde(default = "debian_root")]
    pub root: String,
    /// `SGE_CELL`.
    #[serde(default = "default_cell")]
    pub cell: String,
}

fn debian_root() -> String {
    "/var/lib/gridengine".to_owned()
}

fn default_cell() -> String {
    "default".to_owned()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearMl {
    /// The API server's URL.
    pub address: String,
    /// The web server's URL, for links in tasks' output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_address: Option<String>,
    /// The file server's URL, where tasks put their artifacts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_address: Option<String>,
}

/// Ray's `address`, with its port.
pub fn ray_address(address: &str) -> String {
    if address.contains(':') { address.to_owned() } else { format!("{address}:6379") }
}
