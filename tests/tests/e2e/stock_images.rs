//! Nodes boot a stock Debian image, under the real systemd and cloud-init. It has no scheduler and
//! no AWS CLI.

use anyhow::Result;
use headcount_core::{model::State, units::NodeId};
use headcount_local_cloud::{Cluster, Image, Job, Kind, can_boot};
use serde_json::json;

use crate::on;

const UNIT: &str = "headcount-node";
const LOG: &str = "/var/log/headcount-boot.log";

/// Waits until a command succeeds on a node.
async fn until_on(cluster: &Cluster, node: &NodeId, script: &str) -> Result<()> {
    cluster.until(script, async || cluster.cloud.run_on(node, script).await.is_ok()).await
}

on!(a_stock_image_runs_a_job_and_its_unit_owns_the_daemon: slurm = Slurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, htcondor = HtCondor);
/// The node installs a daemon that suits the head. Ray's head has another patch of Python than the
/// image, and Grid Engine's shares no cell.
async fn a_stock_image_runs_a_job_and_its_unit_owns_the_daemon(kind: Kind) -> Result<()> {
    if !can_boot() {
        return Ok(());
    }
    // The variables keep Ray small, HTCondor off this computer's kernel, and ClearML's worker from downloading a task's packages. Slurm's
    // name things that a stock image lacks.
    let (image, daemon, env) = match kind {
        Kind::GridEngine => (Image::Debian12, "-x sge_execd", ""),
        Kind::HtCondor => (
            Image::Debian13,
            "-x condor_master",
            "_CONDOR_ENABLE_KERNEL_TUNING: 'false', _CONDOR_MOUNT_UNDER_SCRATCH: '', _CONDOR_RUNBENCHMARKS: 'false', \
             _CONDOR_BASE_CGROUP: '', _CONDOR_SOFT_UID_DOMAIN: 'true'",
        ),
        Kind::Ray => (
            Image::Debian12,
            "-x raylet",
            "RAY_memory_monitor_refresh_ms: '0', RAY_enable_worker_prestart: '0'",
        ),
        Kind::ClearMl => (
            Image::Debian12,
            "-f 'bin/clearml-agent daemo[n]'",
            "CLEARML_AGENT_SKIP_PYTHON_ENV_INSTALL: '1'",
        ),
        _ => (Image::Debian13, "-x slurmd", "TMPDIR: /none, SLURM_CONF: /none"),
    };
    let pool =
        format!("cpu: {{max_nodes: 1, idle_timeout: 1h, env: {{{env}}}, aws: {{image: {image}}}}}");
    let cluster = Cluster::start(kind, &pool).await?;
    cluster.head.submit(Job::new("cat /proc/1/comm >>first")).await?;
    cluster.until_lines("first", 1).await?;
    cluster.until_ready(1).await?;
    assert_eq!(cluster.head.lines("first"), ["systemd"]);
    let node = cluster.only_node();
    let on_node = async |script: &str| cluster.cloud.run_on(&node, script).await;
    assert!(on_node("command -v aws").await.is_err());
    on_node(&format!("systemctl show -p After {UNIT} | grep remote-fs.target")).await?;

    // Slurm's and Grid Engine's jobs outlast their daemon. The others' are its children.
    let jobs_last = kind.is_slurm() || kind == Kind::GridEngine;
    if jobs_last {
        let job = "echo >>started; until [ -e go ]; do sleep 0.2; done; echo >>finished";
        cluster.head.submit(Job::new(job)).await?;
        cluster.until_lines("started", 1).await?;
    }
    let old = on_node(&format!("pgrep -o {daemon}")).await?;
    on_node(&format!("systemctl restart {UNIT}; test ! -e /proc/{}", old.trim())).await?;
    until_on(&cluster, &node, &format!("[ $(pgrep -c {daemon}) = 1 ]")).await?;
    on_node(&format!("[ $(grep -c 'joining the scheduler' {LOG}) = 2 ]")).await?;

    on_node(&format!("systemctl stop {UNIT}; [ $(pgrep -c {daemon}) = 0 ]")).await?;
    on_node(&format!("[ $(systemctl is-active {UNIT}) = inactive ]; systemctl start {UNIT}"))
        .await?;
    cluster.head.run("touch go").await?;
    if kind == Kind::GridEngine {
        // qmaster takes minutes to send a job again if the daemon was down. The new daemon is up
        // once it has reported that the old job ended.
        let is_reported = async || cluster.head.run("qstat").await.is_ok_and(|it| it.is_empty());
        cluster.until("the job's end", is_reported).await?;
    }
    cluster.head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 1 + usize::from(jobs_last)).await?;
    assert_eq!((cluster.launched(), cluster.head.lines("started").len()), (1, jobs_last.into()));
    Ok(())
}

on!(an_image_made_from_a_node_joins_as_its_new_pool_and_again_after_a_stop: slurm = Slurm);
/// The image has the unit and the script of the pool `cpu`, which start before the new user data
/// runs. It must not set itself up or join as that pool.
///
/// The commands replace the key under a running munge, as those in release 0.1.0's example did.
async fn an_image_made_from_a_node_joins_as_its_new_pool_and_again_after_a_stop(
    kind: Kind,
) -> Result<()> {
    if !can_boot() {
        return Ok(());
    }
    let pool = |name: &str, image: Image, more: &str| {
        let setup = "setup_commands: [echo $HEADCOUNT_POOL >>/var/set-up, apt-get -qq update, \
                     apt-get -qq -y install munge, base64 -d <<<$MUNGE_KEY >/etc/munge/munge.key]";
        format!("{name}: {{max_nodes: 1, {more}, {setup}, aws: {{image: {image}}}}}")
    };
    let cluster = Cluster::start(kind, &pool("cpu", Image::Debian13, "min_nodes: 1")).await?;
    cluster.until_ready(1).await?;
    let original = cluster.only_node();
    cluster.cloud.run_on(&original, "cloud-init status --wait || true").await?;
    cluster.cloud.make_image(&original).await?;

    cluster.apply(&pool("gpu", Image::Copied, "idle_timeout: 1s, on_idle: stop")).await?;
    cluster.until_empty().await?;
    for boot in 1..=2 {
        let script = format!("echo $(cat /var/set-up) $(grep -c 'running slurmd' {LOG}) >>boots");
        cluster.head.submit(Job::new(&script)).await?;
        cluster.until_lines("boots", boot).await?;
        cluster.until("the stop", async || cluster.in_state(State::Stopped).len() == 1).await?;
    }
    assert_eq!(cluster.head.lines("boots"), ["cpu gpu 1", "cpu gpu 2"]);
    assert_eq!(cluster.launched(), 2);
    Ok(())
}

on!(an_image_from_the_printed_script_installs_nothing_as_it_boots: slurm = Slurm);
/// First the pool has an image whose Slurm is too old for the head, which `status` must say. Then a
/// machine runs `headcount image-script`, as Packer would have it do.
async fn an_image_from_the_printed_script_installs_nothing_as_it_boots(kind: Kind) -> Result<()> {
    if !can_boot() {
        return Ok(());
    }
    let pool = |image: Image| format!("cpu: {{max_nodes: 1, aws: {{image: {image}}}}}");
    let cluster = Cluster::start(kind, &pool(Image::Debian12)).await?;
    let script = async || cluster.headcount(&["image-script"]).await.unwrap_or_default();
    cluster.until("the version", async || script().await.contains("SCHEDULER_VERSION=2")).await?;
    cluster.head.submit(Job::new(&format!("grep -c installing {LOG} >>installs"))).await?;
    let status = async || cluster.headcount(&["status"]).await.unwrap_or_default();
    let refusal = "no slurmd that this image offers works with it (22.05";
    cluster.until("the refusal", async || status().await.contains(refusal)).await?;

    let user_data = format!("{}\ntouch /run/built", script().await);
    let builder = cluster.cloud.launch(Image::Debian13, "NodeRole", &user_data)?;
    until_on(&cluster, &builder, "test -e /run/built -a -e /run/cloud-init/result.json").await?;
    cluster.cloud.make_image(&builder).await?;
    cluster.apply(&pool(Image::Copied)).await?;
    cluster.until_lines("installs", 1).await?;
    assert_eq!(cluster.head.lines("installs"), ["0"]);
    Ok(())
}

on!(run_as_gives_commands_and_tasks_a_login_shell_and_a_shutdown_loses_no_task: ray = Ray, clearml = ClearMl);
/// Debian's `~/.bashrc` stops at its first lines unless the shell is interactive, and conda adds its
/// function at the end. The real systemd then shuts the machine down under the task.
async fn run_as_gives_commands_and_tasks_a_login_shell_and_a_shutdown_loses_no_task(
    kind: Kind,
) -> Result<()> {
    if !can_boot() {
        return Ok(());
    }
    let setup = json!([
        "echo 'conda() { export CONDA_DEFAULT_ENV=$2; }' >>~/.bashrc",
        "conda activate first; echo \"conda activate after-$CONDA_DEFAULT_ENV\" >>~/.bashrc",
        "echo done >/dev/stderr; exit 0",
    ]);
    let env = "RAY_memory_monitor_refresh_ms: '0', RAY_enable_worker_prestart: '0', \
               CLEARML_AGENT_SKIP_PYTHON_ENV_INSTALL: '1', NOTE: 'a $b'";
    let image = Image::Debian12;
    // Ray would take the head's folder, which only root may make.
    let flags = if kind == Kind::Ray { "--temp-dir=/tmp/ray" } else { "--order-fairness" };
    let pool = format!(
        "cpu: {{max_nodes: 2, run_as: debian, worker_flags: [{flags}], setup_commands: {setup}, env: {{{env}}}, aws: {{image: {image}}}}}"
    );
    let cluster = Cluster::start(kind, &pool).await?;
    let job = "echo $(id -un) ~ $CONDA_DEFAULT_ENV \"$NOTE\" >>started; until [ -e go ]; do sleep 0.2; done; echo >>finished";
    cluster.head.submit(Job::new(job)).await?;
    cluster.head.run("chmod -R a+rwX .").await?;
    cluster.until_lines("started", 1).await?;
    assert_eq!(cluster.head.lines("started"), ["debian /home/debian after-first a $b"]);

    cluster.until_ready(1).await?;
    let node = cluster.only_node();
    cluster.cloud.shut_down(&node).await?;
    cluster.terminate(&[node]);
    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 1).await?;
    assert_eq!(cluster.head.lines("started").len(), 2);
    Ok(())
}
