//! Times the agent's passes over a real scheduler with 1,000 hosts and 20,000 waiting jobs, and
//! counts the commands that each pass runs. It takes both from the agent's debug log.

use std::{fs, time::Duration};

use anyhow::Result;
use headcount_core::{
    model::{Node, Report},
    units::join,
};
use headcount_local_cloud::{Kind, wait_for};
use headcount_sim::region::Region;
use serde_json::json;

use crate::{fixture::Fixture, statistics::percentile};

const HOSTS: usize = 1000;
const JOBS: u32 = 20_000;
/// How long the agent is measured for, once it has seen every host and job.
const WATCH: Duration = Duration::from_mins(2);

/// The hosts are in `cpu`. They have no daemons and the jobs are too large for them, so no job
/// starts. The scheduler accepts the jobs because `big` could run them.
const POOLS: &str = "cpu: {max_nodes: 1000}
big: {max_nodes: 1, features: [cpu], aws: {instance_types: [c5.9xlarge]}}";

/// Runs the case on Slurm or Grid Engine, and prints its line.
pub(crate) async fn run(kind: Kind) -> Result<()> {
    let fixture = Fixture::start(kind, POOLS).await?;
    let until = async |what, wanted: fn(&Report) -> bool| {
        let is_so = async || fixture.report().await.filter(|report| wanted(report)).map(drop);
        wait_for(what, 900, is_so).await
    };
    // The jobs go in before the hosts, since both schedulers check each new job against every host.
    // The agent runs just long enough to add the placeholder hosts, without which jobs are
    // rejected.
    let agent = fixture.start_agent(&[])?;
    wait_for("the placeholders", 120, async || fixture.head.is_prepared().await.then_some(()))
        .await?;
    until("the first view", |_| true).await?;
    drop(agent);
    fixture.head.run(&submission(kind)).await?;

    let nodes = fixture.launch(&mut Region::default(), HOSTS)?;
    fixture.add(&nodes).await?;
    if kind == Kind::Slurm {
        fixture.head.run(&registration(&nodes)).await?;
    }
    let _agent = fixture.start_agent(&[("RUST_LOG", "headcount=debug")])?;
    let has_all = |report: &Report| {
        report.hosts.values().filter(|it| it.host.is_some()).count() == HOSTS
            && report.demand.iter().map(|it| &it.count).chain(report.blocked.values()).sum::<u32>()
                == JOBS
    };
    until("the hosts and the jobs", has_all).await?;
    let log = || fs::read_to_string(fixture.file("agent.log"));
    let before = log()?.len();
    tokio::time::sleep(WATCH).await;

    let (log, mut seconds, mut commands, mut commands_this_pass) =
        (log()?.split_off(before), vec![], vec![], 0.0);
    for line in log.lines() {
        commands_this_pass += f64::from(line.contains(" running "));
        if let Some((_, millis)) = line.split_once(" passed millis=") {
            seconds.push(millis.parse::<f64>()? / 1000.0);
            commands.push(std::mem::take(&mut commands_this_pass));
        }
    }
    let line = json!({
        "case": "agent",
        "scheduler": format!("{kind:?}"),
        "hosts": HOSTS,
        "jobs": JOBS,
        "passes": seconds.len(),
        "median_s": percentile(&seconds, 50), "max_s": percentile(&seconds, 100),
        "median_commands": percentile(&commands, 50), "max_commands": percentile(&commands, 100),
        "reads_of_nodes": log.matches("read the nodes").count(), "watched_s": WATCH.as_secs(),
    });
    println!("{line}");
    Ok(())
}

/// Returns a script that submits the jobs one by one, in twenty shapes of 5 to 24 CPUs.
fn submission(kind: Kind) -> String {
    let each = |command| {
        format!("seq {JOBS} | awk '{{print 5 + $1 % 20}}' | xargs -P 2 -I N {command} >/dev/null")
    };
    if kind == Kind::Slurm {
        each("sbatch -Q -o /dev/null -c N --wrap true")
    } else {
        // This goes around Debian's wrapper script for `qsub`, and pauses scheduling meanwhile.
        // Otherwise it takes half an hour.
        let qsub = each("/usr/lib/gridengine/qsub -b y -o /dev/null -j y -pe smp N true");
        format!("qconf -kt scheduler; {qsub}; qconf -at scheduler")
    }
}

/// Returns a script that adds the hosts to Slurm, as each node's slurmd would. They are given
/// addresses, or else slurmctld spends its time on names that don't resolve.
fn registration(nodes: &[Node]) -> String {
    let names = join(nodes.iter().map(Node::id), ",");
    let addresses = join(nodes.iter().map(|_| "127.0.0.1"), ",");
    format!(
        "scontrol create nodename={names} nodeaddr={addresses} state=future cpus=4 realmemory=7700 features=headcount-local,cpu
        scontrol update nodename={names} state=resume"
    )
}
