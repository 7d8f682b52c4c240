//! The `track` handler, which updates nodes as soon as a message about their machines arrives.
//!
//! Messages come late, twice and out of order, so the state that one reports is never used. It is
//! only a [`Hint`] to look the machine up. The handler takes a batch of hints, and returns those
//! that failed. Only AWS sends messages, and `reconcile` makes up for a lost change of state. On the
//! other clouds, a machine sends its own news.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{invocation::Invocation, record::NodesById};
use crate::{
    config::Site,
    model::{Machine, Node, Notice},
    ports::{Failures, Scope, Unknown},
    table::run_concurrently,
    units::NodeId,
};

/// A machine that a message was about, and that should be looked up.
#[derive(Clone, Debug, PartialEq)]
pub struct Hint {
    /// The machine's instance id. It may not be one of ours.
    pub node: NodeId,
    /// Anything in the message that a look-up would not show.
    pub news: Option<News>,
}

/// What only a message can tell us, since a look-up doesn't show it.
#[derive(Clone, Debug, PartialEq)]
pub enum News {
    /// The cloud will take the machine away.
    Notice(Notice),
    /// The machine's boot script failed.
    BootFailed {
        /// When it failed, which tells this boot's failure from an earlier one's.
        at: Timestamp,
        /// The end of the script's output.
        log: String,
    },
}

impl Invocation<'_> {
    /// Looks up the hinted machines, updates their nodes, and tells the agent and `scale` of what
    /// concerns them. Returns the nodes whose hints should be delivered again.
    pub async fn track(self, hints: &[Hint]) -> Failures {
        let ids: BTreeSet<_> = hints.iter().map(|hint| hint.node.clone()).collect();
        let ids: Vec<_> = ids.into_iter().collect();
        if ids.is_empty() {
            return Failures::new();
        }
        let machines = match self.describe(&Site::Aws, Scope::Nodes(&ids)).await {
            Ok(machines) => machines,
            Err(error) => return ids.into_iter().map(|id| (id, error.clone())).collect(),
        };

        // A node that can't be read is treated as new. If it exists, that write conflicts, and the
        // merge reads it again.
        let reads: Vec<_> =
            machines.iter().map(|it| self.table().get::<Node>(it.id.as_str())).collect();
        let known =
            run_concurrently(reads).await.into_iter().filter_map(|read| read.ok().flatten());
        let known: NodesById = known.map(|node| (node.id().clone(), node)).collect();

        let mut results: Vec<_> =
            self.record_machines(&machines, &known).await.into_iter().collect();
        for hint in hints {
            if let Some(news) = &hint.news {
                results.push((hint.node.clone(), self.record_news(&hint.node, news).await));
            }
        }
        // `scale` has nothing to do for a node that is coming up, until the agent says that it has
        // joined.
        let is_coming_up = |it: &Machine| {
            it.state.is_alive() && known.get(&it.id).is_some_and(|node| node.is_billed())
        };
        let is_routine =
            hints.iter().all(|hint| hint.news.is_none()) && machines.iter().all(is_coming_up);
        match results.iter().any(|(_, result)| *result != Ok(false)) {
            true if is_routine => self.table().notify_agent(true, false).await,
            true => self.table().notify_agent_and_scale().await,
            false => {}
        }
        results.into_iter().filter_map(|(id, result)| Some((id, result.err()?))).collect()
    }

    /// Takes in what a machine on GCP or Azure says of itself, and returns whether that is believed.
    ///
    /// Anyone may have sent it, so it must quote the random id that the cloud gave the machine.
    pub async fn track_report(self, hint: &Hint, unique_id: &str) -> Result<bool, Unknown> {
        let node = self.table().get::<Node>(hint.node.as_str()).await?;
        let known = node.and_then(|node| node.machine.unique_id_digest.clone());
        if known != Some(Machine::digest_of(unique_id)) {
            return Ok(false);
        }
        if let Some(news) = &hint.news
            && self.record_news(&hint.node, news).await?
        {
            self.table().notify_agent_and_scale().await;
        }
        Ok(true)
    }

    /// Writes a message's news on its node, and returns whether that changed it. News of a machine
    /// with no node is dropped.
    async fn record_news(self, id: &NodeId, news: &News) -> Result<bool, Unknown> {
        let Some(node) = self.table().get::<Node>(id.as_str()).await? else { return Ok(false) };
        let edit = |node: &mut Node| match news {
            News::Notice(notice) => node.record_notice(*notice),
            News::BootFailed { at, log } if *at >= node.machine.boot.0 => {
                node.boot_error.get_or_insert_with(|| log.clone());
            }
            // This is a late message about an earlier boot, and says nothing about the present one.
            News::BootFailed { .. } => {}
        };
        self.table().edit_node(&node, self.clock.now(), edit).await
    }
}
