//! `nodes`: a row for each node.

use std::net::IpAddr;

use anyhow::Result;
use headcount_core::{
    model::{HostState, Node, Offer, Report, Status},
    ports::Clock,
    units::{Dollars, Duration, NodeId, PoolId},
};
use headcount_store::SystemClock;
use jiff::Timestamp;
use serde::Serialize;

use crate::{args::Format, cluster::Cluster, output};

#[derive(Serialize)]
pub(super) struct Row<'a> {
    instance_id: &'a NodeId,
    pool: &'a PoolId,
    status: Status,
    reason: String,
    /// Null where the scheduler has no such host.
    busy: Option<bool>,
    protected: bool,
    #[serde(flatten)]
    offer: &'a Offer,
    hostname: Option<&'a str>,
    address: Option<IpAddr>,
    started_at: Timestamp,
    price_per_hour: Option<Dollars>,
}

pub(super) async fn list(cluster: &Cluster, all: bool, format: Format) -> Result<()> {
    let mut nodes = cluster.table().all::<Node>().await?;
    let report = cluster.table().only::<Report>().await?.map(|read| read.value).unwrap_or_default();
    nodes.retain(|node| all || node.status() != Status::Gone);
    nodes.sort_by_key(|node| (node.machine.pool.clone(), node.machine.boot));

    let now = SystemClock.now();
    let rows: Vec<_> = nodes.iter().map(|node| row(node, &report, now)).collect();
    output::show(format, &rows, |rows| render(rows, now))
}

pub(super) fn render(rows: &[Row<'_>], now: Timestamp) -> String {
    if rows.is_empty() {
        return "No nodes.".to_owned();
    }
    let cells = rows.iter().map(|row| {
        [
            row.instance_id.to_string(),
            row.pool.to_string(),
            row.offer.to_string(),
            row.address.map(|address| address.to_string()).unwrap_or_default(),
            Duration::between(row.started_at, now).rough().to_string(),
            row.status.to_string(),
            row.reason.clone(),
        ]
    });
    output::table(["NODE", "POOL", "MACHINE", "ADDRESS", "AGE", "STATUS", "REASON"], cells)
}

pub(super) fn row<'a>(node: &'a Node, report: &Report, now: Timestamp) -> Row<'a> {
    let machine = &node.machine;
    Row {
        instance_id: node.id(),
        pool: &machine.pool,
        status: node.status(),
        reason: reason(node, report, now),
        busy: report.host(node.id()).map(|host| host.busy),
        protected: node.is_protected(),
        offer: &machine.offer,
        hostname: machine.hostname.as_deref(),
        address: machine.address,
        started_at: machine.boot.0,
        price_per_hour: node.price_per_hour,
    }
}

/// The node's own reason, with what the scheduler adds to it.
pub(super) fn reason(node: &Node, report: &Report, now: Timestamp) -> String {
    let Some(seen) = report.hosts.get(node.id()) else { return node.reason() };
    let lasting = |since| Duration::between(since, now).rough();
    let activity = match (&seen.host, seen.unreachable_since, seen.idle_since) {
        (Some(host), ..) if host.state == HostState::Held => "on hold in the scheduler".to_owned(),
        (_, Some(since), _) => format!("unreachable for {}", lasting(since)),
        (.., Some(since)) => format!("idle for {}", lasting(since)),
        _ => "running jobs".to_owned(),
    };
    match node.status() {
        Status::Ready if !node.is_protected() => activity,
        Status::Ready | Status::Draining => format!("{}; {activity}", node.reason()),
        _ => node.reason(),
    }
}
