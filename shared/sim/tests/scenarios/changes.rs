//! Changing a running cluster.

use headcount_core::{model::Request, plan::plan};

use super::*;

fn draining(story: &Story) -> usize {
    story
        .ids()
        .iter()
        .filter(|id| story.world().node(id).is_some_and(|it| it.status() == Status::Draining))
        .count()
}

#[test]
fn a_lower_cap_is_reached_as_jobs_end() {
    let mut story = cluster("cpu: {max_nodes: 10, idle_timeout: never}");
    story.submit(4, &job("1m"));
    story = story.with_busy_nodes(6, "30m");
    story.wait("2m");
    story.apply(file("cpu: {max_nodes: 4, idle_timeout: never}"));
    story.wait("2m");
    assert_eq!(story.alive(), 6);
    story.wait("30m");
    assert_eq!((story.alive(), story.finished(), story.requeued()), (4, 10, 0));
}

#[test]
fn a_new_image_rolls_out_a_fifth_at_a_time() {
    let mut story = cluster("cpu: {max_nodes: 10}").with_busy_nodes(10, "20m");
    story.submit(60, &job("20m"));
    story.apply(file("cpu: {max_nodes: 10, aws: {image: ami-0fedcba9876543210}}"));
    story.until("2h", |story| {
        assert!(draining(story) <= 2);
        story.world().alive().all(|instance| instance.image == "ami-0fedcba9876543210")
    });
    assert_eq!(story.requeued(), 0);
}

#[test]
fn a_change_that_leaves_the_machine_alone_replaces_nothing() {
    let mut story = cluster("cpu: {max_nodes: 4}").with_busy_nodes(2, "1h");
    let more = "aws: {instance_types: [m5.xlarge, c5.xlarge], subnets: [subnet-0a1, subnet-0b2], tags: {team: a}}";
    story.apply(file(&format!(
        "cpu: {{max_nodes: 9, idle_timeout: 1m, price_per_hour: 1, {more}}}"
    )));
    story.wait("5m");
    assert_eq!(draining(&story), 0);
}

#[test]
fn a_removed_pool_finishes_its_jobs_and_goes() {
    let mut story = cluster("old: {max_nodes: 2}").with_busy_nodes(2, "20m");
    story.apply(file("new: {max_nodes: 2}"));
    story.until("22m", |story| story.alive() == 0);
    assert_eq!(story.finished(), 2);
    assert_says(&story.history(), "its pool is no longer in the cluster file");
}

#[test]
fn an_old_node_is_replaced_after_expire_after() {
    let mut story = cluster("cpu: {max_nodes: 1, min_nodes: 1, expire_after: 1h}");
    story.wait("59m");
    assert_eq!(story.launched(), 1);
    story.wait("4m");
    assert_eq!((story.launched(), story.alive()), (2, 1));
}

#[test]
fn a_retired_node_finishes_first_and_a_protected_one_stays() {
    let mut story = cluster("cpu: {max_nodes: 2}").with_busy_nodes(2, "5m");
    let [retired, protected] = &story.ids()[..] else { panic!("not two nodes") };
    story.request(retired, Some(Request::Retire)).unwrap();
    story.request(protected, Some(Request::Protect)).unwrap();
    assert!(story.request(protected, Some(Request::ForceRetire)).is_err());
    story.until("6m", |story| story.alive() == 1);
    story.apply(file("other: {max_nodes: 2}"));
    story.wait("1h");
    assert_eq!((&story.ids()[0], story.finished()), (protected, 2));
    story.request(protected, None).unwrap();
    story.until("1m", |story| story.alive() == 0);
}

#[test]
fn a_dry_run_equals_the_live_pass() {
    let mut story = cluster("cpu: {max_nodes: 4}");
    story.wait("2m");
    story.world().rates.lost_events = 2.0;
    story.submit(3, &job("1h"));
    story.until("15s", |story| !story.snapshot().report.demand.is_empty());
    let now = story.world().now;
    let dry = plan(&story.snapshot(), now).unwrap();
    assert_eq!((dry.launches[0].count(), story.launched()), (3, 0));
    story.until("2m", |story| story.launched() == 3);
    assert_eq!(story.snapshot().launches[0].source, dry.launches[0].source);
}
