//! How hosts leave Ray and ClearML. Neither has a close that can be undone: a host that is told to
//! go finishes its work and then leaves by itself. This takes the agent's commands and the passing
//! of time, and changes the head's hosts to match.

use headcount_core::{
    ports::{Member, Verb, VerbError},
    units::Duration,
};
use jiff::Timestamp;

use super::World;
use crate::{head::Dialect, node_os::BootStage};

/// How long ClearML goes on listing a worker that it no longer hears from.
const DEAD_WORKER_EXPIRY: Duration = Duration::minutes(10);

impl World {
    /// Carries out one of the agent's commands on Ray or ClearML.
    pub(super) fn apply_irreversible_verb(
        &mut self,
        verb: Verb,
        member: &Member,
    ) -> Result<(), VerbError> {
        let (id, is_ray) = (&member.id, self.head.dialect == Dialect::Ray);
        let Some(host) = self.head.hosts.get_mut(id) else {
            // On ClearML, opening a host makes the gate that lets its worker start.
            if verb == Verb::Open && !is_ray {
                let gate = self.new_host(id);
                self.head.hosts.entry(id.clone()).or_insert(gate).closed = false;
                self.head.departed.remove(id);
            }
            return Ok(());
        };
        match verb {
            // Ray's nodes register open, and it notices a stopped one by itself.
            Verb::Open if is_ray => return Ok(()),
            Verb::Evict if is_ray && !member.is_deleted => return Ok(()),
            Verb::Evict if is_ray => {
                self.head.requeue(id, self.now);
                self.head.hosts.remove(id);
                self.head.departed.insert(id.clone());
            }
            // Ray refuses to drain a node as idle if it has work.
            Verb::Remove if is_ray && host.is_busy() && !host.closed => {
                return Err(VerbError::Refused);
            }
            Verb::Open => host.closed = false,
            Verb::Close | Verb::Remove => {
                // An idle ClearML worker may be in the middle of asking for a task.
                host.takes_one_more = !is_ray && !host.closed && !host.is_busy();
                host.closed = true;
            }
            Verb::Evict => {
                host.closed = true;
                self.head.requeue(id, self.now);
            }
        }
        self.log(format!("agent: {verb} {id}"));
        self.maybe_submit_racing_job();
        Ok(())
    }

    /// Removes the hosts that have left. A closed host with no job unregisters if its daemon is
    /// alive. Otherwise the head drops it in time: Ray once a dead machine has fallen silent, and
    /// ClearML once the worker's entry expires.
    pub(super) fn remove_departed_hosts(&mut self) {
        let (now, is_ray) = (self.now, self.head.dialect == Dialect::Ray);
        let mut leaving = vec![];
        for (id, host) in self.head.hosts.iter_mut().filter(|(_, host)| host.boot.is_some()) {
            let os = self.guests.get(id).filter(|os| Some(os.boot) == host.boot);
            let is_drained =
                host.closed && !host.is_busy() && !std::mem::take(&mut host.takes_one_more);
            let unregisters = is_drained && os.is_some_and(|it| it.is_responsive(now));
            let is_dropped = if is_ray {
                !host.healthy && os.is_none_or(|it| it.stage == BootStage::Off)
            } else {
                is_drained && host.heard_at + DEAD_WORKER_EXPIRY <= now
            };
            if unregisters || is_dropped {
                leaving.push((id.clone(), unregisters));
            }
        }
        for (id, unregistered) in leaving {
            self.log(format!("head: {id} departs"));
            self.head.requeue(&id, now);
            self.head.hosts.remove(&id);
            if let Some(os) = self.guests.get_mut(&id).filter(|it| it.stage == BootStage::Up) {
                // A drained Ray node stays down. A ClearML worker is restarted, but can't register
                // without its gate.
                os.stage = if is_ray { BootStage::Down } else { BootStage::BootingUntil(now) };
            }
            // A ClearML worker whose entry merely expired has confirmed nothing, and may still be
            // alive.
            self.head.departed.extend((unregistered || is_ray).then_some(id));
        }
    }

    /// Restarts Ray's head, which forgets every node. Their jobs are requeued. The nodes register
    /// again within 100 seconds, except those that were being drained, which never do.
    pub fn restart_head(&mut self) {
        self.log("head: restarts, and knows nothing".to_owned());
        self.head.departed.clear();
        let ours: Vec<_> = self.head.hosts.extract_if(.., |_, host| host.boot.is_some()).collect();
        for (id, host) in ours {
            self.head.requeue(&id, self.now);
            let delay = self.random_delay(30..=100);
            self.restart_daemon(
                &id,
                if host.closed { Duration::between(self.now, Timestamp::MAX) } else { delay },
            );
        }
    }
}
