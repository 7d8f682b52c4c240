//! Scenarios in which a node that is to go has work that lasts.

use headcount_core::model::{NoticeKind, Request, Status};
use headcount_sim::head::Dialect;

use crate::{assert_says, cluster, cluster_on, file, job, time};

#[test]
fn a_long_drain_is_shown_and_by_default_never_cut_short() {
    for dialect in Dialect::ALL {
        let mut scenario = cluster_on(dialect, "cpu: {max_nodes: 1}").with_busy_nodes(1, "3h");
        let id = scenario.ids().remove(0);
        scenario.request(&id, Some(Request::Retire)).unwrap();
        scenario.wait("29m");
        assert_eq!(scenario.trouble(), "", "{dialect:?}");
        scenario.wait("2m");
        assert_says(&scenario.trouble(), "work still holds 1 node that should go");
        assert!(scenario.problems().iter().all(|problem| problem.alarm.is_none()));
        scenario.until("3h", |scenario| scenario.alive() == 0);
        assert_eq!((scenario.finished(), scenario.requeued()), (1, 0));
    }
}

#[test]
fn drain_timeout_ends_a_node_with_its_jobs_and_frees_the_pool() {
    for dialect in Dialect::ALL {
        let pool = "cpu: {max_nodes: 1, drain_timeout: 20m}";
        let mut scenario = cluster_on(dialect, pool).with_busy_nodes(1, "3h");
        let id = scenario.ids().remove(0);
        scenario.wait("1h");
        scenario.request(&id, Some(Request::Retire)).unwrap();
        scenario.wait("19m");
        assert_eq!(scenario.requeued(), 0);
        scenario.until("8m", |scenario| scenario.requeued() == 1 && scenario.launched() == 2);
        assert_says(&scenario.history(), "its jobs outlasted its pool's drain_timeout");
    }
}

#[test]
fn drain_timeout_spares_a_node_that_is_protected_or_held() {
    let pool = |more: &str| format!("cpu: {{max_nodes: 2, drain_timeout: 5m{more}}}");
    let mut scenario = cluster(&pool("")).with_busy_nodes(2, "3h");
    let ids = scenario.ids();
    scenario.request(&ids[0], Some(Request::Protect)).unwrap();
    scenario.world().hold(&ids[1], true);
    scenario.wait("1m");
    scenario.apply(file(&pool(", env: {A: b}")));
    scenario.wait("1h");
    assert_eq!((scenario.status(&ids[1]), scenario.requeued()), (Status::Draining, 0));
}

/// No job may be killed so that another can start.
#[test]
fn drain_timeout_spares_a_node_that_only_makes_room() {
    let pools = "cpu: {max_nodes: 1, drain_timeout: 1m}, big: {max_nodes: 1, aws: {instance_types: [c5.4xlarge]}}
max_nodes: 1";
    let mut scenario = cluster(pools).with_busy_nodes(1, "1h");
    scenario.submit(1, &job("1m").with("cpus", 16));
    scenario.until("80m", |scenario| scenario.finished() == 2);
    assert_says(&scenario.history(), "need its share of a cap");
    assert_eq!(scenario.requeued(), 0);
}

/// Ray Train takes a close for a spot warning, and ends its workers two minutes later.
#[test]
fn ray_closes_a_busy_node_only_when_the_cloud_is_taking_it_back() {
    let mut scenario = cluster_on(Dialect::Ray, "cpu: {max_nodes: 1}").with_busy_nodes(1, "3h");
    let id = scenario.ids().remove(0);
    scenario.request(&id, Some(Request::Retire)).unwrap();
    scenario.world().warn(&id, NoticeKind::Rebalance, time("1h"));
    scenario.wait("10m");
    assert_eq!(scenario.open_hosts(), 1);
    scenario.world().warn(&id, NoticeKind::Interruption, time("2m"));
    scenario.until("15s", |scenario| scenario.open_hosts() == 0);
}
