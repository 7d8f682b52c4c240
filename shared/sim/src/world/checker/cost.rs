//! Checks that money is well spent: every launch is used by a job or a floor, a steady demand gives
//! a steady fleet, and the month's spending is known. These are parts of promises 5 and 8.
//!
//! A passing fault can waste any launch, so all of this is judged only in a calm: a stretch in
//! which calls are prompt and none fails.

use std::collections::BTreeSet;

use headcount_core::{
    config::Config,
    model::Launch,
    units::{Dollars, Duration, Limit, NodeId, count},
};

use crate::{
    region::Instance,
    violation::Promise,
    world::{TICK, World, checker_state::Calm},
};

/// How long after the last change in demand or settings the fleet must have settled. A rolling
/// change may need it all.
const SETTLING_TIME: Duration = Duration::minutes(60);
/// How many nodes a pool that backs off may try in a calm of two hours, one at a time.
const TRIALS: u32 = 10;

/// Returns what an instance costs for an hour, with this file's own prices if it gives any.
pub(super) fn price_under(config: &Config, instance: &Instance) -> Dollars {
    let pool = instance.tag("headcount-pool").and_then(|id| config.pools.get(&id.into()));
    let own = pool.and_then(|pool| pool.price_per_hour.as_ref()?.of(&instance.machine.name.into()));
    let own = own.filter(|_| instance.reservation.is_none());
    own.unwrap_or(instance.machine.price(instance.capacity_type, instance.subnet.zone))
}

impl World {
    /// Starts judging cost and progress. No passing fault may be on until [`Self::end_calm`].
    pub fn begin_calm(&mut self) {
        self.checker.calm = Some(Calm {
            is_faulty: false,
            changed_at: self.now,
            job_counts: (0, 0),
            spare_launches: 0,
            first_in_line: None,
            at_floor: BTreeSet::new(),
            untold_since: None,
        });
    }

    /// Records that a lasting fault has begun, which may waste launches and hold jobs up.
    pub fn note_lasting_fault(&mut self) {
        if let Some(calm) = &mut self.checker.calm {
            calm.is_faulty = true;
        }
        self.checker.justified_machines +=
            self.config.pools.values().map(|it| it.max_nodes).sum::<u32>();
    }

    /// Stops judging cost and progress.
    pub fn end_calm(&mut self) {
        self.checker.calm = None;
    }

    /// Records that a job starts on the machine. If that takes a spare, the spare's replacement may
    /// rightly go again as soon as the job ends.
    pub(crate) fn note_use(&mut self, id: &NodeId) {
        let now = self.now;
        let pool = self.guests.get(id).and_then(|os| self.config.pools.get(&os.pool));
        let has_spares = pool.is_some_and(|pool| pool.spare_nodes_at(now) > 0);
        let history = self.history(id);
        history.used = true;
        let was_idle = history.worked_at.max(history.ready_at).is_some_and(|at| at + TICK < now);
        if let Some(calm) = &mut self.checker.calm {
            calm.spare_launches += u32::from(has_spares && was_idle);
        }
    }

    /// Records that `old` has been replaced, which may leave any machine of today's unused.
    pub(super) fn note_change(&mut self, old: &Config) {
        let (alive, config) = (count(self.alive().count()), &self.config);
        let Some(calm) = &mut self.checker.calm else { return };
        calm.changed_at = self.now;
        calm.spare_launches += alive;
        let limits = |config: &Config, id| {
            let pool = config.pools.get(id)?;
            let cluster = (config.max_nodes, config.max_cost_per_hour, config.max_cost_per_month);
            Some((pool.min_nodes, pool.max_nodes, pool.max_cost_per_hour, cluster))
        };
        let kept = old.pools.keys().filter(|id| limits(old, id) == limits(config, id));
        let kept: BTreeSet<_> = kept.collect();
        calm.at_floor.retain(|id| kept.contains(id));
    }

    /// Adds one tick's cost of the live machines.
    pub(super) fn update_spending(&mut self) {
        if self.checker.calm.is_some() {
            self.checker.spent += self.hourly_cost().over(TICK);
        }
    }

    fn hourly_cost(&self) -> Dollars {
        self.alive().map(|it| price_under(&self.config, it)).sum()
    }

    /// Returns whether a pool replaces its nodes before they can do anything.
    pub(super) fn expires_at_once(&self) -> bool {
        let is_short = |limit| matches!(limit, Limit::After(time) if time < Duration::minutes(10));
        self.config.pools.values().any(|pool| is_short(pool.expire_after))
    }

    /// Checks that few machines have gone unused, and that the plan knows what has been spent.
    pub(super) fn check_cost(&mut self) {
        let job_counts = (self.head.submitted, self.head.finished);
        let Some(calm) = &mut self.checker.calm else { return };
        if std::mem::replace(&mut calm.job_counts, job_counts) != job_counts {
            calm.changed_at = self.now;
        }
        let (is_faulty, spare_launches) = (calm.is_faulty, calm.spare_launches);

        let is_over = |id: &NodeId, boot| {
            !self.state_of(id).is_alive() || self.guests.get(id).is_none_or(|os| os.boot != boot)
        };
        let histories = self.checker.histories.iter();
        let unused = histories.filter(|((id, boot), it)| !it.used && is_over(id, *boot)).count();
        // Without a fault, a pool may once be filled for jobs that then find room elsewhere. With
        // one, it may be filled a few times before the back-off begins.
        let fills = self.config.pools.values().map(|pool| pool.max_nodes).sum::<u32>();
        let most =
            if is_faulty || self.expires_at_once() { fills * 3 + TRIALS } else { fills.min(4) };
        // Each job that runs ends the back-off of a floor whose nodes expire at once.
        let fresh_starts = if self.expires_at_once() { self.head.finished * 3 } else { 0 };
        if count(unused) > most + spare_launches + fresh_starts {
            self.record_violation(Promise::NoRunaway, format!("{unused} machines went unused"));
        }

        // The plan hears of a machine up to a minute late, and a lost plan is restored from a copy
        // that is a few minutes old.
        let Some(state) = self.plan_state().filter(|_| !self.scale_is_off) else { return };
        let known = state.spending.at(self.now).total().this_month;
        let spent = self.checker.spent;
        if known * 3 + Dollars::cents(50) < spent * 2 {
            self.record_violation(Promise::CapsHold, format!("{spent} is spent, not {known}"));
        }
    }

    /// Checks that a launch has a cause: something has changed lately, or a node has expired. The
    /// month's budget must not be spent either, unless the machines are reserved.
    pub(super) fn check_launch_is_due(&mut self, launch: &Launch) {
        let Some(calm) = &self.checker.calm else { return };
        let pools = || self.config.pools.values();
        let changes_by_itself =
            pools().any(|pool| pool.expire_after != Limit::Never || !pool.schedules.is_empty());
        if !calm.is_faulty && !changes_by_itself && calm.changed_at + SETTLING_TIME < self.now {
            self.record_violation(Promise::NoRunaway, "the fleet has not settled".to_owned());
        }
        let is_well_over = |config: &Config| {
            let budget = config.max_cost_per_month;
            budget.is_some_and(|budget| budget * 2 + Dollars::cents(50) < self.checker.spent)
        };
        if launch.reservation().is_none() && self.recent_configs().all(is_well_over) {
            self.record_violation(Promise::CapsHold, "a launch came after the budget".to_owned());
        }
    }
}
