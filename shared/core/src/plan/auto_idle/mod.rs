//! `idle_timeout: auto`: picks the idle nodes that are worth keeping for the jobs that may come.
//!
//! It takes the supply with the waiting jobs placed on it. It returns each such pool's updated
//! forecast and the nodes to keep warm, that is, idle but running. The pool's other idle nodes go
//! at once, unless a floor needs them.

mod forecast;

use std::{collections::BTreeMap, mem};

use jiff::Timestamp;

use self::forecast::BASELINE_TIMEOUT;
use super::{
    input::{Context, NodeView},
    scale_out::{Slot, Tier},
};
use crate::{
    config::IdleTimeout,
    model::{Forecast, Intent},
    units::{Amount, Duration, PoolId, count},
};

/// Whatever the forecast, nothing is kept once a pool has been quiet for this long.
const LONGEST_QUIET: Duration = Duration::hours(2);

/// What the forecasts came to, over all the pools that have `idle_timeout: auto`.
pub(super) struct Warm<'a> {
    /// The forecasts to store for the next plan.
    pub(super) forecasts: BTreeMap<PoolId, Forecast>,
    /// The idle nodes to keep.
    pub(super) nodes: Vec<&'a NodeView<'a>>,
}

/// Updates each such pool's forecasts from its slots, and picks the idle nodes to keep.
pub(super) fn keep_warm<'a>(cx: &Context<'_>, slots: &[Slot<'a>]) -> Warm<'a> {
    let mut warm = Warm { forecasts: BTreeMap::new(), nodes: vec![] };
    let pools = cx.pools.iter().filter(|(_, it)| it.settings.idle_timeout == IdleTimeout::Auto);
    for (&pool, view) in pools {
        let mut small = cx.before.forecasts.get(pool).cloned().unwrap_or_default();
        let mut large = mem::take(&mut small.large);
        let sizing = view.right_sizing;
        large.retain(|cpus, _| sizing.is_large(Amount::whole(*cpus)));
        let large_size = |cpus: Amount| sizing.is_large(cpus).then_some(cpus.floor());

        let mut groups: BTreeMap<_, Group<'_, '_>> = large
            .keys()
            .map(|cpus| Some(*cpus))
            .chain([None])
            .map(|it| (it, Group::default()))
            .collect();
        for slot in slots.iter().filter(|slot| slot.pool == Some(pool)) {
            groups.entry(large_size(slot.size.cpus)).or_default().slots.push(slot);
        }
        for full in cx.snapshot.full_nodes_in(pool) {
            groups.entry(large_size(full.cpus)).or_default().full += full.count;
        }
        // A wait is worth as much on one size as on another, so the sizes share their `caution`.
        let mut caution = small.caution;
        for (cpus, group) in groups {
            let forecast = cpus.map_or(&mut small, |cpus| large.entry(cpus).or_default());
            let baseline = sizing.shorten(Amount::whole(cpus.unwrap_or(0)), BASELINE_TIMEOUT);
            forecast.caution = caution;
            update(cx, forecast, &group, baseline);
            caution = forecast.caution;
            let nodes;
            (nodes, forecast.warm) = nodes_to_keep(cx, forecast, &group.slots, baseline);
            warm.nodes.extend(nodes);
        }
        warm.forecasts.insert(pool.clone(), Forecast { caution, large, ..small });
    }
    warm
}

/// The nodes that one forecast is of: a pool's small ones, or its large ones of one size.
#[derive(Default)]
struct Group<'s, 'a> {
    slots: Vec<&'s Slot<'a>>,
    /// How many more are busy, and only counted.
    full: u32,
}

/// Tells the forecast how many nodes jobs now hold or wait for, if that has changed.
fn update(cx: &Context<'_>, forecast: &mut Forecast, group: &Group<'_, '_>, baseline: Duration) {
    let in_use = || group.slots.iter().filter(|slot| slot.is_in_use());
    let wanted = count(in_use().count()) + group.full;
    if wanted != forecast.wanted {
        let waits_for_a_boot = in_use().any(|slot| slot.tier >= Tier::Stopped);
        forecast.learn(wanted, waits_for_a_boot, baseline, cx.now);
        forecast.boot_time = median_boot_time(&group.slots).or(forecast.boot_time);
    }
}

/// Returns the idle nodes that the forecast finds worth keeping. If there are any, it also returns
/// their number, and when the first of them will go if no job comes.
fn nodes_to_keep<'a>(
    cx: &Context<'_>,
    forecast: &Forecast,
    slots: &[&Slot<'a>],
    baseline: Duration,
) -> (Vec<&'a NodeView<'a>>, Option<(u32, Timestamp)>) {
    // A node that has already been released is not taken back for a job that is only forecast.
    let unused = slots.iter().filter(|slot| {
        slot.is_idle()
            && slot.tier <= Tier::OnItsWay
            && slot.node().is_none_or(|node| node.intent == Intent::Keep)
    });
    let worth_keeping =
        forecast.worth_keeping(unused.clone().count().try_into().unwrap_or(u16::MAX), baseline);

    let quiet = Duration::between(forecast.changed_at, cx.now);
    let last_review = review_times().take_while(|time| *time <= quiet).last().unwrap_or_default();
    let most = if quiet < LONGEST_QUIET { worth_keeping(last_review).into() } else { 0 };
    let live = unused.filter(|slot| slot.tier <= Tier::Cordoned).filter_map(|slot| slot.node());
    let nodes: Vec<_> = live.take(most).collect();
    if nodes.is_empty() {
        return (nodes, None);
    }

    let keeps_fewer =
        |time: &Duration| *time > quiet && usize::from(worth_keeping(*time)) < nodes.len();
    let until = forecast.changed_at + review_times().find(keeps_fewer).unwrap_or(LONGEST_QUIET);
    cx.wake_at(until);
    let outlook = (count(nodes.len()), until);
    (nodes, Some(outlook))
}

/// The lengths of quiet at which the forecast is consulted. Its answer holds still in between, so
/// that the plan doesn't change with every pass. Each is a seventh longer than the one before, and
/// at least ten seconds longer.
fn review_times() -> impl Iterator<Item = Duration> {
    let seconds = std::iter::successors(Some(0), |seconds| Some(seconds + (seconds / 7).max(10)));
    seconds.map(Duration::seconds).take_while(|time| *time < LONGEST_QUIET)
}

/// The median time that these slots' nodes took from their start until they joined.
fn median_boot_time(slots: &[&Slot<'_>]) -> Option<Duration> {
    let boot_time =
        |node: &NodeView<'_>| Some(Duration::between(node.machine.boot.0, node.joined_at?));
    let mut times: Vec<_> = slots.iter().filter_map(|slot| boot_time(slot.node()?)).collect();
    times.sort();
    times.get(times.len() / 2).copied()
}
