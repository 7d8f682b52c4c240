//! The list of schedulers. This is the one file in this crate that names them all.
//!
//! Each scheduler's folder has its block of the cluster file, that block's checks, its advice for
//! `headcount init`, and its part of the boot script, in `install.sh` and `join.sh`. The code that
//! drives a scheduler is in the crate `headcount-schedulers`.

mod block;
mod clearml;
mod command;
mod gridengine;
pub mod htcondor;
pub mod ray;
pub mod slurm;
mod starter;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::block::FixedAtLaunch;
pub(super) use self::block::NodeSpec;
use self::block::SchedulerBlock;
pub use self::{
    clearml::{CLEARML_WORKERS, ClearMl},
    gridengine::GridEngine,
    htcondor::HtCondor,
    ray::container::Container,
    starter::Starter,
};

/// The `scheduler` block, whose `kind` says which keys it has.
// A new variant should hold a struct from its own folder, as `GridEngine` does. Those with fields
// here were released in that form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Scheduler {
    Slurm {
        /// Where nodes reach slurmctld, as `HOST` or `HOST:PORT`.
        address: String,
    },
    GridEngine(GridEngine),
    HtCondor(HtCondor),
    Ray {
        /// Where nodes reach the Ray head (its GCS), as `HOST`, or `HOST:PORT` if the port is not
        /// 6379.
        address: String,
    },
    ClearMl(ClearMl),
    Command {
        /// Your adapter program and its arguments. The agent runs it on the head.
        command: Vec<String>,
    },
}

impl Scheduler {
    /// What `headcount init` can write a first cluster file for.
    pub const STARTERS: &[Starter] = &[
        slurm::STARTER,
        gridengine::STARTER,
        htcondor::STARTER,
        ray::STARTER,
        clearml::STARTER,
        command::STARTER,
    ];

    /// The block, behind the trait that every scheduler implements.
    pub(super) fn block(&self) -> Box<dyn SchedulerBlock + '_> {
        match self {
            Self::Slurm { address } => Box::new(slurm::Slurm { address }),
            Self::GridEngine(block) => Box::new(block.clone()),
            Self::HtCondor(block) => Box::new(block.clone()),
            Self::Ray { address } => Box::new(ray::Ray { address }),
            Self::ClearMl(block) => Box::new(block.clone()),
            Self::Command { command } => Box::new(command::Command { command }),
        }
    }

    /// The scheduler's part of the boot script.
    pub(crate) fn join_script(&self) -> &'static str {
        self.block().join_script()
    }

    /// The variables that hold the secrets which a node needs to join.
    pub(crate) fn node_secrets(&self) -> &'static [&'static str] {
        self.block().node_secrets()
    }

    /// The part that installs the scheduler's daemon. It is empty if we don't know how.
    pub(crate) fn install_script(&self) -> &'static str {
        self.block().install_script()
    }

    /// Whether it takes or refuses a job by the size of hosts that stand in for the pools' nodes.
    pub(crate) fn has_placeholders(&self) -> bool {
        self.block().has_placeholders()
    }

    /// Which of the scheduler's settings a node keeps for life.
    pub(crate) fn fixed_at_launch(&self) -> FixedAtLaunch {
        self.block().fixed_at_launch()
    }
}
