//! Machines' room, in the order that it is filled, with an index that skips what is full.

use std::ops::{Deref, Index, IndexMut};

use super::Known;
use crate::{
    model::OtherHost,
    units::{Amount, LaunchId, PoolId, Resources},
};

/// How many slots one entry of the index speaks for.
const BLOCK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Live,
    OnItsWay,
    Closed,
    Stopped,
    New,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Node(&'a Known<'a>),
    Other(&'a OtherHost),
    Launch(&'a LaunchId),
    Purchase,
}

/// One machine's room.
#[derive(Clone)]
pub(super) struct Slot<'a> {
    pub(super) tier: Tier,
    pub(super) origin: Origin<'a>,
    /// A host that isn't ours has no pool, and no known size.
    pub(super) pool: Option<&'a PoolId>,
    pub(super) size: Resources,
    pub(super) free: Resources,
    /// It holds no job, running or planned.
    pub(super) empty: bool,
    /// This plan counts on it.
    pub(super) claimed: bool,
}

impl<'a> Slot<'a> {
    pub(super) fn unused(
        tier: Tier,
        origin: Origin<'a>,
        pool: &'a PoolId,
        size: Resources,
    ) -> Self {
        Self {
            tier,
            origin,
            pool: Some(pool),
            free: size.clone(),
            size,
            empty: true,
            claimed: false,
        }
    }

    pub(super) fn node(&self) -> Option<&'a Known<'a>> {
        if let Origin::Node(node) = self.origin { Some(node) } else { None }
    }
}

#[derive(Clone)]
pub(super) struct Slots<'a> {
    all: Vec<Slot<'a>>,
    /// For each whole block that has not changed since it was summed up.
    index: Vec<Option<Most>>,
}

/// The most of each thing that any slot with a free CPU has, in one block.
#[derive(Clone, Copy, Default)]
struct Most {
    cpus: Amount,
    memory_mib: Amount,
    gpus: Amount,
    empty: bool,
}

impl Most {
    fn of(block: &[Slot<'_>]) -> Self {
        let open = block.iter().filter(|slot| slot.free.cpus > Amount::ZERO);
        open.fold(Self::default(), |most, slot| Self {
            cpus: most.cpus.max(slot.free.cpus),
            memory_mib: most.memory_mib.max(slot.free.memory_mib),
            gpus: most.gpus.max(slot.free.gpus),
            empty: most.empty || slot.empty,
        })
    }

    fn rules_out(self, each: &Resources, needs_empty: bool) -> bool {
        each.cpus > Amount::ZERO
            && (each.cpus > self.cpus
                || each.memory_mib > self.memory_mib
                || each.gpus > self.gpus
                || needs_empty && !self.empty)
    }
}

impl<'a> Slots<'a> {
    pub(super) fn new(all: Vec<Slot<'a>>) -> Self {
        Self { index: vec![None; all.len() / BLOCK], all }
    }

    pub(super) fn extend(&mut self, more: Vec<Slot<'a>>) {
        self.all.extend(more);
        self.index.resize(self.all.len() / BLOCK, None);
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot<'a>> {
        self.index.fill(None);
        self.all.iter_mut()
    }

    /// The first place at or after `from` that might hold `each`. It may be just past the end.
    pub(super) fn skip_full(
        &mut self,
        mut from: usize,
        each: &Resources,
        needs_empty: bool,
    ) -> usize {
        while from.is_multiple_of(BLOCK)
            && let Some(most) = self.index.get_mut(from / BLOCK)
            && most
                .get_or_insert_with(|| Most::of(&self.all[from..from + BLOCK]))
                .rules_out(each, needs_empty)
        {
            from += BLOCK;
        }
        from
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
        if let Some(most) = self.index.get_mut(at / BLOCK) {
            *most = None;
        }
        &mut self.all[at]
    }
}
