//! Recovers when a shape of job won't start on the room that it is given.
//!
//! The agent only estimates what the scheduler could run, and a rule that it can't see may hold a
//! job back. So when a shape has waited too long beside room that fits it:
//!
//! 1. That room no longer counts for it, and one of its jobs is given a fresh node.
//! 2. If the job doesn't start there, it is given a node of another pool, or else of another type.
//! 3. When a few such tries have failed, the shape is set aside, and gets no nodes for a while.
//!    After that it gets one more try, and so on, at longer and longer intervals.
//!
//! Once a job has started on one of these nodes, the others are given nodes like it. That lasts
//! while any of them waits, or until an `apply`, which may have mended the cause.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::unused::has_worked;
use crate::{
    model::{Backoff, Demand, PoolType, RuledOut, Stall},
    plan::input::{Context, NodeView},
    units::{Duration, PoolId},
};

/// How long a job may wait beside room that fits it. Slurm's slowest scheduling cycle is a minute.
const PATIENCE: Duration = Duration::minutes(3);
/// How many fresh nodes a job is given in a row. Each is paid for, and no node may help at all.
const MOST_TRIES: u32 = 4;
/// How long a shape is set aside for at first, and at most.
const DELAYS: [Duration; 2] = [Duration::minutes(10), Duration::hours(2)];

/// Follows one shape through one plan: [`Self::start`] before its jobs are placed, and
/// [`Self::finish`] after.
pub(in crate::plan) struct StallTracker<'a> {
    demand: &'a Demand,
    stall: Stall,
    /// How long a multi-node job may hold some nodes while it waits for the rest.
    gathering_time: Duration,
}

/// What room a shape's jobs have on hosts that are up.
#[derive(Clone, Copy, Default)]
pub(in crate::plan) struct Room<'a> {
    /// A whole job fits.
    pub(in crate::plan) fits: bool,
    /// One of the nodes that it fits on, unless none of the hosts is ours.
    pub(in crate::plan) node: Option<&'a NodeView<'a>>,
    /// A multi-node job has only some of its nodes.
    pub(in crate::plan) is_gathering: bool,
}

impl<'a> StallTracker<'a> {
    /// `before` is the last plan's record of the shape, and `pools` are those that could run it.
    pub(in crate::plan) fn start(
        cx: &Context<'_>,
        demand: &'a Demand,
        before: Option<&Stall>,
        pools: &[&PoolId],
    ) -> Self {
        let is_current = |stall: &&Stall| {
            stall.ruled_out.as_ref().is_none_or(|it| it.hosts_before >= cx.last_apply.seen_at)
        };
        let stall =
            before.filter(is_current).cloned().unwrap_or_else(|| Stall::new(demand.shape.clone()));
        // This leaves time for a node to fail its boot, and for another to take its place.
        let boot_timeouts = pools.iter().map(|pool| cx.config.pools[*pool].boot_timeout);
        let gathering_time = boot_timeouts.max().unwrap_or(PATIENCE) * 2;
        let mut tracker = Self { demand, stall, gathering_time };

        tracker.note_progress(cx, pools);
        let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|time| time <= cx.now);
        if is_due(tracker.room_deadline()) {
            tracker.rule_out_room(cx);
        } else if is_due(tracker.gathering_deadline()) {
            tracker.set_aside(cx);
        } else if is_due(tracker.trial_deadline()) {
            tracker.run_out_of_machines(cx);
        }
        tracker
    }

    /// The room that doesn't count for the shape.
    pub(in crate::plan) fn ruled_out(&self) -> Option<&RuledOut> {
        self.stall.ruled_out.as_ref()
    }

    /// Takes in that no machine can be had which isn't ruled out. The shape is set aside, and all the
    /// room counts again when it is next tried.
    pub(in crate::plan) fn run_out_of_machines(&mut self, cx: &Context<'_>) {
        self.stall.ruled_out = None;
        if self.stall.tries > 0 && self.stall.set_aside.is_none() {
            self.set_aside(cx);
        }
    }

    /// Whether only one of the jobs may have room, on a node of its own.
    pub(in crate::plan) fn is_on_trial(&self) -> bool {
        self.stall.tries > 0 || self.stall.set_aside.is_some()
    }

    /// How many of the jobs may be given room now, and, if none may, when one will be tried.
    pub(in crate::plan) fn allowance(&self, cx: &Context<'_>) -> (u32, Option<Timestamp>) {
        // A job that has come since may lack whatever holds the others back, such as a user's
        // quota. So it waits for the shortest delay only.
        let has_newcomer = (1..self.demand.count).contains(&self.stall.jobs_set_aside);
        let retry_at = |it: Backoff| if has_newcomer { it.last_at + DELAYS[0] } else { it.until };
        match self.stall.set_aside.map(retry_at) {
            Some(time) if !cx.has_passed(time) => (0, Some(time)),
            _ if self.is_on_trial() => (self.demand.count.min(1), None),
            _ => (self.demand.count, None),
        }
    }

    /// Takes in where the jobs went. Returns the record to store, if there is anything to remember.
    pub(in crate::plan) fn finish(mut self, cx: &Context<'_>, room: Room<'_>) -> Option<Stall> {
        let is_on_trial = self.is_on_trial();
        let stall = &mut self.stall;
        stall.room_since = room.fits.then(|| stall.room_since.unwrap_or(cx.now));
        stall.gathering_since = room.is_gathering.then(|| stall.gathering_since.unwrap_or(cx.now));
        stall.trying = room.node.filter(|_| is_on_trial).map(|node| PoolType::of(node));
        let deadlines = [self.room_deadline(), self.gathering_deadline(), self.trial_deadline()];
        for time in deadlines.into_iter().flatten() {
            cx.wake_at(time);
        }
        let is_of_note = room.fits || room.is_gathering || self.stall.ruled_out.is_some();
        (is_of_note || is_on_trial).then_some(self.stall)
    }

    /// A job that has left the queue ends a back-off. But it ends a trial only if a fresh node has
    /// had work, since otherwise the job was cancelled or ran elsewhere, and more would be no use.
    fn note_progress(&mut self, cx: &Context<'_>, pools: &[&PoolId]) {
        let (stall, moved_at) = (&mut self.stall, self.demand.waiting_since);
        stall.set_aside.take_if(|backoff| moved_at > backoff.last_at);
        let has_helped = |ruled_out: &RuledOut| {
            let mut fresh = cx.nodes.iter().filter(|node| !ruled_out.covers(node));
            moved_at > ruled_out.hosts_before
                && fresh.any(|node| pools.contains(&&node.machine.pool) && has_worked(node))
        };
        if stall.tries > 0 && stall.ruled_out.as_ref().is_none_or(has_helped) {
            stall.tries = 0;
        }
    }

    /// Stops counting the room that the jobs have waited beside, and begins the next try.
    fn rule_out_room(&mut self, cx: &Context<'_>) {
        let was_fresh = self.is_on_trial();
        let stall = &mut self.stall;
        // Outside a trial, a type that once helped has failed too. So the type is not the cause,
        // and the tries begin again with the cheapest, rather than go on to ever dearer ones.
        let types = stall.ruled_out.take().filter(|_| was_fresh).map_or_else(BTreeSet::new, |it| {
            it.types.into_iter().chain(stall.trying.take()).collect()
        });
        let hosts_before = cx.now.max(self.demand.waiting_since);
        stall.ruled_out = Some(RuledOut { hosts_before, types });
        stall.room_since = None;
        stall.tries = stall.tries.saturating_add(1);
        if stall.tries > MOST_TRIES || stall.set_aside.is_some() {
            self.set_aside(cx);
        }
    }

    fn set_aside(&mut self, cx: &Context<'_>) {
        let at = cx.now.max(self.demand.waiting_since);
        self.stall.set_aside = Some(Backoff::after(self.stall.set_aside, at, DELAYS));
        self.stall.jobs_set_aside = self.demand.count;
    }

    fn room_deadline(&self) -> Option<Timestamp> {
        self.after(self.stall.room_since, PATIENCE)
    }

    fn gathering_deadline(&self) -> Option<Timestamp> {
        self.after(self.stall.gathering_since, self.gathering_time)
    }

    /// When to give up on a fresh node, which a cap or the cloud may never allow.
    fn trial_deadline(&self) -> Option<Timestamp> {
        let waits = self.is_on_trial() && self.stall.room_since.is_none();
        let began = self.stall.ruled_out.as_ref().filter(|_| waits)?.hosts_before;
        Some(self.stall.set_aside.map_or(began, |it| it.until.max(began)) + self.gathering_time)
    }

    /// The time starts again whenever one of the jobs leaves the queue, so a long queue that keeps
    /// moving never looks stuck.
    fn after(&self, since: Option<Timestamp>, time: Duration) -> Option<Timestamp> {
        Some(since?.max(self.demand.waiting_since) + time)
    }
}
