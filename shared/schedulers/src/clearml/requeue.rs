//! Puts one task that has lost its worker back in its queue, unless its user has aborted it or it
//! has used up its pool's `max_requeues`.
//!
//! That takes three calls, and the agent may die between them. The task is first stopped with a
//! reason of ours, by which the next try finds it and goes on.

use headcount_core::{
    ports::Unknown,
    units::{PoolId, plural},
};
use serde_json::{Map, Value, json};

use super::{
    ClearMl, queues,
    replies::{Queue, Task},
};

/// The reason on a task that we have stopped and have yet to queue again.
pub(super) const BEING_REQUEUED: &str = "headcount: its machine is gone";
/// The keys under which a task's `runtime` holds how often it has been requeued, and which stop was
/// counted last. ClearML empties `runtime` when a task is reset.
const COUNT: &str = "headcount_requeues";
const COUNTED_STOP: &str = "headcount_requeued_at";

/// A task that no worker is running any more.
pub(super) struct Lost<'a> {
    pub(super) task: &'a Task,
    /// The worker that had it, if that is known.
    pub(super) worker: Option<&'a str>,
    /// The pool whose limit applies.
    pub(super) pool: Option<PoolId>,
    /// What happened, for the history.
    pub(super) cause: String,
}

impl ClearMl {
    /// Does nothing if the task has changed since it was listed, as when a live worker has taken it.
    pub(super) async fn requeue(&self, lost: &Lost<'_>, queues: &[Queue]) -> Result<(), Unknown> {
        let _turn = self.requeues.lock().await;
        let (id, cause) = (&lost.task.id, &lost.cause);
        let Some(mut task) = self.api.task(id).await?.filter(|it| it.is_unchanged(lost.task))
        else {
            return Ok(());
        };
        if task.is_being_aborted() {
            let why = format!("its user had aborted it, and {cause}");
            return self.end(&task, "stopped", &why).await;
        }
        if task.status_reason != BEING_REQUEUED {
            // The message shows whose task it was.
            let message = lost.worker.unwrap_or_default();
            let stop = json!({"task": id, "force": true, "status_reason": BEING_REQUEUED, "status_message": message});
            self.api.call("tasks.stopped", stop).await?;
            task = self.api.task(id).await?.unwrap_or(task);
        }

        let pools = self.pools()?;
        let pool = pools.iter().find(|pool| Some(&pool.id) == lost.pool.as_ref());
        let most = pool.map(|pool| pool.max_requeues);
        let most = most.or(pools.iter().map(|pool| pool.max_requeues).max()).unwrap_or_default();
        let mut runtime = task.runtime.clone().unwrap_or_default();
        let count = count_requeue(&mut runtime, &task);
        let is_own = |queue: &&Queue| {
            task.execution.queue.as_ref() == Some(&queue.id)
                && self.node_of_gate(&queue.name).is_none()
        };
        let queue = queues
            .iter()
            .find(is_own)
            .or_else(|| queues::first_of(lost.pool.as_ref(), &pools, queues));
        let Some(queue) = queue.filter(|_| count <= most) else {
            let why = match queue {
                Some(_) if most == 0 => format!("{cause}, and max_requeues is 0"),
                Some(_) => {
                    format!("{cause}, and max_requeues allows only {}", plural(most, "requeue"))
                }
                None => format!("{cause}, and its queue is gone"),
            };
            self.end(&task, "failed", &why).await?;
            // If its user queues it again, it starts afresh.
            runtime.retain(|key, _| key != COUNT && key != COUNTED_STOP);
            return self.set_runtime(&task, runtime).await;
        };
        self.set_runtime(&task, runtime).await?;
        self.api.call("tasks.enqueue", json!({"task": id, "queue": queue.id})).await?;
        let why =
            format!("{cause}; this is requeue {count} of {most}, in the queue {}", queue.name);
        self.record(id, "requeued", &why);
        Ok(())
    }

    /// Gives the task its last status, and says why to its user and in the history.
    async fn end(&self, task: &Task, status: &str, why: &str) -> Result<(), Unknown> {
        let body =
            json!({"task": task.id, "force": true, "status_reason": format!("headcount: {why}")});
        self.api.call(&format!("tasks.{status}"), body).await?;
        self.record(&task.id, status, why);
        Ok(())
    }

    async fn set_runtime(&self, task: &Task, runtime: Map<String, Value>) -> Result<(), Unknown> {
        let edit = json!({"task": task.id, "force": true, "runtime": runtime});
        self.api.call("tasks.edit", edit).await.map(drop)
    }
}

/// Counts the requeue of this stopped task in its `runtime`, unless an earlier try has, and returns
/// its number.
fn count_requeue(runtime: &mut Map<String, Value>, task: &Task) -> u32 {
    let before = runtime.get(COUNT).and_then(Value::as_u64).unwrap_or(0);
    let stop = json!(task.status_changed);
    let is_new = runtime.insert(COUNTED_STOP.to_owned(), stop.clone()) != Some(stop);
    let count = u32::try_from(before).unwrap_or(u32::MAX).saturating_add(is_new.into());
    runtime.insert(COUNT.to_owned(), count.into());
    count
}
