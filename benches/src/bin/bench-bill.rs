//! `bench-bill TRACE…` replays job logs to find what is paid beyond the jobs' own CPU hours, and
//! prints a JSON line for each log and setting.
//!
//! Any timeout can save money by making jobs wait for boots. So `idle_timeout: auto` is compared
//! with the fixed timeout under which jobs wait as long on average.

use std::{error::Error, fs::File};

use headcount_core::{
    config::Config,
    units::{Duration, join},
};
use headcount_replay::{Options, Results, Trace, replay};
use serde_json::json;

/// Seven sizes, with their CPUs.
const SIZES: [(&str, u32); 7] = [
    ("c6i.large", 2),
    ("c6i.xlarge", 4),
    ("c6i.2xlarge", 8),
    ("c6i.4xlarge", 16),
    ("c6i.8xlarge", 32),
    ("c6i.12xlarge", 48),
    ("c6i.16xlarge", 64),
];
/// What each of them costs, in dollars for a CPU and an hour.
const CPU_HOUR: f64 = 0.0425;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    for path in std::env::args().skip(1) {
        let trace = Trace::read(File::open(&path)?)?;
        let seconds =
            |job: &headcount_replay::Entry| std::time::Duration::from(job.lasts).as_secs_f64();
        let cpu_seconds: f64 =
            trace.jobs.iter().map(|job| seconds(job) * f64::from(job.cpus)).sum();
        let print = |sizes: &[(&str, u32)], keys: &str, results: &Results| {
            let line = json!({
                "trace": path.rsplit('/').next(),
                "cpus": sizes.iter().map(|(_, cpus)| cpus).collect::<Vec<_>>(),
                "keys": keys,
                "over_limit": (results.cost / (cpu_seconds / 3600.0 * CPU_HOUR) * 1e3).round() / 1e3,
                "mean_wait_s": (results.mean_wait_seconds * 10.0).round() / 10.0,
                "dollars": results.cost.round(),
                "launches": results.launches,
            });
            println!("{line}");
        };
        // The largest size is the only one that could run, by itself, each job that fits one machine.
        let (largest, middling) = (&SIZES[6..], &SIZES[2..3]);
        for (sizes, keys) in [
            (&SIZES[..], "idle_timeout: 5m"),
            (&SIZES[..], "right_sizing: false"),
            (largest, "idle_timeout: 10m"),
        ] {
            print(sizes, keys, &run(&trace, sizes, keys)?);
        }
        for sizes in [&SIZES[..], largest, middling] {
            let auto = run(&trace, sizes, "idle_timeout: auto")?;
            print(sizes, "idle_timeout: auto", &auto);
            let keys = matched_timeout(&trace, sizes, auto.mean_wait_seconds)?;
            print(sizes, &keys, &run(&trace, sizes, &keys)?);
        }
    }
    Ok(())
}

/// Bisects for the longest fixed timeout, to within five seconds, under which jobs wait at least so
/// long. Erring on that side gives the cheaper rival.
fn matched_timeout(trace: &Trace, sizes: &[(&str, u32)], wait: f64) -> Outcome<String> {
    let (mut waits_more, mut waits_less) = (0, 3600);
    while waits_less - waits_more > 5 {
        let middle = u32::midpoint(waits_more, waits_less);
        if run(trace, sizes, &format!("idle_timeout: {middle}s"))?.mean_wait_seconds >= wait {
            waits_more = middle;
        } else {
            waits_less = middle;
        }
    }
    Ok(format!("idle_timeout: {waits_more}s"))
}

/// Replays the log on one pool whose nodes boot in two minutes, with a cap too high to matter.
fn run(trace: &Trace, sizes: &[(&str, u32)], keys: &str) -> Outcome<Results> {
    let types = join(sizes.iter().map(|(name, _)| name), ", ");
    let price = |(name, cpus): &(&str, u32)| format!("{name}: {:.3}", f64::from(*cpus) * CPU_HOUR);
    let prices = join(sizes.iter().map(price), ", ");
    let file = format!(
        "version: 1
cluster: bench
scheduler: {{kind: slurm, address: head}}
pools:
  cpu:
    queues: [batch]
    max_nodes: 15000
    price_per_hour: {{{prices}}}
    aws: {{instance_types: [{types}], subnets: [subnet-0a1], image: ami-0123456789abcdef0}}
    {keys}"
    );
    let options =
        Options { pool: "cpu".into(), boot_time: Duration::minutes(2), whole_nodes: false };
    Ok(replay(&Config::parse("bench", file.as_bytes())?, trace, &options)?)
}
