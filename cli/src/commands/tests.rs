//! Checks what the commands print.
//!
//! Most of these tests run a simulated cluster for a few minutes, give a snapshot of its table to a
//! command's rendering code, and compare the text with a file in `snapshots/`.

use std::sync::Arc;

use headcount_core::{
    config::{Config, Scheduler},
    model::Report,
    plan::Snapshot,
    units::{Duration, join},
};
use headcount_replay::{Options, Trace, replay};
use headcount_sim::{
    Sim,
    head::{Dialect, Work},
};
use jiff::Timestamp;

use super::{apply, doctor, init, nodes, simulate, status, why};
use crate::dry_run::DryRun;

const FILE: &str = include_str!("../../../infra/examples/slurm.yaml");

fn parse(text: &str) -> Config {
    Config::parse("cluster.yaml", text.as_bytes()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

/// Returns a snapshot and its time. The cluster has busy nodes, an idle one, and a GPU job that
/// waits because its instance type is sold out.
fn busy_cluster() -> (Snapshot, Timestamp) {
    let mut sim = Sim::new(parse(FILE), Dialect::Slurm, 1);
    sim.world().region.faults.sold_out = vec!["g4dn.xlarge".into()];
    sim.world().submit(2, &Work::cpus(8));
    sim.world().submit(1, &Work::cpus(4).lasting(Duration::minutes(1)));
    sim.run(Duration::minutes(6)).unwrap();
    sim.world().submit(1, &Work::cpus(1).with("gpus", 1));
    sim.run(Duration::seconds(20)).unwrap();
    let now = sim.world().now;
    (sim.snapshot(), now)
}

/// Removes the terminal's colour codes.
fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

#[test]
fn status_nodes_and_why() {
    let (snapshot, now) = busy_cluster();
    let rows: Vec<_> =
        snapshot.nodes.iter().map(|node| nodes::row(node, &snapshot.report, now)).collect();
    let names = snapshot.nodes.iter().map(|node| node.id().as_str()).chain(["4"]);
    let whys = join(names.map(|name| why::explain(&snapshot, name, now).unwrap()), "\n");
    let summary = status::summarize(&snapshot, now);
    insta::assert_snapshot!(plain(
        &[status::render(&summary, now), nodes::render(&rows, now), whys].join("\n\n")
    ));
    insta::assert_snapshot!(
        "json",
        format!("{:#}\n{:#}", serde_json::json!(summary), serde_json::json!(rows[0]))
    );
}

#[test]
fn plan_apply_and_doctor() {
    let (mut snapshot, now) = busy_cluster();
    let retirements = apply::describe_retirements(
        snapshot.clone(),
        &parse(&FILE.replace("ami-0123", "ami-4567")),
        now,
    );
    let agents = [now, now + Duration::hours(2)]
        .map(|time| doctor::render(&doctor::check_agent(snapshot.heartbeat.as_deref(), &[], time)));
    let mut report = Report::clone(&snapshot.report);
    report.demand.push(headcount_core::model::Demand {
        time_limit: None,
        shape: Work::cpus(8).shape,
        count: 3,
        waiting_since: now,
        jobs: vec![],
    });
    snapshot.report = Arc::new(report);
    insta::assert_snapshot!(plain(
        &[DryRun::of(&snapshot, now).render(), retirements, agents.join("\n")].join("\n\n")
    ));
}

#[test]
fn init_writes_a_valid_file_for_each_scheduler() {
    for scheduler in Scheduler::STARTERS {
        for name in ["main", "null", "-", "1e3"] {
            assert_eq!(parse(&init::starter(scheduler, name).0).cluster.as_str(), name);
        }
    }
    let slurm = Scheduler::STARTERS.iter().find(|it| it.kind == "slurm").unwrap();
    insta::assert_snapshot!(<[_; 2]>::from(init::starter(slurm, "main")).join("\n"));
}

#[test]
fn a_replay_adds_up_by_hand() {
    // The node boots for 2 minutes, runs a job for 10, is idle for 3, runs another for 10, and is
    // idle for its timeout of 5. So 30 minutes are paid for, and 20 are busy. The third row is too
    // large to run, and the fourth is malformed.
    let trace = Trace::read(
        "1 0 0 600 4 0 0 4\n2 900 0 600 1 0 0 1\n3 900 0 60 9999 0 0 1\n4 x".as_bytes(),
    )
    .unwrap();
    let config = parse(&include_str!("../../../infra/examples/local.yaml").replace("30s", "5m"));
    let options =
        Options { pool: "cpu".into(), boot_time: Duration::minutes(2), whole_nodes: true };
    let results = replay(&config, &trace, &options).unwrap();
    let minutes = |hours: f64| format!("{:.3}", hours * 60.0);
    assert_eq!(
        [minutes(results.paid_node_hours), minutes(results.busy_node_hours)],
        ["30.000", "20.000"]
    );
    insta::assert_snapshot!(simulate::render(&[simulate::Run { setting: None, results }]));
}

#[test]
fn why_gives_the_forecast_that_keeps_a_node() {
    let config = parse(&include_str!("../../../infra/examples/local.yaml").replace("30s", "auto"));
    let mut sim = Sim::new(config, Dialect::Slurm, 1);
    for _ in 0..3 {
        sim.world().submit(1, &Work::cpus(4).lasting(Duration::minutes(1)));
        sim.run(Duration::minutes(5)).unwrap();
    }
    let (snapshot, now) = (sim.snapshot(), sim.world().now);
    insta::assert_snapshot!(why::explain(&snapshot, snapshot.nodes[0].id().as_str(), now).unwrap());
}
