//! Measures the CPU time, memory and calls of one pass of `reconcile`, and of one pass of `scale`
//! that launches, in clusters of 1,000 and 20,000 nodes.

use anyhow::{Result, ensure};
use headcount_core::{
    model::{Demand, Heartbeat, Host, HostState, Node, Report, Shape, Sighting},
    units::{Resources, count},
};
use headcount_local_cloud::Kind;
use jiff::Timestamp;
use serde_json::json;

use crate::{fixture::Fixture, function, meter::Meter, statistics::round};

/// Runs the case, and prints a line for each function at each size.
pub(crate) async fn run() -> Result<()> {
    // The launch takes the larger one up to the most nodes allowed.
    for size in [1000, 19_900] {
        let fixture = Fixture::start(Kind::Command, "cpu: {max_nodes: 20000}").await?;
        let nodes = fixture.launch(&mut fixture.cloud.ec2.state().region, size)?;
        fixture.add(&nodes).await?;
        let meter = Meter::start(fixture.cloud.aws.port).await?;
        for name in ["reconcile", "scale"] {
            let (binary, report) = (function::unpack(&fixture, name).await?, report(&nodes));
            // No agent runs, and `scale` launches for a report only while a heartbeat says that it
            // still holds.
            fixture.put(Heartbeat::vouching(report.watching_since, Timestamp::now())).await?;
            fixture.put(report).await?;
            let usage = function::invoke(&fixture, &binary, Some(&meter.url)).await?;
            let mut counts = meter.take();
            for call in std::mem::take(&mut fixture.cloud.ec2.state().calls) {
                *counts.calls.entry(call.action).or_default() += 1;
            }
            let expected = if name == "scale" { "CreateFleet" } else { "DescribeInstances" };
            ensure!(counts.calls.contains_key(expected), "{name} did nothing");
            let line = json!({
                "case": "pass",
                "function": name,
                "nodes": size,
                "cpu_s": usage.cpu_seconds,
                "on_lambda_s": round(function::seconds_on_lambda(usage.cpu_seconds, counts.calls.values().sum())),
                "peak_mib": usage.peak_mib,
                "node_writes": counts.node_writes, "calls": counts.calls,
            });
            println!("{line}");
        }
    }
    Ok(())
}

/// Returns a report in which every host is partly in use, and a hundred jobs wait for a whole host
/// each.
pub(crate) fn report(nodes: &[Node]) -> Report {
    let mut rng = fastrand::Rng::with_seed(1);
    let hosts = nodes.iter().map(|node| {
        let free = Resources::new(rng.u64(..4), rng.u64(..8000), 0);
        let host = Host::new(HostState::Open, true, true, free);
        (node.id().clone(), Sighting { host: Some(host), ..Sighting::default() })
    });
    let jobs: Vec<_> = (0..100).map(|job| job.to_string()).collect();
    let demand = Demand {
        time_limit: None,
        shape: Shape::of(Resources::new(4, 0, 0)),
        count: count(jobs.len()),
        waiting_since: Timestamp::now(),
        jobs,
    };
    Report { hosts: hosts.collect(), demand: vec![demand], ..Report::default() }
}
