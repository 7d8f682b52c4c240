//! Reports to Ray what its own autoscaler would. It takes the cluster's state and the news of our
//! machines, stores what `ray status` prints, and warns the drivers of work that can never run.
//!
//! Ray has two autoscalers, and `ray status` reads the form of whichever the head was started for.
//! The newer has a call of its own, and the older stores JSON. We write both.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use headcount_core::ports::{FleetNews, Unknown};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Ray,
    infeasible::Infeasible,
    stored_request,
    wire::{
        AutoscalingState, Bundle, ClusterState, CountedRequest, DEAD, ErrorReport, FailedLaunch,
        IDLE, KvPut, PendingInstance, StateReport,
    },
};
use crate::support::lock;

/// How often a warning is repeated while it holds, since a new driver has not heard the last.
const WARN_EVERY: Duration = Duration::from_mins(1);
/// The most warnings that the drivers get in that time.
const MAX_WARNINGS: usize = 10;

/// What one view was made from.
pub(super) struct Reading {
    pub(super) state: ClusterState,
    /// What `request_resources` has stored for the older autoscaler.
    pub(super) requested: Vec<u8>,
}

impl Ray {
    pub(super) async fn report_status(
        &self,
        reading: &Reading,
        news: &FleetNews,
    ) -> Result<(), Unknown> {
        let (state, now) = (&reading.state, Timestamp::now());
        let reader = self.demand_reader(state)?;
        let infeasible = match lock(&self.pools).as_deref().filter(|_| news.pools_are_current) {
            Some(pools) => Infeasible::find(state, pools, &reader),
            None => Infeasible::default(),
        };
        let report = AutoscalingState {
            // The time is higher than the version of any agent or autoscaler before this one.
            version: now.as_millisecond(),
            infeasible_requests: infeasible.requests,
            infeasible_gangs: infeasible.gangs,
            pending: pending(state, news),
            failed: (news.failures.iter().cloned())
                .map(|reason| FailedLaunch {
                    heading: "headcount".into(),
                    reason,
                    at: now.as_second(),
                })
                .collect(),
        };
        let value = older_form(reading, &report, now).to_string().into();
        let stored = KvPut { key: "__autoscaling_status".into(), value, overwrite: true };
        self.gcs.call::<()>("/ray.rpc.InternalKVGcsService/InternalKVPut", stored).await?;
        let method = "/ray.rpc.autoscaler.AutoscalerStateService/ReportAutoscalingState";
        self.gcs.call::<()>(method, StateReport { state: Some(report) }).await?;

        for warning in
            infeasible.warnings.into_iter().filter(|it| self.is_due(it)).collect::<Vec<_>>()
        {
            let method = "/ray.rpc.ObservabilityPubSubService/ReportJobError";
            // Other versions of Ray have this call elsewhere, and still print their own warning.
            if let Err(error) = self.gcs.call::<()>(method, ErrorReport::to_all(warning)).await {
                tracing::warn!(%error, "could not warn Ray's drivers");
            }
        }
        Ok(())
    }

    /// Whether the drivers should get this warning now. If so, it is taken as given.
    fn is_due(&self, warning: &str) -> bool {
        let mut warned_at = lock(&self.warned_at);
        warned_at.retain(|_, at| at.elapsed() < WARN_EVERY);
        let is_due = warned_at.len() < MAX_WARNINGS && !warned_at.contains_key(warning);
        warned_at.extend(is_due.then(|| (warning.to_owned(), Instant::now())));
        is_due
    }
}

/// The machines that are on their way, less those that Ray lists already.
fn pending(state: &ClusterState, news: &FleetNews) -> Vec<PendingInstance> {
    let live = state.nodes.iter().filter(|node| node.status != DEAD);
    let listed: BTreeSet<_> = live.map(|node| node.instance_id.as_str()).collect();
    let starting = news.starting.iter().filter(|node| !listed.contains(node.id().as_str()));
    let instances = starting.map(|node| PendingInstance {
        instance_type: node.machine.offer.instance_type.to_string(),
        pool: node.machine.pool.to_string(),
        instance_id: node.id().to_string(),
        address: node.machine.address.map(|it| it.to_string()).unwrap_or_default(),
        details: node.status().to_string(),
    });
    instances.collect()
}

/// The JSON of the older autoscaler, which has the nodes and the demand too. `ray status` passes its
/// keys to Python classes, and fails on any that they lack.
fn older_form(reading: &Reading, report: &AutoscalingState, now: Timestamp) -> Value {
    let state = &reading.state;
    let mut usage = BTreeMap::<&str, [f64; 2]>::new();
    let (mut active, mut idle) = (BTreeMap::<&str, u32>::new(), BTreeMap::new());
    for node in state.nodes.iter().filter(|node| node.status != DEAD) {
        for (name, amount) in node.total.iter().filter(|(name, _)| !name.starts_with("node:")) {
            let [used, total] = usage.entry(name).or_default();
            *used += amount - node.available.get(name).unwrap_or(&0.0);
            *total += amount;
        }
        let kind = if node.pool.is_empty() { &node.address } else { &node.pool };
        *if node.status == IDLE { &mut idle } else { &mut active }.entry(kind).or_default() += 1;
    }
    let counted = |requests: &[CountedRequest]| -> Vec<(Bundle, i64)> {
        requests.iter().filter_map(|it| Some((it.request.clone()?.bundle, it.count))).collect()
    };
    let groups = state.gangs.iter().map(|gang| {
        let runs = gang.bundles().chunk_by(|a, b| a.bundle == b.bundle);
        let bundles: Vec<_> = runs.map(|run| (&run[0].bundle, run.len())).collect();
        json!([{"strategy": gang.id_strategy_and_state().1, "bundles": bundles}, 1])
    });
    let pending = report.pending.iter().map(|it| [&it.instance_id, &it.pool, &it.details]);
    let failures = report.failed.iter().map(|failed| {
        let record = json!({
            "node_type": failed.heading,
            "is_available": false,
            "last_checked_timestamp": failed.at,
            "unavailable_node_information": {"category": failed.reason, "description": ""},
        });
        (&failed.reason, record)
    });
    json!({
        "time": now.as_second(),
        "load_metrics_report": {
            "usage": usage,
            "resource_demand": counted(&state.requests),
            "pg_demand": groups.collect::<Vec<_>>(),
            "request_demand": counted(&stored_request::parse(&reading.requested)),
            "node_types": [],
        },
        "autoscaler_report": {
            "active_nodes": active,
            "idle_nodes": idle,
            "pending_nodes": pending.collect::<Vec<_>>(),
            "pending_launches": {},
            "failed_nodes": [],
            "node_availability_summary": {"node_availabilities": failures.collect::<BTreeMap<_, _>>()},
        },
    })
}
