//! Grid Engine as admins and users use it: what the adapter reads from jobs and settings, and what
//! becomes of hosts that are sick, dead, reserved or in an admin's groups.

use anyhow::Result;
use headcount_core::{
    model::{HostState, State},
    ports::{Member, Verb},
};
use headcount_local_cloud::{Cluster, Job, Kind, Rig, wait_for};

use crate::{
    on,
    support::{check, demand, join_node},
};

const POOLS: &str = "cpu: {max_nodes: 4, features: [fast]}
                     gpu: {max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}";
const QSUB: &str = "qsub -terse -N job -b y -cwd -o /dev/null -j y";
/// Shell functions by which an admin adds a resource quota set and a complex.
const ADMIN: &str = r#"
quota() { printf '{\nname %s\nenabled TRUE\nlimit %s\n}\n' "$1" "$2" >object; qconf -Arqs object; }
complex() { { qconf -sc | grep -v "^$1 "; echo "$*"; } >object; qconf -Mc object; }"#;

on!(qsub_options_become_shapes: grid_engine = GridEngine);
async fn qsub_options_become_shapes(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    // Grid Engine calls a resource a complex. As many sites do, make memory one that jobs use up,
    // and add a licence with four seats and a way to ask for a whole host.
    let set_up = "qconf -sc | sed -E 's/^h_vmem .*/h_vmem h_vmem MEMORY <= YES YES 0 0/' >complexes
        echo 'solver solver INT <= YES YES 0 0' >>complexes
        echo 'exclusive excl BOOL EXCL YES YES 0 1000' >>complexes
        qconf -Mc complexes
        qconf -mattr exechost complex_values solver=4 global";
    rig.head.run(set_up).await?;
    let cases = [
        ("", "1 of cpus=1"),
        ("-q batch", "1 of cpus=1 in batch"),
        ("-q batch@@headcount-local.gpu", "1 of cpus=1 with gpu in batch"),
        ("-q batch@@headcount-local_gpu", "1 of cpus=1 with gpu in batch"),
        ("-pe smp 4 -l h_vmem=1G", "1 of cpus=4 memory_mib=4096"),
        ("-l mem_free=2G", "1 of cpus=1 memory_mib=2048"),
        ("-pe fill 6-16", "1 of 6 × cpus=1 Any"),
        ("-pe 'rob*' 3", "1 of 3 × cpus=1 Any"),
        ("-pe four 8", "1 of 2 × cpus=4 Distinct"),
        ("-l gpu=1", "1 of cpus=1 gpus=1"),
        ("-l fast,excl", "1 of cpus=1 exclusive with fast"),
        ("-t 5-11:2", "4 of cpus=1"),
        ("-t 1-190 -tc 2", "2 of cpus=1; 188 blocked: its array's limit"),
        ("-t 1-100 -l solver=1", "4 of cpus=1; 96 blocked: licences"),
        ("-h", "1 blocked: a hold or a dependency"),
        ("-a 203701010000", "1 blocked: its begin time"),
        ("-a 202001010000", "1 of cpus=1"),
    ];
    check(&rig, "qsub -b y -o /dev/null -j y OPTIONS true", "qdel -u root", &cases).await?;

    // A job whose output file can't be opened goes into an error state, and more nodes wouldn't
    // help it.
    let node = join_node(&rig, "gpu").await?;
    check(
        &rig,
        "qsub -b y OPTIONS true",
        "qdel -u root",
        &[("-o /no/such/file", "1 blocked: an error")],
    )
    .await?;
    // The admin runs jobs on the head too. It lacks our mark, so closing and evicting must leave it
    // alone, and must remove every trace of our own host.
    rig.head.run("qconf -aattr queue hostlist head batch").await?;
    for verb in [Verb::Close, Verb::Evict] {
        let impostor =
            Member { address: Some([10, 77, 0, 1].into()), ..Member::stray("head".into()) };
        assert!(rig.scheduler.apply(verb, &[impostor, node[0].clone()]).await.is_empty());
    }
    assert_eq!(rig.head.hosts().await?, ["head"]);
    let left = rig
        .head
        .run("qconf -sq batch; qconf -sh; qconf -ss; qconf -shgrp @headcount-local_gpu")
        .await?;
    assert!(!left.contains("ip-") && !left.contains("[head="), "{left}");
    Ok(())
}

on!(the_sites_limits_bound_the_demand: grid_engine = GridEngine);
async fn the_sites_limits_bound_the_demand(kind: Kind) -> Result<()> {
    let pools = "short: {max_nodes: 4}
                 long: {max_nodes: 4, queues: [long], aws: {instance_types: [m5.xlarge]}}";
    let rig = Rig::start(kind, pools).await?;
    let set_up = "qconf -mattr queue h_rt 1:00:00 batch; qconf -mattr queue h_rt 24:00:00 long
        qconf -mattr pe slots 4 smp
        for name in solo few capped; do
            printf 'name %s\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n' $name >object; qconf -Aprj object
        done
        quota solo 'projects solo hosts {*} to slots=1'
        quota few 'users {*} projects few to slots=3'
        quota capped 'projects capped hosts @headcount-local_short to slots=2'";
    rig.head.run(&format!("{ADMIN}\n{set_up}")).await?;
    let cases = [
        ("-l h_rt=0:30:00", "1 of cpus=1"),
        ("-q batch,long -l h_rt=8:00:00", "1 of cpus=1 with long in long"),
        ("-l h_rt=48:00:00", "1 blocked: its queue's h_rt"),
        ("-l 'h=!head'", "1 of cpus=1"),
        ("-l 'hostname=ip-*'", "1 of cpus=1"),
        ("-l h=head", "1 blocked: named hosts"),
        ("-pe four 6-16", "1 of 2 × cpus=4 Distinct"),
        ("-pe smp 4 -t 1-3", "1 of cpus=4; 2 blocked: the slots of the parallel environment smp"),
        ("-P solo -pe smp 2", "1 blocked: the resource quota solo"),
        ("-P few -t 1-10", "3 of cpus=1; 7 blocked: the resource quota few"),
        ("-P capped -t 1-10", "2 of cpus=1; 8 of cpus=1 with long in long"),
        ("-t 1-2500", "2000 of cpus=1; 500 blocked: its array's limit"),
    ];
    check(&rig, &format!("{QSUB} OPTIONS true"), "qdel -u root", &cases).await?;

    // No pool is worth launching in while an admin's calendar has the queue off.
    let calendar = "qconf -mattr queue calendar OPTIONS batch";
    let calendars =
        [("headcount-closed", "1 blocked: its queue's calendar"), ("NONE", "1 of cpus=1 in batch")];
    check(&rig, &format!("{calendar}; {QSUB} -q batch true"), "qdel -u root", &calendars).await?;

    let switches =
        [("-d", "1 blocked: its queue's state, set with qmod"), ("-e", "1 of cpus=1 in batch")];
    check(&rig, &format!("qmod OPTIONS batch; {QSUB} -q batch true"), "qdel -u root", &switches)
        .await?;

    // A job that fits no pool takes none of the quota that the next needs.
    let behind =
        [("", "1 of cpus=1 memory_mib=921600; 3 of cpus=1; 1 blocked: the resource quota few")];
    let submit = format!("{QSUB} -P few -l mem_free=900G true; {QSUB} -P few -t 1-4 true");
    check(&rig, &submit, "qdel -u root", &behind).await?;

    // One slot on each host means a machine for each task.
    rig.head.run(&format!("{QSUB} -P solo -t 1-3 true")).await?;
    let launches = rig.launches_for(&rig.scheduler.observe(&[]).await?);
    assert_eq!(launches.iter().map(headcount_core::model::Launch::count).sum::<u32>(), 3);
    rig.head.run("qdel -u root").await?;

    // Running jobs count against a quota, and `why` has Grid Engine's words for a job beside room.
    let node = join_node(&rig, "short").await?;
    rig.head.run(&format!("{QSUB} -P few -t 1-5 sleep 600")).await?;
    let is_full = async || {
        let seen = demand(&rig.scheduler.observe(&node).await.ok()?);
        (seen == "2 blocked: the resource quota few").then_some(())
    };
    wait_for("three tasks to run", 120, is_full).await?;
    let id = rig.head.run(&format!("{QSUB} -l h_rt=8:00:00 true")).await?;
    let parts = rig.scheduler.look_up_job(id.trim(), &node).await?;
    assert!(parts[0].explanation.as_ref().is_some_and(|it| it.contains("h_rt")), "{parts:?}");
    Ok(())
}

on!(zero_nodes_accept_what_the_pools_could_run: grid_engine = GridEngine);
async fn zero_nodes_accept_what_the_pools_could_run(kind: Kind) -> Result<()> {
    let pool =
        "cpu: {max_nodes: 2, features: [quick], aws: {instance_types: [g4dn.xlarge, c5.2xlarge]}}";
    let rig = Rig::start(kind, pool).await?;
    let set_up = "complex h_vmem h_vmem MEMORY '<=' YES YES 1G 0
        complex exclusive excl BOOL EXCL YES YES 0 1000";
    rig.head.run(&format!("{ADMIN}\n{set_up}")).await?;
    rig.scheduler.prepare(&rig.pools).await?;
    let verify = async |request| rig.head.run(&format!("{QSUB} -h -w e {request} true")).await;
    let possible = [
        "",
        "-pe smp 8",
        "-l h_rt=1:00:00",
        "-l h_vmem=2G",
        "-l mem_free=2G",
        "-l gpu=1",
        "-l quick",
        "-l excl",
        "-l arch=lx-amd64",
        "-pe fill 16",
        "-pe four 8",
    ];
    for request in possible {
        verify(request).await?;
    }
    for request in ["-pe smp 9", "-l h_vmem=20G", "-l gpu=2", "-pe smp 8 -l gpu=1"] {
        assert!(verify(request).await.is_err(), "{request}");
    }
    let refusal = rig.head.run("! qrsub -pe smp 4 -d 0:20:0 2>&1").await?;
    assert!(refusal.contains("@headcount-") && !refusal.contains(char::is_numeric), "{refusal}");

    // Preparing again changes nothing, and a pool that has gone keeps only its first placeholder.
    let settings = "qconf -sq batch; qhost -F; cat /etc/hosts";
    let before = rig.head.run(settings).await?;
    rig.scheduler.prepare(&rig.pools).await?;
    assert_eq!(rig.head.run(settings).await?, before);
    rig.scheduler.prepare(&[]).await?;
    assert_eq!(rig.head.run("qconf -sel").await?.lines().count(), 1);
    assert!(!rig.head.run("qconf -sq batch").await?.contains("headcount-closed"));
    Ok(())
}

on!(no_host_holds_up_the_removal_of_another: grid_engine = GridEngine);
async fn no_host_holds_up_the_removal_of_another(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    let mut nodes = vec![];
    for _ in 0..3 {
        nodes.extend(join_node(&rig, "cpu").await?);
    }
    let [grouped, reserved, _] = [0, 1, 2].map(|at| name_of(&nodes[at]));
    let admin = format!(
        "printf 'group_name @everyone\nhostlist {grouped}\n' >object; qconf -Ahgrp object
        qconf -aattr queue hostlist {grouped} long; qconf -aattr queue slots '[{grouped}=2]' long
        qrsub -q '*@{reserved}' -d 1:0:0"
    );
    rig.head.run(&admin).await?;
    assert!(rig.scheduler.observe(&nodes).await?.hosts[&nodes[1].id].busy);
    rig.head.run(&format!("{QSUB} -ar 1 -l h_rt=60 -t 1-3 sleep 50")).await?;
    let view = rig.scheduler.observe(&nodes).await?;
    assert!(view.jobs.is_empty() && view.blocked.contains_key("its advance reservation"));

    let failures = rig.scheduler.apply(Verb::Remove, &nodes).await;
    assert_eq!(Vec::from_iter(failures.keys()), [&nodes[1].id], "{failures:?}");
    assert_eq!(rig.head.hosts().await?, [&*reserved]);
    assert_eq!(rig.head.run("qconf -ss | xargs").await?.trim(), format!("head {reserved}"));
    Ok(())
}

on!(an_upgrade_moves_busy_hosts_to_the_group_that_picks_a_pool: grid_engine = GridEngine);
async fn an_upgrade_moves_busy_hosts_to_the_group_that_picks_a_pool(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    let node = join_node(&rig, "cpu").await?;
    // Release 0.1.0 had one group for a pool, and one placeholder with no values.
    let released = "for pool in @headcount-local.{cpu,gpu}; do
            hosts=$(qconf -shgrp_resolved $pool | xargs -n 1 | grep -v '^headcount-.*-' | xargs)
            printf 'group_name %s\nhostlist %s\n' $pool \"$hosts\" >object
            qconf -Mhgrp object; qconf -dhgrp ${pool/./_}
        done
        qconf -de $(qconf -sel | grep '^headcount-.*-' | xargs | tr ' ' ,)
        qconf -rattr exechost complex_values NONE $(qconf -sel | grep ^headcount-)";
    rig.head.run(&format!("{released}\n{QSUB} 'touch started; sleep 600'")).await?;
    wait_for("the job", 120, async || rig.head.work.join("started").exists().then_some(())).await?;
    let before = rig.scheduler.observe(&node).await?;

    rig.scheduler.prepare(&rig.pools).await?;
    assert_eq!(rig.scheduler.observe(&node).await?, before);
    for (group, is_picked) in [("_cpu", true), ("_gpu", false), (".cpu", true)] {
        let verify = format!("{QSUB} -w p -q batch@@headcount-local{group} true 2>&1 || true");
        assert_eq!(rig.head.run(&verify).await?.contains("found suitable"), is_picked, "{group}");
    }
    Ok(())
}

fn name_of(node: &Member) -> String {
    format!("ip-{}", node.address.expect("it is running")).replace('.', "-")
}

on!(a_job_that_was_sent_to_a_dead_host_is_queued_again: grid_engine = GridEngine);
async fn a_job_that_was_sent_to_a_dead_host_is_queued_again(kind: Kind) -> Result<()> {
    let mut cluster = Cluster::start(kind, "cpu: {min_nodes: 1, max_nodes: 2}").await?;
    cluster.until_ready(1).await?;
    let head = cluster.head.clone();
    head.run(&format!("{QSUB} -r n 'echo >>started; sleep 600'")).await?;
    let second_time = "'echo >>rerun; [ $RESTARTED = 1 ] || sleep 600'";
    head.run(&format!("{QSUB} -r y {second_time}")).await?;
    cluster.until_lines("started", 1).await?;
    cluster.until_lines("rerun", 1).await?;
    let two_are =
        async |state| head.run(&format!("[ $(qstat | grep -c ' {state} ') = 2 ]")).await.is_ok();
    cluster.until("qmaster to hear of their start", async || two_are("r").await).await?;

    // With the agent away, nobody tells Grid Engine of the death.
    cluster.end_agent().await?;
    let address = head.hosts().await?.concat();
    cluster.terminate(&cluster.in_state(State::Running));
    let is_dead = async || {
        head.run(&format!("timeout 10 bash -c ': </dev/tcp/{address}/6445'")).await.is_err()
    };
    cluster.until("the machine to die", is_dead).await?;
    head.run(&format!("for _ in 1 2; do {QSUB} -r n 'echo >>finished'; done")).await?;
    cluster.until("the jobs to be sent", async || two_are("t").await).await?;

    cluster.start_agent()?;
    cluster.until_lines("finished", 2).await?;
    // Of the jobs that had started, only the one that allows a rerun gets one.
    cluster
        .until("no job", async || head.run("qstat").await.is_ok_and(|it| it.trim().is_empty()))
        .await?;
    assert_eq!((head.lines("started").len(), head.lines("rerun").len()), (1, 2));
    Ok(())
}

on!(a_host_in_error_is_replaced_and_an_admins_hold_is_not: grid_engine = GridEngine);
async fn a_host_in_error_is_replaced_and_an_admins_hold_is_not(kind: Kind) -> Result<()> {
    let pool = "cpu: {max_nodes: 1, idle_timeout: never, unhealthy_timeout: 5s}";
    let cluster = Cluster::start(kind, pool).await?;
    let head = &cluster.head;
    // The prolog fails only the first time.
    let prolog = "printf '#!/bin/sh\n! mkdir %s/failed\n' $PWD >prolog; chmod +x prolog
        qconf -mattr queue prolog $PWD/prolog batch";
    head.run(prolog).await?;
    head.submit(Job::new("echo >>finished")).await?;
    cluster.until_lines("finished", 1).await?;
    assert_eq!(cluster.launched(), 2);
    let history = cluster.headcount(&["history"]).await?;
    assert!(history.contains("marked QERROR"), "{history}");

    cluster.until_ready(1).await?;
    head.run("qmod -d '*@ip-*'").await?;
    let says_cost = async || {
        let status = cluster.json("status").await.unwrap_or_default().to_string();
        status.contains("on hold, still billed at $0.17 an hour")
    };
    cluster.until("status to say what the hold costs", says_cost).await?;
    assert_eq!((cluster.launched(), cluster.instances()), (2, 1));
    Ok(())
}

on!(qrsh_waits_for_a_node_where_a_job_can_submit_the_next: grid_engine = GridEngine);
async fn qrsh_waits_for_a_node_where_a_job_can_submit_the_next(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1}").await?;
    let qrsh = format!(
        "timeout -s KILL 240 qrsh -cwd \"/usr/lib/gridengine/{QSUB} 'echo >>finished'\" </dev/null"
    );
    cluster.head.run(&qrsh).await?;
    cluster.until_lines("finished", 1).await
}

on!(a_busy_host_over_its_load_threshold_is_no_room: grid_engine = GridEngine);
async fn a_busy_host_over_its_load_threshold_is_no_room(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, POOLS).await?;
    let node = join_node(&rig, "cpu").await?;
    let free_cpus = async |cpus| {
        let has_them = async || {
            let host = rig.scheduler.observe(&node).await.ok()?.hosts.remove(&node[0].id)?;
            (host.state == HostState::Open && host.free.cpus.floor() == cpus).then_some(())
        };
        wait_for(&format!("{cpus} free CPUs"), 120, has_them).await
    };
    rig.head.run(&format!("{QSUB} sleep 600")).await?;
    free_cpus(3).await?;
    rig.head.run("qconf -mattr queue load_thresholds np_load_avg=0 batch").await?;
    free_cpus(0).await?;
    rig.head.run("qdel -u root").await?;
    free_cpus(4).await
}
