//! Estimates what the stack costs in a month, at list prices, without the free tier and without
//! monitoring. It runs the agent and the functions for a few minutes, counts their requests, and
//! scales those up.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use headcount_core::{
    config::Config,
    model::{Applied, Node},
    units::count,
};
use headcount_local_cloud::Kind;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, default_polling_file},
    function::{self, Usage},
    meter::Meter,
    statistics::round,
};

const MINUTES: u32 = 3;
const MINUTES_A_MONTH: f64 = 730.0 * 60.0;

// These prices are in dollars a million, in us-east-1.
const READ_UNITS: f64 = 0.125;
const WRITE_UNITS: f64 = 0.625;
const SQS_REQUESTS: f64 = 0.40;
const INVOCATIONS: f64 = 0.20;
const GB_SECONDS: f64 = 16.6667;
/// To take in a byte of log, and to keep it for a month.
const LOG_BYTES: f64 = 0.53e-3;

// These two can't be counted on the local cloud, so they are allowances.
/// Lambda keeps up to five pollers on each of two queues, and a poll lasts 20 seconds.
const POLLS_A_MINUTE: f64 = 5.0 * 2.0 * 3.0;
/// Lambda's own three lines for each invocation.
const LOG_BYTES_A_RUN: u32 = 400;

/// Prints the line for a cluster of so many nodes. If there are any, it is at its cap with a backlog,
/// and the agent finds a change in every view.
pub(crate) async fn run(nodes: usize) -> Result<()> {
    let pools = format!("cpu: {{max_nodes: {}}}", nodes.max(1));
    let fixture = Fixture::start(Kind::Command, &pools).await?;
    let mut scheduler = BusyScheduler::start(&fixture, &pools, nodes).await?;
    let meter = Meter::start(fixture.cloud.aws.port).await?;
    let scale = function::unpack(&fixture, "scale").await?;
    let reconcile = function::unpack(&fixture, "reconcile").await?;
    let _agent = fixture.start_agent(&[("AWS_ENDPOINT_URL", &meter.url)])?;

    let log_bytes = || fs::metadata(fixture.file("function.log")).map_or(0, |it| it.len());
    let measure = async {
        // The first passes make the items that later ones only read, and use up the agent's burst.
        play_lambda(&fixture, &meter, [&scale, &reconcile], 1).await?;
        let (_, logged) = (meter.take(), log_bytes());
        let runs = play_lambda(&fixture, &meter, [&scale, &reconcile], MINUTES).await?;
        anyhow::Ok((runs, u32::try_from(log_bytes() - logged)?))
    };
    let (runs, logged) = tokio::select! {
        result = measure => result?,
        error = scheduler.keep_changing() => return error,
    };

    let counts = meter.take();
    let cpu_seconds = runs.iter().map(|run| run.cpu_seconds).sum();
    let (runs, calls) = (count(runs.len()), counts.calls.values().sum());
    let dollars = [
        f64::from(counts.read_units) * READ_UNITS + f64::from(counts.write_units) * WRITE_UNITS,
        // A message is sent, received and deleted, which is three requests.
        (POLLS_A_MINUTE * f64::from(MINUTES) + f64::from(counts.wakes()) * 3.0) * SQS_REQUESTS,
        // The agent's calls are counted as the functions' too, which errs on the high side.
        f64::from(runs) * INVOCATIONS
            + function::seconds_on_lambda(cpu_seconds, calls) * function::memory_gb() * GB_SECONDS,
        f64::from(logged + runs * LOG_BYTES_A_RUN) * LOG_BYTES,
    ];
    let [table, queues, lambda, logs] =
        dollars.map(|millionths| round(millionths * MINUTES_A_MONTH / f64::from(MINUTES) / 1e6));
    let line = json!({
        "case": "month", "nodes": nodes, "minutes": MINUTES, "runs": runs, "counted": counts,
        "dollars": {
            "table": table, "queues": queues, "lambda": lambda, "logs": logs,
            "month": round(table + queues + lambda + logs),
        },
    });
    println!("{line}");
    Ok(())
}

/// Runs both functions once a minute, and the first also for every wake.
async fn play_lambda(
    fixture: &Fixture,
    meter: &Meter,
    scheduled @ [scale, _]: [&Path; 2],
    minutes: u32,
) -> Result<Vec<Usage>> {
    let (mut runs, mut wakes, began) = (vec![], meter.counts().wakes(), Instant::now());
    for minute in 1..=minutes {
        for binary in scheduled {
            runs.push(function::invoke(fixture, binary, Some(&meter.url)).await?);
        }
        while began.elapsed() < Duration::from_mins(minute.into()) {
            if wakes < meter.counts().wakes() {
                wakes += 1;
                runs.push(function::invoke(fixture, scale, Some(&meter.url)).await?);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(runs)
}

/// A `command` scheduler that is only a file, which holds its view.
struct BusyScheduler {
    view: PathBuf,
    /// Each node, with the id and the CPUs of its one job.
    jobs: Vec<(Node, u32, u32)>,
    last_id: u32,
    rng: fastrand::Rng,
}

impl BusyScheduler {
    async fn start(fixture: &Fixture, pools: &str, nodes: usize) -> Result<Self> {
        let view = fixture.file("view.json");
        let script = format!("cat >/dev/null; cat {}", view.display());
        let file = default_polling_file(&fixture.head, pools);
        let block = file.lines().find(|line| line.starts_with("scheduler:")).unwrap_or_default();
        let own =
            format!("scheduler: {}", json!({"kind": "command", "command": ["sh", "-c", script]}));
        let config = Config::parse("month", file.replace(block, &own).as_bytes())?;
        fixture.put(Applied { config, applied_at: Timestamp::now() }).await?;

        let nodes = match nodes {
            0 => vec![],
            _ => fixture.launch(&mut fixture.cloud.ec2.state().region, nodes)?,
        };
        fixture.add(&nodes).await?;
        let mut rng = fastrand::Rng::with_seed(1);
        let jobs: Vec<_> =
            nodes.into_iter().zip(0..).map(|(it, id)| (it, id, rng.u32(1..=4))).collect();
        let mut scheduler = Self { view, last_id: count(jobs.len()), jobs, rng };
        scheduler.write()?;
        Ok(scheduler)
    }

    /// Ends one job and starts another twice a second. It returns only if it fails.
    async fn keep_changing(&mut self) -> Result<()> {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            if let Some((_, id, cpus)) = self.rng.choice(&mut self.jobs) {
                self.last_id += 1;
                (*id, *cpus) = (self.last_id, self.rng.u32(1..=4));
                self.write()?;
            }
        }
    }

    fn write(&mut self) -> Result<()> {
        let hosts = self.jobs.iter().map(|(node, _, cpus)| {
            let free = json!({"cpus": 4 - cpus, "memory_mib": 8000 - cpus * 1900});
            json!({"instance_id": node.id(), "state": "open", "busy": true, "free": free})
        });
        let running = self.jobs.iter().map(|(node, id, cpus)| {
            json!({"id": id, "hosts": [node.id()], "each": {"cpus": cpus}, "user": id % 20})
        });
        let waiting = (0..if self.jobs.is_empty() { 0 } else { 10 }).map(|shape| {
            let each = json!({"cpus": 4, "memory_mib": 500 * shape});
            let (id, count) = (self.last_id + shape, self.rng.u32(100..200));
            json!({"id": id, "queue": "batch", "each": each, "count": count})
        });
        let view = json!({
            "hosts": hosts.collect::<Value>(),
            "running": running.collect::<Value>(),
            "jobs": waiting.collect::<Value>(),
        });
        let new = self.view.with_extension("new");
        fs::write(&new, view.to_string())?;
        Ok(fs::rename(new, &self.view)?)
    }
}
