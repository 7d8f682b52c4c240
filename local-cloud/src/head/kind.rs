//! Lists the schedulers that the local head can run, and tells whether this computer can run one.

use std::path::PathBuf;

use tokio::process::Command;

use super::{clearml, command, gridengine, htcondor, profile::Profile, ray, slurm};
use crate::{output, tools};

/// A scheduler that the local head can run.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Kind {
    /// The real Slurm: 24.11, or that of the Debian suite in `HEADCOUNT_SLURM_SUITE`.
    Slurm,
    /// The oldest Slurm that headcount works with, 22.05.
    OldSlurm,
    /// The real Grid Engine.
    GridEngine,
    /// The real HTCondor, 23.9.
    HtCondor,
    /// The real Ray.
    Ray,
    /// ClearML's real worker, and a stand-in for its server.
    ClearMl,
    /// A toy scheduler, through the `command` protocol. It needs neither root nor packages.
    Command,
}

impl Kind {
    /// What is particular to this scheduler.
    pub(super) fn profile(self) -> &'static dyn Profile {
        match self {
            Self::Slurm => &slurm::Slurm::Current,
            Self::OldSlurm => &slurm::Slurm::Oldest,
            Self::GridEngine => &gridengine::GridEngine,
            Self::HtCondor => &htcondor::HtCondor,
            Self::Ray => &ray::Ray,
            Self::ClearMl => &clearml::ClearMl,
            Self::Command => &command::Toy,
        }
    }

    /// Whether it is Slurm, of any version.
    pub fn is_slurm(self) -> bool {
        matches!(self, Self::Slurm | Self::OldSlurm)
    }

    /// The folder of unpacked packages that the head and its nodes lay over their `/usr`.
    pub(crate) fn packages(self) -> Option<PathBuf> {
        self.profile().packages()
    }

    /// Returns what keeps the scheduler from running on this computer, if anything does.
    pub async fn obstacle(self) -> Option<String> {
        let profile = self.profile();
        let folder = self.packages().unwrap_or_else(tools);
        let mut programs = profile.programs().iter().map(|program| folder.join(program));
        if let Some(program) = programs.find(|program| !program.exists()) {
            return Some(format!("{} is not installed", program.display()));
        }
        // A scheduler with no script needs no machines, and so no namespaces.
        profile.script()?;
        let mut probe = Command::new("unshare");
        probe.args(["--net", "--pid", "--fork", "--mount-proc", "true"]);
        output(&mut probe).await.err().map(|_| "making namespaces needs root".to_owned())
    }

    /// A command for the head that succeeds once the agent has prepared the scheduler, if it would
    /// reject jobs until then.
    pub fn check_prepared(self) -> Option<&'static str> {
        self.profile().check_prepared()
    }

    /// The command by which a person on the head submits a script, less the script's path.
    pub fn submit_by_hand(self) -> &'static str {
        self.profile().submit_by_hand()
    }
}
