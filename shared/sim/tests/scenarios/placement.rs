//! Scenarios about what is launched for jobs that have rules for where they run. That the real
//! schedulers start them there is tested end to end.

use headcount_core::{
    config::CapacityType,
    model::{Layouts, OfferGroup, Placement, Spread},
    units::Resources,
};

use super::*;

fn with_rules(mut work: Work, placement: Placement) -> Work {
    work.shape.placement = placement;
    work
}

/// Returns the machines that these jobs get. Many plans are made meanwhile, and none may buy more.
fn fleet_for(pools: &str, jobs: &[(u32, &Work)]) -> String {
    let mut scenario = cluster(pools);
    for &(copies, work) in jobs {
        // The simulated scheduler knows none of these rules, and must not start the jobs.
        scenario.submit(copies, &Work { stuck: true, ..work.clone() });
    }
    scenario.wait("5m");
    scenario.fleet()
}

/// Its tasks need no GPU each, only one or two between them.
#[test]
fn a_job_takes_more_hosts_only_if_no_machine_holds_it() {
    let job = |tasks: u32, gpus: u32| {
        let (per_task, per_job) = (Resources::new(1, 0, 0), Resources::new(0, 0, gpus.into()));
        let per_host = Resources::default();
        let layouts =
            Some(Box::new(Layouts { max_hosts: gpus, tasks, per_task, per_host, per_job }));
        let work = Work::cpus(tasks.into()).with("gpus", gpus.into());
        with_rules(work, Placement { layouts, ..Placement::default() })
    };
    let pool = "gpu: {max_nodes: 9, aws: {instance_types: [g4dn.xlarge]}}";
    assert_eq!(fleet_for(pool, &[(1, &job(4, 1))]), "1 on-demand g4dn.xlarge");
    assert_eq!(fleet_for(pool, &[(2, &job(7, 2))]), "4 on-demand g4dn.xlarge");
    assert_eq!(fleet_for(pool, &[(1, &job(8, 1))]), "");
}

#[test]
fn a_heterogeneous_job_gets_hosts_for_all_its_components_or_for_none() {
    let other_components = vec![Work::cpus(1).shape, Work::cpus(8).shape];
    let job = with_rules(Work::cpus(1), Placement { other_components, ..Placement::default() });
    let pool = |most| {
        format!("cpu: {{max_nodes: {most}, aws: {{instance_types: [c5.large, c5.2xlarge]}}}}")
    };
    assert_eq!(fleet_for(&pool(9), &[(1, &job)]), "1 on-demand c5.2xlarge, 2 on-demand c5.large");
    assert_eq!(fleet_for(&pool(2), &[(1, &job)]), "");
}

#[test]
fn jobs_with_an_owner_share_a_host_only_with_that_owners() {
    let of = |user: &str| {
        with_rules(Work::cpus(1), Placement { owner: Some(user.into()), ..Placement::default() })
    };
    let jobs = [(2, &of("a")), (1, &of("b")), (1, &Work::cpus(1))];
    assert_eq!(fleet_for("cpu: {max_nodes: 9}", &jobs), "3 on-demand c5.xlarge");
}

#[test]
fn a_quota_for_each_host_and_a_least_size_are_kept() {
    let pool = "cpu: {max_nodes: 9, aws: {instance_types: [c5.large, c5.2xlarge]}}";
    let quota = Placement { max_cpus_per_host: Some(1), ..Placement::default() };
    assert_eq!(fleet_for(pool, &[(3, &with_rules(Work::cpus(1), quota))]), "3 on-demand c5.large");
    let large = Placement { least_host: Resources::new(8, 0, 0), ..Placement::default() };
    assert_eq!(
        fleet_for(pool, &[(3, &with_rules(Work::cpus(1), large))]),
        "1 on-demand c5.2xlarge"
    );
}

#[test]
fn a_job_gets_gpu_machines_only_if_it_is_too_wide_for_all_others() {
    let mut work = Work::cpus(4);
    work.shape.ranks = 3;
    let fleet = |max_nodes: u32| {
        let gpu = "gpu: {max_nodes: 3, aws: {instance_types: [g4dn.xlarge]}}";
        let cpu = format!("cpu: {{max_nodes: {max_nodes}, aws: {{instance_types: [c5.xlarge]}}}}");
        fleet_for(&format!("{cpu}, {gpu}"), &[(1, &work)])
    };
    assert_eq!([fleet(3), fleet(2)], ["3 on-demand c5.xlarge", "3 on-demand g4dn.xlarge"]);
}

/// Ray's label selectors choose by capacity type and zone. The spot machine that is on its way has
/// room for the second job, and is no use to it.
#[test]
fn a_job_that_rules_spot_out_gets_one_on_demand_machine_of_its_own() {
    let mut scenario = cluster("cpu: {max_nodes: 9, capacity_type: [spot, on-demand]}");
    scenario.submit(1, &Work::cpus(1));
    scenario.wait("30s");
    let mut work = Work::cpus(1);
    let (pool, zone) = ("cpu".into(), "us-east-1a".into());
    let spot = OfferGroup { pool, capacity_type: CapacityType::Spot, zone, gpu_model: None };
    work.shape.placement.excluded_offers.insert(spot);
    scenario.submit(2, &work);
    scenario.wait("2m");
    assert_eq!(scenario.fleet(), "1 spot c5.xlarge, 1 on-demand c5.xlarge");
}

/// The small machines are the cheaper by the CPU, but their cap leaves work for a large one anyway.
#[test]
fn a_cheap_pool_that_its_cap_keeps_too_small_is_not_bought_beside_a_machine_that_would_do() {
    let pools = "small: {max_nodes: 2, aws: {instance_types: [c5.large]}}, \
                 large: {max_nodes: 9, aws: {instance_types: [m5.2xlarge]}}";
    assert_eq!(fleet_for(pools, &[(2, &Work::cpus(2))]), "2 on-demand c5.large");
    assert_eq!(fleet_for(pools, &[(3, &Work::cpus(2))]), "1 on-demand m5.2xlarge");
}

#[test]
fn a_job_that_is_wider_than_the_cap_is_called_so_when_some_of_its_nodes_are_there() {
    let mut scenario = cluster("cpu: {min_nodes: 1, max_nodes: 3}");
    scenario.wait("5m");
    let mut work = Work::cpus(1);
    (work.shape.ranks, work.shape.spread) = (4, Spread::Distinct);
    scenario.submit(1, &work);
    scenario.wait("1m");
    assert_says(&scenario.waits(), "needs 4 nodes at once");
}
