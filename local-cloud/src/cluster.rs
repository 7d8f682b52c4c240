//! A whole cluster on the local cloud: the stack, a head, a cluster file and a running agent. A
//! test gives it a scheduler and pools, and can then act as a user, as an operator or as a failing
//! cloud.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result};
use headcount_core::{
    model::{End, State},
    units::NodeId,
};
use headcount_sim::region::Faults;
use headcount_store::DynamoStore;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{CLUSTER, Head, Kind, LocalCloud, Principal, event, output, process::Daemon, wait_for};

/// How long [`Cluster::until`] waits. It must stay under `CLOUD_LAG`, or a test could pass by merely
/// sitting that out.
const PATIENCE_SECONDS: u64 = 240;

/// A running cluster in a temporary folder. Dropping it ends all of it and deletes the folder.
pub struct Cluster {
    agent: Option<Daemon>,
    /// The scheduler's head, for submitting jobs and listing hosts.
    pub head: Arc<Head>,
    /// The clouds, for looking at their instances and calls.
    pub cloud: LocalCloud,
    /// The cluster's table, for reading items directly.
    pub store: DynamoStore,
    folder: TempDir,
}

impl Cluster {
    /// Deploys the stack, applies `pools` and starts the agent. It returns once jobs can be
    /// submitted. [`Head::cluster_file`] says what `pools` looks like.
    pub async fn start(kind: Kind, pools: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("headcount-").tempdir()?;
        let cloud = LocalCloud::start(folder.path(), Some(kind)).await?;
        let head = cloud.head.clone().context("there is no head")?;
        let store = DynamoStore::new(
            &cloud.aws.sdk_config(),
            &CLUSTER.parse().map_err(anyhow::Error::msg)?,
        );
        let mut cluster = Self { agent: None, head, cloud, store, folder };
        cluster.apply(pools).await?;
        cluster.start_agent()?;

        // Until the agent has made its placeholders, the scheduler may reject jobs.
        let is_ready = async || cluster.head.is_prepared().await.then_some(());
        wait_for("the agent to prepare the scheduler", 120, is_ready)
            .await
            .with_context(|| cluster.agent_log())?;
        Ok(cluster)
    }

    /// The temporary folder that holds the cluster's files and logs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Applies the head's cluster file with these pools, and returns what `headcount` printed.
    pub async fn apply(&self, pools: &str) -> Result<String> {
        self.apply_file(&self.head.cluster_file(pools)).await
    }

    /// Applies a whole cluster file, and returns what `headcount` printed.
    pub async fn apply_file(&self, text: &str) -> Result<String> {
        let file = self.folder().join("cluster.yaml");
        fs::write(&file, text)?;
        self.headcount(&["apply", "--yes", &file.to_string_lossy()]).await
    }

    /// Starts the agent on the head.
    pub fn start_agent(&mut self) -> Result<()> {
        let mut agent = self.head.command("headcount");
        agent
            .args(["agent", "--allow-command", "--lock-file"])
            .arg(self.folder().join("agent.lock"));
        self.agent = Some(Daemon::spawn(&mut agent, &self.folder().join("agent.log"))?);
        Ok(())
    }

    /// Kills the agent with no warning, as a crash would.
    pub fn kill_agent(&mut self) {
        self.agent = None;
    }

    /// Kills the agent, and waits until the commands that it started have ended too, so that the
    /// next agent finds the lock free. The agent may not have lived to make the lock's file.
    pub async fn end_agent(&mut self) -> Result<()> {
        self.kill_agent();
        let lock = self.folder().join("agent.lock");
        self.head.run(&format!("flock '{}' true", lock.display())).await.map(drop)
    }

    /// Returns all that the agent has logged, over all its runs.
    pub fn agent_log(&self) -> String {
        fs::read_to_string(self.folder().join("agent.log")).unwrap_or_default()
    }

    /// Runs the `headcount` command, as an operator away from the head, and returns its output.
    pub async fn headcount(&self, arguments: &[&str]) -> Result<String> {
        let mut command = self.cloud.aws.command("headcount");
        self.cloud.aws.run_as(Principal::Operator, &mut command);
        output(command.args(arguments)).await
    }

    /// Runs `headcount COMMAND --json`, and parses its output.
    pub async fn json(&self, command: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.headcount(&[command, "--json"]).await?)?)
    }

    /// Runs one pass of a Lambda function, so that a test needn't wait a minute for its schedule.
    pub async fn invoke(&self, function: &str) -> Result<()> {
        let name = format!("headcount-{CLUSTER}-{function}");
        let reply = self
            .cloud
            .aws
            .aws(&["lambda", "invoke", "--function-name", &name, "--payload", "{}", "/dev/null"])
            .await?;
        anyhow::ensure!(reply["FunctionError"].is_null(), "{function} failed");
        Ok(())
    }

    /// The URL of one of the stack's SQS queues, given the end of its name, such as `events`.
    pub fn queue_url(&self, suffix: &str) -> String {
        self.cloud.aws.queue_url(suffix)
    }

    /// Changes the ways in which EC2 misbehaves.
    pub fn faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.cloud.ec2.state().region.faults);
    }

    /// Returns how many EC2 instances there have ever been.
    pub fn launched(&self) -> u64 {
        self.cloud.ec2.state().region.launched
    }

    /// Returns the EC2 instances that are truly in `state`, whatever headcount believes.
    pub fn in_state(&self, state: State) -> Vec<NodeId> {
        let ec2 = self.cloud.ec2.state();
        ec2.region
            .instances
            .values()
            .filter(|it| it.state() == state)
            .map(|it| it.id.clone())
            .collect()
    }

    /// Terminates EC2 instances behind headcount's back, as someone at the AWS console would.
    pub fn terminate(&self, ids: &[NodeId]) {
        let result = self.cloud.ec2.state().region.end(End::Terminate, ids, jiff::Timestamp::now());
        result.expect("they exist");
    }

    /// Sends EC2's warning that it takes this spot machine back in two minutes, and returns the time
    /// that the warning bears.
    pub async fn warn_of_reclaim(&self, id: &NodeId) -> Result<jiff::Timestamp> {
        let detail = json!({"instance-id": id, "instance-action": "terminate"});
        let warning = event("EC2 Spot Instance Interruption Warning", &detail);
        self.send_event(&warning.to_string()).await?;
        Ok(warning["time"].as_str().context("it has no time")?.parse()?)
    }

    /// Returns the one instance that is running.
    pub fn only_node(&self) -> NodeId {
        let [node] = self.in_state(State::Running).try_into().expect("one instance runs");
        node
    }

    /// Waits until what `headcount` prints for these arguments has this text in it, and returns all
    /// that it printed.
    pub async fn until_says(&self, arguments: &[&str], text: &str) -> Result<String> {
        let mut said = String::new();
        let says = async || {
            said = self.headcount(arguments).await.unwrap_or_else(|error| error.to_string());
            said.contains(text)
        };
        let result = self.until(&format!("`{text}`"), says).await;
        result.with_context(|| said.clone()).map(|()| said)
    }

    /// Puts a message on the events queue, where EventBridge would deliver it.
    pub async fn send_event(&self, body: &str) -> Result<()> {
        let sqs = aws_sdk_sqs::Client::new(&self.cloud.aws.sdk_config());
        sqs.send_message().queue_url(self.queue_url("events")).message_body(body).send().await?;
        Ok(())
    }

    /// Waits until a file in the work folder has at least this many lines.
    pub async fn until_lines(&self, file: &str, lines: usize) -> Result<()> {
        self.until(&format!("{lines} lines in {file}"), async || {
            self.head.lines(file).len() >= lines
        })
        .await
    }

    /// Waits until exactly this many nodes are open to jobs.
    pub async fn until_ready(&self, count: usize) -> Result<()> {
        let are_ready = async || self.with_status("ready").await == count;
        self.until(&format!("{count} ready nodes"), are_ready).await
    }

    /// Returns how many nodes `headcount nodes` shows with this status.
    pub async fn with_status(&self, status: &str) -> usize {
        let nodes = self.json("nodes").await.unwrap_or_default();
        nodes.as_array().into_iter().flatten().filter(|node| node["status"] == status).count()
    }

    /// Returns how many EC2 instances are neither terminated nor being terminated.
    pub fn instances(&self) -> usize {
        self.cloud
            .ec2
            .state()
            .region
            .instances
            .values()
            .filter(|it| it.state() < State::Terminating)
            .count()
    }

    /// Waits until `holds` is true. If it gives up, the error has the agent's log, the cluster's
    /// status and history, and the boot logs of a few machines, since the folder won't outlive the
    /// test.
    pub async fn until(&self, what: &str, mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
        let Err(error) =
            wait_for(what, PATIENCE_SECONDS, async || holds().await.then_some(())).await
        else {
            return Ok(());
        };
        let mut evidence = vec![self.agent_log()];
        for command in ["status", "nodes", "history"] {
            evidence
                .push(self.headcount(&[command]).await.unwrap_or_else(|error| error.to_string()));
        }
        let disks = fs::read_dir(self.folder().join("instances")).into_iter().flatten().flatten();
        for disk in disks.filter(|disk| !disk.path().is_symlink()).take(3) {
            for log in ["console", "var/log/headcount-boot.log", "upper/var/log/headcount-boot.log"]
            {
                evidence.extend(fs::read_to_string(disk.path().join(log)));
            }
        }
        Err(error.context(evidence.join("\n")))
    }

    /// Waits until EC2 has no instance and the scheduler has no host. It fails if any cloud is left
    /// with a disk, a network card or an address.
    pub async fn until_empty(&self) -> Result<()> {
        self.until("the fleet to return to zero", async || {
            self.instances() == 0 && self.head.hosts().await.is_ok_and(|hosts| hosts.is_empty())
        })
        .await?;
        let leftovers = self.cloud.leftovers();
        anyhow::ensure!(leftovers.is_empty(), "machines have left {leftovers:?} behind");
        Ok(())
    }
}
