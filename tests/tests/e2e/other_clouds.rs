//! Pools on GCP and Azure, served by the real functions through our endpoints for those clouds.

use anyhow::Result;
use headcount_core::timing::CLOUD_LAG;
use headcount_local_cloud::{Cluster, Job, Kind};
use serde_json::json;

use crate::on;

on!(a_queue_that_is_sold_out_on_aws_is_served_from_gcp: command = Command);
/// Three pools serve one queue. The first choice is sold out, and Azure refuses the second, so the
/// jobs must run on GCP, in a subnet that another project shares.
async fn a_queue_that_is_sold_out_on_aws_is_served_from_gcp(kind: Kind) -> Result<()> {
    const SHARED_SUBNET: &str = "projects/host/regions/us-central1/subnetworks/shared";
    let pools = format!(
        "first: {{max_nodes: 2, priority: 3}}
         denied: {{max_nodes: 2, priority: 2, azure: {{}}}}
         overflow: {{max_nodes: 2, idle_timeout: 1s, gcp: {{subnets: [{SHARED_SUBNET}], accelerator: {{count: 0}}}}}}"
    );
    let cluster = Cluster::start(kind, &pools).await?;
    cluster.faults(|faults| faults.sold_out = vec!["c5.xlarge".into()]);
    cluster.cloud.azure.state().denies_all = true;
    cluster.head.submit(Job { tasks: 2, nodes: 1, ..Job::new("echo >>finished") }).await?;
    cluster.until_lines("finished", 2).await?;

    let gcp = &cluster.cloud.gcp;
    let launch = gcp
        .state()
        .exchanges
        .iter()
        .find(|call| call.path.ends_with("/bulkInsert"))
        .unwrap()
        .clone();
    let insert = &launch.request["instanceProperties"];
    assert_eq!(insert["networkInterfaces"], json!([{"subnetwork": SHARED_SUBNET}]));
    assert!(insert.get("guestAccelerators").is_none() && insert.get("scheduling").is_none());
    assert!(cluster.headcount(&["status"]).await?.contains("permission denied"));

    let refusal =
        cluster.apply("cpu: {max_nodes: 1, gcp: {accelerator: {type: nvidia-tesla-t4}}}").await;
    assert!(refusal.unwrap_err().to_string().contains("the e2 family, which takes no accelerator"));
    cluster.until("the machines to go", async || gcp.state().vms.is_empty()).await?;
    gcp.check_exchanges()
}

on!(fifty_slow_deletes_go_out_at_once_and_block_nothing: command = Command);
/// Azure can take minutes to delete a VM, which looks as if it were running meanwhile. Such VMs
/// must not count against the cap, hold up a new job, or be deleted twice.
async fn fifty_slow_deletes_go_out_at_once_and_block_nothing(kind: Kind) -> Result<()> {
    let pool = |least| {
        format!("cpu: {{max_nodes: 50, min_nodes: {least}, idle_timeout: 0s, azure: {{}}}}")
    };
    let cluster = Cluster::start(kind, &pool(50)).await?;
    let azure = &cluster.cloud.azure;
    cluster.until("fifty nodes", async || cluster.with_status("ready").await == 50).await?;

    azure.state().region.faults.terminate_seconds = 600.0;
    cluster.apply(&pool(0)).await?;
    cluster.until("the deletes", async || cluster.with_status("terminating").await == 50).await?;
    azure.state().region.faults.terminate_seconds = 1.0;
    cluster.head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 1).await?;
    cluster.until("the new node to go", async || azure.state().vms.len() == 50).await?;

    // After this long, a delete that seemed to have had no effect would be sent again, and no VM is
    // too new to be listed.
    tokio::time::sleep(CLOUD_LAG.into()).await;
    cluster.invoke("reconcile").await?;
    cluster.invoke("scale").await?;
    assert_eq!(cluster.with_status("terminating").await, 50);
    assert_eq!(azure.state().exchanges.iter().filter(|call| call.method == "DELETE").count(), 51);

    azure.state().region.advance(jiff::Timestamp::now() + jiff::SignedDuration::from_mins(10));
    cluster.invoke("reconcile").await?;
    assert_eq!(cluster.json("nodes").await?, json!([]));
    azure.check_exchanges()
}

on!(a_failed_allocation_is_cleaned_up_and_is_no_failed_boot: command = Command);
/// Azure accepts a VM that it has no capacity for, and then leaves it in a failed state. That must
/// be deleted, and taken for a shortage of that size and not for a broken image.
async fn a_failed_allocation_is_cleaned_up_and_is_no_failed_boot(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(
        kind,
        "cpu: {max_nodes: 1, azure: {instance_types: [Standard_D4s_v5, Standard_D8s_v5]}}",
    )
    .await?;
    cluster.cloud.azure.state().region.faults.sold_out = vec!["Standard_D4s_v5".into()];
    cluster.head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 1).await?;
    assert_eq!(cluster.cloud.azure.state().vms.len(), 1);
    let status = cluster.headcount(&["status"]).await?;
    assert!(
        status.contains("Standard_D4s_v5 is sold out in eastus") && !status.contains("to boot"),
        "{status}"
    );
    Ok(())
}

on!(a_node_reports_its_failed_boot_and_its_spot_warning_with_no_aws_key: slurm = Slurm);
/// Slurm nodes on both clouds first fail to boot, long before `boot_timeout`. Once that is mended,
/// each is warned that it will be taken back. A report that lacks the machine's id must do nothing.
async fn a_node_reports_its_failed_boot_and_its_spot_warning_with_no_aws_key(
    kind: Kind,
) -> Result<()> {
    let pools = |command: &str| {
        let pool = format!(
            "max_nodes: 1, min_nodes: 1, capacity_type: spot, boot_timeout: 1h, setup_commands: [{command}]"
        );
        format!(
            "cpu: {{{pool}, secrets: {{MUNGE_KEY: 'gcp:my-project/munge'}}, gcp: {{}}}}
             gpu: {{{pool}, secrets: {{MUNGE_KEY: 'keyvault:vault/munge'}}, azure: {{zones: [1]}}}}"
        )
    };
    let cluster = Cluster::start(kind, &pools("echo out of order; false")).await?;
    for pool in ["cpu", "gpu"] {
        let status =
            cluster.until_says(&["status"], &format!("pool {pool} has failed to boot")).await?;
        assert!(status.contains("out of order"), "{status}");
    }
    cluster.apply(&pools("'true'")).await?;
    cluster.until_ready(2).await?;

    let nodes = cluster.json("nodes").await?;
    let ready = nodes.as_array().unwrap().iter().filter(|node| node["status"] == "ready");
    for (node, cloud) in ready.zip([&cluster.cloud.gcp, &cluster.cloud.azure]) {
        let name = node["instance_id"].as_str().unwrap();
        let forge = "source <(head -n -1 /etc/headcount/boot); identify; unique_id() { echo 1; }; tell preempted";
        let forge = format!(
            "export GCE_METADATA_HOST=127.0.0.1:169 AZURE_METADATA_ENDPOINT=http://127.0.0.1:169; {forge}"
        );
        let refusal = cluster.cloud.run_on(&name.into(), &forge).await.unwrap_err().to_string();
        assert!(refusal.contains("403"), "{refusal}");
        assert!(cluster.headcount(&["why", name]).await?.contains("is ready"));

        cloud.state().vms.get_mut(name).unwrap().is_preempted = true;
        cluster
            .until_says(&["history", name], "the cloud is taking this spot machine back")
            .await?;
    }
    Ok(())
}

on!(a_multi_node_job_on_azure_gets_all_its_nodes_or_none: command = Command);
/// Azure makes VMs one by one, and the quota has room for only two of the three.
async fn a_multi_node_job_on_azure_gets_all_its_nodes_or_none(kind: Kind) -> Result<()> {
    let cluster =
        Cluster::start(kind, "cpu: {max_nodes: 9, idle_timeout: 1h, azure: {zones: [1, 2]}}")
            .await?;
    let azure = &cluster.cloud.azure;
    azure.state().region.faults.boot_seconds = 15.0;
    azure.state().region.faults.on_demand_quota = Some(2);
    cluster.head.submit(Job { nodes: 3, ..Job::new("echo >>finished") }).await?;
    let status = cluster.until_says(&["status"], "for a whole multi-node job").await?;
    assert!(status.contains("Total Regional Cores quota"), "{status}");
    cluster.until("the two to go", async || azure.state().vms.is_empty()).await?;
    assert!(!cluster.headcount(&["status"]).await?.contains("failed to boot"));
    assert_eq!(azure.state().region.launched, 2);
    Ok(())
}

on!(a_start_without_capacity_falls_back_at_once: command = Command);
/// Each cloud accepts the start of a stopped machine, and only then finds that it has no capacity.
async fn a_start_without_capacity_falls_back_at_once(kind: Kind) -> Result<()> {
    let pool = "max_nodes: 1, on_idle: stop, idle_timeout: 1s";
    let pools = format!(
        "first: {{{pool}, priority: 2, gcp: {{}}}}
         second: {{{pool}, priority: 1, azure: {{}}}}
         last: {{max_nodes: 2}}"
    );
    let cluster = Cluster::start(kind, &pools).await?;
    let jobs = || Job { tasks: 2, nodes: 1, ..Job::new("sleep 10; echo >>finished") };
    cluster.head.submit(jobs()).await?;
    cluster.until_lines("finished", 2).await?;
    let stopped = async || {
        cluster.invoke("reconcile").await.is_ok()
            && cluster
                .json("nodes")
                .await
                .is_ok_and(|it| it.to_string().matches(r#""status":"stopped""#).count() == 2)
    };
    cluster.until("two stopped nodes", stopped).await?;

    for cloud in [&cluster.cloud.gcp, &cluster.cloud.azure] {
        cloud.state().region.faults.sold_out =
            vec!["e2-standard-4".into(), "Standard_D4s_v5".into()];
    }
    cluster.head.submit(jobs()).await?;
    // The wait gives up sooner than the five minutes after which a start is taken to have failed.
    cluster.until("machines on AWS", async || cluster.launched() == 2).await?;
    let status = cluster.headcount(&["status"]).await?;
    for words in
        ["would not start: ZONE_RESOURCE_POOL_EXHAUSTED", "would not start: AllocationFailed"]
    {
        assert!(status.contains(words) && !status.contains("failed to boot"), "{status}");
    }
    Ok(())
}

on!(an_unknown_price_is_said_to_be_unknown: command = Command);
/// GCP's billing API is turned off, as it is in a new project.
async fn an_unknown_price_is_said_to_be_unknown(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1}").await?;
    let refusal = json!({"error": {"message": "Cloud Billing API has not been used in project 1"}});
    cluster.cloud.gcp.state().refusals = vec![("/services/", (403, refusal))];
    cluster.apply("cpu: {max_nodes: 1, min_nodes: 1, gcp: {}}").await?;
    let status = cluster.until_says(&["status"], "unknown an hour, unknown this month").await?;
    assert!(
        status.contains("has not been used in project 1") && !status.contains("$0.00"),
        "{status}"
    );
    let json = cluster.json("status").await?;
    assert_eq!((&json["cost_per_hour"], &json["unpriced_nodes"]), (&json!(0.0), &json!(1)));
    Ok(())
}
