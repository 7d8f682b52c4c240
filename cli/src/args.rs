use std::path::PathBuf;

use clap::{Parser, Subcommand};
use headcount_core::units::{ClusterName, Duration};

/// Grows and shrinks a cluster of cloud machines to fit its job queue.
#[derive(Parser)]
#[command(name = "headcount", version)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) target: Target,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which cluster")]
pub(crate) struct Target {
    /// The cluster's name, unless a cluster file gives it [env: HEADCOUNT_CLUSTER]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) cluster: Option<ClusterName>,
    /// The AWS region of its stack
    #[arg(long, global = true)]
    pub(crate) region: Option<String>,
    /// The AWS profile to take credentials from
    #[arg(long, global = true)]
    pub(crate) profile: Option<String>,
}

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Nodes {
    /// Instance ids, host names or addresses
    #[arg(required = true, value_name = "NODE")]
    pub(crate) names: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check a cluster file, offline
    Validate {
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Check a cluster file, show what it changes, and store it
    Apply {
        file: PathBuf,
        /// Don't ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Print the stored cluster file, with every default spelt out
    Config(Format),
    /// Run beside the scheduler, and keep it in step with the cloud
    Agent(AgentArgs),
    /// Show the pools, their cost, what waits, and any problem
    Status(Format),
    /// List the nodes
    Nodes {
        /// Also those that are gone, for the few minutes that they are kept
        #[arg(long, short)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show what happened, and why
    History {
        /// Only this instance id or pool
        subject: Option<String>,
        /// How far back to go; history is kept for 30 days
        #[arg(long, default_value = "24h", value_name = "DURATION")]
        since: Duration,
        #[command(flatten)]
        format: Format,
    },
    /// Let nodes finish their jobs, and then go
    Retire {
        #[command(flatten)]
        nodes: Nodes,
        /// Terminate them now, killing their jobs
        #[arg(long)]
        force: bool,
    },
    /// Keep nodes whatever happens
    Protect(Nodes),
    /// Let protected nodes be scaled again
    Unprotect(Nodes),
    /// Retire the whole fleet, and hold it at zero
    Stop {
        /// Return only when every node has gone
        #[arg(long)]
        wait: bool,
        /// Terminate the nodes now, killing their jobs
        #[arg(long)]
        force: bool,
    },
    /// Resume scaling after `stop`
    Start,
}

#[derive(clap::Args)]
pub(crate) struct AgentArgs {
    /// Let the cluster file name a program to run here (`scheduler: {kind: command}`)
    #[arg(long)]
    pub(crate) allow_command: bool,
    /// The lock that keeps a second agent off this machine [default: /run/lock/headcount-NAME.lock]
    #[arg(long, value_name = "PATH")]
    pub(crate) lock_file: Option<PathBuf>,
}
