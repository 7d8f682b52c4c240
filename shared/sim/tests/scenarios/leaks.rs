//! Leaks and runaway bills.

use headcount_core::model::End;

use super::*;

#[test]
fn nothing_is_launched_once_the_jobs_are_cancelled() {
    let mut story = cluster("cpu: {max_nodes: 4}\nagent: {poll_interval: 30s}");
    story.submit(4, &job("1h"));
    story.wait("2m");
    story.world().head.cancel(|_| true);
    story.wait("40s");
    for id in story.ids() {
        story.world().kill(&id, End::Terminate);
    }
    story.wait("24h");
    assert_eq!((story.launched(), story.alive()), (4, 0));
}

#[test]
fn a_silent_head_launches_nothing_raises_an_alarm_and_is_reaped_at_last() {
    let mut story =
        cluster("cpu: {max_nodes: 4}\nagent: {terminate_nodes_after: 6h}").with_busy_nodes(4, "2d");
    story.submit(4, &job("1h"));
    story.wait("1m");
    story.world().agent_is_off = true;
    story.wait("2m");
    let id = story.ids().remove(0);
    story.world().kill(&id, End::Terminate);
    story.wait("5h50m");
    assert_eq!((story.launched(), story.alive()), (4, 3));
    assert!(story.alarms().agent_silent);
    story.wait("12m");
    assert_eq!(story.alive(), 0);
    assert_says(&story.history(), "the agent was silent for terminate_nodes_after");
}

#[test]
fn deleting_the_stack_leaves_no_instance() {
    let mut story = cluster(
        "cpu: {max_nodes: 9, on_idle: stop, idle_timeout: 1m}, other: {max_nodes: 1, queues: [other]}",
    );
    story.submit(2, &job("1m"));
    story = story.with_busy_nodes(5, "2h");
    story.until("5m", |story| story.in_state(State::Stopped) == 2);
    story.faults(|faults| (faults.describe_lag_seconds, faults.lose_launch_replies) = (290.0, 1));
    story.submit(1, &job("1h").in_queue("other"));
    story.until("1m", |story| story.launched() == 8);
    story.world().rates.failed_cloud_calls = 0.5;
    story.tear_down().unwrap();
    assert_eq!(story.in_state(State::Gone), 8);
}

#[test]
fn a_protected_instance_holds_up_no_other_and_is_reported() {
    let mut story = cluster("cpu: {max_nodes: 3}").with_busy_nodes(3, "1m");
    let id = story.ids().remove(1);
    story.world().region.instances.get_mut(&id).unwrap().protected = true;
    story.wait("15m");
    assert_eq!(story.ids(), std::slice::from_ref(&id));
    assert_says(&story.world().node(&id).unwrap().reason(), "disableApiTermination");
}

#[test]
fn slow_deletes_go_out_together_and_block_nothing() {
    let mut story = cluster("cpu: {max_nodes: 50}").with_busy_nodes(50, "1m");
    story.faults(|faults| faults.terminate_seconds = 600.0);
    let ids = story.ids();
    story.until("13m", |story| story.alive() < 50);
    story.wait("30s");
    assert!(ids.iter().all(|id| story.status(id) == Status::Terminating));
    story.submit(1, &job("1m"));
    story.until("15s", |story| story.alive() == 1);
}
