//! Finds the known causes that keep a pool from getting nodes: its machines can't be looked up, the
//! cloud refuses them, they fail to boot or go unused, or the month's budget is spent.

use super::{Alarm, Facts, Problem};
use crate::{
    config::CapacityType,
    model::{Cooldown, Shortage},
    units::{next_try, plural},
};

const FIX_SETTINGS: &str = "mend the cluster file or the account, then run `headcount apply`";

pub(super) fn find(facts: &Facts<'_>) -> Vec<Problem> {
    let Facts { snapshot, plan_state, now, .. } = *facts;
    let mut found = vec![];
    for catalogue in &snapshot.catalogues {
        if let Some(error) = &catalogue.error {
            let what = format!("pool {}'s machines can't be looked up: {error}", catalogue.pool);
            found.push(Problem::new(what, FIX_SETTINGS).raising(Alarm::LaunchesFailing));
        }
    }
    // A rejection stays listed between its tries, since it will not pass by itself.
    let is_rejection = |it: &Cooldown| matches!(it.shortage, Shortage::Rejected { .. });
    let cooldowns = plan_state.cooldowns.iter();
    for cooldown in
        Cooldown::summarize(cooldowns.filter(|it| it.backoff.until > now || is_rejection(it)))
    {
        let retry_at = Some(cooldown.backoff.until).filter(|until| *until > now);
        let what = format!("{cooldown}{}", next_try(retry_at, now));
        found.push(Problem {
            alarm: is_rejection(&cooldown).then_some(Alarm::LaunchesFailing),
            ..Problem::new(what, fix_for(&cooldown.shortage)).since(cooldown.backoff.first_at)
        });
    }
    found.extend(backing_off(facts));
    for budget in plan_state.spending.at(now).spent_budgets(&snapshot.applied.config) {
        let what = format!("{budget} is spent, so its nodes go as their jobs end");
        let fix = "raise the cap, or wait for the next month (UTC)";
        found.push(Problem::new(what, fix).raising(Alarm::CostCapReached));
    }
    found
}

/// Finds the pools that back off because of what became of their last nodes.
fn backing_off(facts: &Facts<'_>) -> Vec<Problem> {
    let Facts { plan_state, now, .. } = *facts;
    let failed = plan_state.boots.iter().map(|(pool, record)| {
        let fix = "see `headcount logs NODE`, and mend what it shows; \
                   `headcount apply` tries again at once";
        (format!("pool {pool} has failed to boot"), pool, record, fix)
    });
    let unused = plan_state.unused_backoffs().map(|(pool, record)| {
        let fix = "see `headcount history` for why they go, and check that the jobs fit the hosts; \
                   `headcount apply` tries again at once";
        (format!("pool {pool}'s new nodes have gone unused"), pool, record, fix)
    });
    let faults = plan_state.faults.iter().filter(|(_, record)| record.has_recurred());
    let faults = faults.map(|(pool, record)| {
        let fix = "mend what drains them, such as a prolog or a health check; \
                   `headcount apply` tries again at once";
        (format!("pool {pool}'s new nodes have got a fault"), pool, record, fix)
    });
    let problems = failed.chain(unused).chain(faults).filter_map(|(what, pool, record, fix)| {
        let backoff = record.backoff?;
        let times = plural(backoff.strikes, "time");
        let next_try = next_try(Some(backoff.until).filter(|until| *until > now), now);
        let what = format!("{what} {times}{next_try}. {}: {}", record.node, record.evidence);
        // One failure that holds nothing up is not worth waking anyone for.
        let is_waited_on = plan_state.waiting.iter().any(|it| it.why.backing_off() == Some(pool));
        let alarm = (is_waited_on || backoff.strikes > 1).then_some(Alarm::LaunchesFailing);
        Some(Problem { alarm, ..Problem::new(what, fix).since(backoff.first_at) })
    });
    problems.collect()
}

fn fix_for(shortage: &Shortage) -> &'static str {
    match shortage {
        Shortage::SoldOut { capacity_type: CapacityType::Spot, .. } => {
            "list more instance types or subnets, or allow on-demand"
        }
        Shortage::SoldOut { .. } => "list more instance types or subnets",
        Shortage::SubnetFull { .. } => "add a subnet",
        Shortage::Quota { .. } => "ask the cloud for a higher quota",
        Shortage::Throttled { .. } => {
            "none is needed unless it lasts; the whole account shares the limit"
        }
        Shortage::Rejected { .. } => FIX_SETTINGS,
        Shortage::WontStart { .. } => "retire the node; a new one is launched meanwhile",
    }
}
