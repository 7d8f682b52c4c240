//! An index of the free room on the open nodes. It takes what a job needs, and finds nodes for it
//! without looking at those that are too full.

use std::{cmp::Reverse, collections::BTreeSet, iter};

use headcount_core::{
    model::{Shape, Spread},
    units::{Amount, Resources},
};

/// A node's place in the order of launch.
pub(crate) type Number = u32;

/// The GPUs, CPUs and memory that are free or needed. Nodes are sorted by them in this order.
type Amounts = [Amount; 3];

fn amounts(resources: &Resources) -> Amounts {
    [resources.gpus, resources.cpus, resources.memory_mib]
}

fn holds(free: Amounts, each: Amounts) -> u32 {
    iter::zip(free, each).map(|(free, each)| free.holds(each)).fold(u32::MAX, u32::min)
}

/// The room on some of one pool's nodes.
#[derive(Default)]
pub(crate) struct PoolRoom {
    /// The nodes that have jobs, the fullest first.
    busy: BTreeSet<(Amounts, Number)>,
    /// The empty nodes, the smallest first.
    idle: BTreeSet<(Amounts, Number)>,
    /// The free CPUs of all of them, which rule out most jobs at once when the pool is full.
    free_cpus: Amount,
}

impl PoolRoom {
    pub(crate) fn insert(&mut self, node: Number, free: &Resources, is_busy: bool) {
        self.free_cpus = self.free_cpus.plus(free.cpus);
        if is_busy { &mut self.busy } else { &mut self.idle }.insert((amounts(free), node));
    }

    /// Takes out a node that was added with these same figures.
    pub(crate) fn remove(&mut self, node: Number, free: &Resources, is_busy: bool) {
        self.free_cpus = self.free_cpus.minus(free.cpus);
        if is_busy { &mut self.busy } else { &mut self.idle }.remove(&(amounts(free), node));
    }

    /// Whether any node is empty.
    pub(crate) fn has_idle(&self) -> bool {
        !self.idle.is_empty()
    }

    /// The busy nodes that hold `each`, the fullest first.
    pub(crate) fn busy_with(&self, each: &Resources) -> impl Iterator<Item = Number> {
        holding(&self.busy, amounts(each)).map(|(_, node)| node)
    }
}

/// Those of the nodes that hold `each`, in their order.
fn holding(
    nodes: &BTreeSet<(Amounts, Number)>,
    each: Amounts,
) -> impl Iterator<Item = (Amounts, Number)> {
    let ([_, cpus, memory], mut from) = (each, (each, 0));
    iter::from_fn(move || {
        loop {
            let &(free, node) = nodes.range(from..).next()?;
            if holds(free, each) > 0 {
                from = (free, node + 1);
                return Some((free, node));
            }
            // No other node before this point in the order has enough either.
            from = ([free[0], free[1].max(cpus), memory], 0);
        }
    })
}

/// Finds nodes for all of a job's ranks, with how many go on each, or returns `None`.
///
/// The nodes with the least free room come first, as on Slurm, and on Grid Engine with `load_formula
/// slots`. If that takes more hosts than the job allows, it gets those with the most.
pub(crate) fn find<'a>(
    pools: impl Iterator<Item = &'a PoolRoom> + Clone,
    shape: &Shape,
) -> Option<Vec<(Number, u32)>> {
    let free_cpus = pools.clone().map(|it| it.free_cpus).fold(Amount::ZERO, Amount::plus);
    if free_cpus < shape.each.cpus.times(shape.ranks) {
        return None;
    }
    let each = amounts(&shape.each);
    let most = if shape.spread == Spread::Distinct { 1 } else { shape.ranks };
    let max_hosts = shape.placement.max_hosts.unwrap_or(shape.ranks) as usize;
    let lists =
        pools.flat_map(|it| [&it.idle].into_iter().chain((!shape.exclusive).then_some(&it.busy)));
    let take = |nodes: &[(Amounts, Number)]| {
        let mut left = shape.ranks;
        let picks = nodes.iter().take(max_hosts).map_while(|&(free, node)| {
            let ranks = Some(holds(free, each).min(most).min(left)).filter(|ranks| *ranks > 0)?;
            left -= ranks;
            Some((node, ranks))
        });
        Some(picks.collect()).filter(|_| left == 0)
    };

    let mut nodes: Vec<_> =
        lists.clone().flat_map(|it| holding(it, each).take(max_hosts)).collect();
    nodes.sort_unstable();
    take(&nodes).or_else(|| {
        shape.placement.max_hosts?;
        let roomiest = |list: &'a BTreeSet<(Amounts, Number)>| {
            list.range((each, 0)..).rev().filter(|(free, _)| holds(*free, each) > 0).take(max_hosts)
        };
        let mut nodes: Vec<_> = lists.flat_map(roomiest).copied().collect();
        nodes.sort_unstable_by_key(|&(free, node)| (Reverse(holds(free, each)), node));
        take(&nodes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_just_the_nodes_that_a_scan_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut any = || Resources::new(rng.u64(0..5), rng.u64(0..5), rng.u64(0..3));
        let nodes: Vec<_> = (0..200).map(|node| (node, any())).collect();
        let mut room = PoolRoom::default();
        for (node, free) in &nodes {
            room.insert(*node, free, true);
        }
        for each in iter::repeat_with(any).take(200) {
            let scanned = nodes.iter().filter(|(_, free)| free.holds(&each) > 0);
            let scanned: BTreeSet<_> = scanned.map(|(node, _)| *node).collect();
            assert_eq!(room.busy_with(&each).collect::<BTreeSet<_>>(), scanned, "{each}");
        }
    }
}
