//! Whole replays of small logs, whose results can be worked out by hand.

use std::fmt::Write;

use headcount_core::{
    config::Config,
    units::{Duration, join},
};

use crate::{Options, PriceList, Replayer, Results, Trace, event_loop::Replay};

const CPU: &str = "cpu: {queues: [batch], aws: {instance_types: [c5.2xlarge]}}";
const C5_2XLARGE: f64 = 0.34;

fn config(pools: &str) -> Config {
    let text = format!(
        "version: 1\ncluster: lab\nscheduler: {{kind: slurm, address: head}}
defaults: {{max_nodes: 100, aws: {{subnets: [subnet-0a1], image: ami-0123456789abcdef0}}}}
pools: {{{pools}}}"
    );
    Config::parse("", text.as_bytes()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

/// A log from rows of `SECONDS-IN|ELAPSED|TRES|PARTITION|USER|TIMELIMIT`.
fn log(rows: impl IntoIterator<Item: AsRef<str>>) -> Trace {
    let mut text = "JobID|Submit|Elapsed|AllocTRES|Partition|User|Timelimit\n".to_owned();
    for (id, row) in rows.into_iter().enumerate() {
        let (seconds, rest) = row.as_ref().split_once('|').unwrap();
        writeln!(text, "{id}|{}|{rest}", 1_767_600_000 + seconds.parse::<u64>().unwrap()).unwrap();
    }
    Trace::read(text.as_bytes()).unwrap()
}

/// Jobs of many sizes, which come in bursts.
fn random_log(jobs: usize) -> Trace {
    let (mut rng, mut seconds) = (fastrand::Rng::with_seed(1), 0);
    log((0..jobs).map(|_| {
        seconds += if rng.u8(0..50) == 0 { rng.u64(0..3000) } else { rng.u64(0..20) };
        let (cpus, minutes) = (1 << rng.u8(0..6), rng.u8(1..60));
        format!(
            "{seconds}|00:{minutes:02}:00|cpu={cpus},mem={}M|batch|u{}|",
            cpus * rng.u32(1..4) * 600,
            cpus
        )
    }))
}

fn with<T>(trace: &Trace, prices: Option<&PriceList>, run: impl FnOnce(Replayer<'_>) -> T) -> T {
    let options =
        &Options { pool: "cpu".into(), boot_time: Duration::minutes(2), whole_nodes: false };
    run(Replayer { trace, options, prices, on_progress: &|_| {} })
}

fn replay(pools: &str, trace: &Trace) -> Results {
    with(trace, None, |it| it.replay(&config(pools))).unwrap()
}

fn minutes(dollars: f64) -> String {
    format!("{:.1}", dollars / C5_2XLARGE * 60.0)
}

#[test]
fn every_form_of_one_log_costs_the_same() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trace/logs");
    let read = |name: &str| {
        replay(CPU, &Trace::read(std::fs::File::open(format!("{folder}/{name}")).unwrap()).unwrap())
    };
    let names =
        std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let figures = |it: Results| {
        format!("{} {:.4} {} {}", it.jobs, it.cost, it.launches, it.mean_wait_seconds)
    };
    let all: Vec<_> =
        names.filter(|name| name.starts_with("same-")).map(|name| figures(read(&name))).collect();
    assert_eq!(all, vec![figures(read("reference.txt")); 8]);
    let chain = read("chain.txt");
    assert!(chain.jobs == 20 && chain.peak_nodes <= 2, "{chain:?}");
}

#[test]
fn the_parts_of_the_cost_are_those_of_the_timeline_and_the_users() {
    let trace = log(["0|00:40:00|cpu=2|batch|cpus|", "0|00:20:00|cpu=1,mem=8G|batch|memory|"]);
    let results = replay(CPU, &trace);
    assert_eq!(results.spend.parts().map(minutes), ["20.0", "20.0", "5.0", "2.0"]);
    let users = results.users.iter().map(|it| format!("{} {}", it.name, minutes(it.dollars)));
    assert_eq!(join(users, ", "), "cpus 10.0, memory 10.0");
    let areas = results
        .timeline
        .periods()
        .map(|([from, to], it)| it.parts().iter().sum::<f64>() * (to - from));
    assert_eq!([areas.sum(), results.cost].map(minutes), ["47.0", "47.0"]);
}

#[test]
fn memory_gpus_and_nodes_decide_how_many_machines_a_job_takes() {
    let pools = format!("{CPU}, gpu: {{queues: [gpu], aws: {{instance_types: [g5.12xlarge]}}}}");
    let cases = [
        ("cpu=1,mem=1G|batch", 1),
        ("cpu=1,mem=10G|batch", 4),
        ("cpu=2,mem=20G|batch", 8),
        ("cpu=3,node=3|batch", 3),
        ("cpu=32,node=2|batch", 16),
        ("cpu=1,gres/gpu=2|gpu", 2),
        ("cpu=8,gres/gpu=8|gpu", 8),
        ("cpu=16,node=1|batch", 0),
        ("cpu=1,gres/gpu=1|batch", 0),
    ];
    for (request, nodes) in cases {
        let results = replay(&pools, &log(vec![format!("0|01:00:00|{request}||"); 4]));
        let skipped = results.skipped.get("fit no pool").copied().unwrap_or(0);
        assert_eq!(
            (results.peak_nodes, skipped),
            (nodes, if nodes == 0 { 4 } else { 0 }),
            "{request}"
        );
    }
}

#[test]
fn a_job_goes_to_its_queues_pools_or_else_to_the_first() {
    let pools = format!(
        "{CPU}, big: {{queues: [big], max_nodes: 1, price_per_hour: 100, aws: {{instance_types: [c5.large]}}}}"
    );
    let queues = ["big", "big", "batch", "gone", ""];
    let results = replay(&pools, &log(queues.map(|queue| format!("0|01:00:00|cpu=2|{queue}||"))));
    assert_eq!((results.launches, results.jobs_without_queue), (2, 2));
    // Only the second job of the full pool waits for more than a boot.
    assert_eq!(format!("{:.0}", results.mean_wait_seconds), (120 + 3600 / 5).to_string());
    assert!(results.notes.iter().any(|it| it.starts_with("2 jobs went") && it.contains("gone")));
}

#[test]
fn a_job_that_fits_passes_one_that_waits_for_a_boot() {
    let rows = ["0|01:00:00|cpu=4|||", "600|01:00:00|cpu=8|||", "610|00:00:30|cpu=1|||"];
    assert_eq!(format!("{:.0}", replay(CPU, &log(rows)).mean_wait_seconds * 3.0), "240");
}

#[test]
fn a_wide_job_is_not_scattered_over_more_than_twice_the_fewest_nodes() {
    // Twelve nodes have one CPU free each, and two empty ones would hold the last job.
    let rows = ["0|09:00:00|cpu=7|||"; 12].into_iter().chain(["600|01:00:00|cpu=12|||"]);
    assert_eq!(replay(CPU, &log(rows)).peak_nodes, 14);
}

#[test]
fn a_time_limit_lets_a_small_job_share_a_large_node() {
    let pools = "cpu: {queues: [batch], aws: {instance_types: [c5.large, c5.4xlarge]}}";
    let figures = |limit| {
        let rows = ["0|01:00:00|cpu=9|||02:00:00", &format!("600|00:30:00|cpu=1|||{limit}")];
        let results = replay(pools, &log(rows));
        format!("{} {:.0}", results.launches, results.mean_wait_seconds * 2.0)
    };
    // To open the node takes two passes of the agent.
    assert_eq!([figures("01:00:00"), figures("23:00:00")], ["1 124", "2 240"]);
}

#[test]
fn a_plan_that_only_counts_the_full_nodes_decides_as_one_that_lists_them() {
    let trace = random_log(700);
    let settings = [
        "max_nodes: 999",
        "max_nodes: 60",
        "max_cost_per_hour: 30",
        "max_nodes: 999, max_cost_per_month: 100",
        "max_nodes: 999, min_nodes: 40, spare_nodes: 3",
        "max_nodes: 999, idle_timeout: auto",
        "max_nodes: 999, expire_after: 30m",
        "max_nodes: 999, on_idle: stop",
    ];
    for setting in settings {
        let config = config(&format!(
            "cpu: {{queues: [batch], {setting}, aws: {{instance_types: [c5.large, c5.4xlarge]}}}}"
        ));
        let [counted, listed] = [false, true].map(|lists_all| {
            with(&trace, None, |replayer| {
                let mut replay = Replay::new(&config, &replayer).unwrap();
                replay.planner.lists_all = lists_all;
                replay.run(&replayer)
            })
        });
        let figures = |it: &Results| {
            [it.cost, it.mean_wait_seconds, it.peak_nodes.into(), it.launches.into()]
        };
        let are_close =
            figures(&counted).iter().zip(figures(&listed)).all(|(a, b)| (a / b - 1.0).abs() < 0.03);
        assert!(
            are_close && counted.jobs == 700,
            "{setting}: {:?} {:?}",
            figures(&counted),
            figures(&listed)
        );
    }
}

#[test]
fn a_saved_catalogue_comes_before_the_bundled_prices_and_none_is_made_up() {
    let machine = |zone, price| {
        format!(
            r#"{{"pool": "other", "instance_type": "z9.large", "capacity_type": "on-demand",
                "zone": "{zone}", "size": {{"cpus": 2}}, "price_per_hour": {price}}}"#
        )
    };
    let text = format!(
        "\u{feff}{{\"cluster\": \"lab\", \"checked_at\": \"2026-01-05T00:00:00Z\", \"machines\": [{}, {}]}}",
        machine("a", 50),
        machine("b", 70)
    );
    let (list, trace) = (PriceList::read(text.as_bytes()).unwrap(), log(["0|00:53:00|cpu=1|||"]));
    let config =
        config("cpu: {queues: [batch], capacity_type: spot, aws: {instance_types: ['z9.*']}}");
    let results = with(&trace, Some(&list), |it| it.replay(&config)).unwrap();
    assert_eq!(format!("{:.2}", results.cost), "60.00");
    assert!(
        results.notes[1].starts_with("No spot price is known for z9.large"),
        "{:?}",
        results.notes
    );
    assert!(with(&trace, None, |it| it.replay(&config)).is_err());
}

#[test]
fn the_search_finds_a_smaller_type_and_keeps_to_the_wait() {
    // A job of two CPUs every 20 minutes, on a machine of 16.
    let trace = log((0..30).map(|job| format!("{}|00:05:00|cpu=2|batch||", job * 1200)));
    let config = config("cpu: {queues: [batch], aws: {instance_types: [c5.4xlarge]}}");
    let search = |wait| {
        let found = with(&trace, None, |it| it.recommend(&config, wait)).unwrap();
        let new = found.recommended.unwrap();
        assert!(new.jobs == 30 && new.cost < found.current.cost / 2.0);
        assert_eq!(found.meets_wait, new.mean_wait_seconds <= found.max_wait_seconds);
        assert!(found.changes[1].to.to_string().contains("c5.large"));
        (found.meets_wait, found.changes[0].to.to_string())
    };
    assert_eq!(search(None), (true, r#""10s""#.to_owned()));
    assert_eq!(search(Some(Duration::seconds(10))), (true, r#""20m""#.to_owned()));
    assert!(!search(Some(Duration::ZERO)).0);
}

#[test]
fn a_monthly_cap_ends_a_node_that_no_event_touches() {
    let pools = CPU.replace("aws:", "idle_timeout: never, max_cost_per_month: 5, aws:");
    let results = replay(&pools, &log(["0|01:00:00|cpu=1|||", "2592000|01:00:00|cpu=1|||"]));
    assert_eq!((format!("{:.2}", results.cost), results.launches), ("10.00".to_owned(), 2));
}

#[test]
fn a_later_job_of_another_line_does_not_take_an_earlier_ones_node() {
    let pools = format!("{CPU}, gpu: {{queues: [batch], aws: {{instance_types: [g5.xlarge]}}}}");
    let results = replay(&pools, &log(["0|01:00:00|cpu=4,gres/gpu=1|||", "60|10:00:00|cpu=4|||"]));
    assert_eq!((results.launches, results.jobs_by_pool[&"cpu".into()]), (2, 1));
}

#[test]
fn a_replay_ends_at_the_floors_or_a_day_after_its_last_job() {
    let paid = |keys: &str| {
        let results =
            replay(&CPU.replace("aws:", &format!("{keys}, aws:")), &log(["0|00:58:00|cpu=1|||"]));
        format!("{:.1}", results.paid_node_hours)
    };
    let timeouts = ["1h", "25h", "never"].map(|it| paid(&format!("idle_timeout: {it}")));
    assert_eq!(
        (timeouts, &*paid("min_nodes: 1")),
        (["2.0", "25.0", "25.0"].map(String::from), "1.0")
    );
}

#[test]
fn a_schedule_keeps_its_nodes_for_just_its_hours() {
    let pools = CPU.replace("aws:", "idle_timeout: 0, schedules: [{days: [tue], from: '10:00', to: '12:00', timezone: UTC, min_nodes: 3}], aws:");
    let results = replay(&pools, &log(["0|00:28:00|cpu=1|||", "259200|00:28:00|cpu=1|||"]));
    assert_eq!(format!("{:.2}", results.paid_node_hours), "7.00");
}

#[test]
fn the_search_neither_drops_a_job_nor_mixes_prices_from_two_sources() {
    let types = |pool: &str, rows: &[&str]| {
        let config = config(&format!("cpu: {{queues: [batch], {pool}}}"));
        let found = with(&log(rows), None, |it| it.recommend(&config, None)).unwrap();
        found
            .changes
            .into_iter()
            .find(|it| it.key == "aws.instance_types")
            .map(|it| it.to.to_string())
    };
    let dear = "price_per_hour: {c5.2xlarge: 1}, aws: {instance_types: [c5.2xlarge]}";
    assert_eq!(types(dear, &["0|10:00:00|cpu=8|||"]), None);
    // The second job fits no c5.4xlarge, and the first no list of small types with more memory.
    let rows = ["0|99:00:00|cpu=16,node=1|||", "0|00:01:00|cpu=1,mem=40G,node=1|||"];
    let found = types("aws: {instance_types: [c5.4xlarge]}", &rows);
    assert!(found.as_ref().is_none_or(|it| it.contains("4xlarge")), "{found:?}");
}
