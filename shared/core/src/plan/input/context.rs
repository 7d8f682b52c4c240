//! The indexed snapshot that every stage reads, and the planner's only view of time.
//!
//! Whenever a stage asks whether some time has passed and it hasn't, the context notes that time.
//! The earliest becomes the plan's deadline, at which `scale` is woken. So a stage seldom has to
//! work out for itself when its answer will next change.

use std::{cell::Cell, collections::BTreeMap};

use jiff::Timestamp;

use super::{node_view::NodeView, pool_view::PoolView};
use crate::{
    config::{BOOT_MINUTES, Config},
    model::{Apply, Fleet, Node, PlanState, Reason, Report, Wait},
    table::snapshot::Snapshot,
    units::{Duration, NodeId, PoolId},
};

/// How long the agent may try to reopen a host before we stop counting on its room.
const GIVE_UP_REOPENING: Duration = Duration::minutes(5);
/// The `boot_timeout` of a node whose pool has been removed.
const DEFAULT_BOOT_TIMEOUT: Duration = Duration::minutes(BOOT_MINUTES);

/// All that one plan is made from. Stages only read it, except to ask for a wake-up.
pub(in crate::plan) struct Context<'a> {
    pub(in crate::plan) snapshot: &'a Snapshot,
    pub(in crate::plan) config: &'a Config,
    /// The agent's last view of the scheduler. It may be stale: see `viewed_at`.
    pub(in crate::plan) report: &'a Report,
    /// The state that the last plan left.
    pub(in crate::plan) before: &'a PlanState,
    pub(in crate::plan) pools: BTreeMap<&'a PoolId, PoolView<'a>>,
    /// Every node in the table, in the order of their ids.
    pub(in crate::plan) nodes: Vec<NodeView<'a>>,
    /// When the report was last known to be true, or `None` if that is too long ago to act on.
    pub(in crate::plan) viewed_at: Option<Timestamp>,
    /// The last `apply`, with when a plan first saw it.
    pub(in crate::plan) last_apply: Apply,
    /// The generation of the plan being made.
    pub(in crate::plan) generation: u64,
    pub(in crate::plan) now: Timestamp,
    /// The earliest time that any stage has asked to be woken at.
    deadline: Cell<Timestamp>,
}

impl<'a> Context<'a> {
    pub(in crate::plan) fn new(
        snapshot: &'a Snapshot,
        before: &'a PlanState,
        now: Timestamp,
    ) -> Self {
        let config = &snapshot.applied.config;
        let pools = config.pools.iter().map(|(id, pool)| (id, PoolView::new(snapshot, id, pool)));
        let pools = pools.collect();
        let applied_at = snapshot.applied.applied_at;
        let last_apply = before.last_apply.filter(|last| last.applied_at == applied_at);
        // Nodes ignore an intent from an older generation than their own. Theirs are the newer ones
        // if the plan item has been lost, or restored from a backup.
        let newest_intent = snapshot.nodes.iter().map(|node| node.intent_generation).max();
        Self {
            snapshot,
            config,
            report: &snapshot.report,
            before,
            nodes: node_views(snapshot, &pools),
            pools,
            viewed_at: snapshot.freshly_viewed_at(now),
            last_apply: last_apply.unwrap_or(Apply { applied_at, seen_at: now }),
            generation: before.generation.max(newest_intent.unwrap_or(0)).saturating_add(1),
            now,
            deadline: Cell::new(Timestamp::MAX),
        }
    }

    /// Whether `time` has come. If it hasn't, `scale` is woken when it does.
    pub(in crate::plan) fn has_passed(&self, time: Timestamp) -> bool {
        if time > self.now {
            self.wake_at(time);
        }
        time <= self.now
    }

    /// Asks for another pass at `time`, or sooner.
    pub(in crate::plan) fn wake_at(&self, time: Timestamp) {
        self.deadline.set(self.deadline.get().min(time));
    }

    /// When time alone will next change the plan, if it ever will.
    pub(in crate::plan) fn deadline(&self) -> Option<Timestamp> {
        Some(self.deadline.get()).filter(|time| *time < Timestamp::MAX)
    }

    /// Why demand must not be acted on at all: an operator has stopped the fleet, or we have no
    /// fresh view, and so can't know which jobs wait or which nodes are idle.
    pub(in crate::plan) fn why_halted(&self) -> Option<Wait> {
        match self.snapshot.fleet {
            Fleet::Stopped { .. } => Some(Wait::FleetStopped),
            Fleet::Running => self.viewed_at.is_none().then_some(Wait::AgentSilent),
        }
    }

    /// Finds a node by its id, if the table has it.
    pub(in crate::plan) fn node(&self, id: &NodeId) -> Option<&NodeView<'a>> {
        self.nodes.get(self.nodes.binary_search_by_key(&id, |node| node.id()).ok()?)
    }

    /// Whether the cloud has accepted this node's launch, and has yet to say how it went.
    pub(in crate::plan) fn awaits_operation(&self, node: &Node) -> bool {
        let mut launches = self.snapshot.launches.iter();
        launches.any(|launch| launch.is_under_way() && launch.has_started(&node.machine))
    }

    /// Whether the agent has tried for minutes, in vain, to open this node's host again.
    pub(in crate::plan) fn will_not_reopen(&self, node: &NodeView<'_>) -> bool {
        let since = node.sighting.and_then(|sighting| sighting.reopening_since);
        since.is_some_and(|since| self.has_passed(since + GIVE_UP_REOPENING))
    }

    /// Why this node will never join, if its boot script has failed or its time has run out.
    pub(in crate::plan) fn boot_failure(&self, node: &NodeView<'_>) -> Option<Reason> {
        if node.joined_at.is_some() {
            return None;
        }
        // The rest of an all-or-nothing launch goes in the same way, so that no job can be on it.
        if node.boot_error.is_some() || node.unallocated {
            return Some(Reason::BootFailed);
        }
        // Only the agent lets a node in, so a node can't be blamed while the agent is away. An
        // agent that has just come back gets a few passes to catch up, and so does one that has
        // only just been shown the node, whose item may have been deleted and made again.
        let catching_up = self.config.agent.poll_interval * 4;
        let agent_caught_up =
            self.report.watching_since.max(node.state_since) + catching_up + Duration::seconds(10);
        let timeout = node.settings.map_or(DEFAULT_BOOT_TIMEOUT, |pool| pool.boot_timeout);
        let due = (node.machine.boot.0 + timeout).max(agent_caught_up);
        (self.viewed_at.is_some() && self.has_passed(due)).then_some(Reason::BootTimeout)
    }
}

/// Pairs each node with its host. Both are in the order of their ids, so one walk is enough.
fn node_views<'a>(
    snapshot: &'a Snapshot,
    pools: &BTreeMap<&PoolId, PoolView<'a>>,
) -> Vec<NodeView<'a>> {
    let mut nodes: Vec<&Node> = snapshot.nodes.iter().map(|node| &**node).collect();
    nodes.sort_by_key(|&node| node.id());
    let mut hosts = snapshot.report.hosts.iter().peekable();
    let views = nodes.into_iter().enumerate().map(|(index, node)| {
        while hosts.next_if(|(id, _)| *id < node.id()).is_some() {}
        let sighting = hosts.next_if(|(id, _)| *id == node.id()).map(|(_, sighting)| sighting);
        NodeView::new(index, node, pools.get(&node.machine.pool), sighting)
    });
    views.collect()
}
