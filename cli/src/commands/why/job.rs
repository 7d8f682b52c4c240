//! Puts a job's standing into sentences. It takes the agent's answer, or failing that its report,
//! and adds the plan's reasons for whatever waits.

use headcount_core::{
    config::Scheduler,
    model::{JobPart, JobState, Need, Payer, Shape, SpentBudget, Wait, Waiting},
    plan::Snapshot,
    problems,
    units::{count, join, next_try, plural, printable},
};
use jiff::Timestamp;

use crate::describe;

/// The most hosts that are named for one job.
const MAX_HOSTS: usize = 10;

/// Explains the agent's answer, or returns `None` if that has no parts.
pub(super) fn from_parts(
    snapshot: &Snapshot,
    name: &str,
    parts: &[JobPart],
    now: Timestamp,
) -> Option<String> {
    match parts {
        [] => None,
        [part @ JobPart { count: 1, .. }] => Some(printable(sentence(snapshot, name, part, now))),
        _ => {
            let lines = parts.iter().map(|part| {
                let subject = format!("{} of {name}", plural(part.count, "task"));
                sentence(snapshot, &subject, part, now)
            });
            Some(join(lines.map(printable), "\n"))
        }
    }
}

/// Explains a job that is among the few which the agent's report names.
pub(super) fn from_report(snapshot: &Snapshot, name: &str, now: Timestamp) -> Option<String> {
    let listed = || {
        let demand = snapshot.report.demand.iter();
        demand.flat_map(|it| it.jobs.iter().map(move |id| (id.as_str(), &it.shape)))
    };
    let waits = |subject: &str, shape| {
        printable(format!("{subject} waits: {}.", reasons(snapshot, shape, now)))
    };
    if let Some((_, shape)) = listed().find(|(id, _)| *id == name) {
        return Some(waits(name, shape));
    }
    // The report lists an array only under its first waiting task, and says nothing of the others.
    let separator = match snapshot.applied.config.scheduler {
        Scheduler::Slurm { .. } => '_',
        Scheduler::GridEngine(_) | Scheduler::HtCondor(_) => '.',
        _ => return None,
    };
    let is_task = |(_, task): &(&str, &str)| task.parse::<u32>().is_ok();
    let array = name.rsplit_once(separator).filter(is_task).map_or(name, |(array, _)| array);
    let (id, shape) =
        listed().find(|(id, _)| id.rsplit_once(separator).is_some_and(|(it, _)| it == array))?;
    let known = waits(&format!("Task {id} of the array {array}"), shape);
    Some(if array == name { known } else { format!("{name} itself is not listed. {known}") })
}

/// Says where some copies of a job stand, which the sentence calls `subject`.
fn sentence(snapshot: &Snapshot, subject: &str, part: &JobPart, now: Timestamp) -> String {
    let (is, s) = if part.count == 1 { ("is", "s") } else { ("are", "") };
    match &part.state {
        JobState::Running { hosts } if hosts.is_empty() => format!("{subject} {is} running."),
        JobState::Running { hosts } => {
            let more = if hosts.len() > MAX_HOSTS { " and others" } else { "" };
            format!("{subject} {is} running on {}{more}.", join(hosts.iter().take(MAX_HOSTS), ", "))
        }
        JobState::Waiting { .. } if let Some(budget) = spent_budget(snapshot, &part.payer) => {
            format!(
                "{subject} wait{s}, and no node is launched for {}: {budget}.",
                if part.count == 1 { "it" } else { "them" }
            )
        }
        JobState::Waiting { shape, ahead } => {
            let behind = ahead.filter(|jobs| *jobs > 0);
            let behind = behind.map(|jobs| format!(" behind {} of its shape", plural(jobs, "job")));
            let why = reasons(snapshot, shape, now);
            let stall = stall(snapshot, shape, part.explanation.as_deref());
            format!("{subject} wait{s}{}: {why}.{stall}", behind.unwrap_or_default())
        }
        JobState::Held { reason } if reason.ends_with(SpentBudget::ENDING) => {
            format!("{subject} {is} deferred, and {is} given no node: {reason}.")
        }
        JobState::Held { reason } => {
            format!("{subject} {is} held, and no new node would help: {reason}.")
        }
        JobState::Inactive { status } => format!("{subject} neither wait{s} nor run{s}: {status}."),
    }
}

fn spent_budget<'a>(snapshot: &'a Snapshot, payer: &Payer) -> Option<&'a SpentBudget> {
    snapshot.report.spent_budgets.iter().find(|budget| budget.covers(payer))
}

/// The sentences to add if the job has had room and not started: what the planner has tried, and
/// the scheduler's own `words`. While there is no room, those would only say so again, unless it is
/// the scheduler that has ruled out every pool.
fn stall(snapshot: &Snapshot, shape: &Shape, words: Option<&str>) -> String {
    let mut stalls = snapshot.ledger.iter().flat_map(|plan_state| &plan_state.stalls);
    let stall = stalls.find(|it| it.shape == *shape);
    let ruled_out = stall.and_then(|it| it.ruled_out.as_ref());
    let mut text = String::new();
    if let Some(ruled_out) = ruled_out {
        let fresh = ruled_out.types.iter().map(|it| format!("{} in {}", it.instance_type, it.pool));
        text += " Such a job did not start on the room that there was";
        if !ruled_out.types.is_empty() {
            text += &[", nor on a fresh ", &join(fresh, " or ")].concat();
        }
        text += ", so that no longer counts for it.";
    }
    let is_its_doing = |it: &Waiting| match it.why {
        Wait::Scheduler | Wait::SetAside { .. } => true,
        Wait::NoPool => !shape.placement.excluded_pools.is_empty(),
        _ => false,
    };
    match words.filter(|_| ruled_out.is_some() || waits(snapshot, shape).any(is_its_doing)) {
        Some(words) => format!("{text} The scheduler says: {}.", words.trim_end_matches('.')),
        None => text,
    }
}

/// What the last plan says of the jobs of this shape.
fn waits<'a>(snapshot: &'a Snapshot, shape: &'a Shape) -> impl Iterator<Item = &'a Waiting> {
    let all = snapshot.ledger.iter().flat_map(|plan_state| &plan_state.waiting);
    all.filter(move |it| matches!(&it.need, Need::Jobs { shape: other, .. } if other == shape))
}

/// The planner doesn't track single jobs. It groups them by shape, which is what a job asks for, so
/// these are the reasons that jobs of the same shape wait.
fn reasons(snapshot: &Snapshot, shape: &Shape, now: Timestamp) -> String {
    let waits: Vec<_> = waits(snapshot, shape).collect();
    match &waits[..] {
        [] if snapshot.report.demand.iter().any(|it| it.shape == *shape) => {
            match problems::with_functions(snapshot, now).first() {
                Some(problem) => format!("it needs {shape}, but {}", problem.with_age(now)),
                None => format!("it needs {shape}, and the next plan will take it up"),
            }
        }
        // It is new, or it comes after as many shapes as a report holds.
        [] => format!(
            "it needs {shape}, which is not yet among the {} of job that the agent reports",
            plural(count(snapshot.report.demand.len()), "shape")
        ),
        [only] => format!("{}{}", only.reason(), next_try(only.why.retry_at(), now)),
        // Jobs of one shape can wait for different reasons: some for a boot and the rest for a
        // cap, say. The scheduler decides which job gets which node, so all the reasons are given.
        several => format!(
            "it is among these, in the scheduler's order. {}",
            join(several.iter().map(|it| describe::waiting(it, now)), ". ")
        ),
    }
}

/// The error for a name that the scheduler doesn't know either.
pub(super) fn not_in_scheduler(snapshot: &Snapshot, name: &str) -> String {
    let hint = match snapshot.applied.config.scheduler {
        Scheduler::Command { .. } => {
            "The job may have ended, or the adapter may not list `running` and `held` jobs."
        }
        Scheduler::Ray { .. } => {
            "Give the id of a job, submission, task, actor or placement group."
        }
        _ => "The job may have ended.",
    };
    format!("{name} is no node, and the scheduler lists no such job. {hint}")
}

/// The error for a name that the report doesn't have, when the agent gave no answer. The report
/// names only the first ten jobs of each shape, only counts the held ones, and omits running ones.
pub(super) fn not_in_report(snapshot: &Snapshot, name: &str, why: &str) -> String {
    let message = format!(
        "{name} is no node, and is not among the first ten waiting jobs of any shape. \
         No other job can be looked up, because {why}."
    );
    let blocked = &snapshot.report.blocked;
    if blocked.is_empty() {
        return message;
    }
    let counts = blocked.iter().map(|(why, jobs)| format!("{} ({why})", plural(*jobs, "job")));
    format!("{message} It may be one that no node would help: {}.", join(counts, ", "))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use headcount_core::{
        config::Config,
        model::{Demand, Report},
        units::Duration,
    };
    use headcount_sim::{
        Sim,
        head::{Dialect, Work},
    };

    use super::*;

    /// What `why` says of `name` when the report of a cluster with this file lists just one job.
    fn answer(file: &str, listed: &str, name: &str) -> Option<String> {
        let config = Config::parse("cluster.yaml", file.as_bytes()).unwrap();
        let mut sim = Sim::new(config, Dialect::Slurm, 1);
        sim.run(Duration::seconds(1)).unwrap();
        let (mut snapshot, now) = (sim.snapshot(), sim.world().now);
        let (shape, jobs) = (Work::cpus(1).shape, vec![listed.to_owned()]);
        let demand = vec![Demand { time_limit: None, shape, count: 1, waiting_since: now, jobs }];
        snapshot.report = Arc::new(Report { demand, ..Report::default() });
        from_report(&snapshot, name, now)
    }

    #[test]
    fn the_report_never_answers_for_another_job() {
        let command = include_str!("../../../../infra/examples/local.yaml");
        let slurm = include_str!("../../../../infra/examples/slurm.yaml");
        let engine = include_str!("../../../../infra/examples/gridengine.yaml");
        for file in [command, slurm, engine] {
            for (listed, name) in [("10", "10.0.0.7"), ("10.1", "10.0.0.7"), ("10", "10_1")] {
                assert_eq!(answer(file, listed, name), None, "{name}");
            }
        }
        assert_eq!(answer(command, "job_1", "job_77"), None);
        assert!(answer(command, "job_1", "job_1").unwrap().starts_with("job_1 waits"));
        assert!(
            answer(slurm, "12_3", "12").unwrap().starts_with("Task 12_3 of the array 12 waits")
        );
        assert!(answer(engine, "12.3", "12.7").unwrap().starts_with("12.7 itself is not listed."));
    }
}
