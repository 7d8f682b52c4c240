//! Scenarios in which what headcount sees of the cloud, the table or the scheduler is empty,
//! partial or late. It must neither write a live machine off nor launch the same one again.

use headcount_core::model::Request;

use super::*;

/// The table holds 75 nodes in pages of 30, some of which fail, and the cloud's listings leave
/// machines out. None of that means that a node is gone.
#[test]
fn every_page_is_read_and_one_absence_ends_nothing() {
    let mut scenario = cluster("cpu: {max_nodes: 100}").with_busy_nodes(75, "2h");
    let ids = scenario.ids();
    scenario.world().rates.omissions = 0.2;
    scenario.world().rates.failed_store_calls = 0.05;
    let until = scenario.world().now + time("4m");
    scenario.world().guests.get_mut(&ids[0]).unwrap().hidden_until = until;
    scenario.wait("20m");
    assert!(ids.iter().all(|id| scenario.status(id) == Status::Ready));
    assert_eq!(scenario.launched(), 75);
}

/// EC2 may deny for minutes that a new instance exists. On top of that, the launch's reply may be
/// lost, and sending it again may name no instance.
#[test]
fn instances_that_do_not_exist_yet_are_not_launched_again() {
    for (lost_replies, replays_name_nothing) in [(0, false), (1, false), (1, true)] {
        let mut scenario = cluster("cpu: {max_nodes: 10}");
        scenario.faults(|faults| {
            *faults = Faults {
                describe_lag_seconds: 280.0,
                lose_launch_replies: lost_replies,
                replays_name_nothing,
                ..faults.clone()
            };
        });
        scenario.submit(3, &job("5m"));
        scenario.until("30m", |scenario| scenario.finished() == 3 && scenario.alive() == 0);
        assert_eq!(scenario.launched(), 3);
    }
}

/// A large launch stays `pending` for minutes, and sends no events. The machines must count as on
/// their way, and not as failed boots.
#[test]
fn five_hundred_slow_starters_count_as_booting() {
    let mut scenario = cluster("cpu: {max_nodes: 1000}");
    scenario.faults(|faults| faults.boot_seconds = 120.0);
    scenario.world().rates.lost_events = 1.0;
    scenario.submit(500, &job("1h"));
    scenario.wait("3m");
    assert_eq!(scenario.waits(), "500 jobs (cpus=1 exclusive in batch): nodes are on their way");
    scenario.wait("4m");
    assert_eq!((scenario.hosts().len(), scenario.launched()), (500, 500));
    assert!(scenario.plan_state().boots.is_empty());
}

/// Nodes join one by one while calls are slow, so jobs start between the read of the hosts and the
/// read of the jobs. One that was counted in both would get a second machine.
#[test]
fn work_is_never_counted_as_both_waiting_and_running() {
    let mut scenario = cluster("cpu: {max_nodes: 200, boot_timeout: 30m}");
    scenario.world().rates.slow_boots = 1.0;
    scenario.world().rates.slow_calls = 0.1;
    scenario.submit(64, &job("2h"));
    scenario.wait("26m");
    assert_eq!((scenario.launched(), scenario.world().head.waiting().count()), (64, 0));
}

/// A thousand events arrive at once while half of all calls are throttled. One call for each event
/// would exhaust the rate limit, and a throttled call must not be read as gone or sold out.
#[test]
fn calls_grow_with_pages_and_throttling_means_nothing() {
    let mut scenario = cluster("cpu: {max_nodes: 1000}");
    scenario.world().page_size = 1000;
    scenario.world().rates.lost_events = 1.0;
    scenario = scenario.with_busy_nodes(1000, "2h");
    scenario.wait("3m");
    let (ids, calls) = (scenario.ids(), scenario.world().cloud_calls);
    scenario.world().rates = headcount_sim::Rates { failed_cloud_calls: 0.5, ..Default::default() };
    for node in ids.clone() {
        scenario.world().send(headcount_core::handlers::Hint { node, news: None });
    }
    scenario.wait("5m");
    assert!(scenario.world().cloud_calls - calls < 40);
    assert!(ids.iter().all(|id| scenario.status(id) == Status::Ready));
    assert!(scenario.plan_state().cooldowns.is_empty());
}

/// Listing every node at each poll would be costly on a large table, but a change must still be
/// noticed within seconds.
#[test]
fn the_agent_reads_the_nodes_once_a_minute_and_after_a_change() {
    let mut scenario =
        cluster("cpu: {max_nodes: 3}\nagent: {poll_interval: 2s}").with_busy_nodes(3, "2h");
    scenario.world().agent_listings = 0;
    scenario.wait("10m");
    assert_eq!(scenario.world().agent_listings, 10);

    for id in scenario.ids() {
        scenario.world().kill(&id, headcount_core::model::End::Terminate);
        scenario.until("10s", |scenario| !scenario.hosts().contains(&id));
    }
}

/// An adapter may print an empty view while its scheduler restarts. A host that was last seen busy
/// is then unknown, and not gone.
#[test]
fn an_empty_view_ends_no_node_that_is_being_drained() {
    for dialect in Dialect::ALL {
        let mut scenario = cluster_on(dialect, "cpu: {max_nodes: 1}").with_busy_nodes(1, "20m");
        let id = scenario.ids()[0].clone();
        scenario.request(&id, Some(Request::Retire)).unwrap();
        scenario.wait("1m");
        let until = scenario.world().now + time("5m");
        scenario.world().head.blank_until = until;
        scenario.wait("4m");
        assert_says(&scenario.trouble(), "the scheduler can't reach 1 node");
        scenario.until("20m", |scenario| scenario.alive() == 0);
        assert_eq!((scenario.finished(), scenario.requeued()), (1, 0), "{dialect:?}");
    }
}

#[test]
fn a_long_empty_view_is_mass_silence() {
    for dialect in Dialect::ALL {
        let mut scenario = cluster_on(dialect, "cpu: {max_nodes: 4}").with_busy_nodes(4, "2h");
        for id in scenario.ids() {
            scenario.request(&id, Some(Request::Retire)).unwrap();
        }
        scenario.wait("1m");
        scenario.world().head.blank_until = jiff::Timestamp::MAX;
        scenario.wait("1h");
        assert_eq!(scenario.alive(), 4, "{dialect:?}");
        assert!(scenario.alarms().mass_unreachable);
    }
}

/// A replay takes the launch over, and the first sender's answer is then dropped. So it must wait
/// until that sender is dead.
#[test]
fn a_launch_with_no_answer_is_replayed_only_after_a_minute() {
    let mut scenario = cluster("cpu: {max_nodes: 1}");
    // It gets no machine, so no look-up can answer for it.
    scenario.faults(|it| (it.lose_launch_replies, it.sold_out) = (1, vec!["c5.xlarge".into()]));
    scenario.submit(1, &job("5m"));
    let sent =
        |scenario: &Scenario| scenario.world().timeline().concat().matches("scale: launch").count();
    scenario.until("20s", |scenario| sent(scenario) == 1);
    scenario.wait("55s");
    assert_eq!(sent(&scenario), 1);
    scenario.until("20s", |scenario| sent(scenario) == 2);
}
