//! Decides when a replay runs the planner. It takes the state of the fleet and the queue, and
//! returns the time of the next plan.
//!
//! A real cluster plans after every change and once a minute, which would take a replay hours. Here
//! the planner runs only after a change that it could act on, and at most once in each
//! `poll_interval`.

use headcount_core::units::Duration;
use jiff::Timestamp;

use crate::{
    fleet::{Fleet, PoolNodes},
    lines::Line,
    planner::Planner,
    queue::JobQueue,
};

/// The shortest and the longest pause between plans for a line that a cap holds back. A plan can
/// seldom help it, and must be shown every node. Between these, the pause is 2% of the longest
/// wait.
const HELD_BACK_PAUSES: [Duration; 2] = [Duration::minutes(5), Duration::hours(1)];
/// The pause before a plan that no job waits for, for each node that the last was shown. Thousands
/// of idle nodes that time out one by one then go in a few batches a minute.
const PAUSE_PER_NODE: Duration = Duration::millis(5);
/// Schedules repeat every week, so one that makes no change in this many minutes makes none.
const MINUTES_AHEAD: u32 = 8 * 24 * 60;

/// What has happened since the last plan.
pub(crate) struct Pacing {
    poll_interval: Duration,
    planned_at: Timestamp,
    /// When the planner must next look at the waiting jobs.
    jobs_due: Option<Timestamp>,
    /// When a `max_cost_per_month` is next reached or starts afresh.
    budget_due: Option<Timestamp>,
    /// When a schedule next changes a floor.
    schedule_due: Option<Timestamp>,
}

impl Pacing {
    pub(crate) fn new(poll_interval: Duration, now: Timestamp) -> Self {
        let planned_at = now - poll_interval;
        Self {
            poll_interval,
            planned_at,
            jobs_due: None,
            budget_due: None,
            schedule_due: Some(now),
        }
    }

    /// Takes in a line at an event. `has_changed` says that it has new jobs or new room, or has
    /// moved.
    pub(crate) fn note_line(
        &mut self,
        index: usize,
        has_changed: bool,
        queue: &JobQueue<'_>,
        fleet: &Fleet<'_>,
        now: Timestamp,
    ) {
        let Some(oldest) = queue.oldest_in(index) else { return };
        let due = match queue.lines.all[index].is_held_back {
            // A plan may end the empty nodes, to make room under the cap.
            true if fleet.pools.iter().any(PoolNodes::has_idle) => now,
            _ if !has_changed => return,
            true => {
                let [shortest, longest] = HELD_BACK_PAUSES;
                let pause = Duration::millis(Duration::between(oldest, now).as_millis() / 50);
                self.planned_at + pause.clamp(shortest, longest)
            }
            false => now,
        };
        self.jobs_due = Some(self.jobs_due.map_or(due, |time| time.min(due)));
    }

    /// Takes in that the planner has just run.
    pub(crate) fn note_plan(&mut self, fleet: &Fleet<'_>, planner: &Planner, now: Timestamp) {
        (self.planned_at, self.jobs_due) = (now, None);
        self.budget_due = planner.next_budget_change(now);
        if self.schedule_due.is_some_and(|time| time <= now) {
            self.schedule_due = next_schedule_change(fleet, now);
        }
    }

    /// When the planner next runs, unless something happens first. It is no earlier than `now`.
    pub(crate) fn next_plan(
        &self,
        fleet: &mut Fleet<'_>,
        queue: &JobQueue<'_>,
        planner: &Planner,
        now: Timestamp,
    ) -> Option<Timestamp> {
        // Most of a plan's deadlines are for faults that a replay never has, such as a lost reply.
        let is_stuck =
            |line: &Line| line.waiting > 0 && (line.is_held_back || fleet.next_join().is_none());
        let needs_deadline = fleet.depends_on_time(now) || queue.lines.all.iter().any(is_stuck);
        // No node is cordoned while a cap holds jobs back.
        let is_held_back = queue.lines.all.iter().any(|it| it.is_held_back && it.waiting > 0);
        let for_nodes = [
            (fleet.has_news || fleet.may_need_cordons && !is_held_back).then_some(now),
            planner.deadline().filter(|time| needs_deadline && *time > self.planned_at),
            fleet.next_timeout(),
            fleet.next_expiry(self.planned_at),
        ];
        let for_nodes = for_nodes.into_iter().flatten().min();
        let times = [
            for_nodes.map(|time| time.max(self.planned_at + PAUSE_PER_NODE * planner.nodes_shown)),
            self.jobs_due,
            self.budget_due,
            self.schedule_due,
            queue.has_waiting().then(|| self.planned_at + HELD_BACK_PAUSES[1]),
        ];
        Some(times.into_iter().flatten().min()?.max(self.planned_at + self.poll_interval).max(now))
    }
}

/// The first whole minute after `now` at which any pool has other floors.
fn next_schedule_change(fleet: &Fleet<'_>, now: Timestamp) -> Option<Timestamp> {
    let pools = fleet.pools.iter().map(|it| it.settings).filter(|it| !it.schedules.is_empty());
    let this_minute =
        Timestamp::from_second(now.as_second() - now.as_second().rem_euclid(60)).ok()?;
    let changes = pools.filter_map(|pool| {
        let floors = |time| (pool.min_nodes_at(time), pool.spare_nodes_at(time));
        let mut minutes =
            (1..MINUTES_AHEAD).map(|count| this_minute + Duration::minutes(1) * count);
        let present = floors(now);
        minutes.find(|time| floors(*time) != present)
    });
    changes.min()
}
