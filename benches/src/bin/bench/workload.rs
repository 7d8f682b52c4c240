//! Runs a short workload on a real scheduler, and compares what its machines cost with what a replay
//! of the same jobs says.

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use anyhow::Result;
use headcount_core::{
    config::Config,
    model::Node,
    table::{Read, Table},
    units,
};
use headcount_local_cloud::{Cluster, Kind};
use headcount_replay::{Options, Trace, replay};
use serde_json::json;

use crate::{fixture::default_polling_file, statistics::round};

const POOLS: &str = "cpu: {max_nodes: 400, idle_timeout: 1m, \
    aws: {instance_types: [c5.large, c5.xlarge, c5.2xlarge, c5.4xlarge, c5.9xlarge]}}";
const JOBS: usize = 40;
const BOOT_SECONDS: f64 = 30.0;
const SAMPLE_EVERY: Duration = Duration::from_millis(250);

/// One job. Its times are in seconds.
struct Job {
    arrives: u64,
    lasts: u64,
    time_limit: u64,
    cpus: u32,
}

/// Jobs of awkward sizes that come over about eight minutes, and run for up to seven.
fn jobs() -> Vec<Job> {
    let (mut rng, mut arrives) = (fastrand::Rng::with_seed(1), 0);
    let jobs = (0..JOBS).map(|_| {
        arrives += rng.u64(0..24);
        let (lasts, cpus) = (rng.u64(60..420), [1, 1, 2, 3, 4, 5, 8, 9, 12, 20][rng.usize(..10)]);
        Job { arrives, lasts, time_limit: (lasts / 60 + rng.u64(2..6)) * 60, cpus }
    });
    jobs.collect()
}

/// Runs the case on Slurm or Grid Engine, and prints its line.
pub(crate) async fn run(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, POOLS).await?;
    let file = default_polling_file(&cluster.head, POOLS);
    cluster.apply_file(&file).await?;
    cluster.faults(|faults| faults.boot_seconds = BOOT_SECONDS);

    let (jobs, began) = (jobs(), Instant::now());
    let submit = async {
        for job in &jobs {
            tokio::time::sleep_until((began + Duration::from_secs(job.arrives)).into()).await;
            cluster.head.run(&submission(kind, job)).await?;
        }
        anyhow::Ok(())
    };
    let meter = async {
        let (mut read_at, mut dollars) = (began, 0.0);
        while cluster.head.lines("finished").len() < JOBS || cluster.instances() > 0 {
            tokio::time::sleep(SAMPLE_EVERY).await;
            let last = std::mem::replace(&mut read_at, Instant::now());
            dollars += per_hour(&cluster) * (read_at - last).as_secs_f64() / 3600.0;
            anyhow::ensure!(began.elapsed() < Duration::from_mins(30), "{}", cluster.agent_log());
        }
        Ok(dollars)
    };
    let ((), dollars) = tokio::try_join!(submit, meter)?;

    let nodes = Table(&cluster.store).all::<Node>().await?;
    let boot =
        |node: &Read<Node>| Some(units::Duration::between(node.machine.boot.0, node.joined_at?));
    let mut boots: Vec<_> = nodes.iter().filter_map(boot).collect();
    boots.sort();
    let options =
        Options { pool: "cpu".into(), boot_time: boots[boots.len() / 2], whole_nodes: false };
    let replayed = |file: &str| {
        let config = Config::parse("workload", file.as_bytes())?;
        replay(&config, &trace(&jobs)?, &options).map_err(anyhow::Error::msg)
    };
    let (same, without) = (
        replayed(&file)?,
        replayed(&file.replace("idle_timeout:", "right_sizing: false, idle_timeout:"))?,
    );
    let line = json!({
        "case": "workload", "scheduler": format!("{kind:?}"), "jobs": JOBS,
        "boot": options.boot_time,
        "real": {"cents": round(dollars * 100.0), "launches": cluster.launched()},
        "replay": {"cents": round(same.cost * 100.0), "launches": same.launches},
        "replay_without_right_sizing_cents": round(without.cost * 100.0),
        "real_over_replay": round(dollars / same.cost),
    });
    println!("{line}");
    Ok(())
}

/// What the instances that are pending or running cost, by the cloud's own account.
fn per_hour(cluster: &Cluster) -> f64 {
    let ec2 = cluster.cloud.ec2.state();
    let alive = ec2.region.instances.values().filter(|it| it.state().is_alive());
    alive.map(|it| f64::from(it.machine.price(it.capacity_type, it.subnet.zone))).sum()
}

fn submission(kind: Kind, Job { lasts, time_limit, cpus, .. }: &Job) -> String {
    let script = format!("sleep {lasts}; echo >>finished");
    if kind == Kind::Slurm {
        format!("sbatch -o /dev/null -c {cpus} -t 0:{time_limit} --wrap '{script}'")
    } else {
        format!("echo '{script}' | qsub -cwd -o /dev/null -j y -pe smp {cpus} -l h_rt={time_limit}")
    }
}

/// The jobs as a log in the Standard Workload Format.
fn trace(jobs: &[Job]) -> Result<Trace> {
    let mut log = String::new();
    for (id, Job { arrives, lasts, time_limit, cpus }) in jobs.iter().enumerate() {
        writeln!(log, "{id} {arrives} -1 {lasts} {cpus} -1 -1 {cpus} {time_limit}")?;
    }
    Trace::read(log.as_bytes()).map_err(anyhow::Error::msg)
}
