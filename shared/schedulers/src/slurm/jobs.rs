//! Reading `squeue`: which waiting jobs would run if there were nodes.

use std::collections::HashMap;

use headcount_core::{
    model::Job,
    units::{Amount, Duration, Resources},
};
use jiff::Timestamp;

use super::{gres, shape};
use crate::budget::{self, Queue};

macro_rules! columns {
    ($($field:ident: $name:literal,)+) => {
        /// One line of `squeue`. Its JSON would be fifty times the size, and differs by version.
        #[derive(Default)]
        pub(super) struct Row<'a> {
            $(pub(super) $field: &'a str,)+
        }

        pub(super) fn format() -> String {
            [$(concat!($name, ":|")),+].join(",")
        }

        impl<'a> Row<'a> {
            fn parse(line: &'a str) -> Option<Self> {
                let mut cells = line.strip_suffix('|')?.splitn([$($name),+].len(), '|');
                let mut next = || cells.next().map(|cell| if matches!(cell, "(null)" | "N/A") { "" } else { cell });
                Some(Self { $($field: next()?,)+ })
            }
        }
    };
}

columns! {
    array_id: "ArrayJobID",
    array_tasks: "ArrayTaskID",
    state: "State",
    partitions: "Partition",
    likely_nodes: "NumNodes",
    cpus: "NumCPUs",
    tasks: "NumTasks",
    cpus_per_node: "MinCpus",
    cpus_per_task: "cpus-per-task",
    min_memory: "MinMemory",
    totals: "tres-alloc",
    gres_per_node: "tres-per-node",
    gres_per_job: "tres-per-job",
    gres_per_task: "tres-per-task",
    cpus_per_gres: "cpus-per-tres",
    oversubscribe: "OverSubscribe",
    eligible_at: "EligibleTime",
    restarts: "RestartCnt",
    named_nodes: "ReqNodes",
    reservation: "Reservation",
    reason: "Reason",
    licences: "Licenses",
    // Last, since it may hold a `|`.
    features: "Feature",
}

/// The reasons that a node would answer. Any other is reported as it stands.
const WANTS_NODES: [&str; 9] = [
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

/// Slurm holds a requeued job back for two minutes, which a new node needs to boot anyway.
const REQUEUE_DELAY: Duration = Duration::seconds(130);

impl Row<'_> {
    fn obstacle(&self, now: Timestamp) -> Option<&str> {
        let eligible_at =
            self.eligible_at.parse().ok().and_then(|time| Timestamp::from_second(time).ok());
        let horizon = if self.restarts == "0" { now } else { now + REQUEUE_DELAY };
        if !WANTS_NODES.iter().any(|reason| self.reason.starts_with(reason)) {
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

pub(super) fn any_needs_licences(listing: &str) -> bool {
    listing.lines().filter_map(Row::parse).any(|row| !row.licences.is_empty())
}

pub(super) fn queue(listing: &str, licences: &str, counts_memory: bool, now: Timestamp) -> Queue {
    let mut queue = Queue::with_free_licences(free_licences(licences));
    let mut waiting = vec![];
    let mut started = HashMap::<_, u32>::new();
    for line in listing.lines() {
        match Row::parse(line) {
            Some(row) if row.state == "PENDING" => waiting.push(row),
            Some(row) => *started.entry(row.array_id).or_default() += 1,
            None => queue.block("a line of squeue that could not be read", 1),
        }
    }
    for row in waiting {
        // Slurm shows every task of a throttled array as waiting for a node.
        let (range, throttle) = row.array_tasks.split_once('%').unwrap_or((row.array_tasks, ""));
        let (id, count) = match budget::tasks(range) {
            Some((first, count)) => (format!("{}_{first}", row.array_id), count),
            None => (row.array_id.to_owned(), 1),
        };
        match (row.obstacle(now), shape::of(&row, counts_memory)) {
            (Some(reason), _) => queue.block(reason, count),
            (None, None) => queue.block("a request that could not be read", count),
            (None, Some(shape)) => {
                let started = started.entry(row.array_id).or_default();
                let throttle =
                    throttle.parse().map_or(u32::MAX, |most: u32| most.saturating_sub(*started));
                let admitted =
                    queue.admit(Job { id, count, shape }, throttle, &gres::parse(row.licences));
                *started = started.saturating_add(admitted);
            }
        }
    }
    queue
}

/// From `scontrol -o show licenses`.
fn free_licences(output: &str) -> Resources {
    let licences = output.lines().filter_map(|line| {
        let value = |key| line.split_whitespace().find_map(|pair| pair.strip_prefix(key));
        Some((value("LicenseName=")?, Amount::whole(value("Free=")?.parse().ok()?)))
    });
    licences.collect()
}

#[cfg(test)]
mod tests {
    use headcount_core::ports::View;
    use proptest::prelude::*;

    use super::*;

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
            "{id}|{tasks}|{state}|batch|1|1|1|1|1|500M|cpu=1,mem=500M,node=1|N/A|N/A|N/A|N/A|OK|\
             {eligible}|{restarts}||(null)|{reason}|(null)|a|b|\n"
        )
    }

    fn runnable(listing: &str) -> Vec<(String, u32)> {
        let view = queue(listing, "", true, NOW).into_view(View::default());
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
        let view = queue(&listing.concat(), "", true, NOW).into_view(View::default());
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_text_in_any_column_panics(column in 0..23_usize, text in r"[0-9a-cGKé,:%=&|()\[\]*.-]{0,24}|\PC{0,12}") {
            let line = line(1, "1-9%2", "PENDING", "900", 0, "None");
            let mut cells: Vec<_> = line.split('|').collect();
            cells[column] = &text;
            prop_assert!(runnable(&cells.join("|")).len() <= 1);
            let nodes = super::super::nodes::parse(&format!("NodeName=n State={text} Gres={text}\n{text}"));
            prop_assert!(nodes.map_or(true, |nodes| nodes.len() == 1));
        }
    }
}
