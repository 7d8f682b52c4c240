//! Finds the components that have fallen silent or keep failing, and the items in the table
//! that can't be read.

use jiff::Timestamp;

use super::{Alarm, Facts, Problem};
use crate::{
    model::{Fleet, Function},
    plan::Snapshot,
    ports::{Kind, Unknown},
    timing::is_recent,
    units::{Duration, relative},
};

/// How long a function may go without a recorded run, or may keep failing. Every second run is
/// recorded, so this allows for a few that were missed.
const FUNCTION_PATIENCE: Duration = Duration::minutes(5);
/// The most damaged items that are named.
const MAX_ITEMS_NAMED: usize = 10;

const FIX_AGENT: &str =
    "run `headcount agent` beside the scheduler, and check that machine's clock";
const FIX_HEAD: &str = "see to it on the head; the agent keeps trying";

/// Finds the scheduled functions that are not running, or that keep failing.
pub fn with_functions(snapshot: &Snapshot, now: Timestamp) -> Vec<Problem> {
    // The functions of release 0.1.0 record no runs, and only the catalogues show that they work.
    if snapshot.runs.is_empty() && !snapshot.catalogues.is_empty() {
        return vec![];
    }
    let functions = [
        (Function::Scale, "nothing is launched or ended"),
        (Function::Reconcile, "machines may come and go unnoticed"),
    ];
    let problems = functions.into_iter().filter_map(|(function, effect)| {
        let last = snapshot.runs.iter().find(|run| run.function == function);
        // A new stack is given as long from its first `apply`.
        let ran_at = last.map_or(snapshot.applied.applied_at, |run| run.at);
        let problem = if ran_at + FUNCTION_PATIENCE <= now {
            let what = format!("the `{function}` function has not finished a run, so {effect}");
            let fix = "in Lambda, check its schedule, its concurrency limit and its log";
            Problem::new(what, fix).since(ran_at)
        } else {
            let failure = last?.failure.as_ref();
            let (error, since) = failure.filter(|(_, since)| *since + FUNCTION_PATIENCE <= now)?;
            let what = format!("the `{function}` function keeps failing: {error}");
            Problem::new(what, "do as the error says; the function's log has more").since(*since)
        };
        Some(problem.raising(Alarm::OtherProblem))
    });
    problems.collect()
}

/// Finds what is wrong with the agent, or with the scheduler as the agent sees it.
pub fn with_agent(snapshot: &Snapshot, now: Timestamp) -> Vec<Problem> {
    let mut found = vec![];
    if let Some(problem) = why_no_view(snapshot, now) {
        // With the fleet stopped and nothing left to pay for, the head may well be switched off
        // too.
        let is_off_on_purpose = snapshot.fleet != Fleet::Running
            && snapshot.nodes.iter().all(|node| !node.machine.state.is_alive());
        found.push(if is_off_on_purpose { problem } else { problem.raising(Alarm::AgentSilent) });
    }
    let heartbeat = snapshot.heartbeat.as_ref().filter(|heartbeat| is_recent(heartbeat.at, now));
    for (index, reported) in heartbeat.iter().flat_map(|it| it.problems.iter().enumerate()) {
        let since = heartbeat.and_then(|it| it.problems_since.get(index).copied());
        let problem =
            Problem { since, ..Problem::new(format!("the agent reports: {reported}"), FIX_HEAD) };
        // One fault should raise one alarm.
        let is_explained = found.first().is_some_and(|it| it.alarm != Some(Alarm::OtherProblem));
        found.push(if is_explained { problem } else { problem.raising(Alarm::OtherProblem) });
    }
    found
}

/// Says why the planner has no fresh view of the scheduler, if it has none.
///
/// A heartbeat that isn't recent means either that the agent has stopped or that its clock is
/// wrong. The planner can tell which, because it sees whether the heartbeat changes between passes.
fn why_no_view(snapshot: &Snapshot, now: Timestamp) -> Option<Problem> {
    let Some(heartbeat) = &snapshot.heartbeat else {
        let what = "no agent has run yet, so nothing is launched";
        return Some(Problem::new(what, FIX_AGENT).since(snapshot.applied.applied_at));
    };
    let silence = snapshot.ledger.as_ref().and_then(|state| state.silence);
    if is_recent(heartbeat.at, now) {
        let what = "the agent runs but has no fresh view of the scheduler, so nothing is launched \
                    or released";
        let is_stale = snapshot.freshly_viewed_at(now).is_none();
        is_stale.then(|| Problem { since: heartbeat.viewed_at, ..Problem::new(what, FIX_HEAD) })
    } else if silence.is_some_and(|silence| silence.wrong_clock) {
        let what = format!(
            "the agent's clock is wrong (its heartbeat is dated {}), so nothing is launched",
            relative(heartbeat.at, now)
        );
        Some(Problem::new(what, "set the head's clock, with chrony for example"))
    } else {
        let what = "the agent has fallen silent, so nothing is launched";
        Some(Problem::new(what, FIX_AGENT).since(heartbeat.at))
    }
}

/// Finds the items that can't be read, and what in the table stops all launches.
pub(super) fn with_table(facts: &Facts<'_>) -> Vec<Problem> {
    let mut found = vec![];
    if let Some(since) = facts.plan_state.torn_down_at {
        let what = "the stack is being deleted, so nothing is launched";
        found.push(Problem::new(what, "finish deleting it").since(since));
    }
    if facts.snapshot.fleet != Fleet::Running {
        found.push(Problem::new("the fleet is stopped", "run `headcount start`"));
    }
    for item in facts.snapshot.damaged.iter().take(MAX_ITEMS_NAMED) {
        let (kind, id, why) = (item.key.kind, &item.key.id, &item.damage.why);
        let (effect, fix) = match kind {
            Kind::Node => (
                "that machine is left alone and counts against the caps",
                "mend the item in DynamoDB, or delete it to have it made again from the cloud",
            ),
            Kind::Fleet => ("the last plan's copy is used", "run `headcount start` or `stop`"),
            _ => ("it is ignored", "delete the item in DynamoDB"),
        };
        let what = format!("the {kind} item {id} can't be read, so {effect}: {why}");
        found.push(Problem::new(what, fix).raising(Alarm::OtherProblem));
    }
    found
}

/// Judges the length of the dead-letter queues, where SQS moves the messages that a function has
/// failed on several times. The table doesn't show these, so the caller counts them.
pub fn dead_letters(counted: Result<u64, Unknown>) -> Option<Problem> {
    match counted {
        Ok(0) => None,
        Ok(messages) => {
            let what =
                format!("messages could not be handled: {messages} in the queues that end in -dlq");
            let fix = "find their ids in the functions' logs, then purge the queues";
            Some(Problem::new(what, fix).raising(Alarm::DeadLetters))
        }
        Err(error) => {
            let what = format!("the dead-letter queues can't be checked: {error}");
            Some(Problem::new(what, "attach the stack's operator policy to your role"))
        }
    }
}
