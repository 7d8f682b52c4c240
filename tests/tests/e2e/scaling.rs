//! The scheduler's hosts follow the cloud's machines, whatever fails.

use anyhow::Result;
use headcount_core::model::State;
use headcount_local_cloud::{Cluster, Job, Kind};

use crate::on;

on!(nodes_killed_by_hand_are_replaced_and_their_jobs_rerun: slurm = Slurm, grid_engine = GridEngine, htcondor = HtCondor);
/// Somebody terminates two busy instances at the AWS console.
async fn nodes_killed_by_hand_are_replaced_and_their_jobs_rerun(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 2, idle_timeout: 2s}").await?;
    let job = Job::new("echo >>started; until [ -e go ]; do sleep 0.2; done; echo >>finished");
    cluster.head.submit(Job { tasks: 2, nodes: 1, ..job }).await?;
    cluster.until_lines("started", 2).await?;

    // They stay `shutting-down` and keep their addresses. They must not count as capacity
    // meanwhile.
    cluster.faults(|faults| faults.terminate_seconds = 600.0);
    let (killed, names) = (cluster.in_state(State::Running), cluster.head.hosts().await?);
    assert_eq!((killed.len(), names.len()), (2, 2));
    cluster.terminate(&killed);
    cluster.faults(|faults| faults.terminate_seconds = 1.0);
    cluster.until_lines("started", 4).await?;
    assert!(cluster.head.hosts().await?.iter().all(|name| !names.contains(name)));

    cluster.head.run("touch go").await?;
    cluster.until_empty().await?;
    assert_eq!((cluster.head.lines("finished").len(), cluster.launched()), (2, 4));
    Ok(())
}

on!(a_stopped_head_finds_its_hosts_with_every_event_lost: slurm = Slurm, grid_engine = GridEngine, htcondor = HtCondor);
/// The head is down while two machines die and two others start, and EC2's events never arrive.
/// Once it is back, the scheduler must have exactly the two live machines as hosts.
async fn a_stopped_head_finds_its_hosts_with_every_event_lost(kind: Kind) -> Result<()> {
    let mut cluster = Cluster::start(kind, "cpu: {max_nodes: 4, min_nodes: 2}").await?;
    cluster.until("two nodes", async || cluster.with_status("ready").await == 2).await?;
    let (old, old_names) = (cluster.in_state(State::Running), cluster.head.hosts().await?);
    assert_eq!((old.len(), old_names.len()), (2, 2));

    cluster.faults(|faults| faults.drop_events = true);
    cluster.kill_agent();
    cluster.head.run("stop_scheduler").await?;
    cluster.apply("cpu: {max_nodes: 4, min_nodes: 4}").await?;
    cluster
        .until("two more machines", async || cluster.in_state(State::Running).len() == 4)
        .await?;
    cluster.apply("cpu: {max_nodes: 4, min_nodes: 2}").await?;
    cluster.terminate(&old);

    cluster.invoke("reconcile").await?;
    cluster.head.run("start_scheduler").await?;
    cluster.start_agent()?;
    let are_new = async || {
        let hosts = cluster.head.hosts().await.unwrap_or_default();
        hosts.len() == 2
            && hosts.iter().all(|name| !old_names.contains(name))
            && cluster.with_status("ready").await == 2
    };
    cluster.until("the hosts to be the live instances", are_new).await?;
    // HTCondor runs the script on every node.
    let script = "[ ${_CONDOR_PROCNO:-0} != 0 ] || echo >>finished";
    cluster.head.submit(Job { nodes: 2, ..Job::new(script) }).await?;
    cluster.until_lines("finished", 1).await?;
    assert_eq!(cluster.launched(), 4);
    Ok(())
}
