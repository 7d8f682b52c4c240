//! Scenarios in which one of the agent's commands hangs. The agent must go on reading the
//! scheduler, and on serving every other node.

use headcount_core::{model::End, ports::Verb};
use headcount_sim::head::{BrokenVerb, VerbFault};

use super::*;

#[test]
fn a_hanging_eviction_keeps_no_other_node_from_idling_out() {
    let mut scenario = cluster("cpu: {max_nodes: 3, idle_timeout: 3m}").with_busy_nodes(3, "2m");
    let dead = scenario.ids()[0].clone();
    let broken = BrokenVerb { verb: Verb::Evict, host: None, fault: VerbFault::Hangs };
    scenario.world().head.broken_verbs.push(broken);
    scenario.wait("2m");
    scenario.world().kill(&dead, End::Terminate);
    scenario.until("4m", |scenario| scenario.alive() == 0);
    assert_says(&scenario.trouble(), &format!("can't evict {dead}"));
}

/// The hosts share their first call, and so all wait for that one to be given up.
#[test]
fn a_verb_that_hangs_for_one_host_is_sent_to_the_others_without_it() {
    let mut scenario = cluster("cpu: {max_nodes: 8, idle_timeout: 1m}").with_busy_nodes(8, "2m");
    let stuck = scenario.ids()[0].clone();
    let broken =
        BrokenVerb { verb: Verb::Close, host: Some(stuck.clone()), fault: VerbFault::Hangs };
    scenario.world().head.broken_verbs.push(broken);
    scenario.until("7m", |scenario| scenario.ids() == [stuck.clone()]);
}

/// A cluster whose only node has died and can't be evicted. Its successor has the same address.
fn with_a_reused_address(dialect: Dialect) -> Scenario {
    let mut scenario = cluster_on(dialect, "cpu: {max_nodes: 1, min_nodes: 1}");
    scenario.faults(|faults| faults.addresses = [("subnet-0a1".to_owned(), 1)].into());
    scenario.wait("5m");
    let broken = BrokenVerb { verb: Verb::Evict, host: None, fault: VerbFault::Hangs };
    scenario.world().head.broken_verbs.push(broken);
    let dead = scenario.ids()[0].clone();
    scenario.world().kill(&dead, End::Terminate);
    scenario.wait("10m");
    scenario
}

#[test]
fn a_node_that_waits_for_a_dead_hosts_address_is_named() {
    let cause = "an earlier node with the same address has yet to leave the scheduler (began";
    assert_says(&with_a_reused_address(Dialect::GridEngine).trouble(), cause);
}

#[test]
fn a_dead_host_that_is_named_by_its_instance_keeps_no_node_out() {
    let mut scenario = with_a_reused_address(Dialect::HtCondor);
    scenario.submit(1, &job("1m"));
    scenario.until("3m", |scenario| scenario.finished() == 1);
    scenario.wait("5m");
    assert_says(&scenario.trouble(), "the scheduler still lists 1 node");
}
