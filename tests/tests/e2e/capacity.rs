//! What happens when EC2 has no machines to sell or takes one back, and when idle nodes are stopped
//! instead of terminated.

use anyhow::Result;
use headcount_core::model::State;
use headcount_local_cloud::{Cluster, Job, Kind};
use serde_json::json;

use crate::on;

on!(a_sold_out_type_falls_back_to_the_next: command = Command);
/// The cheapest type is sold out altogether, and the other is sold out as spot. The faults are set
/// over HTTP, as the manual tells a developer to.
async fn a_sold_out_type_falls_back_to_the_next(kind: Kind) -> Result<()> {
    let pool = "cpu: {max_nodes: 1, capacity_type: [spot, on-demand], aws: {instance_types: [c5.xlarge, m5.xlarge]}}";
    let cluster = Cluster::start(kind, pool).await?;
    let faults = json!({"sold_out": ["c5.xlarge"], "spot_sold_out": ["m5.xlarge"]});
    let client = reqwest::Client::builder().no_proxy().build()?;
    client
        .put(cluster.cloud.ec2.url() + "/_faults")
        .json(&faults)
        .send()
        .await?
        .error_for_status()?;

    cluster.head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 1).await?;
    let node = &cluster.json("nodes").await?[0];
    assert_eq!(
        (&node["instance_type"], &node["capacity_type"]),
        (&json!("m5.xlarge"), &json!("on-demand"))
    );
    assert_eq!(node["price_per_hour"], 0.192);
    assert!(
        cluster.headcount(&["status"]).await?.contains("spot c5.xlarge is sold out in us-east-1a")
    );
    Ok(())
}

on!(a_spot_interruption_gets_a_replacement_first_and_a_rerun_after: slurm = Slurm);
/// EC2 gives two minutes' warning before it takes back a spot machine. The replacement must be
/// ready before the machine goes, and the job must then run again.
async fn a_spot_interruption_gets_a_replacement_first_and_a_rerun_after(kind: Kind) -> Result<()> {
    let cluster =
        Cluster::start(kind, "cpu: {max_nodes: 2, capacity_type: spot, idle_timeout: 20s}").await?;
    cluster
        .head
        .submit(Job { nodes: 1, ..Job::new("echo >>started; until [ -e go ]; do sleep 0.2; done") })
        .await?;
    cluster.until_lines("started", 1).await?;
    let interrupted = cluster.in_state(State::Running);

    cluster.warn_of_reclaim(&interrupted[0]).await?;
    let is_prepared = async || {
        let states = cluster.head.run("sinfo -h -N -o %T | sort").await.unwrap_or_default();
        // In Slurm, a host that is `draining` still runs a job but takes no new one.
        states == "draining\nidle\n"
    };
    cluster.until("the host to close and its replacement to open", is_prepared).await?;

    cluster.terminate(&interrupted);
    cluster.until_lines("started", 2).await?;
    assert_eq!(cluster.launched(), 2);
    Ok(())
}

on!(a_stopped_node_is_started_for_the_next_job: slurm = Slurm);
/// With `on_idle: stop` the machine keeps its disk. So the second job needs no launch, and must
/// find that the set-up commands have run only once.
async fn a_stopped_node_is_started_for_the_next_job(kind: Kind) -> Result<()> {
    let pool = "cpu: {max_nodes: 1, on_idle: stop, idle_timeout: 1s, setup_commands: ['echo set up >>/etc/motd']}";
    let cluster = Cluster::start(kind, pool).await?;
    let job = Job::new("grep -c 'set up' /etc/motd >>finished");
    cluster.head.submit(job).await?;
    cluster.until("the node to stop", async || cluster.in_state(State::Stopped).len() == 1).await?;
    assert_eq!(cluster.head.hosts().await?.len(), 0);

    cluster.head.submit(job).await?;
    cluster.until_lines("finished", 2).await?;
    assert_eq!((cluster.head.lines("finished"), cluster.launched()), (vec!["1".into(); 2], 1));

    cluster.headcount(&["stop", "--wait"]).await?;
    cluster.until_empty().await?;
    crate::policy::check_calls(&cluster, &["StartInstances"]);
    Ok(())
}
