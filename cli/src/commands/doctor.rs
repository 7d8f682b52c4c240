//! `doctor`: checks every component of a cluster, and names the fix for each one that fails.
//!
//! It reads the table and the queues, and asks the `scale` function to test each pool's cloud. It
//! prints a finding for each check, and returns [`ChecksFailed`] if any of them needs fixing.

use anyhow::Result;
use headcount_core::{
    model::{Checkup, Finding, Heartbeat},
    ports::{Clock, Store},
    problems::{self, Problem},
    timing::is_recent,
    units::{Duration, count, join, plural, printable, printable_lines, relative},
};
use jiff::Timestamp;

use crate::{
    args::Format,
    cluster::Cluster,
    output::{self, BAD, GOOD},
};

/// How long to wait for `scale` to answer. It runs every minute even if the wake-up is lost.
const ANSWER_TIMEOUT_SECONDS: u32 = 75;

/// The error that makes `doctor` exit with code 3. The findings have been printed already, so
/// `main` prints nothing more for it.
#[derive(Debug, thiserror::Error)]
#[error("something needs fixing")]
pub(crate) struct ChecksFailed;

/// Runs the checks and prints their findings.
pub(super) async fn run(cluster: &Cluster, format: Format) -> Result<()> {
    let findings = check_all(cluster).await?;
    output::print_as(format, &findings, |findings| render(findings))?;
    if findings.iter().any(|finding| finding.fix.is_some()) {
        return Err(ChecksFailed.into());
    }
    Ok(())
}

/// Stops early if there is no stack or no cluster file, since every later check needs both.
async fn check_all(cluster: &Cluster) -> Result<Vec<Finding>> {
    let read = cluster.table().snapshot().await;
    let reached = read
        .as_ref()
        .map(|_| format!("{} in {}", cluster.name.qualified(), cluster.region))
        .map_err(ToString::to_string);
    let fix = "deploy it, and check your credentials, --region and --cluster";
    let mut findings = vec![Finding::of("stack", reached, fix)];
    let Ok(snapshot) = read else { return Ok(findings) };

    let pools = snapshot.as_ref().map(|it| plural(count(it.applied.config.pools.len()), "pool"));
    let stored = match pools {
        Some(pools) => Ok(pools),
        None => Err(cluster.describe_lost_file().await?.unwrap_or("none is stored".into())),
    };
    findings.push(Finding::of("cluster file", stored, "run `headcount apply FILE`"));
    let Some(snapshot) = snapshot else { return Ok(findings) };

    findings.push(match problems::dead_letters(cluster.store.dead_letters().await) {
        Some(problem) => Finding::of("dead letters", Err(problem.what), problem.fix),
        None => Finding::of("dead letters", Ok("none".to_owned()), ""),
    });

    let checkup = request_checkup(cluster).await?;
    let answered = match checkup {
        Some(_) => Ok("`scale` answers".to_owned()),
        None => Err(format!("`scale` did not answer in {ANSWER_TIMEOUT_SECONDS} seconds")),
    };
    let fix = format!("read the log group /aws/lambda/{}-scale", cluster.name.qualified());
    findings.push(Finding::of("functions", answered, &fix));

    // The first snapshot, with its heartbeat, has aged while we waited for the answer.
    let (snapshot, now) = (cluster.snapshot().await.unwrap_or(snapshot), cluster.now());
    let of_agent = problems::with_agent(&snapshot, now);
    findings.extend(check_agent(snapshot.heartbeat.as_deref(), &of_agent, now));
    findings.extend(checkup.into_iter().flat_map(|it| it.findings));
    for problem in problems::find(&snapshot, now).iter().filter(|it| !of_agent.contains(it)) {
        findings.push(Finding::of("scaling", Err(problem.with_age(now)), problem.fix));
    }
    Ok(findings)
}

/// Asks `scale` to test each pool's cloud, and returns its answer, or `None` if none came in time.
///
/// The tests can't run here, because it is the rights of `scale` that decide whether a launch
/// works, and an operator needs none on EC2. The question and the answer go through the table.
async fn request_checkup(cluster: &Cluster) -> Result<Option<Checkup>> {
    let question = Checkup { asked_at: cluster.now(), answered_at: None, findings: vec![] };
    cluster.table().update(cluster.table().only().await?, |_| Some(question.clone())).await?;
    cluster.store.wake().await?;
    output::note("Asking the stack to check each pool's cloud…");
    for _ in 0..ANSWER_TIMEOUT_SECONDS * 2 {
        cluster.store.clock().sleep(Duration::millis(500)).await;
        let checkup = cluster.table().only::<Checkup>().await?;
        if let Some(answer) = checkup.filter(|it| it.answered_at.is_some()) {
            return Ok(Some(Checkup::clone(&answer)));
        }
    }
    Ok(None)
}

/// Checks that the agent's heartbeat is recent. If it is, this also passes on the agent's
/// `problems` with the scheduler, and what it found in the scheduler's settings.
pub(super) fn check_agent(
    heartbeat: Option<&Heartbeat>,
    problems: &[Problem],
    now: Timestamp,
) -> Vec<Finding> {
    let fix = "on the head, run `headcount agent install` and start the unit that it writes; \
               if the agent runs there, set the head's clock";
    let Some(heartbeat) = heartbeat else {
        return vec![Finding::of("agent", Err("none has run yet".into()), fix)];
    };
    let dated =
        format!("the heartbeat from {} is dated {}", heartbeat.agent, relative(heartbeat.at, now));
    if !is_recent(heartbeat.at, now) {
        return vec![Finding::of("agent and its clock", Err(dated), fix)];
    }
    let scheduler = if problems.is_empty() {
        Ok("the agent reads it, and finds nothing amiss".into())
    } else {
        Err(join(problems.iter().map(|problem| problem.with_age(now)), "; "))
    };
    let mut findings = vec![
        Finding::of("agent and its clock", Ok(dated), fix),
        Finding::of(
            "scheduler",
            scheduler,
            "do as it says, on the head; `headcount init --scheduler KIND -` prints the settings needed",
        ),
    ];
    findings.extend(heartbeat.head.iter().flat_map(|head| head.settings.clone()));
    findings
}

/// Returns a line for each finding, with any fix or advice beneath it.
pub(super) fn render(findings: &[Finding]) -> String {
    let lines = findings.iter().map(|Finding { check, detail, fix, advice }| {
        let finding = printable_lines(format!("{check}: {detail}"));
        match (fix, advice) {
            (None, None) => format!("{GOOD}ok{GOOD:#}    {finding}"),
            (None, Some(advice)) => format!("note  {finding}\n      Advice: {}", printable(advice)),
            (Some(fix), _) => format!("{BAD}FAIL{BAD:#}  {finding}\n      Fix: {}", printable(fix)),
        }
    });
    join(lines, "\n")
}
