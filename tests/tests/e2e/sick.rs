//! Machines that fail EC2's status checks, which only `reconcile` can notice.

use anyhow::Result;
use headcount_core::model::State;
use headcount_local_cloud::{Cluster, Kind};

use crate::{on, policy};

on!(a_machine_that_fails_a_status_check_is_replaced: command = Command);
async fn a_machine_that_fails_a_status_check_is_replaced(kind: Kind) -> Result<()> {
    let pool = "cpu: {min_nodes: 2, max_nodes: 2, unhealthy_timeout: 5s}";
    let cluster = Cluster::start(kind, pool).await?;
    cluster.until_ready(2).await?;
    let [sick, sound] = &cluster.in_state(State::Running)[..] else { panic!("two are running") };
    cluster.cloud.ec2.state().region.instances.get_mut(sick).unwrap().impaired = true;
    cluster.invoke("reconcile").await?;

    cluster.until("a replacement", async || cluster.launched() == 3).await?;
    let running = cluster.in_state(State::Running);
    assert!(running.contains(sound) && !running.contains(sick), "{running:?}");
    let history = cluster.headcount(&["history"]).await?;
    assert!(history.contains("it fails EC2's instance status check"), "{history}");
    policy::check_calls(&cluster, &["DescribeInstanceStatus"]);
    Ok(())
}
