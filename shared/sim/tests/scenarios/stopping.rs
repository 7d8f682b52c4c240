//! `on_idle: stop`.

use super::*;

const POOL: &str = "max_nodes: 9, on_idle: stop, idle_timeout: 1m";

fn with_stopped_nodes(nodes: u32, more: &str) -> Story {
    let mut story = cluster(&format!("cpu: {{{POOL}, {more}}}")).with_busy_nodes(nodes, "1m");
    story.wait("6m");
    story
}

#[test]
fn stopped_nodes_are_started_before_new_ones_are_launched() {
    let story = with_stopped_nodes(2, "");
    assert_eq!((story.in_state(State::Stopped), story.hosts()), (2, vec![]));
    let story = story.with_busy_nodes(3, "1h");
    assert_eq!((story.alive(), story.launched()), (3, 3));
}

#[test]
fn stopped_nodes_are_capped_by_count_and_age() {
    let mut story = with_stopped_nodes(3, "max_stopped_nodes: 2, stopped_timeout: 1h");
    assert_eq!(story.in_state(State::Stopped), 2);
    story.wait("1h");
    assert_eq!(story.in_state(State::Stopped), 0);
    assert_says(&story.history(), "stopped for its pool's stopped_timeout");
}

#[test]
fn a_stopped_node_with_an_old_image_is_never_started() {
    let mut story = with_stopped_nodes(1, "");
    story.apply(file(&format!("cpu: {{{POOL}, aws: {{image: ami-0fedcba9876543210}}}}")));
    story = story.with_busy_nodes(1, "1m");
    story.wait("6m");
    story = story.with_busy_nodes(2, "1h");
    assert_eq!((story.launched(), story.in_state(State::Gone)), (3, 1));
    assert!(story.world().alive().all(|instance| instance.image == "ami-0fedcba9876543210"));
}

#[test]
fn spot_nodes_are_terminated_instead() {
    let mut story = cluster(&format!("cpu: {{{POOL}, capacity_type: [spot, on-demand]}}"));
    story.faults(|faults| faults.spot_quota = Some(3));
    story = story.with_busy_nodes(4, "1m");
    story.wait("5m");
    assert_eq!((story.in_state(State::Stopped), story.in_state(State::Gone)), (1, 3));
}

#[test]
fn a_node_that_will_not_start_is_replaced_by_a_launch() {
    for starts_fail_late in [false, true] {
        let mut story = with_stopped_nodes(1, "aws: {instance_types: [c5.xlarge, m5.xlarge]}");
        story.faults(|faults| {
            (faults.sold_out, faults.starts_fail_late) =
                (vec!["c5.xlarge".into()], starts_fail_late);
        });
        story.submit(1, &job("1h"));
        story.until("2m", |story| story.fleet() == "1 on-demand m5.xlarge");
    }
}

/// With one node that boots in seconds and has only just stopped.
fn just_stopped() -> Story {
    let mut story =
        cluster("cpu: {max_nodes: 1, on_idle: stop, idle_timeout: 1s}\nagent: {poll_interval: 1s}");
    story.world().boot_time = time("5s");
    story.submit(1, &job("1s"));
    story.until("2m", |story| story.in_state(State::Stopped) == 1);
    story
}

#[test]
fn no_node_is_started_while_a_stop_may_be_on_its_way_nor_the_reverse() {
    let mut story = just_stopped();
    story.submit(1, &job("1s"));
    story.wait("50s");
    assert_eq!(story.in_state(State::Stopped), 1);

    story.until("20s", |story| story.alive() == 1);
    story.wait("50s");
    assert_eq!((story.finished(), story.hosts(), story.alive()), (2, vec![], 1));
    story.until("20s", |story| story.in_state(State::Stopped) == 1);
}

#[test]
fn a_node_that_is_being_started_is_not_terminated_as_a_stopped_one() {
    let mut story = just_stopped();
    story.wait("2m");
    story.world().rates.lost_events = 1.0;
    story.submit(1, &job("1h"));
    story.until("10s", |story| story.alive() == 1);
    let id = story.world().alive().next().unwrap().id.clone();
    story.world().guests.get_mut(&id).unwrap().hidden_until = jiff::Timestamp::MAX;

    story.apply(file("cpu: {max_nodes: 1, on_idle: stop, max_stopped_nodes: 0}"));
    story.wait("30s");
    assert_eq!((story.alive(), story.launched()), (1, 1));
}
