//! The planner: a pure function from a snapshot of the table to what should change.
//!
//! [`plan`] runs the stages in order. Each stage takes what earlier ones returned, and returns a
//! result of its own. They live in five groups:
//!
//! - `input` indexes the snapshot, and joins each node to all that is known of it.
//! - `feedback` updates what earlier passes taught, such as back-offs and spending.
//! - `scale_out` lays demand onto the machines that we have, and buys what is missing.
//! - `auto_idle` forecasts which idle nodes are worth keeping, for `idle_timeout: auto`.
//! - `scale_in` decides which nodes go, and stops or terminates their machines.
//!
//! *Demand* is the waiting jobs, grouped by *shape*, which is what one job needs. A *floor*, such
//! as `min_nodes`, keeps nodes that no job has asked for. A *cap*, such as `max_nodes`, limits how
//! many nodes there are, or what they cost.
//!
//! The planner keeps nothing between calls. What it must remember goes into the [`PlanState`],
//! which `scale` stores and the next call gets back in its snapshot.

mod auto_idle;
mod commit_limits;
mod feedback;
mod input;
mod intents;
mod scale_in;
mod scale_out;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use self::input::RightSizing;
use self::{
    feedback::{BootRecords, Feedback},
    input::{Context, LaunchReview},
    intents::Intents,
    scale_in::Endings,
    scale_out::Surge,
};
pub use crate::deprecated::plan::*;
pub use crate::table::snapshot::{FullNodes, Snapshot};
use crate::{
    model::{End, Forecast, Intent, Launch, Need, Node, PlanState, Reason, Stall, Wait, Waiting},
    units::{Duration, LaunchId, NodeId, PoolId},
};

/// How often a cloud that sends no events is asked about machines that are starting.
const POLL_INTERVAL: Duration = Duration::seconds(5);

/// Everything that one pass of `scale` should do. It is plain data, so whoever carries it out has
/// no choice left to make.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The plan state to store for the next pass.
    pub ledger: PlanState,
    /// Launches to store and then send: new ones, and unanswered ones that are to be sent again.
    pub launches: Vec<Launch>,
    /// Finished launches, whose items can be deleted: every instance has a node item, or a late
    /// look-up has shown that no more will come.
    pub settled: Vec<LaunchId>,
    /// The new intent of each node whose intent or cordon changes.
    pub intents: BTreeMap<NodeId, Intent>,
    /// Those of them that are to be [cordoned](Node::cordoned).
    pub cordons: BTreeSet<NodeId>,
    /// The machines to stop or terminate now.
    pub ends: BTreeMap<NodeId, End>,
    /// Whether it is this pass's turn to poll the clouds that send no events.
    pub polls: bool,
}

impl Plan {
    /// Whether it launches, changes or ends any node, as opposed to only updating the plan state.
    pub fn acts(&self) -> bool {
        !(self.launches.is_empty() && self.intents.is_empty() && self.ends.is_empty())
    }
}

/// Decides what to do at `now`. Returns `None` if nothing needs to be done or stored, so that a
/// steady cluster costs no writes.
pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Option<Plan> {
    let before = input::last_plan(snapshot, now);
    if before.torn_down_at.is_some() {
        // The stack is being deleted. A machine launched now would outlive it.
        return None;
    }
    let cx = Context::new(snapshot, &before, now);
    let launches = input::review_launches(&cx);
    let feedback = feedback::update(&cx, &launches);
    let intents = scale_in::apply_rules(&cx, &feedback);
    let boots = feedback::record_boots(&cx, &intents);
    let (intents, surge) = scale_in::roll(&cx, &launches, &feedback, &boots, intents);
    let endings = scale_in::end_machines(&cx, &launches);
    let intents = intents.releasing(endings.reasons.iter().copied());
    let sizing = match cx.why_halted() {
        None => size_to_demand(&cx, &launches, &feedback, &boots, &endings, &surge, intents),
        Some(why) => halt(&cx, &why, intents),
    };
    assemble(&cx, launches, feedback, boots, endings, sizing)
}

/// Lists every node that the planner would let go, and has not told to go yet: those in its next
/// plan, and those that only wait their turn in a rolling change. `headcount apply` shows this
/// before it stores a file.
pub fn unwanted_nodes(snapshot: &Snapshot, now: Timestamp) -> Vec<(&Node, Reason)> {
    let before = input::last_plan(snapshot, now);
    let cx = Context::new(snapshot, &before, now);
    let feedback = feedback::update(&cx, &input::review_launches(&cx));
    let later = scale_in::unwanted(&cx, &feedback.spending, &scale_in::apply_rules(&cx, &feedback));
    let next = plan(snapshot, now).map(|plan| plan.intents).unwrap_or_default();
    let mut reasons: BTreeMap<_, _> = later.iter().map(|(node, why)| (node.id(), *why)).collect();
    reasons.extend(next.iter().filter_map(|(id, intent)| Some((id, intent.reason()?))));
    let is_news = |node: &Node| node.intent.reason().is_none_or(Reason::is_surplus);
    let nodes = snapshot.nodes.iter().filter(|node| is_news(node));
    nodes.filter_map(|node| Some((&**node, *reasons.get(node.id())?))).collect()
}

/// The part of a plan that follows from demand.
struct Sizing {
    launches: Vec<Launch>,
    intents: Intents,
    waiting: Vec<Waiting>,
    stalls: Vec<Stall>,
    forecasts: BTreeMap<PoolId, Forecast>,
}

/// Finds room for waiting jobs and then for the floors, and releases the nodes that neither needs.
fn size_to_demand<'a>(
    cx: &'a Context<'a>,
    launches: &LaunchReview<'a>,
    feedback: &Feedback,
    boots: &BootRecords,
    endings: &Endings<'a>,
    surge: &Surge<'_>,
    intents: Intents,
) -> Sizing {
    let supply = scale_out::gather_supply(cx, feedback, launches, &intents, &endings.stopped);
    let jobs = scale_out::place_jobs(cx, feedback, boots, &supply);
    let warm = auto_idle::keep_warm(cx, jobs.packer.slots());
    let in_the_way = jobs.packer.in_the_way().iter().map(|&node| (node, Reason::MakingRoom));
    let intents = intents.releasing(in_the_way);
    let layout = scale_out::fill_floors(cx, &feedback.usable_sizes, jobs.packer, &intents, surge);
    let intents = scale_in::release_idle(cx, layout.claimed_nodes().chain(warm.nodes), intents);
    Sizing {
        intents: scale_in::cordon(cx, &layout, intents),
        launches: scale_out::launches_to_send(cx, launches, &layout, &endings.under_way),
        waiting: layout.waiting,
        stalls: jobs.stalls,
        forecasts: warm.forecasts,
    }
}

/// Launches nothing and releases no idle node. Every job waits, for the reason given.
fn halt(cx: &Context<'_>, why: &Wait, intents: Intents) -> Sizing {
    let waiting = cx.report.demand.iter().map(|demand| Waiting {
        need: Need::Jobs { shape: demand.shape.clone(), ids: demand.jobs.clone() },
        count: demand.count,
        why: why.clone(),
        shortfall: None,
    });
    Sizing {
        launches: vec![],
        intents,
        waiting: waiting.collect(),
        stalls: vec![],
        forecasts: cx.before.forecasts.clone(),
    }
}

/// Puts the stages' results together. Returns `None` if they change nothing.
fn assemble(
    cx: &Context<'_>,
    launches: LaunchReview<'_>,
    feedback: Feedback,
    boots: BootRecords,
    endings: Endings<'_>,
    sizing: Sizing,
) -> Option<Plan> {
    let polled_at = poll_time(cx, &sizing.launches);
    let mut state = PlanState {
        generation: cx.before.generation,
        torn_down_at: None,
        last_launch_at: sizing.launches.first().map(|_| cx.now).or(cx.before.last_launch_at),
        deadline: None,
        waiting: sizing.waiting,
        cooldowns: feedback.cooldowns,
        scarcities: feedback.scarcities,
        polled_at,
        boots,
        unused: feedback::record_unused(cx, feedback.unused, &sizing.intents),
        faults: feedback.faults,
        stalls: sizing.stalls,
        endings: endings.under_way,
        ends_paid_until: endings.ec2_rate.refilled_at,
        forecasts: sizing.forecasts,
        spending: feedback.spending,
        usable_memory_mib: feedback.usable_sizes.memory,
        usable_disk_mib: feedback.usable_sizes.disk,
        memory_learnt_under: feedback.usable_sizes.revisions,
        last_apply: Some(cx.last_apply),
        fleet: cx.snapshot.fleet,
        silence: feedback.silence,
        mass_unreachable: feedback.mass_unreachable,
    };
    if state.has_more_to_launch() {
        cx.wake_at(cx.now);
    }
    state.deadline = cx.deadline();

    let (intents, cordons) = sizing.intents.changes(cx);
    let mut plan = Plan {
        ledger: state,
        launches: sizing.launches,
        settled: launches.settled,
        intents,
        cordons,
        ends: endings.orders,
        polls: polled_at > cx.before.polled_at,
    };
    // Compared before the generation is raised, or every plan would differ from the last.
    let changes = plan.acts() || !plan.settled.is_empty() || plan.ledger != *cx.before;
    plan.ledger.generation = cx.generation;
    changes.then_some(plan)
}

/// Returns the time of the latest poll, which is now if one is due, or `None` if none is needed.
///
/// Every change wakes `scale`, and polling on each pass would use up the clouds' quotas of listings.
/// The time is committed with the plan, so the pace holds however many passes overlap.
fn poll_time(cx: &Context<'_>, launches: &[Launch]) -> Option<Timestamp> {
    let sends_one = launches.iter().any(|launch| !launch.site.sends_events());
    if !sends_one && cx.snapshot.sites_to_poll(cx.now).next().is_none() {
        return None;
    }
    let last = cx.before.polled_at.filter(|last| cx.now < *last + POLL_INTERVAL).unwrap_or(cx.now);
    cx.wake_at(last + POLL_INTERVAL);
    Some(last)
}
