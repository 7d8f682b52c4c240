//! Places jobs on hosts, and takes them off again. Given what a job needs, this returns the hosts
//! that have room for it. When a job is cancelled or loses a host, this frees what it held.

use headcount_core::{model::Spread, units::NodeId};
use jiff::Timestamp;

use super::{Head, Host, Job, Work};

impl Head {
    /// Picks a host for each rank, filling the hosts in order of their ids. Returns `None` unless
    /// every rank fits.
    pub(crate) fn find_room(&self, work: &Work) -> Option<Vec<NodeId>> {
        let shape = &work.shape;
        let may_use =
            |host: &Host| host.accepts(shape) && work.suits.is_none_or(|suits| suits(host));
        let mut picked = vec![];
        for (id, host) in self.hosts.iter().filter(|(_, host)| may_use(host)) {
            let holds = host.free().holds(&shape.each).min(shape.ranks);
            let ranks = match shape.spread {
                Spread::Distinct => holds.min(1),
                Spread::Together if holds < shape.ranks => 0,
                _ => holds,
            };
            picked.extend((0..ranks).map(|_| id.clone()));
            if picked.len() >= shape.ranks as usize {
                picked.truncate(shape.ranks as usize);
                return Some(picked);
            }
        }
        None
    }

    /// Gives back what a job holds on every host.
    fn free_resources(&mut self, job: u32) {
        for host in self.hosts.values_mut() {
            host.ranks.retain(|(id, _)| *id != job);
        }
        self.needs_scheduling = true;
    }

    /// Sends the jobs of a lost host back to wait. A job that spans hosts gives up the others too.
    pub(crate) fn requeue(&mut self, host: &NodeId, now: Timestamp) {
        let mut lost = vec![];
        for job in self.jobs.iter_mut().filter(|job| job.hosts.contains(host)) {
            (job.hosts, job.since) = (vec![], now);
            lost.push(job.id);
        }
        for job in lost {
            self.requeued += 1;
            self.free_resources(job);
        }
    }

    /// Removes the matching jobs, whether they wait or run. They don't count as finished.
    pub fn cancel(&mut self, which: impl Fn(&Job) -> bool) {
        for job in self.jobs.extract_if(.., |job| which(job)).collect::<Vec<_>>() {
            self.free_resources(job.id);
        }
    }
}
