//! Finds the lost tasks that an eviction doesn't, and requeues them. There are four kinds:
//!
//! - Its worker died on a machine that lives, and has been started again without it.
//! - Its worker's machine died just after taking it, before the worker had put its name on it.
//! - Its machine shut down, and the worker had time to report it as failed or aborted. Our boot script
//!   prevents that, but a node may have been launched by an earlier release.
//! - The agent died halfway through requeueing it.
//!
//! A task that a live worker has only just taken can look the same. So a task is requeued only once
//! two searches in a row have found it unchanged.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use headcount_core::{model::Node, ports::Unknown, units};

use super::{
    ClearMl,
    hosts::Listing,
    queues::Served,
    replies::{Queue, Task},
    requeue::{BEING_REQUEUED, Lost},
};
use crate::support::lock;

/// The time between two searches. It is far longer than a live worker takes from taking a task off a
/// queue to reporting it as its own.
const CLAIM_TIME: Duration = Duration::from_secs(10);
/// The time within which a worker whose report has failed makes the next, twice over.
const REPORT_TIME: units::Duration = units::Duration::minutes(1);
/// How long before we hear of a machine's end it may have begun to shut down.
const SHUTDOWN_TIME: units::Duration = units::Duration::minutes(5);

/// What is remembered between searches.
#[derive(Default)]
pub(super) struct Search {
    /// Whether the last view showed a task that its worker has abandoned.
    pub(super) is_called_for: bool,
    /// When the last search was made, and what it found.
    last: Option<(Instant, Vec<Task>)>,
}

impl ClearMl {
    /// Searches if there is any cause to, and as the agent starts. `nodes` have lately been lost.
    pub(super) async fn requeue_lost_tasks(&self, nodes: &[Node]) -> Result<(), Unknown> {
        let found_before = match &*lock(&self.search) {
            Search { last: None, .. } => vec![],
            Search { last: Some((at, found)), is_called_for } => {
                let has_cause = *is_called_for || !nodes.is_empty() || !found.is_empty();
                if !has_cause || at.elapsed() < CLAIM_TIME {
                    return Ok(());
                }
                found.clone()
            }
        };
        let mut tasks = vec![];
        for status in ["queued", "stopped", "failed"] {
            tasks.extend(self.api.tasks(status, 1, &mut vec![]).await?);
        }
        // This comes last, so that every task above that is in a queue is shown there.
        let listing = self.list().await?;
        if !listing.bad.is_empty() {
            // A record that can't be read may show that a task has a worker. The view reports it.
            return Ok(());
        }
        let pools = self.pools()?;
        let served = Served::new(&pools, &listing.queues);
        let placed = self.placed(&listing, nodes);
        let unplaced =
            tasks.iter().chain(&listing.in_progress).filter(|it| !placed.contains(&it.id));
        let mut lost: Vec<_> =
            unplaced.filter_map(|task| self.lost_with(task, nodes, &served)).collect();
        lost.extend(self.abandoned(&listing));
        let found = lost.iter().map(|it| it.task.clone()).collect();
        lock(&self.search).last = Some((Instant::now(), found));

        // One task that can't be requeued holds up no other.
        let mut result = Ok(());
        for lost in &lost {
            if found_before.iter().any(|before| before.is_unchanged(lost.task)) {
                result = result.and(self.requeue(lost, &listing.queues).await);
            }
        }
        result
    }

    /// The ids of the tasks that are in a queue, or with a worker that may be alive.
    fn placed<'a>(&self, listing: &'a Listing, dead: &[Node]) -> BTreeSet<&'a String> {
        let dead: BTreeSet<_> = dead.iter().map(Node::id).collect();
        let living = listing.workers.iter();
        let living = living.filter(|it| self.node_of(&it.id).is_none_or(|id| !dead.contains(&id)));
        let running = living.filter_map(|worker| Some(&worker.task.as_ref()?.id));
        listing.queues.iter().flat_map(Queue::tasks).chain(running).collect()
    }

    /// The running tasks whose worker, one of ours, has since reported that it doesn't run them.
    pub(super) fn abandoned<'a>(&self, listing: &'a Listing) -> impl Iterator<Item = Lost<'a>> {
        let running: BTreeSet<_> =
            listing.workers.iter().filter_map(|it| Some(&it.task.as_ref()?.id)).collect();
        let unreported = listing.in_progress.iter().filter(move |task| !running.contains(&task.id));
        unreported.filter_map(|task| {
            let id = task.last_known_worker()?;
            let ours = self.parse_worker(id)?;
            let reported_at = listing.workers.iter().find(|it| it.id == id)?.last_activity_time?;
            // If the record doesn't show that it was this worker's, another may have yet to report it.
            let wait = if task.worker().is_some() { units::Duration::ZERO } else { REPORT_TIME };
            let cause = format!("its worker on {} died", ours.node);
            let lost = Lost { task, worker: Some(id), pool: Some(ours.pool), cause };
            (reported_at > task.status_changed? + wait).then_some(lost)
        })
    }

    /// Judges a task that is neither in a queue nor with a live worker.
    fn lost_with<'a>(
        &self,
        task: &'a Task,
        nodes: &[Node],
        served: &Served<'_>,
    ) -> Option<Lost<'a>> {
        let queue = task.execution.queue.as_deref().unwrap_or_default();
        let lost = |worker: Option<&'a str>, cause| {
            let own = worker.and_then(|id| self.parse_worker(id)).map(|it| it.pool);
            let pool = own.or_else(|| served.pools(queue).next().map(|pool| pool.id.clone()));
            Some(Lost { task, worker, pool, cause })
        };
        if task.status_reason == BEING_REQUEUED {
            let worker = Some(task.status_message.as_str()).filter(|it| !it.is_empty());
            // Another cluster's agent may share the server.
            let is_ours = worker
                .map_or(served.pools(queue).next().is_some(), |it| self.node_of(it).is_some());
            return lost(worker, "it lost its worker".to_owned()).filter(|_| is_ours);
        }
        let its_node = |worker| nodes.iter().find(|node| self.is_on(worker, node.id()));
        if task.was_ended_by_a_signal() {
            let node = its_node(task.worker())?;
            let is_recent = node.state_since <= task.status_changed? + SHUTDOWN_TIME;
            return lost(task.worker(), format!("its machine {} shut down", node.id()))
                .filter(|_| is_recent);
        }
        let is_unclaimed = match task.status.as_str() {
            "queued" => true,
            "in_progress" if task.worker().is_none() => {
                task.status_message == "pulled by agent"
                    || its_node(task.last_known_worker()).is_some()
            }
            _ => false,
        };
        let was_polled =
            || served.pools(queue).any(|pool| nodes.iter().any(|it| it.machine.pool == pool.id));
        lost(None, "a machine died just after taking it".to_owned())
            .filter(|_| is_unclaimed && was_polled())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::shell::Shell;

    #[test]
    fn only_a_task_that_its_own_worker_has_since_disowned_is_abandoned() {
        let shell = Shell::default()
            .with("CLEARML_API_ACCESS_KEY", "a")
            .with("CLEARML_API_SECRET_KEY", "b");
        let server = serde_json::from_value(json!({"address": "http://127.0.0.1:9"})).unwrap();
        let clearml = ClearMl::new(&server, &"test".parse().unwrap(), &shell).unwrap();
        let (id, at) = ("headcount-test:cpu:t:i-1", |time| format!("2026-01-01T00:{time}Z"));
        let running = format!("Changed by clearml-agent {id}");
        let cases = [
            (&*running, "10:01", Value::Null, true),
            (&running, "10:01", json!({"id": "task"}), false),
            (&running, "09:59", Value::Null, false),
            ("launch by agent", "10:30", Value::Null, false),
            ("launch by agent", "11:30", Value::Null, true),
            // It ended here, and its user has resumed it on a laptop.
            ("", "59:00", Value::Null, false),
        ];
        for (message, reported_at, reported, is_abandoned) in cases {
            let worker =
                json!([{"id": id, "task": reported, "last_activity_time": at(reported_at)}]);
            let task = json!([{
                "id": "task",
                "status": "in_progress",
                "status_message": message,
                "status_changed": at("10:00"),
                "last_worker": id,
                "last_worker_report": at("09:50"),
            }]);
            let listing = Listing {
                workers: serde_json::from_value(worker).unwrap(),
                in_progress: serde_json::from_value(task).unwrap(),
                ..Listing::default()
            };
            let found = clearml.abandoned(&listing).count();
            assert_eq!(found, usize::from(is_abandoned), "{message} at {reported_at}");
        }
    }
}
