//! Scenarios for a pool with several sizes, in which a small, long job may keep a large node running.

use super::*;

const SIZES: &str = "aws: {instance_types: [c5.large, c5.xlarge, c5.4xlarge]}";

fn cpus(cpus: u64, lasts: &str) -> Work {
    Work::cpus(cpus).lasting(time(lasts))
}

fn limited(cpus: u64, limit: &str) -> Work {
    Work::cpus(cpus).limited_to(time(limit))
}

/// A cluster whose one node has 16 CPUs, of which this job has had nine for a few minutes.
fn with_large_node(keys: &str, first: &Work) -> Scenario {
    let mut scenario = cluster(&format!("cpu: {{{keys}, {SIZES}}}"));
    scenario.submit(1, first);
    scenario.wait("6m");
    assert_eq!(scenario.fleet(), "1 on-demand c5.4xlarge");
    scenario
}

#[test]
fn a_small_long_job_does_not_keep_a_large_node_running() {
    let fleet_after = |keys| {
        let mut scenario = with_large_node(keys, &cpus(9, "20m"));
        scenario.submit(1, &cpus(1, "5h"));
        scenario.wait("40m");
        assert_eq!((scenario.finished(), &*scenario.trouble()), (1, ""));
        scenario.fleet()
    };
    assert_eq!(fleet_after("max_nodes: 9"), "1 on-demand c5.large");
    assert_eq!(fleet_after("max_nodes: 9, right_sizing: false"), "1 on-demand c5.4xlarge");
}

#[test]
fn a_cordoned_node_is_opened_for_a_job_that_suits_it_and_then_closed_again() {
    let launches = |first: Work, second: Work| {
        let mut scenario = with_large_node("max_nodes: 9", &first);
        assert_eq!(scenario.open_hosts(), 0);
        scenario.submit(1, &second);
        scenario.wait("6m");
        let large =
            scenario.ids().into_iter().filter(|id| scenario.world().node(id).unwrap().cordoned);
        assert_eq!((large.count(), scenario.world().head.waiting().count()), (1, 0));
        scenario.launched()
    };
    assert_eq!(launches(limited(9, "5h"), limited(1, "4h")), 1, "it ends first");
    assert_eq!(launches(limited(9, "1h"), limited(1, "4h")), 2, "it would outlast the other");
    assert_eq!(launches(limited(9, "5h"), limited(1, "5h")), 2, "both have a default limit");
    assert_eq!(launches(limited(9, "5h"), cpus(1, "4h")), 2, "it has no limit");
    assert_eq!(launches(cpus(9, "5h"), cpus(6, "4h")), 1, "its own machine would be as large");
}

#[test]
fn a_job_that_can_have_no_machine_of_its_own_takes_a_cordoned_nodes_room() {
    let mut scenario = with_large_node("max_nodes: 9", &cpus(9, "5h"));
    scenario.faults(|faults| faults.on_demand_quota = Some(1));
    scenario.submit(1, &cpus(1, "1m"));
    scenario.until("5m", |scenario| scenario.finished() == 1);

    let mut scenario = with_large_node("max_nodes: 2", &cpus(9, "5h"));
    scenario.submit(1, &cpus(2, "5h"));
    scenario.wait("6m");
    scenario.submit(1, &cpus(1, "1m"));
    scenario.until("3m", |scenario| scenario.finished() == 1);
    assert_eq!(scenario.launched(), 2);
}

#[test]
fn a_cordon_ends_no_job_and_an_operator_can_lift_it() {
    let mut scenario = with_large_node("max_nodes: 9, drain_timeout: 1m", &cpus(9, "3h"));
    scenario.wait("2h");
    let node = scenario.ids().remove(0);
    assert_eq!((scenario.status(&node), &*scenario.trouble()), (Status::Ready, ""));
    scenario.request(&node, Some(headcount_core::model::Request::Protect)).unwrap();
    scenario.until("1m", |scenario| scenario.open_hosts() == 1);
}

#[test]
fn an_idle_large_node_goes_sooner_but_first_serves_the_next_job_of_its_size() {
    let mut scenario = with_large_node("max_nodes: 9", &cpus(9, "5m"));
    scenario.until("5m", |scenario| scenario.finished() == 1);
    scenario.wait("1m");
    scenario.submit(1, &cpus(9, "1m"));
    scenario.until("2m", |scenario| scenario.finished() == 2);
    // A quarter of the pool's ten minutes, and the time that it takes to leave.
    scenario.until("4m", |scenario| scenario.alive() == 0);
    assert_eq!(scenario.launched(), 1);
}

#[test]
fn a_floor_keeps_its_large_node_open() {
    let mut scenario = with_large_node("max_nodes: 9", &cpus(9, "5m"));
    scenario.apply(file(&format!("cpu: {{max_nodes: 9, min_nodes: 1, {SIZES}}}")));
    scenario.wait("1h");
    assert_eq!((scenario.launched(), scenario.open_hosts()), (1, 1));
}

#[test]
fn small_machines_are_bought_unless_that_takes_too_many() {
    let fleet = |max_nodes: u32, jobs, work: Work| {
        let mut scenario = cluster(&format!("cpu: {{max_nodes: {max_nodes}, {SIZES}}}"));
        scenario.submit(jobs, &work);
        scenario.wait("8m");
        assert_eq!(scenario.world().head.waiting().count(), 0);
        scenario.fleet()
    };
    assert_eq!(fleet(999, 16, cpus(1, "1h")), "8 on-demand c5.large");
    assert_eq!(fleet(999, 128, cpus(1, "1h")), "32 on-demand c5.xlarge");
    assert_eq!(fleet(10, 16, cpus(1, "1h")), "1 on-demand c5.4xlarge");

    let mut wide = cpus(1, "1h");
    wide.shape.ranks = 34;
    assert_eq!(fleet(999, 1, wide), "2 on-demand c5.4xlarge, 1 on-demand c5.large");
}

#[test]
fn a_pool_that_is_short_of_machines_or_keeps_them_for_ever_has_no_cordons() {
    let mut scenario = with_large_node("max_nodes: 2", &cpus(9, "5h"));
    scenario.submit(2, &cpus(16, "5h"));
    scenario.wait("6m");
    assert_eq!((scenario.alive(), scenario.open_hosts()), (2, 2));

    let scenario = with_large_node("max_nodes: 9, idle_timeout: never", &cpus(9, "5h"));
    assert_eq!(scenario.open_hosts(), 1);
}

#[test]
fn a_wide_job_that_counts_on_a_cordoned_node_waits_for_one_boot() {
    let mut scenario = with_large_node("max_nodes: 99", &cpus(9, "5m"));
    scenario.until("5m", |scenario| scenario.finished() == 1);
    let mut wide = cpus(1, "1m");
    wide.shape.ranks = 38;
    scenario.submit(1, &wide);
    scenario.until("6m", |scenario| scenario.finished() == 2);
    assert_eq!(scenario.launched(), 3);
}
