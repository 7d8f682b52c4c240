//! Writes what a cloud says about its machines into their nodes.
//!
//! `track`, `reconcile` and `scale` share this step. It takes the machines that a cloud described
//! and the nodes that the caller has read, and returns what came of each write. It is the only
//! place where nodes are created.

use std::collections::BTreeMap;

use super::{invocation::Invocation, tally::Tally};
use crate::{
    config::Site,
    model::{Catalogue, Launch, Machine, Node, State},
    ports::{Scope, Unknown},
    table::{Read, run_concurrently},
    units::{Dollars, NodeId},
};

/// The nodes that a handler has already read.
pub(super) type NodesById = BTreeMap<NodeId, Read<Node>>;

/// Those of `nodes` whose machines are at `site`.
pub(super) fn nodes_at(site: &Site, nodes: &[Read<Node>]) -> NodesById {
    let there = nodes.iter().filter(|node| node.machine.site == *site);
    there.map(|node| (node.id().clone(), node.clone())).collect()
}

impl Invocation<'_> {
    /// Asks the cloud at `site` to describe the machines in `scope`.
    pub(super) async fn describe(
        self,
        site: &Site,
        scope: Scope<'_>,
    ) -> Result<Vec<Machine>, Unknown> {
        self.cloud(site).await?.describe(scope).await
    }

    /// Merges each machine into its node, and creates the node if there is none. Returns, for each
    /// machine that differs from `known`, whether its node was written.
    ///
    /// `known` only saves work. A node that is missing from it, or is out of date there, makes the
    /// write conflict, and the merge is then done on a fresh read.
    pub(super) async fn record_machines(
        self,
        machines: &[Machine],
        known: &NodesById,
    ) -> BTreeMap<NodeId, Result<bool, Unknown>> {
        let is_news = |machine: &&Machine| {
            known.get(&machine.id).is_none_or(|it| {
                it.machine != **machine || it.missing_since.is_some() || it.size.is_empty()
            })
        };
        let machines: Vec<_> = machines.iter().filter(is_news).collect();
        let lacks_size =
            |machine: &Machine| known.get(&machine.id).is_none_or(|n| n.size.is_empty());
        // If the catalogues can't be read, a node is still created, and can get its size later.
        let catalogues = if machines.iter().any(|it| it.state < State::Gone && lacks_size(it)) {
            self.table().all::<Catalogue>().await.unwrap_or_default()
        } else {
            vec![]
        };
        let writes =
            machines.iter().map(|machine| {
                let (current, catalogues) = (known.get(&machine.id).cloned(), &catalogues);
                async move {
                    (machine.id.clone(), self.record_machine(machine, current, catalogues).await)
                }
            });
        run_concurrently(writes.collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// Records machines whose nodes have not been read, and fails unless all of them are recorded.
    pub(super) async fn record_all(self, machines: &[Machine]) -> Result<(), Unknown> {
        Tally::of(self.record_machines(machines, &NodesById::new()).await.into_values()).result
    }

    /// Merges one machine into its node, and returns whether that changed the node. A node with no
    /// size yet takes its size and price from the catalogue, or a new one from its launch.
    async fn record_machine(
        self,
        machine: &Machine,
        current: Option<Read<Node>>,
        catalogues: &[Read<Catalogue>],
    ) -> Result<bool, Unknown> {
        let catalogue = catalogues.iter().find(|catalogue| catalogue.pool == machine.pool);
        let listing = catalogue.and_then(|catalogue| catalogue.listing(&machine.offer));
        let mut size_and_price =
            listing.map(|listing| (listing.size.clone(), listing.price_per_hour));

        if current.is_none() && (listing.is_none() || machine.state == State::Gone) {
            match self.table().get::<Launch>(machine.launch.as_str()).await? {
                Some(launch) => {
                    // A launch has a price of zero where none was known.
                    let price = Some(launch.price_per_hour).filter(|it| *it > Dollars::ZERO);
                    size_and_price.get_or_insert((launch.each.clone(), price));
                }
                // The machine is long dead, and its node and launch have been deleted. EC2 lists
                // such a machine for about an hour, and it must not come back as a new node.
                None if machine.state == State::Gone => return Ok(false),
                None => {}
            }
        }

        let now = self.clock.now();
        let merge = |current: Option<&Node>| {
            let mut node = current.cloned().unwrap_or_else(|| Node::new(machine.clone(), now));
            node.merge_machine(machine, now);
            if let Some(size_and_price) = size_and_price.as_ref().filter(|_| node.size.is_empty()) {
                (node.size, node.price_per_hour) = size_and_price.clone();
            }
            Some(node)
        };
        Ok(self.table().update_node(current, now, merge).await?.is_some())
    }
}
