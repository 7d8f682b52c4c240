//! Decides how a job of the log lies across nodes. It takes the job's totals and the sizes that its
//! queue's pools can launch, and returns the shape that the planner is given.

use std::collections::BTreeSet;

use headcount_core::{
    model::{Placement, Shape, Spread},
    units::{Amount, Resources},
};

use crate::trace::Entry;

/// All that a job's shape depends on, besides its queue.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    cpus: u32,
    memory_mib: u64,
    gpus: u32,
    nodes: Option<u32>,
}

impl Needs {
    pub(crate) fn of(job: &Entry) -> Self {
        let Entry { cpus, memory_mib, gpus, nodes, .. } = *job;
        Self {
            cpus: cpus.max(1),
            memory_mib,
            gpus,
            nodes: nodes.map(|it| it.get().min(cpus.max(1))),
        }
    }

    /// The job's shape, in these queues.
    ///
    /// A job keeps the number of nodes that it had. If that is more than one and the machines are
    /// too small, it takes more. If the log gives none, a job that fits one machine stays on one,
    /// and a larger one takes as few whole nodes as it can or, if nodes are shared, CPUs wherever
    /// they are free, on up to twice as many nodes.
    pub(crate) fn shape(
        self,
        queues: &BTreeSet<String>,
        sizes: &[Resources],
        exclusive: bool,
    ) -> Shape {
        let fits = |nodes: u32| sizes.iter().any(|size| size.holds(&self.on_each_of(nodes)) > 0);
        let (least, most) = match self.nodes {
            Some(1) => (1, 1),
            nodes => (nodes.unwrap_or(1), self.cpus),
        };
        let nodes = fewest(least, most, fits).unwrap_or(least);
        let shape = |each| Shape { queues: queues.clone(), exclusive, ..Shape::of(each) };
        if nodes == 1 {
            shape(self.on_each_of(1))
        } else if exclusive || self.nodes.is_some() || self.gpus > 0 {
            Shape { ranks: nodes, spread: Spread::Distinct, ..shape(self.on_each_of(nodes)) }
        } else {
            let placement =
                Placement { max_hosts: Some(nodes.saturating_mul(2)), ..Placement::default() };
            Shape { ranks: self.cpus, placement, ..shape(self.on_each_of(self.cpus)) }
        }
    }

    /// The room that it needs on each of so many nodes.
    fn on_each_of(self, nodes: u32) -> Resources {
        let (cpus, gpus) = (self.cpus.div_ceil(nodes), self.gpus.div_ceil(nodes));
        Resources::new(cpus.into(), self.memory_mib.div_ceil(nodes.into()), gpus.into())
    }

    /// What one of so many ranks uses, which may be less than the whole units that it takes.
    pub(crate) fn used_by_one_of(self, ranks: u32) -> Resources {
        let totals = [
            ("cpus", self.cpus.into()),
            ("memory_mib", self.memory_mib),
            ("gpus", self.gpus.into()),
        ];
        totals
            .into_iter()
            .map(|(name, all)| (name, Amount::whole(all).split(ranks.into())))
            .collect()
    }
}

/// The least number in a range that passes a test, which every larger one passes too.
fn fewest(mut low: u32, mut high: u32, passes: impl Fn(u32) -> bool) -> Option<u32> {
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) { high = middle } else { low = middle + 1 }
    }
    passes(low).then_some(low)
}
