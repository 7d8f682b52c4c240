//! The adapter for Slurm 22.05 and later, through the commands `scontrol` and `squeue`.
//!
//! How a host comes and goes:
//!
//! - **It joins** by itself. Its boot script starts `slurmd`, which registers with Slurm's
//!   controller as a *dynamic node*: one that is not listed in `slurm.conf`. It registers
//!   *drained*, which is Slurm's word for taking no new jobs, and the agent opens it by resuming
//!   it.
//! - **It is closed** by draining it again. Its running jobs carry on.
//! - **It leaves** when the agent deletes it, which Slurm refuses while a job runs there. If its
//!   machine has died, it is first set *down*, which makes Slurm requeue its jobs.
//!
//! Slurm calls a host a node, and calls a queue a *partition*. A *feature* is a label on a node
//! that jobs can ask for. Our nodes are named by their instance ids, so a reused address or host
//! name can never be mistaken for an earlier machine.

mod budgets;
mod conf;
mod constraint;
mod deadlines;
mod gres;
mod hostlist;
mod hosts_file;
mod jobs;
mod limits;
mod members;
mod nodes;
mod placeholders;
mod policy;
mod reservations;
mod running;
mod scontrol;
mod scratch;
mod settings;
mod shape;
mod squeue;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use headcount_core::{
    cost::Balances,
    model::{HeadInfo, JobPart},
    ports::{
        Failures, FleetNews, Member, PoolShapes, RemovalStyle, Scheduler, Unknown, Verb, VerbError,
        View,
    },
    units::{ClusterName, Duration, NodeId},
};
use jiff::Timestamp;

use self::{conf::Conf, jobs::Restraints, policy::Policy, settings::Site, shape::Cluster};
use crate::{
    asked_job::AskedJob,
    deferrals::{Deferrals, KnownBalances},
    shell::Shell,
    support::{all_failed, lock, plain_word},
    waiting::WaitingJobs,
};

/// The adapter for `scheduler: {kind: slurm}`.
pub(crate) struct Slurm {
    shell: Shell,
    /// The feature `headcount-CLUSTER`, which marks a node as ours. No other node is ever changed.
    cluster_feature: String,
    /// It is `None` until Slurm is asked.
    policy: Mutex<Option<Arc<Policy>>>,
    pools: Mutex<Arc<[PoolShapes]>>,
    balances: Mutex<KnownBalances>,
    /// What the last view called for, until it has been done.
    deferrals: Mutex<Deferrals>,
    /// Held from the listing of the nodes until `/etc/hosts` has been written from it.
    hosts_file_edits: tokio::sync::Mutex<()>,
}

impl Slurm {
    /// Makes the adapter without contacting Slurm.
    pub(crate) fn new(cluster: &ClusterName, shell: Shell) -> Self {
        // By default Slurm cuts an array's list of tasks off at 64 characters, and prints times in
        // the local time zone. These ask for the whole list, and for seconds since the epoch.
        let shell = shell.with("SLURM_BITSTR_LEN", "0").with("SLURM_TIME_FORMAT", "%s");
        Self {
            shell,
            cluster_feature: cluster.qualified(),
            policy: Mutex::default(),
            pools: Mutex::default(),
            balances: Mutex::default(),
            deferrals: Mutex::default(),
            hosts_file_edits: tokio::sync::Mutex::default(),
        }
    }

    /// Returns a view of the nodes alone, and the jobs of all users, sorted.
    async fn read(
        &self,
        members: &[Member],
        asked: AskedJob<'_>,
    ) -> Result<(View, WaitingJobs), Unknown> {
        let policy = self.policy(false).await?;
        let nodes = self.list_nodes("--details").await?;
        let cpus_in_use = nodes.iter().map(|it| (it.name.clone(), it.used.cpus.floor())).collect();
        let mut view = nodes::view(nodes, &self.cluster_feature, members);
        // Jobs are read after nodes, so that one that starts in between is not counted twice.
        // `-S -p,i` sorts them by falling priority and then by id.
        let listing = self
            .shell
            .run(&["squeue", "--all", "-h", "-S", "-p,i", "-O", &squeue::format()])
            .await?;
        for name in jobs::nodes_of_suspended(&listing) {
            view.hosts.entry(name.into()).and_modify(|host| host.busy = true);
        }
        for name in jobs::nodes_asked_for(&listing) {
            view.hosts.entry(name.into()).and_modify(|host| host.is_asked_for = true);
        }
        view.running = running::jobs(&listing, cpus_in_use, policy.counts_memory);

        let now = Timestamp::now();
        let balances = lock(&self.balances).clone();
        if let Some(balances) = &balances {
            *lock(&self.deferrals) = budgets::find(&listing, balances, now);
        }
        let mut restraints = Restraints { balances, ..Restraints::default() };
        if jobs::wanting_nodes(&listing, now).next().is_some() {
            restraints.reservations = self.show("reservations").await?;
            if policy.enforces_limits {
                restraints.limits = self.show("assoc_mgr").await?;
            }
        }
        if jobs::wanting_nodes(&listing, now).any(|row| !row.licences.is_empty()) {
            restraints.licences = self.show("licenses").await?;
        }
        let others = view.other_hosts.iter().map(|host| host.name.as_str());
        let hosts = &view.hosts.keys().map(NodeId::as_str).chain(others).collect();
        let pools = lock(&self.pools).clone();
        let cluster = Cluster { policy: &policy, pools: &pools, hosts };
        let jobs = jobs::classify(&listing, &restraints, cluster, now, asked);
        Ok((view, jobs))
    }
}

#[async_trait]
impl Scheduler for Slurm {
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown> {
        let (hosts, jobs) = self.read(members, AskedJob::default()).await?;
        Ok(jobs.into_view(hosts))
    }

    async fn look_up_job(&self, id: &str, members: &[Member]) -> Result<Vec<JobPart>, Unknown> {
        // `26+1` is a component of the heterogeneous job 26.
        let id = id.split_once('+').map_or(id, |(job, _)| job);
        Ok(self.read(members, AskedJob::parse(id, '_')).await?.1.into_asked_parts())
    }

    async fn work_on(&self, member: &Member) -> Result<Vec<String>, Unknown> {
        let node = format!("--nodelist={}", member.id);
        let jobs = self.shell.run(&["squeue", "--all", "-h", &node, "-o", "job %i of %u"]).await?;
        Ok(jobs.lines().map(str::to_owned).collect())
    }

    fn note_balances(&self, balances: Balances) {
        *lock(&self.balances) = Some(balances.into());
    }

    fn note_pools(&self, pools: &[PoolShapes]) {
        *lock(&self.pools) = pools.into();
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError> {
        all_failed(members, self.apply_verb(verb, members).await)
    }

    /// A removed node must stay absent for ten seconds. A controller that crashes before it has
    /// saved its state comes back with the node, open, and may start a job there.
    fn manner(&self) -> RemovalStyle {
        RemovalStyle::ClosesFirst { proof_time: Duration::seconds(10) }
    }

    async fn tend(&self, news: &FleetNews) -> Result<(), Unknown> {
        self.set_deadlines(&news.reserved).await.and(self.apply_deferrals().await)
    }

    async fn prepare(&self, pools: &[PoolShapes]) -> Result<(), Unknown> {
        // The admin may have changed `slurm.conf` since we last asked.
        self.policy(true).await?;
        self.sync_hosts_file(&[]).await;
        self.sync_placeholders(pools).await
    }

    async fn describe_head(&self, pools: &[PoolShapes]) -> Result<HeadInfo, Unknown> {
        let [conf, partitions] = self.settings().await?;
        let (conf, partitions) = (&Conf::of_cluster(&conf), &Conf::of_partitions(&partitions));
        // Output that isn't the settings must not pass for settings that are all missing.
        let version = conf.version().and_then(plain_word);
        let version = version.ok_or_else(|| Unknown("scontrol printed no version".into()))?;
        let nodes = self.list_nodes("--future").await?;
        let others = nodes.iter().filter(|node| !node.has_feature(&self.cluster_feature));
        let mut settings =
            Site { conf, partitions, pools, other_nodes: others.count() as u64 }.check();
        settings.extend(self.check_hosts_file().await);
        let scratch_folder = conf.get("TmpFS").map(str::to_owned);
        Ok(HeadInfo { version: Some(version), scratch_folder, settings, ..HeadInfo::default() })
    }
}
