//! `doctor`: every part of the set-up, each failure with its fix.

use anyhow::Result;
use headcount_core::{
    model::{Checkup, Finding, Heartbeat},
    plan::is_recent,
    ports::{Clock, Store, Unknown},
    units::{Duration, count, join, plural},
};
use headcount_store::SystemClock;
use jiff::Timestamp;

use super::status::problems;
use crate::{
    args::Format,
    cluster::Cluster,
    output::{self, BAD, GOOD, relative},
};

/// The findings have been shown, and some need fixing.
#[derive(Debug, thiserror::Error)]
#[error("something needs fixing")]
pub(crate) struct Unwell;

pub(super) async fn examine(cluster: &Cluster, format: Format) -> Result<()> {
    let findings = findings(cluster).await?;
    output::show(format, &findings, |findings| render(findings))?;
    if findings.iter().any(|finding| finding.fix.is_some()) { Err(Unwell.into()) } else { Ok(()) }
}

async fn findings(cluster: &Cluster) -> Result<Vec<Finding>> {
    let read = cluster.table().snapshot().await;
    let reached = read
        .as_ref()
        .map(|_| format!("{} in {}", cluster.name.qualified(), cluster.region))
        .map_err(ToString::to_string);
    let mut all = vec![Finding::of(
        "stack",
        reached,
        "deploy it, and check your credentials, --region and --cluster",
    )];
    let Ok(snapshot) = read else { return Ok(all) };
    let pools = snapshot.as_ref().map(|it| plural(count(it.applied.config.pools.len()), "pool"));
    all.push(Finding::of(
        "cluster file",
        pools.ok_or("none is stored".into()),
        "run `headcount apply FILE`",
    ));
    let Some(snapshot) = snapshot else { return Ok(all) };

    let dead = match cluster.store.dead_letters().await {
        Ok(0) => Ok("none".to_owned()),
        Ok(messages) => Err(format!("{messages} in the queues that end in -dlq")),
        Err(Unknown(error)) => Err(error),
    };
    all.push(Finding::of(
        "dead letters",
        dead,
        "find their ids in the functions' logs, then purge the queues",
    ));

    let checkup = ask_scale(cluster).await?;
    let answered = checkup
        .as_ref()
        .map(|_| "`scale` answers".to_owned())
        .ok_or("`scale` did not answer in 75 seconds".into());
    all.push(Finding::of(
        "functions",
        answered,
        &format!("read the log group /aws/lambda/{}-scale", cluster.name.qualified()),
    ));

    // By AWS's clock, since this machine may be the head.
    let now = checkup.as_ref().and_then(|it| it.answered_at).unwrap_or_else(|| SystemClock.now());
    let snapshot = cluster.snapshot().await.unwrap_or(snapshot);
    all.extend(of_agent(snapshot.heartbeat.as_deref(), now));
    all.extend(checkup.into_iter().flat_map(|it| it.findings));
    let others = problems::with_cluster(
        &snapshot,
        &snapshot.ledger.as_deref().cloned().unwrap_or_default(),
        now,
    );
    all.extend(
        others.into_iter().map(|problem| Finding::of("scaling", Err(problem.what), problem.fix)),
    );
    Ok(all)
}

async fn ask_scale(cluster: &Cluster) -> Result<Option<Checkup>> {
    let question = Checkup { asked_at: SystemClock.now(), answered_at: None, findings: vec![] };
    cluster.table().update(cluster.table().only().await?, |_| Some(question.clone())).await?;
    cluster.store.wake().await?;
    eprintln!("Asking the stack to check each pool's cloud…");
    for _ in 0..150 {
        SystemClock.sleep(Duration::millis(500)).await;
        if let Some(answer) =
            cluster.table().only::<Checkup>().await?.filter(|it| it.answered_at.is_some())
        {
            return Ok(Some(Checkup::clone(&answer)));
        }
    }
    Ok(None)
}

pub(super) fn of_agent(heartbeat: Option<&Heartbeat>, now: Timestamp) -> Vec<Finding> {
    let fix =
        "on the head, run `headcount agent install`; if the agent runs there, set the head's clock";
    let Some(beat) = heartbeat else {
        return vec![Finding::of("agent", Err("none has run yet".into()), fix)];
    };
    let dated = format!("the heartbeat from {} is dated {}", beat.agent, relative(beat.at, now));
    if !is_recent(beat.at, now) {
        return vec![Finding::of("agent and its clock", Err(dated), fix)];
    }
    let settings = if beat.problems.is_empty() {
        Ok("the agent reads it, and finds nothing amiss".into())
    } else {
        Err(beat.problems.join("; "))
    };
    vec![
        Finding::of("agent and its clock", Ok(dated), fix),
        Finding::of(
            "scheduler",
            settings,
            "do as it says, on the head; `headcount init -` prints the settings that are needed",
        ),
    ]
}

pub(super) fn render(findings: &[Finding]) -> String {
    let lines = findings.iter().map(|Finding { check, detail, fix }| match fix {
        None => format!("{GOOD}ok{GOOD:#}    {check}: {detail}"),
        Some(fix) => format!("{BAD}FAIL{BAD:#}  {check}: {detail}\n      Fix: {fix}"),
    });
    join(lines, "\n")
}
