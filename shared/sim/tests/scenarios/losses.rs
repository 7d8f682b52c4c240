//! Machines that die by themselves, and heads that go away.

use headcount_core::model::{End, Fleet, NoticeKind};

use super::*;

#[test]
fn nodes_killed_by_hand_leave_the_scheduler_and_are_replaced() {
    for dialect in [Dialect::Slurm, Dialect::GridEngine, Dialect::Ray] {
        let mut story = cluster_on(dialect, "cpu: {max_nodes: 3}").with_busy_nodes(3, "10m");
        let ids = story.ids();
        story.world().rates.lost_events = 1.0;
        story.world().rates.failed_scheduler_calls = 0.3;
        for id in &ids {
            story.world().kill(id, End::Terminate);
        }
        story.until("3m", |story| story.hosts().iter().all(|host| !ids.contains(host)));
        story.until("16m", |story| story.finished() == 3);
        assert_eq!((story.launched(), story.requeued()), (6, 3));
    }
}

#[test]
fn a_head_that_was_off_for_days_finds_its_hosts_right_with_every_event_lost() {
    for dialect in [Dialect::Slurm, Dialect::GridEngine] {
        let mut story = cluster_on(dialect, "cpu: {max_nodes: 9, min_nodes: 2}");
        story.wait("5m");
        let old = story.ids();
        story.submit(3, &job("1m"));
        story.until("1m", |story| story.alive() == 3);
        story.world().rates.lost_events = 1.0;
        let back = story.world().now + time("15d");
        story.world().head.down_until = back;
        story.world().agent_is_off = true;
        story.wait("5m");
        story.world().kill(&old[0], End::Terminate);
        story.wait("15d");

        let living = story.ids();
        story.world().agent_is_off = false;
        story.until("1m", |story| living.iter().all(|id| story.status(id) == Status::Ready));
        assert!(!story.hosts().contains(&old[0]));
    }
}

#[test]
fn after_a_restart_of_the_head_only_the_nodes_that_never_return_are_replaced() {
    let mut story = cluster("cpu: {max_nodes: 12, min_nodes: 12}");
    story.wait("5m");
    let ids = story.ids();
    story.world().head.deaf_to = ids.iter().cloned().collect();
    story.wait("2m");
    story.world().head.deaf_to = ids[..2].iter().cloned().collect();
    story.wait("7m");
    assert_eq!(story.ids(), ids);
    story.wait("8m");
    assert_eq!((story.alive(), story.launched()), (12, 14));
    assert!(ids[2..].iter().all(|id| story.status(id) == Status::Ready));
}

#[test]
fn a_spot_warning_closes_the_host_and_starts_its_replacement_first() {
    for kind in [NoticeKind::Interruption, NoticeKind::Rebalance] {
        let mut story =
            cluster("cpu: {max_nodes: 2, capacity_type: spot}").with_busy_nodes(1, "30m");
        let id = story.ids().remove(0);
        story.world().warn(&id, kind, time("2m"));
        story.until("15s", |story| story.world().head.hosts[&id].closed && story.alive() == 2);
        story.until("2m15s", |story| story.requeued() == 1);
        story.until("35m", |story| story.finished() == 1);
        assert_eq!((story.launched(), story.requeued()), (2, 1));
    }
}

#[test]
fn a_retirement_lets_the_job_finish_and_buys_nothing_early() {
    let mut story = cluster("cpu: {max_nodes: 2}").with_busy_nodes(1, "30m");
    let id = story.ids().remove(0);
    story.world().warn(&id, NoticeKind::Maintenance, time("7d"));
    story.until("32m", |story| story.alive() == 0);
    assert_eq!((story.finished(), story.launched()), (1, 1));
    assert_says(&story.history(), "the cloud has scheduled its retirement");
}

#[test]
fn a_loss_without_warning_requeues_its_job_once() {
    for how in [End::Terminate, End::Stop] {
        let mut story =
            cluster("cpu: {max_nodes: 2, capacity_type: spot}").with_busy_nodes(1, "30m");
        let id = story.ids().remove(0);
        story.world().kill(&id, how);
        story.until("2m", |story| story.requeued() == 1);
        story.until("50m", |story| story.finished() == 1 && story.in_state(State::Gone) == 2);
        assert_eq!((story.launched(), story.requeued()), (2, 1));
    }
}

#[test]
fn stop_a_week_with_the_head_off_and_start_need_no_manual_step() {
    for dialect in Dialect::ALL {
        let mut story =
            cluster_on(dialect, "cpu: {max_nodes: 4, min_nodes: 2}").with_busy_nodes(2, "5m");
        story.set_fleet(Fleet::Stopped { force: false });
        story.until("7m", |story| story.alive() == 0);
        story.submit(1, &job("1m"));
        story.wait("1m");
        assert_eq!(story.finished(), 2);
        assert_says(&story.waits(), "the fleet is stopped");
        story.world().agent_is_off = true;
        story.wait("7d");
        assert!(!story.alarms().agent_silent);

        story.world().agent_is_off = false;
        story.set_fleet(Fleet::Running);
        story.wait("8m");
        assert_eq!((story.hosts(), story.alive(), story.finished()), (story.ids(), 2, 3));
    }
}

#[test]
fn a_forced_stop_needs_no_head_and_leaves_no_ghost() {
    let mut story = cluster_on(Dialect::GridEngine, "cpu: {max_nodes: 4}").with_busy_nodes(2, "1d");
    story.world().agent_is_off = true;
    story.wait("5m");
    story.set_fleet(Fleet::Stopped { force: true });
    story.until("5s", |story| story.alive() == 0);
    story.wait("1d");
    story.world().agent_is_off = false;
    story.until("1m", |story| story.hosts().is_empty() && story.requeued() == 2);
}
