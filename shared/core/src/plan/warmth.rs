//! `idle_timeout: auto`: claims the idle nodes that a pool's forecast says are worth keeping.

use std::collections::BTreeMap;

use super::{
    Context, Known, Slots,
    slots::{Slot, Tier},
};
use crate::{
    config::IdleTimeout,
    model::{Forecast, Intent},
    units::{Duration, PoolId, count},
};

/// Whatever the forecast, nothing is kept once a pool has been quiet for this long.
const LONGEST_QUIET: Duration = Duration::hours(2);

pub(super) fn keep_warm(cx: &Context<'_>, slots: &mut Slots<'_>) -> BTreeMap<PoolId, Forecast> {
    let pools = cx.config.pools.iter().filter(|(_, pool)| pool.idle_timeout == IdleTimeout::Auto);
    pools.map(|(id, _)| (id.clone(), keep_pool_warm(cx, id, slots))).collect()
}

fn keep_pool_warm(cx: &Context<'_>, pool: &PoolId, slots: &mut Slots<'_>) -> Forecast {
    let mut forecast = cx.before.forecasts.get(pool).cloned().unwrap_or_default();
    let own = || slots.iter().filter(|slot| slot.pool == Some(pool));
    let wanted = count(own().filter(|slot| !slot.empty).count());
    if wanted != forecast.wanted {
        forecast.learn(wanted, own().any(|slot| !slot.empty && slot.tier >= Tier::Stopped), cx.now);
        forecast.boot_time = boot_time(own().filter_map(Slot::node)).or(forecast.boot_time);
    }

    let is_unused = |slot: &Slot<'_>| {
        slot.pool == Some(pool)
            && slot.empty
            && slot.tier <= Tier::OnItsWay
            && slot.node().is_none_or(|it| it.intent == Intent::Keep)
    };
    let unused = slots.iter().filter(|slot| is_unused(slot)).count();
    let mut idle: Vec<_> =
        slots.iter_mut().filter(|slot| is_unused(slot) && slot.tier == Tier::Live).collect();

    let worth = forecast.worth_keeping(unused.try_into().unwrap_or(u16::MAX));
    let quiet = Duration::between(forecast.changed_at, cx.now);
    let last_look = looks().take_while(|look| *look <= quiet).last().unwrap_or_default();
    idle.truncate(if quiet < LONGEST_QUIET { worth(last_look).into() } else { 0 });
    let warm = (!idle.is_empty()).then(|| {
        let next = looks().find(|look| *look > quiet && usize::from(worth(*look)) < idle.len());
        (count(idle.len()), forecast.changed_at + next.unwrap_or(LONGEST_QUIET))
    });
    drop(worth);

    for slot in idle {
        slot.claimed = true;
    }
    if let Some((_, until)) = warm {
        cx.wake_at(until);
    }
    Forecast { warm, ..forecast }
}

/// The lengths of quiet at which the forecast is consulted, so that it holds still in between.
fn looks() -> impl Iterator<Item = Duration> {
    let seconds = std::iter::successors(Some(0), |seconds| Some(seconds + (seconds / 7).max(10)));
    seconds.map(Duration::seconds).take_while(|look| *look < LONGEST_QUIET)
}

fn boot_time<'a>(nodes: impl Iterator<Item = &'a Known<'a>>) -> Option<Duration> {
    let mut times: Vec<_> =
        nodes.filter_map(|it| Some(Duration::between(it.machine.boot.0, it.joined_at?))).collect();
    times.sort();
    times.get(times.len() / 2).copied()
}
