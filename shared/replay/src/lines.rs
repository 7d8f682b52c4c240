//! Sends each job of a log to a line. It takes the cluster file and its catalogues, and gives each
//! queue that a pool serves two lines: one for jobs that need GPUs, and one for the rest.
//!
//! The jobs of a line are tried in order of arrival.

use std::collections::{BTreeSet, HashMap};

use headcount_core::{
    config::Config,
    model::Catalogue,
    table::Read,
    units::{PoolId, Resources, plural, printable},
};

use crate::{
    stock::some_of,
    trace::{Entry, NameId, Names},
};

/// The jobs of one queue that need GPUs, or those that don't.
#[derive(Clone)]
pub(crate) struct Line {
    /// The queue, or none if the first pool names none.
    pub(crate) queues: BTreeSet<String>,
    /// The places in the cluster file's map of the pools that serve it.
    pub(crate) pools: Vec<usize>,
    /// What jobs can use of each machine that those can launch.
    pub(crate) sizes: Vec<Resources>,
    /// Whether a cap kept its jobs waiting, and no node has come or gone since.
    pub(crate) is_held_back: bool,
    /// How many jobs wait in it.
    pub(crate) waiting: u32,
    /// Whether a job has joined it or left it since it was last looked at.
    pub(crate) has_changed: bool,
}

/// Every line.
pub(crate) struct Lines<'a> {
    /// Each queue has two in a row, and the first pool's first queue comes first.
    pub(crate) all: Vec<Line>,
    names: &'a Names,
    /// The first line of each of the log's queues so far, or `None` if no pool has it.
    by_name: HashMap<NameId, Option<usize>>,
    /// How many jobs have gone to the first pool for want of a queue that a pool has.
    pub(crate) defaulted: u32,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(
        config: &Config,
        catalogues: &[Read<Catalogue>],
        first: &PoolId,
        names: &'a Names,
    ) -> Self {
        let first_queue = config.pools.get(first).and_then(|pool| pool.queues.first());
        let others: BTreeSet<_> = config.pools.values().flat_map(|pool| &pool.queues).collect();
        let others = others.into_iter().map(Some).filter(|queue| *queue != first_queue);
        let all = [first_queue].into_iter().chain(others).flat_map(|queue| {
            let serves =
                |queues: &[String]| queue.is_none_or(|it| queues.is_empty() || queues.contains(it));
            let pools = config.pools.values().enumerate().filter(|(_, pool)| serves(&pool.queues));
            let pools: Vec<_> = pools.map(|(index, _)| index).collect();
            let sizes = pools.iter().map(|index| &catalogues[*index]).flat_map(|catalogue| {
                let listings = catalogue.stock.listings.iter();
                listings.map(|it| config.usable_size(&catalogue.pool, &it.size, None))
            });
            let (queues, sizes) = (queue.into_iter().cloned().collect(), sizes.collect());
            let line =
                Line { queues, pools, sizes, is_held_back: false, waiting: 0, has_changed: false };
            // As in the planner, a job that needs no GPU is fitted to the machines that have none.
            let mut without_gpus = line.clone();
            if line.sizes.iter().any(|size| !size.has_gpus()) {
                without_gpus.sizes.retain(|size| !size.has_gpus());
            }
            [without_gpus, line]
        });
        Self { all: all.collect(), names, by_name: HashMap::new(), defaulted: 0 }
    }

    /// The place in [`Self::all`] of a job's line.
    pub(crate) fn assign(&mut self, job: &Entry) -> usize {
        let first = job.queue.and_then(|id| {
            let find = || self.all.iter().position(|line| line.queues.contains(self.names.get(id)));
            *self.by_name.entry(id).or_insert_with(find)
        });
        self.defaulted += u32::from(first.is_none());
        first.unwrap_or(0) + usize::from(job.gpus > 0)
    }

    /// Says how many jobs went to the first pool, if any did.
    pub(crate) fn note(&self, first: &PoolId) -> Option<String> {
        let unknown = self.by_name.iter().filter(|(_, line)| line.is_none());
        let unknown: BTreeSet<_> =
            unknown.map(|(id, _)| format!("`{}`", printable(self.names.get(*id)))).collect();
        let why = if unknown.is_empty() {
            "the log gives them no queue".to_owned()
        } else {
            format!("they have no queue, or one that no pool has: {}", some_of(&unknown))
        };
        let jobs = plural(self.defaulted, "job");
        (self.defaulted > 0)
            .then(|| format!("{jobs} went to the first pool, {first}, since {why}."))
    }
}
