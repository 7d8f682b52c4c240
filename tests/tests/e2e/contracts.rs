//! The real store and schedulers pass the suites that the simulated ones do.

use anyhow::Result;
use headcount_core::{
    model::{End, Event},
    ports::Member,
};
use headcount_sim::contract::{self, Surroundings};
use headcount_store::{DynamoStore, SystemClock};
use headcount_tests::{Bench, CLUSTER, Job, Kind, LocalCloud};
use jiff::Timestamp;

use crate::{on, template::template};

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

on!(a_scheduler_keeps_the_contract: slurm = Slurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, command = Command);
async fn a_scheduler_keeps_the_contract(kind: Kind) -> Result<()> {
    let bench = Bench::start(kind, "cpu: {max_nodes: 4}").await?;
    contract::scheduler(&*bench.scheduler, &SystemClock, &Real(&bench)).await;
    Ok(())
}

struct Real<'a>(&'a Bench);

impl Surroundings for Real<'_> {
    async fn launch(&self) -> Member {
        self.0.launch("cpu")
    }

    async fn kill(&self, member: &Member) {
        {
            // Slow to die, so that the next machine has another address.
            let region = &mut self.0.cloud.ec2.state().region;
            region.faults.terminate_seconds = 600.0;
            region.power_off(&member.id, End::Terminate, "killed", Timestamp::now());
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }

    async fn submit(&self) {
        // The toy scheduler's jobs outlive their hosts, so they also end when the test does.
        let script = r#"while [ ! -e go ] && [ -e "$0" ]; do sleep 0.2; done"#;
        self.0.head.submit(Job { nodes: 1, ..Job::new(script) }).await.unwrap();
    }

    async fn finish_jobs(&self) {
        self.0.head.run("touch go; sleep 3; rm go").await.unwrap();
    }

    async fn hold(&self, member: &Member) -> bool {
        self.0.head.hold(member).await.unwrap()
    }
}
