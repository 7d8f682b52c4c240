//! Drives a replay. It takes a cluster file and a job log, and returns what was measured.
//!
//! The clock jumps from one event to the next: a job arrives or ends, a node finishes its boot, or
//! a plan comes due. Nothing changes in between, so quiet stretches of a log cost nothing to
//! replay.

use headcount_core::{
    config::{Config, Scheduler},
    model::Catalogue,
    table::Read,
    units::{Duration, count},
};
use jiff::Timestamp;
use rayon::prelude::*;

use crate::{
    fleet::Fleet,
    lines::Lines,
    options::{Options, Replayer},
    pacing::Pacing,
    planner::Planner,
    queue::JobQueue,
    results::Results,
    stock::Sources,
    trace::Trace,
};

/// When nothing has run or started for this long, the waiting jobs are dropped so that the replay
/// ends. It is over a month, since a monthly cap on cost may rightly hold jobs back until the next.
const GIVE_UP_AFTER: Duration = Duration::hours(40 * 24);

/// After the last job, the replay goes on until every pool is down to its floor, but for no longer
/// than this. A pool may keep its nodes for ever.
const WIND_DOWN: Duration = Duration::hours(24);

/// The most passes of the planner at one instant, in case its decisions never settle.
const MAX_PASSES: usize = 100;

/// How many jobs go by between two reports of progress.
const JOBS_PER_REPORT: u32 = 1000;

/// Runs every job of the log on a cluster with this file, at the bundled prices.
///
/// It fails, with a message for the user, if the log is empty, if no node could boot in time, or if
/// the size or the price of an instance type is not known.
pub fn replay(config: &Config, trace: &Trace, options: &Options) -> Result<Results, String> {
    Replayer { trace, options, prices: None, on_progress: &|_| {} }.replay(config)
}

impl Replayer<'_> {
    /// Does [`replay`] with these prices, and reports its progress.
    pub fn replay(&self, config: &Config) -> Result<Results, String> {
        Ok(Replay::new(config, self)?.run(self))
    }

    /// Replays the log once for each file, as many at a time as there are cores.
    pub fn replay_all(&self, configs: &[Config]) -> Vec<Result<Results, String>> {
        configs.par_iter().map(|config| self.replay(config)).collect()
    }
}

/// A replay in progress.
pub(crate) struct Replay<'a> {
    now: Timestamp,
    fleet: Fleet<'a>,
    queue: JobQueue<'a>,
    pub(crate) planner: Planner,
    pacing: Pacing,
    /// The CPUs of the largest machine in the first pool's queue.
    node_cpus: f64,
    results: Results,
}

impl<'a> Replay<'a> {
    /// Starts with no nodes, at the arrival of the first job.
    pub(crate) fn new(config: &'a Config, replayer: &Replayer<'a>) -> Result<Self, String> {
        let Replayer { trace, options, prices, .. } = *replayer;
        let now = trace.jobs.first().ok_or("there are no jobs")?.arrives;
        let mut sources = Sources::new(prices);
        let catalogues = config.pools.iter().map(|(id, pool)| {
            if pool.boot_timeout <= options.boot_time {
                return Err(format!(
                    "no node would boot within pool {id}'s boot_timeout; raise that, or lower --boot"
                ));
            }
            Ok(Read::unstored(Catalogue::new(id.clone(), pool, sources.stock(id, pool)?, now)))
        });
        let catalogues: Vec<_> = catalogues.collect::<Result<_, String>>()?;
        let lines = Lines::new(config, &catalogues, &options.pool, &trace.names);
        let most_cpus = lines.all[0].sizes.iter().map(|size| size.cpus.floor()).max();
        let most_cpus = most_cpus.and_then(|it| u32::try_from(it).ok()).filter(|it| *it > 0);

        let mut notes = [sources.notes(), trace.notes.clone()].concat();
        notes.extend(
            (!config.budgets.is_empty()).then(|| "The file's budgets are left out.".to_owned()),
        );
        // A ClearML worker runs one task at a time, and most machines have one worker.
        let has_one_worker = matches!(config.scheduler, Scheduler::ClearMl(_))
            && config.pools.values().all(|pool| pool.gpus_per_worker.is_none());
        let whole_nodes = options.whole_nodes || has_one_worker;
        Ok(Self {
            now,
            fleet: Fleet::new(config, &catalogues, options.boot_time),
            queue: JobQueue::new(&trace.jobs, lines, whole_nodes),
            planner: Planner::new(config, catalogues, now),
            pacing: Pacing::new(config.agent.poll_interval, now),
            node_cpus: most_cpus.ok_or("the pool has no CPUs")?.into(),
            results: Results::starting(now, trace.skipped.clone(), notes),
        })
    }

    pub(crate) fn run(mut self, replayer: &Replayer<'_>) -> Results {
        let log = &replayer.trace.jobs;
        let (mut arrived, mut reported, mut last_work) = (0, 0, self.now);
        loop {
            let now = self.now;
            while log.get(arrived).is_some_and(|job| job.arrives <= now) {
                self.queue.submit(arrived, now);
                arrived += 1;
            }
            self.settle();
            let started = count(self.queue.waits.len());
            if started >= reported + JOBS_PER_REPORT {
                (replayer.on_progress)(started - std::mem::replace(&mut reported, started));
            }

            let (next_arrival, next_end) =
                (log.get(arrived).map(|it| it.arrives), self.queue.next_end());
            if next_end.is_none() && self.queue.moved_at + GIVE_UP_AFTER < now {
                self.queue.give_up();
            }
            let has_work = self.queue.has_waiting() || next_arrival.is_some() || next_end.is_some();
            let wind_down = (!has_work).then_some(last_work + WIND_DOWN);
            if wind_down.is_some_and(|end| end <= now || !self.fleet.is_over_its_floors(now)) {
                break;
            }
            let events = [
                next_arrival,
                next_end,
                self.next_plan(),
                self.fleet.next_join(),
                self.fleet.next_cordon(),
                wind_down,
            ];
            let Some(next) = events.into_iter().flatten().min() else { break };
            if has_work {
                last_work = next;
            }
            self.results.add_interval(
                now,
                next,
                &self.fleet.totals,
                self.queue.wanted_cpus / self.node_cpus,
            );
            self.now = next;
        }
        (replayer.on_progress)(count(log.len()) - reported);
        self.results.notes.extend(self.queue.lines.note(&replayer.options.pool));
        let pools = self.fleet.pools.iter().map(|pool| (pool.id.clone(), pool.jobs_started));
        self.results.jobs_by_pool = pools.collect();
        self.results.finish(self.now, self.fleet.launched, self.queue, &replayer.trace.names)
    }

    /// Does everything that is due at this instant.
    fn settle(&mut self) {
        self.queue.finish_jobs(&mut self.fleet, self.now);
        let any_opened =
            self.fleet.open_booted_nodes(self.now) | self.fleet.apply_cordons(self.now);
        self.queue.start_jobs(&mut self.fleet, self.now);
        for line in 0..self.queue.lines.all.len() {
            let has_changed =
                std::mem::take(&mut self.queue.lines.all[line].has_changed) || any_opened;
            self.pacing.note_line(line, has_changed, &self.queue, &self.fleet, self.now);
        }
        if self.next_plan() == Some(self.now) {
            self.plan();
        }
    }

    fn next_plan(&mut self) -> Option<Timestamp> {
        self.pacing.next_plan(&mut self.fleet, &self.queue, &self.planner, self.now)
    }

    /// The planner and the scheduler take turns until neither has given the other more to do.
    fn plan(&mut self) {
        let now = self.now;
        for _ in 0..MAX_PASSES {
            (self.fleet.has_news, self.fleet.may_need_cordons) = (false, false);
            let demand = self.queue.demand();
            let pass = self.planner.pass(&mut self.fleet, &demand, &self.queue.lines.all, now);
            let mut any_freed = false;
            for (index, line) in self.queue.lines.all.iter_mut().enumerate() {
                // Once at its cap, a line stays there until a machine comes or goes.
                let stays = line.is_held_back && line.waiting == 0 && !pass.changed_caps;
                let is_held_back = stays || pass.held_back.contains(&index);
                any_freed |= line.is_held_back && !is_held_back && line.waiting > 0;
                (line.is_held_back, line.has_changed) = (is_held_back, false);
            }
            self.queue.drop_impossible(&pass.impossible);
            let any_started = self.queue.start_jobs(&mut self.fleet, now);
            let has_more = self.fleet.has_news
                || any_freed
                // A monthly cap goes by the meters, which take in a launch only at the next plan.
                || pass.changed_caps && self.planner.has_monthly_cap()
                || pass.changed_intents
                || !pass.impossible.is_empty()
                || self.planner.deadline() == Some(now)
                || (any_started || pass.changed_caps && !pass.held_back.is_empty())
                    && self.queue.has_waiting();
            if !has_more {
                break;
            }
        }
        self.fleet.forget_timeouts(now);
        self.pacing.note_plan(&self.fleet, &self.planner, now);
    }
}
