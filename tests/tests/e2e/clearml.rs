//! ClearML's real worker, `clearml-agent`, against our stand-in for its server. The first test
//! checks the stand-in itself.

use anyhow::Result;
use headcount_core::model::State;
use headcount_local_cloud::{ClearMlServer, Cluster, Job, Kind, Rig, wait_for};
use serde_json::{Value, json};

use crate::{on, support::join_node};

/// Asserts that our reply has the form of the recorded one. A field that both have must be of the
/// same type, and a recorded field that our adapter reads must be in ours.
fn assert_alike(ours: &Value, real: &Value, place: &str) {
    match (ours, real) {
        (Value::Object(ours), Value::Object(real)) => {
            for (key, real) in real.iter().filter(|(key, _)| ours.contains_key(*key)) {
                assert_alike(&ours[key], real, &format!("{place}.{key}"));
            }
            let read = [
                "token",
                "id",
                "queues",
                "workers",
                "tasks",
                "entries",
                "entry",
                "task",
                "status",
                "status_message",
                "last_worker",
                "last_worker_report",
                "execution",
            ];
            // Under `fields` the server echoes what a call changed, and the adapter doesn't read
            // that.
            for key in read.into_iter().filter(|key| {
                real.contains_key(*key) && place.split('.').next_back() != Some("fields")
            }) {
                assert!(ours.contains_key(key), "{place} lacks {key}");
            }
        }
        (Value::Array(ours), Value::Array(real)) => {
            if let Some(real) = real.first() {
                assert_alike(&ours[0], real, place);
            }
        }
        _ => assert_eq!(std::mem::discriminant(ours), std::mem::discriminant(real), "{place}"),
    }
}

/// Takes a task through its life. Each step is named for a reply in `samples/clearml.json`, or else
/// for an endpoint that is called only to move things on.
#[test]
fn the_stand_in_answers_as_the_recorded_server_did() {
    let recorded: Value = serde_json::from_str(include_str!("../../samples/clearml.json")).unwrap();
    let server = ClearMlServer::default();
    server.submit("aws", "job".as_ref());
    let records = &mut *server.records();
    let [queue, task] =
        [&records.queues, &records.tasks].map(|all| all.keys().next().unwrap().clone());
    let both = json!({"task": task, "queue": queue});
    let steps = [
        ("login", json!({})),
        ("runtime_properties", json!({})),
        ("queue_create", json!({"name": "gate"})),
        ("queues_get_all", json!({"name": "^aws$"})),
        ("enqueue_twice", both.clone()),
        ("get_next_task", both.clone()),
        ("get_next_task_empty", both.clone()),
        ("tasks.started", both.clone()),
        ("workers.status_report", json!({"worker": "w", "task": task, "queues": [queue]})),
        ("workers_busy", json!({})),
        ("task_lost", json!({"id": [task]})),
        ("enqueue_in_progress", both.clone()),
        ("tasks_stopped", both.clone()),
        ("requeue", both.clone()),
        ("workers.status_report", json!({"worker": "w"})),
        ("workers_idle", json!({})),
        ("unregister", json!({"worker": "other"})),
        ("queue_delete", json!({"queue": format!("{:032x}", 3)})),
    ];
    for (name, body) in steps {
        let real = &recorded[name];
        match records.call(real["endpoint"].as_str().unwrap_or(name), &body) {
            Ok(_) if real.is_null() => {}
            Ok(data) => {
                assert_eq!(real["http"], 200, "{name}");
                assert_alike(&data, &real["data"], name);
            }
            Err((http, subcode)) => {
                assert_eq!(
                    json!([http, subcode]),
                    json!([real["http"], real["subcode"]]),
                    "{name}"
                );
            }
        }
    }

    // A silent worker lingers for as long as the real server says.
    let timeout =
        recorded["workers_idle"]["data"]["workers"][0]["register_timeout"].as_i64().unwrap();
    for (silent_for, listed) in [(timeout - 5, 1), (timeout + 1, 0)] {
        let then = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(silent_for);
        records.workers.get_mut("w").unwrap()["last_activity_time"] = json!(then);
        assert_eq!(
            records.call("workers.get_all", &json!({})).unwrap()["workers"]
                .as_array()
                .unwrap()
                .len(),
            listed
        );
    }
}

on!(a_lingering_worker_holds_up_no_launch_and_its_task_is_requeued_once: clearml = ClearMl);
/// ClearML lists a dead worker for ten minutes. If that counted as capacity, the next task would
/// wait as long. Nor does ClearML put a dead worker's task back in its queue.
async fn a_lingering_worker_holds_up_no_launch_and_its_task_is_requeued_once(
    kind: Kind,
) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1, idle_timeout: 10m}").await?;
    let server = &cluster.head.clearml;
    server.records().keeps_dead_workers = true;
    let by_hand = json!({"worker": "laptop:0", "queues": []});
    server.records().call("workers.register", &by_hand).unwrap();

    // The first machine dies idle, and the second in the middle of a task.
    cluster.head.submit(Job::new("echo >>started")).await?;
    let is_idle = async || {
        cluster.head.lines("started").len() == 1
            && cluster.json("nodes").await.is_ok_and(|it| it[0]["busy"] == false)
    };
    cluster.until("an idle worker", is_idle).await?;
    cluster.terminate(&cluster.in_state(State::Running));
    cluster
        .head
        .submit(Job::new("echo >>started; until [ -e go ]; do sleep 0.2; done; echo >>finished"))
        .await?;
    cluster.until_lines("started", 2).await?;
    cluster.terminate(&cluster.in_state(State::Running));
    cluster.until_lines("started", 3).await?;
    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 1).await?;

    let workers = server.workers();
    assert_eq!(
        (workers.len(), cluster.launched()),
        (4, 3),
        "the dead are still listed: {workers:?}"
    );
    assert!(workers[0].starts_with("headcount-local:cpu:c5.xlarge:i-"));
    assert_eq!(server.records().enqueued.values().collect::<Vec<_>>(), [&1, &2]);
    Ok(())
}

on!(a_task_popped_by_a_worker_that_then_died_is_queued_again: clearml = ClearMl);
/// A worker takes a task from its queue, marks it started, and only then reports that it has it.
/// One task here is lost after the first step and one after the second, so neither names the
/// worker.
async fn a_task_popped_by_a_worker_that_then_died_is_queued_again(kind: Kind) -> Result<()> {
    // The machine never starts its worker, so the test can play that.
    let pool = "cpu: {max_nodes: 1, setup_commands: [sleep 600]}";
    let cluster = Cluster::start(kind, pool).await?;
    cluster.head.submit(Job { tasks: 2, ..Job::new("true") }).await?;
    cluster.until_says(&["nodes"], "booting").await?;
    let server = &cluster.head.clearml;
    {
        let records = &mut *server.records();
        let batch = records.queues.values().find(|it| it["name"] == "batch").unwrap();
        let queue = json!({"queue": batch["id"]});
        records.call("queues.get_next_task", &queue).unwrap();
        let task = &records.call("queues.get_next_task", &queue).unwrap()["entry"]["task"];
        records
            .call("tasks.started", &json!({"task": task, "status_message": "pulled by agent"}))
            .unwrap();
    }
    cluster.terminate(&[cluster.only_node()]);
    let counts = || server.records().enqueued.values().copied().collect::<Vec<_>>();
    cluster.until("both to be queued again", async || counts() == [2, 2]).await?;
    cluster.until_says(&["history"], "a machine died just after taking it").await.map(drop)
}

on!(docker_mode_runs_the_task_in_the_pools_image: clearml = ClearMl);
/// A pool that sets `CLEARML_DOCKER_IMAGE` has its workers run each task in a container.
async fn docker_mode_runs_the_task_in_the_pools_image(kind: Kind) -> Result<()> {
    // No Docker engine runs here, so a script in its place notes what the real worker asks of it.
    let docker = r"printf '#!/bin/sh\necho Docker version 28.2.2\necho $* >>/var/log/docker\n' >/run/docker; chmod +x /run/docker";
    let env = json!({"CLEARML_DOCKER_IMAGE": "example/image:1"});
    let commands = json!([docker, "mkdir /run/bin; mv /run/docker /run/bin/"]);
    let rig =
        Rig::start(kind, &format!("cpu: {{max_nodes: 1, env: {env}, setup_commands: {commands}}}"))
            .await?;
    let [node] = join_node(&rig, "cpu").await?;
    rig.head.submit(Job::new("true")).await?;
    let has_run = async || {
        let log = std::fs::read_to_string(rig.disk(&node.id).join("var/log/docker")).ok()?;
        log.lines()
            .any(|line| line.starts_with("run ") && line.contains(" example/image:1 "))
            .then_some(())
    };
    wait_for("docker run", 120, has_run).await
}
