//! Ray as teams use it: its libraries, its `ray status`, its labels, and containers.

use std::path::Path;

use anyhow::Result;
use headcount_core::{
    model::Source,
    ports::View,
    units::{Duration, join},
};
use headcount_local_cloud::{Cluster, Job, Kind, Rig, checkout, output, tools, wait_for};
use serde_json::json;

use crate::{
    on,
    ray::{KEEP, start_driver},
    support::join_node,
};

/// Has the driver evaluate a Python expression, and returns its value as Python prints it.
async fn evaluate(cluster: &Cluster, expression: &str) -> Result<String> {
    // The driver evaluates only an expression that differs from the last.
    let unique = jiff::Timestamp::now();
    let printing = format!("print({expression}, file=open('value', 'w'), flush=True) # {unique}");
    cluster.head.run(&KEEP.replace("OPTIONS", &printing)).await?;
    Ok(cluster.head.lines("value").concat())
}

on!(only_a_spot_warning_tells_rays_libraries_that_a_node_is_going: ray = Ray);
/// Train ends its workers two minutes after it sees a drain, and Serve and Data move theirs. So a
/// retired node must show no drain while it has work. A real warning must show one, with its time.
async fn only_a_spot_warning_tells_rays_libraries_that_a_node_is_going(kind: Kind) -> Result<()> {
    const LIBRARIES: &str = "export LOCAL_RAY=ray-libraries";
    const DRAINS: &str = "list(ray._private.state.state.get_draining_nodes().values())";
    let pool = |revision| {
        format!(
            "cpu: {{max_nodes: 1, resources: {{cpus: 8}}, env: {{LOCAL_RAY: ray-libraries, REVISION: '{revision}'}}}}"
        )
    };
    let cluster = Cluster::start(kind, &pool(1)).await?;
    cluster.head.run(&format!("stop_scheduler; {LIBRARIES}; start_scheduler")).await?;
    start_driver(&cluster.head).await?;
    for (library, started) in ["train", "tune", "data", "serve"].into_iter().zip(1..) {
        let program = format!("ray python /run/machine/ray_libraries.py {library}");
        cluster
            .head
            .run(&format!("{LIBRARIES}; {program} >>/var/log/drivers.log 2>&1 </dev/null &"))
            .await?;
        cluster.until_lines("started", started).await?;
    }
    let node = cluster.only_node();
    cluster.apply(&pool(2)).await?;
    cluster.until_says(&["why", node.as_str()], "its pool's settings have changed").await?;
    cluster.headcount(&["retire", node.as_str()]).await?;
    cluster.until_says(&["why", node.as_str()], "retired by an operator; running jobs").await?;
    cluster.until_says(&["why", node.as_str()], "the actor RayTrainWorker").await?;
    assert_eq!(evaluate(&cluster, DRAINS).await?, "[]");

    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 4).await?;
    cluster.until_says(&["history"], "terminating").await?;
    assert_eq!(cluster.head.lines("started"), ["train", "tune", "data", "serve"]);

    cluster.head.submit(Job::new("echo >>started; until [ -e never ]; do sleep 0.2; done")).await?;
    cluster.until_lines("started", 5).await?;
    let deadline = cluster.warn_of_reclaim(&cluster.only_node()).await? + Duration::minutes(2);
    let expected = format!("[{}]", deadline.as_millisecond());
    let is_drained = async || evaluate(&cluster, DRAINS).await.is_ok_and(|it| it == expected);
    cluster.until("a drain with the cloud's deadline", is_drained).await
}

on!(ray_is_told_of_launches_of_infeasible_work_and_of_dead_machines: ray = Ray);
async fn ray_is_told_of_launches_of_infeasible_work_and_of_dead_machines(kind: Kind) -> Result<()> {
    let pool = "cpu: {max_nodes: 1, resources: {licence: 1}, setup_commands: ['until [ -e /run/go ]; do sleep 0.2; done']}";
    let cluster = Cluster::start(kind, pool).await?;
    let until_head_says = async |command: &str, text: &str| {
        let says = async || cluster.head.run(command).await.is_ok_and(|it| it.contains(text));
        cluster.until(&format!("`{text}` from {command}"), says).await
    };
    // With its health check off, only the agent can tell Ray that a machine is dead.
    let settings =
        "RAY_health_check_failure_threshold=1000000 RAY_enable_infeasible_task_early_exit=true";
    cluster.head.run(&format!("stop_scheduler; export {settings}; start_scheduler")).await?;
    start_driver(&cluster.head).await?;

    let misspelt = "[ref := run.options(resources={'license': 1}).remote(''), ray.wait([ref])]";
    cluster.head.run(&KEEP.replace("OPTIONS", misspelt)).await?;
    let advice = "none of its pools has the resource `license`, but there is `licence`";
    until_head_says("cat /var/log/drivers.log", advice).await?;
    cluster.head.run(&KEEP.replace("OPTIONS", "group([{'CPU': 1}, {'CPU': 99}])")).await?;
    until_head_says("cat /var/log/drivers.log", "can't launch a node for the placement group")
        .await?;
    cluster.until_says(&["status"], "it needs cpus=99, and the most is 4").await?;
    until_head_says("ray status", "1+ pending placement groups").await?;
    let selector = "run.options(label_selector={'ray.io/market-type': 'ondemand'}).remote('')";
    cluster.head.run(&KEEP.replace("OPTIONS", selector)).await?;
    cluster.until_says(&["status"], "correct the selector").await?;
    assert_eq!(cluster.launched(), 0);
    cluster.head.run(&KEEP.replace("OPTIONS", "")).await?;

    // A task that a new node could run must not be failed with the others.
    cluster.head.submit(Job::new("echo >>started; sleep 600")).await?;
    for run in 1..=2 {
        until_head_says("ray status", ": cpu, booting").await?;
        // The newer autoscaler's form of the same report.
        until_head_says("RAY_enable_autoscaler_v2=1 ray status", ": cpu, booting").await?;
        let node = cluster.only_node();
        cluster.cloud.run_on(&node, "touch /run/go").await?;
        cluster.until_lines("started", run).await?;
        until_head_says("ray status", "1.0/4.0 CPU").await?;
        if run == 2 {
            cluster.faults(|faults| faults.sold_out.push("c5.xlarge".into()));
        }
        cluster.terminate(&[node]);
    }
    until_head_says("ray status", "c5.xlarge is sold out").await?;
    until_head_says("RAY_enable_autoscaler_v2=1 ray status", "headcount: LaunchFailed").await
}

/// Describes what the planner would launch for the view, on one line.
fn launches(rig: &Rig, view: &View) -> String {
    let launches = rig.launches_for(view).into_iter().filter_map(|launch| match launch.source {
        Source::New { offers, count, .. } => Some(format!("{count} of {}", join(offers, " or "))),
        Source::Restart { .. } => None,
    });
    join(launches, "; ")
}

on!(machines_are_bought_by_their_labels_and_the_memory_that_ray_offers: ray = Ray);
async fn machines_are_bought_by_their_labels_and_the_memory_that_ray_offers(
    kind: Kind,
) -> Result<()> {
    let pools = "cpu: {max_nodes: 4, capacity_type: [spot, on-demand], aws: {instance_types: [c5.xlarge, m5.xlarge]}}
                 gpu: {max_nodes: 4, resources: {object_store_memory: 90000000}, worker_flags: [--node-name=a b], aws: {instance_types: [g4dn.xlarge, g5.xlarge], subnets: [subnet-0b2]}}";
    let rig = Rig::start(kind, pools).await?;
    start_driver(&rig.head).await?;
    let task = |options: &str| format!("run.options({options}).remote('')");
    let cases = [
        (
            task(
                "label_selector={'ray.io/market-type': 'on-demand', 'ray.io/availability-zone': 'us-east-1b'}",
            ),
            "1 of on-demand c5.xlarge in us-east-1b",
        ),
        (
            task("memory=7 * 2**30, label_selector={'ray.io/availability-zone': 'us-east-1a'}"),
            "1 of spot m5.xlarge in us-east-1a",
        ),
        (
            task("label_selector={'ray.io/accelerator-type': 'A10G'}"),
            "1 of on-demand g5.xlarge in us-east-1b",
        ),
        (
            "group([{'CPU': 1}, {'CPU': 1, 'GPU': 1}], 'PACK')".into(),
            "1 of on-demand g4dn.xlarge in us-east-1b",
        ),
        ("group([{'CPU': 1}, {'CPU': 1, 'GPU': 9}], 'SPREAD')".into(), ""),
    ];
    for (expression, expected) in cases {
        for (expression, jobs) in [("None", 0), (&expression, 1)] {
            rig.head.run(&KEEP.replace("OPTIONS", expression)).await?;
            let look =
                async || rig.scheduler.observe(&[]).await.ok().filter(|it| it.jobs.len() == jobs);
            let view = wait_for("the demand", 60, look).await?;
            assert_eq!(
                launches(&rig, &view),
                if jobs == 0 { "" } else { expected },
                "{expression}"
            );
        }
    }

    // The nodes are what was planned. This one has no real GPU, whose model Ray could have found.
    join_node(&rig, "cpu").await?;
    join_node(&rig, "gpu").await?;
    let facts = "print(*sorted(str([it['NodeName'] == 'a b', it['Resources']['memory'] / 2**20, \
                 it['Resources']['object_store_memory'], it['Resources'].get('accelerator_type:T4'), \
                 *map(it['Labels'].get, ['ray.io/market-type', 'ray.io/availability-zone', 'ray.io/accelerator-type'])]) \
                 for it in ray.nodes() if 'CPU' in it['Resources']), sep='\\n', file=open('facts', 'w'), flush=True)";
    rig.head.run(&KEEP.replace("OPTIONS", facts)).await?;
    let expected = [
        "[False, 5734.0, 100000000.0, None, 'spot', 'us-east-1a', None]",
        "[True, 15479.0, 90000000.0, 1.0, 'on-demand', 'us-east-1b', 'T4']",
    ];
    assert_eq!(rig.head.lines("facts"), expected);
    Ok(())
}

on!(a_pools_container_runs_its_tasks_and_is_set_up_only_once: ray = Ray);
/// The engine is Podman. Ray is on the container's path only through what the set-up has put in its
/// `~/.bashrc`, as in Ray's own images.
async fn a_pools_container_runs_its_tasks_and_is_set_up_only_once(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1}").await?;
    let mut python = tokio::process::Command::new(tools().join("ray/bin/python"));
    let prefix = output(python.args(["-c", "import sys; print(sys.base_prefix)"])).await?;
    let machine = checkout().join("local-cloud/machine");
    let mut shared = vec![Path::new("/usr").into(), prefix.trim().into(), tools(), machine.clone()];
    shared.dedup();
    let volumes = shared.iter().map(|path| format!("--volume={0}:{0}:ro", path.display()));
    let work = cluster.head.work.display();
    let options: Vec<_> = volumes
        .chain([format!("--volume={work}:{work}"), "--env".into(), "WHERE=in a box".into()])
        .collect();
    let container = json!({
        "image": "localhost/empty",
        "run_options": options,
        "setup_commands": [format!("echo 'PATH={}/bin:$PATH' >>~/.bashrc", machine.display()), "echo set-up >>/tmp/note"],
    });
    let setup = json!([format!("bash {}/podman.sh", machine.display())]);
    let pool = format!(
        "cpu: {{max_nodes: 1, env: {{NOTE: 'a $b'}}, container: {container}, setup_commands: {setup}}}"
    );
    cluster.apply(&pool).await?;
    let job = "test -e /run/.containerenv; echo $WHERE $(cat /tmp/note) \"$NOTE\" >>finished";
    cluster.head.submit(Job::new(job)).await?;
    cluster.until_lines("finished", 1).await?;
    cluster.until_ready(1).await?;

    // The unit starts again by itself once the container has died.
    let node = cluster.only_node();
    cluster.cloud.run_on(&node, "sed -i s/^RestartSec=.*/RestartSec=1/ /etc/systemd/system/*.service; podman kill headcount").await?;
    cluster.head.submit(Job::new(job)).await?;
    cluster.until_lines("finished", 2).await?;
    assert_eq!(cluster.head.lines("finished"), ["in a box set-up a $b"; 2]);
    cluster.headcount(&["stop"]).await?;
    cluster.until_empty().await?;
    assert_eq!(cluster.launched(), 1);
    Ok(())
}
