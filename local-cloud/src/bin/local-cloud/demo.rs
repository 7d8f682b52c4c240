//! What `make demo` runs: it submits jobs to a cluster with no nodes, prints each change of a node,
//! and fails unless the jobs run and the nodes go away again.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Result, ensure};
use headcount_core::{
    model::{Node, Report, Status},
    table::Table,
};
use headcount_local_cloud::{Cluster, Job, Kind, output};

const POOLS: &str = "cpu: {max_nodes: 4, idle_timeout: 3s}";
/// The number of tasks in the demo's job array.
const TASKS: u32 = 8;

/// Runs the demo on `kind`, or on the toy scheduler if this computer can't run that.
pub(crate) async fn run(mut kind: Kind) -> Result<()> {
    if let Some(obstacle) = kind.obstacle().await {
        println!("{kind:?} can't run here: {obstacle}.");
        println!(
            "The same stack runs with a stand-in scheduler instead, and instances are only records.\n"
        );
        kind = Kind::Command;
    }
    let started = Instant::now();
    let say = |text: &str| println!("{:>4}s  {text}", started.elapsed().as_secs());
    say("Starting the local cloud, and deploying infra/template.yaml to it");
    let cluster = Cluster::start(kind, POOLS).await?;
    let head = &cluster.head;

    // ClearML has no job of several nodes, and neither it nor Ray can hold a job.
    let others = match kind {
        Kind::ClearMl => " and one more task",
        Kind::Ray => " and a two-node placement group",
        _ => ", a two-node job and a held job",
    };
    say(&format!("{kind:?} is up, with no nodes. Submitting an array of {TASKS}{others}"));
    // Slurm runs a job's script on its first node alone. `srun` runs a command on all of them.
    let wide = match kind {
        _ if kind.is_slurm() => "srun sleep 4",
        // HTCondor runs the script on every node.
        Kind::HtCondor => "sleep 4; [ $_CONDOR_PROCNO = 0 ] || exit 0",
        _ => "sleep 4",
    };
    head.submit(Job { tasks: TASKS, ..Job::new("sleep 4; hostname >>array") }).await?;
    head.submit(Job { nodes: 2, ..Job::new(&format!("{wide}; hostname >>wide")) }).await?;
    head.submit(Job { held: true, ..Job::new("hostname >>held") }).await?;

    let is_done = || head.lines("array").len() == TASKS as usize && head.lines("wide").len() == 1;
    let mut shown = BTreeMap::new();
    let mut has_shown_table = false;
    let watch = cluster.until("the jobs to finish and the nodes to go", async || {
        let now = describe(&cluster).await.unwrap_or_else(|_| shown.clone());
        for (id, line) in now.iter().filter(|(id, line)| shown.get(*id) != Some(line)) {
            say(&format!("{id}  {line}"));
        }
        if !has_shown_table && now.values().any(|line| line.contains("running jobs")) {
            has_shown_table = true;
            println!("\n{}", tables(&cluster).await.unwrap_or_else(|error| error.to_string()));
        }
        shown = now;
        is_done() && cluster.instances() == 0 && shown.values().all(|line| line.starts_with("gone"))
    });
    watch.await?;
    cluster.until_empty().await?;

    ensure!(head.lines("held").is_empty(), "the held job ran");
    let launched = cluster.cloud.ec2.state().region.launched;
    say(&format!(
        "All {} jobs that could run have finished. {launched} instances ran, and none is left.",
        TASKS + 1
    ));
    Ok(())
}

/// Returns a line for each node, by its id, with its status and the reason for it.
async fn describe(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    let table = Table(&cluster.store);
    let (nodes, report) = (table.all::<Node>().await?, table.only::<Report>().await?);
    let lines = nodes.iter().map(|node| {
        let busy =
            report.as_ref().and_then(|report| report.host(node.id())).is_some_and(|host| host.busy);
        let reason = match node.status() {
            Status::Ready if busy => "running jobs".to_owned(),
            _ => node.reason(),
        };
        (node.id().to_string(), format!("{:<12} {reason}", node.status().to_string()))
    });
    Ok(lines.collect())
}

/// Returns what `headcount status` and a scan of the table print, each under its command.
async fn tables(cluster: &Cluster) -> Result<String> {
    let columns = "Items[?pk.S=='node'].{sk: sk.S, state: state.S, intent: intent.S, membership: membership.S, status: status.S}";
    let mut scan = cluster.cloud.aws.command("aws");
    scan.args([
        "dynamodb",
        "scan",
        "--table-name",
        "headcount-local",
        "--output",
        "table",
        "--query",
        columns,
    ]);
    let (status, rows) = tokio::try_join!(cluster.headcount(&["status"]), output(&mut scan))?;
    Ok(format!(
        "$ headcount status\n{status}\n$ aws dynamodb scan --table-name headcount-local\n{rows}"
    ))
}
