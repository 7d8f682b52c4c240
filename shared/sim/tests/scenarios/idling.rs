//! `idle_timeout: auto`.

use super::*;

#[test]
fn a_node_is_kept_between_jobs_that_keep_coming_and_goes_when_they_stop() {
    let mut story = cluster("cpu: {max_nodes: 9, idle_timeout: auto}");
    for _ in 0..12 {
        story.submit(1, &job("1m"));
        story.wait("9m");
    }
    // A fixed five minutes would have launched for most of them.
    assert!(story.launched() <= 3, "{}", story.history());
    let forecast = story.ledger().forecasts.remove(&"cpu".into()).unwrap();
    assert!((time("3m")..time("4m")).contains(&forecast.boot_time.unwrap()));
    assert_eq!(forecast.warm.map(|(nodes, _)| nodes), Some(1));

    story.wait("2h");
    assert_eq!((story.finished(), story.alive()), (12, 0));
}

#[test]
fn the_nodes_of_a_rare_wide_job_go_while_a_few_stay_for_the_narrow_ones() {
    let mut story = cluster("cpu: {max_nodes: 40, idle_timeout: auto}");
    for round in 0..20 {
        story.submit(1, &job("1m"));
        story.submit((round == 16).into(), &Work::nodes(30).lasting(time("2m")));
        story.wait("4m");
    }
    assert_eq!(story.finished(), 21);
    assert!((1..=5).contains(&story.alive()), "{} are alive", story.alive());
}
