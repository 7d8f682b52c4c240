//! `why`: a sentence or two about one job or node.

use anyhow::{Result, bail};
use headcount_core::{
    config::{IdleTimeout, Pool},
    model::{Forecast, Need, Node, Status},
    plan::Snapshot,
    ports::Clock,
    units::{Duration, Limit, join, plural},
};
use headcount_store::SystemClock;
use jiff::Timestamp;
use serde_json::json;

use super::{fleet, nodes, status::sentence};
use crate::{
    args::Format,
    cluster::Cluster,
    output::{self, relative},
};

pub(super) async fn explain(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    let (snapshot, now) = (cluster.snapshot().await?, SystemClock.now());
    let answer = match answer(&snapshot, name, now) {
        Some(answer) => answer,
        None => match cluster
            .table()
            .history_since(Timestamp::UNIX_EPOCH)
            .await?
            .iter()
            .rfind(|it| it.subject == name)
        {
            Some(last) => {
                format!("{name} was last {} {}: {}.", last.what, relative(last.at, now), last.why)
            }
            None => bail!(unknown(&snapshot, name)),
        },
    };
    output::show(format, &json!({"subject": name, "answer": answer}), |_| answer.clone())
}

pub(super) fn answer(snapshot: &Snapshot, name: &str, now: Timestamp) -> Option<String> {
    if let Ok(id) = fleet::find(&snapshot.nodes, name) {
        return Some(of_node(snapshot.nodes.iter().find(|node| node.id() == id)?, snapshot, now));
    }
    // An array is listed under its first waiting task.
    let array = |id: &str| id.split(['_', '.']).next().map(str::to_owned);
    let line = snapshot
        .report
        .demand
        .iter()
        .find(|line| line.jobs.iter().any(|id| array(id) == array(name)))?;
    let waits = snapshot.ledger.iter().flat_map(|ledger| &ledger.waiting);
    let own =
        waits.filter(|it| matches!(&it.need, Need::Jobs { shape, .. } if *shape == line.shape));
    Some(match &own.collect::<Vec<_>>()[..] {
        [] => format!("{name} has only just been seen, and the next plan will take it up."),
        [only] => {
            let retry =
                only.why.retry_at().map(|time| format!("; next try {}", relative(time, now)));
            format!("{name} waits: {}{}.", only.why, retry.unwrap_or_default())
        }
        several => format!(
            "{name} is among these, in the scheduler's order. {}.",
            join(several.iter().map(|it| sentence(it, now)), ". ")
        ),
    })
}

fn of_node(node: &Node, snapshot: &Snapshot, now: Timestamp) -> String {
    let idle_since = snapshot.report.hosts.get(node.id()).and_then(|seen| seen.idle_since);
    let pool = snapshot.applied.config.pools.get(&node.machine.pool);
    let is_merely_idle = node.status() == Status::Ready && !node.is_protected();
    let idle = pool.zip(idle_since).filter(|_| is_merely_idle);
    let forecast = snapshot.ledger.as_ref().and_then(|it| it.forecasts.get(&node.machine.pool));
    let outlook = idle
        .map(|(pool, since)| format!(" {}", outlook(pool, forecast, since, now)))
        .unwrap_or_default();
    let cost = node
        .price_per_hour
        .filter(|_| node.machine.state.is_alive())
        .map(|price| format!(", at {price} an hour"));
    format!(
        "{} is {}{}: {}.{outlook}",
        node.id(),
        node.status(),
        cost.unwrap_or_default(),
        nodes::reason(node, &snapshot.report, now)
    )
}

fn outlook(
    pool: &Pool,
    forecast: Option<&Forecast>,
    idle_since: Timestamp,
    now: Timestamp,
) -> String {
    match (pool.idle_timeout, forecast, pool.min_nodes_at(now), pool.spare_nodes_at(now)) {
        (IdleTimeout::Fixed(Limit::Never), ..) => "Its pool's idle_timeout is never.".to_owned(),
        (IdleTimeout::Fixed(limit), ..) if limit.end(idle_since) > now => {
            format!("Unless it is needed, it goes {}.", relative(limit.end(idle_since), now))
        }
        (IdleTimeout::Auto, Some(&Forecast { warm: Some((nodes, until)), boot_time, .. }), ..) => {
            format!(
                "By its pool's recent arrivals{}, {} worth keeping idle; if no job comes, the next goes {}.",
                boot_time.map(|time| format!(" and boots of {}", time.rough())).unwrap_or_default(),
                if nodes == 1 { "1 node is".to_owned() } else { format!("{nodes} nodes are") },
                relative(until.max(now + Duration::seconds(1)), now),
            )
        }
        (.., 0, 0) => "It is kept for work that waits.".to_owned(),
        (.., least, spare) => {
            format!("Its pool keeps at least {}, and {spare} spare.", plural(least, "node"))
        }
    }
}

fn unknown(snapshot: &Snapshot, name: &str) -> String {
    let blocked = snapshot
        .report
        .blocked
        .iter()
        .map(|(why, jobs)| format!("{} ({why})", plural(*jobs, "job")));
    let blocked = Some(join(blocked, ", "))
        .filter(|list| !list.is_empty())
        .map(|list| format!(", or be one that no node would help: {list}"));
    format!(
        "{name} is no node, and is not among the first ten waiting jobs of any shape. It may be running, be further back in a line that `headcount status` shows{}",
        blocked.unwrap_or_default()
    )
}
