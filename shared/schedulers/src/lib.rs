//! The schedulers that the agent can drive, each through its own commands.

mod budget;
mod command;
mod gridengine;
mod run;
mod slurm;

use headcount_core::{
    config,
    ports::{Failures, Member, Scheduler, Unknown},
    units::ClusterName,
};

pub use crate::run::Shell;

pub fn connect(
    settings: &config::Scheduler,
    cluster: &ClusterName,
    shell: Shell,
) -> Box<dyn Scheduler> {
    match settings {
        config::Scheduler::Slurm { .. } => Box::new(slurm::Slurm::new(cluster, shell)),
        config::Scheduler::GridEngine(engine) => {
            Box::new(gridengine::GridEngine::new(engine, cluster, shell))
        }
        config::Scheduler::Command { command } => Box::new(command::Command::new(command, shell)),
    }
}

/// For a batch whose command doesn't say which of its nodes it failed for.
fn all_failed(members: &[Member], result: Result<(), Unknown>) -> Failures {
    let Err(error) = result else { return Failures::new() };
    members.iter().map(|member| (member.id.clone(), error.clone())).collect()
}

/// The cloud and the scheduler may each add a domain of their own.
fn short(hostname: &str) -> &str {
    hostname.split('.').next().unwrap_or(hostname)
}
