//! Turns Ray's raylets into the hosts of a [`View`], and applies the agent's verbs to them.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    model::{Host, HostState, OtherHost},
    ports::{Failures, Member, Unknown, Verb, VerbError, View},
};

use super::{
    Ray, labels, resources,
    wire::{DEAD, DRAINING, Drain, DrainReason, DrainReply, IDLE, NodeState, RUNNING, Unregister},
};
use crate::{bad_rows, support::for_each};

impl Ray {
    /// Builds a view with our live hosts, the user's own open hosts, and the members that have
    /// departed.
    pub(super) fn hosts(&self, nodes: &[NodeState], members: &[Member]) -> View {
        let mut view = View::default();
        for node in nodes.iter().filter(|node| node.status != DEAD) {
            let (busy, free) = (node.status != IDLE, resources::from_bundle(&node.available));
            let is_open = matches!(node.status, RUNNING | IDLE);
            if self.is_ours(node) {
                let state = if is_open { HostState::Open } else { HostState::Closed };
                // Ray lists a node that it has lost touch with as dead, so a live one is healthy.
                // If a machine has several raylets, it is busy when any of them is.
                let host = view.hosts.entry(node.instance_id.as_str().into());
                host.or_insert(Host::new(state, busy, true, free)).busy |= busy;
            } else if is_open {
                let name = labels::other_host_name(node);
                view.other_hosts.push(OtherHost {
                    // A request for labels becomes a list of the pools and hosts that match, so
                    // each host has its own name as a feature.
                    features: vec![name.clone()],
                    name,
                    queues: vec![],
                    busy,
                    free,
                });
            }
        }
        // A status that we don't know must not pass for draining, which can't be undone.
        for node in nodes.iter().filter(|it| !matches!(it.status, RUNNING | DEAD | IDLE | DRAINING))
        {
            let error = format_args!("its status is {}", node.status);
            bad_rows::report(&mut view.problems, format_args!("node {}", node.address), error);
            if self.is_ours(node) {
                bad_rows::mark_unknown(&mut view, node.instance_id.as_str().into());
            }
        }
        // The order is fixed, so that an unchanged cluster gives an unchanged report.
        view.other_hosts.sort_by(|a, b| a.name.cmp(&b.name));
        // Dead raylets stay listed. If a node has not joined in this boot, a dead raylet with its
        // instance id is from an earlier boot, and says nothing about this one.
        let dead: BTreeSet<_> = nodes
            .iter()
            .filter(|node| node.status == DEAD)
            .map(|node| node.instance_id.as_str())
            .collect();
        let departed =
            members.iter().filter(|member| member.joined && dead.contains(member.id.as_str()));
        view.departed = departed.map(|member| member.id.clone()).collect();
        view
    }

    /// Applies the verb to every live raylet of these members.
    pub(super) async fn apply_to_raylets(
        &self,
        verb: Verb,
        members: &[Member],
    ) -> Result<Failures<VerbError>, Unknown> {
        // Ray accepts a drain even for an id that it doesn't know, so a stale id would pass for
        // success. The ids are therefore looked up afresh.
        let nodes = self.gcs.state().await?.nodes;
        let mut raylets = BTreeMap::<_, Vec<_>>::new();
        for node in nodes.iter().filter(|node| self.is_ours(node) && node.status != DEAD) {
            raylets.entry(node.instance_id.as_str()).or_default().push(node);
        }
        let raylets = &raylets;
        let calls = for_each(members, |member| async move {
            for node in raylets.get(member.id.as_str()).into_iter().flatten() {
                self.apply_to_raylet(verb, member, node).await?;
            }
            Ok(())
        });
        Ok(calls.await)
    }

    /// A raylet that refuses a drain, because it has work, is reported as [`VerbError::Refused`].
    async fn apply_to_raylet(
        &self,
        verb: Verb,
        member: &Member,
        node: &NodeState,
    ) -> Result<(), VerbError> {
        let reason = match (verb, member.reclaimed_at) {
            // A stopped machine may have been started again, and this be its new raylet. The old
            // one has said goodbye as the machine shut down, or fails Ray's own health check.
            (Verb::Evict, _) if member.is_deleted => {
                let method = "/ray.rpc.NodeInfoGcsService/UnregisterNode";
                return Ok(self.gcs.call(method, Unregister::new(node)).await?);
            }
            (Verb::Open | Verb::Evict, _) => return Ok(()),
            _ if !matches!(node.status, RUNNING | IDLE) => return Ok(()),
            (Verb::Close, Some(deadline)) => DrainReason::Preemption(deadline),
            (Verb::Close | Verb::Remove, _) => DrainReason::Idle,
        };
        let method = "/ray.rpc.autoscaler.AutoscalerStateService/DrainNode";
        let reply: DrainReply = self.gcs.call(method, Drain::new(node, reason)).await?;
        if reply.accepted { Ok(()) } else { Err(VerbError::Refused) }
    }
}

#[cfg(test)]
mod tests {
    use headcount_core::config::ray;

    use super::*;
    use crate::shell::Shell;

    #[tokio::test]
    async fn a_node_with_an_unknown_status_is_neither_idle_nor_leaving() {
        let shell = Shell::default().with("RAY_AUTH_TOKEN", "test");
        let ray = Ray::new("127.0.0.1", &"test".parse().unwrap(), &shell).unwrap();
        let node = |id: &str, status| NodeState {
            instance_id: id.into(),
            status,
            labels: [(ray::CLUSTER_LABEL.into(), "test".into())].into(),
            ..NodeState::default()
        };
        let view = ray.hosts(&[node("i-1", 9), node("i-2", IDLE), node("i-3", DRAINING)], &[]);
        assert!(bad_rows::is_unknown(&view, "i-1") && !view.hosts[&"i-2".into()].busy);
        assert_eq!((view.hosts[&"i-3".into()].state, view.problems.len()), (HostState::Closed, 1));
    }
}
