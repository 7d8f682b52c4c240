//! Caps in dollars.

use headcount_core::units::Dollars;

use super::*;

#[test]
fn an_hourly_cap_holds_for_the_pool_and_for_the_cluster() {
    let pools = "a: {max_nodes: 9, priority: 1, price_per_hour: 1, max_cost_per_hour: 2.5}, b: {max_nodes: 9, price_per_hour: 2}\nmax_cost_per_hour: 7";
    let mut story = cluster(pools);
    story.submit(9, &job("1h"));
    story.wait("5m");
    assert_eq!((story.alive(), story.ledger().spending.total().per_hour), (4, Dollars::cents(600)));
    assert_says(&story.waits(), "max_cost_per_hour");
    assert!(story.alarms().cost_cap_reached);
}

#[test]
fn at_the_monthly_cap_jobs_finish_and_nothing_more_starts_until_next_month() {
    let mut story = cluster(
        "cpu: {max_nodes: 2, price_per_hour: 1}\nmax_cost_per_month: 10\nagent: {poll_interval: 30s}",
    );
    story.submit(10, &job("2h"));
    story.wait("7h");
    assert_eq!((story.alive(), story.finished(), story.requeued()), (0, 6, 0));
    assert_says(&story.waits(), "the cluster's max_cost_per_month of $10.00 is reached");
    assert!(story.alarms().cost_cap_reached);

    story.world().agent_is_off = true;
    story.wait("30d");
    story.world().agent_is_off = false;
    story.until("2m", |story| story.alive() == 2);
}
