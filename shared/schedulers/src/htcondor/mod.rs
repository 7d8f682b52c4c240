//! The adapter for HTCondor, through its command-line tools.
//!
//! How a host comes and goes:
//!
//! - **It joins** closed, since its `START` expression needs the attribute `HeadcountOpen`. The agent
//!   sets that in the node's ad.
//! - **It is closed** by clearing the attribute. The node itself then refuses every new job, even on
//!   a claim that a schedd already holds.
//! - **It leaves** once the node has itself said that it is closed and runs nothing. If its machine
//!   has died, its jobs are requeued instead. Either way, its ads are then removed.
//!
//! HTCondor's terms:
//!
//! - An *ad* is a set of named expressions that describes a job, a slot or a daemon.
//! - The *collector* keeps the ads that daemons last sent it, so it lags behind them.
//! - A *schedd* holds one queue of jobs, and a pool may have many. A job's id is `CLUSTER.PROC`.
//! - A *startd* offers a machine as *slots*. A *partitionable* slot gives each job a part of itself,
//!   which is a *dynamic* slot.
//! - The *negotiator* gives a schedd a *claim* on a slot, in which that can run one job after another.

mod ad;
mod demand;
mod eviction;
mod limits;
mod listing;
mod machine_ad;
mod matching;
mod members;
mod queue;
mod running;
mod settings;
mod shape;
mod slots;

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use headcount_core::{
    config,
    cost::Balances,
    model::{HeadInfo, JobPart},
    ports::{Failures, Member, PoolShapes, Scheduler, Unknown, Verb, VerbError, View},
    units::{ClusterName, NodeId},
};

use self::{ad::Names, demand::Asked, slots::NodeNames};
use crate::{
    deferrals::KnownBalances,
    shell::Shell,
    support::{all_failed, lock},
    waiting::WaitingJobs,
};

/// The adapter for `scheduler: {kind: htcondor}`.
pub(crate) struct HtCondor {
    shell: Shell,
    names: NodeNames,
    /// The block's `domain`.
    domain: Option<String>,
    /// The pools, as the agent last noted them.
    pools: Mutex<Vec<PoolShapes>>,
    balances: Mutex<KnownBalances>,
    /// The attributes that jobs and slots have been seen to refer to, which listings must have.
    referenced: Mutex<Names>,
    verdicts: Mutex<matching::Cache>,
    /// A member has none if it was open or busy when last asked, or has since been opened or closed.
    proofs: Mutex<BTreeMap<NodeId, members::Proof>>,
}

impl HtCondor {
    /// Makes the adapter without contacting the pool, which the tools find by the head's own settings.
    pub(crate) fn new(settings: &config::HtCondor, cluster: &ClusterName, shell: Shell) -> Self {
        Self {
            shell,
            names: NodeNames::new(cluster),
            domain: settings.domain.clone(),
            pools: Mutex::default(),
            balances: Mutex::default(),
            referenced: Mutex::default(),
            verdicts: Mutex::default(),
            proofs: Mutex::default(),
        }
    }

    /// Returns the hosts' half of a view, and the waiting jobs.
    async fn read(
        &self,
        members: &[Member],
        asked: Asked<'_>,
    ) -> Result<(View, WaitingJobs), Unknown> {
        let listing = self.list().await?;
        let mut view = slots::view(&listing, members);
        running::add(&mut view, &listing, &self.names);
        let jobs = self.waiting_jobs(&listing, &mut view, asked).await?;
        Ok((view, jobs))
    }
}

#[async_trait]
impl Scheduler for HtCondor {
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown> {
        let (mut view, jobs) = self.read(members, Asked::default()).await?;
        self.list_unproved(&mut view, members);
        Ok(jobs.into_view(view))
    }

    async fn look_up_job(&self, id: &str, members: &[Member]) -> Result<Vec<JobPart>, Unknown> {
        Ok(self.read(members, Asked::parse(id)).await?.1.into_asked_parts())
    }

    async fn work_on(&self, member: &Member) -> Result<Vec<String>, Unknown> {
        let mut view = View::default();
        running::add(&mut view, &self.list().await?, &self.names);
        let there =
            view.running.iter().filter(|job| job.hosts.iter().any(|(id, _)| *id == member.id));
        Ok(there.filter(|job| !job.id.is_empty()).map(|job| format!("job {}", job.id)).collect())
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError> {
        self.apply_verb(verb, members).await.unwrap_or_else(|error| all_failed(members, Err(error)))
    }

    fn names_hosts_by_address(&self) -> bool {
        false
    }

    fn note_balances(&self, balances: Balances) {
        *lock(&self.balances) = Some(balances.into());
    }

    fn note_pools(&self, pools: &[PoolShapes]) {
        *lock(&self.pools) = pools.to_vec();
    }

    async fn describe_head(&self, _pools: &[PoolShapes]) -> Result<HeadInfo, Unknown> {
        self.check_settings().await
    }
}
