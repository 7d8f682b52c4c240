//! The reasons to let a node go that can be judged one node at a time, as one ordered list.

use crate::{
    model::{Cap, Fleet, Intent, NoticeKind, Reason, Request},
    plan::{
        feedback::{Feedback, has_better_offer},
        input::{Context, NodeView},
        intents::Intents,
    },
    timing::HEARTBEAT,
    units::Duration,
};

/// How long the advice to move off a spot machine may still be followed.
const ADVICE_HOLDS_FOR: Duration = Duration::minutes(10);

/// The first rule that gives a reason decides. The evictions here are the only ways in which a plan
/// ends a machine that may hold a job.
const RULES: [Rule; 12] = [
    Rule::Evict(retired_by_force),
    Rule::Evict(fleet_stopped_by_force),
    Rule::Evict(agent_silent_too_long),
    Rule::Evict(unreachable_too_long),
    Rule::Evict(drained_too_long),
    Rule::Release(failed_to_boot),
    Rule::Release(retired),
    Rule::Release(fleet_stopped),
    Rule::Release(warned_by_the_cloud),
    Rule::Release(block_ends),
    Rule::Release(faulty_too_long),
    Rule::Release(monthly_cap_spent),
];

enum Rule {
    /// End the node now.
    Evict(Test),
    /// Let the node finish its jobs, and then end it.
    Release(Test),
}

/// Gives the reason, if the rule applies to the node.
type Test = fn(&Facts<'_>, &NodeView<'_>) -> Option<Reason>;

/// What the rules know besides the node.
struct Facts<'a> {
    cx: &'a Context<'a>,
    feedback: &'a Feedback,
    /// The monthly caps that have been reached.
    spent_caps: Vec<Cap>,
}

/// Runs the rules on each node that is alive and has not left the scheduler.
pub(in crate::plan) fn apply_rules<'a>(cx: &'a Context<'a>, feedback: &Feedback) -> Intents {
    let spent_caps = feedback.spending.at(cx.now).spent_budgets(cx.config).collect();
    let facts = Facts { cx, feedback, spent_caps };
    let nodes = cx.nodes.iter().filter(|node| node.is_counted());
    Intents::undecided(cx).with(nodes.filter_map(|node| Some((node, decide(&facts, node)?))))
}

fn decide(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Intent> {
    if let Intent::Evict(_) = node.intent {
        // An eviction is never taken back, since the machine may already be terminating.
        return Some(node.intent);
    }
    // An operator's protection outranks every rule, the evictions included.
    if node.is_protected() {
        return node.can_stay().then_some(Intent::Keep);
    }
    RULES.iter().find_map(|rule| match rule {
        Rule::Evict(test) => test(facts, node).map(Intent::Evict),
        Rule::Release(test) if node.can_stay() => test(facts, node).map(Intent::Release),
        // It is already leaving, and keeps the reason that it left for.
        Rule::Release(_) => None,
    })
}

/// An operator ran `headcount retire --force`.
fn retired_by_force(_: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    (node.request == Some(Request::ForceRetire)).then_some(Reason::Retired)
}

/// An operator ran `headcount stop --force`.
fn fleet_stopped_by_force(facts: &Facts<'_>, _: &NodeView<'_>) -> Option<Reason> {
    (facts.cx.snapshot.fleet == Fleet::Stopped { force: true }).then_some(Reason::FleetStopped)
}

/// The cluster file sets `terminate_nodes_after`, so that a lost head doesn't leave its nodes
/// running for ever, and the agent has been silent for that long.
fn agent_silent_too_long(facts: &Facts<'_>, _: &NodeView<'_>) -> Option<Reason> {
    let due = facts.cx.config.agent.terminate_nodes_after.end(facts.feedback.silence?.since);
    facts.cx.has_passed(due).then_some(Reason::AgentSilent)
}

/// The scheduler has been unable to reach the host for `unhealthy_timeout`, and too few others are
/// unreachable for the head to be the likelier cause.
fn unreachable_too_long(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    let cx = facts.cx;
    let viewed_at = cx.viewed_at.filter(|_| facts.feedback.mass_unreachable.is_none())?;
    let due = node.unreachable_since()? + cx.config.unhealthy_timeout(&node.machine.pool);
    if viewed_at < due && cx.has_passed(due) {
        // The host may have come back since the last view. Only a view from after the timeout will
        // do, and the next heartbeat brings one.
        cx.wake_at(viewed_at + HEARTBEAT * 2);
    }
    (viewed_at >= due).then_some(Reason::Unhealthy)
}

/// The node has had its pool's `drain_timeout` to finish its jobs, and still has some.
///
/// A host that an admin holds is not being drained, unless its reason overrides the hold.
fn drained_too_long(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    let due = node.settings?.drain_timeout.end(node.draining_since()?);
    let is_drained = !node.is_held_by_admin() || node.intent.reason()?.overrides_hold();
    let is_seen_busy = facts.cx.viewed_at.is_some() && node.is_busy();
    (is_drained && is_seen_busy && facts.cx.has_passed(due)).then_some(Reason::DrainTimeout)
}

/// Once a boot has been judged a failure it stays one, even if the node turns up after all.
fn failed_to_boot(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    let judged_before = node.intent.reason().filter(|reason| reason.is_boot_failure());
    judged_before.or_else(|| facts.cx.boot_failure(node))
}

/// An operator ran `headcount retire`.
fn retired(_: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    (node.request == Some(Request::Retire)).then_some(Reason::Retired)
}

/// An operator ran `headcount stop`.
fn fleet_stopped(facts: &Facts<'_>, _: &NodeView<'_>) -> Option<Reason> {
    (facts.cx.snapshot.fleet != Fleet::Running).then_some(Reason::FleetStopped)
}

/// The cloud will or may take the machine away, so no new job should start on it.
///
/// Mere advice is followed only while it is fresh, and only if there is a better offer. When spot
/// machines are scarce everywhere, each successor would get the same advice.
fn warned_by_the_cloud(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    let notice = node.notice?;
    let is_heeded = notice.kind != NoticeKind::Rebalance
        || node.intent == Intent::Release(Reason::Rebalance)
        || facts.cx.now < notice.due + ADVICE_HOLDS_FOR
            && has_better_offer(facts.cx, facts.feedback, node);
    is_heeded.then(|| notice.kind.into())
}

/// The node's block is about to be reclaimed, so no new job should start on it.
fn block_ends(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    facts.cx.has_passed(node.closes_at?).then_some(Reason::BlockEnds)
}

/// The node has had a fault for `unhealthy_timeout`, in which a health check could have cleared it.
fn faulty_too_long(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    let due = node.faulty_since()? + facts.cx.config.unhealthy_timeout(&node.machine.pool);
    // The time starts again after a gap in the views, but a node that is going stays so.
    (node.intent == Intent::FAULTY || facts.cx.has_passed(due)).then_some(Reason::Unhealthy)
}

/// The cluster or the node's pool has reached its `max_cost_per_month`, and the node adds to it.
fn monthly_cap_spent(facts: &Facts<'_>, node: &NodeView<'_>) -> Option<Reason> {
    let is_spent = facts.spent_caps.iter().any(|cap| cap.covers(&node.machine.pool));
    (is_spent && node.place_in().is_none()).then_some(Reason::OverBudget)
}
