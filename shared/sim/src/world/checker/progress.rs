//! Checks that the cluster keeps working: the first job in line starts (promise 11), floors hold
//! through a change (12), and the agent goes on reading the scheduler whatever its verbs do (7).
//!
//! Like cost, this is judged only in a calm.

use headcount_core::{
    config::Pool,
    model::{Intent, Listing, Reason, Shape},
    timing::LONGEST_POLL,
    units::{Dollars, Duration, PoolId, count},
};

use crate::{
    head::Dialect, node_os::usable_memory, region::catalogue, violation::Promise, world::World,
};

/// How long the first job in line may wait. It may need a busy node to drain, and then a machine
/// that proves too small, and then another. The jobs of a calm run for ten minutes at most.
const LONGEST_WAIT: Duration = Duration::minutes(50);

/// What a pool can launch, each at the size that its host really has.
fn listings(pool: &Pool) -> Vec<Listing> {
    let mut listings = catalogue::stock(pool).map(|it| it.listings).unwrap_or_default();
    for Listing { size, .. } in &mut listings {
        size.memory_mib = usable_memory(size.memory_mib);
        size.extend(pool.resources.iter());
    }
    listings
}

impl World {
    /// Records that the agent reads the scheduler.
    pub(crate) fn note_view(&mut self) {
        self.checker.viewed_at = self.now;
    }

    pub(super) fn check_progress(&mut self) {
        if self.checker.calm.is_none() {
            return;
        }
        if self.checker.viewed_at + LONGEST_POLL < self.now {
            let what = "the agent has stopped reading the scheduler".to_owned();
            self.record_violation(Promise::TroubleStaysLocal, what);
        }
        self.check_first_in_line();
        self.check_floors();
    }

    fn check_first_in_line(&mut self) {
        let (now, first) = (self.now, self.head.waiting().next().map(|job| job.id));
        let Some(calm) = &mut self.checker.calm else { return };
        let same = calm.first_in_line.filter(|(id, _)| Some(*id) == first);
        calm.first_in_line = same.or(first.map(|id| (id, now)));
        let is_overdue = same.is_some_and(|(_, since)| since + LONGEST_WAIT <= now);
        if calm.is_faulty || !is_overdue || self.expires_at_once() {
            return;
        }
        // Ray can't close a busy node without harm to its jobs, so there a job waits for an idle
        // one.
        let has_rivals = self.head.jobs.len() > 1 && self.head.dialect == Dialect::Ray;
        let job = self.head.waiting().next().filter(|_| !has_rivals);
        let was_changed = self.checker.superseded.iter().any(|(at, _)| now < *at + LONGEST_WAIT);
        if let Some(job) = job.filter(|job| !was_changed && self.could_hold(&job.work.shape)) {
            let what = format!("job {} is first in line, and has not started", job.id);
            self.record_violation(Promise::JobsStart, what);
        }
    }

    /// Returns whether some pool could run a job of this shape, on one machine for each rank, under
    /// every cap and beside the other pools' `min_nodes`.
    pub(super) fn could_hold(&self, shape: &Shape) -> bool {
        let config = &self.config;
        let is_spent = config.max_cost_per_month.is_some_and(|it| it <= self.checker.spent * 2);
        let mut pools =
            config.pools.iter().filter(|(_, pool)| shape.admits(&pool.queues, |_| true));
        pools.any(|(id, pool)| {
            let others = || config.pools.iter().filter(|(other, _)| *other != id).map(|(_, it)| it);
            let dearest = |pool| listings(pool).iter().filter_map(|it| it.price_per_hour).max();
            let floor_cost =
                |pool| dearest(pool).unwrap_or_default() * Pool::min_nodes_at(pool, self.now);
            let others_cost: Dollars = others().map(floor_cost).sum();
            let others_nodes: u32 = others().map(|pool| pool.min_nodes_at(self.now)).sum();
            listings(pool).into_iter().any(|listing| {
                let cost = listing.price_per_hour.unwrap_or_default() * shape.ranks;
                !is_spent
                    && listing.size.holds(&shape.each) > 0
                    // A GPU machine is not bought for a job that needs none.
                    && listing.size.has_gpus() == shape.each.has_gpus()
                    && shape.ranks <= pool.max_nodes
                    && config.max_nodes.is_none_or(|most| shape.ranks + others_nodes <= most)
                    && pool.max_cost_per_hour.is_none_or(|most| cost <= most)
                    && config.max_cost_per_hour.is_none_or(|most| cost + others_cost <= most)
            })
        })
    }

    /// Plays the user who cancels a job that is too large for every machine of the cluster file.
    pub(crate) fn cancel_oversized_jobs(&mut self) {
        let pools = || self.config.pools.values();
        self.head.cancel(|job| {
            let shape = &job.work.shape;
            let own = pools().filter(|pool| shape.admits(&pool.queues, |_| true));
            own.flat_map(listings).all(|listing| listing.size.holds(&shape.each) == 0)
        });
    }

    /// Checks that a pool which has had its `min_nodes` ready keeps four fifths of them so.
    fn check_floors(&mut self) {
        let ready = |pool: &PoolId| {
            let hosts = self.head.hosts.iter().filter(|(_, host)| host.healthy && !host.closed);
            count(
                hosts
                    .filter(|(id, _)| self.guests.get(*id).is_some_and(|os| os.pool == *pool))
                    .count(),
            )
        };
        // A node may also go for a job's sake or for the budget's, or be killed from outside.
        let has_other_cause = !self.head.deaf_to.is_empty()
            || self.instances().any(|it| {
                let intent = self.node(&it.id).map(|node| node.intent);
                matches!(
                    intent,
                    Some(
                        Intent::Release(Reason::MakingRoom | Reason::OverBudget) | Intent::Evict(_)
                    )
                )
            });
        let floors = self.config.pools.iter().filter(|(_, pool)| pool.min_nodes > 0);
        let floors: Vec<_> =
            floors.map(|(id, pool)| (id.clone(), pool.min_nodes, ready(id))).collect();
        for (pool, least, ready) in floors {
            let Some(calm) = &mut self.checker.calm else { return };
            if has_other_cause {
                calm.at_floor.clear();
            } else if ready >= least {
                calm.at_floor.insert(pool);
            } else if calm.at_floor.contains(&pool) && ready < least - least.div_ceil(5) {
                let what = format!("pool {pool} has {ready} nodes ready, of {least}");
                self.record_violation(Promise::FloorsHold, what);
            }
        }
    }

    /// Records that a machine is lost through no choice of headcount's, so that a floor may dip.
    pub(crate) fn note_loss(&mut self) {
        if let Some(calm) = &mut self.checker.calm {
            calm.at_floor.clear();
        }
    }
}
