//! The replay's stand-in for the cloud and the agent. It holds the nodes, and carries out each plan
//! at once and without fail. Only a boot takes time, and the making and lifting of a cordon.
//!
//! Every change to a node goes through [`Fleet::update`], which keeps the totals and the indexes in
//! step. So nothing here has to walk all the nodes, however many there are.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque},
};

use headcount_core::{
    config::{Config, IdleTimeout, Pool},
    model::{Boot, Catalogue, End, Intent, Launch, Machine, Membership, Node, Source, State},
    plan::{Plan, RightSizing},
    table::Read,
    units::{Amount, Dollars, Duration, NodeId, PoolId},
};
use jiff::Timestamp;

use crate::{
    member::Member,
    results::Spend,
    room::{Number, PoolRoom},
};

/// How many of the agent's passes go by before a cordon is made or lifted: it has to see the cause,
/// and then the plan.
const PASSES_TO_CORDON: u32 = 2;

/// The nodes.
pub(crate) struct Fleet<'a> {
    config: &'a Config,
    boot_time: Duration,
    /// The pools, in the order of the cluster file's map.
    pub(crate) pools: Vec<PoolNodes<'a>>,
    /// Every node by its number. A terminated one is dropped at once.
    members: Vec<Option<Box<Member>>>,
    /// The nodes that are not [settled](PoolNodes::is_settled), which every plan must be shown.
    pub(crate) noteworthy: BTreeSet<Number>,
    /// The booting nodes, with when each will join.
    joins: VecDeque<(Timestamp, Number)>,
    /// The nodes whose cordons have changed, with when the agent will see to each.
    cordons: VecDeque<(Timestamp, Number)>,
    /// When nodes reach their idle timeouts. Those that have had a job since are still in it.
    timeouts: BinaryHeap<Reverse<(Timestamp, Number)>>,
    /// When the open nodes reach their `expire_after`.
    expiries: BTreeSet<(Timestamp, Number)>,
    pub(crate) totals: Totals,
    /// How many machines have been launched or started so far.
    pub(crate) launched: u32,
    /// Whether a node has changed in a way that the next plan may act on.
    pub(crate) has_news: bool,
    /// Whether a job has started or ended on a large node that is not cordoned.
    pub(crate) may_need_cordons: bool,
}

/// The nodes of one pool.
pub(crate) struct PoolNodes<'a> {
    pub(crate) id: &'a PoolId,
    pub(crate) settings: &'a Pool,
    right_sizing: RightSizing,
    /// The room on its open nodes, and on the closed ones that are kept.
    pub(crate) room: PoolRoom,
    pub(crate) closed_room: PoolRoom,
    /// How many nodes are both busy and kept, by their price and their CPUs.
    pub(crate) busy: BTreeMap<(Dollars, Amount), u32>,
    /// How many are paid for.
    up: u32,
    /// How many jobs have had their first node here.
    pub(crate) jobs_started: u32,
}

/// The sums over all the nodes.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) paid_nodes: u32,
    pub(crate) busy_nodes: u32,
    /// How many nodes are stopped or have been released.
    unwanted_nodes: u32,
    pub(crate) per_hour: Spend<Dollars>,
}

impl PoolNodes<'_> {
    /// Whether the nodes that it should keep depend on how many are busy.
    fn follows_use(&self) -> bool {
        let Pool { idle_timeout, min_nodes, spare_nodes, schedules, .. } = self.settings;
        *idle_timeout == IdleTimeout::Auto
            || min_nodes.max(spare_nodes) > &0
            || !schedules.is_empty()
    }

    /// When an empty node is let go, if that is a fixed time.
    fn timeout(&self, member: &Member) -> Option<Timestamp> {
        let IdleTimeout::Fixed(limit) = self.settings.idle_timeout else { return None };
        let limit = self.right_sizing.idle_timeout(member.node.size.cpus, limit);
        Some(limit.end(member.idle_since)).filter(|time| *time < Timestamp::MAX)
    }

    /// Whether the next plan may cordon the node.
    fn may_cordon(&self, member: &Member) -> bool {
        self.right_sizing.is_large(member.node.size.cpus)
            && member.is_kept()
            && !member.node.cordoned
    }

    /// Whether the node is busy, and only a waiting job or a cap could make a plan change it.
    fn is_settled(&self, member: &Member) -> bool {
        member.is_kept() && member.jobs > 0 && !member.awaits_agent() && !self.may_cordon(member)
    }

    fn room_of(&mut self, member: &Member) -> &mut PoolRoom {
        let is_open = member.node.membership == Membership::Open;
        if is_open { &mut self.room } else { &mut self.closed_room }
    }

    /// Whether any node is empty.
    pub(crate) fn has_idle(&self) -> bool {
        self.room.has_idle() || self.closed_room.has_idle()
    }
}

impl<'a> Fleet<'a> {
    /// Makes a fleet with no nodes.
    pub(crate) fn new(
        config: &'a Config,
        catalogues: &[Read<Catalogue>],
        boot_time: Duration,
    ) -> Self {
        let pools =
            config.pools.iter().zip(catalogues).map(|((id, settings), catalogue)| PoolNodes {
                id,
                settings,
                right_sizing: RightSizing::of(config, settings, &catalogue.stock),
                room: PoolRoom::default(),
                closed_room: PoolRoom::default(),
                busy: BTreeMap::new(),
                up: 0,
                jobs_started: 0,
            });
        Self {
            config,
            boot_time,
            pools: pools.collect(),
            members: vec![],
            noteworthy: BTreeSet::new(),
            joins: VecDeque::new(),
            cordons: VecDeque::new(),
            timeouts: BinaryHeap::new(),
            expiries: BTreeSet::new(),
            totals: Totals::default(),
            launched: 0,
            has_news: true,
            may_need_cordons: false,
        }
    }

    pub(crate) fn member(&self, number: Number) -> Option<&Member> {
        self.members.get(number as usize)?.as_deref()
    }

    /// Changes a node, unless it has been terminated.
    pub(crate) fn update<T>(
        &mut self,
        number: Number,
        change: impl FnOnce(&mut Member) -> T,
    ) -> Option<T> {
        let mut member = self.take(number)?;
        let was = (member.jobs > 0, member.is_kept());
        let free_before = member.free.cpus;
        let result = change(&mut member);
        let (pool, is) = (&self.pools[member.pool], (member.jobs > 0, member.is_kept()));
        self.may_need_cordons |=
            pool.may_cordon(&member) && (is != was || member.free.cpus != free_before);
        if is != was {
            self.has_news |= pool.follows_use();
            let timeout = pool.timeout(&member).filter(|_| is == (false, true));
            self.timeouts.extend(timeout.map(|time| Reverse((time, number))));
        }
        // A node that has been released leaves the scheduler as soon as it has no job.
        if member.jobs == 0 && member.node.intent != Intent::Keep && member.node.can_stay() {
            member.edit().membership = Membership::Left;
            self.has_news = true;
        }
        self.put(number, member);
        Some(result)
    }

    /// Takes a node out of the fleet, its totals and its indexes.
    fn take(&mut self, number: Number) -> Option<Box<Member>> {
        let member = self.members.get_mut(number as usize)?.take()?;
        let (pool, is_busy) = (&mut self.pools[member.pool], member.jobs > 0);
        self.totals.paid_nodes -= u32::from(member.is_up());
        self.totals.unwanted_nodes -= u32::from(member.node.intent != Intent::Keep);
        self.totals.busy_nodes -= u32::from(member.is_up() && is_busy);
        self.totals.per_hour = self.totals.per_hour.zip(member.spend(), |all, own| all - own);
        pool.up -= u32::from(member.is_up());
        if member.is_kept() {
            pool.room_of(&member).remove(number, &member.free, is_busy);
            self.expiries.remove(&(expiry(pool.settings, &member), number));
        }
        if member.is_kept() && is_busy {
            pool.busy.entry(member.kind()).and_modify(|count| *count -= 1);
        }
        if !pool.is_settled(&member) {
            self.noteworthy.remove(&number);
        }
        Some(member)
    }

    /// Undoes [`Self::take`].
    fn put(&mut self, number: Number, member: Box<Member>) {
        let (pool, is_busy) = (&mut self.pools[member.pool], member.jobs > 0);
        self.totals.paid_nodes += u32::from(member.is_up());
        self.totals.unwanted_nodes += u32::from(member.node.intent != Intent::Keep);
        self.totals.busy_nodes += u32::from(member.is_up() && is_busy);
        self.totals.per_hour = self.totals.per_hour.zip(member.spend(), |all, own| all + own);
        pool.up += u32::from(member.is_up());
        if member.is_kept() {
            pool.room_of(&member).insert(number, &member.free, is_busy);
            let expiry = Some(expiry(pool.settings, &member)).filter(|it| *it < Timestamp::MAX);
            self.expiries.extend(expiry.map(|time| (time, number)));
        }
        if member.is_kept() && is_busy {
            *pool.busy.entry(member.kind()).or_default() += 1;
        }
        if !pool.is_settled(&member) {
            self.noteworthy.insert(number);
        }
        self.members[number as usize] = Some(member);
    }

    /// When the next booting node will join.
    pub(crate) fn next_join(&self) -> Option<Timestamp> {
        self.joins.front().map(|(time, _)| *time)
    }

    /// Opens to jobs each node whose boot is over, and returns whether there were any.
    pub(crate) fn open_booted_nodes(&mut self, now: Timestamp) -> bool {
        let mut any = false;
        while let Some((_, number)) = self.joins.pop_front_if(|(time, _)| *time <= now) {
            any = true;
            self.update(number, |member| {
                if member.node.membership == Membership::Absent {
                    let node = member.edit();
                    (node.membership, node.joined_at) = (Membership::Open, Some(now));
                    member.idle_since = now;
                }
            });
        }
        any
    }

    /// When the agent next makes or lifts a cordon.
    pub(crate) fn next_cordon(&self) -> Option<Timestamp> {
        self.cordons.front().map(|(time, _)| *time)
    }

    /// Closes and opens the hosts whose time has come, and returns whether any was opened.
    pub(crate) fn apply_cordons(&mut self, now: Timestamp) -> bool {
        let mut any_opened = false;
        while let Some((_, number)) = self.cordons.pop_front_if(|(time, _)| *time <= now) {
            self.update(number, |member| match (member.awaits_agent(), member.node.cordoned) {
                (true, true) => member.edit().membership = Membership::Closed,
                (true, false) => (member.edit().membership, any_opened) = (Membership::Open, true),
                (false, _) => {}
            });
        }
        any_opened
    }

    /// When a node reaches its idle timeout, of those that no plan has seen to.
    pub(crate) fn next_timeout(&mut self) -> Option<Timestamp> {
        loop {
            let &Reverse((time, number)) = self.timeouts.peek()?;
            let is_due_then =
                |it: &Member| it.jobs == 0 && self.pools[it.pool].timeout(it) == Some(time);
            if self.member(number).is_some_and(is_due_then) {
                return Some(time);
            }
            self.timeouts.pop();
        }
    }

    /// Takes in that a plan has seen to every idle timeout up to `now`.
    pub(crate) fn forget_timeouts(&mut self, now: Timestamp) {
        while self.timeouts.peek().is_some_and(|Reverse((time, _))| *time <= now) {
            self.timeouts.pop();
        }
    }

    /// The first time after this one at which an open node reaches its `expire_after`.
    pub(crate) fn next_expiry(&self, after: Timestamp) -> Option<Timestamp> {
        self.expiries.range((after, Number::MAX)..).next().map(|(time, _)| *time)
    }

    /// Whether time alone can change what becomes of a node, other than by a fixed idle timeout.
    pub(crate) fn depends_on_time(&self, now: Timestamp) -> bool {
        self.totals.unwanted_nodes > 0
            || self.has_expired_nodes(now)
            || self.pools.iter().any(PoolNodes::follows_use)
    }

    /// Whether any pool pays for more nodes than it keeps when there are no jobs.
    pub(crate) fn is_over_its_floors(&self, now: Timestamp) -> bool {
        self.pools.iter().any(|pool| pool.up > pool.settings.floor_at(now))
    }

    /// Whether an open node has reached its `expire_after`.
    pub(crate) fn has_expired_nodes(&self, now: Timestamp) -> bool {
        self.expiries.first().is_some_and(|(time, _)| *time <= now)
    }

    /// Whether a change to this intent only makes or lifts a busy node's cordon, which gives the next
    /// plan nothing to do.
    pub(crate) fn only_cordons(&self, id: &NodeId, intent: Intent) -> bool {
        intent == Intent::Keep
            && self.member(number_of(id)).is_some_and(|it| it.is_kept() && it.jobs > 0)
    }

    /// Changes, ends and launches nodes as a plan says.
    pub(crate) fn carry_out(&mut self, plan: &Plan, now: Timestamp) {
        for (id, intent) in &plan.intents {
            let number = number_of(id);
            let awaits_agent = self.update(number, |member| {
                let node = member.edit();
                (node.intent, node.cordoned) = (*intent, plan.cordons.contains(id));
                member.awaits_agent()
            });
            let due = now + self.config.agent.poll_interval * PASSES_TO_CORDON;
            self.cordons.extend((awaits_agent == Some(true)).then_some((due, number)));
        }
        for (id, how) in &plan.ends {
            let number = number_of(id);
            if let Some(mut member) = self.take(number).filter(|_| *how == End::Stop) {
                let node = member.edit();
                (node.machine.state, node.state_since) = (State::Stopped, now);
                self.put(number, member);
            }
        }
        for launch in &plan.launches {
            self.launch(launch, now);
        }
    }

    /// Makes a launch's machines, or starts its stopped ones. The first offer always succeeds.
    fn launch(&mut self, launch: &Launch, now: Timestamp) {
        match &launch.source {
            Source::Restart { nodes } => {
                for id in nodes.keys() {
                    if let Some(stopped) = self.take(number_of(id)) {
                        let Node { machine, size, price_per_hour, first_boot, .. } = &*stopped.node;
                        let first_boot = first_boot.or(Some(machine.boot));
                        let machine =
                            Machine { boot: Boot(now), state: State::Running, ..machine.clone() };
                        let (size, price_per_hour) = (size.clone(), *price_per_hour);
                        self.boot(
                            Node { size, price_per_hour, first_boot, ..Node::new(machine, now) },
                            now,
                        );
                    }
                }
            }
            Source::New { offers, count, .. } => {
                for _ in 0..*count {
                    let machine = Machine {
                        id: format!("{:09}", self.members.len()).into(),
                        site: launch.site.clone(),
                        pool: launch.pool.clone(),
                        launch: launch.id.clone(),
                        revision: None,
                        offer: offers[0].clone(),
                        boot: Boot(now),
                        state: State::Running,
                        state_reason: None,
                        hostname: None,
                        unique_id_digest: None,
                        address: None,
                    };
                    self.members.push(None);
                    let (size, price_per_hour) = (launch.each.clone(), Some(launch.price_per_hour));
                    self.boot(Node { size, price_per_hour, ..Node::new(machine, now) }, now);
                }
            }
        }
    }

    fn boot(&mut self, node: Node, now: Timestamp) {
        let (number, id) = (number_of(node.id()), &node.machine.pool);
        let pool = self.pools.partition_point(|pool| pool.id < id);
        let usable = self.config.usable_size(id, &node.size, None);
        self.put(number, Box::new(Member::new(node, pool, usable, now)));
        self.joins.push_back((now + self.boot_time, number));
        self.launched += 1;
    }
}

/// A node's id is its number, padded so that ids sort in the same order.
fn number_of(id: &NodeId) -> Number {
    id.as_str().parse().unwrap_or(Number::MAX)
}

fn expiry(pool: &Pool, member: &Member) -> Timestamp {
    pool.expire_after.end(member.node.launched_at())
}
