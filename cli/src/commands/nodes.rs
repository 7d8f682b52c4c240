//! `nodes`: lists the cluster's nodes. A node is headcount's record of one cloud machine.
//!
//! It reads the nodes and the agent's report of the scheduler, and prints a row for each node.

use std::net::IpAddr;

use anyhow::Result;
use headcount_core::{
    model::{Node, Offer, Report, Status},
    units::{Dollars, Duration, NodeId, PoolId},
};
use jiff::Timestamp;
use serde::Serialize;

use crate::{args::Format, cluster::Cluster, describe, output};

/// One node, as `nodes --json` prints it. The text shows only some of the fields.
#[derive(Serialize)]
pub(super) struct Row<'a> {
    instance_id: &'a NodeId,
    pool: &'a PoolId,
    status: Status,
    reason: String,
    /// Whether it holds a job. This is null if the scheduler has no host for it, as during a boot.
    busy: Option<bool>,
    protected: bool,
    /// Which instance type it is, where it runs, and whether it is spot, on-demand or reserved.
    #[serde(flatten)]
    offer: &'a Offer,
    hostname: Option<&'a str>,
    address: Option<IpAddr>,
    /// When the machine last started. A stopped node that is started again gets a new time.
    started_at: Timestamp,
    price_per_hour: Option<Dollars>,
}

/// Prints the nodes by pool, oldest first. Those whose machines are gone are shown only with `all`.
pub(super) async fn run(cluster: &Cluster, all: bool, format: Format) -> Result<()> {
    let (mut nodes, damaged) = cluster.table().all_and_damaged::<Node>().await?;
    for item in &damaged {
        output::note(format!("warning: {}", describe::damaged_node(item)));
    }
    let report = cluster.table().only::<Report>().await?.map(|read| read.value).unwrap_or_default();
    nodes.retain(|node| all || node.status() != Status::Gone);
    nodes.sort_by_key(|node| (node.machine.pool.clone(), node.machine.boot));

    let now = cluster.now();
    let rows: Vec<_> = nodes.iter().map(|node| row(node, &report, now)).collect();
    output::print_as(format, &rows, |rows| render(rows, now))
}

/// Returns the rows as a table.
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

/// Combines a node with what the scheduler last said of its host.
pub(super) fn row<'a>(node: &'a Node, report: &Report, now: Timestamp) -> Row<'a> {
    let machine = &node.machine;
    Row {
        instance_id: node.id(),
        pool: &machine.pool,
        status: node.status(),
        reason: describe::node_reason(node, report, now),
        busy: report.host(node.id()).map(|host| host.busy),
        protected: node.is_protected(),
        offer: &machine.offer,
        hostname: machine.hostname.as_deref(),
        address: machine.address,
        started_at: machine.boot.0,
        price_per_hour: node.price_per_hour,
    }
}
