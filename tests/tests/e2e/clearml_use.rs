//! ClearML as teams use it: workers that die, tasks that are aborted or misplaced, queues that are
//! named loosely, and a worker for each GPU.

use anyhow::Result;
use headcount_core::{
    ports::{Member, Verb},
    units::NodeId,
};
use headcount_local_cloud::{ClearMlServer, Cluster, Job, Kind, Rig};
use serde_json::{Value, json};

use crate::{on, support::demand};

/// It leaves its worker's process group, as the processes of `torchrun` do.
const LONG_JOB: &str = "setsid -w sh -c 'echo $$ >>started; until [ -e go ]; do sleep 0.2; done'";

fn call(server: &ClearMlServer, endpoint: &str, body: &Value) -> Value {
    server.records().call(endpoint, body).unwrap()
}

fn only_task(cluster: &Cluster) -> Value {
    let tasks: Vec<_> = cluster.head.clearml.records().tasks.values().cloned().collect();
    <[_; 1]>::try_from(tasks).map(|[task]| task).expect("there is one task")
}

on!(a_task_whose_worker_dies_is_requeued_up_to_the_limit: clearml = ClearMl);
/// First only the worker is killed, and the machine lives. Then the machine shuts down as one of an
/// earlier release does, with the worker left to report its task as aborted.
async fn a_task_whose_worker_dies_is_requeued_up_to_the_limit(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1, max_requeues: 2}").await?;
    cluster.head.submit(Job::new(LONG_JOB)).await?;
    cluster.until_lines("started", 1).await?;
    let node = cluster.only_node();
    cluster.cloud.run_on(&node, "kill -KILL $(cat /run/headcount/group-)").await?;
    cluster.until_lines("started", 2).await?;
    cluster
        .until_says(&["history"], &format!("its worker on {node} died; this is requeue 1 of 2"))
        .await?;
    let first_run = &cluster.head.lines("started")[0];
    cluster.cloud.run_on(&node, &format!("! grep -qs started /proc/{first_run}/cmdline")).await?;

    cluster.cloud.run_on(&node, "rm /run/headcount/group-").await?;
    cluster.cloud.shut_down(&node).await?;
    cluster
        .until("the worker's last word", async || only_task(&cluster)["status"] != "in_progress")
        .await?;
    cluster.terminate(&[node]);
    cluster.until_lines("started", 3).await?;
    cluster.until_says(&["history"], "shut down; this is requeue 2 of 2").await?;

    cluster.terminate(&[cluster.only_node()]);
    let id = only_task(&cluster)["id"].as_str().unwrap().to_owned();
    cluster.until_says(&["why", &id], "max_requeues allows only 2 requeues").await?;
    assert_eq!((&only_task(&cluster)["status"], cluster.launched()), (&json!("failed"), 2));
    Ok(())
}

/// Plays a worker of this node that has taken the task, up to the start of its code.
fn start_on(server: &ClearMlServer, node: &NodeId, task: &str) {
    let worker = format!("headcount-local:cpu:t:{node}");
    let queue = server.records().tasks[task]["execution"]["queue"].clone();
    call(server, "queues.get_next_task", &json!({"queue": queue}));
    call(server, "workers.status_report", &json!({"worker": worker, "task": task}));
    let message = format!("Changed by clearml-agent {worker}");
    call(server, "tasks.started", &json!({"task": task, "status_message": message}));
}

on!(an_eviction_reruns_no_aborted_task_and_is_held_up_by_no_queue: clearml = ClearMl);
async fn an_eviction_reruns_no_aborted_task_and_is_held_up_by_no_queue(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 3}").await?;
    let server = &rig.head.clearml;
    let nodes =
        ["i-1", "i-2"].map(|id| Member { pool: Some("cpu".into()), ..Member::stray(id.into()) });
    assert!(rig.scheduler.apply(Verb::Open, &nodes).await.is_empty());
    let shown = call(server, "queues.get_all", &json!({"only_fields": ["name"]}));
    assert_eq!(shown["queues"].as_array().unwrap().len(), 1, "the gates are not hidden: {shown}");

    let aborted = server.submit("batch", "job".as_ref());
    start_on(server, &nodes[0].id, &aborted);
    call(server, "tasks.stop", &json!({"task": aborted}));
    let running = server.submit("headcount-local-gate-i-2", "job".as_ref());
    start_on(server, &nodes[1].id, &running);
    let waiting = server.submit("headcount-local-gate-i-2", "job".as_ref());

    // Neither two evictions at once nor a repeat of those may queue a task once more.
    for _ in 0..2 {
        let evict = || rig.scheduler.apply(Verb::Evict, &nodes);
        tokio::join!(evict(), evict());
    }
    assert!(rig.scheduler.apply(Verb::Evict, &nodes).await.is_empty());
    let view = rig.scheduler.observe(&nodes).await?;
    assert!(view.hosts.is_empty(), "{view:?}");
    assert_eq!(view.jobs.iter().map(|job| &job.id).collect::<Vec<_>>(), [&running, &waiting]);
    assert_eq!(server.records().tasks[&aborted]["status"], "stopped");
    assert_eq!(server.records().enqueued.values().collect::<Vec<_>>(), [&1, &2, &2]);
    Ok(())
}

on!(a_queue_is_found_by_its_id_or_in_any_case: clearml = ClearMl);
async fn a_queue_is_found_by_its_id_or_in_any_case(kind: Kind) -> Result<()> {
    let mut rig = Rig::start(kind, "cpu: {max_nodes: 1}").await?;
    let server = &rig.head.clearml;
    let id = call(server, "queues.create", &json!({"name": "Vision"}))["id"]
        .as_str()
        .unwrap()
        .to_owned();
    server.submit("Vision", "job".as_ref());
    for name in [&id, "vISION"] {
        rig.pools[0].queues = vec![name.to_owned()];
        rig.scheduler.note_pools(&rig.pools);
        rig.scheduler.prepare(&rig.pools).await?;
        assert_eq!(
            demand(&rig.scheduler.observe(&[]).await?),
            format!("1 of cpus=1 exclusive in {name}")
        );
    }
    call(server, "queues.create", &json!({"name": "vision"}));
    rig.pools[0].queues.push("f".repeat(32));
    let error = rig.scheduler.prepare(&rig.pools).await.unwrap_err().0;
    assert!(
        error.contains("the queues Vision and vision apart") && error.contains("doesn't have"),
        "{error}"
    );
    let created: Vec<_> = rig.scheduler.take_events().into_iter().map(|it| it.subject).collect();
    assert_eq!((created, server.records().queues.len()), (vec!["batch".to_owned()], 3));
    Ok(())
}

on!(a_machine_runs_a_task_on_each_of_its_gpus: clearml = ClearMl);
/// The workers also get the pool's flags and configuration. One of them dies, which must not
/// disturb the others.
async fn a_machine_runs_a_task_on_each_of_its_gpus(kind: Kind) -> Result<()> {
    let conf = json!("agent.apply_environment: true\nenvironment { TEAM: ${NAME} }");
    let pool = format!(
        "gpu: {{max_nodes: 3, idle_timeout: 1s, gpus_per_worker: 1, resources: {{gpus: 8}}, env: {{NAME: otters}}, \
         clearml_conf: {conf}, worker_flags: [--child-report-tags, a b], aws: {{instance_types: [g4dn.12xlarge]}}}}"
    );
    let cluster = Cluster::start(kind, &pool).await?;
    let job = "echo $CUDA_VISIBLE_DEVICES $TEAM $CLEARML_WORKER_TAGS >>started; until [ -e go ]; do sleep 0.5; done; echo >>finished";
    cluster.head.submit(Job { tasks: 8, ..Job::new(job) }).await?;
    cluster.until_lines("started", 8).await?;
    let mut started = cluster.head.lines("started");
    started.sort();
    assert_eq!(started, (0..8).map(|gpu| format!("{gpu} otters 'a b'")).collect::<Vec<_>>());

    assert_eq!(cluster.launched(), 1);
    cluster.cloud.run_on(&cluster.only_node(), "kill -KILL $(cat /run/headcount/group-5)").await?;
    cluster.until_lines("started", 9).await?;
    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 8).await?;
    cluster.until_empty().await?;
    assert_eq!((cluster.head.lines("started").len(), cluster.launched()), (9, 1));
    Ok(())
}

on!(a_machine_with_too_few_gpus_for_one_worker_is_not_launched: clearml = ClearMl);
async fn a_machine_with_too_few_gpus_for_one_worker_is_not_launched(kind: Kind) -> Result<()> {
    let pool = "gpu: {max_nodes: 1, gpus_per_worker: 8, aws: {instance_types: [g4dn.12xlarge]}}";
    let cluster = Cluster::start(kind, pool).await?;
    cluster.head.submit(Job::new("true")).await?;
    cluster.until_says(&["status"], "it needs gpus=8, and the most is 4").await?;
    assert_eq!(cluster.launched(), 0);
    Ok(())
}
