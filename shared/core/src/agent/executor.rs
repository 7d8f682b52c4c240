//! Writes the memberships that `membership` decided on, and returns the verbs that may follow.
//!
//! A node's new membership is written first, and its verb goes to the scheduler only if that write
//! succeeds. So the agent never removes a host whose node `scale` has just taken back, and the
//! table shows what an agent that dies halfway may have done.

use super::{calls::Batches, membership::Step};
use crate::{
    config::Config,
    model::{Membership, Node},
    ports::{Clock, Member, Unknown},
    table::{Read, Table, run_concurrently},
    units::NodeId,
};

/// The ports that memberships are written through.
#[derive(Clone, Copy)]
pub(super) struct Executor<'a> {
    pub(super) table: Table<'a>,
    pub(super) clock: &'a dyn Clock,
}

impl Executor<'_> {
    /// Writes the memberships in `steps`. Returns the hosts for each verb, and the nodes that it
    /// wrote, or `None` for those if any write was not made. A failed write is added to `problems`,
    /// and holds up no other node.
    pub(super) async fn record_steps(
        &self,
        config: &Config,
        steps: Vec<(&Read<Node>, Step)>,
        problems: &mut Vec<String>,
    ) -> (Batches, Option<Vec<Read<Node>>>) {
        let (changing, mut ready): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|(node, step)| step.changes(node));
        let writes: Vec<_> = changing
            .iter()
            .map(|(node, step)| self.write_membership(node, step.membership))
            .collect();
        let results = run_concurrently(writes).await;
        for ((node, step), result) in changing.into_iter().zip(&results) {
            match result {
                Ok(Some(_)) => ready.push((node, step)),
                // The node has changed since it was read, so the next pass decides again.
                Ok(None) => {}
                Err(error) => problems.push(format!("can't write {}: {error}", node.id())),
            }
        }
        let mut batches = Batches::new();
        for (node, verb) in ready.into_iter().filter_map(|(node, step)| Some((node, step.verb?))) {
            batches.entry(verb).or_default().push(Member::of(node, config));
        }
        (batches, results.into_iter().map(|result| result.ok()?).collect())
    }

    /// Writes a node's membership, with the times of joining and leaving that follow from it.
    ///
    /// It writes nothing, and returns `None`, unless the node is just as it was read. The step was
    /// decided from that reading, and `scale` may have taken the node back since.
    async fn write_membership(
        &self,
        read: &Read<Node>,
        membership: Membership,
    ) -> Result<Option<Read<Node>>, Unknown> {
        let now = self.clock.now();
        let joined_at = read.joined_at.or((membership == Membership::Open).then_some(now));
        let merge = |node: Option<&Node>| {
            let node = node.filter(|node| *node == &**read)?;
            let leaving_since =
                (membership >= Membership::Leaving).then(|| node.leaving_since.unwrap_or(now));
            Some(Node { membership, joined_at, leaving_since, ..node.clone() })
        };
        self.table.update_node(Some(read.clone()), now, merge).await
    }

    /// Marks a leaving node as open again, after the scheduler has refused to remove its host.
    ///
    /// Nothing else undoes `leaving`. After any other failure the removal may have taken effect,
    /// and the node would be counted as room while its host disappears.
    pub(super) async fn undo_leaving(&self, id: &NodeId) -> Result<(), Unknown> {
        match self.table.get::<Node>(id.as_str()).await? {
            Some(node) if node.membership == Membership::Leaving => {
                self.write_membership(&node, Membership::Open).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
