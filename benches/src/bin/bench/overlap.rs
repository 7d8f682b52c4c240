//! Counts the commits that are lost when wakes come faster than `scale` can plan.

use std::time::{Duration, Instant};

use anyhow::Result;
use headcount_core::model::Heartbeat;
use headcount_local_cloud::Kind;
use jiff::Timestamp;
use serde_json::json;

use crate::{fixture::Fixture, function, meter::Meter, passes};

const NODES: usize = 2000;
const BURST: Duration = Duration::from_mins(2);

/// Keeps as many runs going as the template's trigger allows, while the demand keeps changing so that
/// each has something to commit.
pub(crate) async fn run() -> Result<()> {
    let fixture = Fixture::start(Kind::Command, &format!("cpu: {{max_nodes: {NODES}}}")).await?;
    let nodes = fixture.launch(&mut fixture.cloud.ec2.state().region, NODES)?;
    fixture.add(&nodes).await?;
    let meter = Meter::start(fixture.cloud.aws.port).await?;
    let (scale, mut report) = (function::unpack(&fixture, "scale").await?, passes::report(&nodes));

    let began = Instant::now();
    let agent = async {
        while began.elapsed() < BURST {
            report.demand[0].count += 1;
            fixture.put(Heartbeat::vouching(report.watching_since, Timestamp::now())).await?;
            fixture.put(report.clone()).await?;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        anyhow::Ok(())
    };
    let runs = async || {
        while began.elapsed() < BURST {
            function::invoke(&fixture, &scale, Some(&meter.url)).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(agent, runs(), runs(), runs(), runs())?;
    let [committed, lost] = meter.take().commits;
    println!(
        "{}",
        json!({"case": "overlap", "nodes": NODES, "committed": committed, "lost": lost})
    );
    Ok(())
}
