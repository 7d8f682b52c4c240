//! Checks what headcount takes away. This is given each stop or termination, each command to the
//! scheduler and each write to the table, and records a violation of promise 1 (no job is killed),
//! 6 (unknown is not gone), 9 (only ours is touched) or 10 (everything has a reason).

use headcount_core::{
    model::{Fleet, Intent, Membership, Reason, State},
    ports::{Kind, Member, Record, Verb},
    timing::{LEASE, STALE, is_recent},
    units::{Duration, NodeId},
};

use crate::{
    head::{Dialect, Host},
    node_os::BootStage,
    violation::Promise,
    world::World,
};

/// How long a machine must stand ready before it counts as used by a floor.
const FLOOR_SERVICE: Duration = Duration::minutes(4);

impl World {
    /// Brings the history of each running machine up to date: whether it has joined, whether it may
    /// be replaced, and whether an exception lets it be ended with its jobs.
    pub(super) fn update_histories(&mut self) {
        let now = self.now;
        let ours = || {
            self.head
                .hosts
                .iter()
                .filter(|(id, it)| it.boot.is_some() && self.state_of(id).is_alive())
        };
        let is_blank = now < self.head.blank_until;
        let is_stopped = self.checker.fleet != Fleet::Running;
        let counted = |id| self.node(id).is_some_and(|node| node.membership == Membership::Open);
        let unreachable = ours()
            .filter(|(id, host)| (is_blank || !host.healthy && !host.held) && counted(id))
            .count();
        // When many hosts are unreachable at once the head is the likely cause, and none may be
        // ended for it. The documented line is a fifth. This one is well beyond that, since the
        // agent's count runs behind the truth.
        let is_mass_outage = unreachable > 2 && unreachable * 2 > self.powered_on();
        let may_kill_all_jobs = self.checker.fleet == Fleet::Stopped { force: true }
            || self.config.agent.terminate_nodes_after.end(self.checker.agent_heard_at) <= now;

        let on: Vec<_> = self
            .guests
            .iter()
            .filter(|(_, it)| it.stage != BootStage::Off)
            .map(|(id, _)| id.clone())
            .collect();
        for id in on {
            let os = &self.guests[&id];
            let (pool, host) = (os.pool.clone(), self.head.hosts.get(&id));
            let (healthy, held) =
                host.map_or((false, false), |host| (host.healthy && !is_blank, host.held));
            let is_busy = host.is_some_and(Host::is_busy);
            let has_floor = self.config.pools.get(&pool).is_some_and(|it| it.floor_at(now) > 0);
            let works =
                host.is_some_and(|host| host.healthy && !host.closed && host.boot == Some(os.boot));
            let timeouts = self.recent_configs().filter_map(|config| config.pools.get(&pool));
            let timeout =
                timeouts.map(|pool| pool.unhealthy_timeout).min().unwrap_or(Duration::minutes(10));

            // Four minutes is less than any `boot_timeout` that the seeds use, so this errs on the
            // side of allowing a slow machine to be replaced.
            let is_late = os.boot.0 + Duration::minutes(4) < now;
            let launched_at = self.checker.launched_at.get(&id).copied().unwrap_or(os.boot.0);
            let is_old = self
                .recent_configs()
                .filter_map(|it| it.pools.get(&pool))
                .any(|it| it.expire_after.end(launched_at - LEASE) <= now);
            // A new host can take a job without any view having shown it.
            let is_unseen = is_blank && self.node(&id).is_none_or(|node| node.joined_at.is_none());
            let has_fault = self.head.hosts.get(&id).is_some_and(|host| host.drained.is_some())
                || self.region.instances[&id].impaired;
            let has_waiting_jobs = self.head.waiting().next().is_some();
            let drain_timeouts = self.recent_configs().filter_map(|it| it.pools.get(&pool));
            let drain_ends = drain_timeouts
                .filter_map(|pool| Some(pool.drain_timeout.end(self.node(&id)?.draining_since()?)));
            let is_out_of_time = drain_ends.min().is_some_and(|end| end <= now + STALE);
            let history = self.history(&id);
            let was_for_jobs = *history.was_for_jobs.get_or_insert(has_waiting_jobs);
            history.used |= was_for_jobs && !has_waiting_jobs;
            history.may_be_replaced |= is_old || is_late && !history.joined;
            let has_just_joined = works && !history.joined;
            history.joined |= works;
            history.was_told_to_go |= is_stopped;
            history.ready_at = history.ready_at.or(works.then_some(now));
            history.worked_at = history.worked_at.filter(|_| !is_busy).or(Some(now));
            let has_stood = history.ready_at.is_some_and(|at| at + FLOOR_SERVICE <= now);
            history.used |= works && has_floor && has_stood;
            history.may_be_replaced |= held || has_fault || history.joined && !healthy;
            history.may_kill_jobs |= may_kill_all_jobs || is_unseen || is_out_of_time;
            // A host may take a job and fail between two of these updates, and never be seen to work.
            if !healthy && (history.joined || is_busy || is_blank) {
                // The agent may miss a short spell of health between two views, so spells of being
                // unreachable that are close together count as one.
                let since = history
                    .unreachable
                    .filter(|(_, last)| now <= *last + STALE)
                    .map_or(now, |it| it.0);
                history.unreachable = Some((since, now));
                history.may_kill_jobs |= since + (timeout - STALE) <= now && !is_mass_outage;
            }
            if has_just_joined {
                self.checker.launched_since_join.remove(&pool);
            }
        }
    }

    /// Records that a Ray node has registered, and so can take jobs at once. If it first does so
    /// after `boot_timeout`, it may already be on its way to termination, which is a documented
    /// exception to promise 1.
    pub(crate) fn note_open_registration(&mut self, id: &NodeId) {
        let Some(os) = self.guests.get(id) else { return };
        let timeouts = self
            .recent_configs()
            .map(|config| config.pools.get(&os.pool).map(|pool| pool.boot_timeout));
        let is_late =
            timeouts.min().flatten().is_none_or(|timeout| os.boot.0 + timeout <= self.now);
        let has_joined =
            self.node(id).is_some_and(|it| it.machine.boot == os.boot && it.joined_at.is_some());
        self.history(id).may_kill_jobs |= is_late && !has_joined;
    }

    fn powered_on(&self) -> usize {
        self.guests.values().filter(|os| os.stage != BootStage::Off).count()
    }

    /// Checks a call that has just stopped or terminated an instance, which `was` in this state
    /// before. The instance must be ours, the table must already say why it goes, and it must have
    /// no job.
    pub(crate) fn check_end(&mut self, id: &NodeId, was: State) {
        self.log(format!("scale: end {id}"));
        if self.instances().all(|instance| instance.id != *id) {
            return self.record_violation(Promise::OnlyOursIsTouched, format!("{id} was ended"));
        }
        if self.checker.tearing_down {
            return;
        }
        if self.checker.protected.contains(id) && self.state_of(id) >= State::Terminating {
            self.record_violation(Promise::NoJobKilled, format!("{id} was ended while protected"));
        }
        if !was.is_alive() {
            return;
        }
        // An order that was on its way may outlast an edit of the item that it was made from.
        let has_item = self.stored(Kind::Node, id.as_str()).is_some();
        if self.node(id).map_or(!has_item, |node| {
            node.intent == Intent::Keep && node.membership != Membership::Left
        }) && !self.checker.forgotten.contains(id)
        {
            self.record_violation(
                Promise::EverythingHasAReason,
                format!("{id} was ended, and its item doesn't say why"),
            );
        }
        let history = self.history(id);
        history.ended = !history.may_kill_jobs;
        if history.ended && self.holds_job(id) {
            self.record_violation(Promise::NoJobKilled, format!("{id} was ended with a job on it"));
        }
    }

    /// Returns whether ending the machine would kill a job. A host that is left from an earlier
    /// boot has only jobs that are lost already.
    fn holds_job(&self, id: &NodeId) -> bool {
        let boot = self.guests.get(id).map(|os| os.boot);
        self.head.hosts.get(id).is_some_and(|host| host.is_busy() && host.boot == boot)
    }

    /// Checks that a job is not being sent to a machine that headcount has ended. If it is, the
    /// host was not safely out of the scheduler first.
    pub(crate) fn check_job_start(&mut self, id: &NodeId) {
        if self.history(id).ended {
            self.record_violation(
                Promise::NoJobKilled,
                format!("a job was sent to {id}, which we have ended"),
            );
        }
    }

    /// Checks one of the agent's commands before it takes effect. It must not go to the user's own
    /// host, remove a host that the admin holds, or evict a live machine that has a job.
    pub(crate) fn check_verb(&mut self, verb: Verb, member: &Member) {
        let id = &member.id;
        let Some(host) = self.head.hosts.get(id) else { return };
        let is_running = self.state_of(id) == State::Running;
        let never_worked = self.node(id).is_none_or(|node| node.joined_at.is_none());
        // A failed boot and an operator's order are the documented exceptions to a hold.
        let removes_hold = verb == Verb::Remove
            && host.held
            && !never_worked
            && !self.checker.retired.contains(id);
        // Ray's adapter evicts only a machine that can never run again.
        let is_ray = self.head.dialect == Dialect::Ray;
        let evicts = verb == Verb::Evict && (!is_ray || member.is_deleted);
        // Ray Train ends its workers two minutes after their node is closed.
        let harms_jobs = verb == Verb::Close && is_ray && member.reclaimed_at.is_none();
        if host.boot.is_none() {
            self.record_violation(
                Promise::OnlyOursIsTouched,
                format!("{verb} went to the user's own host {id}"),
            );
        } else if is_running
            && removes_hold
            && !self.history(id).may_kill_jobs
            && !self.history(id).was_told_to_go
        {
            self.record_violation(
                Promise::OnlyOursIsTouched,
                format!("{id} was removed while the admin held it"),
            );
        } else if harms_jobs && self.holds_job(id) {
            let what = format!("{id} was drained for a preemption that nobody had announced");
            self.record_violation(Promise::NoJobKilled, what);
        } else if is_running && evicts && self.holds_job(id) {
            self.record_violation(
                Promise::UnknownIsNotGone,
                format!("{id} was evicted, alive and with a job"),
            );
        }
    }

    /// Checks a write to the table. No node may be recorded as further towards gone than its
    /// machine is, and every line of history must give a reason.
    pub(crate) fn check_write(&mut self, record: &Record) {
        match record {
            Record::Node(node) if node.machine.state > self.state_of(node.id()) => {
                let boot = self.guests.get(node.id()).map(|os| os.boot);
                // A record of an earlier boot may rightly say `stopped` of a machine that runs
                // again.
                if boot == Some(node.machine.boot) || node.machine.state == State::Gone {
                    let what = format!("{} was written down as {}", node.id(), node.machine.state);
                    self.record_violation(Promise::UnknownIsNotGone, what);
                }
            }
            Record::Node(node) if node.intent == Intent::Release(Reason::MakingRoom) => {
                self.note_loss();
            }
            // The time is set back by a lease, the longest that an invocation can act, since a plan
            // may have read the table just before this write.
            Record::Heartbeat(beat) if is_recent(beat.at, self.now) => {
                self.checker.agent_heard_at = beat.at.min(self.now) - LEASE;
            }
            Record::History(event) if event.why.is_empty() => {
                self.record_violation(Promise::EverythingHasAReason, format!("{event:?}"));
            }
            Record::History(event) => {
                self.log(format!("table: {} {}: {}", event.subject, event.what, event.why));
            }
            _ => {}
        }
    }
}
