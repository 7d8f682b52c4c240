//! Ray and ClearML, whose hosts can't be closed and reopened.

use headcount_core::model::{End, Fleet, Membership};

use super::*;

#[test]
fn a_lingering_worker_is_not_capacity() {
    let mut story = cluster_on(Dialect::ClearMl, "cpu: {max_nodes: 1}").with_busy_nodes(1, "1m");
    story.wait("2m");
    let id = story.ids().remove(0);
    story.world().kill(&id, End::Terminate);
    story.wait("15s");
    story.submit(1, &job("1m"));
    story.until("25s", |story| story.launched() == 2);
    story.until("5m", |story| story.finished() == 2);
    assert!(story.hosts().contains(&id));
}

#[test]
fn a_refused_drain_takes_the_node_back() {
    let mut story = cluster_on(Dialect::Ray, "cpu: {max_nodes: 1}").with_busy_nodes(1, "1m");
    let id = story.ids().remove(0);
    story.world().rates.ambushes = 1.0;
    story.until("12m", |story| !story.world().head.jobs.is_empty() && story.finished() == 1);
    story.wait("5s");
    assert_eq!(story.world().node(&id).unwrap().membership, Membership::Open);
    story.world().rates.ambushes = 0.0;
    story.until("15m", |story| story.alive() == 0);
    assert_eq!((story.finished(), story.launched()), (2, 1));
}

#[test]
fn a_node_that_would_register_open_is_not_ended_while_it_boots() {
    let mut story = cluster_on(Dialect::Ray, "cpu: {max_nodes: 1}");
    story.submit(1, &job("5m"));
    story.wait("2m50s");
    story.set_fleet(Fleet::Stopped { force: false });
    story.until("7m", |story| story.alive() == 0);
    assert_eq!((story.finished(), story.requeued()), (1, 0));
}

#[test]
fn nodes_outlive_a_restart_of_the_head() {
    let mut story = cluster_on(Dialect::Ray, "cpu: {max_nodes: 3}").with_busy_nodes(3, "20m");
    let ids = story.ids();
    story.world().restart_head();
    story.wait("15m");
    assert_eq!((story.hosts(), story.launched()), (ids, 3));
}

#[test]
fn requested_room_is_a_floor_and_not_more_demand() {
    let mut story = cluster_on(Dialect::Ray, "cpu: {max_nodes: 9}").with_busy_nodes(2, "5m");
    story.world().request_room(12, &Work::cpus(1));
    story.wait("1h");
    assert_eq!((story.alive(), story.launched()), (3, 3));
    story.world().request_room(0, &Work::cpus(1));
    story.until("1m", |story| story.alive() == 0);
}
