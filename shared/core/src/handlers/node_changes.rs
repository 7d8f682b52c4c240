//! Carries out what a committed plan says of the nodes: writes their intents, and stops or terminates
//! their machines. It takes the plan with its snapshot, and returns whether every order was taken.

use std::collections::BTreeMap;

use super::{invocation::Invocation, tally::Tally};
use crate::{
    config::Site,
    model::{End, Host, Intent, Node, PlanState, State},
    plan::{Plan, Snapshot},
    ports::Unknown,
    table::{Read, run_concurrently},
    units::NodeId,
};

/// How many intents are written before the agent is told of them.
const INTENTS_AT_ONCE: usize = 200;

impl Invocation<'_> {
    /// Tries every change, and then returns the first error, or else whether the clouds took every
    /// order. A machine's reason is on its node before it dies.
    pub(super) async fn change_nodes(
        self,
        snapshot: &Snapshot,
        plan: &Plan,
    ) -> Result<bool, Unknown> {
        let nodes: BTreeMap<_, _> = snapshot.nodes.iter().map(|node| (node.id(), node)).collect();
        let write = async |ids: &[&NodeId]| {
            let writes = ids.iter().map(|id| {
                self.write_intent(nodes[id], snapshot.report.host(id), plan.intents[*id], plan)
            });
            Tally::of(run_concurrently(writes.collect::<Vec<_>>()).await).result
        };
        let (mut first, rest): (Vec<_>, Vec<_>) =
            plan.intents.keys().partition(|id| plan.ends.contains_key(id));
        let mut batches = rest.chunks(INTENTS_AT_ONCE);
        first.extend(batches.next().into_iter().flatten());
        let mut written = write(&first).await;
        let ended = self.end_nodes(&nodes, plan).await;
        for batch in batches {
            if self.is_superseded(plan).await {
                break;
            }
            self.table().notify_agent(true, false).await;
            written = written.and(write(batch).await);
        }
        written.and(ended)
    }

    /// Whether a later plan has been committed. Its own run writes whatever is still needed.
    async fn is_superseded(self, plan: &Plan) -> bool {
        let latest = self.table().only::<PlanState>().await.ok().flatten();
        latest.is_some_and(|it| it.generation > plan.ledger.generation)
    }

    /// Ends the plan's machines, with one call for each site and way of ending.
    async fn end_nodes(
        self,
        nodes: &BTreeMap<&NodeId, &Read<Node>>,
        plan: &Plan,
    ) -> Result<bool, Unknown> {
        let claims: Vec<_> =
            plan.ends.iter().map(|(id, how)| self.claim_to_end(nodes[id], *how)).collect();
        let claimed = run_concurrently(claims).await;
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for ((id, how), _) in plan.ends.iter().zip(&claimed).filter(|(_, it)| **it == Ok(true)) {
            // Nodes that never joined go apart, so that no other waits for their consoles.
            let node = nodes[id];
            let batch = (&node.machine.site, *how, node.has_boot_to_explain());
            batches.entry(batch).or_default().push(node);
        }
        let ends: Vec<_> = (batches.iter())
            .map(|((site, how, _), nodes)| self.end_machines(site, *how, nodes))
            .collect();
        let ended: Result<Vec<_>, _> = run_concurrently(ends).await.into_iter().collect();
        Tally::of(claimed).result.and(ended).map(|taken| !taken.contains(&false))
    }

    /// Returns whether the machine may be ended.
    ///
    /// An operator can protect a stopped node at any time, even after the plan was made. So its
    /// termination is marked on the node first, and whichever of the two is written first wins.
    async fn claim_to_end(self, read: &Read<Node>, how: End) -> Result<bool, Unknown> {
        let is_stopped = read.machine.state.is_stopping_or_stopped();
        if how == End::Stop || !is_stopped || read.termination_ordered {
            return Ok(true);
        }
        let mark = |node: &mut Node| node.termination_ordered |= !node.is_protected();
        self.table().edit_node(read, self.clock.now(), mark).await
    }

    /// Writes a node's new intent, and returns whether that changed the node.
    async fn write_intent(
        self,
        node: &Read<Node>,
        host: Option<&Host>,
        intent: Intent,
        plan: &Plan,
    ) -> Result<bool, Unknown> {
        let (now, fault) = (self.clock.now(), node.present_fault(host));
        let (cordoned, generation) = (plan.cordons.contains(node.id()), plan.ledger.generation);
        let edit = |it: &mut Node| it.set_intent(intent, cordoned, fault, generation, now);
        self.table().edit_node(node, now, edit).await
    }

    /// Stops or terminates machines at one site. Returns whether the cloud took every order. If it
    /// won't end one, that is written on its node and is not an error here.
    async fn end_machines(
        self,
        site: &Site,
        how: End,
        nodes: &[&Read<Node>],
    ) -> Result<bool, Unknown> {
        self.keep_boot_logs_before_ending(nodes).await;
        let ids: Vec<NodeId> = nodes.iter().map(|node| node.id().clone()).collect();
        tracing::info!(?how, nodes = ?ids, "ending");
        let failures = self.cloud(site).await?.end(how, &ids).await;
        let now = self.clock.now();
        let next_state = match how {
            End::Stop => State::Stopping,
            End::Terminate => State::Terminating,
        };
        let writes = nodes.iter().map(|node| {
            let failure = failures
                .get(node.id())
                .inspect(|error| tracing::warn!(node = %node.id(), %error, "could not end"));
            self.table().edit_node(node, now, move |node| match failure {
                // If the machine is going all the same, it was only the reply that was lost.
                Some(_) if node.machine.state >= next_state => {}
                Some(Unknown(error)) => {
                    node.end_error.get_or_insert_with(|| error.clone());
                }
                None => {
                    node.end_error = None;
                    // On AWS an event will bring the new state. The other clouds may list the
                    // machine as running until the very end.
                    if !site.sends_events() {
                        node.advance_state(next_state, now);
                    }
                }
            })
        });
        Tally::of(run_concurrently(writes.collect::<Vec<_>>()).await).result?;
        Ok(failures.is_empty())
    }
}
