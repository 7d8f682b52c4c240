//! Random cluster files. This takes a seed's random numbers, and returns a valid file, changes to
//! it, and jobs that its pools can run.

use std::fmt;

use fastrand::Rng;
use headcount_core::{config::Config, model::Spread, units::Duration};
use serde_json::{Value, json};

use super::choice::pick;
use crate::{head::Work, region::catalogue::IMAGES};

/// A cluster file with a pool `a` of CPU machines, and perhaps a pool `b` of GPU machines.
pub(super) struct ClusterFile {
    /// The file, in which a null stands for a key that is left out.
    json: Value,
    /// Pool `b`, while it is taken out of the file. It is put back in the end, for its jobs' sake.
    removed: Option<Value>,
}

impl ClusterFile {
    /// The ways to draw the file of a calm run. Some settings matter only together, and would
    /// seldom meet by chance.
    pub(super) const FOR_CALM: [fn(&mut Rng) -> Self; 5] =
        [Self::random, Self::random, Self::random, Self::crowded, Self::ageing];

    /// Makes a file with one pool of one instance type, and random timeouts.
    pub(super) fn plain(rng: &mut Rng) -> Self {
        let json = json!({
            "version": 1,
            "cluster": "sim",
            "scheduler": {"kind": "command", "command": ["simulated"]},
            "agent": {"poll_interval": pick(rng, &["2s", "5s", "10s", "10s", "20s", "20s"])},
            "defaults": {
                "queues": ["batch"],
                "idle_timeout": pick(rng, &["5s", "1m", "5m", "auto"]),
                "boot_timeout": pick(rng, &["6m", "15m"]),
                "unhealthy_timeout": pick(rng, &["4m", "10m"]),
                "aws": {
                    "instance_types": ["c5.xlarge"],
                    "subnets": ["subnet-0a1", "subnet-0b2"],
                    "image": IMAGES[0],
                },
            },
            "pools": {"a": {"max_nodes": 12}},
        });
        Self { json, removed: None }
    }

    /// Makes a file with random pools, and now and then a cap on the whole cluster.
    pub(super) fn random(rng: &mut Rng) -> Self {
        let mut file = Self::plain(rng);
        // Beside the last type, the one before it is large enough to be cordoned.
        file.json["pools"]["a"] = pool(rng, &["c5.xlarge", "m5.xlarge", "c5.2xlarge", "c5.large"]);
        if rng.bool() {
            let mut other = pool(rng, &["g4dn.xlarge", "g5.xlarge"]);
            if rng.u8(..4) == 0 {
                // This costs more than any hourly cap that is drawn.
                other["aws"]["instance_types"] = json!(["p3.2xlarge"]);
            }
            other["queues"] = pick(rng, &[&["gpu"][..], &["gpu", "batch"]]).into();
            if rng.u8(..3) == 0 {
                let image = format!("images/{}", IMAGES[0]);
                other["gcp"] = json!({
                    "project": "sim",
                    "zones": ["us-central1-a", "us-central1-b"],
                    "subnets": ["gcp-a", "gcp-b"],
                    "instance_types": ["g2-standard-4"],
                    "image": image,
                });
                other["aws"] = Value::Null;
            }
            file.json["pools"]["b"] = other;
        }
        let mut sometimes = |path: &[&str], values: Value| {
            let place = path.iter().fold(&mut file.json, |json, key| &mut json[key]);
            if rng.u8(..4) == 0 {
                *place = values[rng.usize(..3)].clone();
            }
        };
        sometimes(&["max_nodes"], json!([3, 4, 6]));
        sometimes(&["max_cost_per_hour"], json!([0.5, 1.2, 2.5]));
        sometimes(&["max_cost_per_month"], json!([0.2, 1, 1000]));
        sometimes(&["agent", "terminate_nodes_after"], json!(["10m", "1h", "1d"]));
        sometimes(&["defaults", "drain_timeout"], json!(["2m", "10m", "1h"]));
        sometimes(&["pools", "a", "min_nodes"], json!([2, 5, 5]));
        file.fit_floors();
        file
    }

    /// Makes a file whose hourly cap leaves no room for a GPU machine beside the CPU ones.
    fn crowded(rng: &mut Rng) -> Self {
        let mut file = Self::plain(rng);
        file.json["pools"] = json!({
            "a": {"max_nodes": 4, "spare_nodes": rng.u32(1..4)},
            "b": {"max_nodes": 2, "queues": ["gpu"], "aws": {"instance_types": ["p3.2xlarge"]}},
        });
        file.json["max_cost_per_hour"] = pick(rng, &[2.0, 3.1, 3.3]).into();
        file
    }

    /// Makes a file whose nodes are stopped and started until they expire.
    fn ageing(rng: &mut Rng) -> Self {
        let mut file = Self::plain(rng);
        let expire_after = pick(rng, &["20m", "40m"]);
        file.json["pools"]["a"] =
            json!({"max_nodes": 4, "on_idle": "stop", "expire_after": expire_after});
        file
    }

    /// Raises the caps on nodes that are below the floors, which `apply` would refuse.
    fn fit_floors(&mut self) {
        let pools = self.json["pools"].as_object_mut().into_iter().flat_map(|it| it.values_mut());
        let mut total = 0;
        for pool in pools {
            let least = pool["min_nodes"].as_u64().unwrap_or(0);
            let spare = pool["spare_nodes"].as_u64().unwrap_or(0);
            at_least(&mut pool["max_nodes"], least.max(spare));
            total += least;
        }
        at_least(&mut self.json["max_nodes"], total);
    }

    /// The settings of pool `a`, to change.
    pub(super) fn pool_a(&mut self) -> &mut Value {
        &mut self.json["pools"]["a"]
    }

    /// Gives the pools on AWS the other image, and returns it.
    pub(super) fn change_image(&mut self) -> &'static str {
        let image = &mut self.json["defaults"]["aws"]["image"];
        let other = IMAGES[usize::from(*image == IMAGES[0])];
        *image = other.into();
        other
    }

    /// Parses the file as `headcount apply` would. It panics if the file is not valid.
    pub(super) fn config(&self) -> Config {
        let text = self.to_string();
        Config::parse("seed", text.as_bytes()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
    }

    /// Makes one change that an operator might make to a running cluster: a new image, another cap,
    /// another idle timeout, a limit on the hosts' memory, or the removal of a pool.
    pub(super) fn change(&mut self, rng: &mut Rng) {
        match rng.u8(..8) {
            0 | 4 => drop(self.change_image()),
            5 => self.json["pools"]["a"]["resources"] = json!({"memory_mib": 1024}),
            6 => self.json["max_cost_per_month"] = json!(0.05),
            1 => self.json["pools"]["a"]["max_nodes"] = rng.u32(2..8).into(),
            2 => self.json["max_nodes"] = rng.u32(3..8).into(),
            3 => self.json["defaults"]["idle_timeout"] = pick(rng, &["5s", "2m"]).into(),
            _ => {
                let pools = self.json["pools"].as_object_mut();
                self.removed = pools.and_then(|pools| pools.remove("b")).or(self.removed.take());
            }
        }
        self.fit_floors();
    }

    /// Lifts whatever could keep a job from ever running. The caps on nodes are raised only as far
    /// as every job needs, beside the floors and one node that can't be removed, so that wasted
    /// room still shows.
    pub(super) fn raise_caps(&mut self) {
        if let Some(pool) = self.removed.take() {
            self.json["pools"]["b"] = pool;
        }
        let floor = self.json["pools"]["a"]["min_nodes"].as_u64().unwrap_or(0);
        at_least(&mut self.json["max_nodes"], floor.max(1) + 4);
        self.json["pools"]["a"]["resources"] = Value::Null;
        for key in ["max_cost_per_hour", "max_cost_per_month"] {
            self.json[key] = Value::Null;
        }
        for pool in
            self.json["pools"].as_object_mut().into_iter().flat_map(|pools| pools.values_mut())
        {
            let floor = pool["min_nodes"].as_u64().unwrap_or(0);
            at_least(&mut pool["max_nodes"], (floor + 1).max(3));
            (pool["max_cost_per_hour"], pool["expire_after"]) = (Value::Null, Value::Null);
        }
    }

    /// Draws a job for one machine that only some of this file's machines can run, if any can.
    pub(super) fn large_work(&self, rng: &mut Rng) -> Work {
        let gpu_job = Work::cpus(1).with("gpus", 1).in_queue("gpu");
        let has_gpus = self.json["pools"].get("b").is_some();
        let work = match rng.u8(..4) {
            0 | 1 if has_gpus => gpu_job,
            0 => Work::cpus(1).with("memory_mib", 12_000),
            _ => Work::cpus(pick(rng, &[4, 8, 8])),
        };
        work.lasting(Duration::minutes(5))
    }

    /// Draws a job that some pool of this file can run. One in forty is a job that the scheduler
    /// never starts.
    pub(super) fn work(&self, rng: &mut Rng) -> Work {
        let has_gpus = self.json["pools"].get("b").is_some();
        let has_memory = self.json["pools"]["a"]["aws"]["instance_types"].get(1).is_some();
        let has_large = self.json["pools"]["a"]["aws"]["instance_types"].get(3).is_some();
        let work = match rng.u8(..8) {
            0 => Work::nodes(2),
            1 => Work::nodes(1),
            2 => {
                let mut work = Work::cpus(2);
                (work.shape.ranks, work.shape.spread) =
                    (2, pick(rng, &[Spread::Any, Spread::Together]));
                work
            }
            // This is the advertised memory of the smallest type, which is more than it really has.
            // The planner has to learn that and launch a larger one.
            3 if has_memory => Work::cpus(1).with("memory_mib", 8192),
            4 | 5 if has_gpus => Work::cpus(1).with("gpus", 1).in_queue("gpu"),
            6 if has_large => Work::cpus(rng.u64(5..=8)),
            _ => Work::cpus(rng.u64(1..=4)),
        };
        let most = pick(rng, &[30, 200, 600]);
        let lasts = Duration::seconds(rng.u64(1..most));
        let time_limit = rng.bool().then_some(Duration::seconds(most));
        Work { stuck: rng.u8(..40) == 0, time_limit, ..work.lasting(lasts) }
    }
}

impl fmt::Display for ClusterFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        without_nulls(&self.json).fmt(f)
    }
}

/// Draws a pool with the first few of these instance types. Each optional key is set in one pool in
/// five.
fn pool(rng: &mut Rng, types: &[&str]) -> Value {
    let capacity_types = [&["on-demand"][..], &["on-demand"], &["spot"], &["spot", "on-demand"]];
    let mut pool = json!({
        "max_nodes": rng.u32(2..8),
        "priority": rng.u8(..2),
        "capacity_type": pick(rng, &capacity_types),
        "on_idle": pick(rng, &["terminate", "stop"]),
        "aws": {"instance_types": types[..rng.usize(1..=types.len())]},
    });
    let expire_after = pick(rng, &["1m", "12m", "12m", "25m"]);
    let options = [
        ("min_nodes", json!(1)),
        ("spare_nodes", json!(1)),
        ("fallback_after", json!("3m")),
        ("max_stopped_nodes", json!(1)),
        ("stopped_timeout", json!("4m")),
        ("expire_after", json!(expire_after)),
        ("max_cost_per_hour", json!(1.1)),
        (
            "schedules",
            json!([{
                "days": ["mon"],
                "from": "08:10",
                "to": "08:30",
                "timezone": "UTC",
                "spare_nodes": 2,
            }]),
        ),
    ];
    for (key, value) in options.into_iter().filter(|_| rng.u8(..5) == 0) {
        pool[key] = value;
    }
    pool
}

/// Raises a number to `least`, unless it is left out.
fn at_least(value: &mut Value, least: u64) {
    *value = value.as_u64().map(|it| it.max(least)).into();
}

/// Copies the JSON, leaving out every key whose value is null.
fn without_nulls(json: &Value) -> Value {
    let Some(map) = json.as_object() else { return json.clone() };
    map.iter()
        .filter(|(_, it)| !it.is_null())
        .map(|(key, it)| (key.clone(), without_nulls(it)))
        .collect()
}
