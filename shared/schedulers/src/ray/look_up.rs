//! Finds out where one piece of Ray's work stands. It takes the id of a job, a submission, a task,
//! an actor or a placement group, and returns its parts.
//!
//! Ray's ids are hexadecimal, and each kind has a length of its own. The GCS aborts on an id of the
//! wrong length, so nothing else is ever sent to it as one.

use std::{collections::BTreeMap, fmt::Display};

use headcount_core::{
    model::{JobPart, JobState},
    ports::{Unknown, View},
};

use super::{
    Ray,
    demand::DemandReader,
    stored_request::label_test,
    wire::{
        ACTOR_ALIVE, ACTOR_DEAD, ACTOR_NEEDS_ARGUMENTS, ActorQuery, ActorReply, Attempt, Bundle,
        CALLS_ACTOR, ClusterState, DEAD, IdFilter, JobQuery, JobReply, MAKES_ACTOR, NodeState,
        RayJob, Request, Selector, TASK_FAILED, TASK_FINISHED, TASK_NEEDS_NODE,
        TASK_SENT_TO_WORKER, TaskFilters, TaskQuery, TaskReply, hex,
    },
};

pub(super) const JOB_BYTES: usize = 4;
const ACTOR_BYTES: usize = 16;
const GROUP_BYTES: usize = 18;
const TASK_BYTES: usize = 24;

impl Ray {
    /// Returns the parts of whatever has this id. That may also be a name that a view gave to like
    /// tasks.
    pub(super) async fn look_up(&self, id: &str) -> Result<Vec<JobPart>, Unknown> {
        let state = self.gcs.state().await?;
        let cluster = Cluster { state: &state, reader: self.demand_reader(&state)? };

        // A submission's id is free text, and may look like any other.
        let (jobs, bytes) = (self.jobs(id).await?, parse_hex(id).unwrap_or_default());
        // The id of a task, an actor or a group ends with that of its job.
        let job =
            jobs.last().map_or(&bytes, |job| &job.id).last_chunk::<JOB_BYTES>().map(|it| hex(it));
        let states = match bytes.len() {
            _ if !jobs.is_empty() => self.job_states(jobs, &cluster).await?,
            TASK_BYTES => cluster.tasks(self.attempts(bytes).await?),
            ACTOR_BYTES => {
                let method = "/ray.rpc.ActorInfoGcsService/GetActorInfo";
                cluster.actor(self.gcs.call(method, ActorQuery { id: bytes }).await?)
            }
            GROUP_BYTES => cluster.placement_group(&id.to_lowercase()),
            _ => {
                let mut view = View::default();
                cluster.reader.read(&state, &[], &mut view);
                return Ok(view.waiting_parts(id));
            }
        };
        let payer = self.job_named(&job.unwrap_or_default()).await.payer;
        let part = |state| JobPart { payer: payer.clone(), ..JobPart::new(1, state) };
        Ok(states.into_iter().map(part).collect())
    }

    /// Fetches the job with this id, or those of the submission with it.
    pub(super) async fn jobs(&self, id: &str) -> Result<Vec<RayJob>, Unknown> {
        let query = JobQuery { id: id.to_owned(), skip_submission: true, skip_running_tasks: true };
        let reply: JobReply =
            self.gcs.call("/ray.rpc.JobInfoGcsService/GetAllJobInfo", query).await?;
        let (mut jobs, bytes) = (reply.jobs, parse_hex(id));
        jobs.retain(|job| {
            let submission =
                job.config.as_ref().and_then(|it| it.metadata.get("job_submission_id"));
            job.id.len() == JOB_BYTES
                && (bytes.as_ref() == Some(&job.id) || submission.is_some_and(|it| it == id))
        });
        Ok(jobs)
    }

    /// A job stands where its unfinished tasks do. With none, only its own program runs.
    async fn job_states(
        &self,
        jobs: Vec<RayJob>,
        cluster: &Cluster<'_>,
    ) -> Result<Vec<JobState>, Unknown> {
        let Some(job) = jobs.into_iter().rfind(|job| !job.is_dead) else {
            return Ok(vec![JobState::Inactive { status: "it has ended".to_owned() }]);
        };
        let mut states = cluster.tasks(self.attempts(job.id).await?);
        states.retain(|state| !matches!(state, JobState::Inactive { .. }));
        if states.is_empty() {
            let driver = job.driver.unwrap_or_default();
            states.push(cluster.running(|node| node.id == driver.node));
        }
        Ok(states)
    }

    /// Fetches the latest attempt at the task with this id, or at each task of the job with it.
    async fn attempts(&self, id: Vec<u8>) -> Result<Vec<Attempt>, Unknown> {
        let mut filters = TaskFilters { exclude_driver: true, ..TaskFilters::default() };
        let list = if id.len() == JOB_BYTES { &mut filters.jobs } else { &mut filters.tasks };
        list.push(IdFilter { id: id.clone() });
        let query = TaskQuery { filters: Some(filters), limit: None };
        let reply: TaskReply =
            self.gcs.call("/ray.rpc.TaskInfoGcsService/GetTaskEvents", query).await?;

        // A version of Ray that doesn't know our filters would list every task.
        let mut attempts = reply.attempts;
        attempts.retain(|it| it.task == id || it.job == id);
        attempts.sort_by_key(|it| it.number);
        let latest: BTreeMap<_, _> = attempts.into_iter().map(|it| (it.task.clone(), it)).collect();
        Ok(latest.into_values().collect())
    }
}

/// One reading of the cluster, by which records are turned into states.
struct Cluster<'a> {
    state: &'a ClusterState,
    reader: DemandReader<'a>,
}

impl Cluster<'_> {
    fn tasks(&self, attempts: Vec<Attempt>) -> Vec<JobState> {
        let states = attempts.into_iter().map(|attempt| {
            let (needs, progress) =
                (attempt.needs.unwrap_or_default(), attempt.progress.unwrap_or_default());
            let has_reached = |status| progress.reached.contains_key(&status);
            if has_reached(TASK_FAILED) {
                JobState::Inactive { status: "failed".to_owned() }
            } else if has_reached(TASK_FINISHED) {
                JobState::Inactive { status: "finished".to_owned() }
            } else if progress.reached.keys().any(|status| *status >= TASK_SENT_TO_WORKER) {
                self.running(|node| node.id == progress.node)
            } else if needs.kind == CALLS_ACTOR {
                held("its actor is not ready")
            } else if needs.kind == MAKES_ACTOR {
                self.waiting(to_place_actor(needs.bundle), &needs.labels)
            } else if has_reached(TASK_NEEDS_NODE) {
                self.waiting(needs.bundle, &needs.labels)
            } else {
                held("its arguments are not ready")
            }
        });
        states.collect()
    }

    fn actor(&self, reply: ActorReply) -> Vec<JobState> {
        let state = reply.actor.map(|actor| match actor.state {
            ACTOR_NEEDS_ARGUMENTS => held("its arguments are not ready"),
            ACTOR_ALIVE => self.running(|node| node.id == actor.node),
            ACTOR_DEAD => JobState::Inactive { status: "dead".to_owned() },
            _ => self.waiting(to_place_actor(actor.bundle), &actor.labels),
        });
        state.into_iter().collect()
    }

    /// A group's waiting bundles are in the demand. A node that holds a placed one has a resource
    /// that is named after the group.
    fn placement_group(&self, id: &str) -> Vec<JobState> {
        let gangs = self.state.gangs.iter().filter(|gang| gang.details.starts_with(id));
        let waiting =
            gangs.filter_map(|gang| self.reader.gang_job(gang).transpose()).map(|job| match job {
                Ok(job) => JobState::Waiting { shape: job.shape, ahead: None },
                Err(why) => held(why),
            });
        let resource = format!("bundle_group_{id}");
        let holds = |node: &NodeState| node.status != DEAD && node.total.contains_key(&resource);
        let placed = self.state.nodes.iter().any(holds).then(|| self.running(holds));
        placed.into_iter().chain(waiting).collect()
    }

    fn running(&self, is_host: impl Fn(&NodeState) -> bool) -> JobState {
        let hosts = self.state.nodes.iter().filter(|node| is_host(node));
        let names =
            hosts.map(|it| if it.instance_id.is_empty() { &it.address } else { &it.instance_id });
        JobState::Running { hosts: names.cloned().collect() }
    }

    /// Ray keeps no one line of waiting work, so nothing is said of what is ahead.
    fn waiting(&self, bundle: Bundle, labels: &BTreeMap<String, String>) -> JobState {
        match self.reader.shape(&request(bundle, labels)) {
            Ok(shape) => JobState::Waiting { shape, ahead: None },
            Err(why) => held(why),
        }
    }
}

/// What a task or an actor with these resources and labels asks of a node.
pub(super) fn request(bundle: Bundle, labels: &BTreeMap<String, String>) -> Request {
    let tests = labels.iter().map(|(key, test)| label_test(key, test)).collect();
    Request { bundle, selectors: vec![Selector { tests }] }
}

fn held(reason: impl Display) -> JobState {
    JobState::Held { reason: reason.to_string() }
}

/// An actor that asks for nothing still needs a CPU to be placed.
pub(super) fn to_place_actor(bundle: Bundle) -> Bundle {
    if bundle.is_empty() { [("CPU".to_owned(), 1.0)].into() } else { bundle }
}

fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| u8::try_from(char::from(*byte).to_digit(16)?).ok();
    let byte = |pair: &[u8]| Some(digit(pair.first()?)? << 4 | digit(pair.get(1)?)?);
    text.as_bytes().chunks(2).map(byte).collect()
}
