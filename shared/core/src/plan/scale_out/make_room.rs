//! Picks the nodes that have to go so that a job which a cap blocks can have a machine.
//!
//! Say that a cluster is at `max_nodes` with CPU nodes, and a GPU job arrives. Those nodes are no
//! use to the job, and they use up the cap that it needs. Idle ones go at once. Busy ones are
//! drained once the job has waited a while, or later jobs would keep them busy for ever.
//!
//! Two rules keep this from becoming a loop of ending nodes and buying them again. No node goes
//! unless that lets a job run under every cap. And the room is promised to that job in every plan
//! until it is used, so that no later job and no floor takes it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    caps::Caps,
    market::Wanted,
    request::Request,
    slots::{Slots, Tier, Usage},
};
use crate::{
    model::{Cap, Demand, Intent, Reason},
    plan::{
        input::{Context, NodeView},
        intents::Intents,
    },
    units::{Dollars, Duration, PoolId, Resources},
};

/// How long a job waits for nodes to fall idle, before busy ones are drained for it.
const PATIENCE: Duration = Duration::minutes(5);
/// A node that has been leaving for this long is stuck, and its place is no longer counted on.
const LONGEST_LEAVING: Duration = Duration::minutes(10);

const MAKING_ROOM: Intent = Intent::Release(Reason::MakingRoom);

/// The room that one plan has made so far.
#[derive(Clone)]
pub(super) struct RoomMaker<'a> {
    cx: &'a Context<'a>,
    /// The indexes of the nodes' slots that were idle when last looked at. It saves a walk over all
    /// the slots for each shape that a cap blocks.
    idle: Vec<usize>,
    /// How many nodes each pool keeps.
    kept: BTreeMap<&'a PoolId, u32>,
    /// The pools whose busy nodes a job earlier in the line is waiting for.
    awaited: BTreeSet<PoolId>,
    /// The machines that no drain would make room for: their pool, price and number. It saves a
    /// sort of all the slots for each shape that wants the same.
    in_vain: BTreeSet<(&'a PoolId, Dollars, u32)>,
    /// Whether an earlier plan has released a node to make room, and it has yet to leave.
    is_draining: bool,
    /// The nodes that are to go.
    pub(super) released: Vec<&'a NodeView<'a>>,
}

/// Jobs of one shape that got no machine.
pub(super) struct Blocked<'r, 'a> {
    pub(super) demand: &'r Demand,
    pub(super) request: &'r Request<'r>,
    /// How many units lack room: jobs, or else the ranks of one multi-node job.
    pub(super) units: u32,
    /// The machines that would do, best first.
    pub(super) wanted: &'r [Wanted<'a>],
}

impl<'a> RoomMaker<'a> {
    /// Starts with nothing released, and tells `caps` of the nodes that are going anyway.
    pub(super) fn new(
        cx: &'a Context<'a>,
        slots: &Slots<'a>,
        caps: &mut Caps<'a>,
        intents: &Intents,
    ) -> Self {
        let mut kept = BTreeMap::<_, u32>::new();
        for node in &cx.nodes {
            *kept.entry(node.pool).or_default() += u32::from(intents.keeps(node));
            if is_going(cx, node) {
                caps.set_going(node.pool, node.price, true);
            }
        }
        let is_idle_node = |&index: &usize| slots[index].is_idle() && slots[index].node().is_some();
        Self {
            cx,
            idle: (0..slots.len()).filter(is_idle_node).collect(),
            kept,
            awaited: BTreeSet::new(),
            in_vain: BTreeSet::new(),
            is_draining: cx.nodes.iter().any(|node| node.intent == MAKING_ROOM && node.can_stay()),
            released: vec![],
        }
    }

    /// Makes room for as many of the jobs as idle nodes allow, or else for one of them by draining.
    /// Returns whether any room is promised to them.
    pub(super) fn make_room(
        &mut self,
        slots: &mut Slots<'a>,
        caps: &mut Caps<'a>,
        blocked: &Blocked<'_, 'a>,
    ) -> bool {
        let Blocked { demand, request, units, wanted } = *blocked;
        let for_one_job = |it: &Wanted<'_>| request.ranks.div_ceil(it.holds);
        let wanted = wanted.iter().filter(|it| !it.is_refused);
        let wanted: Vec<_> =
            wanted.filter(|it| caps.could_allow(it.pool, it.price, for_one_job(it))).collect();
        if wanted.is_empty() {
            return false;
        }

        self.idle.retain(|&index| slots[index].is_idle());
        let unusable = self.idle.iter().copied().filter(|&at| request.units_on(&slots[at]) == 0);
        let mut idle = Self::candidates(slots, unusable);
        let mut has_room = wanted.iter().any(|machine| {
            let machines = units.div_ceil(machine.holds);
            // A multi-node job needs all its machines at once. Other jobs can use any that come.
            let (times, at_once) = if request.ranks > 1 { (1, machines) } else { (machines, 1) };
            (0..times).take_while(|_| self.free(slots, caps, &mut idle, machine, at_once)).count()
                > 0
        });

        // A stalled job may start on no node at all, so no busy one is drained for it.
        let has_stalled = request.ruled_out.is_some();
        if has_stalled || request.pools.iter().all(|pool| self.awaited.contains(*pool)) {
            return has_room;
        }
        // If the nodes that we have could run the job, it is the scheduler's task to clear them.
        let is_served = has_room || request.fits_when_empty(slots);
        let is_overdue = !is_served && self.cx.has_passed(demand.waiting_since + PATIENCE);
        let untried =
            |it: &&Wanted<'_>| !self.in_vain.contains(&(it.pool, it.price, for_one_job(it)));
        let wanted: Vec<_> = wanted.into_iter().filter(untried).collect();
        if !wanted.is_empty() && (is_overdue || !is_served && self.is_draining) {
            // A drain that has begun goes on, even if the job's wait has been timed afresh.
            let may_drain = |&at: &usize| {
                slots[at].node().is_some_and(|node| {
                    (is_overdue || node.intent == MAKING_ROOM) && !self.awaited.contains(node.pool)
                })
            };
            let mut any = Self::candidates(slots, (0..slots.len()).filter(may_drain));
            has_room =
                wanted.iter().any(|it| self.free(slots, caps, &mut any, it, for_one_job(it)));
            if is_overdue && !has_room {
                self.in_vain.extend(wanted.iter().map(|it| (it.pool, it.price, for_one_job(it))));
            }
        }
        if is_served || has_room {
            self.awaited.extend(request.pools.iter().copied().cloned());
        }
        has_room
    }

    /// Returns those of the slots whose nodes may be released, with the best to release last.
    fn candidates(
        slots: &Slots<'a>,
        among: impl Iterator<Item = usize>,
    ) -> Vec<(usize, &'a NodeView<'a>)> {
        let unclaimed = among.filter(|&at| matches!(slots[at].usage, Usage::Idle | Usage::Busy));
        let mut nodes: Vec<_> = unclaimed
            .filter_map(|at| {
                Some((at, slots[at].node().filter(|_| slots[at].tier < Tier::Stopped)?))
            })
            .filter(|(_, node)| node.can_stay() && node.joined_at.is_some() && !node.is_protected())
            .collect();
        // Those already released come first, so that each pass picks the same nodes as the last.
        nodes.sort_by_key(|&(at, node)| {
            let cpus_in_use = slots[at].size.cpus.minus(slots[at].free.cpus);
            let is_released = (node.intent != MAKING_ROOM, node.intent == Intent::Keep);
            (node.is_busy(), is_released, cpus_in_use, node.idle_since(), node.id())
        });
        nodes.reverse();
        nodes
    }

    /// Releases enough of the candidates for so many machines to fit under every cap, and promises
    /// the room. If they are not enough it releases none, and returns false.
    fn free(
        &mut self,
        slots: &mut Slots<'a>,
        caps: &mut Caps<'a>,
        candidates: &mut Vec<(usize, &'a NodeView<'a>)>,
        machine: &Wanted<'a>,
        machines: u32,
    ) -> bool {
        let mut picked = vec![];
        while let Err(cap) = caps.room_later(machine.pool, machine.price, machines) {
            let helps = |&(_, node): &(usize, &NodeView<'_>)| {
                let pool = node.pool;
                let min_nodes = node.settings.map_or(0, |it| it.min_nodes_at(self.cx.now));
                let frees_some = node.place_in().is_none() || matches!(cap, Cap::MaxNodes { .. });
                // Another pool keeps its `min_nodes`. In the job's pool, the new node makes it up.
                cap.covers(pool)
                    && frees_some
                    && (pool == machine.pool || self.kept[pool] > min_nodes)
            };
            let Some(position) = candidates.iter().rposition(helps) else {
                for (position, (at, node)) in picked.into_iter().rev() {
                    self.set_going(caps, node, false);
                    candidates.insert(position, (at, node));
                }
                return false;
            };
            let (at, node) = candidates.remove(position);
            self.set_going(caps, node, true);
            picked.push((position, (at, node)));
        }
        caps.promise(machine.pool, machines, machine.price);
        for (_, (at, node)) in picked {
            let slot = &mut slots[at];
            (slot.usage, slot.free) = (Usage::Withdrawn, Resources::default());
            self.released.push(node);
        }
        true
    }

    fn set_going(&mut self, caps: &mut Caps<'a>, node: &'a NodeView<'a>, is_going: bool) {
        caps.set_going(node.pool, node.price, is_going);
        let kept = self.kept.entry(node.pool).or_default();
        *kept = if is_going { *kept - 1 } else { *kept + 1 };
    }
}

/// Whether the node is past being kept, and will give up its place under the caps before long.
fn is_going(cx: &Context<'_>, node: &NodeView<'_>) -> bool {
    if !node.machine.state.is_alive() || node.can_stay() || node.end_error.is_some() {
        return false;
    }
    if node.is_busy() {
        // Where a close can't be undone, this is a node that is being drained.
        return node.intent == MAKING_ROOM;
    }
    node.intent == MAKING_ROOM && node.host().is_none()
        || node.leaving_since.is_some_and(|since| !cx.has_passed(since + LONGEST_LEAVING))
}
