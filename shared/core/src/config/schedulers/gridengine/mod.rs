//! Grid Engine in the cluster file and at boot.
//!
//! A node can't register itself. It waits until the agent has added its host to the scheduler's
//! master daemon, qmaster, and then starts its own daemon.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    block::{NodeSpec, SchedulerBlock, check_address},
    starter::Starter,
};
use crate::config::{
    boot_settings::python_function,
    checker::{Checker, USE_A_WORD, is_word},
};

/// What `headcount init` writes and advises for this scheduler.
pub(super) const STARTER: Starter = Starter {
    kind: "gridengine",
    keys: &[
        "address: 10.0.0.5          # the head, as nodes reach it",
        "root: /var/lib/gridengine  # SGE_ROOT",
    ],
    queue: Some("all.q"),
    secrets: &[],
    advice,
};

/// The `scheduler` block for Grid Engine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GridEngine {
    /// The name or address at which nodes reach qmaster.
    pub address: String,
    /// Your `SGE_ROOT`, which must be the same on the head and on the nodes.
    #[serde(default = "debian_root")]
    pub root: String,
    /// Your `SGE_CELL`.
    #[serde(default = "default_cell")]
    pub cell: String,
}

fn debian_root() -> String {
    "/var/lib/gridengine".to_owned()
}

fn default_cell() -> String {
    "default".to_owned()
}

impl SchedulerBlock for GridEngine {
    fn has_placeholders(&self) -> bool {
        true
    }

    fn check(&self, block: &mut Checker<'_>) {
        check_address(&self.address, &self.address, block);
        let cause = "`root` is not an absolute path";
        block.require(self.root.starts_with('/'), &["root"], cause, "write your $SGE_ROOT");
        block.require(is_word(&self.cell), &["cell"], "this is not a cell's name", USE_A_WORD);
    }

    fn join_script(&self) -> &'static str {
        concat!(
            include_str!("../hosts.sh"),
            python_function!("peers", "../peers.py"),
            include_str!("join.sh")
        )
    }

    fn install_script(&self) -> &'static str {
        include_str!("install.sh")
    }

    fn join_variables(&self, _: &NodeSpec<'_>) -> Vec<(&'static str, String)> {
        vec![
            ("HEADCOUNT_HEAD", self.address.clone()),
            ("SGE_ROOT", self.root.clone()),
            ("SGE_CELL", self.cell.clone()),
        ]
    }
}

fn advice(_: &str) -> String {
    "Run the agent as root on the qmaster's host; it adds what else it needs. For jobs to start soon
after their nodes, and to fill one node before the next, set these with `qconf -msconf`:

    schedule_interval 0:0:5
    flush_submit_sec  1
    load_formula      slots"
        .to_owned()
}
