//! Scenarios in which an operator changes a running cluster. The change must take effect without
//! stopping the fleet and without killing a job.

use headcount_core::{
    model::{Reason, Request},
    plan::{plan, unwanted_nodes},
};

use super::*;

/// Counts the live nodes that are on their way out, and are to get no new jobs.
fn draining(scenario: &Scenario) -> usize {
    scenario
        .ids()
        .iter()
        .filter(|id| scenario.world().node(id).is_some_and(|it| it.status() == Status::Draining))
        .count()
}

#[test]
fn a_lower_cap_is_reached_as_jobs_end() {
    let mut scenario = cluster("cpu: {max_nodes: 10, idle_timeout: never}");
    scenario.submit(4, &job("1m"));
    scenario = scenario.with_busy_nodes(6, "30m");
    scenario.wait("2m");
    scenario.apply(file("cpu: {max_nodes: 4, idle_timeout: never}"));
    scenario.wait("2m");
    assert_eq!(scenario.alive(), 6);
    scenario.wait("30m");
    assert_eq!((scenario.alive(), scenario.finished(), scenario.requeued()), (4, 10, 0));
}

/// A new image makes every node out of date. Draining all of them at once would stall the queue.
#[test]
fn a_new_image_rolls_out_a_fifth_at_a_time() {
    let mut scenario = cluster("cpu: {max_nodes: 10}").with_busy_nodes(10, "20m");
    scenario.submit(60, &job("20m"));
    scenario.apply(file("cpu: {max_nodes: 10, aws: {image: ami-0fedcba9876543210}}"));
    scenario.until("2h", |scenario| {
        assert!(draining(scenario) <= 2);
        scenario.world().alive().all(|instance| instance.image == "ami-0fedcba9876543210")
    });
    assert_eq!(scenario.requeued(), 0);
}

/// Caps, timeouts, prices, tags and further types or subnets don't alter a machine that is running,
/// so they are no reason to replace it.
#[test]
fn a_change_that_leaves_the_machine_alone_replaces_nothing() {
    let mut scenario = cluster("cpu: {max_nodes: 4}").with_busy_nodes(2, "1h");
    let more = "aws: {instance_types: [m5.xlarge, c5.xlarge], subnets: [subnet-0a1, subnet-0b2], \
        tags: {team: a}}";
    scenario.apply(file(&format!(
        "cpu: {{max_nodes: 9, idle_timeout: 1m, price_per_hour: 1, {more}}}"
    )));
    scenario.wait("5m");
    assert_eq!(draining(&scenario), 0);
}

#[test]
fn a_removed_pool_finishes_its_jobs_and_goes() {
    let mut scenario = cluster("old: {max_nodes: 2}").with_busy_nodes(2, "20m");
    scenario.apply(file("new: {max_nodes: 2}"));
    scenario.until("22m", |scenario| scenario.alive() == 0);
    assert_eq!(scenario.finished(), 2);
    assert_says(&scenario.history(), "its pool is no longer in the cluster file");
}

#[test]
fn an_old_node_is_replaced_after_expire_after() {
    let mut scenario = cluster("cpu: {max_nodes: 1, min_nodes: 1, expire_after: 1h}");
    scenario.wait("59m");
    assert_eq!(scenario.launched(), 1);
    scenario.wait("4m");
    assert_eq!((scenario.launched(), scenario.alive()), (2, 1));
}

#[test]
fn a_retired_node_finishes_first_and_a_protected_one_stays() {
    let mut scenario = cluster("cpu: {max_nodes: 2}").with_busy_nodes(2, "5m");
    let [retired, protected] = &scenario.ids()[..] else { panic!("not two nodes") };
    scenario.request(retired, Some(Request::Retire)).unwrap();
    scenario.request(protected, Some(Request::Protect)).unwrap();
    assert!(scenario.request(protected, Some(Request::ForceRetire)).is_err());
    scenario.until("6m", |scenario| scenario.alive() == 1);
    scenario.apply(file("other: {max_nodes: 2}"));
    scenario.wait("1h");
    assert_eq!((&scenario.ids()[0], scenario.finished()), (protected, 2));
    scenario.request(protected, None).unwrap();
    scenario.until("1m", |scenario| scenario.alive() == 0);
}

/// What `headcount plan` shows must be what `scale` then does.
#[test]
fn a_dry_run_equals_the_live_pass() {
    let mut scenario = cluster("cpu: {max_nodes: 4}");
    scenario.wait("2m");
    // Losing every wake-up keeps `scale` from acting before its next scheduled pass.
    scenario.world().rates.lost_events = 2.0;
    scenario.submit(3, &job("1h"));
    scenario.until("15s", |scenario| !scenario.snapshot().report.demand.is_empty());
    let now = scenario.world().now;
    let dry = plan(&scenario.snapshot(), now).unwrap();
    assert_eq!((dry.launches[0].count(), scenario.launched()), (3, 0));
    scenario.until("2m", |scenario| scenario.launched() == 3);
    assert_eq!(scenario.snapshot().launches[0].source, dry.launches[0].source);
}

const NEW_IMAGE: &str = "ami-0fedcba9876543210";

/// Returns a cluster that has just been given a new image, with five idle nodes at its floor.
fn rolling(max_nodes: u32, is_broken: bool) -> Scenario {
    let pool = format!("max_nodes: {max_nodes}, min_nodes: 5");
    let mut scenario = cluster(&format!("cpu: {{{pool}}}"));
    scenario.world().boot_time = time("10m");
    scenario.wait("15m");
    scenario.world().broken_images.extend(is_broken.then(|| NEW_IMAGE.to_owned()));
    scenario.apply(file(&format!("cpu: {{{pool}, aws: {{image: {NEW_IMAGE}}}}}")));
    scenario
}

/// With room under the cap, each successor is ready before a node goes. With none, one node is out
/// of service at a time.
#[test]
fn a_floor_holds_while_slow_successors_boot() {
    for (max_nodes, least) in [(6, 5), (5, 4)] {
        let mut scenario = rolling(max_nodes, false);
        scenario.until("90m", |scenario| {
            assert!(scenario.open_hosts() >= least, "{}", scenario.history());
            let is_done = scenario.world().alive().all(|instance| instance.image == NEW_IMAGE);
            is_done && scenario.open_hosts() == 5
        });
        assert_eq!(scenario.launched(), 10);
    }
}

#[test]
fn the_old_nodes_stay_if_the_new_image_does_not_boot() {
    for (max_nodes, left) in [(6, 5), (5, 4)] {
        let mut scenario = rolling(max_nodes, true);
        scenario.wait("4h");
        assert_eq!(scenario.open_hosts(), left);
        assert_says(&scenario.trouble(), "pool cpu has failed to boot");
    }
}

#[test]
fn the_preview_of_a_lower_budget_names_the_nodes_that_will_go() {
    let mut scenario = cluster("cpu: {max_nodes: 2, price_per_hour: 1}").with_busy_nodes(2, "3h");
    scenario.wait("1h");
    let lower = file("cpu: {max_nodes: 2, price_per_hour: 1}\nmax_cost_per_month: 1");
    let now = scenario.world().now;
    let preview = scenario.snapshot().with_config(lower.clone(), now);
    let reasons: Vec<_> = unwanted_nodes(&preview, now).iter().map(|(_, why)| *why).collect();
    assert_eq!(reasons, [Reason::OverBudget; 2]);
    scenario.apply(lower);
    scenario.wait("1m");
    assert_eq!(draining(&scenario), 2);
}

#[test]
fn learnt_memory_goes_with_the_settings_that_it_was_learnt_under() {
    let mut scenario = cluster("cpu: {max_nodes: 1, resources: {memory_mib: 1024}}");
    scenario = scenario.with_busy_nodes(1, "1m");
    scenario.until("15m", |scenario| scenario.alive() == 0);
    scenario.apply(file("cpu: {max_nodes: 1}"));
    scenario.submit(1, &Work::cpus(1).with("memory_mib", 4096).lasting(time("1m")));
    scenario.until("6m", |scenario| scenario.finished() == 2);
}

/// The operator protects a node at each moment of its going, while calls are slow. The checker
/// fails the run if a protection that was accepted doesn't hold.
#[test]
fn a_protection_that_races_a_release_either_holds_or_is_refused() {
    let stops = "on_idle: stop, stopped_timeout: 2m";
    for (settings, is_near) in [("", State::Running), (stops, State::Stopped)] {
        let outcomes = (0..240).step_by(3).chain([600]).map(|seconds| {
            let mut scenario =
                cluster(&format!("cpu: {{max_nodes: 1, idle_timeout: 1m, {settings}}}"));
            scenario = scenario.with_busy_nodes(1, "1m");
            let id = scenario.ids()[0].clone();
            scenario.until("10m", |scenario| scenario.in_state(is_near) == 1);
            scenario.world().rates.slow_calls = 0.3;
            scenario.wait(&format!("{seconds}s"));
            let is_protected = scenario.request(&id, Some(Request::Protect)).is_ok();
            scenario.wait("10m");
            assert_eq!(scenario.in_state(State::Gone) == 0, is_protected, "at {seconds}s");
            is_protected
        });
        let outcomes: Vec<_> = outcomes.collect();
        assert!(outcomes.contains(&true) && outcomes.contains(&false), "there was no race");
    }
}

/// One boot fails, and its job is cancelled. No job then waits to make the pool try again.
#[test]
fn one_failed_boot_does_not_pause_expiry_for_ever() {
    let mut scenario = cluster("cpu: {max_nodes: 2, expire_after: 1h}").with_busy_nodes(1, "9h");
    scenario.world().rates.bad_boots = 1.0;
    scenario.submit(1, &job("1m"));
    scenario.until("20m", |scenario| !scenario.plan_state().boots.is_empty());
    scenario.world().head.cancel(|job| job.hosts.is_empty());
    scenario.world().rates.bad_boots = 0.0;
    scenario.wait("70m");
    assert_eq!(draining(&scenario), 1);
}

#[test]
fn a_lower_cap_on_the_cluster_spares_each_pools_min_nodes() {
    let pools = "cpu: {max_nodes: 4}, kept: {max_nodes: 2, min_nodes: 2, queues: [other]}";
    let mut scenario = cluster(pools).with_busy_nodes(4, "10m");
    scenario.apply(file(&format!("{pools}\nmax_nodes: 4")));
    scenario.wait("12m");
    assert_eq!((scenario.alive(), scenario.launched()), (4, 6));
}
