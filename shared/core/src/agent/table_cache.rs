//! The agent's copy of the cluster file, the nodes and the plan's deadline.
//!
//! Reading every node on every pass would be costly, so a pass reads only the [`ChangeCounter`],
//! and the rest when that has moved or the copy is a minute old. An old copy is safe to act on,
//! because a membership is written only if the node is still as it was read.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    model::{Applied, ChangeCounter, Membership, Node, PlanState, Spending, Waiting},
    ports::Unknown,
    table::{DamagedItem, Read, Table},
    units::Duration,
};

/// How long a copy is used at most, in case a writer died before it raised the change counter.
const MAX_AGE: Duration = Duration::minutes(1);

/// What the agent last read of the table.
pub(super) struct TableCache {
    /// The cluster file.
    pub(super) applied: Read<Applied>,
    /// Every node, oldest boot first, with those that have left at the end. Where nodes share a
    /// host name, the one that is in the scheduler, or is next to be, therefore comes first.
    pub(super) nodes: Vec<Read<Node>>,
    /// The node items that can't be read. Their hosts are left alone.
    pub(super) damaged: Vec<DamagedItem>,
    /// When the plan wants `scale` to be woken.
    pub(super) deadline: Option<Timestamp>,
    /// What waited for machines when the plan was last read, which may be a minute ago.
    pub(super) waiting: Vec<Waiting>,
    /// The meters as they stood then.
    pub(super) spending: Spending,
    /// The change counter as it was just before the rest was read.
    counter: ChangeCounter,
    /// When the cluster file and the nodes were read.
    read_at: Timestamp,
}

impl TableCache {
    /// The id of every node item, damaged or not.
    pub(super) fn node_ids(&self) -> impl Iterator<Item = &str> {
        let damaged = self.damaged.iter().map(|item| item.key.id.as_str());
        self.nodes.iter().map(|node| node.id().as_str()).chain(damaged)
    }

    /// Takes in the nodes that the agent has written.
    pub(super) fn replace_nodes(&mut self, written: Vec<Read<Node>>) {
        if written.is_empty() {
            return;
        }
        let mut written: BTreeMap<_, _> =
            written.into_iter().map(|node| (node.id().clone(), node)).collect();
        for node in &mut self.nodes {
            if let Some(new) = written.remove(node.id()) {
                *node = new;
            }
        }
        sort(&mut self.nodes);
    }

    /// Returns an up-to-date copy, and reads again only those parts of `old` that may have changed.
    pub(super) async fn refresh(
        old: Option<Self>,
        table: Table<'_>,
        now: Timestamp,
    ) -> Result<Self, Unknown> {
        // The counter is read first, so that a change made during the other reads moves it again.
        let counter = table.only::<ChangeCounter>().await?.map(|read| *read).unwrap_or_default();
        let has_current_nodes = |old: &Self| {
            old.counter.changes == counter.changes
                && (old.read_at..old.read_at + MAX_AGE).contains(&now)
        };
        match old.filter(has_current_nodes) {
            Some(old) if old.counter == counter => Ok(old),
            Some(old) => {
                let PlanState { deadline, waiting, spending, .. } = read_plan(table).await?;
                Ok(Self { deadline, waiting, spending, counter, ..old })
            }
            None => {
                let applied = table
                    .only()
                    .await?
                    .ok_or_else(|| Unknown("no cluster file is stored".to_owned()))?;
                let (mut nodes, damaged) = table.all_and_damaged::<Node>().await?;
                sort(&mut nodes);
                tracing::debug!(nodes = nodes.len(), "read the nodes");
                let PlanState { deadline, waiting, spending, .. } = read_plan(table).await?;
                Ok(Self {
                    applied,
                    nodes,
                    damaged,
                    deadline,
                    waiting,
                    spending,
                    counter,
                    read_at: now,
                })
            }
        }
    }
}

fn sort(nodes: &mut [Read<Node>]) {
    nodes.sort_by_key(|node| (node.membership == Membership::Left, node.machine.boot));
}

async fn read_plan(table: Table<'_>) -> Result<PlanState, Unknown> {
    Ok(table
        .only::<PlanState>()
        .await?
        .map(|plan| Arc::unwrap_or_clone(plan.value))
        .unwrap_or_default())
}
