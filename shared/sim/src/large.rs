//! Snapshots of large clusters, with nothing random in them, for benchmarks and tests of size.

use std::sync::Arc;

use headcount_core::{
    config::{CapacityType, Config, Site},
    model::{
        Applied, Boot, Catalogue, Demand, Fleet, Heartbeat, Host, HostState, Listing, Machine,
        Membership, Node, Offer, Report, Shape, Sighting, State, Stock,
    },
    plan::Snapshot,
    table::Read,
    units::{Dollars, Duration, Resources, join},
};
use jiff::Timestamp;

pub const NOW: Timestamp = Timestamp::constant(1_772_438_400, 0);

/// A pool for each: its name, CPUs, GiB and GPUs.
pub const TYPES: [(&str, u64, u64, u64); 5] = [
    ("cpu8", 8, 32, 0),
    ("cpu32", 32, 128, 0),
    ("cpu64", 64, 256, 0),
    ("gpu1", 16, 64, 1),
    ("gpu8", 96, 768, 8),
];

/// Node `i` has type `i % 5`, and `free(i, size)` free. A type costs its CPUs, plus ten a GPU.
pub fn snapshot(
    nodes: u64,
    free: impl Fn(u64, [u64; 3]) -> [u64; 3],
    demand: impl IntoIterator<Item = (Resources, u32)>,
) -> Snapshot {
    let pools =
        TYPES.map(|(name, ..)| format!("{name}: {{aws: {{instance_types: [{name}.large]}}}}"));
    let file = format!(
        "version: 1
cluster: large
scheduler: {{kind: ray, address: head}}
max_nodes: 20000
defaults: {{max_nodes: 20000, aws: {{subnets: [subnet-0a1], image: ami-0123456789abcdef0}}}}
pools: {{{}}}",
        join(pools, ", ")
    );
    let config =
        Config::parse("large", file.as_bytes()).unwrap_or_else(|mistakes| panic!("{mistakes}"));
    let catalogues = TYPES.map(|kind| {
        let (id, pool) = config.pools.get_key_value(&kind.0.into()).expect("each type has a pool");
        let stock = Stock {
            image: pool.machines().image().to_owned(),
            launch_template: None,
            listings: vec![listing(kind)],
        };
        Read::unstored(Catalogue::new(id.clone(), pool, stock, NOW))
    });

    let mut all: Vec<_> = (0..nodes).zip(TYPES.into_iter().cycle()).collect();
    // Made in the order that the table would give them.
    all.sort_by_key(|(number, _)| scramble(*number));
    let nodes = all.iter().map(|&(number, kind)| Read::unstored(node(number, kind))).collect();
    let hosts = all.iter().map(|&(number, (_, cpus, gib, gpus))| {
        let size = [cpus, gib * 1024, gpus];
        let [cpus, memory_mib, gpus] = free(number, size);
        let busy = [cpus, memory_mib, gpus] != size;
        let host = Host {
            state: HostState::Open,
            busy,
            healthy: true,
            free: Resources::new(cpus, memory_mib, gpus),
        };
        let idle_since = (!busy).then(|| NOW - Duration::millis(scramble(number) % 200_000));
        (id(number).into(), Sighting { host: Some(host), idle_since, ..Sighting::default() })
    });
    let demand = demand.into_iter().zip(0..).map(|((each, count), line)| Demand {
        shape: Shape::of(each),
        count,
        waiting_since: NOW,
        jobs: (0..count.min(10)).map(|job| (line * count + job).to_string()).collect(),
    });
    let report = Report { hosts: hosts.collect(), demand: demand.collect(), ..Report::default() };
    Snapshot {
        ledger: None,
        applied: Arc::new(Applied { config, applied_at: NOW }),
        fleet: Fleet::Running,
        catalogues: catalogues.into(),
        launches: vec![],
        nodes,
        heartbeat: Some(Arc::new(Heartbeat::vouching(report.watching_since, NOW))),
        report: Arc::new(report),
    }
}

/// With every node part full in a way of its own, or idle, and jobs in many shapes.
pub fn crowded(nodes: u64, jobs: u32, shapes: u32) -> Snapshot {
    let free = |number: u64, size: [u64; 3]| match scramble(number) >> 8 {
        dice if dice % 10 == 0 => size,
        dice => size.map(|amount| dice % (amount + 1)),
    };
    let shape = |number: u64| {
        let cpus = 1 << (scramble(number) >> 62);
        Resources::new(cpus, cpus * (500 + number * 7919 % 5000), (number % 50 == 49).into())
    };
    snapshot(nodes, free, (0..shapes).map(|number| (shape(number.into()), jobs / shapes)))
}

fn scramble(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

fn id(number: u64) -> String {
    format!("i-0{:016x}", scramble(number))
}

fn listing((name, cpus, gib, gpus): (&str, u64, u64, u64)) -> Listing {
    let (zone, subnet) = ("us-east-1a".into(), "subnet-0a1".into());
    Listing {
        offer: Offer {
            instance_type: format!("{name}.large").into(),
            capacity_type: CapacityType::OnDemand,
            zone,
            subnet,
        },
        size: Resources::new(cpus, gib * 1024, gpus),
        price_per_hour: Some(Dollars::cents(cpus + 10 * gpus)),
    }
}

fn node(number: u64, kind: (&str, u64, u64, u64)) -> Node {
    let Listing { offer, size, price_per_hour } = listing(kind);
    let boot = NOW - Duration::hours(1);
    let machine = Machine {
        id: id(number).into(),
        site: Site::Aws,
        pool: kind.0.into(),
        launch: format!("{:08}-000", number / 100).into(),
        revision: None,
        offer,
        boot: Boot(boot),
        state: State::Running,
        state_reason: None,
        hostname: None,
        address: None,
    };
    Node {
        size,
        price_per_hour,
        membership: Membership::Open,
        joined_at: Some(boot),
        ..Node::new(machine, boot)
    }
}
