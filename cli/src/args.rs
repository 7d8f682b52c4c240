use std::path::PathBuf;

use clap::{Parser, Subcommand};
use headcount_core::units::{ClusterName, Duration};

/// Grows and shrinks a cluster of cloud machines to fit its job queue.
#[derive(Parser)]
#[command(
    name = "headcount",
    version,
    after_help = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 `doctor` found something to fix."
)]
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
    /// Write a first cluster file, and print the settings that its scheduler needs
    Init(InitArgs),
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
    Status {
        /// Keep it up to date, until Ctrl-C
        #[arg(long, short)]
        watch: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Say why a job waits, or why a node is there
    Why {
        /// A job's id, or a node's instance id, host name or address
        #[arg(value_name = "JOB-OR-NODE")]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show what a pass of `scale` would do now, and change nothing
    Plan {
        /// In place of the stored cluster file
        file: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Check the whole set-up, and name the fix for each thing that is wrong
    Doctor(Format),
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
    /// Replay a job log against a cluster file, offline: what it would cost, and how long jobs would wait
    Simulate(SimulateArgs),
    /// Print the cluster file's JSON Schema, for editors
    Schema,
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub(crate) struct InitArgs {
    /// The file to write, which must not exist yet, or - for standard output
    #[arg(default_value = "cluster.yaml")]
    pub(crate) file: PathBuf,
    /// Which scheduler the cluster has
    #[arg(long, value_parser = ["slurm", "gridengine", "ray", "clearml", "command"], default_value = "slurm")]
    pub(crate) scheduler: String,
    /// Carry over a Ray cluster.yaml, or a ClearML autoscaler's configuration
    #[arg(long, value_name = "FILE", conflicts_with = "scheduler")]
    pub(crate) from: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct SimulateArgs {
    /// The cluster file. Jobs go to its first pool's first queue
    pub(crate) file: PathBuf,
    /// A log in the Standard Workload Format, plain or gzipped, or the output of `sacct -P`
    #[arg(long)]
    pub(crate) trace: PathBuf,
    /// From a launch until the node takes jobs
    #[arg(long, default_value = "2m", value_name = "DURATION")]
    pub(crate) boot: Duration,
    /// Give every job its nodes to itself
    #[arg(long)]
    pub(crate) whole_nodes: bool,
    /// Compare values of a pool key, such as idle_timeout=1m,5m,15m
    #[arg(long, value_name = "KEY=VALUES")]
    pub(crate) sweep: Option<String>,
    /// Write a page with charts
    #[arg(long, value_name = "FILE.html")]
    pub(crate) report: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Subcommand)]
pub(crate) enum AgentCommand {
    /// Write a systemd unit that runs the agent with these options
    Install {
        /// Where the unit goes
        #[arg(long, default_value = "/etc/systemd/system", value_name = "FOLDER")]
        unit_dir: PathBuf,
    },
}

#[derive(clap::Args)]
pub(crate) struct AgentArgs {
    /// Let the cluster file name a program to run here (`scheduler: {kind: command}`)
    #[arg(long, global = true)]
    pub(crate) allow_command: bool,
    /// Log what headcount would do, and change nothing: for running beside the old scaler
    #[arg(long, global = true)]
    pub(crate) observe_only: bool,
    #[command(subcommand)]
    pub(crate) command: Option<AgentCommand>,
    /// The lock that keeps a second agent off this machine [default: /run/lock/headcount-NAME.lock]
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) lock_file: Option<PathBuf>,
}
