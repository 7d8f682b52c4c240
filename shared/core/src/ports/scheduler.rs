//! The port to a scheduler: the program, such as Slurm, that queues jobs and starts them on hosts.
//!
//! Only the agent uses it, from the *head*, the machine that the scheduler runs on. It passes our
//! nodes as [`Member`]s, and either reads a [`View`] or applies one of four [`Verb`]s to their
//! hosts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;

use super::{Failures, Unknown};
use crate::{
    config::Config,
    cost::Balances,
    model::{
        Event, HeadInfo, Host, Job, JobPart, JobState, Membership, Node, OfferGroup, OtherHost,
        Reservation, RunningJob, State,
    },
    units::{Duration, InstanceType, NodeId, PoolId, ReservationId, Resources, display_as_stored},
};

/// What a scheduler's adapter is told about one node. Its serde form is part of the `command`
/// protocol.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Member {
    /// The node's instance id.
    #[serde(rename = "instance_id")]
    pub id: NodeId,
    /// Its pool, or `None` for a [stray](Self::stray).
    pub pool: Option<PoolId>,
    /// The machine's private host name, once it has one.
    pub hostname: Option<String>,
    /// The machine's private address, once it has one.
    pub address: Option<IpAddr>,
    /// The machine's advertised resources, or empty while they are unknown.
    pub size: Resources,
    /// The features that its pool gives its hosts, which jobs can ask for.
    pub features: Vec<String>,
    /// The features that it has by its machine: its instance type and its capacity type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machine_features: Vec<String>,
    /// The reservation that its machine is in.
    #[serde(skip)]
    pub reservation: Option<ReservationId>,
    /// Whether its host has been open and healthy in this boot.
    #[serde(skip)]
    pub joined: bool,
    /// When the cloud takes its machine back, if it has warned that it will.
    #[serde(skip)]
    pub reclaimed_at: Option<Timestamp>,
    /// Whether its node must go once its jobs have ended, so that the planner counts it as no room.
    #[serde(skip)]
    pub is_draining: bool,
    /// Whether its host is being removed, and has yet to be proved gone.
    #[serde(skip)]
    pub is_leaving: bool,
    /// Whether its machine can never run again, as a stopped one can.
    #[serde(skip)]
    pub is_deleted: bool,
}

impl Member {
    /// The member for a stray: a host that is marked as ours but has no node. Only its id is known.
    pub fn stray(id: NodeId) -> Self {
        let size = Resources::default();
        Self {
            id,
            pool: None,
            hostname: None,
            address: None,
            size,
            features: vec![],
            machine_features: vec![],
            reservation: None,
            joined: false,
            reclaimed_at: None,
            is_draining: false,
            is_leaving: false,
            is_deleted: false,
        }
    }

    /// The member for a node. If its pool has been removed, it has no features.
    pub(crate) fn of(node: &Node, config: &Config) -> Self {
        let pool = config.pools.get(&node.machine.pool);
        Self {
            id: node.id().clone(),
            pool: Some(node.machine.pool.clone()),
            hostname: node.machine.hostname.clone(),
            address: node.machine.address,
            size: node.size.clone(),
            features: pool.map(|pool| pool.features.clone()).unwrap_or_default(),
            machine_features: config
                .machine_features(&node.machine.offer)
                .map(str::to_owned)
                .collect(),
            reservation: node.machine.offer.reservation.clone(),
            joined: node.joined_at.is_some(),
            reclaimed_at: node.reclaimed_at(),
            is_draining: node.draining_since().is_some(),
            is_leaving: node.membership == Membership::Leaving,
            is_deleted: node.machine.state > State::Stopped,
        }
    }
}

/// What a pool could launch. Slurm and Grid Engine reject a job that no host they know of could
/// run, so their adapters register placeholder hosts from this.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolShapes {
    /// The pool's name.
    pub id: PoolId,
    /// The queues that its hosts serve.
    pub queues: Vec<String>,
    /// The features that its hosts have.
    pub features: Vec<String>,
    /// The most nodes that it may have, under its own cap and the cluster's.
    pub max_nodes: u32,
    /// The sizes of its machines, leaving out each that fits inside another.
    pub sizes: Vec<Resources>,
    /// The most CPUs that make one core on any of its machines.
    pub threads_per_core: u32,
    /// The size of its machines' root disk, if the pool sets one.
    pub disk_gib: Option<u16>,
    /// The capacity types, zones and models of GPU that its machines come in.
    pub offers: BTreeSet<OfferGroup>,
    /// Whether its `start_commands` start its nodes' daemons, in ways that we know nothing of.
    pub has_start_commands: bool,
    /// Its `gpus_per_worker`.
    pub gpus_per_worker: Option<u32>,
    /// Its `max_requeues`, or the default.
    pub max_requeues: u32,
    /// The features that only some of its hosts have, by their machines.
    pub machine_features: BTreeSet<String>,
    /// The folder that its `scratch` names.
    pub scratch: Option<String>,
    /// Its instance types, each with the MiB of local disks that it mounts there, if any.
    pub types: BTreeMap<InstanceType, Option<u64>>,
    /// The size of each of those types.
    pub type_sizes: BTreeMap<InstanceType, Resources>,
    /// Its reservations.
    pub reservations: Vec<Reservation>,
}

impl PoolShapes {
    /// Whether any of its hosts can have this feature.
    pub fn may_have(&self, feature: &str) -> bool {
        self.features.iter().any(|it| it == feature) || self.machine_features.contains(feature)
    }
}

/// What is happening to the machines, for [`Scheduler::tend`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetNews {
    /// The nodes that are on their way.
    pub starting: Vec<Node>,
    /// The nodes whose machines have lately ended without being drained first.
    pub lost: Vec<Node>,
    /// The members that are open and in a reservation, whose end may move.
    pub reserved: Vec<Member>,
    /// The failures to get machines that are keeping anything waiting, as phrases for people.
    pub failures: BTreeSet<String>,
    /// Whether the pools that were last noted have the sizes of the present cluster file. Until
    /// then, no job can be said to fit nothing.
    pub pools_are_current: bool,
}

/// One reading of the scheduler's hosts and waiting jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// Every host that is marked as ours, whether or not it has a node.
    pub hosts: BTreeMap<NodeId, Host>,
    /// The open, healthy hosts that aren't ours.
    pub other_hosts: Vec<OtherHost>,
    /// The jobs that would start now if there were room, in order of priority.
    pub jobs: Vec<Job>,
    /// The jobs that hold room on our hosts, which pay for it.
    pub running: Vec<RunningJob>,
    /// How many jobs can't start however many hosts there are, by the scheduler's reason.
    pub blocked: BTreeMap<String, u32>,
    /// What our hosts together should be large enough for, whether or not their room is in use.
    /// Ray's `request_resources` asks for this.
    pub floor: Vec<Job>,
    /// The members that are missing from `hosts` and are known not to be coming back. Only
    /// [`RemovalStyle::LeavesAtOnce`] uses this, as proof that a host has left.
    pub departed: BTreeSet<NodeId>,
    /// A few messages about rows that could not be read, for operators. A job in such a row is left
    /// out. A host that may be in one is listed as busy, with no room.
    pub problems: Vec<String>,
}

impl View {
    /// The waiting jobs that have exactly this id, each with its place among those of its shape.
    pub fn waiting_parts(&self, id: &str) -> Vec<JobPart> {
        let mut counts = HashMap::<_, u32>::new();
        let mut parts = vec![];
        for job in self.jobs.iter().filter(|job| job.count > 0) {
            let ahead = counts.entry(&job.shape).or_default();
            if job.id == id {
                let state = JobState::Waiting { shape: job.shape.clone(), ahead: Some(*ahead) };
                parts.push(JobPart { payer: job.payer.clone(), ..JobPart::new(job.count, state) });
            }
            *ahead = ahead.saturating_add(job.count);
        }
        parts
    }
}

/// How a host is taken out of a scheduler without killing a job.
///
/// Seeing that a host is idle is never enough, since a job may start there before the machine is
/// ended. Each variant is one way in which a scheduler rules that out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemovalStyle {
    /// The scheduler promises that no job starts on a closed host, and that a close can be undone.
    /// The agent closes the host, waits for a later view to show it idle, and then removes it.
    /// Until the removal, waiting jobs can have the host reopened.
    ///
    /// Slurm, Grid Engine, HTCondor and `command` schedulers work this way.
    ClosesFirst {
        /// How long a removed host must stay out of unbroken views to prove that no job can start
        /// there.
        ///
        /// It is ten seconds for Slurm, because a controller that crashes just after a delete
        /// forgets it, and comes back with the host open to jobs. It is zero for the others.
        proof_time: Duration,
    },
    /// The scheduler has no close that can be undone, but promises that a host which is told to
    /// leave goes only once it is idle. The agent tells it to, and waits for it to be gone.
    ///
    /// Ray and ClearML work this way. Ray refuses to remove a busy host, and a ClearML worker
    /// finishes its task before it exits.
    LeavesAtOnce,
}

/// Why a [`Verb`] failed for one host.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum VerbError {
    /// The scheduler refused a removal, and the host is as open as it was. This undoes `leaving`,
    /// so an adapter returns it only when it is sure that the removal had no effect.
    #[error("the host is in use")]
    Refused,
    /// The verb may or may not have taken effect.
    #[error(transparent)]
    Unknown(#[from] Unknown),
}

/// What the agent can ask a scheduler to do to hosts.
///
/// A pass starts its calls in this order. Where hosts are named by address, a later call leaves out any
/// address that an earlier one has, so a dead host is evicted before a new machine is opened under its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    /// The machines are dead: put their jobs back in the queue, and forget the hosts.
    Evict,
    /// Forget those of the hosts that hold no job.
    Remove,
    /// Start no new job on the hosts once this returns. Running jobs carry on.
    Close,
    /// Add the hosts, or reopen them. This never lifts a hold that someone else has placed.
    Open,
}

display_as_stored!(Verb);

/// One scheduler, as the agent sees it.
///
/// Calls may overlap, except that a host is in only one call of [`Self::apply`] at a time. Reading
/// the scheduler must never wait for a call that changes it.
#[async_trait]
pub trait Scheduler: Send + Sync {
    /// Reads the scheduler, and matches its hosts to `members`. Where members share a host name,
    /// the host belongs to the first of them.
    ///
    /// It must read hosts first and waiting jobs second. The other way round, a job that started in
    /// between would both wait and take up room, and a machine would be launched for it.
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown>;

    /// Applies the verb to the members' hosts. It must be safe to repeat. Success proves nothing:
    /// the agent believes only what a later view shows.
    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError>;

    /// The scheduler's [`RemovalStyle`], which decides the steps by which its hosts leave.
    fn manner(&self) -> RemovalStyle {
        RemovalStyle::ClosesFirst { proof_time: Duration::ZERO }
    }

    /// Whether a [`Verb::Close`] is also a notice to the host's jobs that it is going away, on
    /// which they may end. A busy host is then closed only once it has a [`Member::reclaimed_at`].
    fn close_may_end_jobs(&self) -> bool {
        false
    }

    /// Whether a new machine that gets a dead one's address would be taken for the same host. It is
    /// then not opened until that host has left. By default this is so unless hosts leave at once,
    /// since Ray and ClearML know a host by its instance id.
    fn names_hosts_by_address(&self) -> bool {
        self.manner() != RemovalStyle::LeavesAtOnce
    }

    /// Finds out where one job stands, and returns no parts if the scheduler doesn't know it. `id`
    /// is whatever a person typed, so it must never be taken for an option or a pattern.
    ///
    /// By default it knows only the waiting jobs of a view.
    async fn look_up_job(&self, id: &str, members: &[Member]) -> Result<Vec<JobPart>, Unknown> {
        Ok(self.observe(members).await?.waiting_parts(id))
    }

    /// Names what keeps the member's host busy, each as a phrase such as `job 12`. By
    /// default it can't tell.
    async fn work_on(&self, _member: &Member) -> Result<Vec<String>, Unknown> {
        Ok(vec![])
    }

    /// Does the chores that this scheduler leaves to its autoscaler, such as showing its users what
    /// is being launched. It is called every few seconds, after a view, and never twice at once.
    async fn tend(&self, _news: &FleetNews) -> Result<(), Unknown> {
        Ok(())
    }

    /// Returns what the adapter has done to jobs and queues since the last call, for the history.
    fn take_events(&self) -> Vec<Event> {
        vec![]
    }

    /// Tells the adapter which pools there are, for one that needs them to read the jobs. It is
    /// called before the first view, and changes nothing in the scheduler.
    fn note_pools(&self, _pools: &[PoolShapes]) {}

    /// Tells the adapter, after each view, whose jobs will get no nodes. It counts those against no
    /// licence or limit, or they could keep other people's jobs from ever becoming demand. If it
    /// can, it keeps them from taking the nodes that are launched for those.
    fn note_balances(&self, _balances: Balances) {}

    /// Makes the scheduler accept jobs for nodes that don't exist yet, by adding placeholder hosts
    /// or queues. It must be safe to repeat.
    async fn prepare(&self, _pools: &[PoolShapes]) -> Result<(), Unknown> {
        Ok(())
    }

    /// Finds out what the head runs, and whether the scheduler's settings suit these pools. It
    /// changes nothing in the scheduler.
    async fn describe_head(&self, _pools: &[PoolShapes]) -> Result<HeadInfo, Unknown> {
        Ok(HeadInfo::default())
    }
}
