//! Scenarios in which a rule that headcount can't see keeps jobs waiting beside room that seems to
//! fit them.

use headcount_core::units::{Amount, Resources};
use headcount_sim::head::Host;

use super::*;

const SIZES: &str = "aws: {instance_types: [c5.large, c5.xlarge, c5.2xlarge]}";

/// A job that looks small, and starts only on a host that suits it.
fn choosy(suits: fn(&Host) -> bool) -> Work {
    Work { suits: Some(suits), ..job("20m") }
}

/// Without a back-off, nodes would be kept or relaunched for ever for jobs over a user's quota.
#[test]
fn a_job_that_no_node_helps_is_set_aside() {
    let mut scenario = cluster("cpu: {max_nodes: 10, idle_timeout: 1m}");
    scenario.submit(10, &Work { stuck: true, ..job("1m") });
    scenario.wait("6h");
    assert!(scenario.launched() <= 10 + 6, "{}", scenario.launched());
    assert_says(&scenario.waits(), "did not start");
}

#[test]
fn a_job_that_shuns_the_users_own_host_gets_a_fresh_node() {
    let mut scenario = cluster("cpu: {max_nodes: 10}");
    scenario.world().add_other_host("workstation", Resources::new(64, 8192, 0));
    scenario.submit(1, &choosy(|host| host.size.cpus < Amount::whole(64)));
    scenario.until("8m", |scenario| scenario.world().head.waiting().next().is_none());
    assert_eq!(scenario.launched(), 1);
}

/// The first pool's larger types are cheaper and of a higher priority, and still come after.
#[test]
fn another_pool_is_tried_before_another_type_and_the_other_jobs_follow() {
    let other = "other: {max_nodes: 9, aws: {instance_types: [r5.2xlarge]}}";
    let first = format!("cpu: {{max_nodes: 9, priority: 1, idle_timeout: 1m, {SIZES}}}");
    let mut scenario = cluster(&format!("{first}, {other}"));
    scenario.submit(3, &choosy(|host| host.size.memory_mib > Amount::whole(32 * 1024)));
    scenario.until("25m", |scenario| scenario.world().head.waiting().next().is_none());
    assert_eq!(
        (scenario.fleet().as_str(), scenario.launched()),
        ("3 on-demand r5.2xlarge", 3 + 1 + 3)
    );
}

/// The pool is full of the node that failed, so each must go before the next can be tried.
#[test]
fn larger_types_are_tried_in_turn_even_at_the_cap() {
    let mut scenario = cluster(&format!("cpu: {{max_nodes: 1, idle_timeout: 1h, {SIZES}}}"));
    scenario.submit(1, &choosy(|host| host.size.cpus >= Amount::whole(8)));
    scenario.until("30m", |scenario| scenario.world().head.waiting().next().is_none());
    assert_eq!((scenario.fleet().as_str(), scenario.launched()), ("1 on-demand c5.2xlarge", 4));
}

#[test]
fn a_new_job_does_not_wait_out_the_back_off_of_others_like_it() {
    let mut scenario = cluster("cpu: {max_nodes: 10, idle_timeout: 1m}");
    scenario.submit(1, &Work { stuck: true, ..job("1m") });
    scenario.wait("5h");
    scenario.until("3h", |scenario| scenario.alive() > 0);
    scenario.until("15m", |scenario| scenario.alive() == 0);
    scenario.submit(1, &job("1m"));
    scenario.until("15m", |scenario| scenario.finished() == 1);
}

/// The only other pool is over the cap, so a trial there can never begin.
#[test]
fn a_trial_that_can_get_no_machine_is_given_up() {
    let other =
        "other: {max_nodes: 1, max_cost_per_hour: 0.2, aws: {instance_types: [r5.2xlarge]}}";
    let mut scenario = cluster(&format!("cpu: {{max_nodes: 1, idle_timeout: 1m}}, {other}"));
    scenario.submit(1, &Work { stuck: true, ..job("1m") });
    scenario.wait("15m");
    let launched = scenario.launched();
    scenario.until("1h", |scenario| scenario.launched() > launched);
}
