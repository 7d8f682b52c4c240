//! Takes settings away from the real schedulers, and checks that each is named with a line that
//! mends it.

use anyhow::{Context, Result};
use headcount_core::{
    model::{Finding, Heartbeat},
    table::Table,
    units::join,
};
use headcount_local_cloud::{Cluster, Head, Kind, Rig};

use crate::on;

/// Runs shell in which `$conf` is `slurm.conf`, and restarts the controller.
async fn reconfigure(head: &Head, change: &str) -> Result<()> {
    let script = format!("stop_scheduler; conf=/etc/slurm/slurm.conf\n{change}\nstart_scheduler");
    head.run(&script).await.map(drop)
}

/// What the findings say to write, which is whatever they quote.
pub(crate) fn quoted_lines(findings: &[Finding]) -> Vec<&str> {
    let texts = findings.iter().filter_map(|it| it.fix.as_ref().or(it.advice.as_ref()));
    texts.flat_map(|text| text.split('`').skip(1).step_by(2)).collect()
}

/// The settings that the findings name, with a `?` after each that is only advice.
pub(crate) fn names(findings: &[Finding]) -> String {
    let mark = |it: &Finding| if it.fix.is_some() { "" } else { "?" };
    join(findings.iter().map(|it| format!("{}{}", it.check, mark(it))), " ")
}

on!(the_lines_named_mend_a_slurm_that_has_none_of_the_example: slurm = Slurm, old_slurm = OldSlurm);
async fn the_lines_named_mend_a_slurm_that_has_none_of_the_example(kind: Kind) -> Result<()> {
    let pools = "cpu: {max_nodes: 60}\ngpu: {max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}";
    let rig = Rig::start(kind, pools).await?;
    // The site has a node and a partition of its own, without which 22.05 won't start.
    let bare = "sed -i '/^# What headcount needs/,$d' $conf; rm -r /var/spool/slurmctld/*
        echo 'NodeName=desk NodeAddr=127.0.0.2' >>$conf
        echo 'PartitionName=own Nodes=desk' >>$conf";
    reconfigure(&rig.head, bare).await?;

    // 22.05 doesn't count memory by default, so it needs a default for that only in a second round.
    let rounds: &[_] = match kind {
        Kind::OldSlurm => &[
            "SelectType SlurmctldParameters? ReturnToService? SchedulerParameters? \
             SelectTypeParameters? GresTypes MaxNodeCount TreeWidth PartitionName",
            "DefMemPerCPU",
        ],
        _ => {
            &["SlurmctldParameters? ReturnToService? SchedulerParameters? DefMemPerCPU GresTypes \
                MaxNodeCount PartitionName"]
        }
    };
    for &expected in rounds {
        let findings = rig.scheduler.describe_head(&rig.pools).await?.settings;
        assert_eq!(names(&findings), expected);
        let lines = quoted_lines(&findings).join("\n");
        let add = format!("echo '{lines}' >>$conf; rm -r /var/spool/slurmctld/*");
        reconfigure(&rig.head, &add).await?;
    }
    assert_eq!(rig.scheduler.describe_head(&rig.pools).await?.settings, []);
    rig.scheduler.prepare(&rig.pools).await?;
    rig.head.run("sbatch -p batch -o /dev/null --gres=gpu:1 --wrap true").await?;

    let worse = "printf '%s\\n' SuspendProgram=/bin/true ResumeProgram=/bin/true SuspendTime=600 \
        MaxNodeCount=9 >>$conf; rm -r /var/spool/slurmctld/*";
    reconfigure(&rig.head, worse).await?;
    let findings = rig.scheduler.describe_head(&rig.pools).await?.settings;
    let spare = match kind {
        Kind::OldSlurm => "SuspendTime=INFINITE",
        _ => "SuspendExcStates=DYNAMIC_NORM",
    };
    assert_eq!(quoted_lines(&findings), ["MaxNodeCount=187", spare]);
    let refusal = rig.scheduler.prepare(&rig.pools).await.unwrap_err().0;
    assert!(refusal.contains("raise MaxNodeCount"), "{refusal}");
    Ok(())
}

on!(doctor_fails_for_a_missing_setting_and_passes_with_advice: slurm = Slurm);
async fn doctor_fails_for_a_missing_setting_and_passes_with_advice(kind: Kind) -> Result<()> {
    let mut cluster = Cluster::start(kind, "cpu: {max_nodes: 2}").await?;
    let has_version = |it: &Heartbeat| it.head.as_ref().is_some_and(|it| it.version.is_some());
    until_heartbeat(&cluster, "Slurm's version", has_version).await?;

    // A new agent that can't reach Slurm keeps what the last one had learned.
    cluster.end_agent().await?;
    cluster.head.run("stop_scheduler").await?;
    cluster.start_agent()?;
    until_heartbeat(&cluster, "the outage", |it| {
        assert!(has_version(it), "{it:?}");
        it.problems.iter().any(|problem| problem.contains("can't read the scheduler"))
    })
    .await?;

    // No pool has GPUs, so `GresTypes` is not missed.
    let remove =
        "sed -i -E '/^(DefMemPerCPU|GresTypes|SchedulerParameters)=/d' /etc/slurm/slurm.conf";
    cluster.head.run(&format!("{remove}; start_scheduler")).await?;
    let said = doctor_once(&cluster, "SchedulerParameters? DefMemPerCPU", 3).await?;
    assert!(said.contains("FAIL  DefMemPerCPU") && said.contains("`DefMemPerCPU=1000`"), "{said}");

    let mend = "sed -i '/^PartitionName=batch/s/$/ DefMemPerNode=500/' $conf";
    reconfigure(&cluster.head, mend).await?;
    let said = doctor_once(&cluster, "SchedulerParameters?", 0).await?;
    assert!(said.contains("note  SchedulerParameters") && !said.contains("DefMem"), "{said}");
    Ok(())
}

async fn until_heartbeat(
    cluster: &Cluster,
    what: &str,
    holds: impl Fn(&Heartbeat) -> bool,
) -> Result<()> {
    let is_so = async || {
        Table(&cluster.store).only::<Heartbeat>().await.ok().flatten().is_some_and(|it| holds(&it))
    };
    cluster.until(&format!("a heartbeat with {what}"), is_so).await
}

/// Waits until the heartbeat names these settings, `status` finds no problem in spite of them, and
/// `doctor` exits with `code`. Returns what `doctor` printed.
async fn doctor_once(cluster: &Cluster, settings: &str, code: i32) -> Result<String> {
    let names_them = |it: &Heartbeat| it.head.iter().any(|it| names(&it.settings) == settings);
    until_heartbeat(cluster, settings, names_them).await?;
    // The agent may still be reporting the restart.
    let is_well =
        async || cluster.headcount(&["status"]).await.is_ok_and(|it| it.contains("No problems."));
    cluster.until("`status` to find no problem", is_well).await?;
    let mut said = String::new();
    let has_code = async || {
        let Ok(output) = cluster.cloud.aws.command("headcount").arg("doctor").output().await else {
            return false;
        };
        said = String::from_utf8_lossy(&output.stdout).into_owned();
        output.status.code() == Some(code)
    };
    let result = cluster.until(&format!("`doctor` to exit with {code}"), has_code).await;
    result.context(said.clone()).map(|()| said)
}

on!(a_slow_grid_engine_gets_advice: grid_engine = GridEngine);
async fn a_slow_grid_engine_gets_advice(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 1}").await?;
    let set = async |lines: &[&str]| {
        for line in lines {
            let key = line.split(' ').next().unwrap_or_default();
            let edit = format!("qconf -ssconf | sed 's/^{key} .*/{line}/' >new; qconf -Msconf new");
            rig.head.run(&edit).await?;
        }
        anyhow::Ok(rig.scheduler.describe_head(&rig.pools).await?.settings)
    };
    let findings = set(&["schedule_interval 0:0:15", "flush_submit_sec 0"]).await?;
    assert_eq!(names(&findings), "schedule_interval? flush_submit_sec?");
    let mut lines = quoted_lines(&findings);
    lines.retain(|line| !line.starts_with("qconf"));
    assert_eq!(set(&lines).await?, []);
    Ok(())
}
