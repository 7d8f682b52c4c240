//! Instance types by pattern, and jobs that ask for a type or a capacity type.

use headcount_core::{
    handlers::operator::{self, Refused},
    model::{Heartbeat, Status},
    table::Table,
};
use headcount_sim::head::Work;

use crate::{assert_says, cluster, file, job};

fn asking(features: &[&str]) -> Work {
    let mut work = job("1h");
    work.shape.features = vec![features.iter().map(|&it| it.to_owned()).collect()];
    work
}

#[test]
fn a_wider_pattern_retires_nothing_and_an_exclusion_retires_its_type() {
    let pool = |types: &str| format!("a: {{max_nodes: 9, aws: {{{types}}}}}");
    let mut it = cluster(&pool("instance_types: 'c5.?large'")).with_busy_nodes(1, "2h");
    let id = it.ids().remove(0);
    it.apply(file(&pool("instance_types: ['c5.*', 'm?.*'], exclude_types: 'm5.l*'")));
    it.wait("10m");
    assert_eq!(it.status(&id), Status::Ready);
    it.apply(file(&pool("instance_types: 'c5.*', exclude_types: c5.xlarge")));
    it.until("10m", |it| it.status(&id) == Status::Draining);
}

#[test]
fn a_constraint_picks_the_type_and_the_capacity_type() {
    let pool =
        "a: {max_nodes: 9, capacity_type: [spot, on-demand], aws: {instance_types: ['c5.*']}}";
    let mut it = cluster(pool);
    for features in [&["on-demand"][..], &["c5.4xlarge"], &["c5.2xlarge", "on-demand"]] {
        it.submit(1, &asking(features));
        it.until("10m", |it| it.world().head.waiting().next().is_none());
    }
    assert_eq!(it.fleet(), "1 spot c5.4xlarge, 1 on-demand c5.2xlarge, 1 on-demand c5.large");

    it.submit(1, &asking(&["c5.metal"]));
    it.wait("2m");
    assert_says(&it.trouble(), "no pool has its queue and features");
}

#[test]
fn a_pool_that_is_named_spot_keeps_that_name_to_itself() {
    let pools = "a: {max_nodes: 9, capacity_type: spot, priority: 1}, spot: {max_nodes: 9}";
    let it = cluster(pools);
    it.submit(1, &asking(&["spot"]));
    assert_eq!(it.with_busy_nodes(0, "1h").fleet(), "1 on-demand c5.xlarge");
}

#[test]
fn no_new_key_is_stored_beside_an_agent_that_cannot_read_it() {
    let mut it = cluster("a: {max_nodes: 1}");
    it.wait("1m");
    it.world().agent_is_off = true;
    let (link, now) = (it.link(), it.world().now);
    let table = Table(&link);
    let pools = [
        ("reservations", "reservations: cr-1, capacity_type: reserved"),
        ("scratch", "scratch: /scratch"),
        ("boot_commands", "boot_commands: 'true'"),
        ("exclude_types", "aws: {exclude_types: 'm*'}"),
        ("efa: all", "aws: {efa: all}"),
    ];
    let pools = pools.map(|(key, it)| (key, file(&format!("a: {{max_nodes: 1, {it}}}"))));
    let mut on_htcondor = file("a: {max_nodes: 1}");
    on_htcondor.scheduler =
        serde_json::from_str(r#"{"kind": "htcondor", "address": "head"}"#).unwrap();
    for (key, config) in pools.into_iter().chain([("kind: htcondor", on_htcondor)]) {
        let applied = it.finish(async {
            let last = table.only::<Heartbeat>().await?.unwrap();
            let older = Heartbeat { reads_format: Some(4), ..Heartbeat::clone(&last) };
            table.replace(Some(&last), older).await?;
            operator::apply(table, config, table.only().await?.as_ref(), now).await
        });
        assert!(matches!(applied, Err(Refused::AgentTooOld(refused)) if refused == key), "{key}");
    }
}
