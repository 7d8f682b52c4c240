//! Sorts the jobs of every schedd into those that a new machine would let run, and those that it
//! would not. It takes a listing, and returns them oldest first, since only the negotiator knows the
//! order that fair share will give them.

use std::{collections::HashMap, ops::Range};

use headcount_core::{
    model::{Job, JobState, Shape},
    ports::{Unknown, View},
    units::Resources,
};

use super::{
    HtCondor, limits,
    listing::{Listing, Schedd},
    queue::{Queue, Row, Status, Universe},
    shape::Need,
};
use crate::{
    asked_job::AskedJob,
    bad_rows,
    support::lock,
    waiting::{Limit, WaitingJobs},
};

/// The job that `headcount why` asks about. The default is none.
#[derive(Clone, Copy, Default)]
pub(super) struct Asked<'a> {
    schedd: Option<&'a str>,
    job: AskedJob<'a>,
}

impl<'a> Asked<'a> {
    /// Reads `CLUSTER` or `CLUSTER.PROC`, with or without `SCHEDD#` before it, as in a `GlobalJobId`.
    pub(super) fn parse(id: &'a str) -> Self {
        let mut parts = id.split('#');
        match (parts.next(), parts.next()) {
            (schedd, Some(job)) => Self { schedd, job: AskedJob::parse(job, '.') },
            _ => Self { schedd: None, job: AskedJob::parse(id, '.') },
        }
    }

    fn copies_in(self, queue: &Queue, row: &Row) -> Range<u32> {
        if self.job.is_none() || self.schedd.is_some_and(|name| name != queue.schedd.name) {
            return 0..0;
        }
        let procs = format!("{}-{}", row.procs.start, row.procs.end - 1);
        self.job.copies_in(&row.cluster.to_string(), &procs)
    }
}

/// The id of a row's first job. It names the schedd if the pool has several.
pub(super) fn job_id(listing: &Listing, queue: &Queue, row: &Row) -> String {
    let id = format!("{}.{}", row.cluster, row.procs.start);
    if listing.schedds.len() > 1 { format!("{}#{id}", queue.schedd.name) } else { id }
}

/// The rows that start together: one, or all those of a parallel job.
type Submission<'a> = (&'a Queue, &'a [Row]);

impl HtCondor {
    /// Sorts the listing's jobs. It also marks the hosts in `view` that a job can't do without.
    pub(super) async fn waiting_jobs(
        &self,
        listing: &Listing,
        view: &mut View,
        asked: Asked<'_>,
    ) -> Result<WaitingJobs, Unknown> {
        let mut jobs = WaitingJobs::new(Resources::default(), lock(&self.balances).clone());
        let mut waiting: Vec<Submission<'_>> = vec![];
        let mut may_start = HashMap::new();
        for queue in &listing.queues {
            let start_together = |a: &Row, b: &Row| {
                a.cluster == b.cluster
                    && a.universe() == Universe::Parallel
                    && a.is_waiting()
                    && b.is_waiting()
            };
            for rows in queue.rows.chunk_by(start_together) {
                if rows[0].is_waiting() {
                    waiting.push((queue, rows));
                } else {
                    self.note_other(&rows[0], &asked.copies_in(queue, &rows[0]), &mut jobs);
                }
            }
            let running =
                queue.rows.iter().filter(|row| row.slots().next().is_some()).map(Row::count);
            let Schedd { name, max_running, .. } = &queue.schedd;
            may_start.insert(name, max_running.saturating_sub(running.sum()));
        }
        if waiting.is_empty() {
            return Ok(jobs);
        }
        waiting.sort_by_key(|(_, rows)| rows[0].ad.number::<i64>("qdate"));
        let ads: Vec<_> = waiting.iter().flat_map(|(_, rows)| *rows).map(|row| &row.ad).collect();
        let (needs, free) = tokio::join!(self.needs(&ads, listing), self.free_limits(listing));
        let free = free.unwrap_or_else(|error| {
            bad_rows::report(&mut view.problems, "the concurrency limits", error);
            Resources::default()
        });
        jobs.set_licences(free, "a concurrency limit");

        let mut needs = needs?.into_iter();
        for (queue, rows) in waiting {
            let (row, these) = (&rows[0], needs.by_ref().take(rows.len()).collect::<Vec<_>>());
            let asked = asked.copies_in(queue, row);
            let id = job_id(listing, queue, row);
            let Some(needs) = these.into_iter().collect::<Option<Vec<_>>>() else {
                let error = "its requirements can't be evaluated";
                jobs.skip(&format!("job {id}"), error, row.count(), &asked);
                continue;
            };
            let has_no_pool = needs.iter().any(|it| matches!(it, Need::AnotherPool(_)));
            let shape = match shape_of(rows, needs, view) {
                Ok(shape) => shape,
                Err(reason) => {
                    jobs.block(reason, row.count(), &asked);
                    continue;
                }
            };
            let may_start = may_start.entry(&queue.schedd.name).or_default();
            let limits = [
                (row.factory.map_or(u32::MAX, |it| it.room), "its max_materialize"),
                (*may_start, "its schedd's MAX_JOBS_RUNNING"),
            ];
            let limits = limits.map(|(most, reason)| Limit { most, reason: reason.into() });
            let job = Job {
                payer: row.payer(),
                time_limit: row.time_limit(),
                ..Job::new(id, row.count(), shape)
            };
            *may_start -= jobs.admit(job, limits, &limits::taken_by(row), &asked);
            if has_no_pool && !asked.is_empty() {
                let requirements = row.ad.written("requirements");
                jobs.explain(&format!("a pool's `features` must make this true: {requirements}"));
            }
        }
        Ok(jobs)
    }

    /// Counts or notes the jobs of a row that waits for no slot.
    fn note_other(&self, row: &Row, asked: &Range<u32>, jobs: &mut WaitingJobs) {
        // A DAG's later nodes are in no queue, and only the job that manages it knows of them.
        let unready = row.ad.number("dag_nodesunready").filter(|_| row.status() == Status::Started);
        jobs.block("earlier nodes of its DAG", unready.unwrap_or(0), &(0..0));
        let inactive = |status: &str| JobState::Inactive { status: status.to_owned() };
        let state = match row.status() {
            Status::Held => return jobs.block("a hold", row.count(), asked),
            Status::Idle => return jobs.block("its universe uses no node", row.count(), asked),
            Status::Removed => inactive("it has been removed"),
            Status::Completed => inactive("it has completed"),
            Status::Started => {
                let host = |slot: &str| {
                    self.names.node_of(slot).map_or(slot.to_owned(), |id| id.to_string())
                };
                JobState::Running { hosts: row.slots().map(host).collect() }
            }
        };
        jobs.note(0..row.count(), asked, |_| state);
    }
}

/// The shape of rows that start together, or the reason why no new machine would help them.
fn shape_of(rows: &[Row], needs: Vec<Need>, view: &mut View) -> Result<Shape, &'static str> {
    let mut shapes = vec![];
    for (row, need) in rows.iter().zip(needs) {
        let mut shape = match need {
            _ if row.factory.is_some_and(|it| it.is_paused) => {
                return Err("its job factory is paused");
            }
            Need::Room(shape) | Need::AnotherPool(shape) => shape,
            Need::CertainMachines(ours) => {
                for id in ours {
                    view.hosts.entry(id).and_modify(|host| host.is_asked_for = true);
                }
                return Err("requirements that only certain machines meet");
            }
            Need::Time => return Err("its deferral time"),
            Need::Unknown => return Err("it has yet to be matched against the pools"),
        };
        if row.universe() == Universe::Parallel {
            shape.ranks = row.ad.number("minhosts").unwrap_or(1).max(1);
        }
        shapes.push(shape);
    }
    let mut shape = shapes.remove(0);
    shape.placement.components_share_hosts = !shapes.is_empty();
    shape.placement.other_components = shapes;
    Ok(shape)
}
