//! What is particular to HTCondor, on the real daemons: how jobs are read, and how a node is closed.

use anyhow::Result;
use headcount_core::{
    model::{HostState, Source},
    ports::{Member, Verb, View},
    units::join,
};
use headcount_local_cloud::{Cluster, Kind, Rig, wait_for};

use crate::{
    on,
    support::{check, demand, join_node},
};

const POOLS: &str = "cpu: {max_nodes: 4, features: [Site=aws, Log], resources: {fpga: 2}, aws: {root_volume: {size_gib: 50}}}
                     gpu: {max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}
                     spot: {max_nodes: 2, capacity_type: spot, aws: {instance_types: [m5.2xlarge]}}";
const SCRIPTS: &str = r"echo '#!/bin/sh' >true.sh; chmod 755 true.sh
    printf '%s\n' '#!/bin/sh' 'echo >>started; until [ -e go ]; do sleep 0.2; done' >wait.sh";
const ONE: &str = "1 of cpus=1 memory_mib=128";

/// Waits for a view in which something holds.
async fn until(
    rig: &Rig,
    members: &[Member],
    what: &str,
    holds: impl Fn(&View) -> bool,
) -> Result<View> {
    let mut last = None;
    let look = async || {
        let view = last.insert(rig.scheduler.observe(members).await);
        view.clone().ok().filter(&holds)
    };
    let view = wait_for(what, 120, look).await;
    view.map_err(|error| error.context(format!("{last:?}")))
}

async fn until_started(rig: &Rig, jobs: usize) -> Result<()> {
    wait_for("jobs to start", 120, async || (rig.head.lines("started").len() == jobs).then_some(()))
        .await
}

/// The pools in which the planner would launch for a view, each with its number of machines.
fn purchases(rig: &Rig, view: &View) -> String {
    let launches = rig.launches_for(view).into_iter();
    let new = launches.filter(|it| matches!(it.source, Source::New { .. }));
    join(new.map(|it| format!("{} {}", it.count(), it.pool)), ", ")
}

on!(only_the_jobs_that_a_node_would_start_are_demand: htcondor = HtCondor);
async fn only_the_jobs_that_a_node_would_start_are_demand(kind: Kind) -> Result<()> {
    let limits = "configure 'SOLVER_LIMIT = 2 + 3' CONCURRENCY_LIMIT_DEFAULT_DB=1";
    let rig = Rig::start_after(kind, POOLS, &format!("{SCRIPTS}; {limits}")).await?;
    let cases = [
        ("", ONE),
        ("request_cpus=2 request_memory=3G -queue 3", "3 of cpus=2 memory_mib=3072"),
        ("MY.Base=300 MY.More=Base*2 request_memory=More+1", "1 of cpus=1 memory_mib=640"),
        ("request_cpus=TARGET.Cpus", "1 of cpus=4 memory_mib=128 exclusive"),
        ("request_disk=20G", "1 of cpus=1 memory_mib=128 disk_mib=20480"),
        ("request_gpus=1", "1 of cpus=1 memory_mib=128 gpus=1"),
        ("request_fpga=1", "1 of cpus=1 memory_mib=128 fpga=1"),
        (r#"'MY.Odd="/Expr(])/ é\"\\ x"' 'requirements=Odd=!="}"'"#, ONE),
        ("universe=parallel machine_count=3", "1 of 3 × cpus=1 memory_mib=128 Any"),
        ("hold=true -queue 2", "2 blocked: a hold"),
        ("deferral_time=$(($(date +%s) + 9000))", "1 blocked: its deferral time"),
        ("deferral_time=$(($(date +%s) + 200))", ONE),
        (
            "concurrency_limits=solver:2 -queue 3",
            "2 of cpus=1 memory_mib=128; 1 blocked: a concurrency limit",
        ),
        (
            "concurrency_limits=db.a,other -queue 3",
            "1 of cpus=1 memory_mib=128; 2 blocked: a concurrency limit",
        ),
        ("max_idle=3 -queue 50", "3 of cpus=1 memory_mib=128; 47 of cpus=1 memory_mib=128"),
        (
            "max_materialize=3 -queue 50",
            "3 of cpus=1 memory_mib=128; 47 blocked: its max_materialize",
        ),
        ("max_idle=3 hold=true -queue 50", "50 blocked: a hold"),
    ];
    check(&rig, "submit OPTIONS true.sh", "condor_rm -all", &cases).await?;

    // A job that has no value must cost the jobs behind it nothing.
    rig.head
        .run("submit 'MY.Loop=Loop+1' 'requirements=Loop>0' true.sh; submit request_cpus=3 true.sh")
        .await?;
    let view = rig.scheduler.observe(&[]).await?;
    assert!(view.jobs.iter().any(|it| it.shape.each.cpus.floor() == 3), "{view:?}");
    rig.head.run("condor_rm -all").await?;

    let dag = r"printf '%s\n' executable=true.sh queue >job; printf '%s\n' JOB\ {a,b,c}\ job 'PARENT a CHILD b c' >dag
        configure DAGMAN_QUEUE_UPDATE_INTERVAL=1; as_user condor_submit_dag dag";
    rig.head.run(dag).await?;
    let expected = format!("{ONE}; 2 blocked: earlier nodes of its DAG");
    until(&rig, &[], "the DAG's first node", |view| demand(view) == expected).await.map(drop)
}

on!(requirements_pick_the_pool_as_they_do_on_real_nodes: htcondor = HtCondor);
/// Each job is first read at zero nodes. It must then start on a node of just the pools that were
/// found to suit it.
async fn requirements_pick_the_pool_as_they_do_on_real_nodes(kind: Kind) -> Result<()> {
    let rig = Rig::start_after(kind, POOLS, SCRIPTS).await?;
    let cases = [
        (r#"'requirements=Site=="aws" && Log'"#, "cpu"),
        (r#"'MY.Site="aws"' 'requirements=TARGET.Site==Site'"#, "cpu"),
        (r#"'requirements=HeadcountPool=="gpu"'"#, "gpu"),
        (r#"'requirements=member("m5.2xlarge", HeadcountMachine)'"#, "spot"),
        ("'requirements=TotalCpus>4'", "spot"),
        (r#"'requirements=Machine!="bad.example.org" && Log'"#, "cpu"),
        ("request_fpga=1", "cpu"),
        ("request_gpus=1 gpus_minimum_memory=8G 'require_gpus=Capability>=7'", "gpu"),
        ("request_gpus=1 gpus_minimum_capability=8.0", ""),
        ("request_gpus=1 gpus_minimum_memory=20G", ""),
        ("requirements=HasNoSuchThing", ""),
        (r#"'requirements=Arch=="aarch64"'"#, ""),
        ("request_memory=1T", ""),
        ("should_transfer_files=NO 'requirements=TotalGPUs>0'", "gpu"),
    ];
    for (options, _) in cases {
        rig.head.run(&format!("submit {options} true.sh")).await?;
    }
    let view = until(&rig, &[], "the jobs", |view| view.jobs.len() == cases.len()).await?;
    for (job, (options, pool)) in view.jobs.iter().zip(cases) {
        let bought = purchases(&rig, &View { jobs: vec![job.clone()], ..View::default() });
        assert_eq!(bought.trim_start_matches("1 "), pool, "{options}");
    }

    let mut nodes = vec![];
    for pool in ["cpu", "gpu", "spot"] {
        nodes.push(rig.launch_as_planned(pool, false).await?);
    }
    let expected = cases.iter().zip(1..).filter(|((_, pool), _)| !pool.is_empty());
    let expected = join(expected.map(|((_, pool), id)| format!("{id} {pool}\n")), "");
    let history = "condor_history -af ClusterId LastRemoteHost | sort -n";
    let mut ran = String::new();
    let have_run = async || {
        rig.scheduler.apply(Verb::Open, &nodes).await;
        ran = rig.head.run(history).await.ok()?;
        (ran.lines().count() >= expected.lines().count()).then_some(())
    };
    wait_for("the jobs to run", 120, have_run).await.map_err(|it| it.context(ran.clone()))?;
    let pool_of = |line: &str| nodes.iter().find(|it| line.contains(it.id.as_str()))?.pool.clone();
    let ran = ran
        .lines()
        .map(|it| format!("{} {}\n", it.split(' ').next().unwrap(), pool_of(it).unwrap()));
    assert_eq!(join(ran, ""), expected);
    Ok(())
}

on!(a_node_stays_closed_and_only_its_own_word_lets_it_go: htcondor = HtCondor);
async fn a_node_stays_closed_and_only_its_own_word_lets_it_go(kind: Kind) -> Result<()> {
    let rig = Rig::start_after(kind, "cpu: {max_nodes: 1}", SCRIPTS).await?;
    let [node] = join_node(&rig, "cpu").await?;
    let nodes = [Member { joined: true, is_leaving: true, ..node }];
    let id = &nodes[0].id;
    let on_node = async |script: &str| rig.cloud.run_on(id, script).await;

    // The collector is made to believe that the node is closed and idle, while a job runs there.
    rig.head.run("condor_status -long >idle.ad; submit request_cpus=4 -queue 2 wait.sh").await?;
    until_started(&rig, 1).await?;
    let address = rig.head.run("condor_status -limit 1 -af MyAddress").await?;
    assert!(rig.scheduler.apply(Verb::Close, &nodes).await.is_empty());
    let lie = "sed '/^HeadcountOpen/s/true/false/' idle.ad | condor_advertise UPDATE_STARTD_AD";
    rig.head.run(lie).await?;
    assert!(rig.scheduler.apply(Verb::Remove, &nodes).await.is_empty());
    assert!(rig.head.hosts().await?.contains(&id.to_string()));

    // The schedd still holds the claim, and its second job must not start on that.
    rig.head.run("touch go").await?;
    until(&rig, &nodes, "the job to end", |view| !view.hosts[id].busy && view.jobs.len() == 1)
        .await?;

    // Neither a user on the head nor a job on the node can open it.
    let open = format!(
        "echo 'HeadcountOpen = true' | setpriv --reuid=tester condor_update_machine_ad -name '{}'",
        address.trim()
    );
    assert!(rig.head.run(&open).await.is_err() && on_node(&open).await.is_err());

    // A host that the collector has lost has proved nothing.
    on_node("pkill -STOP -x condor_startd").await?;
    let forget = r#"printf '%s\n' 'MyType="Query"' 'TargetType="Machine"' Requirements=true | condor_advertise INVALIDATE_STARTD_ADS"#;
    rig.head.run(forget).await?;
    until(&rig, &nodes, "the ad to go", |view| !view.hosts[id].healthy).await?;
    assert_eq!(rig.scheduler.apply(Verb::Remove, &nodes).await.len(), 1);
    assert!(rig.scheduler.observe(&nodes).await?.hosts.contains_key(id));

    on_node("pkill -KILL -x condor_startd").await?;
    let view = until(&rig, &nodes, "a new daemon", |view| view.hosts[id].healthy).await?;
    assert_eq!((view.hosts[id].state, rig.head.lines("started").len()), (HostState::Closed, 1));
    assert!(rig.scheduler.apply(Verb::Open, &nodes).await.is_empty());
    until_started(&rig, 2).await?;

    // A drained node never looks open, so it must be able to go without a close of its own.
    rig.head.hold(&nodes[0]).await?;
    let is_gone = async || {
        rig.scheduler.apply(Verb::Remove, &nodes).await;
        rig.scheduler.observe(&nodes).await.ok().filter(|it| it.hosts.is_empty())
    };
    wait_for("the removal", 120, is_gone).await.map(drop)
}

on!(other_schedds_and_other_machines_count_and_are_left_alone: htcondor = HtCondor);
/// The head gets a second schedd, and a startd of the site's own that takes only some jobs.
async fn other_schedds_and_other_machines_count_and_are_left_alone(kind: Kind) -> Result<()> {
    let set_up = r"install -d -o condor /var/spool/second
        configure 'DAEMON_LIST = $(DAEMON_LIST) STARTD SECOND' 'DC_DAEMON_LIST = +SECOND' 'SECOND = $(SCHEDD)' \
            'SECOND_ARGS = -f -local-name second' SECOND.SCHEDD_NAME=second@head SECOND.SPOOL=/var/spool/second \
            SECOND.SCHEDD_LOG=/var/log/condor/SecondLog SECOND.SCHEDD_{ADDRESS,DAEMON_AD}_FILE= \
            NUM_CPUS=2 'use feature : PartitionableSlot' 'START = Guest =!= true'";
    let rig =
        Rig::start_after(kind, "cpu: {max_nodes: 2}", &format!("{SCRIPTS}; {set_up}")).await?;
    let has_both = "condor_status -schedd -af Name | grep second@";
    wait_for("a second schedd", 120, async || rig.head.run(has_both).await.ok()).await?;
    let view = until(&rig, &[], "the site's machine", |view| view.other_hosts.len() == 1).await?;
    assert!(view.hosts.is_empty());

    rig.head
        .run("submit MY.Guest=true wait.sh; submit -name second@head MY.Guest=true wait.sh")
        .await?;
    let view = until(&rig, &[], "both jobs", |view| view.jobs.len() == 2).await?;
    assert_eq!(join(view.jobs.iter().map(|it| &it.id), " "), "head#1.0 second@head#1.0");
    assert_eq!(join(&view.jobs[0].shape.placement.excluded_hosts, " "), "slot1@head");
    assert_eq!(rig.scheduler.look_up_job("second@head#1", &[]).await?.len(), 1);

    let nodes = join_node(&rig, "cpu").await?;
    until_started(&rig, 2).await?;
    // The node has room too, and is the closer fit.
    rig.head.run("submit wait.sh").await?;
    until_started(&rig, 3).await?;
    let view = until(&rig, &nodes, "the third job", |view| view.other_hosts[0].busy).await?;
    assert_eq!(view.running.iter().filter(|job| !job.id.is_empty()).count(), 2);

    rig.terminate(&nodes)?;
    let are_requeued = async || {
        rig.scheduler.apply(Verb::Evict, &nodes).await;
        rig.scheduler
            .observe(&nodes)
            .await
            .ok()
            .filter(|it| it.hosts.is_empty() && it.jobs.len() == 2)
    };
    let view = wait_for("both schedds to requeue", 120, are_requeued).await?;
    assert!(view.other_hosts[0].busy && rig.head.hosts().await?.is_empty());

    // One silent schedd hides only its own jobs.
    rig.head
        .run("configure MASTER_BACKOFF_CONSTANT=600; pkill -KILL -f 'local-name secon[d]'")
        .await?;
    let view = until(&rig, &[], "the failure", |view| view.jobs.len() == 1).await?;
    assert!(view.problems[0].contains("the schedd second@head"), "{view:?}");
    Ok(())
}

on!(a_parallel_job_that_loses_a_node_is_requeued: htcondor = HtCondor);
async fn a_parallel_job_that_loses_a_node_is_requeued(kind: Kind) -> Result<()> {
    let rig = Rig::start_after(kind, "cpu: {max_nodes: 2}", SCRIPTS).await?;
    let (first, second) = tokio::try_join!(join_node(&rig, "cpu"), join_node(&rig, "cpu"))?;
    rig.head.run("submit universe=parallel machine_count=2 request_cpus=4 wait.sh").await?;
    until_started(&rig, 2).await?;

    rig.terminate(&second)?;
    let is_requeued = async || {
        rig.scheduler.apply(Verb::Evict, &second).await;
        let view = rig.scheduler.observe(&first).await.ok()?;
        (view.jobs.len() == 1 && view.hosts.values().all(|host| !host.busy)).then_some(view)
    };
    let view = wait_for("the job to wait again", 120, is_requeued).await?;
    assert_eq!(view.hosts.keys().collect::<Vec<_>>(), [&first[0].id]);
    Ok(())
}

on!(a_wrong_token_fails_the_boot_and_says_so: htcondor = HtCondor);
async fn a_wrong_token_fails_the_boot_and_says_so(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 1}").await?;
    let put =
        ["ssm", "put-parameter", "--overwrite", "--type", "SecureString", "--value", "no-token"];
    rig.cloud.aws.aws(&[&put[..], &["--name", "/headcount/local/condor-token"]].concat()).await?;
    let log = rig.disk(&rig.launch("cpu").id).join("var/log/headcount-boot.log");
    let says = async || {
        std::fs::read_to_string(&log).ok().filter(|it| it.contains("does not accept CONDOR_TOKEN"))
    };
    assert!(!wait_for("the failure", 120, says).await?.contains("no-token"));
    Ok(())
}

on!(nodes_that_refuse_a_job_stop_more_from_being_bought: htcondor = HtCondor);
/// The pool's image has a `START` of its own, of which the cluster file says nothing.
async fn nodes_that_refuse_a_job_stop_more_from_being_bought(kind: Kind) -> Result<()> {
    let pools = "cpu: {max_nodes: 9, setup_commands: ['echo START = TARGET.Guest =!= true >/etc/condor/config.d/50-site.conf']}";
    let rig =
        Rig::start_after(kind, pools, &format!("{SCRIPTS}; submit MY.Guest=true true.sh")).await?;
    let mut nodes = vec![];
    // One node is ruled out by itself. With two, so is their pool.
    for (hosts, pools, bought) in [(1, 0, "1 cpu"), (0, 1, "")] {
        nodes.push(rig.launch_as_planned("cpu", false).await?);
        let is_refused = |view: &View| {
            let placement = &view.jobs[0].shape.placement;
            (placement.excluded_hosts.len(), placement.excluded_pools.len()) == (hosts, pools)
        };
        let view = until(&rig, &nodes, "a node's refusal", is_refused).await?;
        assert_eq!(purchases(&rig, &view), bought);
    }
    Ok(())
}

on!(status_says_what_the_pools_lack_for_a_job: htcondor = HtCondor);
/// The node has far less disk than its volume's size promises, which must be found out only once.
async fn status_says_what_the_pools_lack_for_a_job(kind: Kind) -> Result<()> {
    let pool = "cpu: {max_nodes: 3, idle_timeout: 1s, aws: {root_volume: {size_gib: 16000}}}";
    let cluster = Cluster::start(kind, pool).await?;
    let jobs = "submit request_disk=15T true.sh; submit requirements=HasNoSuchThing true.sh";
    cluster.head.run(&format!("{SCRIPTS}; {jobs}")).await?;
    cluster.until_says(&["status"], "no pool's machines meet its requirements").await?;
    cluster.until_says(&["why", "2.0"], "HasNoSuchThing").await?;
    let status = cluster.until_says(&["status"], "it needs disk_mib=15728640").await?;
    assert!(status.contains("give a pool a larger root disk"), "{status}");
    cluster.until_empty().await?;
    assert_eq!(cluster.launched(), 1);
    Ok(())
}

on!(a_node_that_the_agent_can_never_reach_is_let_go: htcondor = HtCondor);
async fn a_node_that_the_agent_can_never_reach_is_let_go(kind: Kind) -> Result<()> {
    let rig =
        Rig::start_after(kind, "cpu: {max_nodes: 1}", "rm /etc/condor/tokens.d/headcount").await?;
    let nodes = [rig.launch("cpu")];
    until(&rig, &nodes, "the node's ad", |view| !view.hosts.is_empty()).await?;
    assert_eq!(rig.scheduler.apply(Verb::Open, &nodes).await.len(), 1);

    // One that has been open may have a job, so it is left to `unhealthy_timeout`.
    let was_open = [Member { joined: true, is_leaving: true, ..nodes[0].clone() }];
    assert_eq!(rig.scheduler.apply(Verb::Remove, &was_open).await.len(), 1);
    assert!(!rig.scheduler.observe(&was_open).await?.hosts[&nodes[0].id].healthy);

    let is_gone = async || {
        rig.scheduler.apply(Verb::Remove, &nodes).await;
        rig.scheduler.observe(&nodes).await.ok().filter(|it| it.hosts.is_empty())
    };
    wait_for("the removal", 120, is_gone).await.map(drop)
}

on!(doctor_names_each_line_that_the_head_lacks: htcondor = HtCondor);
async fn doctor_names_each_line_that_the_head_lacks(kind: Kind) -> Result<()> {
    let bare = "stop_scheduler; rm /etc/condor/config.d/9[05]-*; mv /etc/condor/tokens.d/headcount .; start_scheduler";
    let rig = Rig::start_after(kind, "cpu: {max_nodes: 1}", bare).await?;
    let findings = async || rig.scheduler.describe_head(&[]).await.map(|it| it.settings);
    let negotiator = "condor_status -negotiator -af Name | grep .";
    wait_for("the negotiator", 120, async || rig.head.run(negotiator).await.ok()).await?;
    let found = findings().await?;
    assert_eq!(
        crate::settings::names(&found),
        "token NEGOTIATOR_INTERVAL? NEGOTIATOR_PRE_JOB_RANK? STARTER_HANDLES_ALIVES ALIVE_INTERVAL? \
         STARTD_CONTACT_TIMEOUT? SCHEDD_INTERVAL?"
    );
    let lines = join(crate::settings::quoted_lines(&found).iter().map(|it| format!("'{it}'")), " ");
    rig.head.run(&format!("mv headcount /etc/condor/tokens.d; configure {lines}")).await?;
    wait_for("no findings", 60, async || findings().await.ok().filter(Vec::is_empty))
        .await
        .map(drop)
}
