//! Scaling kills no job, even one that is submitted in the middle of a node's removal.
//!
//! The moments that matter last milliseconds, so no timing would hit them. Here the agent runs in
//! the test's process, and is frozen at a chosen step while a job is submitted to the real
//! scheduler.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use headcount_core::{
    agent::Agent,
    config::Config,
    cost::Balances,
    model::{Heartbeat, State},
    ports::{
        Failures, FleetNews, Member, PoolShapes, RemovalStyle, Scheduler, Unknown, Verb, VerbError,
        View,
    },
    table::Table,
};
use headcount_local_cloud::{Cluster, Job, Kind};
use headcount_store::SystemClock;
use tokio::sync::watch;

use crate::on;

const POOLS: &str = "cpu: {max_nodes: 1, idle_timeout: 0s}";
/// The toy scheduler's jobs outlive their hosts, so this also ends when the test does.
const JOB: &str =
    r#"echo >>started; while [ ! -e go ] && [ -e "$0" ]; do sleep 0.2; done; echo >>finished"#;
/// More views than any scheduler's removal takes, Slurm's ten seconds of proof included.
const VIEWS_TO_REMOVE: usize = 20;

/// A step of a removal.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Before(Verb),
    After(Verb),
}

#[derive(Default)]
struct Progress {
    /// Where to freeze the agent next.
    trap: Option<Moment>,
    is_frozen: bool,
    /// How the call that met the trap ended, once it has.
    outcome: Option<Failures<VerbError>>,
    /// How many views the agent has taken since then.
    views: usize,
}

/// A real adapter, whose calls all stand still from a chosen moment until the test lets them go.
struct Freezer {
    real: Box<dyn Scheduler>,
    progress: watch::Sender<Progress>,
}

impl Freezer {
    async fn thawed(&self) {
        self.progress.subscribe().wait_for(|it| !it.is_frozen).await.map(drop).unwrap();
    }

    /// Freezes if this is the chosen moment, and returns whether it was.
    async fn reach(&self, moment: Moment) -> bool {
        let is_trap = self.progress.send_if_modified(|it| {
            let is_trap = it.trap.take_if(|trap| *trap == moment).is_some();
            it.is_frozen |= is_trap;
            is_trap
        });
        self.thawed().await;
        is_trap
    }
}

#[async_trait]
impl Scheduler for Freezer {
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown> {
        let view = self.real.observe(members).await?;
        self.thawed().await;
        self.progress.send_modify(|it| it.views += usize::from(it.outcome.is_some()));
        Ok(view)
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError> {
        let before = self.reach(Moment::Before(verb)).await;
        let failures = self.real.apply(verb, members).await;
        let after = failures.is_empty() && self.reach(Moment::After(verb)).await;
        if before || after {
            self.progress.send_modify(|it| it.outcome = Some(failures.clone()));
        }
        failures
    }

    fn manner(&self) -> RemovalStyle {
        self.real.manner()
    }

    fn names_hosts_by_address(&self) -> bool {
        self.real.names_hosts_by_address()
    }

    fn close_may_end_jobs(&self) -> bool {
        self.real.close_may_end_jobs()
    }

    async fn tend(&self, news: &FleetNews) -> Result<(), Unknown> {
        self.thawed().await;
        self.real.tend(news).await
    }

    fn note_balances(&self, balances: Balances) {
        self.real.note_balances(balances);
    }

    fn note_pools(&self, pools: &[PoolShapes]) {
        self.real.note_pools(pools);
    }

    async fn prepare(&self, pools: &[PoolShapes]) -> Result<(), Unknown> {
        self.real.prepare(pools).await
    }
}

on!(a_drain_raced_against_submissions_loses_no_job: slurm = Slurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, command = Command, htcondor = HtCondor);
async fn a_drain_raced_against_submissions_loses_no_job(kind: Kind) -> Result<()> {
    let mut cluster = Cluster::start(kind, POOLS).await?;
    // Our agent takes over at once only under the name of the one that it replaces.
    let heartbeat = async || Table(&cluster.store).only::<Heartbeat>().await.ok().flatten();
    cluster.until("a heartbeat", async || heartbeat().await.is_some()).await?;
    let name = heartbeat().await.context("there is no heartbeat")?.agent.clone();
    cluster.kill_agent();

    let config = Config::parse("cluster.yaml", cluster.head.cluster_file(POOLS).as_bytes())?;
    let settings = cluster.head.seen_from_outside(config.scheduler.clone()).await?;
    let real = headcount_schedulers::connect(&settings, &config.cluster, cluster.head.shell())?;
    let freezer = Freezer { real, progress: watch::Sender::new(Progress::default()) };
    let agent = Agent::new(name, &config, &cluster.store, &freezer, &SystemClock);
    let races = async {
        job_wins(&cluster, &freezer).await?;
        removal_wins(&cluster, &freezer).await
    };
    tokio::select! {
        exit = agent.run() => bail!("the agent stopped: {exit}"),
        result = races => result,
    }
}

/// The agent has seen the host idle, and a job starts there before its first verb arrives.
async fn job_wins(cluster: &Cluster, freezer: &Freezer) -> Result<()> {
    let closes_first = freezer.manner() != RemovalStyle::LeavesAtOnce;
    let first_verb = if closes_first { Verb::Close } else { Verb::Remove };
    submit_at(Moment::Before(first_verb), cluster, freezer).await?;
    cluster.until_lines("started", 1).await?;
    assert_eq!(cluster.launched(), 1, "the job is not on the node that was to go");

    let failures = thaw_and_finish(cluster, freezer).await?;
    let refusal = (cluster.head.kind == Kind::Ray).then_some(VerbError::Refused);
    assert_eq!(failures.into_values().next(), refusal);
    assert_eq!(cluster.launched(), 1);
    Ok(())
}

/// The host has been removed, and a job arrives while its machine still runs.
async fn removal_wins(cluster: &Cluster, freezer: &Freezer) -> Result<()> {
    submit_at(Moment::After(Verb::Remove), cluster, freezer).await?;
    thaw_and_finish(cluster, freezer).await?;
    // A ClearML worker may take one last task. Elsewhere the job needs a machine of its own.
    assert!(cluster.launched() == 3 || cluster.head.kind == Kind::ClearMl);
    Ok(())
}

/// Gets a node, and submits the job once its removal has come to `moment`.
async fn submit_at(moment: Moment, cluster: &Cluster, freezer: &Freezer) -> Result<()> {
    cluster.head.run("rm -f go started finished").await?;
    freezer.progress.send_replace(Progress { trap: Some(moment), ..Progress::default() });
    cluster.head.submit(Job::new("true")).await?;
    cluster.until(&format!("{moment:?}"), async || freezer.progress.borrow().is_frozen).await?;
    cluster.head.submit(Job::new(JOB)).await?;
    assert_eq!(cluster.in_state(State::Running).len(), 1, "there is no machine to race for");
    Ok(())
}

/// Lets the removal go on, and keeps the job running for longer than that takes. The job must run
/// once, to its end. Returns the failures of the call that was frozen.
async fn thaw_and_finish(cluster: &Cluster, freezer: &Freezer) -> Result<Failures<VerbError>> {
    freezer.progress.send_modify(|it| it.is_frozen = false);
    cluster.until_lines("started", 1).await?;
    let views = || freezer.progress.borrow().views;
    let enough = views() + VIEWS_TO_REMOVE;
    cluster.until("the agent to go on", async || views() >= enough).await?;
    cluster.invoke("scale").await?;
    assert_eq!(cluster.in_state(State::Running).len(), 1, "the job's machine was ended");

    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 1).await?;
    cluster.until_empty().await?;
    assert_eq!(cluster.head.lines("started").len(), 1, "the job was killed and run again");
    let outcome = freezer.progress.borrow().outcome.clone();
    outcome.context("the frozen call never ended")
}
