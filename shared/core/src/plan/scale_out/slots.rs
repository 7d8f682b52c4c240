//! A slot is the room on one machine, which may be up, on its way, stopped or about to be bought.
//!
//! [`Slots`] holds them in the order that they are filled, with an index that skips the full ones.

use std::{
    ops::{Deref, Index, IndexMut},
    rc::Rc,
    slice,
};

use crate::{
    model::{Host, Offer, OtherHost},
    plan::input::NodeView,
    units::{Amount, LaunchId, PoolId, Resources},
};

/// How many slots one entry of the index covers, and how many of those one of its upper entries.
const BLOCK: usize = 16;

/// How soon a slot could take a job. Sooner tiers are filled first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::plan) enum Tier {
    /// Its host is open and healthy now.
    Live,
    /// Its node is large, and its host is closed or closing, for a cordon or for being idle. One that is
    /// being opened again counts too.
    Cordoned,
    /// It is launching, booting or being reopened.
    OnItsWay,
    /// Its node was released, and can still be taken back.
    Closed,
    /// Its machine is stopped, and must be started.
    Stopped,
    /// This plan buys it.
    New,
}

/// What a slot is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    /// No job runs there, and this plan has put nothing there.
    Idle,
    /// Jobs run there, and this plan has put nothing there.
    Busy,
    /// This plan counts on it for a waiting job or a floor, so it is kept, started or launched.
    Claimed,
    /// Its node is going, to free a cap for jobs that it can't run. It has no room.
    Withdrawn,
}

/// What a slot stands for.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Node(&'a NodeView<'a>),
    /// A host of the scheduler's that headcount did not launch.
    Other(&'a OtherHost),
    /// A machine that an earlier launch has yet to bring.
    Launch(&'a LaunchId),
    /// A machine that this plan buys.
    Purchase,
}

/// One machine's room, and what this plan has put there.
#[derive(Clone)]
pub(in crate::plan) struct Slot<'a> {
    pub(in crate::plan) tier: Tier,
    pub(super) usage: Usage,
    pub(super) origin: Origin<'a>,
    /// `None` for a host that isn't ours.
    pub(in crate::plan) pool: Option<&'a PoolId>,
    /// All that jobs could use of the machine. It is empty for a host that isn't ours.
    pub(in crate::plan) size: Resources,
    /// What is left after its running jobs, and after what this plan has put there.
    pub(super) free: Resources,
    /// The user whose jobs have it to themselves, if any have.
    pub(super) owner: Option<String>,
    /// Whether its host is known not to tell the scheduler of its cores and threads.
    pub(super) lacks_topology: bool,
    /// Whether it is claimed only by jobs whose other hosts have yet to boot.
    pub(super) awaits_others: bool,
    /// Whether a waiting job fits it, and costs less elsewhere. The scheduler would give that job
    /// the room, so the node is not opened for a later one.
    pub(super) is_turned_down: bool,
    /// For a machine that has no node yet, the offers from which the cloud may fill its launch.
    pub(super) launched_from: Option<Rc<[Offer]>>,
}

impl Usage {
    fn of_host(is_busy: bool) -> Self {
        if is_busy { Self::Busy } else { Self::Idle }
    }
}

impl<'a> Slot<'a> {
    /// A machine of ours with all its room free.
    pub(super) fn idle(tier: Tier, origin: Origin<'a>, pool: &'a PoolId, size: Resources) -> Self {
        Self {
            tier,
            usage: Usage::Idle,
            origin,
            pool: Some(pool),
            free: size.clone(),
            size,
            owner: None,
            lacks_topology: tier == Tier::Stopped,
            awaits_others: false,
            is_turned_down: false,
            launched_from: None,
        }
    }

    /// A host that isn't ours, with the free room that the scheduler reports for it.
    pub(super) fn of_other_host(host: &'a OtherHost) -> Self {
        Self {
            tier: Tier::Live,
            usage: Usage::of_host(host.busy),
            origin: Origin::Other(host),
            pool: None,
            size: Resources::default(),
            free: host.free.clone(),
            owner: None,
            lacks_topology: false,
            awaits_others: false,
            is_turned_down: false,
            launched_from: None,
        }
    }

    /// The same slot, with the jobs and the free room that the scheduler reports for its host.
    pub(super) fn with_host(self, host: &Host) -> Self {
        Self {
            usage: Usage::of_host(host.busy),
            free: host.free.clone(),
            owner: host.owner.clone(),
            lacks_topology: !host.has_topology,
            ..self
        }
    }

    /// Whether it holds no job, running or planned, and is there to be used.
    pub(in crate::plan) fn is_idle(&self) -> bool {
        self.usage == Usage::Idle
    }

    /// Whether it holds a job, running or planned, that it is not being drained of.
    pub(in crate::plan) fn is_in_use(&self) -> bool {
        matches!(self.usage, Usage::Busy | Usage::Claimed)
    }

    /// Every offer that its machine is or may turn out to be of.
    pub(super) fn offers(&self) -> &[Offer] {
        let own = self.node().map(|node| slice::from_ref(&node.machine.offer));
        own.or(self.launched_from.as_deref()).unwrap_or_default()
    }

    /// Its node, if it stands for one.
    pub(in crate::plan) fn node(&self) -> Option<&'a NodeView<'a>> {
        if let Origin::Node(node) = self.origin { Some(node) } else { None }
    }
}

/// The slots, in the order that they are filled. It dereferences to a slice of them.
///
/// First fit starts from the front for each shape, where most slots are soon full. The index lets
/// it pass over a whole block of them at once.
#[derive(Clone)]
pub(super) struct Slots<'a> {
    all: Vec<Slot<'a>>,
    /// One entry for each whole block. It is cleared whenever a slot in the block may change, and
    /// worked out again when it is next needed.
    index: Vec<Option<MostFree>>,
    /// The same for each whole run of [`BLOCK`] blocks.
    upper: Vec<Option<MostFree>>,
}

/// The most of each resource that any slot of one block has free, among those with a free CPU.
#[derive(Clone, Copy, Default)]
struct MostFree {
    cpus: Amount,
    memory_mib: Amount,
    gpus: Amount,
    any_idle: bool,
}

impl MostFree {
    fn of(block: &[Slot<'_>]) -> Self {
        let open = block.iter().filter(|slot| slot.free.cpus > Amount::ZERO);
        let each = open.map(|slot| Self {
            cpus: slot.free.cpus,
            memory_mib: slot.free.memory_mib,
            gpus: slot.free.gpus,
            any_idle: slot.is_idle(),
        });
        each.fold(Self::default(), Self::with)
    }

    fn with(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.max(other.cpus),
            memory_mib: self.memory_mib.max(other.memory_mib),
            gpus: self.gpus.max(other.gpus),
            any_idle: self.any_idle || other.any_idle,
        }
    }

    /// Whether no slot of the block can hold `each`. That is never sure of a request for no CPU,
    /// which may fit the slots that were left out.
    fn rules_out(self, each: &Resources, needs_idle: bool) -> bool {
        each.cpus > Amount::ZERO
            && (each.cpus > self.cpus
                || each.memory_mib > self.memory_mib
                || each.gpus > self.gpus
                || needs_idle && !self.any_idle)
    }
}

impl<'a> Slots<'a> {
    pub(super) fn new(all: Vec<Slot<'a>>) -> Self {
        let blocks = all.len() / BLOCK;
        Self { index: vec![None; blocks], upper: vec![None; blocks / BLOCK], all }
    }

    /// Adds slots at the end, so that they are filled last.
    pub(super) fn extend(&mut self, more: Vec<Slot<'a>>) {
        self.all.extend(more);
        self.index.resize(self.all.len() / BLOCK, None);
        self.upper.resize(self.index.len() / BLOCK, None);
    }

    /// Lends out every slot to be changed, and so clears the whole index.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot<'a>> {
        self.index.fill(None);
        self.upper.fill(None);
        self.all.iter_mut()
    }

    /// Returns the first index at or after `from` whose slot might hold `each`. It may be just past
    /// the end.
    pub(super) fn skip_full(
        &mut self,
        mut from: usize,
        each: &Resources,
        needs_idle: bool,
    ) -> usize {
        while from.is_multiple_of(BLOCK) && from / BLOCK < self.index.len() {
            let block = from / BLOCK;
            if block.is_multiple_of(BLOCK)
                && self.most_in_run(block / BLOCK).is_some_and(|it| it.rules_out(each, needs_idle))
            {
                from += BLOCK * BLOCK;
            } else if self.most_in_block(block).rules_out(each, needs_idle) {
                from += BLOCK;
            } else {
                break;
            }
        }
        from
    }

    fn most_in_block(&mut self, block: usize) -> MostFree {
        *self.index[block].get_or_insert_with(|| MostFree::of(&self.all[block * BLOCK..][..BLOCK]))
    }

    /// Returns `None` if that run of blocks is not whole.
    fn most_in_run(&mut self, run: usize) -> Option<MostFree> {
        if self.upper.get(run)?.is_none() {
            let blocks = (run * BLOCK..(run + 1) * BLOCK).map(|block| self.most_in_block(block));
            self.upper[run] = blocks.reduce(MostFree::with);
        }
        self.upper[run]
    }
}

impl<'a> Deref for Slots<'a> {
    type Target = [Slot<'a>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl<'a> Index<usize> for Slots<'a> {
    type Output = Slot<'a>;

    fn index(&self, at: usize) -> &Slot<'a> {
        &self.all[at]
    }
}

impl IndexMut<usize> for Slots<'_> {
    fn index_mut(&mut self, at: usize) -> &mut Self::Output {
        let entries = [self.index.get_mut(at / BLOCK), self.upper.get_mut(at / (BLOCK * BLOCK))];
        entries.into_iter().flatten().for_each(|most| *most = None);
        &mut self.all[at]
    }
}
