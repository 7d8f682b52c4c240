//! `why`: explains where one job stands, or why one node is still there.
//!
//! It takes a job's id or a node's name, and prints a few sentences. It looks among the nodes
//! first, then asks the agent about a job, and last looks in the history, which outlives the nodes.

mod ask;
mod job;

use anyhow::{Result, bail};
use headcount_core::{
    config::{IdleTimeout, Pool},
    model::{Forecast, HostState, Node, Status},
    plan::{RightSizing, Snapshot},
    ports::Kind,
    units::{Duration, Limit, join, plural, printable, relative},
};
use jiff::Timestamp;
use serde_json::json;

use crate::{args::Format, cluster::Cluster, describe, node_lookup, output};

/// Prints the explanation. It is an error if nothing is known by this name.
pub(super) async fn run(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    let snapshot = cluster.snapshot().await?;
    node_lookup::refuse_damaged(snapshot.damaged(Kind::Node), name)?;
    let answer = match node_lookup::find(&snapshot.nodes, name) {
        Ok(node) => {
            explain_node(node, &snapshot, cluster.now()) + &holders(cluster, node, &snapshot).await
        }
        Err(_) => explain_other(cluster, name, snapshot.applied.config.agent.poll_interval).await?,
    };
    output::print_as(format, &json!({"subject": name, "answer": answer}), |_| answer.clone())
}

/// The sentence to add for a busy node that is to go, which says what it waits for.
async fn holders(cluster: &Cluster, node: &Node, snapshot: &Snapshot) -> String {
    let is_going = matches!(node.status(), Status::Draining | Status::Leaving);
    if !is_going || !snapshot.report.host(node.id()).is_some_and(|host| host.busy) {
        return String::new();
    }
    let poll_interval = snapshot.applied.config.agent.poll_interval;
    match ask::about_node(cluster.table(), node.id(), poll_interval).await {
        Ok((work, _)) if work.is_empty() => String::new(),
        Ok((work, 0)) => printable(format!(" It is held by {}.", join(work, "; "))),
        Ok((work, more)) => {
            printable(format!(" It is held by {}; and {more} more.", join(work, "; ")))
        }
        Err(why) => printable(format!(" What holds it is unknown, because {why}.")),
    }
}

/// Explains a name that no node has, which may be that of a job or of something in the history.
async fn explain_other(cluster: &Cluster, name: &str, poll_interval: Duration) -> Result<String> {
    let reply = ask::about_job(cluster.table(), name, poll_interval).await;
    // The plan is read after the wait, by when it may have taken a new job up.
    let (snapshot, now) = (cluster.snapshot().await?, cluster.now());
    let answer = match &reply {
        Ok(parts) => job::from_parts(&snapshot, name, parts, now),
        Err(why) => explain(&snapshot, name, now)
            .map(|answer| format!("{answer} This is from the agent's last report, because {why}.")),
    };
    if let Some(answer) = answer {
        return Ok(answer);
    }
    let history = cluster.table().history_since(Timestamp::UNIX_EPOCH).await?;
    if let Some(last) = history.iter().rfind(|event| event.subject == name) {
        return Ok(format!(
            "{name} was last {} {}: {}.",
            last.what,
            relative(last.at, now),
            last.why
        ));
    }
    match reply {
        Ok(_) => bail!(job::not_in_scheduler(&snapshot, name)),
        Err(why) => bail!(job::not_in_report(&snapshot, name, &why)),
    }
}

/// Explains the node or the waiting job that has this name, if the snapshot has either.
pub(super) fn explain(snapshot: &Snapshot, name: &str, now: Timestamp) -> Option<String> {
    match node_lookup::find(&snapshot.nodes, name) {
        Ok(node) => Some(explain_node(node, snapshot, now)),
        Err(_) => job::from_report(snapshot, name, now),
    }
}

fn explain_node(node: &Node, snapshot: &Snapshot, now: Timestamp) -> String {
    let cost = match node.price_per_hour {
        _ if !node.is_billed() => String::new(),
        Some(price) => format!(", at {price} an hour"),
        None => ", at an unknown price".to_owned(),
    };
    let reason = describe::node_reason(node, &snapshot.report, now);
    let answer = format!("{} is {}{cost}: {reason}.", node.id(), node.status());

    // A node that is idle, and neither leaving nor protected, needs a reason for being kept.
    let is_ordinary = node.status() == Status::Ready && node.request.is_none();
    let idle_since = snapshot.report.hosts.get(node.id()).and_then(|seen| seen.idle_since);
    let pool = snapshot.applied.config.pools.get(&node.machine.pool);
    let forecast = snapshot.ledger.as_ref().and_then(|it| it.forecasts.get(&node.machine.pool));
    match (pool, idle_since) {
        (Some(pool), Some(since)) if is_ordinary => {
            let (sizing, cpus) = (right_sizing(node, pool, snapshot), node.size.cpus);
            let timeout = match pool.idle_timeout {
                IdleTimeout::Fixed(limit) => IdleTimeout::Fixed(sizing.idle_timeout(cpus, limit)),
                IdleTimeout::Auto => IdleTimeout::Auto,
            };
            let forecast = forecast.map(|it| it.large.get(&cpus.floor()).unwrap_or(it));
            format!("{answer} {}", explain_idle_node(pool, timeout, forecast, since, now))
        }
        (Some(pool), None) => format!("{answer}{}", explain_drain(node, pool, snapshot, now)),
        _ => answer,
    }
}

/// The right-sizing that applies to the node, which is none if it is reserved.
fn right_sizing(node: &Node, pool: &Pool, snapshot: &Snapshot) -> RightSizing {
    let catalogue = snapshot.catalogues.iter().find(|it| it.pool == node.machine.pool);
    let catalogue = catalogue.filter(|_| node.place_in().is_none());
    catalogue
        .map(|it| RightSizing::of(&snapshot.applied.config, pool, &it.stock))
        .unwrap_or_default()
}

/// The sentences to add for a busy node that must go: how long it may take, and that it may get more
/// work meanwhile.
fn explain_drain(node: &Node, pool: &Pool, snapshot: &Snapshot, now: Timestamp) -> String {
    let host = snapshot.report.host(node.id()).filter(|host| host.busy);
    let Some((host, since)) = host.zip(node.draining_since()) else { return String::new() };
    let end = match pool.drain_timeout {
        Limit::Never => {
            "It goes when it is idle, since its pool's drain_timeout is never".to_owned()
        }
        limit @ Limit::After(_) => {
            let when = relative(limit.end(since).max(now + Duration::seconds(1)), now);
            format!("It goes when it is idle, or else {when}, with its jobs")
        }
    };
    let stays_open = snapshot.report.busy_hosts_stay_open && host.state == HostState::Open;
    format!(" {end}.{}", if stays_open { " Until then it may be given new work." } else { "" })
}

/// Says what keeps an idle node, and when it will go if that is known. The `forecast` is the
/// planner's estimate, under `idle_timeout: auto`, of how many idle nodes are worth their cost.
fn explain_idle_node(
    pool: &Pool,
    timeout: IdleTimeout,
    forecast: Option<&Forecast>,
    idle_since: Timestamp,
    now: Timestamp,
) -> String {
    match (timeout, forecast) {
        (IdleTimeout::Fixed(Limit::Never), _) => "Its pool's idle_timeout is never.".to_owned(),
        (IdleTimeout::Fixed(limit), _) if limit.end(idle_since) > now => {
            format!("Unless it is needed, it goes {}.", relative(limit.end(idle_since), now))
        }
        (IdleTimeout::Auto, Some(&Forecast { warm: Some((nodes, until)), boot_time, .. })) => {
            let boots = boot_time.map(|time| format!(" and boots of {}", time.rough()));
            let nodes =
                if nodes == 1 { "1 node is".to_owned() } else { format!("{nodes} nodes are") };
            // The time may have passed since the last plan, but the sentence needs a future one.
            let when = relative(until.max(now + Duration::seconds(1)), now);
            format!(
                "By its pool's recent arrivals{}, {nodes} worth keeping idle; \
                 if no job comes, the next goes {when}.",
                boots.unwrap_or_default(),
            )
        }
        // The idle timeout doesn't keep it, which leaves the pool's floors and the waiting jobs.
        _ => match (pool.min_nodes_at(now), pool.spare_nodes_at(now)) {
            (0, 0) => "It is kept for work that waits.".to_owned(),
            (least, spare) => {
                format!("Its pool keeps at least {}, and {spare} spare.", plural(least, "node"))
            }
        },
    }
}
