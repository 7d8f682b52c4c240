//! Creates and deletes *gates*, the empty queues by which we start and stop ClearML workers. It
//! takes a batch of members, and returns those that it failed for.
//!
//! A worker looks its queues up before each round of polling, and exits if one is missing. That
//! happens between tasks, so no task is lost. ClearML doesn't document this behaviour, which is why
//! the manual says to pin the version of `clearml-agent`.

use std::collections::BTreeMap;

use headcount_core::{
    ports::{Failures, Member, Unknown, VerbError},
    units::NodeId,
};
use serde_json::json;

use super::{ClearMl, queues, replies::Queue};
use crate::support::{for_each, lock};

/// The one system tag for which a server with its default settings leaves a queue out of its lists.
const HIDDEN: &str = "k8s-glue";

impl ClearMl {
    /// The name of a node's gate. The boot script derives the same one.
    fn gate_name(&self, id: &str) -> String {
        format!("{}-gate-{id}", self.name_prefix)
    }

    /// The node whose gate has this name, if it is a gate's.
    pub(super) fn node_of_gate(&self, name: &str) -> Option<NodeId> {
        Some(name.strip_prefix(&self.gate_name(""))?.into())
    }

    /// Picks our gates out of a list of queues, by the node that each belongs to.
    pub(super) fn gates<'a>(&self, queues: &'a [Queue]) -> BTreeMap<NodeId, &'a Queue> {
        queues.iter().filter_map(|queue| Some((self.node_of_gate(&queue.name)?, queue))).collect()
    }

    /// Creates the members' gates if `open`, and otherwise deletes them. A gate that is already as
    /// it should be is left alone, so this can be repeated.
    pub(super) async fn set_gates(
        &self,
        members: &[Member],
        open: bool,
    ) -> Result<Failures<VerbError>, Unknown> {
        let mut bad = vec![];
        let queues = &self.api.queues(&mut bad).await?;
        let unreadable: &Vec<_> = &bad.iter().flat_map(|it| self.nodes_named_in(&it.row)).collect();
        let gates = &self.gates(queues);
        let changes = for_each(members, |member| async move {
            let (endpoint, body) = match gates.get(&member.id) {
                None if unreadable.contains(&member.id) => {
                    return Err(Unknown("its gate's record can't be read".to_owned()).into());
                }
                None if open => {
                    let name = self.gate_name(member.id.as_str());
                    ("queues.create", json!({"name": name, "system_tags": [HIDDEN]}))
                }
                Some(gate) if !open => {
                    self.empty_gate(member, gate, queues).await?;
                    ("queues.delete", json!({"queue": gate.id, "force": true}))
                }
                _ => return Ok(()),
            };
            // A view may be taken at any point of the call.
            lock(&self.departures).note_gate_change(member);
            let result = self.api.call(endpoint, body).await;
            lock(&self.departures).note_gate_change(member);
            Ok(result.map(drop)?)
        });
        Ok(changes.await)
    }

    /// Moves any task that someone has put in a gate to the first queue of its node's pool. If there
    /// is no such queue, or the server refuses, deleting the gate takes the task out of the queue.
    async fn empty_gate(
        &self,
        member: &Member,
        gate: &Queue,
        queues: &[Queue],
    ) -> Result<(), Unknown> {
        let target = queues::first_of(member.pool.as_ref(), &self.pools()?, queues);
        for task in gate.tasks() {
            let cause = format!("it was in {}, a queue that is headcount's own", gate.name);
            let moved = match target {
                Some(queue) => {
                    let result = self
                        .api
                        .call("tasks.enqueue", json!({"task": task, "queue": queue.id}))
                        .await;
                    result.map(|_| &queue.name)
                }
                None => Err(Unknown("its pool is gone".to_owned())),
            };
            match moved {
                Ok(name) => self.record(task, "moved", &format!("{cause}, and is now in {name}")),
                Err(error) => {
                    self.record(task, "dequeued", &format!("{cause}, and can't be moved: {error}"));
                }
            }
        }
        Ok(())
    }
}
