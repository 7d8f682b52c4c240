//! Turns a view of the scheduler into the report that the planner reads.
//!
//! A view says only how things are. [`next_report`] is a pure function that also takes the last
//! report, and so can say since when each host has been idle and each shape has waited.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::{
    config::Config,
    model::{
        Demand, Host, HostState, Job, JobEnd, Membership, Node, Reason, Report, Sighting, State,
    },
    ports::View,
    table::Read,
    units::{Amount, NodeId, greater_limit},
};

/// The most shapes in a report, which bounds its size. Later ones get their turn as these start.
const MAX_SHAPES: usize = 1000;
/// The most job ids that are kept for one shape.
const MAX_JOB_IDS: usize = 10;

/// The most characters that are kept of the reason for a hold.
const MAX_REASON: usize = 200;

/// Makes the report of a view that was taken at `now`.
///
/// `last` is the last report, and `is_unbroken` says that there has been no gap in the views since.
/// After a gap every time in the report starts again, because we can't know what happened in it.
pub(super) fn next_report(
    last: Option<&Report>,
    is_unbroken: bool,
    mut view: View,
    nodes: &[Read<Node>],
    now: Timestamp,
) -> Report {
    let before = last.filter(|_| is_unbroken);
    note_last_ends(&mut view);
    let mut hosts: BTreeMap<_, _> = view.hosts.into_iter().map(|(id, it)| (id, Some(it))).collect();
    for node in nodes {
        let last_seen = last.and_then(|report| report.hosts.get(node.id()));
        if should_be_listed(node, last_seen, view.departed.contains(node.id())) {
            hosts.entry(node.id().clone()).or_insert(None);
        }
    }
    let mut blocked = view.blocked;
    let mut demand = group_by_shape(view.jobs, now);
    for extra in demand.split_off(demand.len().min(MAX_SHAPES)) {
        let jobs = blocked.entry(format!("behind {MAX_SHAPES} other shapes of job")).or_default();
        *jobs = jobs.saturating_add(extra.count);
    }
    carry_over_waits(before.map_or(&[], |report| &report.demand), &mut demand);
    let floor = group_by_shape(view.floor, now).into_iter().take(MAX_SHAPES);

    Report {
        watching_since: before.map_or(now, |report| report.watching_since),
        hosts: sightings(before, hosts, nodes, now),
        other_hosts: view.other_hosts.into_iter().filter(|host| !host.free.is_empty()).collect(),
        demand,
        floor: floor.map(|it| (it.shape, it.count)).collect(),
        blocked,
        busy_hosts_stay_open: false,
        spent_budgets: vec![],
    }
}

/// Notes on each host that has spare CPUs when its last job must end, if that is known.
fn note_last_ends(view: &mut View) {
    let mut ends = HashMap::<_, Option<JobEnd>>::new();
    for job in &view.running {
        for (id, _) in &job.hosts {
            let last = ends.entry(id).or_insert(job.end);
            *last = greater_limit(*last, job.end);
        }
    }
    for (id, host) in view.hosts.iter_mut().filter(|(_, host)| host.free.cpus > Amount::ZERO) {
        host.last_end = ends.get(id).copied().flatten();
    }
}

/// Marks as faults the holds whose reasons their pools list, and cuts long reasons short.
pub(super) fn mark_faults(view: &mut View, config: &Config, nodes: &[Read<Node>]) {
    for node in nodes {
        if let Some(hold) = view.hosts.get_mut(node.id()).and_then(|host| host.hold.as_mut()) {
            hold.is_fault |= config.is_unhealthy_reason(&node.machine.pool, &hold.reason);
            hold.reason = hold.reason.chars().take(MAX_REASON).collect();
        }
    }
}

/// Whether the node's host must be in the scheduler, for all that we know. If a view leaves such a
/// host out, it is unknown and not empty: it is timed as unreachable, and may still have jobs.
fn should_be_listed(node: &Node, last_seen: Option<&Sighting>, has_departed: bool) -> bool {
    let may_have_jobs = |seen: &Sighting| {
        seen.host.as_ref().is_none_or(|host| host.busy || host.state == HostState::Open)
    };
    node.machine.state == State::Running
        && match node.membership {
            Membership::Absent | Membership::Open | Membership::Closed => {
                node.joined_at.is_some() || last_seen.is_some()
            }
            // One that registers after its boot has been given up is never seen to depart.
            Membership::Leaving if node.intent.reason().is_some_and(Reason::is_boot_failure) => {
                false
            }
            Membership::Leaving => !has_departed && last_seen.is_some_and(may_have_jobs),
            Membership::Left => false,
        }
}

/// A sighting of each of these hosts, where `None` stands for one that should be listed and isn't.
fn sightings(
    before: Option<&Report>,
    hosts: BTreeMap<NodeId, Option<Host>>,
    nodes: &[Read<Node>],
    now: Timestamp,
) -> BTreeMap<NodeId, Sighting> {
    let wanted_again =
        nodes.iter().filter(|node| node.should_be_open() && node.membership == Membership::Closed);
    let wanted_again: BTreeSet<_> = wanted_again.map(|node| node.id()).collect();
    let sightings = hosts.into_iter().map(|(id, host)| {
        let earlier = before.and_then(|report| report.hosts.get(&id));
        let sighting = next_sighting(earlier, host, wanted_again.contains(&id), now);
        (id, sighting)
    });
    sightings.collect()
}

/// One host's sighting. Each of its timers carries on from `earlier` while its condition holds.
fn next_sighting(
    earlier: Option<&Sighting>,
    host: Option<Host>,
    is_wanted_again: bool,
    now: Timestamp,
) -> Sighting {
    let since = |time: fn(&Sighting) -> Option<Timestamp>| earlier.and_then(time).unwrap_or(now);
    let is_busy = |host: &Option<Host>| host.as_ref().is_some_and(|host| host.busy);
    let is_healthy = host.as_ref().is_some_and(|host| host.healthy);
    let is_closed = host.as_ref().is_some_and(|host| host.state == HostState::Closed);
    // A held host doesn't count as idle, so that an admin's hold outlasts the idle timeout.
    let is_idle = host.as_ref().is_some_and(|host| !host.busy && host.state != HostState::Held);
    // A host that has taken a job was reachable at some time since the last view.
    let took_a_job = is_busy(&host) && earlier.is_some_and(|it| !is_busy(&it.host));
    let unreachable_since = if took_a_job { now } else { since(|it| it.unreachable_since) };
    let has_fault = host.as_ref().is_some_and(|host| host.fault().is_some());
    Sighting {
        host,
        faulty_since: has_fault.then(|| since(|it| it.faulty_since)),
        idle_since: is_idle.then(|| since(|it| it.idle_since)),
        unreachable_since: (!is_healthy).then_some(unreachable_since),
        reopening_since: (is_closed && is_wanted_again).then(|| since(|it| it.reopening_since)),
    }
}

/// Groups jobs by shape. Each shape takes the place of its first job in the order of priority.
fn group_by_shape(jobs: Vec<Job>, now: Timestamp) -> Vec<Demand> {
    let mut demand = vec![];
    let mut indexes = HashMap::new();
    for Job { id, count, shape, time_limit, .. } in jobs.into_iter().filter(|job| job.count > 0) {
        let index = *indexes.entry(shape).or_insert_with_key(|shape| {
            demand.push(Demand::new(shape.clone(), 0, now));
            demand.len() - 1
        });
        let group = &mut demand[index];
        group.add(count, time_limit);
        if group.jobs.len() < MAX_JOB_IDS {
            group.jobs.push(id);
        }
    }
    demand
}

/// Keeps the old `waiting_since` of each shape that has made no progress, which means that it has
/// no fewer jobs than before and that the job which was first still waits.
fn carry_over_waits(before: &[Demand], demand: &mut [Demand]) {
    let before: HashMap<_, _> = before.iter().map(|group| (&group.shape, group)).collect();
    for group in demand {
        if let Some(earlier) = before.get(&group.shape)
            && group.count >= earlier.count
            && earlier.jobs.first().is_some_and(|first| group.jobs.contains(first))
        {
            group.waiting_since = earlier.waiting_since;
        }
    }
}
