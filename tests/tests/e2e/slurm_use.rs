//! Slurm as its users and admins use it: which requests it takes at zero nodes, and what is bought
//! for them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use headcount_core::{model::JobState, units::join};
use headcount_local_cloud::{Cluster, Kind, Rig, wait_for};

use crate::{on, support::join_node};

const POOLS: &str = "cpu: {max_nodes: 8}
                     gpu: {max_nodes: 4, aws: {instance_types: [g4dn.xlarge]}}";
/// Defines `job OPTIONS…` and `others_job OPTIONS…`, which submit as root and as another user.
const SUBMIT: &str = r#"
    job() { sbatch -Q -o /dev/null --wrap 'sleep 600' "$@"; }
    others_job() { (cd /; setpriv --reuid=nobody --regid=nogroup --clear-groups sbatch -Q -o /dev/null --wrap true "$@"); }"#;

/// Runs each script, and waits until the planner would buy what is expected on an empty cluster.
/// The jobs that get nothing are listed after that. The jobs are then cancelled.
async fn check_purchases(rig: &Rig, cases: &[(&str, &str)]) -> Result<()> {
    for (script, expected) in cases {
        rig.head.run(&format!("{SUBMIT}\n{script}")).await?;
        let mut seen = String::new();
        let settles = wait_for(expected, 30, async || {
            let view = rig.scheduler.observe(&[]).await.ok()?;
            let mut bought = BTreeMap::<_, u32>::new();
            for launch in rig.launches_for(&view) {
                *bought.entry(launch.pool.clone()).or_default() += launch.count();
            }
            let bought = bought.iter().map(|(pool, count)| format!("{count} {pool}"));
            let blocked = view.blocked.iter().map(|(why, count)| format!("{count} blocked: {why}"));
            seen = join(bought.chain(blocked), "; ");
            (seen == *expected).then_some(())
        });
        settles.await.with_context(|| format!("`{script}` gave `{seen}`"))?;
        let cancel = r#"scancel -p batch; while [ -n "$(squeue -h)" ]; do sleep 0.2; done"#;
        rig.head.run(cancel).await?;
    }
    Ok(())
}

on!(the_right_machines_are_bought: slurm = Slurm, old_slurm = OldSlurm);
async fn the_right_machines_are_bought(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    let maintenance = "scontrol create reservation=work users=root starttime=now+1hour duration=60 flags=maint nodes=ALL";
    let cases = [
        ("job -n 4 --gpus=1", "1 gpu"),
        ("job --gpus=2", "2 gpu"),
        // The components of a heterogeneous job get a node each, or else none at all.
        ("job -n 1 : -n 1", "2 cpu"),
        ("job -c 4 : --gpus=1", "1 cpu; 1 gpu"),
        ("job -N 5 -C cpu : -N 4 -C cpu", ""),
        ("job --exclusive=user -a 1-4", "1 cpu"),
        ("job --exclusive=user; others_job --exclusive=user", "2 cpu"),
        ("job --exclusive=user; others_job", "2 cpu"),
        // A node that tells of its two cores gives each job a whole one.
        ("job --threads-per-core=2 -C cpu -a 1-4", "2 cpu"),
        ("job --mem=7G", "1 cpu"),
        (
            &format!("{maintenance}; job -t 2:00:00"),
            "1 blocked: it would run into the reservation work",
        ),
        ("job -t 5", "1 cpu"),
    ];
    check_purchases(&rig, &cases).await?;

    // No machine has all the memory that is advertised for it.
    let refusal = rig.head.run("sbatch -C cpu --mem=8G --wrap true").await.unwrap_err();
    assert!(refusal.to_string().contains("is not available"), "{refusal}");
    Ok(())
}

on!(limits_are_not_overshot: slurm = Slurm, old_slurm = OldSlurm);
async fn limits_are_not_overshot(kind: Kind) -> Result<()> {
    let limits = "start_accounting
        sacctmgr -i add qos jobs MaxJobsPerUser=2
        sacctmgr -i add qos cpus GrpTRES=cpu=12
        sacctmgr -i add qos each MaxTRESPerJob=cpu=2
        sacctmgr -i modify user root set qos=normal,jobs,cpus,each defaultqos=normal
        sacctmgr -i modify account faculty set GrpTRES=cpu=16
        configure";
    let rig = Rig::start_after(kind, POOLS, limits).await?;
    let cases = [
        ("job -c 4 -a 1-8 -q jobs", "2 cpu; 6 blocked: the MaxJobsPU of QOS jobs"),
        ("job -c 4 -a 1-8 -q cpus", "3 cpu; 5 blocked: the GrpTRES of QOS cpus"),
        ("job -c 4 -q each", "1 blocked: the MaxTRESPJ of QOS each"),
        ("job -c 4 -a 1-3; job -c 4 -a 1-3", "4 cpu; 2 blocked: the GrpTRES of account faculty"),
    ];
    check_purchases(&rig, &cases).await?;

    // A running job has used some of the limit up.
    join_node(&rig, "cpu").await?;
    let after_one = r#"job -c 4 -q jobs; until [ -n "$(squeue -h -t running)" ]; do sleep 0.2; done
        job -c 4 -a 1-3 -q jobs"#;
    check_purchases(&rig, &[(after_one, "1 cpu; 2 blocked: the MaxJobsPU of QOS jobs")]).await
}

on!(a_model_of_gpu_is_known_after_a_reconfigure: slurm = Slurm, old_slurm = OldSlurm);
async fn a_model_of_gpu_is_known_after_a_reconfigure(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    let reconfigure = "job --gres=gpu:t4:1; scontrol reconfigure; sleep 3";
    rig.head.run(&format!("{SUBMIT}\n{reconfigure}")).await?;
    // The agent does this once a minute.
    rig.scheduler.prepare(&rig.pools).await?;
    check_purchases(&rig, &[("job --gres=gpu:t4:1", "2 gpu")]).await
}

on!(a_waiting_job_has_slurms_own_reason: slurm = Slurm, old_slurm = OldSlurm);
async fn a_waiting_job_has_slurms_own_reason(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    rig.head.run("sbatch --wrap true").await?;
    let is_explained = async || {
        let part = rig.scheduler.look_up_job("1", &[]).await.ok()?.pop()?;
        let reason = rig.head.run("squeue -h -o %r").await.ok()?;
        let waits = matches!(part.state, JobState::Waiting { .. });
        (waits && reason.trim() != "None" && part.explanation? == reason.trim()).then_some(())
    };
    wait_for("Slurm's reason", 60, is_explained).await
}

on!(jobs_may_ask_for_cores_threads_and_scratch: slurm = Slurm, old_slurm = OldSlurm);
/// Some of the jobs need nodes that tell of their topology, and the pool is too small to have both
/// kinds of node for them at once.
async fn jobs_may_ask_for_cores_threads_and_scratch(kind: Kind) -> Result<()> {
    let pools = "cpu: {max_nodes: 2, aws: {instance_types: [c5.2xlarge]}}";
    let cluster = Cluster::start(kind, pools).await?;
    let submit = async |request: &str| {
        cluster.head.run(&format!("sbatch -o /dev/null {request} --wrap 'echo >>finished'")).await
    };
    submit("--tmp=1G").await?;
    cluster.until_lines("finished", 1).await?;
    let requests = [
        "--tmp=1G",
        "--threads-per-core=1",
        "--hint=nomultithread -n 4",
        "--cores-per-socket=4",
        "--sockets-per-node=1 --cores-per-socket=4 --threads-per-core=1 -N 2 --ntasks-per-node=4",
        "--ntasks-per-socket=4 -n 4",
        "--threads-per-core=2",
    ];
    for request in requests {
        submit(request).await?;
    }
    cluster.until_lines("finished", 1 + requests.len()).await
}
