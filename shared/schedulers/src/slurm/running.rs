//! Works out what Slurm's running jobs hold on each node. It takes the output of `squeue`, and the
//! CPUs in use on each node.
//!
//! `squeue` gives only a job's totals, and a job of six tasks may have four on one node and two on
//! another. Asking for the layout would take a command for each job. So the totals are spread by
//! the CPUs that each node has in use and no other job accounts for.

use std::collections::HashMap;

use headcount_core::{
    model::{Holding, RunningJob},
    units::{Amount, Resources, count},
};

use super::{
    gres, hostlist,
    squeue::{Row, parse_mib},
};

/// Every job that has nodes, even if it is only starting, finishing or suspended. `counts_memory`
/// says whether Slurm sets memory aside for jobs.
pub(super) fn jobs(
    listing: &str,
    mut cpus_left: HashMap<String, u64>,
    counts_memory: bool,
) -> Vec<RunningJob> {
    let rows = listing.lines().filter_map(Row::parse).filter(|row| row.state != "PENDING");
    let rows: Vec<(_, Vec<_>)> = rows.map(with_nodes).collect();
    let mut wide_jobs = HashMap::<&str, u64>::new();
    for (row, nodes) in &rows {
        match &nodes[..] {
            [only] => {
                cpus_left
                    .entry(only.clone())
                    .and_modify(|left| *left = left.saturating_sub(cpus(row)));
            }
            _ => nodes.iter().for_each(|node| *wide_jobs.entry(node).or_default() += 1),
        }
    }
    let weight = |node: &String| {
        let cpus = cpus_left.get(node).copied().unwrap_or(0);
        let cpus = cpus / wide_jobs.get(node.as_str()).copied().unwrap_or(1);
        u32::try_from(cpus).unwrap_or(u32::MAX).max(1)
    };
    let jobs = rows.iter().map(|(row, nodes)| {
        let total = totals(row, count(nodes.len()), counts_memory);
        let all: u64 = nodes.iter().map(|node| u64::from(weight(node))).sum();
        // `--mem` is the same on each node, and `--mem=0` is all of it.
        let least_memory = parse_mib(row.min_memory).unwrap_or(0);
        let has_memory_by_node =
            least_memory.saturating_mul(nodes.len() as u64) == total.memory_mib.floor();
        let has_all_memory = row.min_memory == "0" && total.memory_mib > Amount::ZERO;
        let holding = |node| {
            let share = |(name, amount): (_, Amount)| (name, amount.times(weight(node)).split(all));
            let mut part: Resources = total.iter().map(share).collect();
            if has_memory_by_node {
                part.memory_mib = total.memory_mib.split(nodes.len() as u64);
            }
            if row.is_exclusive() || has_all_memory { Holding::Whole } else { Holding::Part(part) }
        };
        RunningJob {
            id: match row.array_tasks {
                "" => row.own_id.to_owned(),
                task => format!("{}_{task}", row.array_id),
            },
            queue: row.partitions.to_owned(),
            payer: row.payer(),
            end: row.end(),
            hosts: nodes.iter().map(|node| (node.as_str().into(), holding(node))).collect(),
        }
    });
    jobs.collect()
}

fn with_nodes(row: Row<'_>) -> (Row<'_>, Vec<String>) {
    let nodes = hostlist::names(row.nodes).collect();
    (row, nodes)
}

/// A suspended job gives up its CPUs, and keeps the rest.
fn cpus(row: &Row<'_>) -> u64 {
    row.total("cpu").filter(|_| row.state != "SUSPENDED").unwrap_or(0)
}

/// What the job holds on all its nodes together.
fn totals(row: &Row<'_>, nodes: u32, counts_memory: bool) -> Resources {
    let total = |name| row.total(name).unwrap_or(0);
    // Slurm counts GPUs in the totals only if `AccountingStorageTRES` names them.
    let asked = [
        (row.gres_per_job, 1),
        (row.gres_per_node, nodes),
        (row.gres_per_socket, nodes),
        (row.gres_per_task, row.tasks.parse().unwrap_or(1)),
    ];
    let asked = asked.into_iter().map(|(list, times)| gres::parse(list).gpus.times(times).floor());
    let memory = if counts_memory { total("mem") } else { 0 };
    Resources::new(cpus(row), memory, asked.fold(total("gres/gpu"), u64::max))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_spread_by_the_cpus_that_no_other_accounts_for() {
        let line = |id: u32, totals: &str, per_node: &str, nodes: &str| {
            format!(
                "{id}|N/A|RUNNING|batch|1|1|1|1|1G|{totals}|{per_node}|N/A|N/A|N/A|OK||1|0||(null)|{id}|\
                 {nodes}|0|||*|*|*|0|||||1:00|100|root|0|||None|(null)||\n"
            )
        };
        let listing =
            line(1, "cpu=6,mem=6G", "N/A", "n[1-2]") + &line(2, "cpu=2", "gres/gpu:1", "n2");
        let jobs = jobs(&listing, [("n1".into(), 4), ("n2".into(), 4)].into(), true);
        let on = |node: &str, cpus, mib, gpus| {
            (node.into(), Holding::Part(Resources::new(cpus, mib, gpus)))
        };
        assert_eq!(jobs[0].hosts, [on("n1", 4, 4096, 0), on("n2", 2, 2048, 0)]);
        assert_eq!(jobs[0].end.map(|it| it.at.as_second()), Some(160));
        assert_eq!(jobs[1].hosts, [on("n2", 2, 0, 1)]);

        let listing = line(3, "cpu=5,mem=2G", "N/A", "n[1-2]").replace("RUNNING", "SUSPENDED");
        let jobs = super::jobs(&listing, [("n1".into(), 4), ("n2".into(), 1)].into(), true);
        assert_eq!(jobs[0].hosts, [on("n1", 0, 1024, 0), on("n2", 0, 1024, 0)]);
    }
}
