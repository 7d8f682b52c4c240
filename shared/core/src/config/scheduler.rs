use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Scheduler {
    Slurm {
        /// Where nodes reach slurmctld: `HOST` or `HOST:PORT`.
        address: String,
    },
    GridEngine(GridEngine),
    Command {
        command: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GridEngine {
    /// Where nodes reach qmaster.
    pub address: String,
    /// `SGE_ROOT`, on the head and on the nodes.
    #[serde(default = "debian_root")]
    pub root: String,
    #[serde(default = "default_cell")]
    pub cell: String,
}

fn debian_root() -> String {
    "/var/lib/gridengine".to_owned()
}

fn default_cell() -> String {
    "default".to_owned()
}
