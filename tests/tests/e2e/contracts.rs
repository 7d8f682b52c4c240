//! Runs the contract suites of `headcount_sim` on the real store and the real schedulers. The
//! simulated ones pass the same suites, which is why the simulation's results can be trusted.

use anyhow::Result;
use headcount_core::{
    config::MAX_NODES,
    model::{Applied, End, Event, HeadInfo, Report},
    plan::plan,
    ports::{Commit, MAX_WRITES, Member, Record, Store, Write},
    table::Table,
};
use headcount_local_cloud::{CLUSTER, Head, Job, Kind, LocalCloud, Rig};
use headcount_sim::{
    contract::{self, Harness},
    large,
};
use headcount_store::{DynamoStore, SystemClock};
use jiff::Timestamp;

use crate::{on, template::template};

/// MiniStack ignores the table's time to live. So this also checks that history items, and no
/// others, have their expiry in the attribute that the template names.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dynamodb_keeps_the_contract_and_history_has_the_ttl_attribute() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let cloud = LocalCloud::start(folder.path(), None).await?;
    contract::store(&DynamoStore::new(&cloud.aws.sdk_config(), &CLUSTER.parse().unwrap())).await;

    let ttl = &template()["Resources"]["Table"]["Properties"]["TimeToLiveSpecification"];
    assert_eq!(ttl["Enabled"], true);
    let dynamodb = aws_sdk_dynamodb::Client::new(&cloud.aws.sdk_config());
    let items = dynamodb
        .scan()
        .table_name("headcount-local")
        .into_paginator()
        .items()
        .send()
        .try_collect()
        .await?;
    assert!(items.len() > 100);
    for item in items {
        let expiry =
            item.get(ttl["AttributeName"].as_str().unwrap()).map(|it| it.as_n().unwrap().clone());
        let at = item.get("at").map(|it| it.as_s().unwrap().parse::<Timestamp>().unwrap());
        assert_eq!(expiry, at.map(|at| (at + Event::KEPT_FOR).as_second().to_string()));
    }
    Ok(())
}

/// The largest cluster allowed has a plan state and a report too large for one DynamoDB item. They
/// must be read back whole.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_table_holds_a_cluster_at_the_ceiling() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let cloud = LocalCloud::start(folder.path(), None).await?;
    let store = DynamoStore::new(&cloud.aws.sdk_config(), &CLUSTER.parse().unwrap());
    let (table, large) = (Table(&store), large::crowded(MAX_NODES.into(), 1_000_000, 1000));
    // These functions run on a schedule, and would act on the made-up nodes.
    for function in ["scale", "reconcile"] {
        cloud
            .aws
            .aws(&[
                "lambda",
                "delete-function",
                "--function-name",
                &format!("headcount-local-{function}"),
            ])
            .await?;
    }

    for nodes in large.nodes.chunks(MAX_WRITES) {
        let puts = nodes
            .iter()
            .map(|node| Write::Put { record: Record::Node(node.value.clone()), expect: None });
        assert_ne!(store.commit(puts.collect()).await?, Commit::Conflict);
    }
    let plan_state = plan(&large, large::NOW).unwrap().ledger;
    table.replace(None, plan_state.clone()).await?.unwrap();
    table.replace(None, Applied::clone(&large.applied)).await?.unwrap();
    table.replace(None, Report::clone(&large.report)).await?.unwrap();

    let read = table.snapshot().await?.unwrap();
    assert!(read.nodes.iter().map(|it| &it.value).eq(large.nodes.iter().map(|it| &it.value)));
    assert!(read.report == large.report && *read.ledger.unwrap() == plan_state);
    Ok(())
}

on!(a_scheduler_keeps_the_contract: slurm = Slurm, old_slurm = OldSlurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, command = Command, htcondor = HtCondor);
async fn a_scheduler_keeps_the_contract(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 4}").await?;
    contract::scheduler(&*rig.scheduler, &SystemClock, &Real(&rig)).await;
    assert_eq!(rig.scheduler.describe_head(&[]).await?, true_facts(&rig.head).await?);
    Ok(())
}

/// What the head's own programs say that they are. No local head has a setting amiss.
async fn true_facts(head: &Head) -> Result<HeadInfo> {
    let last_word = async |command: &str| -> Result<_> {
        Ok(head.run(command).await?.split_whitespace().last().map(str::to_owned))
    };
    let mut facts = HeadInfo::default();
    match head.kind {
        Kind::Slurm | Kind::OldSlurm => {
            facts.version = last_word("slurmctld -V").await?;
            facts.scratch_folder = last_word("scontrol show config | grep ^TmpFS").await?;
        }
        Kind::GridEngine => facts.hostname = last_word("hostname").await?,
        Kind::HtCondor => {
            facts.version = last_word("condor_version | awk 'NR == 1 { print $2 }'").await?
        }
        Kind::Ray => {
            facts.version = last_word("$HEADCOUNT_TOOLS/ray/bin/ray --version").await?;
            facts.python_version = last_word("$HEADCOUNT_TOOLS/ray/bin/python -V").await?;
        }
        Kind::ClearMl | Kind::Command => {}
    }
    Ok(facts)
}

/// Does to a real scheduler what the suite needs done from outside: machines, jobs and an admin.
struct Real<'a>(&'a Rig);

impl Harness for Real<'_> {
    async fn launch(&self) -> Member {
        // A job that starts on this machine must not be ended by an earlier `finish_jobs`.
        self.0.head.run("rm -f go started").await.unwrap();
        self.0.launch("cpu")
    }

    async fn kill(&self, member: &Member) {
        {
            // The instance stays `shutting-down`, so that the next one can't get its address.
            let region = &mut self.0.cloud.ec2.state().region;
            region.faults.terminate_seconds = 600.0;
            region.power_off(&member.id, End::Terminate, "killed", Timestamp::now());
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }

    async fn submit(&self) {
        // The toy scheduler's jobs outlive their hosts, so they also end when the test does.
        let script = r#"touch started; while [ ! -e go ] && [ -e "$0" ]; do sleep 0.2; done"#;
        self.0.head.submit(Job { nodes: 1, ..Job::new(script) }).await.unwrap();
    }

    async fn await_job_start(&self) {
        self.0
            .head
            .run("timeout 300 sh -c 'until [ -e started ]; do sleep 0.2; done'")
            .await
            .unwrap();
    }

    async fn finish_jobs(&self) {
        // The file stays until the next launch, so a job that is slow to start can't miss it.
        self.0.head.run("touch go").await.unwrap();
    }

    async fn hold(&self, member: &Member) -> bool {
        self.0.head.hold(member).await.unwrap()
    }
}
