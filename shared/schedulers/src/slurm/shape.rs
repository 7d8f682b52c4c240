//! Works out what a Slurm job needs. It takes the job's [`Row`] and returns its [`Shape`]: a number
//! of equal parts, called ranks, the resources of each, and how they may be spread over nodes.
//!
//! `squeue` doesn't show the options that a job was submitted with, only figures that Slurm derived
//! from them. So much of the request has to be inferred.

use headcount_core::{
    model::{Shape, Spread},
    units::{Amount, Resources},
};

use super::{constraint::alternatives, gres, squeue::Row};

/// Returns the job's shape, or `None` if a column that it depends on can't be read. Memory is left
/// out unless `counts_memory` says that Slurm allocates it.
pub(super) fn of(row: &Row<'_>, counts_memory: bool) -> Option<Shape> {
    let number = |text: &str| text.parse::<u32>().ok().map(|number| u64::from(number.max(1)));
    let total = |key| row.totals.split(',').find_map(|pair: &str| pair.strip_prefix(key));
    // `NumNodes` is only Slurm's estimate. The totals have the fewest nodes that the job asked for.
    let asked_nodes = total("node=").and_then(number).unwrap_or(1);
    let likely_nodes = number(row.likely_nodes).unwrap_or(1);
    let (tasks, cpus_per_node) = (number(row.tasks).unwrap_or(1), number(row.cpus_per_node)?);
    let cpus = number(row.cpus)?.max(asked_nodes * cpus_per_node);

    // `MinMemory` is either for each CPU or for each node. If the job's total is too small for it
    // to be for each CPU, it is for each node.
    let least_memory = parse_mib(row.min_memory).filter(|_| counts_memory).unwrap_or(0);
    let memory = total("mem=").and_then(parse_mib).filter(|_| counts_memory).unwrap_or(0);
    let memory_is_per_node =
        least_memory > 0 && memory < least_memory.saturating_mul(number(row.cpus)?);
    // `--mem=0` asks for all of a node's memory, whatever its size, so the job needs a node to
    // itself.
    let takes_all_memory = counts_memory && row.min_memory == "0" && memory > 0;

    let [per_node, per_job, per_task] =
        [row.gres_per_node, row.gres_per_job, row.gres_per_task].map(devices);
    // `--ntasks-per-node` shows only as more CPUs on each node than one task needs.
    let tasks_per_node_is_set = cpus_per_node > number(row.cpus_per_task).unwrap_or(1);
    // An amount for each node, or a device for the whole job, can't be divided among tasks without
    // knowing how they lie. So if Slurm expects several nodes, each rank is one node's part.
    let has_node_or_job_amounts = memory_is_per_node || !per_node.is_empty() || !per_job.is_empty();
    let (ranks, spread) = if tasks_per_node_is_set {
        (cpus.div_ceil(cpus_per_node), Spread::Distinct)
    } else if asked_nodes > 1 && tasks <= asked_nodes {
        (asked_nodes, Spread::Distinct)
    } else if asked_nodes > 1 || (has_node_or_job_amounts && likely_nodes > 1) {
        (asked_nodes.max(likely_nodes), Spread::Distinct)
    } else {
        // `-n 8` (eight tasks anywhere) and `-N 1 -n 8` (on one node) look the same here. A single
        // node suits both, so one is preferred if any machine is large enough.
        (tasks, Spread::Compact)
    };

    // Amounts for the whole job, for each task and for each node all become amounts for each rank.
    let share_of_job = |amount: u64| Amount::whole(amount.div_ceil(ranks));
    let mut each: Resources =
        per_job.iter().map(|(name, count)| (name, share_of_job(count.floor()))).collect();
    each.extend(
        per_task
            .iter()
            .map(|(name, count)| (name, share_of_job(count.floor().saturating_mul(tasks)))),
    );
    let share_of_node = |amount: u64| match spread {
        Spread::Distinct => Amount::whole(amount),
        _ => Amount::whole(amount).split(ranks),
    };
    each.extend(per_node.iter().map(|(name, count)| (name, share_of_node(count.floor()))));
    let cpus_for_gpus =
        gres::parse(row.cpus_per_gres).gpus.floor().saturating_mul(each.gpus.floor());
    each.cpus = share_of_job(cpus).max(Amount::whole(cpus_for_gpus));
    each.memory_mib = match least_memory {
        _ if takes_all_memory => Amount::ZERO,
        _ if memory_is_per_node => share_of_node(least_memory),
        _ => share_of_job(memory),
    };

    Some(Shape {
        queues: row.partitions.split(',').map(str::to_owned).collect(),
        features: if row.features.is_empty() { vec![] } else { alternatives(row.features)? },
        each,
        ranks: ranks.try_into().ok()?,
        spread: if ranks == 1 { Spread::Any } else { spread },
        exclusive: row.is_exclusive() || takes_all_memory,
        placement: headcount_core::model::Placement::default(),
    })
}

/// Parses a list of generic resources. Later versions of Slurm also list a task's CPUs there, which
/// are dropped because they are already counted.
fn devices(list: &str) -> Resources {
    gres::parse(list).iter().filter(|(name, _)| *name != "cpu").collect()
}

/// Parses a size such as `500M` or `1.5G` into MiB, which is also the unit of a bare number.
fn parse_mib(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let scale = match &text[digits.len()..] {
        "K" => 1.0 / 1024.0,
        "" | "M" => 1.0,
        "G" => 1024.0,
        "T" => 1024.0 * 1024.0,
        _ => return None,
    };
    Some(Amount::try_from(digits.parse::<f64>().ok()? * scale).ok()?.floor())
}
