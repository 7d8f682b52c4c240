//! Where real schedulers put jobs in a pool with several sizes.

use anyhow::Result;
use headcount_core::{
    model::{HostState, Node},
    table::Table,
};
use headcount_local_cloud::{Cluster, Kind};

use crate::on;

/// Submits a job that adds its host's name to the file `name`, and runs until there is a file
/// `go-NAME`. It returns that host.
async fn start(cluster: &Cluster, kind: Kind, name: &str, cpus: u32, hours: u32) -> Result<String> {
    let script = format!("hostname >>{name}; until [ -e go-{name} ]; do sleep 0.2; done");
    let submit = if kind == Kind::GridEngine {
        format!("echo '{script}' | qsub -cwd -o /dev/null -j y -pe smp {cpus} -l h_rt={hours}:0:0")
    } else {
        format!("sbatch -o /dev/null -c {cpus} -t {hours}:0:0 --wrap '{script}'")
    };
    cluster.head.run(&submit).await?;
    cluster.until_lines(name, 1).await?;
    Ok(cluster.head.lines(name).remove(0))
}

/// Waits until the scheduler has closed the one large node.
async fn until_cordoned(cluster: &Cluster) -> Result<()> {
    cluster.until_says(&["nodes"], "cordoned").await?;
    let is_closed = async || {
        let snapshot = Table(&cluster.store).snapshot().await;
        snapshot.ok().flatten().is_some_and(|it| {
            let state = |node: &Node| Some(it.report.host(node.id())?.state);
            let closed = Some(HostState::Closed);
            it.nodes.iter().any(|node| node.cordoned && state(node) == closed)
        })
    };
    cluster.until("the cordon", is_closed).await
}

on!(a_large_node_takes_a_short_job_and_not_a_long_one: slurm = Slurm, old_slurm = OldSlurm, grid_engine = GridEngine);
async fn a_large_node_takes_a_short_job_and_not_a_long_one(kind: Kind) -> Result<()> {
    let pools =
        "cpu: {max_nodes: 9, idle_timeout: 5s, aws: {instance_types: [c5.large, c5.4xlarge]}}";
    let cluster = Cluster::start(kind, pools).await?;
    let large = start(&cluster, kind, "wide", 9, 5).await?;
    until_cordoned(&cluster).await?;
    assert_eq!(start(&cluster, kind, "short", 1, 1).await?, large);
    until_cordoned(&cluster).await?;
    // A job that names the node gets it, however long it may run.
    let named = if kind == Kind::GridEngine {
        format!("echo 'echo >>named' | qsub -cwd -o /dev/null -j y -l h={large}")
    } else {
        format!("sbatch -o /dev/null -w {} --wrap 'echo >>named'", cluster.only_node())
    };
    cluster.head.run(&named).await?;
    cluster.until_lines("named", 1).await?;
    until_cordoned(&cluster).await?;
    assert_ne!(start(&cluster, kind, "long", 1, 99).await?, large);
    assert_eq!(cluster.launched(), 2);

    cluster.head.run("touch go-wide go-short").await?;
    cluster.until("the large node to go", async || cluster.instances() == 1).await?;
    cluster.head.run("touch go-long").await?;
    cluster.until_empty().await
}

on!(a_job_goes_to_the_fullest_node_that_holds_it: slurm = Slurm, old_slurm = OldSlurm, grid_engine = GridEngine);
/// The replay assumes this.
async fn a_job_goes_to_the_fullest_node_that_holds_it(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 3, min_nodes: 3}").await?;
    cluster.until_ready(3).await?;
    let half = start(&cluster, kind, "a", 2, 1).await?;
    let fullest = start(&cluster, kind, "b", 3, 1).await?;
    assert_eq!(start(&cluster, kind, "c", 1, 1).await?, fullest);
    assert_eq!(start(&cluster, kind, "d", 1, 1).await?, half);
    Ok(())
}
