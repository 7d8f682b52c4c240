//! The head of a local cluster: the machine that runs the scheduler, and where users submit jobs.
//!
//! [`Head`] starts the scheduler that a [`Kind`] names, and lets a test use it as a person would:
//! run commands, submit jobs and list hosts. What differs between schedulers is in a file for each,
//! and in a script for each under `machine/`.

mod clearml;
mod cluster_file;
mod command;
mod gridengine;
mod htcondor;
mod job;
mod kind;
mod profile;
mod ray;
mod slurm;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use headcount_core::{config::Scheduler, ports::Member, units::join};
use headcount_schedulers::Shell;
use tokio::process::Command;

pub(crate) use self::profile::HEAD_ADDRESS;
pub use self::{job::Job, kind::Kind};
use crate::{
    ClearMlServer, MiniStack, Principal, checkout, machine::Machine, network::Network, output,
    wait_for,
};

/// A running head. Dropping it ends its machine.
pub struct Head {
    /// The scheduler that it runs.
    pub kind: Kind,
    aws: Arc<MiniStack>,
    /// The toy scheduler has none, and its commands run on this computer.
    machine: Option<Machine>,
    /// The folder that holds the machine's own files.
    disk: PathBuf,
    /// The stand-in for ClearML's server. It is served only if that is the scheduler.
    pub clearml: ClearMlServer,
    /// The folder in which jobs run. Every machine sees it, as it would a shared file system.
    pub work: PathBuf,
}

impl Head {
    /// Starts a head with its files under `folder`, and returns once its scheduler answers.
    pub(crate) async fn start(kind: Kind, aws: Arc<MiniStack>, folder: &Path) -> Result<Self> {
        if let Some(obstacle) = kind.obstacle().await {
            bail!("{kind:?} can't run here: {obstacle}");
        }
        let (disk, work) = (folder.join("head"), folder.join("work"));
        fs::create_dir_all(&work)?;
        let mut head =
            Self { kind, aws, machine: None, disk, clearml: ClearMlServer::default(), work };
        if let Some(script) = kind.profile().script() {
            head.store_secrets().await?;
            head.machine = Some(head.boot(script).await?);
        }
        if let Some(check) = kind.profile().check_version()? {
            head.run(&check).await.context("the head runs another version than was meant")?;
        }
        Ok(head)
    }

    /// Puts the scheduler's secrets in SSM, from where nodes fetch them as they boot.
    async fn store_secrets(&self) -> Result<()> {
        for (name, value) in self.kind.profile().secrets() {
            let name = cluster_file::parameter(name);
            let put = ["ssm", "put-parameter", "--type", "SecureString"];
            self.aws.aws(&[put, ["--name", &name, "--value", value]].concat()).await?;
        }
        Ok(())
    }

    /// Makes the head's machine, and waits until `script` has set the scheduler up in it.
    async fn boot(&self, script: &str) -> Result<Machine> {
        let packages = self.kind.packages();
        let mut machine =
            Machine::power_on(&self.aws, &self.disk, "head", HEAD_ADDRESS, packages.as_deref())
                .await?;
        let secrets = self.kind.profile().secrets().iter();
        let secrets = join(secrets.map(|(name, value)| format!("{name}={value}")), " ");
        machine.boot(&format!("{secrets} start_head {script}")).await?;

        let is_ready = async || machine.root().join("run/ready").exists().then_some(());
        let console = || fs::read_to_string(self.disk.join("console")).unwrap_or_default();
        wait_for("the head", 120, is_ready).await.with_context(console)?;
        if self.kind == Kind::ClearMl {
            let listener = machine.listen(HEAD_ADDRESS, clearml::PORT)?;
            let server = axum::serve(listener, self.clearml.routes());
            machine.services.spawn(async { drop(server.await) });
        }
        Ok(machine)
    }

    /// Changes a cluster file's `scheduler:` block for an adapter that runs in the test's process.
    /// That is outside the machines' network, so the scheduler's port is relayed to our loopback.
    pub async fn seen_from_outside(&self, mut settings: Scheduler) -> Result<Scheduler> {
        let profile = self.kind.profile();
        if let (Some(port), Some(machine)) = (profile.api_port(), &self.machine) {
            profile.redirect(&mut settings, machine.expose(HEAD_ADDRESS, port).await?);
        }
        Ok(settings)
    }

    /// Returns a cluster file for this head. `pools` has a line for each pool, as
    /// `NAME: {SETTINGS}`. By default a pool launches `c5.xlarge`, which has four CPUs, on EC2.
    pub fn cluster_file(&self, pools: &str) -> String {
        cluster_file::render(self.kind.profile(), &self.disk, &self.work, pools)
    }

    /// Makes a command that runs `program` on the head, with the scheduler's variables set and only
    /// the agent's rights on AWS.
    pub fn command(&self, program: &str) -> Command {
        let mut command = match &self.machine {
            Some(machine) => machine.command(&self.aws, program),
            None => self.aws.command(program),
        };
        self.aws.run_as(Principal::Agent, &mut command);
        let profile = self.kind.profile();
        command.envs(profile.env(&self.disk)).envs(profile.secrets().iter().copied());
        command
    }

    /// Returns a shell through which an adapter in the test's process runs commands on the head.
    pub fn shell(&self) -> Shell {
        let shell = Shell::through(self.machine.as_ref().map(Machine::enter).unwrap_or_default());
        let secrets = self.kind.profile().secrets().iter();
        secrets.fold(shell, |shell, &(name, value)| shell.with(name, value))
    }

    /// The line of bash that goes before a script on the head. It enters the work folder, puts our
    /// programs on the path, and loads the functions of the scheduler's script in `machine/`.
    pub fn prelude(&self) -> Result<String> {
        let quote = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
        let work = quote(&self.work)?;
        let (programs, functions) = match self.machine {
            Some(_) => ("local-cloud/machine/bin", "; . /run/scheduler.sh"),
            None => ("infra/examples", ""),
        };
        let programs = quote(&checkout().join(programs))?;
        Ok(format!("cd {work} || exit; PATH={programs}:$PATH{functions}"))
    }

    /// Runs bash on the head, in the work folder, and returns its output. It stops at the first
    /// command that fails. With any scheduler but ClearML and the toy, the script can call `stop_scheduler`
    /// and `start_scheduler`.
    pub async fn run(&self, script: &str) -> Result<String> {
        let script = format!("{}\n{script}", self.prelude()?);
        output(self.command("bash").args(["-ec", &script])).await
    }

    /// Writes the job's script to the work folder, and submits it as a user would.
    pub async fn submit(&self, job: Job<'_>) -> Result<()> {
        let Some(submit) = self.kind.profile().submit(job) else { return Ok(()) };
        let (_, path) = tempfile::Builder::new().prefix("job-").tempfile_in(&self.work)?.keep()?;
        let work = self.work.display();
        fs::write(&path, format!("#!/bin/sh\nset -e\ncd '{work}'\n{}\n", job.script))?;
        self.run(&format!("{submit} '{}'", path.display())).await.map(drop)
    }

    /// Returns whether the agent has prepared the scheduler. Until then, it may reject jobs.
    pub async fn is_prepared(&self) -> bool {
        self.run(self.kind.check_prepared().unwrap_or("true")).await.is_ok()
    }

    /// Returns the names of the scheduler's hosts. It leaves out the placeholders, which the agent
    /// adds so that jobs are accepted at zero nodes.
    pub async fn hosts(&self) -> Result<Vec<String>> {
        let listing = self.run(self.kind.profile().list_hosts()).await?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// Closes a host to new jobs, as an admin would. Returns false if the scheduler can't do that.
    pub async fn hold(&self, member: &Member) -> Result<bool> {
        let Some(command) = self.kind.profile().hold(member) else { return Ok(false) };
        self.run(&command).await.map(|_| true)
    }

    /// Returns the lines of a file in the work folder, or none if it is missing. A test's jobs add
    /// lines to files to show how far they have got.
    pub fn lines(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.work.join(file)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// Returns whether the head is a machine. If so, it has a network for instances' machines to
    /// join.
    pub fn is_machine(&self) -> bool {
        self.machine.is_some()
    }

    /// The network that instances' machines join, if the head is a machine.
    pub(crate) fn network(&self) -> Option<Network> {
        Some(Network::of(self.machine.as_ref()?, self.aws.clone()))
    }
}
