//! A node that is to go, and whose work never ends.

use anyhow::Result;
use headcount_local_cloud::{Cluster, Job, Kind};

use crate::{
    on,
    ray::{KEEP, start_driver},
};

on!(why_names_what_holds_a_node_and_drain_timeout_ends_it: slurm = Slurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, htcondor = HtCondor);
/// The pool is at `max_nodes`, so nothing else can run until the node has gone.
async fn why_names_what_holds_a_node_and_drain_timeout_ends_it(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1}").await?;
    cluster.head.submit(Job::new("echo >>started; until [ -e go ]; do sleep 0.2; done")).await?;
    cluster.until_lines("started", 1).await?;
    let holders: &[&str] = match kind {
        Kind::Ray => {
            start_driver(&cluster.head).await?;
            let actor = "ray.get(Actor.options(name='cache', lifetime='detached', num_cpus=1).remote().ping.remote())";
            cluster.head.run(&KEEP.replace("OPTIONS", actor)).await?;
            &["held by the detached actor Actor named cache (", "; the task run of job 0"]
        }
        Kind::ClearMl => &["held by task 000"],
        _ => &["held by job 1"],
    };
    cluster.until_ready(1).await?;
    let node = cluster.only_node();
    cluster.headcount(&["retire", node.as_str()]).await?;
    for text in holders.iter().chain(&["drain_timeout is never"]) {
        cluster.until_says(&["why", node.as_str()], text).await?;
    }

    cluster.apply("cpu: {max_nodes: 1, drain_timeout: 5s}").await?;
    cluster.until_says(&["history"], "its jobs outlasted its pool's drain_timeout").await?;
    cluster.until_lines("started", 2).await?;
    assert_ne!(cluster.only_node(), node);
    Ok(())
}
