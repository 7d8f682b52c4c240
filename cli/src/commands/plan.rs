//! `plan`: the pass that `scale` would make, made here and thrown away.

use std::sync::Arc;

use anyhow::Result;
use headcount_core::{
    config::Config,
    model::{Applied, End, Intent, Offer, Source},
    plan::{Snapshot, plan},
    ports::Clock,
    units::{Dollars, NodeId, PoolId, join, plural},
};
use headcount_store::SystemClock;
use jiff::Timestamp;
use serde::Serialize;

use super::status::sentence;
use crate::{args::Format, cluster::Cluster, output};

#[derive(Serialize)]
pub(super) struct Foresight {
    launches: Vec<Purchase>,
    nodes: Vec<Change>,
    waiting: Vec<String>,
}

#[derive(Serialize)]
struct Purchase {
    pool: PoolId,
    count: u32,
    /// None for a start of stopped nodes.
    offers: Vec<Offer>,
    price_per_hour: Dollars,
}

#[derive(Serialize)]
struct Change {
    instance_id: NodeId,
    action: &'static str,
    reason: String,
}

pub(super) async fn show(cluster: &Cluster, config: Option<Config>, format: Format) -> Result<()> {
    let (mut snapshot, now) = (cluster.snapshot().await?, SystemClock.now());
    if let Some(config) = config {
        snapshot.applied = Arc::new(Applied { config, applied_at: now });
    }
    output::show(format, &foresee(&snapshot, now), render)
}

pub(super) fn foresee(snapshot: &Snapshot, now: Timestamp) -> Foresight {
    let unchanged = || headcount_core::plan::Plan {
        ledger: snapshot.ledger.as_deref().cloned().unwrap_or_default(),
        ..Default::default()
    };
    let plan = plan(snapshot, now).unwrap_or_else(unchanged);
    let launches = plan.launches.iter().map(|launch| Purchase {
        pool: launch.pool.clone(),
        count: launch.count(),
        offers: if let Source::New { offers, .. } = &launch.source {
            offers.clone()
        } else {
            vec![]
        },
        price_per_hour: launch.price_per_hour,
    });
    let changes = snapshot.nodes.iter().filter_map(|node| {
        let intent = plan.intents.get(node.id());
        let action = match (plan.ends.get(node.id()), intent) {
            (Some(End::Stop), _) => "stop",
            (Some(End::Terminate), _) => "terminate",
            (None, Some(Intent::Keep)) => "keep",
            (None, Some(Intent::Release(_))) => "release",
            (None, Some(Intent::Evict(_))) => "evict",
            (None, None) => return None,
        };
        let why = |intent: &Intent| {
            intent.reason().map_or("it is wanted again".to_owned(), |it| it.to_string())
        };
        Some(Change {
            instance_id: node.id().clone(),
            action,
            reason: intent.map_or_else(|| node.reason(), why),
        })
    });
    let waiting = plan.ledger.waiting.iter().map(|waiting| sentence(waiting, now));
    Foresight { launches: launches.collect(), nodes: changes.collect(), waiting: waiting.collect() }
}

pub(super) fn render(plan: &Foresight) -> String {
    let launches = plan.launches.iter().map(|Purchase { pool, count, offers, price_per_hour }| {
        match offers[..] {
            [] => format!("start {} in {pool}", plural(*count, "stopped node")),
            _ => format!(
                "launch {} in {pool}, at up to {price_per_hour} an hour each: {}",
                plural(*count, "node"),
                join(offers, " or ")
            ),
        }
    });
    let changes =
        plan.nodes.iter().map(|it| format!("{} {}: {}", it.action, it.instance_id, it.reason));
    let mut lines: Vec<_> = launches.chain(changes).collect();
    if lines.is_empty() {
        lines.push("Nothing to do.".to_owned());
    }
    lines.extend(plan.waiting.iter().map(|line| format!("waiting: {line}")));
    lines.join("\n")
}
