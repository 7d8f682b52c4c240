//! Scenarios about what is launched for the jobs that wait: how many machines, of which type and in
//! which pool. Which jobs count as demand at all is tested on the real schedulers.

use headcount_core::{model::Spread, units::Resources};

use super::*;

/// Returns the machines that these jobs get from these pools.
fn fleet_for(pools: &str, copies: u32, work: &Work) -> String {
    let mut scenario = cluster(pools);
    scenario.submit(copies, work);
    scenario.wait("2m");
    scenario.fleet()
}

/// A job array is one submission of many like tasks. Counting it as one job, or growing a few nodes
/// at a time, would leave most of it waiting.
#[test]
fn a_large_array_gets_the_whole_pool_in_one_pass() {
    let mut scenario = cluster("cpu: {max_nodes: 50}");
    scenario.submit(400, &Work::cpus(1));
    scenario.until("15s", |scenario| scenario.alive() > 0);
    assert_eq!(scenario.alive(), 50);
    assert_says(
        &scenario.waits(),
        "200 jobs (cpus=1 in batch): pool cpu's max_nodes of 50 is reached",
    );
}

/// Three jobs can never run: one is too large, one needs more nodes than the cap, and one is in a
/// queue that no pool serves. The small job behind them must run all the same.
#[test]
fn a_job_that_fits_nothing_starts_nothing_and_stalls_nothing() {
    let mut scenario = cluster("cpu: {max_nodes: 2}");
    for work in [
        Work::cpus(64),
        Work::nodes(3),
        Work::cpus(1).in_queue("other"),
        Work::cpus(1).lasting(time("1m")),
    ] {
        scenario.submit(1, &work);
    }
    scenario.wait("20m");
    assert_eq!((scenario.launched(), scenario.alive(), scenario.finished()), (1, 0, 1));
    for why in [
        "no instance type in its pools is large enough",
        "needs 3 nodes at once",
        "no pool has its queue",
    ] {
        assert_says(&scenario.waits(), why);
    }
}

#[test]
fn free_room_on_the_users_own_hosts_is_used_first() {
    let mut scenario = cluster("cpu: {max_nodes: 10}");
    scenario.world().add_other_host("workstation", Resources::new(8, 8192, 0));
    scenario.submit(12, &Work::cpus(1).lasting(time("5m")));
    scenario.wait("30m");
    assert_eq!((scenario.launched(), scenario.hosts()), (1, vec!["workstation".into()]));
}

/// By CPUs both jobs would fit on one machine, but it has 64 GiB and each needs 40.
#[test]
fn jobs_are_packed_by_memory() {
    let work = Work::cpus(1).with("memory_mib", 40 * 1024);
    assert_eq!(
        fleet_for("big: {max_nodes: 9, aws: {instance_types: [r5.2xlarge]}}", 2, &work),
        "2 on-demand r5.2xlarge"
    );
}

/// A type advertises 16,384 MiB but offers less, so a job that needs 16,000 never starts on it.
/// That mistake may be made once, and not again for the second job.
#[test]
fn usable_memory_is_learnt_from_one_undersized_launch() {
    let mut scenario =
        cluster("cpu: {max_nodes: 4, aws: {instance_types: [m5.xlarge, r5.xlarge]}}");
    for round in 1..=2 {
        scenario.submit(1, &Work::cpus(1).with("memory_mib", 16_000).lasting(time("1m")));
        scenario.until("25m", |scenario| scenario.finished() == round && scenario.alive() == 0);
    }
    assert_eq!(scenario.launched(), 3);
}

/// The planner and the host must count CPUs alike. A `c5` has two threads to a core, and a `c7a`
/// has one, so its count must not be halved.
#[test]
fn a_cpu_is_a_thread_unless_the_pool_says_otherwise() {
    let pool =
        |name, more| format!("cpu: {{max_nodes: 9, aws: {{instance_types: [{name}], {more}}}}}");
    let fleet = |name, more| fleet_for(&pool(name, more), 16, &Work::cpus(1));
    assert_eq!(fleet("c5.2xlarge", ""), "2 on-demand c5.2xlarge");
    assert_eq!(fleet("c5.2xlarge", "threads_per_core: 1"), "4 on-demand c5.2xlarge");
    assert_eq!(fleet("c7a.2xlarge", "threads_per_core: 1"), "2 on-demand c7a.2xlarge");
}

/// GPU machines are dear, so even a higher priority doesn't get one launched for a job without
/// GPUs.
#[test]
fn gpu_machines_take_cpu_work_only_when_nothing_else_may() {
    let gpu =
        "gpu: {max_nodes: 4, priority: 9, aws: {instance_types: [g4dn.xlarge, g4dn.12xlarge]}}";
    let both = format!("{gpu}, cpu: {{max_nodes: 4}}");
    assert_eq!(fleet_for(&both, 1, &Work::cpus(1)), "1 on-demand c5.xlarge");
    assert_eq!(fleet_for(gpu, 1, &Work::cpus(1)), "1 on-demand g4dn.xlarge");
    assert_eq!(fleet_for(&both, 1, &Work::cpus(1).with("gpus", 4)), "1 on-demand g4dn.12xlarge");
}

/// If the CPU job fits beside the GPU job, one machine serves both. If it doesn't and only one
/// machine is allowed, the job that was first in line gets it.
#[test]
fn cpu_work_shares_machines_that_gpu_work_needs_anyway_but_keeps_its_place_under_a_cap() {
    let pools = "cpu: {max_nodes: 4}, gpu: {max_nodes: 4, aws: {instance_types: [g4dn.xlarge]}}";
    for (cap, cpus, fleet) in [(9, 3, "1 on-demand g4dn.xlarge"), (1, 4, "1 on-demand c5.xlarge")] {
        let mut scenario = cluster(&format!("{pools}\nmax_nodes: {cap}"));
        scenario.submit(1, &Work::cpus(cpus));
        scenario.submit(1, &Work::cpus(1).with("gpus", 1));
        scenario.wait("10m");
        assert_eq!(scenario.fleet(), fleet);
    }
}

#[test]
fn the_cheapest_mix_that_fits_is_bought() {
    let pools = "cpu: {max_nodes: 9, aws: {instance_types: [c5.large, m5.xlarge, c5.2xlarge]}}";
    assert_eq!(
        fleet_for(pools, 18, &Work::cpus(1)),
        "2 on-demand c5.2xlarge, 1 on-demand c5.large"
    );
    let discounted =
        pools.replace("max_nodes: 9", "max_nodes: 9, price_per_hour: {m5.xlarge: 0.01}");
    assert_eq!(fleet_for(&discounted, 18, &Work::cpus(1)), "5 on-demand m5.xlarge");
}

#[test]
fn a_pool_of_higher_priority_fills_first() {
    let pools = "cheap: {max_nodes: 9}, \
        reserved: {max_nodes: 2, priority: 1, aws: {instance_types: [m5.xlarge]}}";
    assert_eq!(fleet_for(pools, 3, &job("1h")), "1 on-demand c5.xlarge, 2 on-demand m5.xlarge");
}

#[test]
fn ranks_that_must_be_together_get_one_large_machine() {
    let mut work = Work::cpus(2);
    (work.shape.ranks, work.shape.spread) = (4, Spread::Together);
    let pools = "cpu: {max_nodes: 9, aws: {instance_types: [c5.large, m5.2xlarge]}}";
    assert_eq!(fleet_for(pools, 1, &work), "1 on-demand m5.2xlarge");
}

/// Idle nodes with an hour's timeout fill the cluster's cap, while a job waits for another pool.
#[test]
fn demand_at_the_clusters_cap_frees_another_pools_idle_nodes() {
    let mut scenario = cluster(
        "a: {max_nodes: 2, idle_timeout: 1h}, b: {max_nodes: 2, queues: [b]}\nmax_nodes: 2",
    )
    .with_busy_nodes(2, "1m");
    scenario.wait("2m");
    scenario.submit(1, &job("1m").in_queue("b"));
    scenario.until("6m", |scenario| scenario.finished() == 3);
    assert_eq!((scenario.alive(), scenario.launched()), (2, 3));
}

#[test]
fn each_pool_has_its_own_idle_timeout() {
    let mut scenario = cluster(
        "cpu: {max_nodes: 1, idle_timeout: 30m}, \
         gpu: {max_nodes: 1, idle_timeout: 1m, queues: [gpu], aws: {instance_types: [g5.xlarge]}}",
    );
    scenario.submit(1, &job("1m").in_queue("gpu"));
    scenario = scenario.with_busy_nodes(1, "1m");
    scenario.wait("5m");
    assert_eq!(scenario.fleet(), "1 on-demand c5.xlarge");
}

#[test]
fn spare_nodes_stay_idle_beside_the_work_within_the_cap() {
    let mut scenario = cluster("cpu: {max_nodes: 4, spare_nodes: 2}");
    for (jobs, nodes) in [(0, 2), (1, 3), (2, 4)] {
        scenario.submit(jobs, &job("2h"));
        scenario.wait("20m");
        assert_eq!(scenario.alive(), nodes);
    }
}

#[test]
fn a_schedule_follows_the_wall_clock_across_daylight_saving() {
    let schedule =
        "{days: [mon-fri], from: '08:00', to: '20:00', timezone: America/New_York, spare_nodes: 2}";
    let mut scenario = cluster(&format!(
        "cpu: {{max_nodes: 4, schedules: [{schedule}]}}\nagent: {{poll_interval: 30s}}"
    ));
    // The clocks go forward on Sunday the 8th.
    let expected = [
        ("02T12:55", 0),
        ("02T13:02", 2),
        ("03T00:55", 2),
        ("03T01:05", 0),
        ("07T15:00", 0),
        ("09T11:55", 0),
        ("09T12:02", 2),
    ];
    for (utc, nodes) in expected {
        let gap =
            Duration::between(scenario.world().now, format!("2026-03-{utc}Z").parse().unwrap());
        scenario.run(gap).unwrap();
        assert_eq!(scenario.alive(), nodes, "at {utc}");
    }
}
