//! Nodes killed while they run jobs.

use headcount_core::model::Membership;

use super::*;

#[test]
fn a_job_that_lands_between_the_idle_check_and_the_close_finishes() {
    for dialect in Dialect::ALL {
        let mut story = cluster_on(dialect, "cpu: {max_nodes: 1}").with_busy_nodes(1, "1m");
        let id = story.ids().remove(0);
        story.until("12m", |story| story.status(&id) == Status::Draining);
        story.submit(1, &job("20m"));
        story.until("22m", |story| story.finished() == 2);
        assert_eq!((story.launched(), story.requeued()), (1, 0));
    }
}

#[test]
fn shrinking_ends_exactly_the_idle_machine() {
    let mut story = cluster("cpu: {max_nodes: 4, aws: {subnets: [subnet-0a1, subnet-0b2]}}")
        .with_busy_nodes(3, "2h");
    let busy = story.ids();
    story.faults(|faults| faults.sold_out = vec!["c5.xlarge@us-east-1a".into()]);
    story = story.with_busy_nodes(1, "1m");
    story.wait("9m");
    assert_eq!(story.alive(), 4);
    story.wait("3m");
    assert_eq!(story.ids(), busy);
}

#[test]
fn an_overloaded_head_gets_no_node_replaced() {
    let mut story = cluster("cpu: {max_nodes: 100}").with_busy_nodes(50, "2h");
    let ids = story.ids();
    story.world().head.deaf_to = ids[..40].iter().cloned().collect();
    story.world().rates.failed_scheduler_calls = 0.5;
    story.wait("20m");
    assert!(story.alarms().mass_unreachable);
    story.world().head.deaf_to.clear();
    story.wait("5m");
    assert_eq!((story.ids(), story.launched()), (ids, 50));
}

#[test]
fn one_node_that_stays_unreachable_is_replaced() {
    let mut story = cluster("cpu: {max_nodes: 100}").with_busy_nodes(5, "2h");
    let id = story.ids().remove(0);
    story.world().head.deaf_to.insert(id.clone());
    story.wait("10m");
    assert_eq!(story.status(&id), Status::Ready);
    story.wait("3m");
    assert_eq!((story.alive(), story.launched(), story.requeued()), (5, 6, 1));
    assert_says(&story.history(), "leaving: unreachable for its pool's unhealthy_timeout");
}

#[test]
fn a_reboot_is_not_taken_for_a_failure() {
    let mut story = cluster("cpu: {max_nodes: 2, min_nodes: 1}");
    story.wait("5m");
    let ids = story.ids();
    story.world().restart_daemon(&ids[0], time("90s"));
    story.wait("2m");
    story.submit(1, &job("1h"));
    story.wait("20m");
    assert_eq!(story.ids(), ids);
}

#[test]
fn an_error_about_one_node_touches_no_other() {
    let mut story = cluster("cpu: {max_nodes: 20}").with_busy_nodes(16, "2h");
    let id = story.ids().remove(0);
    story.world().head.cursed.insert(id.clone());
    story.request(&id, Some(headcount_core::model::Request::Retire)).unwrap();
    story.submit(2, &job("1m"));
    story.wait("10m");
    assert_eq!((story.alive(), story.finished()), (18, 2));
    assert_says(
        &story.snapshot().heartbeat.unwrap().problems.join("\n"),
        &format!("can't close {id}"),
    );
}

#[test]
fn a_job_does_not_wait_for_ever_on_a_host_that_will_not_reopen() {
    let mut story = cluster("cpu: {max_nodes: 2}").with_busy_nodes(1, "1m");
    let id = story.ids().remove(0);
    story.until("12m", |story| story.status(&id) == Status::Draining);
    story.submit(1, &Work::cpus(1).lasting(time("2h")));
    story.until("1m", |story| story.world().node(&id).unwrap().membership == Membership::Closed);
    story.world().head.cursed.insert(id);
    story.submit(1, &Work::cpus(1).lasting(time("1m")));
    story.until("12m", |story| story.finished() == 2);
    assert_eq!((story.launched(), story.requeued()), (2, 0));
}

#[test]
fn a_head_that_forgets_a_removal_loses_no_job() {
    let mut story = cluster("cpu: {max_nodes: 1, idle_timeout: 1m}\nagent: {poll_interval: 1s}")
        .with_busy_nodes(1, "1m");
    let id = story.ids().remove(0);
    story.world().rates.amnesia = 1.0;
    story.until("5m", |story| story.hosts().is_empty());
    story.world().rates.amnesia = 0.0;
    story.submit(1, &job("5m"));
    story.until("6m", |story| story.finished() == 2);
    assert_eq!(story.world().node(&id).unwrap().membership, Membership::Leaving);
    story.until("1m", |story| story.alive() == 0);
}

#[test]
fn an_admins_hold_outlasts_the_idle_timeout() {
    let mut story = cluster("cpu: {max_nodes: 2}").with_busy_nodes(1, "1m");
    let id = story.ids().remove(0);
    story.world().hold(&id, true);
    story.wait("1h");
    assert_eq!(story.hosts(), std::slice::from_ref(&id));
    story.world().hold(&id, false);
    story.until("12m", |story| story.alive() == 0);
}
