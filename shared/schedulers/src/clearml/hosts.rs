//! Reads ClearML's workers, queues and running tasks, and turns them into the host half of a
//! [`View`].
//!
//! No one list tells a host's state. Its gate says whether it is open, its worker's reports say
//! whether it is healthy, and either its worker or a running task can show that it is busy.

use std::collections::BTreeSet;

use headcount_core::{
    model::{Host, HostState, OtherHost},
    ports::{Member, Unknown, View},
    units::{NodeId, Resources},
};
use serde_json::{Value, json};

use super::{
    ClearMl,
    replies::{Queue, Task, Worker},
    task_size,
};
use crate::bad_rows::{self, BadJson};

/// How recently a worker must have reported to count as healthy. It reports every 30 seconds. Being
/// listed is not enough, since the server lists a dead worker for ten more minutes.
const FRESH_SECONDS: u64 = 100;

/// What the server said in one round of calls.
pub(super) struct Listing {
    /// Every registered worker, including dead ones that have not expired yet.
    pub(super) workers: Vec<Worker>,
    /// The ids of the workers that reported within [`FRESH_SECONDS`].
    fresh: BTreeSet<String>,
    /// Every task that the server believes to be running.
    pub(super) in_progress: Vec<Task>,
    /// Every queue, gates included.
    pub(super) queues: Vec<Queue>,
    /// The workers, tasks and queues that could not be read, which are in none of the above.
    pub(super) bad: Vec<BadJson>,
}

impl ClearMl {
    /// Takes the instance id from a worker's id, `headcount-CLUSTER:POOL:TYPE:INSTANCE`. Returns
    /// `None` for a worker that isn't ours.
    pub(super) fn node_of(&self, worker: &str) -> Option<NodeId> {
        Some(
            worker
                .strip_prefix(&self.name_prefix)?
                .strip_prefix(':')?
                .splitn(3, ':')
                .nth(2)?
                .into(),
        )
    }

    /// The nodes that a bad record names, as a worker, as a gate or as a task's worker.
    pub(super) fn nodes_named_in(&self, row: &Value) -> Vec<NodeId> {
        let starter = row["status_message"].as_str().and_then(|it| it.rsplit(' ').next());
        let workers = [row["id"].as_str(), row["last_worker"].as_str(), starter];
        let gate = row["name"].as_str().and_then(|name| self.node_of_gate(name));
        workers.into_iter().filter_map(|it| self.node_of(it?)).chain(gate).collect()
    }

    /// Fetches the listing. Queues come last, so that a task that starts meanwhile is not counted
    /// as both running and waiting.
    pub(super) async fn list(&self) -> Result<Listing, Unknown> {
        let (mut bad, recent) = (vec![], json!({"last_seen": FRESH_SECONDS}));
        let fresh = self.api.get_all::<Worker>("workers", recent, &mut bad).await?;
        Ok(Listing {
            fresh: fresh.into_iter().map(|worker| worker.id).collect(),
            workers: self.api.get_all("workers", json!({}), &mut bad).await?,
            in_progress: self.api.tasks("in_progress", usize::MAX, &mut bad).await?,
            queues: self.api.queues(&mut bad).await?,
            bad,
        })
    }

    /// Builds a view with a host for each node that has a gate, a worker or a running task, and
    /// with the user's own idle workers.
    pub(super) fn hosts(&self, listing: &Listing, members: &[Member]) -> View {
        let mut view = View::default();
        let without_worker = |state| Host::new(state, false, false, Resources::default());
        view.hosts.extend(
            self.gates(&listing.queues).into_keys().map(|id| (id, without_worker(HostState::Open))),
        );
        for worker in &listing.workers {
            let (busy, healthy) = (worker.task.is_some(), listing.fresh.contains(&worker.id));
            if let Some(id) = self.node_of(&worker.id) {
                let host = view.hosts.entry(id).or_insert(without_worker(HostState::Closed));
                // A live worker whose gate is gone may still take one more task, so it counts as
                // busy until it has left.
                let may_take_a_task = healthy && host.state == HostState::Closed;
                host.busy = busy || may_take_a_task;
                host.healthy = healthy;
            } else if healthy && !busy && !worker.queues.is_empty() {
                let queues =
                    worker.queues.iter().map(|it| it.name.clone().unwrap_or_default()).collect();
                view.other_hosts.push(OtherHost {
                    name: worker.id.clone(),
                    queues,
                    features: vec![],
                    busy,
                    free: task_size(),
                });
            }
        }
        // A worker starts a task before it reports it, and a dead worker's task outlasts the
        // worker's entry. Either way the host is busy.
        for id in listing.in_progress.iter().filter_map(|task| self.node_of(task.worker()?)) {
            view.hosts.entry(id).or_insert(without_worker(HostState::Closed)).busy = true;
        }
        for member in members {
            if let Some(host) = view.hosts.get_mut(&member.id).filter(|host| !host.busy) {
                host.free = member.size.clone();
            }
        }
        // A record with no id may be that of any worker that has not been heard from.
        if listing.bad.iter().any(|bad| !bad.row["id"].is_string()) {
            for member in members.iter().filter(|member| member.joined) {
                if !view.hosts.get(&member.id).is_some_and(|host| host.healthy) {
                    bad_rows::mark_unknown(&mut view, member.id.clone());
                }
            }
        }
        for BadJson { row, error } in &listing.bad {
            bad_rows::report(&mut view.problems, row["id"].as_str().unwrap_or("a record"), error);
            for id in self.nodes_named_in(row) {
                bad_rows::mark_unknown(&mut view, id);
            }
        }
        // The order is fixed, so that an unchanged cluster gives an unchanged report.
        view.other_hosts.sort_by(|a, b| a.name.cmp(&b.name));
        view
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{bad_rows::is_unknown, shell::Shell};

    #[test]
    fn a_bad_worker_is_never_idle_or_absent_and_spoils_no_other() {
        let shell = Shell::default()
            .with("CLEARML_API_ACCESS_KEY", "a")
            .with("CLEARML_API_SECRET_KEY", "b");
        let server = serde_json::from_value(json!({"address": "http://127.0.0.1:9"})).unwrap();
        let clearml = ClearMl::new(&server, &"test".parse().unwrap(), &shell).unwrap();
        let members = ["i-1", "i-2"].map(|id| Member { joined: true, ..Member::stray(id.into()) });
        let good = "headcount-test:cpu:t:i-1";
        for bad in [json!({"id": "headcount-test:cpu:t:i-2", "task": 7}), json!({"id": null})] {
            let rows = serde_json::from_value(json!([{"id": good}, bad])).unwrap();
            let gate = json!([{"id": "1", "name": "headcount-test-gate-i-1"}]);
            let mut bad = vec![];
            let listing = Listing {
                workers: bad_rows::sift(rows, &mut bad),
                fresh: [good.to_owned()].into(),
                in_progress: vec![],
                queues: serde_json::from_value(gate).unwrap(),
                bad,
            };
            let view = clearml.hosts(&listing, &members);
            assert!(is_unknown(&view, "i-2") && !view.hosts[&members[0].id].busy, "{view:?}");
            assert_eq!(view.problems.len(), 1);
        }
    }
}
