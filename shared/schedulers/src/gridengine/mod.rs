//! The adapter for Grid Engine 8.1, through the commands `qconf`, `qhost` and `qstat`.
//!
//! How a host comes and goes:
//!
//! - **It joins** when the agent defines it and adds it to its pool's host group. Its boot script
//!   waits for that definition before it starts the daemon that runs jobs, `sge_execd`.
//! - **It is closed** by putting a calendar that is always off on each of its queue instances. Its
//!   running jobs carry on, and taking the calendar away reopens it.
//! - **It leaves** when it holds no job: the agent stops its daemon, takes it out of the group and
//!   deletes it. If its machine has died, its jobs are first rerun or deleted.
//!
//! Grid Engine's terms:
//!
//! - *qmaster* is the daemon on the head. A *cell* is one cluster's folder of settings.
//! - A *host group* is a named list of hosts, such as `@gpu`. A queue lists the groups that serve
//!   it.
//! - A *queue instance*, written `QUEUE@HOST`, is one queue's share of one host. It has *slots*,
//!   which we count as CPUs.
//! - A *calendar* is a timetable that says when a queue instance takes jobs.
//! - A *complex* is a named attribute that hosts offer and jobs ask for, such as `gpu`.
//! - A *resource quota* limits what users, projects, queues or hosts may have in use.
//! - A *parallel environment* says how a job with several slots may be spread over hosts.
//!
//! A host is named after its address, because qmaster remembers that pairing for ten minutes and
//! would turn away a reused address under a new name. The instance id is the value of a complex on
//! the host, and having that complex is what marks a host as ours.

mod access;
mod admission;
mod begin_times;
mod budgets;
mod complexes;
mod deadlines;
mod groups;
mod hosts;
mod jobs;
mod layout;
mod limits;
mod lookups;
mod matching;
mod members;
mod objects;
mod pattern;
mod placeholders;
mod qconf;
mod qstat;
mod quotas;
mod removal;
mod resolve;
mod running;
mod settings;
mod setup;
mod shape;
mod words;
mod xml;

use async_trait::async_trait;
use headcount_core::{
    config,
    cost::Balances,
    model::{HeadInfo, JobPart},
    ports::{Failures, FleetNews, Member, PoolShapes, Scheduler, Unknown, Verb, VerbError, View},
    units::ClusterName,
};
use tokio::sync::Mutex;

use crate::{
    asked_job::AskedJob,
    deferrals::{Deferrals, KnownBalances},
    shell::Shell,
    support::{all_failed, lock, plain_word},
};

/// The adapter for `scheduler: {kind: gridengine}`.
pub(crate) struct GridEngine {
    shell: Shell,
    /// What our host groups' names start with: `@headcount-CLUSTER`.
    group_prefix: String,
    /// The name of the complex that holds a host's instance id. A host without it is never changed.
    id_complex: String,
    /// The cell's `common` folder, which nodes may mount.
    common_folder: String,
    /// The pools, as the agent last noted them.
    pools: std::sync::Mutex<Vec<PoolShapes>>,
    balances: std::sync::Mutex<KnownBalances>,
    /// What the last view called for, until it has been done.
    deferrals: std::sync::Mutex<Deferrals>,
    begin_times: std::sync::Mutex<begin_times::KnownBeginTimes>,
    /// Held by each command that changes a queue. Reopening a host reads the whole queue and
    /// writes it back, so it would undo a close of another host that came in between.
    queue_edits: Mutex<()>,
    /// Held while the table of complexes is read and written back.
    complex_edits: Mutex<()>,
    /// Held while the jobs of dead hosts are listed and rerun.
    reruns: Mutex<()>,
}

impl GridEngine {
    /// Makes the adapter without contacting qmaster.
    pub(crate) fn new(settings: &config::GridEngine, cluster: &ClusterName, shell: Shell) -> Self {
        // Without `SGE_SINGLE_LINE`, `qconf` wraps long values over several lines.
        let shell = shell
            .with("SGE_ROOT", &settings.root)
            .with("SGE_CELL", &settings.cell)
            .with("SGE_SINGLE_LINE", "1");
        let name = cluster.qualified();
        Self {
            shell,
            group_prefix: format!("@{name}"),
            id_complex: name.replace('-', "_"),
            common_folder: format!("{}/{}/common", settings.root, settings.cell),
            pools: std::sync::Mutex::default(),
            balances: std::sync::Mutex::default(),
            deferrals: std::sync::Mutex::default(),
            begin_times: std::sync::Mutex::default(),
            queue_edits: Mutex::default(),
            complex_edits: Mutex::default(),
            reruns: Mutex::default(),
        }
    }

    /// The path of a file in the cell's `common` folder.
    fn cell_file(&self, name: &str) -> String {
        format!("{}/{name}", self.common_folder)
    }
}

#[async_trait]
impl Scheduler for GridEngine {
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown> {
        let (complexes, mut hosts, listing) = self.list_all().await?;
        let running = running::jobs(&listing.started, &complexes, &hosts);
        let asked_for = hosts.named_by(&listing.waiting);
        let jobs = self.waiting_jobs(listing, &complexes, &hosts, AskedJob::default()).await?;
        self.explain_errors(&mut hosts).await;
        let mut view = View { running, ..hosts.view(&complexes, members) };
        for id in asked_for {
            view.hosts.entry(id).and_modify(|host| host.is_asked_for = true);
        }
        Ok(jobs.into_view(view))
    }

    async fn look_up_job(&self, id: &str, _members: &[Member]) -> Result<Vec<JobPart>, Unknown> {
        let (complexes, hosts, listing) = self.list_all().await?;
        let asked = AskedJob::parse(id, '.');
        let jobs = self.waiting_jobs(listing, &complexes, &hosts, asked).await?;
        Ok(jobs.into_asked_parts())
    }

    async fn work_on(&self, member: &Member) -> Result<Vec<String>, Unknown> {
        let hosts = self.list_hosts(&self.complexes().await?).await?;
        let own = hosts.of(std::slice::from_ref(member));
        let jobs = own.iter().flat_map(|host| host.jobs_that(true).chain(host.jobs_that(false)));
        Ok(jobs.map(|id| format!("job {id}")).collect())
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError> {
        self.apply_verb(verb, members).await.unwrap_or_else(|error| all_failed(members, Err(error)))
    }

    fn note_balances(&self, balances: Balances) {
        *lock(&self.balances) = Some(balances.into());
    }

    fn note_pools(&self, pools: &[PoolShapes]) {
        *lock(&self.pools) = pools.to_vec();
    }

    async fn tend(&self, news: &FleetNews) -> Result<(), Unknown> {
        self.count_down(&news.reserved).await.and(self.apply_deferrals().await)
    }

    async fn prepare(&self, pools: &[PoolShapes]) -> Result<(), Unknown> {
        self.set_up(pools).await
    }

    async fn describe_head(&self, _pools: &[PoolShapes]) -> Result<HeadInfo, Unknown> {
        let hostname = plain_word(&self.shell.run(&["cat", &self.cell_file("act_qmaster")]).await?);
        let mut settings = settings::check(&self.qconf(&["-ssconf"]).await?);
        // A cell need not have this file.
        let file = self.cell_file("sge_request");
        let defaults = self.shell.run_allowing(&["cat", &file], 1).await?;
        settings.extend(settings::check_defaults(&defaults, &file));
        Ok(HeadInfo { hostname, settings, ..HeadInfo::default() })
    }
}
