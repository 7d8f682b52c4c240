//! Builds snapshots of large clusters, for benchmarks of the planner and tests of its limits. It
//! takes the numbers of nodes and jobs, and returns the planner's input. The same arguments always
//! give the same snapshot, so timings can be compared.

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

/// The time at which every snapshot is taken. Pass it to the planner.
pub const NOW: Timestamp = Timestamp::constant(1_772_438_400, 0);

/// The instance types, each with a pool of its own: the name, CPUs, GiB of memory and GPUs.
pub const TYPES: [(&str, u64, u64, u64); 5] = [
    ("cpu8", 8, 32, 0),
    ("cpu32", 32, 128, 0),
    ("cpu64", 64, 256, 0),
    ("gpu1", 16, 64, 1),
    ("gpu8", 96, 768, 8),
];

/// Builds a cluster of running nodes, with the given jobs waiting.
///
/// Node `i` has type `i % 5`, and `free(i, size)` says how much of it is free, as CPUs, MiB and
/// GPUs. Each item of `demand` is what one job needs, and how many such jobs there are. A type
/// costs a cent an hour for each CPU, and ten for each GPU.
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
            listings: vec![listing(kind)],
            ..Stock::default()
        };
        Read::unstored(Catalogue::new(id.clone(), pool, stock, NOW))
    });

    let mut all: Vec<_> = (0..nodes).zip(TYPES.into_iter().cycle()).collect();
    // The table returns nodes in order of their ids.
    all.sort_by_key(|(number, _)| hash(*number));
    let nodes = all.iter().map(|&(number, kind)| Read::unstored(node(number, kind))).collect();
    let hosts = all.iter().map(|&(number, (_, cpus, gib, gpus))| {
        let size = [cpus, gib * 1024, gpus];
        let [cpus, memory_mib, gpus] = free(number, size);
        let busy = [cpus, memory_mib, gpus] != size;
        let host = Host::new(HostState::Open, busy, true, Resources::new(cpus, memory_mib, gpus));
        let idle_since = (!busy).then(|| NOW - Duration::millis(hash(number) % 200_000));
        (id(number).into(), Sighting { host: Some(host), idle_since, ..Sighting::default() })
    });
    let demand = demand.into_iter().zip(0..).map(|((each, count), line)| Demand {
        jobs: (0..count.min(10)).map(|job| (line * count + job).to_string()).collect(),
        ..Demand::new(Shape::of(each), count, NOW)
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
        runs: vec![],
        full_nodes: vec![],
        damaged: vec![],
    }
}

/// Builds a cluster that is hard to plan for. A tenth of the nodes are idle, each of the others has
/// its own amount of free room, and the jobs are divided evenly among `shapes` shapes.
pub fn crowded(nodes: u64, jobs: u32, shapes: u32) -> Snapshot {
    let free = |number: u64, size: [u64; 3]| match hash(number) >> 8 {
        random if random % 10 == 0 => size,
        random => size.map(|amount| random % (amount + 1)),
    };
    let shape = |number: u64| {
        let cpus = 1 << (hash(number) >> 62);
        Resources::new(cpus, cpus * (500 + number * 7919 % 5000), (number % 50 == 49).into())
    };
    snapshot(nodes, free, (0..shapes).map(|number| (shape(number.into()), jobs / shapes)))
}

/// Returns a number that looks random but depends only on its argument.
fn hash(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

fn id(number: u64) -> String {
    format!("i-0{:016x}", hash(number))
}

fn listing((name, cpus, gib, gpus): (&str, u64, u64, u64)) -> Listing {
    let (zone, subnet) = ("us-east-1a".into(), "subnet-0a1".into());
    Listing {
        local_disks_mib: None,
        threads_per_core: None,
        offer: Offer {
            reservation: None,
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
    let Listing { offer, size, price_per_hour, .. } = listing(kind);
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
        unique_id_digest: None,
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
