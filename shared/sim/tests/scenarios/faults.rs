//! Scenarios in which the scheduler, a health check or the cloud finds a fault with a node.

use headcount_core::{
    handlers::operator::{self, Refused},
    model::{Heartbeat, Hold},
    table::Table,
};

use super::*;

/// Drains the host. `is_fault` says that the scheduler did so itself.
fn drain(scenario: &Scenario, id: &NodeId, reason: &str, is_fault: bool) {
    let hold = Some(Hold { reason: reason.into(), is_fault });
    scenario.world().head.hosts.entry(id.clone()).and_modify(|host| host.drained = hold);
}

/// The pool is full, so the next job can have no node until this one has gone.
#[test]
fn a_node_with_a_fault_finishes_its_job_and_is_replaced() {
    let cases = [
        ("Epilog error", true, ""),
        ("NHC: /home is full", false, ""),
        ("dcgm: XID 79", false, "unhealthy_reasons: ['dcgm*']"),
    ];
    for (reason, is_fault, settings) in cases {
        let mut scenario =
            cluster(&format!("cpu: {{max_nodes: 1, {settings}}}")).with_busy_nodes(1, "30m");
        drain(&scenario, &scenario.ids()[0], reason, is_fault);
        scenario.submit(1, &job("1m"));
        scenario.wait("1m");
        assert_says(&scenario.trouble(), &format!("a fault on 1 node ({reason})"));
        scenario.until("40m", |scenario| scenario.finished() == 2);
        assert_eq!((scenario.launched(), scenario.requeued()), (2, 0));
        assert_says(&scenario.history(), &format!("it has a fault: {reason}"));
    }
}

#[test]
fn a_persons_drain_is_left_alone_even_over_a_fault_and_its_cost_is_shown() {
    let mut scenario = cluster("cpu: {max_nodes: 1}").with_busy_nodes(1, "15m");
    let id = scenario.ids()[0].clone();
    drain(&scenario, &id, "Prolog error", true);
    scenario.until("12m", |scenario| scenario.status(&id) == Status::Draining);
    drain(&scenario, &id, "looking into the prolog", false);
    scenario.world().region.instances.get_mut(&id).unwrap().impaired = true;
    scenario.wait("3h");
    assert_eq!(scenario.ids(), [id]);
    assert_says(&scenario.trouble(), "1 node on hold, still billed at $0.17 an hour");
}

#[test]
fn a_failed_status_check_replaces_a_node_unless_it_passes_in_time() {
    let mut scenario = cluster("cpu: {min_nodes: 1, max_nodes: 1}");
    scenario.wait("5m");
    let id = scenario.ids()[0].clone();
    for (is_impaired, lasts, launched) in [(true, "7m", 1), (false, "20m", 1), (true, "15m", 2)] {
        scenario.world().region.instances.get_mut(&id).unwrap().impaired = is_impaired;
        scenario.wait(lasts);
        assert_eq!(scenario.launched(), launched);
    }
    assert_says(&scenario.history(), "it has a fault: it fails a status check");
}

/// The released agent stops at a key that it doesn't know.
#[test]
fn unhealthy_reasons_are_not_stored_beside_an_agent_that_cannot_read_them() {
    let mut scenario = cluster("cpu: {max_nodes: 1}");
    scenario.wait("1m");
    let mut config = scenario.snapshot().applied.config.clone();
    assert!(!serde_json::to_string(&config).unwrap().contains("unhealthy_reasons"));
    config.pools.values_mut().for_each(|pool| pool.unhealthy_reasons = vec!["dcgm*".into()]);

    scenario.world().agent_is_off = true;
    let (link, now) = (scenario.link(), scenario.world().now);
    let table = Table(&link);
    let mut apply_beside = |reads_format| {
        scenario.finish(async {
            let last = table.only::<Heartbeat>().await?.unwrap();
            table
                .replace(Some(&last), Heartbeat { reads_format, ..Heartbeat::clone(&last) })
                .await?;
            operator::apply(table, config.clone(), table.only().await?.as_ref(), now).await
        })
    };
    assert!(matches!(apply_beside(None), Err(Refused::AgentTooOld("unhealthy_reasons"))));
    apply_beside(Some(2)).unwrap();
}

#[test]
fn a_few_faults_among_many_working_nodes_hold_no_launch_back() {
    let mut scenario = cluster("cpu: {max_nodes: 50}");
    for wave in 1..=4 {
        let before = scenario.ids();
        scenario.submit(8, &job("3h"));
        scenario.until("4m", |scenario| scenario.world().head.waiting().next().is_none());
        let new = scenario.ids().into_iter().find(|id| !before.contains(id)).unwrap();
        drain(&scenario, &new, "Epilog error", true);
        scenario.wait("30s");
        assert_eq!(scenario.launched(), 8 * wave);
    }
}

/// A health check drains each new node before it has had a job.
#[test]
fn a_pool_backs_off_while_its_new_nodes_get_faults_and_then_recovers() {
    let mut scenario = cluster("cpu: {max_nodes: 50}");
    scenario.submit(3, &job("20m"));
    for _ in 0..4 * 3600 {
        scenario.hosts().iter().for_each(|id| drain(&scenario, id, "NHC: no GPU", false));
        scenario.wait("1s");
    }
    assert!(scenario.launched() <= 3 + 3 + 8, "{}", scenario.launched());
    assert_says(&scenario.trouble(), "pool cpu's new nodes have got a fault");
    assert_says(&scenario.waits(), "keep getting faults");
    scenario.until("2h", |scenario| scenario.finished() == 3);
}

#[test]
fn a_node_that_a_person_drains_before_it_has_joined_is_no_room() {
    let mut scenario = cluster("cpu: {max_nodes: 2, boot_timeout: 30m}");
    scenario.submit(1, &job("1m"));
    scenario.until("5m", |scenario| !scenario.hosts().is_empty());
    let id = scenario.hosts()[0].clone();
    // The checker allows a replacement only after this kind of hold, which has no reason.
    scenario.world().hold(&id, true);
    scenario.wait("30s");
    drain(&scenario, &id, "checking the disk", false);
    scenario.world().hold(&id, false);
    scenario.until("10m", |scenario| scenario.finished() == 1);
    assert_eq!(scenario.launched(), 2);
}
