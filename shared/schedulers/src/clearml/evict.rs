//! Clears dead machines out of ClearML. It takes their members, requeues the tasks that name their
//! workers, deletes their gates and unregisters the workers.
//!
//! Left alone, the server would show such a task as running for two hours, and then stop it without
//! running it again. `lost_tasks` finds those that name no worker.

use headcount_core::ports::{Failures, Member, Unknown, VerbError};
use serde_json::json;

use super::{
    ClearMl,
    replies::Task,
    requeue::{BEING_REQUEUED, Lost},
};
use crate::support::for_each;

impl ClearMl {
    /// Evicts the members, and returns those that it failed for. A member whose task could not be
    /// requeued keeps its gate and its worker, so that the next pass tries again.
    pub(super) async fn evict(&self, members: &[Member]) -> Result<Failures<VerbError>, Unknown> {
        let listing = &self.list().await?;
        let stopped = &self.api.tasks("stopped", 1, &mut vec![]).await?;
        let mut failures = for_each(members, |member| async move {
            let running = listing.in_progress.iter().map(|task| (task, task.worker()));
            let half_done = stopped.iter().filter(|task| task.status_reason == BEING_REQUEUED);
            let half_done = half_done.map(|task| (task, Some(task.status_message.as_str())));
            let tasks: Vec<(&Task, _)> = running.chain(half_done).collect();
            for (task, worker) in tasks.into_iter().filter(|it| self.is_on(it.1, &member.id)) {
                let pool = worker.and_then(|id| self.parse_worker(id)).map(|it| it.pool);
                let cause = format!("its machine {} is gone", member.id);
                self.requeue(&Lost { task, worker, pool, cause }, &listing.queues).await?;
            }
            Ok(())
        })
        .await;

        let cleared: Vec<_> =
            members.iter().filter(|it| !failures.contains_key(&it.id)).cloned().collect();
        failures.extend(self.set_gates(&cleared, false).await?);
        for worker in &listing.workers {
            let node = self.node_of(&worker.id);
            if node.is_some_and(|id| cleared.iter().any(|member| member.id == id)) {
                self.api.call("workers.unregister", json!({"worker": worker.id})).await?;
            }
        }
        Ok(failures)
    }
}
