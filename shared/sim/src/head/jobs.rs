//! Jobs: submitting, starting, finishing and requeueing them.

use std::collections::BTreeSet;

use headcount_core::{
    model::{Shape, Spread},
    units::{Amount, Duration, NodeId, Resources, join},
};
use jiff::Timestamp;

use super::Head;
use crate::World;

/// What is submitted.
#[derive(Clone, Debug)]
pub struct Work {
    pub shape: Shape,
    pub lasts: Duration,
    /// The scheduler shows it as runnable and never starts it, as under a quota that we can't see.
    pub stuck: bool,
}

impl Work {
    /// An hour in the queue `batch`.
    pub fn cpus(cpus: u64) -> Self {
        let shape =
            Shape { queues: ["batch".to_owned()].into(), ..Shape::of(Resources::new(cpus, 0, 0)) };
        Self { shape, lasts: Duration::hours(1), stuck: false }
    }

    /// So many whole nodes at once.
    pub fn nodes(nodes: u32) -> Self {
        let mut work = Self::cpus(1);
        (work.shape.ranks, work.shape.exclusive) = (nodes, true);
        work.shape.spread = if nodes > 1 { Spread::Distinct } else { Spread::Any };
        work
    }

    pub fn with(mut self, resource: &str, amount: u64) -> Self {
        self.shape.each.set(resource, Amount::whole(amount));
        self
    }

    pub fn in_queue(mut self, queue: &str) -> Self {
        self.shape.queues = [queue.to_owned()].into();
        self
    }

    pub fn lasting(self, lasts: Duration) -> Self {
        Self { lasts, ..self }
    }
}

#[derive(Debug)]
pub struct Job {
    pub id: u32,
    pub work: Work,
    /// One entry for each rank, once it runs.
    pub hosts: Vec<NodeId>,
    /// When it began to wait, or to run.
    pub since: Timestamp,
}

impl Head {
    fn find_room(&self, shape: &Shape) -> Option<Vec<NodeId>> {
        let mut picked = vec![];
        for (id, host) in self.hosts.iter().filter(|(_, host)| host.takes(shape)) {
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

    fn vacate(&mut self, job: u32) {
        for host in self.hosts.values_mut() {
            host.ranks.retain(|(id, _)| *id != job);
        }
        self.stirred = true;
    }

    /// Puts the jobs of a lost host back in line.
    pub(super) fn requeue(&mut self, host: &NodeId, now: Timestamp) {
        let mut lost = vec![];
        for job in self.jobs.iter_mut().filter(|job| job.hosts.contains(host)) {
            (job.hosts, job.since) = (vec![], now);
            lost.push(job.id);
        }
        for job in lost {
            self.requeued += 1;
            self.vacate(job);
        }
    }

    pub fn cancel(&mut self, which: impl Fn(&Job) -> bool) {
        for job in self.jobs.extract_if(.., |job| which(job)).collect::<Vec<_>>() {
            self.vacate(job.id);
        }
    }
}

impl World {
    pub fn submit(&mut self, copies: u32, work: &Work) {
        self.log(format!("user: {copies} × ({}) for {}", work.shape, work.lasts));
        self.note_work(copies, work);
        for _ in 0..copies {
            self.head.submitted += 1;
            let (id, work) = (self.head.submitted, work.clone());
            self.head.jobs.push(Job { id, work, hosts: vec![], since: self.now });
        }
        self.head.stirred = true;
        self.run_jobs();
    }

    /// Ray's `request_resources`, which replaces the last request.
    pub fn request_room(&mut self, copies: u32, work: &Work) {
        self.log(format!("user: room for {copies} × ({})", work.shape));
        self.note_work(copies, work);
        self.head.floor = (copies > 0).then(|| (work.shape.clone(), copies));
    }

    pub(crate) fn run_jobs(&mut self) {
        let now = self.now;
        if now < self.head.down_until {
            return;
        }
        self.hear_hosts();
        let (guests, hosts) = (&self.guests, &self.head.hosts);
        let answers = |id| match hosts.get(id).and_then(|host| host.boot) {
            Some(boot) => guests.get(id).is_some_and(|it| it.boot == boot && it.answers(now)),
            None => true,
        };
        let done = self.head.jobs.iter().filter(|job| {
            !job.hosts.is_empty()
                && job.since + job.work.lasts <= now
                && job.hosts.iter().all(answers)
        });
        let done: BTreeSet<_> = done.map(|job| job.id).collect();
        self.head.finished += headcount_core::units::count(done.len());
        self.head.cancel(|job| done.contains(&job.id));

        if std::mem::take(&mut self.head.stirred) {
            self.start_jobs();
        }
    }

    fn start_jobs(&mut self) {
        let mut no_room = vec![];
        for index in 0..self.head.jobs.len() {
            let Job { id, work, hosts, .. } = &self.head.jobs[index];
            if !hosts.is_empty() || work.stuck || no_room.contains(&work.shape) {
                continue;
            }
            let (id, shape) = (*id, work.shape.clone());
            let Some(picked) = self.head.find_room(&shape) else {
                no_room.push(shape);
                continue;
            };
            self.log(format!("head: job {id} starts on {}", join(&picked, ", ")));
            for name in &picked {
                self.check_start(name);
                if let Some(host) = self.head.hosts.get_mut(name) {
                    let taken = if shape.exclusive { &host.size } else { &shape.each };
                    host.ranks.push((id, taken.clone()));
                    host.takes_one_more = false;
                }
            }
            let job = &mut self.head.jobs[index];
            (job.hosts, job.since) = (picked, self.now);
        }
    }
}
