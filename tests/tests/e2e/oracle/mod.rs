//! Holds our reading of jobs to the real scheduler's. A seed draws a site's settings and some
//! requests. Each request is tried at zero nodes, and then on a fixed cluster that has every pool's
//! machines and no placeholder. The scheduler's own answers decide:
//!
//! - The request is accepted at zero nodes exactly when the fixed cluster accepts it.
//! - It starts on what the planner buys for it.
//! - It would not start on cheaper machines of any one pool.
//!
//! `HEADCOUNT_ORACLE_SEEDS=FIRST..END` picks the seeds. `make oracle` runs many.

mod gridengine;
mod slurm;

use std::{collections::BTreeMap, fs, ops::Range, time::Duration};

use anyhow::{Context, Result};
use fastrand::Rng;
use headcount_core::{
    model::{HostState, Shape},
    ports::{Member, Verb, View},
    units::{Dollars, PoolId, join},
};
use headcount_local_cloud::{Kind, Rig, checkout, wait_for};

use crate::support::demand;

/// Each pool has one instance type, so that `max_nodes` of it are the pool's fixed cluster.
const POOLS: &str = "small: {max_nodes: 3, features: [fast], aws: {instance_types: [c5.large]}}
                     big: {max_nodes: 2, aws: {instance_types: [m5.2xlarge]}}
                     gpu: {max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}";
const REQUESTS_FOR_EACH_SEED: usize = 12;

/// How many machines there are of each pool.
type Purchase = BTreeMap<PoolId, u32>;

/// One scheduler's grammar, and the ways to ask it. Every string returned is bash for the head.
trait Oracle {
    /// The page of the docs that lists where we knowingly disagree with the scheduler.
    const PAGE: &str;
    /// Cancels every job, and returns once the scheduler has forgotten them.
    const CANCEL: &str;
    /// Turns the cluster into a fixed one.
    const REMOVE_PLACEHOLDERS: &str;

    /// The pools, and what an admin does before the agent first runs.
    const POOLS: &str = POOLS;
    const SET_UP: &str = "true";

    /// Whether `would_start` finds out by running the job.
    const REALLY_STARTS: bool = false;

    /// Draws an admin's settings.
    fn draw_site(rng: &mut Rng) -> String;

    /// Draws the options of one job.
    fn draw_request(rng: &mut Rng) -> String;

    /// Submits a job that makes the file `started`. It fails if the scheduler refuses the job.
    fn submit(request: &str) -> String;

    /// Returns once the scheduler has looked at the job that was just submitted.
    fn await_verdict() -> String {
        "true".into()
    }

    /// Prints `yes` if the scheduler would start the job on the hosts that are open now, and
    /// otherwise `no`. It leaves no job behind.
    fn would_start(request: &str) -> String;

    /// Whether the request is for machines that tell the scheduler of their cores and threads.
    fn asks_for_topology(_request: &str) -> bool {
        false
    }

    /// If the docs list this disagreement, returns some of the words in which they do.
    fn listed(
        site: &str,
        request: &str,
        bought: &Purchase,
        disagreement: &Disagreement,
    ) -> Option<&'static str>;
}

/// One way in which we and the scheduler can differ over a request.
#[derive(Debug, PartialEq)]
enum Disagreement {
    RefusedOnlyAtZero,
    /// The fixed cluster accepts it, but never starts it.
    RefusedInsteadOfWaiting,
    AcceptedOnlyAtZero,
    DoesNotStartOnWhatIsBought,
    /// It starts on this, though we buy nothing for it or something dearer.
    StartsOn(Purchase),
}

/// What became of a request at zero nodes.
struct AtZero {
    is_accepted: bool,
    /// The adapter's reading of it, or the scheduler's refusal.
    demand: String,
    bought: Purchase,
    /// Whether it is to be tried on machines that tell of their topology. What is bought decides.
    has_topology: bool,
}

/// Runs the seeds, and fails at the end with every disagreement that the docs don't list.
async fn consult<O: Oracle>(kind: Kind) -> Result<()> {
    let page = fs::read_to_string(checkout().join(O::PAGE))?;
    let page = join(page.split_whitespace(), " ");
    let (mut unlisted, mut purchases) = (vec![], 0);
    for seed in seeds()? {
        let rng = &mut Rng::with_seed(seed);
        let site = O::draw_site(rng);
        let requests: Vec<_> = (0..REQUESTS_FOR_EACH_SEED).map(|_| O::draw_request(rng)).collect();
        let rig = Rig::start_after(kind, O::POOLS, O::SET_UP).await?;
        rig.head.run(&site).await.with_context(|| format!("seed {seed}: {site}"))?;
        // The agent does this every so often, and so would follow the admin's changes.
        rig.scheduler.prepare(&rig.pools).await?;

        let mut at_zero = vec![];
        for request in &requests {
            at_zero.push(try_at_zero::<O>(&rig, request).await?);
        }
        purchases += at_zero.iter().filter(|it| !it.bought.is_empty()).count();
        let mut cases: Vec<_> = requests.iter().zip(at_zero).collect();
        cases.sort_by_key(|(_, zero)| zero.has_topology);
        let mut fixed = FixedCluster::start(&rig, cases[0].1.has_topology).await?;
        rig.head.run(O::REMOVE_PLACEHOLDERS).await?;
        let mut findings = vec![];
        for alike in cases.chunk_by(|a, b| a.1.has_topology == b.1.has_topology) {
            if alike[0].1.has_topology != fixed.has_topology {
                fixed = fixed.replace(alike[0].1.has_topology).await?;
            }
            // All are submitted first, while every machine is still open.
            let mut accepted = vec![];
            for (request, _) in alike {
                accepted.push(rig.head.run(&O::submit(request)).await.is_ok());
                rig.head.run(O::CANCEL).await?;
            }
            for ((request, zero), is_accepted) in alike.iter().zip(accepted) {
                findings.push(fixed.compare::<O>(request, zero, is_accepted).await?);
            }
        }
        for ((request, zero), found) in cases.into_iter().zip(findings) {
            let AtZero { demand, bought, .. } = &zero;
            let case = format!("seed {seed}: `{request}`, read as `{demand}`, buys {bought:?}");
            let Some(found) = found else {
                println!("agreed: {case}");
                continue;
            };
            match O::listed(&site, request, bought, &found).filter(|words| page.contains(words)) {
                Some(words) => println!("listed: {case}: {found:?}: {words}"),
                None => unlisted.push(format!("{case}: {found:?}\n{site}")),
            }
        }
    }
    assert!(unlisted.is_empty(), "{}", unlisted.join("\n\n"));
    // A broken `submit` is refused everywhere, which would pass for agreement.
    assert!(purchases > 0 || seeds()?.count() < 3, "nothing was bought for any request");
    Ok(())
}

fn seeds() -> Result<Range<u64>> {
    let Ok(seeds) = std::env::var("HEADCOUNT_ORACLE_SEEDS") else { return Ok(0..3) };
    let (first, end) = seeds.split_once("..").context("write the seeds as FIRST..END")?;
    Ok(first.parse()?..end.parse()?)
}

async fn try_at_zero<O: Oracle>(rig: &Rig, request: &str) -> Result<AtZero> {
    let refusal = rig.head.run(&O::submit(request)).await.err().map(|it| it.to_string());
    let is_accepted = refusal.is_none();
    if is_accepted {
        rig.head.run(&O::await_verdict()).await?;
    }
    let view = rig.scheduler.observe(&[]).await?;
    rig.head.run(O::CANCEL).await?;
    let mut bought = Purchase::new();
    for launch in rig.launches_for(&view) {
        *bought.entry(launch.pool.clone()).or_default() += launch.count();
    }
    let needs_topology = |shape: &Shape| {
        let mut components = [shape].into_iter().chain(&shape.placement.other_components);
        components.any(|it| it.placement.needs_topology)
    };
    let has_topology = match view.jobs.first().filter(|_| !bought.is_empty()) {
        Some(job) => needs_topology(&job.shape),
        None => O::asks_for_topology(request),
    };
    let demand = refusal.map_or(demand(&view), |it| it.trim().lines().last().unwrap_or("").into());
    Ok(AtZero { is_accepted, demand, bought, has_topology })
}

/// Every machine that the pools may have, up and joined.
struct FixedCluster<'a> {
    rig: &'a Rig,
    machines: Vec<Member>,
    has_topology: bool,
}

impl<'a> FixedCluster<'a> {
    async fn start(rig: &'a Rig, has_topology: bool) -> Result<Self> {
        let mut machines = vec![];
        for pool in rig.pools.iter().flat_map(|pool| (0..pool.max_nodes).map(|_| &pool.id)) {
            machines.push(rig.launch_as_planned(pool.as_str(), has_topology).await?);
        }
        let cluster = Self { rig, machines, has_topology };
        cluster.open_only(&cluster.whole()).await?;
        Ok(cluster)
    }

    /// Ends every machine, and starts others.
    async fn replace(self, has_topology: bool) -> Result<Self> {
        let Self { rig, machines, .. } = self;
        rig.terminate(&machines)?;
        let are_gone = async || {
            rig.scheduler.apply(Verb::Evict, &machines).await;
            rig.scheduler.observe(&machines).await.ok().filter(|view| view.hosts.is_empty())
        };
        wait_for("the machines to leave", 120, are_gone).await?;
        Self::start(rig, has_topology).await
    }

    fn whole(&self) -> Purchase {
        self.rig.pools.iter().map(|pool| (pool.id.clone(), pool.max_nodes)).collect()
    }

    /// Closes every machine but these, and waits until the scheduler shows it and holds no job.
    async fn open_only(&self, purchase: &Purchase) -> Result<()> {
        let mut left = purchase.clone();
        let (open, closed): (Vec<_>, Vec<_>) = self.machines.iter().cloned().partition(|machine| {
            let left = machine.pool.as_ref().and_then(|pool| left.get_mut(pool));
            left.filter(|left| **left > 0).map(|left| *left -= 1).is_some()
        });
        let not_yet = |view: &View, machines: &[Member], state| -> Vec<Member> {
            let is_so = |machine: &Member| {
                let host = view.hosts.get(&machine.id);
                host.is_some_and(|host| host.state == state && host.healthy && !host.busy)
            };
            machines.iter().filter(|machine| !is_so(machine)).cloned().collect()
        };
        let is_done = async || {
            let view = self.rig.scheduler.observe(&self.machines).await.ok()?;
            let changes = [
                (Verb::Open, not_yet(&view, &open, HostState::Open)),
                (Verb::Close, not_yet(&view, &closed, HostState::Closed)),
            ];
            for (verb, machines) in changes.iter().filter(|(_, machines)| !machines.is_empty()) {
                self.rig.scheduler.apply(*verb, machines).await;
                // Looking again at once would cost more than all else in this test.
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
            changes.iter().all(|(_, machines)| machines.is_empty()).then_some(())
        };
        wait_for(&format!("only {purchase:?} to be open"), 240, is_done).await
    }

    async fn compare<O: Oracle>(
        &self,
        request: &str,
        zero: &AtZero,
        is_accepted: bool,
    ) -> Result<Option<Disagreement>> {
        match (zero.is_accepted, is_accepted) {
            (false, true) if !self.would_start::<O>(request, &self.whole()).await? => {
                return Ok(Some(Disagreement::RefusedInsteadOfWaiting));
            }
            (false, true) => return Ok(Some(Disagreement::RefusedOnlyAtZero)),
            (true, false) => return Ok(Some(Disagreement::AcceptedOnlyAtZero)),
            (false, false) => return Ok(None),
            (true, true) => {}
        }
        let buys = !zero.bought.is_empty();
        if buys && !self.starts_on::<O>(request, &zero.bought).await? {
            return Ok(Some(Disagreement::DoesNotStartOnWhatIsBought));
        }
        let others = self.cheaper_than(&zero.bought).into_iter();
        for other in others.chain((!buys).then(|| self.whole())) {
            if self.would_start::<O>(request, &other).await? {
                return Ok(Some(Disagreement::StartsOn(self.fewest::<O>(request, other).await?)));
            }
        }
        Ok(None)
    }

    /// Given machines of one pool on which the request starts, returns the fewest that will do.
    async fn fewest<O: Oracle>(&self, request: &str, purchase: Purchase) -> Result<Purchase> {
        for (pool, most) in purchase.iter().filter(|_| purchase.len() == 1) {
            for fewer in (1..*most).map(|count| [(pool.clone(), count)].into()) {
                if self.would_start::<O>(request, &fewer).await? {
                    return Ok(fewer);
                }
            }
        }
        Ok(purchase)
    }

    async fn would_start<O: Oracle>(&self, request: &str, purchase: &Purchase) -> Result<bool> {
        self.open_only(purchase).await?;
        Ok(self.rig.head.run(&O::would_start(request)).await?.trim() == "yes")
    }

    /// Really runs the job. The scheduler is asked first, which saves the wait if it says no.
    async fn starts_on<O: Oracle>(&self, request: &str, purchase: &Purchase) -> Result<bool> {
        let would_start = self.would_start::<O>(request, purchase).await?;
        if !would_start || O::REALLY_STARTS {
            return Ok(would_start);
        }
        let head = &self.rig.head;
        head.run(&format!("rm -f started; {}", O::submit(request))).await?;
        let has_started = async || head.work.join("started").exists().then_some(());
        let started = wait_for("the job to start", 120, has_started).await.is_ok();
        head.run(O::CANCEL).await?;
        Ok(started)
    }

    /// For each pool, the most of its machines that cost less than `bought`. Anything is better
    /// than buying nothing.
    fn cheaper_than(&self, bought: &Purchase) -> Vec<Purchase> {
        let price = |pool: &PoolId, count: u32| {
            let each = self.rig.stock(pool).listings[0].price_per_hour.unwrap_or_default();
            (0..count).map(|_| each).sum::<Dollars>()
        };
        let paid: Dollars = bought.iter().map(|(pool, count)| price(pool, *count)).sum();
        let pools = self.whole().into_iter().filter_map(|(pool, most)| {
            let count = (1..=most).rfind(|it| bought.is_empty() || price(&pool, *it) < paid)?;
            Some([(pool, count)].into())
        });
        pools.collect()
    }
}

/// Draws one of the choices.
fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Draws one choice from each of some groups. A group is taken once in `odds` times.
fn pick_some(rng: &mut Rng, odds: u8, groups: &[&[&str]], separator: &str) -> String {
    let mut picks = vec![];
    for group in groups {
        picks.extend((rng.u8(..odds) == 0).then(|| pick(rng, group)));
    }
    join(picks, separator)
}
