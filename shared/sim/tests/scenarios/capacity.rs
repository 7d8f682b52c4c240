//! Sold-out types, quotas and full subnets.

use super::*;

fn places(story: &Story) -> Vec<&'static str> {
    let mut subnets: Vec<_> = story.world().alive().map(|instance| instance.subnet.id).collect();
    subnets.sort_unstable();
    subnets
}

#[test]
fn a_sold_out_type_is_passed_over_in_seconds_and_tried_again_later() {
    let mut story = cluster("cpu: {max_nodes: 20, aws: {instance_types: [c5.xlarge, m5.xlarge]}}");
    story.faults(|faults| faults.sold_out = vec!["c5.xlarge".into()]);
    story.submit(5, &job("2h"));
    story.until("15s", |story| story.fleet() == "5 on-demand m5.xlarge");
    story.wait("20m");
    story.faults(|faults| faults.sold_out.clear());
    story.submit(1, &job("2h"));
    story.until("15s", |story| story.fleet() == "1 on-demand c5.xlarge, 5 on-demand m5.xlarge");
}

#[test]
fn a_shortage_says_its_cause_and_its_next_try() {
    let mut story = cluster(
        "gpu: {max_nodes: 1, aws: {instance_types: [g5.xlarge], subnets: [subnet-0a1, subnet-0b2]}}",
    );
    story.faults(|faults| faults.sold_out = vec!["g5.xlarge".into()]);
    story.submit(1, &job("1m"));
    story.wait("1h");
    assert_says(&story.waits(), "on-demand g5.xlarge is sold out in us-east-1a and us-east-1b");
    assert!(story.ledger().waiting[0].why.retry_at().is_some());
    assert!(story.history().matches("got 0 of 1").count() <= 9);
}

#[test]
fn a_spot_quota_falls_back_only_where_the_pool_allows() {
    for (capacity, fleet) in [
        ("[spot, on-demand]", "8 spot c5.xlarge, 12 on-demand c5.xlarge"),
        ("spot", "8 spot c5.xlarge"),
    ] {
        let mut story = cluster(&format!("cpu: {{max_nodes: 50, capacity_type: {capacity}}}"));
        story.faults(|faults| (faults.spot_quota, faults.lose_launch_replies) = (Some(8), 1));
        story.submit(20, &job("2h"));
        story.wait("15m");
        assert_eq!(story.fleet(), fleet);
    }
}

#[test]
fn on_demand_waits_for_fallback_after() {
    let mut story =
        cluster("cpu: {max_nodes: 5, capacity_type: [spot, on-demand], fallback_after: 5m}");
    story.faults(|faults| faults.spot_sold_out = vec!["c5.xlarge".into()]);
    story.submit(1, &job("2h"));
    story.wait("5m");
    assert_eq!(story.alive(), 0);
    story.until("1m", |story| story.fleet() == "1 on-demand c5.xlarge");
}

#[test]
fn a_multi_node_job_gets_all_its_nodes_or_none() {
    let mut story = cluster("cpu: {max_nodes: 20}");
    story.faults(|faults| faults.on_demand_quota = Some(6));
    story.submit(1, &Work::nodes(10));
    story.wait("30m");
    assert_eq!(story.launched(), 0);
    assert_says(
        &story.waits(),
        "the account's quota allows no more on-demand c5.xlarge for a whole multi-node job",
    );
    story.submit(10, &job("1h"));
    story.until("15s", |story| story.alive() == 6);
}

#[test]
fn a_multi_node_job_lands_in_one_zone() {
    let mut story = cluster("cpu: {max_nodes: 20, aws: {subnets: [subnet-0a1, subnet-0b2]}}");
    story.faults(|faults| faults.addresses = [("subnet-0a1".into(), 2)].into());
    story.submit(1, &Work::nodes(3));
    story.wait("20s");
    assert_eq!(places(&story), ["subnet-0b2"; 3]);
}

#[test]
fn a_full_subnet_is_set_aside_and_its_zone_is_not() {
    let mut story = cluster("cpu: {max_nodes: 20, aws: {subnets: [subnet-0a1, subnet-0a4]}}");
    story.faults(|faults| faults.addresses = [("subnet-0a1".into(), 2)].into());
    story.submit(10, &job("1h"));
    story.wait("20s");
    assert_eq!(places(&story), [&["subnet-0a1"; 2][..], &["subnet-0a4"; 8]].concat());
    assert_eq!(join(story.ledger().cooldowns, "; "), "subnet-0a1 has no free addresses");
}

#[test]
fn a_pool_that_names_a_missing_type_holds_up_no_other() {
    let mut story = cluster(
        "good: {max_nodes: 1}, bad: {max_nodes: 1, queues: [bad], aws: {instance_types: [z9.huge]}}",
    );
    story.submit(1, &job("1m").in_queue("bad"));
    story.submit(1, &job("1m"));
    story.until("5m", |story| story.finished() == 1);
    assert_says(&story.waits(), "pool bad can't launch: there is no type z9.huge");
}

#[test]
fn a_throttled_pool_launches_as_fast_as_the_allowance_refills() {
    let mut story = cluster("cpu: {max_nodes: 200}");
    story.faults(|faults| faults.rate_limits = true);
    let now = story.world().now;
    story.world().region.throttle(headcount_sim::region::Action::Launch, 1000, now).unwrap();
    story.submit(200, &job("1m"));
    story.until("50s", |story| story.launched() >= 50);
    story.until("80s", |story| story.launched() == 200);
}
