//! A boot that fails leaves its evidence, and no secret.
//!
//! Munge's key is random. If it starts with `/` or `+`, the spaces and punctuation before it are
//! hidden with it, so these tests print it straight after a letter.

use anyhow::Result;
use headcount_core::model::State;
use headcount_local_cloud::{Cluster, Job, Kind};

use crate::on;

on!(a_failed_boot_tells_its_last_lines_and_no_secret: slurm = Slurm);
/// A set-up command prints its secrets and fails. `status` must show its last lines with them
/// hidden, and the pool must recover once the file is fixed. The variables have names that a script
/// might want for itself, and the spaces and quotes check that the boot script escapes its settings.
async fn a_failed_boot_tells_its_last_lines_and_no_secret(kind: Kind) -> Result<()> {
    let pool = |command: &str| {
        format!(
            "cpu: {{max_nodes: 1, min_nodes: 1, setup_commands: ['{command}'], \
             mounts: [{{source: none, path: /run/scratch space, type: tmpfs}}], \
             secrets: {{MUNGE_KEY: 'ssm:/headcount/local/munge', STEP: 'secretsmanager:headcount/local/word'}}, \
             env: {{LOG: it's, STATE: /proc/none, REGION: mars, AWS_REGION: mars, PATH: /opt/none, PYTHONHOME: /opt/none}}}}"
        )
    };
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1}").await?;
    let create = ["secretsmanager", "create-secret", "--name", "headcount/local/word"];
    cluster.cloud.aws.aws(&[&create[..], &["--secret-string", "hun'ter2"]].concat()).await?;
    cluster.apply(&pool("echo $LOG $REGION$MUNGE_KEY; set -x; true $STEP; exit 3")).await?;
    let status = async || cluster.headcount(&["status"]).await.unwrap_or_default();
    cluster.until("the failure", async || status().await.contains("has failed to boot")).await?;
    let status = status().await;
    assert!(status.contains("it's mars[secret]") && !status.contains("ter2"), "{status}");
    assert!(status.contains("true '[secret]'"), "{status}");
    assert!(status.contains("setup_commands #1 failed with status 3"), "{status}");

    cluster.apply(&pool("mountpoint /run/scratch\\ space")).await?;
    cluster.head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 1).await
}

on!(a_boot_that_cannot_report_leaves_its_evidence_on_the_console: slurm = Slurm);
/// One node can neither fetch its secret nor say so, and another hangs. What they wrote to their
/// consoles must be there to read once the machines are gone.
async fn a_boot_that_cannot_report_leaves_its_evidence_on_the_console(kind: Kind) -> Result<()> {
    let pools = |timeout: &str| {
        let pool = format!("max_nodes: 1, min_nodes: 1, boot_timeout: {timeout}");
        format!(
            "cpu: {{{pool}, env: {{AWS_ENDPOINT_URL: nowhere}}}}
             gpu: {{{pool}, setup_commands: [echo stuck with$MUNGE_KEY; sleep 1d]}}"
        )
    };
    let cluster = Cluster::start(kind, &pools("1h")).await?;
    let mut failed = vec![];
    for evidence in ["fetching the secret MUNGE_KEY failed with status 1", "stuck with[secret]"] {
        let find = || {
            let ec2 = cluster.cloud.ec2.state();
            let mut instances = ec2.region.instances.values();
            instances.find(|it| it.console.contains(evidence)).map(|it| it.id.clone())
        };
        cluster.until(evidence, async || find().is_some()).await?;
        failed.extend(find().map(|node| (node, evidence)));
    }

    cluster.apply(&pools("5s")).await?;
    for (node, evidence) in failed {
        cluster.until("its end", async || cluster.in_state(State::Gone).contains(&node)).await?;
        // If `scale` was too slow to read the console, `reconcile` does.
        let is_kept = async || {
            _ = cluster.invoke("reconcile").await;
            cluster.headcount(&["logs", node.as_str()]).await.is_ok_and(|it| it.contains(evidence))
        };
        cluster.until(&format!("`logs` to show {evidence}"), is_kept).await?;
    }
    Ok(())
}
