//! Decides which of Slurm's waiting jobs would run if there were nodes for them. It takes the
//! output of `squeue` and what else holds jobs back, and returns the jobs sorted into runnable and
//! blocked.

use std::{collections::HashMap, ops::Range};

use headcount_core::{
    model::{Job, JobState, Shape},
    units::{Amount, Duration, Resources},
};
use jiff::Timestamp;

use super::{
    gres, hostlist,
    limits::Limits,
    reservations::Reservations,
    shape::{self, Cluster},
    squeue::Row,
};
use crate::{
    asked_job::AskedJob,
    blocks::Blocks,
    deferrals::KnownBalances,
    task_list::parse_task_ranges,
    waiting::{Limit, WaitingJobs},
};

/// The reasons for waiting that a new node could cure, each matched as a prefix. Any other reason
/// blocks the job and is reported in Slurm's words, so an unfamiliar one never launches a machine.
///
/// `None` means that Slurm has not looked at the job yet. `PartitionConfig` appears when the
/// partition has no node that is large enough, and can outlast the cause. `BeginTime` and `Cleaning` are here for requeued
/// jobs, whose start time [`Row::blocking_reason`] checks.
const WAITING_FOR_NODES: [&str; 9] = [
    "None",
    "Resources",
    "Priority",
    "NodeDown",
    "Nodes required for job are DOWN",
    "ReqNodeNotAvail",
    "PartitionConfig",
    "BeginTime",
    "Cleaning",
];

/// How far ahead a requeued job's start may be for it to count as demand. Slurm holds such a job
/// back for two minutes, and a new node needs that time to boot anyway.
const REQUEUE_DELAY: Duration = Duration::seconds(130);

impl Row<'_> {
    /// An array's list of tasks, and its throttle. Either may be empty.
    pub(super) fn tasks_and_throttle(&self) -> (&str, &str) {
        self.array_tasks.split_once('%').unwrap_or((self.array_tasks, ""))
    }

    /// The positions of its copies that were asked about, by either of its ids.
    fn asked_copies(&self, asked: AskedJob<'_>) -> Range<u32> {
        let copies = asked.copies_in(self.array_id, self.tasks_and_throttle().0);
        if copies.is_empty() { asked.copies_in(self.own_id, "") } else { copies }
    }

    /// Where a job stands that is not pending. One that is suspended, or set aside after a requeue,
    /// counts as held.
    fn started_state(&self) -> JobState {
        if !matches!(self.state, "RUNNING" | "CONFIGURING" | "COMPLETING") {
            return JobState::Held { reason: self.state.to_owned() };
        }
        JobState::Running { hosts: hostlist::items(self.nodes).map(str::to_owned).collect() }
    }

    fn waits_for_nodes(&self) -> bool {
        WAITING_FOR_NODES.iter().any(|reason| self.reason.starts_with(reason))
    }

    /// Says why a new node would not let this job start, or returns `None` if it would.
    fn blocking_reason(&self, now: Timestamp) -> Option<&str> {
        let eligible_at = self.eligible_time();
        let horizon = if self.restarts == "0" { now } else { now + REQUEUE_DELAY };
        if !self.waits_for_nodes() {
            // Details follow the comma. Without them, like jobs are counted together.
            self.reason.split(',').next()
        } else if eligible_at.is_none() && !matches!(self.reason, "BeginTime" | "Cleaning") {
            Some("not eligible yet")
        } else if eligible_at.is_some_and(|time| time > horizon) {
            Some("BeginTime")
        } else if !self.named_nodes.is_empty() || !self.reservation.is_empty() {
            Some("named nodes or a reservation")
        } else {
            None
        }
    }
}

/// What Slurm printed of the things, other than nodes, that hold jobs back. Each is fetched only if
/// some job could be held back by it.
#[derive(Default)]
pub(super) struct Restraints {
    /// From `scontrol -o show licenses`.
    pub(super) licences: String,
    /// From `scontrol -o show reservations`.
    pub(super) reservations: String,
    /// From `scontrol -o show assoc_mgr`.
    pub(super) limits: String,
    /// These alone are from the agent, and not from Slurm.
    pub(super) balances: KnownBalances,
}

/// The jobs in a listing that, as far as Slurm says, wait for nodes.
pub(super) fn wanting_nodes(listing: &str, now: Timestamp) -> impl Iterator<Item = Row<'_>> {
    let rows = listing.lines().filter_map(Row::parse);
    rows.filter(move |row| row.state == "PENDING" && row.blocking_reason(now).is_none())
}

/// The names of the nodes that the jobs in a listing wait for (`--nodelist`).
pub(super) fn nodes_asked_for(listing: &str) -> impl Iterator<Item = String> {
    let rows = listing.lines().filter_map(Row::parse).filter(|row| row.state == "PENDING");
    rows.filter(Row::waits_for_nodes).flat_map(|row| hostlist::names(row.named_nodes))
}

/// The names of the nodes that the suspended jobs in a listing hold.
pub(super) fn nodes_of_suspended(listing: &str) -> impl Iterator<Item = String> {
    let rows = listing.lines().filter_map(Row::parse).filter(Row::is_suspended);
    rows.flat_map(|row| hostlist::names(row.nodes))
}

/// Sorts the waiting jobs of an `squeue` listing, which is in order of priority.
pub(super) fn classify(
    listing: &str,
    restraints: &Restraints,
    cluster: Cluster<'_>,
    now: Timestamp,
    asked: AskedJob<'_>,
) -> WaitingJobs {
    let mut sorter = Sorter {
        jobs: WaitingJobs::new(free_licences(&restraints.licences), restraints.balances.clone()),
        started: HashMap::new(),
        limits: Limits::parse(&restraints.limits),
        reservations: Reservations::parse(&restraints.reservations),
        cluster,
        now,
        asked,
    };
    // Each waiting job's rows. Only a heterogeneous job has more than one.
    let mut waiting: Vec<Vec<Row<'_>>> = vec![];
    let mut places = HashMap::new();
    for line in listing.lines() {
        match Row::parse(line) {
            Some(row) if row.state == "PENDING" => {
                let place = match row.het_id {
                    "" => waiting.len(),
                    id => *places.entry(id).or_insert(waiting.len()),
                };
                waiting.resize_with(waiting.len().max(place + 1), Vec::new);
                waiting[place].push(row);
            }
            Some(row) => {
                *sorter.started.entry(row.array_id).or_default() += 1;
                sorter.jobs.note(0..1, &row.asked_copies(asked), |_| row.started_state());
            }
            None => {
                let id = line.split('|').next().unwrap_or_default();
                let error = "its line in squeue lacks some columns";
                sorter.jobs.skip(&format!("job {id:.20}"), error, 1, &asked.copies_in(id, ""));
            }
        }
    }
    for rows in &waiting {
        sorter.add(rows);
    }
    sorter.jobs
}

/// The jobs that have been sorted so far, and what they leave for the rest.
struct Sorter<'a> {
    jobs: WaitingJobs,
    /// For each array, how many tasks already count against its throttle.
    started: HashMap<&'a str, u32>,
    limits: Limits<'a>,
    reservations: Reservations<'a>,
    cluster: Cluster<'a>,
    now: Timestamp,
    asked: AskedJob<'a>,
}

impl<'a> Sorter<'a> {
    /// Sorts one waiting job, which has a row for each of its components.
    fn add(&mut self, rows: &[Row<'a>]) {
        let Some(row) = rows.first() else { return };
        let (range, throttle) = row.tasks_and_throttle();
        let asked = rows.iter().map(|it| it.asked_copies(self.asked)).find(|it| !it.is_empty());
        let asked = &asked.unwrap_or_default();
        let (id, count) = match parse_task_ranges(range) {
            Some((first, count)) => (format!("{}_{first}", row.array_id), count),
            None => (row.array_id.to_owned(), 1),
        };
        if let Some(reason) = rows.iter().find_map(|it| self.blocking_reason(it)) {
            return self.jobs.block(&reason, count, asked);
        }
        let shapes: Option<Vec<_>> = rows.iter().map(|it| self.shape_of(it)).collect();
        let Some(mut shapes) = shapes else {
            let error = "its request is in an unknown form";
            return self.jobs.skip(&format!("job {id}"), error, count, asked);
        };
        let charges = rows.iter().zip(&shapes).flat_map(|(row, shape)| {
            let qos = self.cluster.policy.qos_of(&shape.queues);
            self.limits.charges(row, shape, qos, self.largest_node(shape))
        });
        let charges: Vec<_> = charges.collect();
        let mut shape = shapes.remove(0);
        shape.placement.other_components = shapes;

        // Until a throttle is reached, Slurm shows every task of the array as waiting for a node.
        // So we have to apply the throttle ourselves.
        let started = self.started.entry(row.array_id).or_default();
        let throttle =
            throttle.parse().map(|most: u32| Limit::of_array(most.saturating_sub(*started)));
        let limits = throttle.into_iter().chain(self.limits.tightest(&charges));
        let licences = gres::parse(row.licences);
        let job = Job {
            id,
            count,
            shape,
            payer: row.payer(),
            time_limit: row.seconds().map(Duration::seconds),
        };
        let admitted = self.jobs.admit(job, limits, &licences, asked);
        *started = started.saturating_add(admitted);
        self.limits.take(&charges, admitted);
        if !asked.is_empty() {
            self.jobs.explain(row.reason);
        }
    }

    fn shape_of(&self, row: &Row<'a>) -> Option<Shape> {
        let policy = self.cluster.policy;
        let queues = policy.partitions_of(row);
        let by_limits = self.limits.max_nodes(row, policy.qos_of(&queues));
        let max_nodes = by_limits.into_iter().chain(policy.max_nodes(&queues)).min();
        let mut shape = shape::of(row, queues, max_nodes, self.cluster)?;
        let limit = Duration::seconds(row.planned_seconds());
        shape.placement.outlasts = Blocks(self.cluster.pools).outlasted_by(limit, self.now);
        Some(shape)
    }

    fn blocking_reason(&self, row: &Row<'_>) -> Option<String> {
        if row.is_deferred(self.now) {
            return self.jobs.deferral_reason(&row.payer()).or(Some("BeginTime".to_owned()));
        }
        let is_over = || self.cluster.policy.is_over_memory_limit(row).then_some("MaxMemPerLimit");
        row.blocking_reason(self.now).or_else(is_over).map(str::to_owned).or_else(|| {
            let name = self.reservations.in_the_way(row, self.now)?;
            Some(format!("it would run into the reservation {name}"))
        })
    }

    /// The size that holds the most jobs of this shape.
    fn largest_node(&self, shape: &Shape) -> Option<&'a Resources> {
        let sizes = self.cluster.pools_for(shape).flat_map(|pool| &pool.sizes);
        sizes.max_by_key(|size| size.holds(&shape.each))
    }
}

/// Parses `scontrol -o show licenses` into the free count of each licence.
fn free_licences(output: &str) -> Resources {
    let licences = output.lines().filter_map(|line| {
        let value = |key| line.split_whitespace().find_map(|pair| pair.strip_prefix(key));
        let count = |key| value(key)?.parse::<u64>().ok();
        // Only some versions leave those that a reservation holds out of `Free`.
        let taken = count("Used=").unwrap_or(0).saturating_add(count("Reserved=").unwrap_or(0));
        let left = count("Total=").map_or(u64::MAX, |total| total.saturating_sub(taken));
        Some((value("LicenseName=")?, Amount::whole(count("Free=")?.min(left))))
    });
    licences.collect()
}

#[cfg(test)]
mod tests {
    use headcount_core::ports::View;
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::policy::Policy;

    const NOW: Timestamp = Timestamp::constant(1000, 0);

    fn line(
        id: u32,
        tasks: &str,
        state: &str,
        eligible: &str,
        restarts: u32,
        reason: &str,
    ) -> String {
        format!(
            "{id}|{tasks}|{state}|batch|1|1|1|1|500M|cpu=1,mem=500M,node=1|N/A|N/A|N/A|N/A|OK||\
             {eligible}|{restarts}||(null)|10{id}|a,b[1,3]|0|||*|*|*|0|||||1:00|100|root|0|||{reason}|(null)|a|b|\n"
        )
    }

    fn sort(listing: &str, asked: AskedJob<'_>) -> WaitingJobs {
        let cluster = Cluster { policy: &Policy::default(), pools: &[], hosts: &[].into() };
        classify(listing, &Restraints::default(), cluster, NOW, asked)
    }

    fn runnable(listing: &str) -> Vec<(String, u32)> {
        let view = sort(listing, AskedJob::default()).into_view(View::default());
        view.jobs.into_iter().map(|job| (job.id, job.count)).collect()
    }

    #[test]
    fn requeued_jobs_count_and_unknown_reasons_are_reported() {
        let listing = [
            line(1, "N/A", "PENDING", "900", 0, "Resources"),
            line(2, "N/A", "PENDING", "900", 0, "Priority"),
            line(3, "N/A", "PENDING", "900", 0, "NodeDown"),
            line(4, "N/A", "PENDING", "1120", 1, "BeginTime"),
            line(5, "N/A", "PENDING", "90000", 0, "BeginTime"),
            line(6, "N/A", "PENDING", "N/A", 0, "Dependency"),
            line(7, "N/A", "PENDING", "900", 0, "SomethingNew, with detail"),
        ];
        let view = sort(&listing.concat(), AskedJob::default()).into_view(View::default());
        assert_eq!(view.jobs.iter().map(|job| &job.id).collect::<Vec<_>>(), ["1", "2", "3", "4"]);
        assert_eq!(
            view.blocked.keys().collect::<Vec<_>>(),
            ["BeginTime", "Dependency", "SomethingNew"]
        );
    }

    #[test]
    fn an_arrays_throttle_counts_its_running_tasks() {
        let waiting = line(9, "2-190%3", "PENDING", "900", 0, "Resources");
        assert_eq!(runnable(&waiting), [("9_2".to_owned(), 3)]);
        assert_eq!(
            runnable(&(waiting + &line(9, "1", "RUNNING", "900", 0, "None"))),
            [("9_2".to_owned(), 2)]
        );
    }

    #[test]
    fn a_look_up_finds_the_very_task() {
        let listing = [
            line(8, "N/A", "PENDING", "900", 0, "Resources"),
            line(9, "2-190%3", "PENDING", "900", 0, "Resources"),
            line(9, "1", "RUNNING", "900", 0, "None"),
            "7|broken\n".to_owned(),
        ]
        .concat();
        let parts = |id| sort(&listing, AskedJob::parse(id, '_')).into_asked_parts();
        let states = |id| -> Vec<_> { parts(id).into_iter().map(|part| part.state).collect() };
        let running = [JobState::Running { hosts: vec!["a".into(), "b[1,3]".into()] }];
        assert_eq!([states("9_1"), states("109")[..1].to_vec()], [running.clone(), running]);
        assert!(matches!(states("9_3")[..], [JobState::Waiting { ahead: Some(2), .. }]));
        assert_eq!(states("9_4"), [JobState::Held { reason: "its array's limit".into() }]);
        assert_eq!(parts("9").iter().map(|part| part.count).collect::<Vec<_>>(), [1, 2, 187]);
        assert_eq!(parts("9_[2-190%3]"), parts("9")[1..]);
        assert!(matches!(states("7")[..], [JobState::Held { .. }]));
        for id in ["9_191", "8_1", "8.0.0.7", "9_", "8_", "", "--all"] {
            assert_eq!(parts(id), [], "{id}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            cases: 2000,
            ..Default::default()
        })]

        #[test]
        fn no_text_in_any_column_panics(
            column in 0..41_usize,
            text in r"[0-9a-cGKé,:%=&|()\[\]*.-]{0,24}|\PC{0,12}",
        ) {
            let line = line(1, "1-9%2", "PENDING", "900", 0, "None");
            let mut cells: Vec<_> = line.split('|').collect();
            cells[column] = &text;
            prop_assert!(runnable(&cells.join("|")).len() <= 1);
            let record = format!("NodeName=n State={text} Gres={text}\n{text}");
            let nodes = crate::slurm::nodes::parse(&record);
            prop_assert!(nodes.map_or(true, |nodes| nodes.len() == 1));
        }
    }
}
