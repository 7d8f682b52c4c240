//! The life of a job. This takes the work that a test submits, starts it on hosts that have room,
//! and ends it when its time is up.

use std::collections::BTreeSet;

use headcount_core::units::{count, join};

use super::World;
use crate::head::{Job, Work};

impl World {
    /// Submits copies of a job, as a user would. Those that fit start at once.
    pub fn submit(&mut self, copies: u32, work: &Work) {
        self.log(format!("user: {copies} × ({}) for {}", work.shape, work.lasts));
        self.note_work(copies, work);
        for _ in 0..copies {
            self.head.submitted += 1;
            let (id, work) = (self.head.submitted, work.clone());
            self.head.jobs.push(Job { id, work, hosts: vec![], since: self.now });
        }
        self.head.needs_scheduling = true;
        self.run_jobs();
    }

    /// Plays Ray's `request_resources`, which asks that the cluster be large enough for this work
    /// without submitting it. Each request replaces the last, and zero copies withdraws it.
    pub fn request_room(&mut self, copies: u32, work: &Work) {
        self.log(format!("user: room for {copies} × ({})", work.shape));
        self.note_work(copies, work);
        self.head.floor = (copies > 0).then(|| (work.shape.clone(), copies));
    }

    /// Plays one cycle of the scheduler: it checks on its hosts, ends the jobs that are done and
    /// starts those that fit.
    pub(super) fn run_jobs(&mut self) {
        let now = self.now;
        if now < self.head.down_until {
            return;
        }
        self.update_host_health();
        let (systems, hosts) = (&self.guests, &self.head.hosts);
        // A job can end only while each of its machines answers, and is still in the boot that the
        // job began in. The user's own hosts always answer.
        let is_responsive = |id| match hosts.get(id).and_then(|host| host.boot) {
            Some(boot) => {
                systems.get(id).is_some_and(|it| it.boot == boot && it.is_responsive(now))
            }
            None => true,
        };
        let done = self.head.jobs.iter().filter(|job| {
            !job.hosts.is_empty()
                && job.since + job.work.lasts <= now
                && job.hosts.iter().all(is_responsive)
        });
        let done: BTreeSet<_> = done.map(|job| job.id).collect();
        self.head.finished += count(done.len());
        self.head.cancel(|job| done.contains(&job.id));

        if std::mem::take(&mut self.head.needs_scheduling) {
            self.start_jobs();
        }
    }

    /// Starts every waiting job that fits, in order of priority. One that doesn't fit holds up no
    /// other.
    fn start_jobs(&mut self) {
        let mut no_room = vec![];
        for index in 0..self.head.jobs.len() {
            let Job { id, work, hosts, .. } = &self.head.jobs[index];
            if !hosts.is_empty() || work.stuck || no_room.contains(&work.shape) {
                continue;
            }
            let (id, shape) = (*id, work.shape.clone());
            let Some(picked) = self.head.find_room(work) else {
                no_room.push(shape);
                continue;
            };
            self.log(format!("head: job {id} starts on {}", join(&picked, ", ")));
            for name in &picked {
                self.check_job_start(name);
                self.note_use(name);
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
