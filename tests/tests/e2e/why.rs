//! `headcount why`, asked through the real agent about jobs that run, wait or are held.

use anyhow::Result;
use headcount_core::{
    model::{Question, State},
    table::Table,
};
use headcount_local_cloud::{Cluster, Job, Kind};
use serde_json::json;

use crate::{
    on,
    ray::{KEEP, start_driver},
};

const POOLS: &str = "cpu: {max_nodes: 1, idle_timeout: 1s}";
/// The toy scheduler's jobs outlive their hosts, so this also ends when the test does.
const LONG: &str = r#"echo >>started; while [ ! -e go ] && [ -e "$0" ]; do sleep 0.2; done"#;
const CAPPED: &str = "pool cpu's max_nodes of 1 is reached";
const UNKNOWN: &str = "the scheduler lists no such job";

/// What `why` prints, be that an answer or an error.
async fn why(cluster: &Cluster, id: &str) -> String {
    cluster.headcount(&["why", "--", id]).await.unwrap_or_else(|error| error.to_string())
}

/// Asks until the answer has `text`, since the plan and Ray's records lag behind the jobs.
async fn until_says(cluster: &Cluster, id: &str, text: &str) -> Result<()> {
    cluster.until_says(&["why", "--", id], text).await.map(drop)
}

/// Starts a cluster whose only node is full with its first job. Returns the host's name too.
async fn full_cluster(kind: Kind) -> Result<(Cluster, String)> {
    let cluster = Cluster::start(kind, POOLS).await?;
    cluster.head.submit(Job { nodes: 1, ..Job::new(LONG) }).await?;
    cluster.until_lines("started", 1).await?;
    let host = match kind {
        Kind::GridEngine => cluster.head.hosts().await?.remove(0),
        _ => cluster.in_state(State::Running)[0].to_string(),
    };
    Ok((cluster, host))
}

on!(a_batch_job_is_found_wherever_it_stands: slurm = Slurm, grid_engine = GridEngine, command = Command, htcondor = HtCondor);
/// Job 1 runs, 2 to 13 wait, and 14 is held. The report names only ten of those that wait.
async fn a_batch_job_is_found_wherever_it_stands(kind: Kind) -> Result<()> {
    let (mut cluster, host) = full_cluster(kind).await?;
    let job = Job { nodes: 1, ..Job::new("true") };
    for id in 2..=14 {
        cluster.head.submit(Job { held: id == 14, ..job }).await?;
    }
    until_says(&cluster, "1", &format!("1 is running on {host}.")).await?;
    until_says(&cluster, "13", &format!("13 waits behind 11 jobs of its shape: {CAPPED}")).await?;
    until_says(&cluster, "14", "14 is held, and no new node would help: ").await?;
    for id in ["77", "2_77", "2.77", "--all", "*"] {
        let refusal = cluster.headcount(&["why", "--", id]).await.unwrap_err();
        assert!(refusal.to_string().contains(UNKNOWN), "{refusal}");
    }

    if kind != Kind::Command {
        cluster.head.submit(Job { tasks: 3, ..job }).await?;
        let task = |number: u32| match kind {
            Kind::Slurm => format!("15_{number}"),
            Kind::HtCondor => format!("15.{}", number - 1),
            _ => format!("15.{number}"),
        };
        until_says(&cluster, "15", "3 tasks of 15 wait behind 12 jobs").await?;
        until_says(&cluster, &task(3), &format!("{} waits behind 14 jobs", task(3))).await?;
        until_says(&cluster, &task(4), UNKNOWN).await?;
    }

    // An agent that is down looks the same as one that is too old to know of questions.
    cluster.kill_agent();
    let second = if kind == Kind::HtCondor { "2.0" } else { "2" };
    let (listed, unlisted) = tokio::join!(why(&cluster, second), why(&cluster, "13"));
    assert!(listed.starts_with(&format!("{second} waits: ")), "{listed}");
    assert!(listed.contains("This is from the agent's last report"), "{listed}");
    assert!(unlisted.contains("failed:") && unlisted.contains("did not answer"), "{unlisted}");
    assert!(Table(&cluster.store).all::<Question>().await?.is_empty(), "a question was left");
    Ok(())
}

on!(a_task_is_found_wherever_it_stands: clearml = ClearMl);
async fn a_task_is_found_wherever_it_stands(kind: Kind) -> Result<()> {
    let (cluster, host) = full_cluster(kind).await?;
    let server = &cluster.head.clearml;
    cluster.head.submit(Job { tasks: 12, ..Job::new("true") }).await?;
    server.submit("other", "job".as_ref());
    let ids: Vec<_> = server.records().tasks.keys().cloned().collect();
    until_says(&cluster, &ids[0], &format!("is running on {host}.")).await?;
    until_says(&cluster, &ids[12], &format!("waits behind 11 jobs of its shape: {CAPPED}")).await?;
    until_says(&cluster, &ids[13], "no pool serves its queue, other").await?;
    until_says(&cluster, &"f".repeat(32), UNKNOWN).await?;

    for queue in server.records().queues.values_mut() {
        queue["entries"] = json!([]);
    }
    cluster.head.run("touch go").await?;
    until_says(&cluster, &ids[0], "neither waits nor runs: its status is completed").await?;
    cluster.until_empty().await
}

on!(each_kind_of_rays_work_is_found: ray = Ray);
async fn each_kind_of_rays_work_is_found(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, POOLS).await?;
    start_driver(&cluster.head).await?;
    // What comes before `dependent` is placed on the only node, and leaves no room for the rest.
    let work = r#"[
        open('long', 'w').write('until [ -e go ]; do sleep 0.2; done'),
        ray.wait([done := large.remote()], fetch_local=False),
        placed := group([{'CPU': 1}]), placed.wait(200),
        alive := Actor.options(num_cpus=1).remote(), ray.get(alive.ping.remote()),
        running := run.options(num_cpus=2).remote(__import__('os').path.abspath('long')),
        dependent := run.remote(running),
        task := run.options(num_cpus=4).remote(''),
        actor := Actor.options(num_cpus=4).remote(),
        pending := group([{'CPU': 4}]),
        print(
            *[it.task_id().hex() for it in (done, running, dependent, task)],
            alive._actor_id.hex(), actor._actor_id.hex(), placed.id.hex(), pending.id.hex(),
            ray.get_runtime_context().get_job_id(),
            sep='\n', file=open('ids', 'w'), flush=True,
        ),
    ]"#;
    cluster.head.run(&KEEP.replace("OPTIONS", work).replace("timeout 60", "timeout 240")).await?;
    let running = format!("is running on {}.", cluster.in_state(State::Running)[0]);
    let waits = format!("waits: {CAPPED}");
    let answers = [
        "neither waits nor runs: finished",
        &running,
        "is held, and no new node would help: its arguments are not ready",
        &waits,
        &running,
        &waits,
        &running,
        &waits,
        &running,
    ];
    let ids = cluster.head.lines("ids");
    assert_eq!(ids.len(), answers.len());
    for (id, answer) in ids.iter().zip(answers) {
        until_says(&cluster, id, answer).await?;
    }

    // This is how `ray job submit` tells a program its id. This one has no tasks.
    let config = json!({"runtime_env": {}, "metadata": {"job_submission_id": "raysubmit_1"}});
    let idle = "drive keep idle >>/var/log/drivers.log 2>&1 </dev/null &";
    cluster.head.run(&format!(": >idle; RAY_JOB_CONFIG_JSON_ENV_VAR='{config}' {idle}")).await?;
    until_says(&cluster, "raysubmit_1", "raysubmit_1 is running on 10.77.0.1.").await?;
    until_says(&cluster, "raysubmit_2", UNKNOWN).await?;

    // Ray's head aborts on an id of the wrong length, and then nothing more would be answered.
    for length in [1, 7, 8, 32, 36, 48, 56] {
        until_says(&cluster, &"e".repeat(length), UNKNOWN).await?;
    }
    Ok(())
}
