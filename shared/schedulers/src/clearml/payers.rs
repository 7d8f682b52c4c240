//! Finds out whose ClearML's tasks are, and what the running ones hold.
//!
//! A task has the ids of its user and of its project, which stands for the account. A queue's
//! entries have neither. So both are looked up once and remembered. If a look-up fails, the view
//! goes on without the name.

use std::collections::{BTreeSet, HashMap};

use headcount_core::{
    model::{Holding, Job, Payer, RunningJob},
    units::Resources,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{ClearMl, api::PAGE_SIZE, hosts::Listing, replies::Task};
use crate::support::{NAMES_TIMEOUT, lock};

/// What has been looked up so far.
#[derive(Default)]
pub(super) struct KnownPayers {
    /// The name of each user and project, by its id.
    names: HashMap<String, String>,
    /// Each waiting task by its id, with only its user and its project.
    tasks: HashMap<String, Task>,
}

/// A user or a project.
#[derive(Deserialize)]
struct Named {
    id: String,
    name: String,
}

impl KnownPayers {
    /// An id stands in for a name that is not known.
    fn of(&self, task: &Task) -> Payer {
        let [user, project] = [&task.user, &task.project]
            .map(|id| id.as_ref().map_or("", |id| self.names.get(id).unwrap_or(id)));
        Payer::new(user, project)
    }
}

impl ClearMl {
    /// Gives each of the waiting tasks its payer. These must be all that wait.
    pub(super) async fn add_payers(&self, jobs: &mut [Job]) {
        let new: Vec<_> = {
            let known = lock(&self.payers);
            jobs.iter().map(|job| &job.id).filter(|id| !known.tasks.contains_key(*id)).collect()
        };
        let tasks: Vec<Task> = self.fetch("tasks", &new, &["user", "project"]).await;
        let mut all = std::mem::take(&mut lock(&self.payers).tasks);
        all.extend(tasks.into_iter().map(|task| (task.id.clone(), task)));
        let waiting: Vec<_> = jobs.iter().filter_map(|job| all.remove(&job.id)).collect();
        self.learn_names(&waiting).await;

        let known = &mut *lock(&self.payers);
        known.tasks = waiting.into_iter().map(|task| (task.id.clone(), task)).collect();
        for job in jobs {
            job.payer = known.tasks.get(&job.id).map(|task| known.of(task)).unwrap_or_default();
        }
    }

    /// The tasks that our workers run. A worker has its machine to itself, or some of its GPUs.
    pub(super) async fn running_jobs(&self, listing: &Listing) -> Vec<RunningJob> {
        self.learn_names(&listing.in_progress).await;
        let known = lock(&self.payers);
        let queues: HashMap<_, _> = listing.queues.iter().map(|it| (&it.id, &it.name)).collect();
        let jobs = listing.in_progress.iter().filter_map(|task| {
            let worker = self.parse_worker(task.worker()?)?;
            let gpus = worker.gpus.map(|gpus| Holding::Part(Resources::new(0, 0, gpus)));
            let queue = task.execution.queue.as_ref().and_then(|id| queues.get(id).copied());
            Some(RunningJob {
                end: None,
                id: task.id.clone(),
                queue: queue.cloned().unwrap_or_default(),
                payer: known.of(task),
                hosts: vec![(worker.node, gpus.unwrap_or(Holding::Whole))],
            })
        });
        jobs.collect()
    }

    /// Looks up the names of these tasks' users and projects, unless they are known.
    async fn learn_names(&self, tasks: &[Task]) {
        let users: BTreeSet<_> = tasks.iter().filter_map(|task| task.user.as_ref()).collect();
        let projects = tasks.iter().filter_map(|task| task.project.as_ref()).collect();
        for (service, ids) in [("users", users), ("projects", projects)] {
            let is_new = |id: &&String| !lock(&self.payers).names.contains_key(*id);
            let new: Vec<_> = ids.into_iter().filter(is_new).collect();
            let found: Vec<Named> = self.fetch(service, &new, &["name"]).await;
            lock(&self.payers).names.extend(found.into_iter().map(|it| (it.id, it.name)));
        }
    }

    /// Fetches these fields of the records with these ids, as far as the server gives them.
    async fn fetch<T: DeserializeOwned>(
        &self,
        service: &str,
        ids: &[&String],
        fields: &[&str],
    ) -> Vec<T> {
        let (mut found, deadline) = (vec![], Instant::now() + NAMES_TIMEOUT);
        for ids in ids.chunks(PAGE_SIZE) {
            let mut query = json!({"id": ids, "only_fields": ([&["id"], fields].concat())});
            if service != "users" {
                query["search_hidden"] = true.into();
            }
            let call = timeout_at(deadline, self.api.get_all(service, query, &mut vec![])).await;
            let Ok(Ok(records)) = call else {
                tracing::debug!("could not look up ClearML's {service}");
                break;
            };
            found.extend(records);
        }
        found
    }
}
