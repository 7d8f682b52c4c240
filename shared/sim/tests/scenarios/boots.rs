//! Nodes that fail to boot, and launch loops.

use headcount_sim::{Fate, region::catalogue::IMAGES};

use super::*;

#[test]
fn a_node_that_never_joins_is_replaced_even_at_the_minimum() {
    let mut story = cluster("cpu: {max_nodes: 1, min_nodes: 1}");
    story.submit(1, &job("1m"));
    story.until("1m", |story| story.alive() == 1);
    let id = story.ids().remove(0);
    story.world().guests.get_mut(&id).unwrap().fate = Fate::StaysSilent;
    story.until("17m", |story| !story.ids().contains(&id));
    story.until("6m", |story| story.finished() == 1);
    story.wait("20m");
    assert!(story.world().node(&id).is_none());
    assert_says(&story.history(), "it did not join within boot_timeout\nKernel panic");
}

#[test]
fn a_bad_image_backs_off_says_why_and_spares_other_pools() {
    let pools = "a: {max_nodes: 4, queues: [a], aws: {image: ami-0fedcba9876543210}}, b: {max_nodes: 4}\nagent: {poll_interval: 30s}";
    let mut story = cluster(pools);
    story.world().broken_images.insert(IMAGES[1].into());
    story.submit(4, &job("1m").in_queue("a"));
    story.submit(4, &job("1m"));
    story.wait("6h");
    assert_eq!(story.finished(), 4);
    assert!(story.launched() <= 4 + 4 + 16, "{}", story.launched());
    assert_says(&story.waits(), "nodes in pool a fail");
    assert_says(&story.ledger().boots[&"a".into()].evidence, "mounting /home failed");
    assert!(story.alarms().launches_failing);

    story.world().broken_images.clear();
    story.until("45m", |story| story.finished() == 8);
}

#[test]
fn a_new_apply_tries_a_failing_pool_at_once() {
    let mut story = cluster("cpu: {max_nodes: 4}");
    story.world().broken_images.insert(IMAGES[0].into());
    story.submit(4, &job("1m"));
    story.wait("2h");
    story.until("30m", |story| story.alive() == 0);
    story.apply(file("cpu: {max_nodes: 4, aws: {image: ami-0fedcba9876543210}}"));
    story.until("5s", |story| story.alive() == 4);
}

#[test]
fn a_launch_that_the_cloud_kills_at_once_backs_off() {
    let mut story = cluster("cpu: {max_nodes: 4}");
    story.faults(|faults| (faults.die_at_launch, faults.boot_seconds) = (true, 5.0));
    story.submit(1, &job("1m"));
    story.wait("1h");
    assert!((5..=8).contains(&story.launched()), "{}", story.launched());
    assert_says(&story.ledger().boots[&"cpu".into()].evidence, "Client.InternalError");
}

#[test]
fn a_multi_node_job_keeps_its_first_nodes_while_the_rest_arrive() {
    let mut story = cluster("cpu: {max_nodes: 20, boot_timeout: 35m}");
    story.submit(1, &Work::nodes(10).lasting(time("1m")));
    story.until("1m", |story| story.in_state(State::Running) == 10);
    for (id, place) in story.ids().iter().zip(1..) {
        story.world().delay_boot(id, time("3m") * place);
    }
    story.until("33m", |story| story.finished() == 1);
    assert_eq!(story.launched(), 10);
}

#[test]
fn a_node_is_on_its_way_until_its_gpus_appear() {
    for appears in [true, false] {
        let mut story = cluster("gpu: {max_nodes: 4, aws: {instance_types: [g4dn.xlarge]}}");
        story.submit(1, &Work::cpus(1).with("gpus", 1));
        story.until("1m", |story| story.alive() == 1);
        let id = story.ids().remove(0);
        let size = story.world().guests[&id].size.clone();
        story.world().guests.get_mut(&id).unwrap().size.gpus = headcount_core::units::Amount::ZERO;
        story.wait("6m");
        if appears {
            story.world().resize_host(&id, size);
        }
        story.wait("8m");
        assert_eq!(story.launched(), 1);
        story.wait("3m");
        assert_eq!(story.history().contains("did not join within boot_timeout"), !appears);
    }
}
