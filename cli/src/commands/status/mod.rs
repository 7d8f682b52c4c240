//! `status`: the cluster on one screen.

pub(super) mod problems;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::IsTerminal,
};

use anyhow::Result;
use headcount_core::{
    model::{Fleet, Status, Waiting},
    plan::Snapshot,
    ports::Clock,
    units::{Dollars, Duration, PoolId, join, plural},
};
use headcount_store::SystemClock;
use jiff::Timestamp;
use serde::Serialize;

use self::problems::Problem;
use crate::{
    args::Format,
    cluster::Cluster,
    output::{self, BAD, BOLD, GOOD, relative},
};

const MAX_WAITS_SHOWN: usize = 12;

#[derive(Serialize)]
pub(super) struct Summary {
    cluster: String,
    #[serde(flatten)]
    fleet: Fleet,
    agent_seen_at: Option<Timestamp>,
    cost_per_hour: Dollars,
    cost_this_month: Dollars,
    pools: Vec<PoolSummary>,
    waiting: Vec<Wait>,
    /// Jobs that no node would help, by the scheduler's reason.
    blocked: BTreeMap<String, u32>,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct PoolSummary {
    pool: PoolId,
    max_nodes: u32,
    /// By status.
    nodes: BTreeMap<Status, u32>,
    busy_nodes: u32,
    cost_per_hour: Dollars,
    cost_this_month: Dollars,
}

#[derive(Serialize)]
struct Wait {
    #[serde(flatten)]
    waiting: Waiting,
    message: String,
}

pub(super) async fn show(cluster: &Cluster, watch: bool, format: Format) -> Result<()> {
    let clear = if watch && std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
    loop {
        let (snapshot, now) = (cluster.snapshot().await?, SystemClock.now());
        output::show(format, &summarize(&snapshot, now), |summary| {
            format!("{clear}{}", render(summary, now))
        })?;
        if !watch {
            return Ok(());
        }
        SystemClock.sleep(Duration::seconds(2)).await;
    }
}

/// What waits, why, and until when.
pub(super) fn sentence(waiting: &Waiting, now: Timestamp) -> String {
    let retry = waiting.why.retry_at().map(|time| format!("; next try {}", relative(time, now)));
    format!("{waiting}{}", retry.unwrap_or_default())
}

pub(super) fn summarize(snapshot: &Snapshot, now: Timestamp) -> Summary {
    let config = &snapshot.applied.config;
    let ledger = snapshot.ledger.as_ref().map(|read| read.value.clone()).unwrap_or_default();
    let spending = ledger.spending.at(now);
    let nodes = || snapshot.nodes.iter().filter(|node| node.status() != Status::Gone);
    let ids: BTreeSet<_> =
        config.pools.keys().chain(nodes().map(|node| &node.machine.pool)).collect();
    let pools = ids.into_iter().map(|id| {
        let meter = spending.pools.get(id).copied().unwrap_or_default();
        let mut pool = PoolSummary {
            pool: id.clone(),
            max_nodes: config.pools.get(id).map_or(0, |pool| pool.max_nodes),
            nodes: BTreeMap::new(),
            busy_nodes: 0,
            cost_per_hour: meter.per_hour,
            cost_this_month: meter.this_month,
        };
        for node in nodes().filter(|node| node.machine.pool == *id) {
            *pool.nodes.entry(node.status()).or_default() += 1;
            pool.busy_nodes +=
                u32::from(snapshot.report.host(node.id()).is_some_and(|host| host.busy));
        }
        pool
    });
    let waiting = ledger
        .waiting
        .iter()
        .map(|waiting| Wait { message: sentence(waiting, now), waiting: waiting.clone() });
    Summary {
        cluster: config.cluster.to_string(),
        fleet: snapshot.fleet,
        agent_seen_at: snapshot.heartbeat.as_ref().map(|heartbeat| heartbeat.at),
        cost_per_hour: spending.total().per_hour,
        cost_this_month: spending.total().this_month,
        pools: pools.collect(),
        waiting: waiting.collect(),
        blocked: snapshot.report.blocked.clone(),
        problems: problems::find(snapshot, &ledger, now),
    }
}

pub(super) fn render(summary: &Summary, now: Timestamp) -> String {
    let Summary { cluster, cost_per_hour, cost_this_month, .. } = summary;
    let agent = summary.agent_seen_at.map_or("never".to_owned(), |time| relative(time, now));
    let mut parts = vec![format!(
        "{BOLD}Cluster {cluster}{BOLD:#}: {cost_per_hour} an hour, {cost_this_month} this month; agent seen {agent}"
    )];

    let rows = summary.pools.iter().map(|pool| {
        let nodes =
            join(pool.nodes.iter().map(|(status, count)| format!("{count} {status}")), ", ");
        [
            pool.pool.to_string(),
            if nodes.is_empty() { "none".to_owned() } else { nodes },
            pool.busy_nodes.to_string(),
            pool.max_nodes.to_string(),
            pool.cost_per_hour.to_string(),
            pool.cost_this_month.to_string(),
        ]
    });
    parts.push(output::table(["POOL", "NODES", "BUSY", "MAX", "AN HOUR", "THIS MONTH"], rows));

    let mut waits: Vec<_> = summary.waiting.iter().collect();
    waits.sort_by_key(|wait| wait.waiting.why.is_routine());
    let mut lines: Vec<_> =
        waits.iter().take(MAX_WAITS_SHOWN).map(|wait| wait.message.clone()).collect();
    if waits.len() > MAX_WAITS_SHOWN {
        lines.push(format!("and {} more; --json has them all", waits.len() - MAX_WAITS_SHOWN));
    }
    let blocked = summary.blocked.iter();
    lines.extend(
        blocked.map(|(why, jobs)| format!("{}: no node would help ({why})", plural(*jobs, "job"))),
    );
    if !lines.is_empty() {
        parts.push(format!("{BOLD}Waiting{BOLD:#}\n  {}", lines.join("\n  ")));
    }

    let problems = summary.problems.iter().map(|Problem { what, fix }| {
        format!("  {}\n    Fix: {fix}", what.replace('\n', "\n    | "))
    });
    parts.push(match summary.problems[..] {
        [] => format!("{GOOD}No problems.{GOOD:#}"),
        _ => format!("{BAD}Problems{BAD:#}\n{}", join(problems, "\n")),
    });
    parts.join("\n\n")
}
