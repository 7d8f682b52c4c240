//! The adapters between the agent and each batch scheduler.
//!
//! A batch scheduler keeps a queue of jobs and decides which host runs each. An adapter implements
//! the [`Scheduler`] trait for one of them, through that scheduler's own commands or API. It
//! reports the hosts and the waiting jobs, and it opens, closes and removes hosts when the agent
//! asks. [`connect`] takes the `scheduler` block of the cluster file and returns the matching
//! adapter.

mod asked_job;
mod bad_rows;
mod blocks;
mod clearml;
mod command;
mod deferrals;
mod gridengine;
mod htcondor;
mod ray;
mod shell;
mod slurm;
mod support;
mod task_list;
mod waiting;

use headcount_core::{
    config,
    ports::{Scheduler, Unknown},
    units::ClusterName,
};

pub use crate::shell::Shell;

/// Builds the adapter for the scheduler that `settings` names.
///
/// It does not contact the scheduler, so it succeeds while that is down. It fails if credentials
/// are missing or malformed, or if an address can't be parsed.
pub fn connect(
    settings: &config::Scheduler,
    cluster: &ClusterName,
    shell: Shell,
) -> Result<Box<dyn Scheduler>, Unknown> {
    Ok(match settings {
        config::Scheduler::Slurm { .. } => Box::new(slurm::Slurm::new(cluster, shell)),
        config::Scheduler::GridEngine(engine) => {
            Box::new(gridengine::GridEngine::new(engine, cluster, shell))
        }
        config::Scheduler::HtCondor(pool) => {
            Box::new(htcondor::HtCondor::new(pool, cluster, shell))
        }
        config::Scheduler::Ray { address } => Box::new(ray::Ray::new(address, cluster, &shell)?),
        config::Scheduler::ClearMl(server) => {
            Box::new(clearml::ClearMl::new(server, cluster, &shell)?)
        }
        config::Scheduler::Command { command } => Box::new(command::Command::new(command, shell)),
    })
}
