//! Finds out whose Ray's work is. It takes a view, adds the running jobs, and divides the waiting
//! work among the jobs that asked for it.
//!
//! Ray knows no users. A job's `user` and `account` come from its metadata, and a job with no
//! `user` there is its own. Ray's list of tasks is a second or so behind and may drop some, so work
//! that is missing from it has no payer.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use headcount_core::{
    model::{Holding, Job, Payer, RunningJob, Shape},
    ports::{Unknown, View},
    units::NodeId,
};

use super::{
    Ray,
    look_up::{JOB_BYTES, request, to_place_actor},
    resources::{belongs_to_placement_group, from_bundle},
    wire::{Bundle, ClusterState, DEAD, MAKES_ACTOR, NodeState, PLAIN_TASK, hex},
};
use crate::support::{lock, unnamed_work};

/// The most tasks of one status that a view asks for, so that a long backlog doesn't slow it.
const MAX_TASKS: i64 = 10_000;

/// How long Ray is given to say whose some waiting work is.
const PAYER_DELAY: Duration = Duration::from_secs(10);

/// A job as people know it.
#[derive(Clone, Default)]
pub(super) struct NamedJob {
    /// The id that `ray job submit` gave it, or else Ray's own.
    id: String,
    pub(super) payer: Payer,
}

impl Ray {
    /// Fills in the view's running jobs, and the payers of its waiting ones. It changes the view
    /// only after its last call, so it may be given up at any point.
    pub(super) async fn add_payers(
        &self,
        state: &ClusterState,
        view: &mut View,
    ) -> Result<(), Unknown> {
        let is_busy = view.hosts.values().any(|host| host.busy);
        let held = if is_busy { self.held_by_job(state).await } else { BTreeMap::new() };
        let mut waiting = self.waiting_by_shape(state).await?;
        let is_group = |job: &&Job| !job.id.starts_with("tasks-");
        let groups = view.jobs.iter().filter(is_group).map(|job| job_of_group(&job.id));
        let ids = held.keys().chain(waiting.values().flat_map(BTreeMap::keys)).cloned();
        let mut jobs = BTreeMap::new();
        for id in ids.chain(groups).collect::<BTreeSet<_>>() {
            jobs.insert(id.clone(), self.job_named(&id).await);
        }
        // A head that restarts numbers its jobs afresh, so none is remembered once its work has
        // gone.
        lock(&self.known_jobs).retain(|id, _| jobs.contains_key(id));
        let named = |id: &str| jobs.get(id).cloned().unwrap_or_default();

        let running = held.into_iter().map(|(id, hosts)| {
            let NamedJob { id, payer } = named(&id);
            RunningJob { id, queue: String::new(), payer, hosts, end: None }
        });
        view.running = running.collect();
        view.running.push(unnamed_work(view, &view.running));

        for mut job in std::mem::take(&mut view.jobs) {
            if is_group(&&job) {
                job.payer = named(&job_of_group(&job.id)).payer;
            } else if let Some(counts) = waiting.remove(&job.shape) {
                // Tasks that the list has yet to show are most likely those of the same jobs.
                let listed: u64 = counts.values().copied().map(u64::from).sum();
                let (all, mut so_far, mut given) = (u64::from(job.count), 0, 0);
                for (id, count) in counts {
                    so_far += u64::from(count);
                    let count = all * so_far / listed - given;
                    given += count;
                    let (count, payer) = (count.try_into().unwrap_or(u32::MAX), named(&id).payer);
                    view.jobs.extend((count > 0).then(|| Job { count, payer, ..job.clone() }));
                }
                continue;
            }
            view.jobs.push(job);
        }
        Ok(())
    }

    /// Keeps work that has no payer out of the demand for a few seconds. Ray shows demand before it
    /// says whose that is, so each new job would otherwise get a node whatever its budget.
    pub(super) fn await_payers(&self, view: &mut View) {
        let since = &mut *lock(&self.unclaimed_since);
        let before = std::mem::take(since);
        view.jobs.retain(|job| {
            if !job.payer.is_unknown() {
                return true;
            }
            let first_seen = before.get(&job.shape).copied().unwrap_or_else(Instant::now);
            since.insert(job.shape.clone(), first_seen);
            first_seen.elapsed() >= PAYER_DELAY
        });
    }

    /// What each job's tasks, actors and placement groups hold on our hosts. What can't be listed
    /// is left out, since a view must not fail for want of it.
    async fn held_by_job(&self, state: &ClusterState) -> BTreeMap<String, Vec<(NodeId, Holding)>> {
        let ours = state.nodes.iter().filter(|node| node.status != DEAD && self.is_ours(node));
        let ours: HashMap<_, _> = ours.map(|node| (&node.id[..], node)).collect();
        let (actors, tasks) =
            futures::join!(self.live_actors(), self.tasks_in("RUNNING", Some(MAX_TASKS)));
        let mut held = BTreeMap::<_, Vec<_>>::new();
        let mut add = |job: String, raylet: &[u8], bundle: &Bundle| {
            if let Some(node) = ours.get(raylet) {
                let holding = Holding::Part(from_bundle(bundle));
                held.entry(job).or_default().push((node.instance_id.as_str().into(), holding));
            }
        };
        for actor in actors.unwrap_or_default() {
            add(hex(&actor.job), &actor.node, &actor.bundle);
        }
        for task in tasks.unwrap_or_default() {
            if let Some((needs, progress)) =
                task.needs.filter(|it| it.kind == PLAIN_TASK).zip(task.progress)
            {
                add(hex(&task.job), &progress.node, &needs.bundle);
            }
        }
        // Work in a placement group asks only for the group's own resources, which count as
        // nothing.
        for node in ours.values() {
            for (group, bundle) in reserved_by_groups(node) {
                add(job_of_group(group), &node.id, &bundle);
            }
        }
        held
    }

    /// How many tasks and actors of each job wait for a node, by their shape.
    async fn waiting_by_shape(
        &self,
        state: &ClusterState,
    ) -> Result<HashMap<Shape, BTreeMap<String, u32>>, Unknown> {
        let mut waiting = HashMap::<_, BTreeMap<_, u32>>::new();
        if state.requests.is_empty() {
            return Ok(waiting);
        }
        let tasks = self.tasks_in("PENDING_NODE_ASSIGNMENT", Some(MAX_TASKS)).await;
        let reader = self.demand_reader(state)?;
        for task in tasks.unwrap_or_default() {
            let Some(needs) = task.needs else { continue };
            let bundle = match needs.kind {
                PLAIN_TASK => needs.bundle,
                MAKES_ACTOR => to_place_actor(needs.bundle),
                _ => continue,
            };
            if let Ok(shape) = reader.shape(&request(bundle, &needs.labels)) {
                *waiting.entry(shape).or_default().entry(hex(&task.job)).or_default() += 1;
            }
        }
        Ok(waiting)
    }

    /// Looks a job up by its id in hexadecimal, unless it is known.
    pub(super) async fn job_named(&self, id: &str) -> NamedJob {
        if let Some(known) = lock(&self.known_jobs).get(id) {
            return known.clone();
        }
        let found = if id.is_empty() { None } else { self.jobs(id).await.ok() };
        let found = found.into_iter().flatten().find(|job| hex(&job.id) == id);
        let is_found = found.is_some();
        let metadata = found.and_then(|job| job.config).unwrap_or_default().metadata;
        let value = |key| metadata.get(key).map(String::as_str);
        let name = value("job_submission_id").unwrap_or(id);
        let payer = Payer::new(value("user").unwrap_or(name), value("account").unwrap_or(""));
        let job = NamedJob { id: name.to_owned(), payer };
        lock(&self.known_jobs).extend(is_found.then(|| (id.to_owned(), job.clone())));
        job
    }
}

/// A placement group's id ends with that of the job that made it.
fn job_of_group(id: &str) -> String {
    id.get(id.len().saturating_sub(2 * JOB_BYTES)..).unwrap_or_default().to_owned()
}

/// What each placement group has reserved on a node. Ray lists that as resources such as
/// `CPU_group_ID`, and again for each bundle as `CPU_group_0_ID`.
fn reserved_by_groups(node: &NodeState) -> BTreeMap<&str, Bundle> {
    let mut groups = BTreeMap::<_, Bundle>::new();
    for (name, amount) in node.total.iter().filter(|(name, _)| belongs_to_placement_group(name)) {
        if let Some((resource, id)) =
            name.rsplit_once("_group_").filter(|(_, id)| !id.contains('_'))
        {
            groups.entry(id).or_default().insert(resource.to_owned(), *amount);
        }
    }
    groups
}
