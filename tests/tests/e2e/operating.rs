//! The operator's commands that need a deployed stack, such as `doctor`, `why` and `retire`.

use anyhow::Result;
use headcount_local_cloud::{Cluster, Job, Kind};

use crate::{on, policy};

on!(doctor_names_each_fix_and_then_finds_all_well: command = Command);
/// A new account has a wrong image id, a quota too low for its pool, and no role for spot
/// instances. `doctor` must find all three without launching anything.
async fn doctor_names_each_fix_and_then_finds_all_well(kind: Kind) -> Result<()> {
    let good = "cpu: {max_nodes: 4, capacity_type: [spot, on-demand]}";
    let cluster =
        Cluster::start(kind, &format!("{good}\nbad: {{max_nodes: 1, aws: {{image: ami-0bad}}}}"))
            .await?;
    cluster.faults(|faults| faults.on_demand_quota = Some(2));
    let output = cluster.cloud.aws.command("headcount").arg("doctor").output().await?;
    let said = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(3), "{said}");
    let lines = [
        "FAIL  pool bad: machines",
        "FAIL  pool cpu: quota",
        "FAIL  pool cpu: spot role",
        "create-service-linked-role",
        "ok    pool cpu: dry-run launch",
    ];
    assert!(lines.iter().all(|line| said.contains(line)), "{said}");

    cluster.faults(|faults| faults.on_demand_quota = None);
    cluster
        .cloud
        .aws
        .aws(&[
            "iam",
            "create-role",
            "--role-name",
            "AWSServiceRoleForEC2Spot",
            "--assume-role-policy-document",
            "{}",
        ])
        .await?;
    cluster.apply(good).await?;
    cluster.invoke("reconcile").await?;
    assert!(!cluster.headcount(&["doctor"]).await?.contains("FAIL"));
    assert_eq!(cluster.launched(), 0);
    policy::check_calls(&cluster, &["CreateFleet"]);
    Ok(())
}

on!(an_agent_that_only_observes_says_what_it_would_do: command = Command);
/// An admin tries headcount out with `--observe-only`, installs the agent for real, and then
/// follows one node with `why`, `plan`, `retire` and `history`.
async fn an_agent_that_only_observes_says_what_it_would_do(kind: Kind) -> Result<()> {
    let mut cluster = Cluster::start(kind, "cpu: {max_nodes: 4}").await?;
    cluster.invoke("scale").await?;
    cluster.kill_agent();
    cluster.head.submit(Job { nodes: 2, ..Job::new("echo >>finished") }).await?;
    let said = cluster
        .head
        .run("timeout 5 headcount agent --observe-only --allow-command 2>&1 || true")
        .await?;
    assert!(said.contains("launch 2 nodes in cpu"), "{said}");
    // If it had published what it saw, this pass would launch them.
    cluster.invoke("scale").await?;
    assert_eq!(cluster.launched(), 0);

    let unit = cluster
        .head
        .run("headcount agent install --allow-command --unit-dir . >/dev/null; cat *.service")
        .await?;
    assert!(
        unit.contains(
            r#"headcount" "agent" "--cluster" "local" "--region" "us-east-1" "--allow-command""#
        ),
        "{unit}"
    );

    cluster.start_agent()?;
    cluster.until_lines("finished", 1).await?;
    let id = cluster.json("nodes").await?[0]["instance_id"].as_str().unwrap().to_owned();
    let says = async |command: &[&str], text| {
        cluster.headcount(command).await.is_ok_and(|it| it.contains(text))
    };
    cluster
        .until("a ready node", async || says(&["why", &id], "is ready, at $0.17 an hour").await)
        .await?;
    cluster.until("a settled plan", async || says(&["plan"], "Nothing to do.").await).await?;
    cluster.headcount(&["retire", &id]).await?;
    cluster.until("the retired node to go", async || says(&["history", &id], "gone").await).await
}
