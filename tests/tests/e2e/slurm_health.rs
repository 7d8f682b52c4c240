//! Slurm's nodes when they hold a suspended job, or are drained by Slurm, a health check or a
//! person.

use anyhow::Result;
use headcount_core::{model::State, ports::Verb};
use headcount_local_cloud::{Cluster, Job, Kind, Rig, wait_for};

use crate::{on, support::join_node};

on!(a_suspended_job_keeps_its_node: slurm = Slurm, old_slurm = OldSlurm);
/// 22.05 shows such a node as idle, and crashes if it is deleted.
async fn a_suspended_job_keeps_its_node(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 1}").await?;
    let node = join_node(&rig, "cpu").await?;
    rig.head.submit(Job::new("echo >>started; sleep 600")).await?;
    wait_for("the job", 120, async || rig.head.lines("started").pop()).await?;
    rig.head.run("scontrol suspend 1").await?;

    for verb in [Verb::Close, Verb::Remove] {
        rig.scheduler.apply(verb, &node).await;
        assert!(rig.scheduler.observe(&node).await?.hosts[&node[0].id].busy);
    }
    assert_eq!(rig.head.run("squeue -h -o %T").await?.trim(), "SUSPENDED");

    // Once its machine has died, the node goes and Slurm requeues the job.
    rig.terminate(&node)?;
    let is_gone = async || {
        rig.scheduler.apply(Verb::Evict, &node).await;
        let view = rig.scheduler.observe(&node).await.ok()?;
        let state = rig.head.run("squeue -h -o %T").await.ok()?;
        (view.hosts.is_empty() && state.trim() == "PENDING").then_some(())
    };
    wait_for("the node to go, and the job to be requeued", 120, is_gone).await
}

on!(too_little_memory_is_a_fault: slurm = Slurm, old_slurm = OldSlurm);
async fn too_little_memory_is_a_fault(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 1}").await?;
    // Local machines invent their sizes, so the head stands in for one that claims too much.
    let register = "sed -i /config_overrides/d /etc/slurm/slurm.conf; configure
        setsid slurmd -Z -N i-1 >/dev/null 2>&1 \\
            --conf 'CPUs=1 RealMemory=90000000 State=DRAIN Feature=headcount-local,cpu'";
    rig.head.run(register).await?;
    let hold = async || rig.scheduler.observe(&[]).await.ok()?.hosts.pop_first()?.1.hold;
    let hold = wait_for("a hold on the node", 60, hold).await?;
    let reason = if kind == Kind::OldSlurm { "Invalid registration" } else { "Low RealMemory" };
    assert!(hold.is_fault && hold.reason.starts_with(reason), "{hold:?}");
    Ok(())
}

on!(a_sick_node_is_replaced_once_empty: slurm = Slurm, old_slurm = OldSlurm);
/// Four nodes each run a job. Then one's prolog fails, one fails to kill a task, a health check
/// drains one, and a person drains the last.
async fn a_sick_node_is_replaced_once_empty(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 4, unhealthy_timeout: 5s}").await?;
    let set_up = r#"printf '#!/bin/sh\n[ ! -e %s/sick-$SLURMD_NODENAME ]\n' "$PWD" >prolog
        chmod +x prolog
        configure "Prolog=$PWD/prolog"
        sbatch -o /dev/null -a 1-4 -c 3 --wrap 'echo >>started; until [ -e go ]; do sleep 0.5; done; echo >>finished'"#;
    cluster.head.run(set_up).await?;
    cluster.until_lines("started", 4).await?;
    cluster.until_ready(4).await?;
    let nodes = cluster.in_state(State::Running);
    let [prolog, kill, check, person] = &nodes[..] else { panic!("{nodes:?}") };
    // No test can make a process that outlives SIGKILL, so that drain is sent as slurmstepd would.
    let drains = format!(
        "touch sick-{prolog}; sbatch -o /dev/null -w {prolog} --wrap true
        scontrol update nodename={kill} state=drain reason='Kill task failed'
        scontrol update nodename={check} state=drain reason='NHC: /scratch is not mounted'
        scontrol update nodename={person} state=drain reason='checking the disk'"
    );
    cluster.head.run(&drains).await?;
    let are_leaving = async || {
        let listing = cluster.headcount(&["nodes"]).await.unwrap_or_default();
        listing.matches("it has a fault").count() == 3
    };
    cluster.until("three nodes to be found unhealthy", are_leaving).await?;
    assert_eq!(cluster.in_state(State::Running), nodes);

    cluster.head.run("touch go").await?;
    cluster.until_lines("finished", 4).await?;
    let is_left = async || cluster.in_state(State::Running) == [person.clone()];
    cluster.until("only the person's node to be left", is_left).await?;
    cluster.head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 5).await?;
    assert!(cluster.in_state(State::Running).contains(person));
    Ok(())
}
