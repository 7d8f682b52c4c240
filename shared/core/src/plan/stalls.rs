//! Places the scheduler's demand, and sets aside a shape that won't start on the room it is given.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Context, Packer};
use crate::{
    model::{Backoff, Demand, Need, Stall, Wait},
    units::Duration,
};

/// How long a job may wait beside room that fits it. Slurm's slowest cycle is a minute.
const PATIENCE: Duration = Duration::minutes(3);
const DELAYS: [Duration; 2] = [Duration::minutes(10), Duration::hours(2)];

/// Work that needs GPUs goes first, so that the rest can have those machines' spare CPUs. If that
/// leaves the rest short under a cap, the scheduler's order decides after all.
pub(super) fn place_jobs<'a>(
    cx: &Context<'_>,
    new_packer: impl Fn() -> Packer<'a>,
) -> (Packer<'a>, Vec<Stall>) {
    let demand = &cx.report.demand;
    let (on_gpus, others): (Vec<_>, Vec<_>) =
        demand.iter().partition(|it| it.shape.each.has_gpus());
    let mut packer = new_packer();
    let mut stalls = place_all(cx, &mut packer, on_gpus);
    let squeezes = packer.squeezes.len();
    stalls.extend(place_all(cx, &mut packer, others));
    if packer.squeezes.len() > squeezes && !demand.is_sorted_by_key(|it| !it.shape.each.has_gpus())
    {
        packer = new_packer();
        stalls = place_all(cx, &mut packer, demand.iter().collect());
    }
    (packer, stalls)
}

fn place_all(cx: &Context<'_>, packer: &mut Packer<'_>, demand: Vec<&Demand>) -> Vec<Stall> {
    let before: HashMap<_, _> =
        cx.before.stalls.iter().map(|stall| (&stall.shape, stall)).collect();
    let stalls = demand.into_iter().map(|demand| {
        let fresh = || Stall {
            shape: demand.shape.clone(),
            room_since: None,
            gathering_since: None,
            set_aside: None,
        };
        place(cx, packer, demand, before.get(&demand.shape).map_or_else(fresh, |&it| it.clone()))
    });
    let is_noteworthy =
        |it: &Stall| it.room_since.or(it.gathering_since).is_some() || it.set_aside.is_some();
    stalls.filter(is_noteworthy).collect()
}

fn place(cx: &Context<'_>, packer: &mut Packer<'_>, demand: &Demand, mut stall: Stall) -> Stall {
    let need = Need::Jobs { shape: demand.shape.clone(), ids: demand.jobs.clone() };
    let mut request = packer.request(&demand.shape);
    // Time enough for a node to fail its boot, and for another to take its place.
    let boot_timeouts = request.pools.iter().map(|pool| cx.config.pools[*pool].boot_timeout);
    let gathering_time = boot_timeouts.max().unwrap_or(PATIENCE) * 2;
    let deadline = |stall: &Stall| {
        let after = |since: Option<Timestamp>, time| Some(since?.max(demand.waiting_since) + time);
        let deadlines =
            [after(stall.room_since, PATIENCE), after(stall.gathering_since, gathering_time)];
        deadlines.into_iter().flatten().min()
    };

    // A line that has moved is trusted again.
    stall.set_aside.take_if(|backoff| demand.waiting_since > backoff.last_at);
    if deadline(&stall).is_some_and(|time| time <= cx.now) {
        let at = cx.now.max(demand.waiting_since);
        stall.set_aside = Some(Backoff::after(stall.set_aside, at, DELAYS));
    }

    let (count, retry_at) = match stall.set_aside {
        Some(backoff) if !cx.has_passed(backoff.until) => (0, Some(backoff.until)),
        Some(_) => (demand.count.min(1), None),
        None => (demand.count, None),
    };
    request.needs_empty_host = stall.set_aside.is_some();
    let placed = packer.place(&request, count, &need);
    packer.note(&need, demand.count - count, Wait::SetAside { retry_at });

    stall.room_since = (placed.live > 0).then(|| stall.room_since.unwrap_or(cx.now));
    stall.gathering_since = placed.gathering.then(|| stall.gathering_since.unwrap_or(cx.now));
    if let Some(time) = deadline(&stall) {
        cx.wake_at(time);
    }
    stall
}
