//! Tests properties that every plan must have. The inputs are snapshots taken from simulated
//! clusters in the middle of random work, so they hold states that really occur.

use std::sync::Arc;

use fastrand::Rng;
use headcount_core::{
    config::Config,
    model::{Demand, Launch, Node, Report, Source, Spread, State},
    plan::{Plan, Snapshot, plan},
    table::Read,
    units::{Dollars, Duration, PoolId, count},
};
use headcount_sim::{
    Sim,
    head::{Dialect, Work},
};
use jiff::Timestamp;

/// Draws a job of any shape. Some fit no pool.
fn work(rng: &mut Rng) -> Work {
    let mut work = Work::cpus(rng.u64(1..=8))
        .with("memory_mib", rng.u64(..4) * 3000)
        .with("gpus", rng.u64(..5) / 4);
    if rng.u8(..3) == 0 {
        work.shape.ranks = rng.u32(2..5);
        work.shape.spread =
            [Spread::Any, Spread::Distinct, Spread::Together, Spread::Compact][rng.usize(..4)];
    }
    work.shape.exclusive = rng.u8(..4) == 0;
    work.lasting(Duration::seconds(rng.u64(..400)))
}

/// Returns 400 snapshots, each with its seed and its time. Each has nodes in many states, and some
/// added demand that no plan has seen yet.
fn cases() -> impl Iterator<Item = (u64, Snapshot, Timestamp)> {
    (0..40).flat_map(|seed| {
        let rng = &mut Rng::with_seed(seed);
        let file = format!(
            "version: 1
cluster: sim
scheduler: {{kind: command, command: [simulated]}}
agent: {{poll_interval: 20s}}
max_nodes: {}
max_cost_per_hour: {}
defaults: {{queues: [batch], idle_timeout: 1m, \
    aws: {{subnets: [subnet-0a1, subnet-0b2], image: ami-0123456789abcdef0}}}}
pools:
  cpu: {{max_nodes: {}, min_nodes: {}, on_idle: stop, \
    aws: {{instance_types: [c5.xlarge, m5.2xlarge, c5.4xlarge]}}}}
  gpu: {{max_nodes: 5, spare_nodes: {}, capacity_type: [spot, on-demand], \
    aws: {{instance_types: [g4dn.xlarge, p3.2xlarge]}}}}",
            rng.u32(3..40),
            rng.u32(1..30),
            rng.u32(2..30),
            rng.u32(..3),
            rng.u32(..2),
        );
        let mut sim =
            Sim::new(Config::parse("case", file.as_bytes()).unwrap(), Dialect::Slurm, seed);
        let snapshots = (0..10).map(|_| {
            sim.world().submit(rng.u32(..6), &work(rng));
            sim.run(Duration::seconds(rng.u64(30..200))).unwrap();
            let mut snapshot = sim.snapshot();
            let (mut report, now) = (Report::clone(&snapshot.report), sim.world().now);
            for shape in (0..rng.u8(..5)).map(|_| work(rng).shape).collect::<Vec<_>>() {
                if report.demand.iter().all(|demand| demand.shape != shape) {
                    report.demand.push(Demand {
                        time_limit: None,
                        shape,
                        count: rng.u32(1..20),
                        waiting_since: now,
                        jobs: vec![],
                    });
                }
            }
            snapshot.report = Arc::new(report);
            (seed, snapshot, now)
        });
        snapshots.collect::<Vec<_>>()
    })
}

/// Returns the table as it is just after a plan's writes, before the cloud has answered any call.
fn applied(mut snapshot: Snapshot, plan: Plan) -> Snapshot {
    snapshot.launches.retain(|launch| !plan.settled.contains(&launch.id));
    snapshot.launches.extend(plan.launches.into_iter().map(Read::unstored));
    for node in &mut snapshot.nodes {
        if let Some(&intent) = plan.intents.get(node.id()) {
            *node = Read::unstored(Node {
                intent,
                cordoned: plan.cordons.contains(node.id()),
                intent_generation: plan.ledger.generation,
                ..Node::clone(node)
            });
        }
    }
    Snapshot { ledger: Some(Read::unstored(plan.ledger)), ..snapshot }
}

/// A second plan that acted again would mean that the first one's launches were not counted, and
/// the same machines would be bought twice.
#[test]
fn a_plan_never_goes_over_a_cap_and_once_applied_plans_nothing_more() {
    let mut launching = 0;
    for (seed, snapshot, now) in cases() {
        let Some(first) = plan(&snapshot, now) else { continue };

        let config = &snapshot.applied.config;
        let nodes = || snapshot.nodes.iter().filter(|node| node.is_counted());
        let in_pool = |pool: &PoolId| {
            let new =
                first.launches.iter().filter(|launch| launch.pool == *pool).map(Launch::count);
            count(nodes().filter(|node| node.machine.pool == *pool).count()) + new.sum::<u32>()
        };
        assert!(config.pools.iter().all(|(id, pool)| in_pool(id) <= pool.max_nodes), "seed {seed}");
        assert!(
            Some(config.pools.keys().map(in_pool).sum::<u32>()) <= config.max_nodes,
            "seed {seed}"
        );
        let new = first.launches.iter().map(|launch| match &launch.source {
            Source::New { count, .. } => launch.price_per_hour * *count,
            Source::Restart { nodes } => {
                let restarted = snapshot.nodes.iter().filter(|node| nodes.contains_key(node.id()));
                restarted.filter_map(|node| node.price_per_hour).sum()
            }
        });
        let cost: Dollars = nodes().filter_map(|node| node.price_per_hour).chain(new).sum();
        assert!(Some(cost) <= config.max_cost_per_hour, "seed {seed}");

        // A node that is claimed while its stop may be in flight is started later. The machines that
        // are launched now then come before it, and may leave room for one more job.
        let is_put_off = |node: &Read<Node>| {
            node.machine.state == State::Stopped && first.ledger.endings.contains_key(node.id())
        };
        if snapshot.nodes.iter().any(is_put_off) {
            continue;
        }
        launching += u32::from(!first.launches.is_empty());
        let second = plan(&applied(snapshot.clone(), first), now).unwrap_or_default();

        assert!(
            !second.acts(),
            "seed {seed} at {now}: {:?}",
            (second.launches.len(), second.intents, second.ends)
        );
    }
    // This keeps the test from passing because the cases ask for nothing.
    assert!(launching > 100, "only {launching} cases launch anything");
}

#[test]
fn the_order_of_the_input_does_not_matter() {
    for (seed, snapshot, now) in cases() {
        let (mut shuffled, mut rng) = (snapshot.clone(), Rng::with_seed(seed));
        rng.shuffle(&mut shuffled.nodes);
        rng.shuffle(&mut shuffled.launches);
        rng.shuffle(&mut shuffled.catalogues);
        assert_eq!(plan(&snapshot, now), plan(&shuffled, now), "seed {seed}");
    }
}
