//! Scenarios in which machines could be left running, or go on being launched, with nobody using
//! them. Each would end in a large bill.

use headcount_core::model::End;

use super::*;

/// Machines die after their jobs were cancelled. An autoscaler that holds on to a target size would
/// replace them, for ever.
#[test]
fn nothing_is_launched_once_the_jobs_are_cancelled() {
    let mut scenario = cluster("cpu: {max_nodes: 4}\nagent: {poll_interval: 30s}");
    scenario.submit(4, &job("1h"));
    scenario.wait("2m");
    scenario.world().head.cancel(|_| true);
    scenario.wait("40s");
    for id in scenario.ids() {
        scenario.world().kill(&id, End::Terminate);
    }
    scenario.wait("24h");
    assert_eq!((scenario.launched(), scenario.alive()), (4, 0));
}

/// The agent stops while its last report still shows waiting jobs. That report must not buy more
/// machines, and those that run must not be paid for without end.
#[test]
fn a_silent_head_launches_nothing_raises_an_alarm_and_is_reaped_at_last() {
    let mut scenario =
        cluster("cpu: {max_nodes: 4}\nagent: {terminate_nodes_after: 6h}").with_busy_nodes(4, "2d");
    scenario.submit(4, &job("1h"));
    scenario.wait("1m");
    scenario.world().agent_is_off = true;
    scenario.wait("2m");
    let id = scenario.ids().remove(0);
    scenario.world().kill(&id, End::Terminate);
    scenario.wait("5h50m");
    assert_eq!((scenario.launched(), scenario.alive()), (4, 3));
    assert!(scenario.alarms().agent_silent);
    scenario.wait("12m");
    assert_eq!(scenario.alive(), 0);
    assert_says(&scenario.history(), "the agent was silent for terminate_nodes_after");
}

/// The stack is deleted with five machines running, two stopped, and one whose launch lost its
/// reply and that no listing shows yet. Half of all calls to the cloud fail.
#[test]
fn deleting_the_stack_leaves_no_instance() {
    let mut scenario = cluster(
        "cpu: {max_nodes: 9, on_idle: stop, idle_timeout: 1m}, \
         other: {max_nodes: 1, queues: [other]}",
    );
    scenario.submit(2, &job("1m"));
    scenario = scenario.with_busy_nodes(5, "2h");
    scenario.until("5m", |scenario| scenario.in_state(State::Stopped) == 2);
    scenario
        .faults(|faults| (faults.describe_lag_seconds, faults.lose_launch_replies) = (290.0, 1));
    scenario.submit(1, &job("1h").in_queue("other"));
    scenario.until("1m", |scenario| scenario.launched() == 8);
    scenario.world().rates.failed_cloud_calls = 0.5;
    scenario.tear_down().unwrap();
    assert_eq!(scenario.in_state(State::Gone), 8);
}

/// Someone has turned on termination protection for one instance, which on EC2 fails the whole call
/// that names it.
#[test]
fn a_protected_instance_holds_up_no_other_and_is_reported() {
    let mut scenario = cluster("cpu: {max_nodes: 3}").with_busy_nodes(3, "1m");
    let id = scenario.ids().remove(1);
    scenario.world().region.instances.get_mut(&id).unwrap().protected = true;
    scenario.wait("15m");
    assert_eq!(scenario.ids(), std::slice::from_ref(&id));
    assert_says(&scenario.world().node(&id).unwrap().reason(), "disableApiTermination");
}

/// A cloud can take ten minutes to delete a machine. An autoscaler that waits for each in turn does
/// nothing else for hours.
#[test]
fn slow_deletes_go_out_together_and_block_nothing() {
    let mut scenario = cluster("cpu: {max_nodes: 50}").with_busy_nodes(50, "1m");
    scenario.faults(|faults| faults.terminate_seconds = 600.0);
    let ids = scenario.ids();
    scenario.until("13m", |scenario| scenario.alive() < 50);
    scenario.wait("30s");
    assert!(ids.iter().all(|id| scenario.status(id) == Status::Terminating));
    scenario.submit(1, &job("1m"));
    scenario.until("15s", |scenario| scenario.alive() == 1);
}

#[test]
fn a_machine_that_will_not_go_still_counts_against_the_cap() {
    let mut scenario = cluster("cpu: {max_nodes: 2, idle_timeout: 1m}");
    scenario.world().protects_new_instances = true;
    for _ in 0..3 {
        scenario.submit(2, &job("1m"));
        scenario.wait("15m");
    }
    assert_eq!(scenario.alive(), 2);
    assert_says(&scenario.trouble(), "the cloud would not end");
}

#[test]
fn a_termination_that_is_refused_is_sent_again_within_seconds() {
    let mut scenario = cluster("cpu: {max_nodes: 1, idle_timeout: 1m}");
    scenario.world().protects_new_instances = true;
    scenario = scenario.with_busy_nodes(1, "1m");
    let id = scenario.ids()[0].clone();
    scenario.until("5m", |scenario| scenario.world().node(&id).unwrap().end_error.is_some());
    scenario.world().region.instances.get_mut(&id).unwrap().protected = false;
    scenario.until("30s", |scenario| scenario.alive() == 0);
}

/// Their intents take several batches to write.
#[test]
fn hundreds_of_nodes_that_fall_idle_at_once_all_go() {
    let mut scenario = cluster("cpu: {max_nodes: 450, min_nodes: 450, idle_timeout: 0s}");
    scenario.until("10m", |scenario| scenario.open_hosts() == 450);
    scenario.wait("30s");
    scenario.apply(file("cpu: {max_nodes: 450, idle_timeout: 0s}"));
    scenario.until("90s", |scenario| scenario.alive() == 0);
}
