//! Finds the jobs and the floors that nothing is being done for.
//!
//! Some reasons to wait are a problem at once, since they last until a person acts. For any other
//! reason, or none, it is the length of the wait that counts.

use std::collections::{BTreeSet, HashMap};

use super::{Alarm, Facts, Problem};
use crate::{
    model::{Cap, Demand, Fleet, Lack, Need, Report, Wait, Waiting},
    units::{DISK, Duration, PoolId, count, join, plural, printable},
};

/// How long the planner may take to notice a job.
const NOTICING_TIME: Duration = Duration::minutes(3);
/// How long a line of jobs may stand still, whatever the reason.
const LONGEST_WAIT: Duration = Duration::minutes(30);
/// The most shapes that are named, so that `status` fits on a screen.
const MAX_SHAPES_NAMED: usize = 5;

const FIX_CAP: &str = "raise the cap, or give the pool a cheaper instance type";

pub(super) fn find(facts: &Facts<'_>) -> Vec<Problem> {
    if !facts.has_view || facts.snapshot.fleet != Fleet::Running {
        return vec![];
    }
    let nodes = facts.snapshot.nodes.iter().filter(|node| node.machine.state.is_alive());
    let is_busy = |id| facts.snapshot.report.host(id).is_some_and(|host| host.busy);
    // A node that is booting or busy will have room, or give up its place under a cap, in time.
    let moving = nodes.filter(|node| node.joined_at.is_none() || is_busy(node.id()));
    let moving: BTreeSet<_> = moving.map(|node| &node.machine.pool).collect();

    let mut by_shape = HashMap::<_, Vec<_>>::new();
    let mut floors = vec![];
    for waiting in &facts.plan_state.waiting {
        match &waiting.need {
            Need::Jobs { shape, .. } => by_shape.entry(shape).or_default().push(waiting),
            _ => floors.extend(with_floor(facts, waiting)),
        }
    }
    let demand = facts.snapshot.report.demand.iter();
    let mut found: Vec<_> = demand
        .filter_map(|demand| {
            let waits = by_shape.get(&demand.shape).map_or(&[][..], Vec::as_slice);
            with_demand(facts, demand, waits, &moving)
        })
        .collect();
    if found.len() > MAX_SHAPES_NAMED {
        let rest = found.split_off(MAX_SHAPES_NAMED);
        let more = plural(count(rest.len()), "more shape");
        let what = format!("the same goes for {more} of job");
        let problem = Problem::new(what, "`headcount status --json` has the reason for each");
        // Each of the two alarms must still be raised by some problem in the list.
        let mut alarms = rest.iter().map(|it| it.alarm);
        let unraised = alarms.find(|alarm| found.iter().all(|it| it.alarm != *alarm));
        found.push(Problem { alarm: unraised.unwrap_or(rest[0].alarm), ..problem });
    }
    found.extend(floors);
    found.extend(with_labels(&facts.snapshot.report));
    found
}

/// Judges the jobs of one shape. `waits` are the planner's reasons for them, and `moving` the pools
/// that have a busy or booting node.
fn with_demand(
    facts: &Facts<'_>,
    demand: &Demand,
    waits: &[&Waiting],
    moving: &BTreeSet<&PoolId>,
) -> Option<Problem> {
    let has_lasted = |time| facts.lasted(demand.waiting_since, time).is_some();
    let lasting = waits.iter().find_map(|waiting| {
        let fix = match &waiting.why {
            Wait::Capped { cap: Cap::MaxCostPerHour { .. } } => {
                let problem = Problem::new(waiting.to_string(), FIX_CAP);
                return Some(problem.raising(Alarm::CostCapReached));
            }
            Wait::Capped { cap: cap @ Cap::MaxNodes { .. } }
                if has_lasted(NOTICING_TIME) && !moving.iter().any(|pool| cap.covers(pool)) =>
            {
                "raise the cap, or see `headcount nodes` for what takes it up"
            }
            _ if waiting.shortfall.as_ref().is_some_and(|it| it.resource == DISK) => {
                "give a pool a larger root disk or `scratch`, or ask for less"
            }
            why => fix_for(why)?,
        };
        Some(Problem::new(waiting.to_string(), fix).raising(Alarm::DemandWaiting))
    });
    let problem = lasting.or_else(|| {
        let (why, fix) = if waits.is_empty() && has_lasted(NOTICING_TIME) {
            ("no plan has taken them up".to_owned(), "run `headcount doctor`")
        } else if has_lasted(LONGEST_WAIT) && !waits.iter().all(|it| awaits_block(&it.why)) {
            let why = join(waits.iter().map(|waiting| waiting.reason()), "; ");
            (format!("none has started: {why}"), "remove that cause, or let them wait")
        } else {
            return None;
        };
        let what = format!("{} ({}): {why}", plural(demand.count, "job"), demand.shape);
        Some(Problem::new(what, fix).raising(Alarm::DemandWaiting))
    });
    Some(problem?.since(demand.waiting_since))
}

/// Whether it waits for a reservation to begin. People submit such jobs days ahead.
fn awaits_block(why: &Wait) -> bool {
    matches!(why, Wait::Reserved { lack: Lack::NotBegun { .. }, .. })
}

/// Finds the jobs that no pool is a candidate for, and that the planner therefore never sees.
fn with_labels(report: &Report) -> impl Iterator<Item = Problem> {
    let unknown = report.blocked.iter().filter(|(why, _)| why.starts_with(Report::UNKNOWN_LABELS));
    unknown.take(MAX_SHAPES_NAMED).map(|(why, jobs)| {
        let what = format!("{} asked for {}", plural(*jobs, "job"), printable(why));
        let fix = "correct the selector, or add the label to a pool's `features`";
        Problem::new(what, fix).raising(Alarm::DemandWaiting)
    })
}

/// Judges a need that is not a job's. A full cluster is a problem only for a floor that the pool's
/// nodes don't even add up to.
fn with_floor(facts: &Facts<'_>, waiting: &Waiting) -> Option<Problem> {
    let is_short = |id: &PoolId| {
        let nodes = facts.snapshot.nodes.iter();
        let alive = nodes.filter(|node| node.machine.pool == *id && node.machine.state.is_alive());
        let pool = facts.snapshot.applied.config.pools.get(id);
        pool.is_some_and(|pool| count(alive.count()) < pool.floor_at(facts.now))
    };
    let (fix, alarm) = match (&waiting.need, &waiting.why) {
        (Need::MinNodes { pool }, Wait::Capped { cap }) if is_short(pool) => match cap {
            Cap::MaxNodes { .. } => ("raise the cap, or lower the floor", None),
            Cap::MaxCostPerHour { .. } => (FIX_CAP, Some(Alarm::CostCapReached)),
            Cap::MaxCostPerMonth { .. } => return None,
        },
        (Need::SpareNodes { pool }, Wait::Capped { cap: Cap::MaxCostPerHour { .. } })
            if is_short(pool) =>
        {
            (FIX_CAP, Some(Alarm::CostCapReached))
        }
        (Need::Requested { .. }, Wait::Capped { cap: Cap::MaxCostPerHour { .. } }) => {
            (FIX_CAP, Some(Alarm::CostCapReached))
        }
        (_, why) => (fix_for(why)?, Some(Alarm::DemandWaiting)),
    };
    Some(Problem { alarm, ..Problem::new(waiting.to_string(), fix) })
}

/// The fix for a wait that will not end by itself, and that no other problem explains.
fn fix_for(why: &Wait) -> Option<&'static str> {
    match why {
        Wait::NoPool => Some(
            "add a pool with the queue, features or attributes that they ask for, or cancel the jobs",
        ),
        Wait::TooLarge => {
            Some("give a pool an instance type or `resources` with enough, or ask for less")
        }
        Wait::TooWide { .. } => Some("raise max_nodes, or ask for fewer nodes"),
        Wait::NoPrice { .. } => Some("set the pool's price_per_hour, or remove the cost cap"),
        Wait::Reserved { lack: Lack::TooSmall { .. }, .. } => {
            Some("ask for fewer nodes, or add another capacity type to the pool")
        }
        Wait::Reserved { lack: Lack::Over, .. } => {
            Some("give the pool another reservation or capacity type")
        }
        Wait::Reserved { lack: Lack::Outlasted { .. }, .. } => {
            Some("give the jobs such a limit, or give the pool another capacity type")
        }
        Wait::SetAside { .. } => Some("ask the scheduler why it doesn't start them"),
        _ => None,
    }
}
