//! What the agent's commands do to the scheduler. This takes a verb (open, close, remove or evict)
//! and a host, changes the head, and returns the scheduler's answer.
//!
//! Slurm, Grid Engine and HTCondor are played here. Ray and ClearML are handed on to `departures`.

use headcount_core::{
    ports::{Member, RemovalStyle, Unknown, Verb, VerbError},
    units::{Duration, NodeId},
};

use super::World;
use crate::head::{Dialect, Host, VerbFault, Work};

impl World {
    /// Carries out one command on one host, once the checker has seen it. A command for a host that
    /// is already gone succeeds, since the agent may repeat any of them.
    pub(crate) fn apply_verb(&mut self, verb: Verb, member: &Member) -> Result<(), VerbError> {
        let id = &member.id;
        if self.head.cursed.contains(id) {
            return Err(Unknown("it is not in the address map".into()).into());
        }
        if self.head.fault_of(verb, id) == Some(VerbFault::DoesNothing) {
            return Ok(());
        }
        self.check_verb(verb, member);
        self.head.needs_scheduling = true;
        if self.head.dialect.manner() == RemovalStyle::LeavesAtOnce {
            return self.apply_irreversible_verb(verb, member);
        }
        let Some(host) = self.head.hosts.get_mut(id) else {
            return if verb == Verb::Open { Ok(self.add_host(member)?) } else { Ok(()) };
        };
        let is_htcondor = self.head.dialect == Dialect::HtCondor;
        let answers = self.guests.get(id).is_some_and(|it| it.is_responsive(self.now));
        match verb {
            Verb::Open | Verb::Close | Verb::Remove if is_htcondor && !answers => {
                return Err(Unknown("it did not answer".into()).into());
            }
            Verb::Open => host.closed = false,
            Verb::Close => host.closed = true,
            // A busy host stays. The agent learns of that from its next view. HTCondor's adapter
            // closes a host before it asks.
            Verb::Remove if host.is_busy() => host.closed |= is_htcondor,
            Verb::Remove | Verb::Evict => self.remove_host(id, verb),
        }
        self.log(format!("agent: {verb} {id}"));
        Ok(())
    }

    /// Opens a host that the scheduler doesn't list. Only Grid Engine lets the agent add one, and
    /// it refuses while another host has the same address, and so the same name.
    fn add_host(&mut self, member: &Member) -> Result<(), Unknown> {
        if self.head.dialect == Dialect::GridEngine {
            if self.head.hosts.values().any(|host| host.address == member.address) {
                return Err(Unknown("another host has its name".into()));
            }
            let host = Host { closed: false, address: member.address, ..self.new_host(&member.id) };
            self.head.hosts.insert(member.id.clone(), host);
            self.log(format!("agent: add {}", member.id));
        }
        Ok(())
    }

    /// Deletes a host and requeues any jobs on it. The host may try to come back: Slurm can crash
    /// and forget the removal, on Grid Engine the daemon restarts, and on HTCondor it reports again.
    fn remove_host(&mut self, id: &NodeId, verb: Verb) {
        self.head.requeue(id, self.now);
        let Some(mut host) = self.head.hosts.remove(id) else { return };
        // If the head forgets a removal, it also forgets the close that came just before, so the
        // host comes back open.
        host.closed &= verb == Verb::Evict;
        let is_forgotten = self.chance(self.rates.amnesia);
        match self.head.dialect {
            Dialect::Slurm if is_forgotten => {
                // A real Slurm controller was seen to keep a removal after seven seconds, but not
                // sooner.
                let (id, delay, pause) =
                    (id.clone(), self.random_delay(0..=7), self.random_delay(0..=20));
                self.later(delay, move |world| world.crash_and_restore_host(id, host, pause));
            }
            Dialect::Slurm => {}
            _ => self.restart_daemon(id, Duration::seconds(30)),
        }
    }

    /// Crashes the head, which comes back after `pause` with a host that had been removed.
    fn crash_and_restore_host(&mut self, id: NodeId, host: Host, pause: Duration) {
        self.log(format!("head: crashes, and comes back with {id}"));
        self.head.down_until = self.head.down_until.max(self.now + pause);
        self.head.hosts.entry(id).or_insert(host);
        self.head.needs_scheduling = true;
        self.maybe_submit_racing_job();
    }

    /// At the rate of `ambushes`, submits a job that any open host can take. This is called at the
    /// moments when a new job is most likely to land on a machine that is about to be ended.
    pub(crate) fn maybe_submit_racing_job(&mut self) {
        if self.chance(self.rates.ambushes) {
            let mut work = Work::cpus(1).lasting(self.random_delay(10..=200));
            work.shape.queues.clear();
            self.submit(1, &work);
        }
    }
}
