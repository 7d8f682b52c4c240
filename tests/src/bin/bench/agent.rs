//! The agent's passes over a real scheduler with 1,000 hosts and 20,000 waiting jobs.

use std::{fs, time::Duration};

use anyhow::Result;
use headcount_core::{model::Report, units::join};
use headcount_sim::region::Region;
use headcount_tests::{Kind, wait_for};
use serde_json::json;

use crate::{percentile, stage::Stage};

const HOSTS: usize = 1000;
const JOBS: u32 = 20_000;
const WATCH: Duration = Duration::from_mins(2);

/// The hosts have no daemons, and the jobs are too large for them, so none starts.
const POOLS: &str = "cpu: {max_nodes: 1000}
big: {max_nodes: 1, features: [cpu], aws: {instance_types: [c5.9xlarge]}}";

pub(crate) async fn run(kind: Kind) -> Result<()> {
    let stage = Stage::start(kind, POOLS).await?;
    let nodes = stage.launch(&mut Region::default(), HOSTS)?;
    stage.add(&nodes).await?;
    let submit = if kind == Kind::Slurm {
        // As slurmd would, were it to register.
        let names = join(nodes.iter().map(headcount_core::model::Node::id), ",");
        // An address, or slurmctld would spend its time on names that don't resolve.
        let addresses = join(nodes.iter().map(|_| "127.0.0.1"), ",");
        let settings = "state=future cpus=4 realmemory=7700 features=headcount-local,cpu";
        stage.head.run(&format!("scontrol create nodename={names} nodeaddr={addresses} {settings}; scontrol update nodename={names} state=resume")).await?;
        "sbatch -Q -o /dev/null --wrap true -c"
    } else {
        "qsub -b y -o /dev/null -j y -pe smp"
    };

    // The agent adds Grid Engine's hosts itself, and both schedulers' placeholders.
    let agent = stage.start_agent(&[])?;
    let report = async |wanted: fn(&Report) -> bool| {
        stage.report().await.filter(|report| wanted(report)).map(drop)
    };
    let has_hosts =
        |report: &Report| report.hosts.values().filter(|it| it.host.is_some()).count() == HOSTS;
    wait_for("the hosts", 900, async || report(has_hosts).await).await?;
    drop(agent);
    let command = if kind == Kind::Slurm { "" } else { "true" };
    stage.head.run(&format!("seq {JOBS} | awk '{{print 5 + $1 % 20, \"{command}\"}}' | sed 's/ $//' | xargs -P 4 -L 1 {submit} >/dev/null")).await?;

    let _agent = stage.start_agent(&[("RUST_LOG", "headcount=debug")])?;
    let has_jobs =
        |report: &Report| report.demand.iter().map(|line| line.count).sum::<u32>() == JOBS;
    wait_for("the jobs", 300, async || report(has_jobs).await).await?;
    let log = || fs::read_to_string(stage.file("agent.log"));
    let before = log()?.len();
    tokio::time::sleep(WATCH).await;

    let (log, mut seconds, mut commands, mut so_far) =
        (log()?.split_off(before), vec![], vec![], 0.0);
    for line in log.lines() {
        so_far += f64::from(line.contains(" running "));
        if let Some((_, millis)) = line.split_once(" passed millis=") {
            seconds.push(millis.parse::<f64>()? / 1000.0);
            commands.push(std::mem::take(&mut so_far));
        }
    }
    let line = json!({
        "case": "agent", "scheduler": format!("{kind:?}"), "hosts": HOSTS, "jobs": JOBS, "passes": seconds.len(),
        "median_s": percentile(&seconds, 50), "max_s": percentile(&seconds, 100),
        "median_commands": percentile(&commands, 50), "max_commands": percentile(&commands, 100),
        "reads_of_nodes": log.matches("read the nodes").count(), "watched_s": WATCH.as_secs(),
    });
    println!("{line}");
    Ok(())
}
