//! Turns ClearML's tasks into our jobs. It takes the queues, and returns the jobs of a [`View`], or
//! where one task stands.

use std::collections::BTreeSet;

use headcount_core::{
    model::{Job, JobPart, JobState, Shape},
    ports::{Unknown, View},
};
use serde_json::json;

use super::{
    ClearMl,
    replies::{Queue, Task},
    task_size,
};
use crate::bad_rows::{self, JsonRow};

/// Adds the tasks that wait in the `served` queues to the view.
pub(super) fn add_waiting(view: &mut View, queues: &[Queue], served: &BTreeSet<String>) {
    for queue in queues.iter().filter(|queue| served.contains(&queue.name)) {
        // A queue entry says nothing of the resources that it needs, so the queue alone decides the
        // pool, and each task gets a machine to itself.
        let queues = [queue.name.clone()].into();
        let shape = Shape { queues, exclusive: true, ..Shape::of(task_size()) };
        for entry in &queue.entries {
            match entry {
                JsonRow::Good(entry) => {
                    view.jobs.push(Job { id: entry.task.clone(), count: 1, shape: shape.clone() });
                }
                JsonRow::Bad(bad) => {
                    let subject = format_args!("a task in the queue {}", queue.name);
                    bad_rows::report(&mut view.problems, subject, &bad.error);
                }
            }
        }
    }
}

impl ClearMl {
    /// Finds out where one task stands. The queues are read first, so that a task which starts
    /// meanwhile is found in one place or the other.
    pub(super) async fn look_up_task(
        &self,
        id: &str,
        served: &BTreeSet<String>,
    ) -> Result<Vec<JobPart>, Unknown> {
        let one = |state| vec![JobPart::new(1, state)];
        let queues = self.api.queues(&mut vec![]).await?;
        match queues.iter().find(|queue| queue.tasks().any(|task| task == id)) {
            Some(queue) if served.contains(&queue.name) => {
                let mut view = View::default();
                add_waiting(&mut view, &queues, served);
                return Ok(view.waiting_parts(id));
            }
            Some(queue) => {
                let reason = format!("no pool serves its queue, {}", queue.name);
                return Ok(one(JobState::Held { reason }));
            }
            // The server takes some other characters for operators.
            None if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric()) => {
                return Ok(vec![]);
            }
            None => {}
        }
        let query = json!({"id": [id], "only_fields": Task::FIELDS, "search_hidden": true});
        let mut bad = vec![];
        let tasks = self.api.get_all::<Task>("tasks", query, &mut bad).await?;
        if let Some(bad) = bad.pop() {
            return Err(Unknown(format!("reading the task: {}", bad.error)));
        }
        let Some(task) = tasks.iter().find(|task| task.id == id) else { return Ok(vec![]) };
        Ok(one(match task.status.as_str() {
            "in_progress" => {
                let host = |worker| self.node_of(worker).map_or(worker.into(), |id| id.to_string());
                JobState::Running { hosts: task.worker().map(host).into_iter().collect() }
            }
            "queued" => {
                JobState::Held { reason: "a worker has taken it, and not started it".into() }
            }
            "created" => JobState::Held { reason: "it is a draft, in no queue".into() },
            status => JobState::Inactive { status: format!("its status is {status}") },
        }))
    }
}
