//! The cloud takes a busy spot machine back. It may cut the power, or shut the machine down first.
//! The second is the harsher, since the scheduler then hears the job die.

use anyhow::Result;
use headcount_local_cloud::{Cluster, Job, Kind};

use crate::on;

/// It exits cleanly when it is told to, as one that saves a checkpoint does. That is no success.
const JOB: &str = "trap 'exit 0' TERM; echo >>started; until [ -e go ]; do sleep 0.2 || true; done; echo >>finished";

on!(a_reclaimed_machines_job_runs_again_however_the_machine_ends: slurm = Slurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, htcondor = HtCondor);
async fn a_reclaimed_machines_job_runs_again_however_the_machine_ends(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1, capacity_type: spot}").await?;
    cluster.head.submit(Job { nodes: 1, ..Job::new(JOB) }).await?;
    for (run, shuts_down) in [(1, true), (2, false)] {
        cluster.until_lines("started", run).await?;
        cluster.until_ready(1).await?;
        let node = cluster.only_node();
        cluster.warn_of_reclaim(&node).await?;
        cluster.until_says(&["why", node.as_str()], "taking this spot machine back").await?;
        if shuts_down {
            cluster.cloud.shut_down(&node).await?;
        }
        cluster.terminate(&[node]);
    }
    cluster.until_lines("started", 3).await?;
    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 1).await?;
    assert_eq!((cluster.launched(), cluster.head.lines("started").len()), (3, 3));
    Ok(())
}
