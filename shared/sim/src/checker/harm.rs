//! What may be ended, evicted or written off: promises 1, 6, 9 and 10.

use headcount_core::{
    model::{Fleet, Intent, Membership, State},
    plan::is_recent,
    ports::{Record, Verb},
    timing::{LEASE, STALE},
    units::{Duration, NodeId},
};

use super::Promise;
use crate::{World, guest::Stage, head::Dialect};

impl World {
    /// Keeps track of the exceptions under which a machine may be ended with its jobs.
    pub(super) fn watch_machines(&mut self) {
        let now = self.now;
        let ours = || {
            self.head
                .hosts
                .iter()
                .filter(|(id, it)| it.boot.is_some() && self.state_of(id).is_alive())
        };
        let counted = |id| self.node(id).is_some_and(|node| node.membership == Membership::Open);
        let silent = ours().filter(|(id, host)| !host.healthy && !host.held && counted(id)).count();
        // Well past the stated fifth, since the agent's count runs behind ours.
        let head_is_to_blame = silent > 2 && silent * 2 > self.guests_on();
        let all_excused = self.checker.fleet == Fleet::Stopped { force: true }
            || self.config.agent.terminate_nodes_after.end(self.checker.agent_heard_at) <= now;

        let on: Vec<_> = self
            .guests
            .iter()
            .filter(|(_, it)| it.stage != Stage::Off)
            .map(|(id, _)| id.clone())
            .collect();
        for id in on {
            let guest = &self.guests[&id];
            let (pool, host) = (guest.pool.clone(), self.head.hosts.get(&id));
            let (healthy, held) = host.map_or((false, false), |host| (host.healthy, host.held));
            let works = host
                .is_some_and(|host| host.healthy && !host.closed && host.boot == Some(guest.boot));
            let timeouts = self.configs().filter_map(|config| config.pools.get(&pool));
            let timeout =
                timeouts.map(|pool| pool.unhealthy_timeout).min().unwrap_or(Duration::minutes(10));

            let is_late = guest.boot.0 + Duration::minutes(4) < now;
            let is_old = self
                .configs()
                .filter_map(|it| it.pools.get(&pool))
                .any(|it| it.expire_after.end(guest.boot.0) <= now);
            let dossier = self.dossier(&id);
            dossier.troubled |= is_old || is_late && !dossier.joined;
            let is_news = works && !dossier.joined;
            dossier.joined |= works;
            dossier.troubled |= held || dossier.joined && !healthy;
            dossier.excused |= all_excused;
            if !healthy && dossier.joined {
                // The agent may miss a short spell of health between two views.
                let since =
                    dossier.silence.filter(|(_, last)| now <= *last + STALE).map_or(now, |it| it.0);
                dossier.silence = Some((since, now));
                dossier.excused |= since + (timeout - STALE) <= now && !head_is_to_blame;
            }
            if is_news {
                self.checker.fruitless.remove(&pool);
            }
        }
    }

    /// A node that can't register closed is not protected if it first does so after `boot_timeout`.
    pub(crate) fn note_open_registration(&mut self, id: &NodeId) {
        let Some(guest) = self.guests.get(id) else { return };
        let timeouts = self
            .configs()
            .map(|config| config.pools.get(&guest.pool).map(|pool| pool.boot_timeout));
        let is_late =
            timeouts.min().flatten().is_none_or(|timeout| guest.boot.0 + timeout <= self.now);
        let has_joined =
            self.node(id).is_some_and(|it| it.machine.boot == guest.boot && it.joined_at.is_some());
        self.dossier(id).excused |= is_late && !has_joined;
    }

    fn guests_on(&self) -> usize {
        self.guests.values().filter(|guest| guest.stage != Stage::Off).count()
    }

    /// Our call has stopped or terminated an instance that `was` in this state.
    pub(crate) fn check_end(&mut self, id: &NodeId, was: State) {
        self.log(format!("scale: end {id}"));
        if self.instances().all(|instance| instance.id != *id) {
            return self.flag(Promise::OnlyOursIsTouched, format!("{id} was ended"));
        }
        if self.checker.tearing_down || !was.is_alive() {
            return;
        }
        if self
            .node(id)
            .is_none_or(|node| node.intent == Intent::Keep && node.membership != Membership::Left)
        {
            self.flag(
                Promise::EverythingHasAReason,
                format!("{id} was ended, and its row doesn't say why"),
            );
        }
        let dossier = self.dossier(id);
        dossier.ended = !dossier.excused;
        if dossier.ended && self.holds_job(id) {
            self.flag(Promise::NoJobKilled, format!("{id} was ended with a job on it"));
        }
    }

    /// A host from an earlier boot holds only jobs that are lost already.
    fn holds_job(&self, id: &NodeId) -> bool {
        let boot = self.guests.get(id).map(|guest| guest.boot);
        self.head.hosts.get(id).is_some_and(|host| host.is_busy() && host.boot == boot)
    }

    pub(crate) fn check_start(&mut self, id: &NodeId) {
        if self.dossier(id).ended {
            self.flag(Promise::NoJobKilled, format!("a job was sent to {id}, which we have ended"));
        }
    }

    pub(crate) fn check_verb(&mut self, verb: Verb, id: &NodeId) {
        let Some(host) = self.head.hosts.get(id) else { return };
        let is_running = self.state_of(id) == State::Running;
        let never_worked = self.node(id).is_none_or(|node| node.joined_at.is_none());
        let removes_hold =
            verb == Verb::Remove && host.held && !never_worked && !self.checker.has_retired;
        // Ray has no such call, so its adapter sends nothing.
        let evicts = verb == Verb::Evict && self.head.dialect != Dialect::Ray;
        if host.boot.is_none() {
            self.flag(
                Promise::OnlyOursIsTouched,
                format!("{verb} went to the user's own host {id}"),
            );
        } else if is_running && removes_hold && !self.dossier(id).excused {
            self.flag(
                Promise::OnlyOursIsTouched,
                format!("{id} was removed while the admin held it"),
            );
        } else if is_running && evicts && self.holds_job(id) {
            self.flag(Promise::UnknownIsNotGone, format!("{id} was evicted, alive and with a job"));
        }
    }

    pub(crate) fn check_write(&mut self, record: &Record) {
        match record {
            Record::Node(node) if node.machine.state > self.state_of(node.id()) => {
                let boot = self.guests.get(node.id()).map(|guest| guest.boot);
                if boot == Some(node.machine.boot) || node.machine.state == State::Gone {
                    let what = format!("{} was written down as {}", node.id(), node.machine.state);
                    self.flag(Promise::UnknownIsNotGone, what);
                }
            }
            // With a lease to spare, since a plan may have read the table just before this.
            Record::Heartbeat(beat) if is_recent(beat.at, self.now) => {
                self.checker.agent_heard_at = beat.at.min(self.now) - LEASE;
            }
            Record::History(event) if event.why.is_empty() => {
                self.flag(Promise::EverythingHasAReason, format!("{event:?}"));
            }
            Record::History(event) => {
                self.log(format!("table: {} {}: {}", event.subject, event.what, event.why));
            }
            _ => {}
        }
    }
}
