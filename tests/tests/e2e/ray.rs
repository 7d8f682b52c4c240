//! The real Ray: how its waiting work becomes demand, when it lets a node go, and a restart of its
//! head.

use anyhow::Result;
use headcount_core::ports::{Verb, VerbError};
use headcount_local_cloud::{Cluster, Head, Job, Kind, Rig, wait_for};

use crate::{
    on,
    support::{check, join_node},
};

const POOLS: &str = "cpu: {max_nodes: 4, features: [disk=ssd], resources: {licence: 2}}
                     gpu: {max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}";

/// Shell that hands the Python expression `OPTIONS` to the driver, and waits until it is evaluated.
/// The driver drops what it held before, and holds on to the new value.
pub(crate) const KEEP: &str = "rm -f expression.done
cat >new <<'END'
OPTIONS
END
mv new expression
timeout 60 sh -c 'until [ -e expression.done ]; do sleep 0.1; done'";

/// Starts the program on the head that evaluates the expressions: `keep`, in `ray_driver.py`.
pub(crate) async fn start_driver(head: &Head) -> Result<()> {
    head.run(": >expression; drive keep expression >>/var/log/drivers.log 2>&1 </dev/null &")
        .await
        .map(drop)
}

on!(tasks_actors_and_placement_groups_become_shapes: ray = Ray);
/// Ray has four kinds of demand: tasks, actors (long-lived processes), placement groups (bundles of
/// resources that are reserved together), and `request_resources`, which sets a floor on the
/// cluster's size.
async fn tasks_actors_and_placement_groups_become_shapes(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    start_driver(&rig.head).await?;
    let cases = [
        ("[run.remote('') for _ in range(2000)]", "2000 of cpus=1"),
        (
            "run.options(num_cpus=0.5, num_gpus=0.25, memory=2**30).remote('')",
            "1 of cpus=0.5 memory_mib=1024 gpus=0.25",
        ),
        ("run.options(accelerator_type='T4').remote('')", "1 of cpus=1 gpus:t4=0.001"),
        ("run.options(accelerator_type='t4').remote('')", "1 of cpus=1 accelerator_type:t4=0.001"),
        ("Actor.options(num_cpus=2, resources={'licence': 1}).remote()", "1 of cpus=2 licence=1"),
        ("run.options(label_selector={'disk': 'in(ssd,nvme)'}).remote('')", "1 of cpus=1 with cpu"),
        (
            "run.options(label_selector={'ray.io/accelerator-type': 'T4', 'disk': '!ssd'}).remote('')",
            "1 of cpus=1 with gpu",
        ),
        (
            "run.options(label_selector={'disk': 'tape'}).remote('')",
            "1 blocked: labels that no pool has (disk=tape)",
        ),
        ("group([{'CPU': 2}] * 3, 'PACK')", "1 of 3 × cpus=2 Any"),
        ("group([{'CPU': 2}] * 3, 'SPREAD')", "1 of 3 × cpus=2 Any"),
        ("group([{'CPU': 1}] * 3, 'STRICT_SPREAD')", "1 of 3 × cpus=1 Distinct"),
        ("group([{'CPU': 1}, {'CPU': 2, 'GPU': 1}], 'STRICT_PACK')", "1 of cpus=3 gpus=1"),
        ("group([{'CPU': 1}, {'GPU': 1}, {'GPU': 1}], 'PACK')", "1 of 2 × gpus=1 + cpus=1 Any"),
        ("group([{'node:10.77.0.1': 0.01}, {'CPU': 1}])", "1 of cpus=1"),
        ("group([{'node:10.77.0.1': 0.01, 'CPU': 1}, {'CPU': 1}])", "1 blocked: a named node"),
        (
            "Actor.options(num_cpus=1, resources={'node:__internal_implicit_resource_app': 1}).remote()",
            "1 of cpus=1 exclusive",
        ),
        ("request(num_cpus=12)", "room for 12 of cpus=1"),
        ("request(bundles=[{'GPU': 1}])", "room for 1 of gpus=1"),
    ];
    check(&rig, KEEP, &KEEP.replace("OPTIONS", ""), &cases).await?;

    // With version 2 of its autoscaler turned on, Ray keeps `request_resources` in another place.
    rig.head.run("stop_scheduler; export RAY_enable_autoscaler_v2=1; start_scheduler {}").await?;
    let advice =
        wait_for("the head", 60, async || rig.scheduler.describe_head(&[]).await.ok()).await?;
    assert!(format!("{:?}", advice.settings).contains("up to 420 seconds"), "{advice:?}");
    start_driver(&rig.head).await?;
    check(&rig, KEEP, "true", &[("request(num_cpus=7)", "room for 7 of cpus=1")]).await
}

on!(a_node_that_holds_anything_refuses_to_leave: ray = Ray);
/// A node that runs no task may still hold an actor, an object or a placement group, which would be
/// lost with it. Ray must refuse to drain it until it holds nothing.
async fn a_node_that_holds_anything_refuses_to_leave(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    start_driver(&rig.head).await?;
    let mut node = join_node(&rig, "cpu").await?;
    node[0].joined = true;
    let holdings = [
        "(a := Actor.options(num_cpus=0, label_selector={'disk': 'ssd'}).remote(), ray.get(a.ping.remote()))",
        "ray.wait([large.remote()], fetch_local=False)",
        "[g := group([{'CPU': 1}]), g.wait(60)]",
    ];
    for holding in holdings {
        rig.head.run(&KEEP.replace("OPTIONS", holding)).await?;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let errors = rig.scheduler.apply(Verb::Remove, &node).await;
        assert_eq!(errors.into_values().collect::<Vec<_>>(), [VerbError::Refused], "{holding}");
    }

    // While it drains, it still counts towards the size that a program has requested.
    rig.head
        .run(
            &KEEP.replace("OPTIONS", "[g := group([{'CPU': 1}]), g.wait(60), request(num_cpus=6)]"),
        )
        .await?;
    for (is_draining, left) in [(false, 6), (true, 2)] {
        node[0].is_draining = is_draining;
        let is_left = async || {
            (rig.scheduler.observe(&node).await.ok()?.floor.first()?.count == left).then_some(())
        };
        wait_for("the requested room", 60, is_left).await?;
    }

    rig.head.run(&KEEP.replace("OPTIONS", "")).await?;
    let has_departed = async || {
        rig.scheduler.apply(Verb::Remove, &node).await;
        let view = rig.scheduler.observe(&node).await.ok()?;
        (view.hosts.is_empty() && view.departed.contains(&node[0].id)).then_some(())
    };
    wait_for("the drain", 120, has_departed).await?;

    // The node's service must not fail after the drain. systemd would start it again, and Ray would
    // give work to a machine that is about to be terminated.
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    let disk = rig.disk(&node[0].id);
    assert!(disk.join("etc/systemd/system/headcount-node.service").exists());
    // There is no such file while `ray start` is still running.
    let status = std::fs::read_to_string(disk.join("var/log/headcount-node.service.status"));
    assert_eq!(status.as_deref().unwrap_or("0\n"), "0\n");
    // If `ray start` does exit, the boot script tells a drain from a crash by this word in Ray's
    // log.
    rig.head
        .run(&format!(
            "grep -q AUTOSCALER_DRAIN {}/var/spool/ray/session_2*/logs/raylet*.out",
            disk.display()
        ))
        .await?;
    Ok(())
}

on!(a_node_and_the_agent_outlive_a_restart_of_the_head: ray = Ray);
/// A restarted Ray head has forgotten its nodes. The machine must join again and run the next job,
/// with no second launch.
async fn a_node_and_the_agent_outlive_a_restart_of_the_head(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1, idle_timeout: 10m}").await?;
    for round in 1..=2 {
        cluster.head.submit(Job::new("echo >>finished")).await?;
        cluster.until_lines("finished", round).await?;
        if round == 1 {
            // Ray starts work on a node before the agent has seen it. If the head went away in that
            // moment, the node's exit would count as a failed boot.
            cluster.until_ready(1).await?;
            cluster.head.run("stop_scheduler; start_scheduler").await?;
        }
    }
    assert_eq!(cluster.launched(), 1);
    cluster.headcount(&["stop"]).await?;
    cluster.until_empty().await
}
