//! Checks which of a real scheduler's waiting jobs count as demand, and what shape the adapter
//! reads from their options. A job that more nodes wouldn't help must be reported as blocked
//! instead.

use std::fs;

use anyhow::Result;
use headcount_core::{
    model::HostState,
    ports::{Member, PoolShapes, Scheduler, Verb},
};
use headcount_local_cloud::{Kind, Rig, checkout, wait_for};

use crate::{
    on,
    support::{check, demand, join_node},
    transcript::{self, END_SECTION},
};

const POOLS: &str = "cpu: {max_nodes: 4, features: [fast]}
                     gpu: {max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}";

/// Options of `sbatch`, each with the demand that it should give.
const SBATCH_CASES: &[(&str, &str)] = &[
    ("", "1 of cpus=1 memory_mib=1000 in batch"),
    ("-c 4 --mem=6G", "1 of cpus=4 memory_mib=6144 in batch"),
    ("-c 2 --mem-per-cpu=1G", "1 of cpus=2 memory_mib=2048 in batch"),
    ("--mem=0", "1 of cpus=1 exclusive in batch"),
    ("--exclusive", "1 of cpus=1 memory_mib=1000 exclusive in batch"),
    ("--exclusive=user", "1 of cpus=1 memory_mib=1000 in batch"),
    ("--oversubscribe", "1 of cpus=1 memory_mib=1000 in batch"),
    ("-N 3", "1 of 3 × cpus=1 memory_mib=1000 in batch Distinct"),
    ("-N 2 --ntasks-per-node=4 --mem=1G", "1 of 2 × cpus=4 memory_mib=1024 in batch Distinct"),
    ("-n 12", "1 of 12 × cpus=1 memory_mib=1000 in batch Compact"),
    ("--gres=gpu:1", "1 of cpus=1 memory_mib=1000 gpus=1 in batch"),
    ("--gpus=t4:1", "1 of cpus=1 memory_mib=1000 gpus=1 gpus:t4=1 in batch"),
    ("-n 4 --gpus=1", "1 of cpus=4 memory_mib=4000 gpus=1 in batch"),
    ("--gpus=1 --cpus-per-gpu=2", "1 of cpus=2 memory_mib=2000 gpus=1 in batch"),
    ("--gres=gpu:1 --mem-per-gpu=8G", "1 of cpus=1 memory_mib=8192 gpus=1 in batch"),
    ("-n 2 --gpus-per-task=1", "1 of 2 × cpus=1 memory_mib=1000 gpus=1 in batch Compact"),
    ("-n 4 --ntasks-per-node=2", "1 of 2 × cpus=2 memory_mib=2000 in batch Distinct"),
    ("-n 8 --overcommit", "1 of cpus=1 memory_mib=1000 in batch"),
    ("--mincpus=4 --mem=1G", "1 of cpus=4 memory_mib=1024 in batch"),
    ("--tmp=1G", "1 of cpus=1 memory_mib=1000 in batch"),
    ("-C 'fast|gpu'", "1 of cpus=1 memory_mib=1000 with fast|gpu in batch"),
    ("-a 3,5-11:2", "5 of cpus=1 memory_mib=1000 in batch"),
    ("-a 1-190%2", "2 of cpus=1 memory_mib=1000 in batch; 188 blocked: its array's limit"),
    ("-a 1-100 -L solver", "2 of cpus=1 memory_mib=1000 in batch; 98 blocked: licences"),
    ("-H", "1 blocked: JobHeldUser"),
    ("--begin=tomorrow", "1 blocked: BeginTime"),
    (
        "-d afterok:$(sbatch -H --parsable --wrap true)",
        "1 blocked: Dependency; 1 blocked: JobHeldUser",
    ),
];
/// The title of the transcript's last section, which has a GPU node of ours and a workstation.
const WITH_NODES: &str = "with two nodes";

on!(sbatch_options_become_shapes: slurm = Slurm, old_slurm = OldSlurm);
async fn sbatch_options_become_shapes(kind: Kind) -> Result<()> {
    let mut rig = Rig::start(kind, POOLS).await?;
    rig.scheduler = transcript::recorder(&rig.head)?;
    let cancel = format!("{END_SECTION}; scancel -u root");
    check(&rig, "sbatch -o /dev/null OPTIONS --wrap true", &cancel, SBATCH_CASES).await?;

    // A GPU job runs on a GPU node, and is told which GPU it has.
    let node = join_node(&rig, "gpu").await?;
    rig.head.run("sbatch -W -o out --gres=gpu:1 --wrap 'echo $CUDA_VISIBLE_DEVICES'").await?;
    assert_eq!(rig.head.lines("out"), ["0"]);

    // The admin adds a workstation. Its free room counts, but even an eviction must leave it alone.
    rig.head
        .run("setsid slurmd -Z -N desk --conf 'CPUs=2 RealMemory=1000 Feature=cpu' >/dev/null 2>&1")
        .await?;
    let is_listed =
        async || rig.scheduler.observe(&node).await.ok().filter(|view| view.other_hosts.len() == 1);
    wait_for("the user's host", 60, is_listed).await?;
    assert!(rig.scheduler.apply(Verb::Evict, &[Member::stray("desk".into())]).await.is_empty());
    // `sbatch -W` returns before Slurm has cleaned up after the job.
    let is_idle = async || {
        let view = rig.scheduler.observe(&node).await.ok()?;
        (!view.hosts.get(&node[0].id)?.busy).then_some(())
    };
    wait_for("the GPU node to be idle", 120, is_idle).await?;
    check_nodes_and_settings(&*rig.scheduler, &rig.pools).await?;

    rig.head.run(END_SECTION).await?;
    let titles = SBATCH_CASES.iter().map(|(options, _)| *options).chain([WITH_NODES]);
    let recorded = transcript::from_log(&rig.head, titles)?;
    check_transcript(&recorded).await?;
    if let Some(file) = std::env::var_os("HEADCOUNT_RECORD") {
        fs::write(file, recorded)?;
    }
    Ok(())
}

/// Checks what the adapter makes of Slurm at the end of the test above.
async fn check_nodes_and_settings(slurm: &dyn Scheduler, pools: &[PoolShapes]) -> Result<()> {
    let view = slurm.observe(&[]).await?;
    assert_eq!(view.other_hosts[0].free.to_string(), "cpus=2 memory_mib=1000");
    let [host] = view.hosts.values().collect::<Vec<_>>()[..] else { panic!("{view:?}") };
    assert_eq!(host.free.to_string(), "cpus=4 memory_mib=15564 gpus=1 gpus:t4=1");
    assert_eq!((host.state, host.healthy, host.busy), (HostState::Open, true, false));
    assert_eq!(slurm.describe_head(pools).await?.settings, []);
    Ok(())
}

/// Holds a transcript of the test above to the same expectations.
async fn check_transcript(recorded: &str) -> Result<()> {
    let scratch = tempfile::NamedTempFile::new()?;
    for (options, expected) in SBATCH_CASES {
        let slurm = transcript::replay(recorded, options, scratch.path())?;
        assert_eq!(demand(&slurm.observe(&[]).await?), *expected, "sbatch {options}");
    }
    check_nodes_and_settings(&*transcript::replay(recorded, WITH_NODES, scratch.path())?, &[]).await
}

#[tokio::test]
async fn the_newest_slurms_recorded_outputs_become_the_same_shapes() -> Result<()> {
    check_transcript(&fs::read_to_string(checkout().join("tests/samples/newest-slurm.txt"))?).await
}
