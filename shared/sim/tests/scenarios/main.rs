//! Failures that people who run autoscalers have met, each played on a simulated cluster and held
//! to its right outcome. The checker tests the promises throughout, so a scenario also fails if a
//! job is killed or a machine leaks along the way.
//!
//! This file has the helpers, and each module has one family of failures. Unless a scenario says
//! otherwise, the scheduler is Slurm, a node has four CPUs and boots in three minutes, the boot
//! timeout is 15 minutes and the idle timeout is 10. All times are simulated.

mod boot_logs;
mod boots;
mod capacity;
mod changes;
mod console;
mod costs;
mod demand;
mod departures;
mod drains;
mod failing_calls;
mod faults;
mod identity;
mod idling;
mod leaks;
mod losses;
mod making_room;
mod money;
mod pacing;
mod placement;
mod problems;
mod reading;
mod reserved;
mod right_sizing;
mod running_jobs;
mod spot;
mod stalls;
mod stopping;
mod types;
mod verbs;
mod views;

use std::ops::{Deref, DerefMut};

use headcount_core::{
    config::Config,
    handlers::{Gauges, Invocation},
    model::{Event, PlanState, State, Status},
    table::Table,
    units::{Duration, NodeId, join},
};
use headcount_sim::{
    Sim,
    head::{Dialect, Work},
    region::Faults,
};

/// A simulation, with short ways to drive it and to ask what has happened.
struct Scenario(Sim);

/// Makes a cluster file. The first line of `pools` is the body of the `pools:` key, and any further
/// lines are keys at the top level.
fn file(pools: &str) -> Config {
    let (pools, rest) = pools.split_once('\n').unwrap_or((pools, ""));
    let agent = if rest.contains("agent:") { "" } else { "agent: {poll_interval: 10s}" };
    let text = format!(
        "version: 1
cluster: sim
scheduler: {{kind: command, command: [simulated]}}
defaults:
  queues: [batch]
  idle_timeout: 10m
  aws: {{instance_types: [c5.xlarge], subnets: [subnet-0a1], image: ami-0123456789abcdef0}}
pools: {{{pools}}}
{agent}
{rest}"
    );
    Config::parse("scenario", text.as_bytes()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

/// The block that puts a pool on GCP, and the key at the top level that such a pool needs.
const ON_GCP: &str = "gcp: {project: p, zones: [us-central1-a], subnets: [gcp-a], \
    instance_types: [e2-standard-4], image: images/ami-0123456789abcdef0}";
const GCP_ACCESS: &str =
    "clouds: {gcp: {provider: projects/1/locations/global/workloadIdentityPools/p/providers/aws}}";

/// Starts a Slurm cluster with these pools, given as for [`file`].
fn cluster(pools: &str) -> Scenario {
    cluster_on(Dialect::Slurm, pools)
}

/// Starts a cluster on any scheduler.
fn cluster_on(dialect: Dialect, pools: &str) -> Scenario {
    Scenario(Sim::new(file(pools), dialect, 1))
}

/// Reads a duration such as `2m15s`.
fn time(text: &str) -> Duration {
    text.parse().unwrap()
}

/// Describes a job that takes one whole node.
fn job(lasts: &str) -> Work {
    Work::nodes(1).lasting(time(lasts))
}

impl Scenario {
    /// Submits this many whole-node jobs, and waits until all have been running for half a minute.
    fn with_busy_nodes(mut self, nodes: u32, lasts: &str) -> Self {
        self.submit(nodes, &job(lasts));
        self.until("10m", |scenario| scenario.world().head.waiting().next().is_none());
        self.wait("30s");
        self
    }

    fn submit(&self, copies: u32, work: &Work) {
        self.world().submit(copies, work);
    }

    /// Changes how the cloud misbehaves.
    fn faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.world().region.faults);
    }

    /// Lets time pass, and fails if a promise is broken.
    #[track_caller]
    fn wait(&mut self, how_long: &str) {
        self.run(time(how_long)).unwrap();
    }

    /// Lets time pass until the condition holds, and fails if that takes longer than `within`.
    #[track_caller]
    fn until(&mut self, within: &str, holds: impl Fn(&mut Self) -> bool) {
        let limit = self.world().now + time(within);
        while !holds(self) {
            let timeline = || self.world().timeline().join("\n");
            let now = self.world().now;
            assert!(now < limit, "not within {within}:\n{}", timeline());
            self.wait("1s");
        }
    }

    /// Returns the ids of the machines that are pending or running.
    fn ids(&self) -> Vec<NodeId> {
        self.world().alive().map(|instance| instance.id.clone()).collect()
    }

    /// Counts the machines that are pending or running.
    fn alive(&self) -> usize {
        self.ids().len()
    }

    fn in_state(&self, state: State) -> usize {
        self.world().instances().filter(|instance| instance.state() == state).count()
    }

    /// Counts the instances that there have ever been. Starting a stopped one adds none.
    fn launched(&self) -> u64 {
        self.world().region.launched
    }

    /// Counts the jobs that have run to their end.
    fn finished(&self) -> u32 {
        self.world().head.finished
    }

    /// Counts the times that a job lost its host and had to wait again.
    fn requeued(&self) -> u32 {
        self.world().head.requeued
    }

    /// Returns the hosts that the scheduler lists.
    fn hosts(&self) -> Vec<NodeId> {
        self.world().head.hosts.keys().cloned().collect()
    }

    /// Describes the live machines, as in `2 spot c5.xlarge, 1 on-demand m5.xlarge`.
    fn fleet(&self) -> String {
        let mut counts = std::collections::BTreeMap::<_, u32>::new();
        for instance in self.world().alive() {
            *counts.entry((instance.capacity_type, instance.machine.name)).or_default() += 1;
        }
        join(
            counts.iter().map(|((capacity, name), count)| format!("{count} {capacity} {name}")),
            ", ",
        )
    }

    /// Returns a node's status in the table.
    fn status(&self, id: &NodeId) -> Status {
        self.world().node(id).unwrap().status()
    }

    fn plan_state(&mut self) -> PlanState {
        PlanState::clone(&self.snapshot().ledger.unwrap())
    }

    /// Returns what `headcount status` would say about everything that waits.
    fn waits(&mut self) -> String {
        join(self.plan_state().waiting, "\n")
    }

    /// Returns the problems that `headcount status` would show, one to a line.
    fn trouble(&mut self) -> String {
        let now = self.world().now;
        join(self.problems().iter().map(|problem| problem.with_age(now)), "\n")
    }

    /// Counts the hosts that would take a job now.
    fn open_hosts(&self) -> usize {
        self.world().head.hosts.values().filter(|host| host.healthy && !host.closed).count()
    }

    /// Returns the table's history, one event to a line.
    fn history(&mut self) -> String {
        let port = self.link();
        let events = self.finish(Table(&port).all::<Event>()).unwrap();
        join(events.iter().map(|it| format!("{} {}: {}", it.subject, it.what, it.why)), "\n")
    }

    /// Returns the metrics that the alarms watch.
    fn alarms(&mut self) -> Gauges {
        let port = &self.link();
        let invocation =
            Invocation { store: port, clouds: port, clock: port, deadline: jiff::Timestamp::MAX };
        let (nodes, damaged) = self.finish(Table(port).all_and_damaged()).unwrap();
        self.finish(invocation.gauges_with_damaged(&nodes, &damaged)).unwrap()
    }
}

impl Deref for Scenario {
    type Target = Sim;

    fn deref(&self) -> &Sim {
        &self.0
    }
}

impl DerefMut for Scenario {
    fn deref_mut(&mut self) -> &mut Sim {
        &mut self.0
    }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
