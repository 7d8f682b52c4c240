//! What the plan being made has decided for each node so far: keep it, release it or evict it.
//!
//! A stage that decides more takes the intents by value, and returns them with its additions.

use std::collections::{BTreeMap, BTreeSet};

use super::input::{Context, NodeView};
use crate::{
    model::{Intent, Reason},
    units::NodeId,
};

/// Each list has one entry for each node of the [`Context`], in its order.
pub(super) struct Intents {
    /// `None` means undecided.
    decided: Vec<Option<Intent>>,
    /// Whether the node is to be cordoned, if it is kept.
    cordoned: Vec<bool>,
}

impl Intents {
    /// The intents that a plan starts with, when nothing is decided for any node.
    pub(super) fn undecided(cx: &Context<'_>) -> Self {
        let cordoned = cx.nodes.iter().map(|node| node.cordoned).collect();
        Self { decided: vec![None; cx.nodes.len()], cordoned }
    }

    /// Cordons these nodes, and no others.
    pub(super) fn cordoning<'a>(mut self, nodes: impl Iterator<Item = &'a NodeView<'a>>) -> Self {
        self.cordoned.fill(false);
        nodes.for_each(|node| self.cordoned[node.index] = true);
        self
    }

    /// Adds decisions, each in place of any earlier one for its node.
    pub(super) fn with<'a>(
        mut self,
        decisions: impl IntoIterator<Item = (&'a NodeView<'a>, Intent)>,
    ) -> Self {
        for (node, intent) in decisions {
            self.decided[node.index] = Some(intent);
        }
        self
    }

    /// Adds the decision to release each of these nodes, for its reason.
    pub(super) fn releasing<'a>(
        self,
        nodes: impl IntoIterator<Item = (&'a NodeView<'a>, Reason)>,
    ) -> Self {
        self.with(nodes.into_iter().map(|(node, reason)| (node, Intent::Release(reason))))
    }

    /// What this plan has decided for the node, which may differ from the intent that it has
    /// stored.
    pub(super) fn get(&self, node: &NodeView<'_>) -> Option<Intent> {
        self.decided[node.index]
    }

    /// Whether the node can still be kept, and nothing but a lack of work would end it.
    pub(super) fn keeps(&self, node: &NodeView<'_>) -> bool {
        node.can_stay() && self.get(node).is_none_or(|intent| intent == Intent::Keep)
    }

    /// The decisions that differ from what the table holds, and so must be written, and which of
    /// those nodes are cordoned.
    pub(super) fn changes(&self, cx: &Context<'_>) -> (BTreeMap<NodeId, Intent>, BTreeSet<NodeId>) {
        let (mut intents, mut cordons) = (BTreeMap::new(), BTreeSet::new());
        for (node, intent) in cx.nodes.iter().filter_map(|node| Some((node, self.get(node)?))) {
            let cordoned = intent == Intent::Keep && self.cordoned[node.index];
            if (intent, cordoned) != (node.intent, node.cordoned) {
                intents.insert(node.id().clone(), intent);
                cordons.extend(cordoned.then(|| node.id().clone()));
            }
        }
        (intents, cordons)
    }
}
