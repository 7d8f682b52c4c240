//! Scenarios for a cluster so busy that the components have to hold themselves back.

use headcount_core::{
    model::{HostState, Membership, Report},
    ports::Clock,
};

use super::*;

#[test]
fn a_busy_cluster_publishes_few_reports_and_yet_launches_for_a_new_job_at_once() {
    let mut scenario = cluster(
        "cpu: {max_nodes: 200}, other: {max_nodes: 1, queues: [other]}
agent: {poll_interval: 2s}",
    );
    for seconds in 0..200 {
        scenario.submit(1, &Work::cpus(3).lasting(time("5h")));
        scenario.submit(1, &Work::cpus(1).lasting(Duration::seconds(600 + seconds * 2)));
    }
    scenario.wait("15m");

    let mut versions = vec![];
    let finished = scenario.finished();
    for _ in 0..60 {
        scenario.wait("2s");
        let port = scenario.link();
        versions.push(scenario.finish(Table(&port).only::<Report>()).unwrap().unwrap().version);
    }
    versions.dedup();
    assert!(scenario.finished() - finished > 45, "most views differ from the last");
    assert!((8..=12).contains(&versions.len()), "{} reports", versions.len());

    scenario.submit(1, &job("1h").in_queue("other"));
    scenario.until("7s", |scenario| scenario.launched() == 201);
}

/// If the agent died then, the next would take the host's absence for a loss, and wait for ever.
#[test]
fn no_host_is_removed_while_the_stored_report_shows_it_open() {
    let mut scenario =
        cluster("cpu: {max_nodes: 100, idle_timeout: 1s}\nagent: {poll_interval: 2s}");
    for node in 0..100 {
        scenario.submit(1, &Work::cpus(4).lasting(Duration::seconds(300 + node * 7)));
    }
    scenario.wait("5m");
    let mut leaving = 0;
    // The last job ends within twenty minutes.
    for _ in 0..600 {
        scenario.wait("2s");
        let snapshot = scenario.snapshot();
        for node in snapshot.nodes.iter().filter(|it| it.membership == Membership::Leaving) {
            let state = snapshot.report.host(node.id()).map(|host| host.state);
            assert_ne!(state, Some(HostState::Open), "{}", node.id());
            leaving += 1;
        }
    }
    assert!(leaving >= 100);
    assert_eq!(scenario.alive(), 0);
}

#[test]
fn a_run_waits_for_its_turn_but_not_for_ever() {
    let mut scenario = cluster("cpu: {max_nodes: 9}");
    let port = &scenario.link();
    scenario.wait("1m");
    scenario.world().scale_is_off = true;
    let now = port.now();
    let turn = headcount_core::model::Turn { last_conflict_at: now, taken_at: Some(now) };
    let before = scenario.finish(Table(port).only()).unwrap();
    scenario.finish(Table(port).replace(before.as_ref(), turn)).unwrap().unwrap();
    scenario.submit(1, &job("1h"));

    // The run that has the turn never gives it back.
    let run = Invocation { store: port, clouds: port, clock: port, deadline: jiff::Timestamp::MAX };
    scenario.finish(run.scale()).unwrap();
    assert!((now + time("10s")..now + time("12s")).contains(&port.now()));
    let after = scenario.finish(Table(port).only::<headcount_core::model::Turn>()).unwrap();
    assert_eq!((scenario.launched(), after.unwrap().taken_at), (1, None));
}
