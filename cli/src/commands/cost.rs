//! `cost`: says who spent the money.
//!
//! It reads the stored costs of some days, and prints their breakdown as a table, JSON or CSV.

use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use headcount_core::{
    config::Scheduler,
    cost::{Breakdown, Grouping},
    model::TOTALS_KEPT_FOR,
    units::{Day, Dollars, printable},
};
use jiff::Timestamp;

use crate::{
    args::CostArgs,
    cluster::Cluster,
    output::{self, BOLD},
};

/// Prints the breakdown.
pub(super) async fn run(cluster: &Cluster, args: &CostArgs) -> Result<()> {
    let applied = cluster.applied().await?;
    let days = days(args, cluster.now())?;
    let records = cluster.table().cost_records(args.by, *days.start()).await?;
    let breakdown = records.breakdown(args.by, days, cluster.now());
    if breakdown.unpriced {
        output::note(
            "warning: this leaves out machines whose price is unknown; set `price_per_hour`",
        );
    }
    if args.csv {
        return output::print(csv(&breakdown)?);
    }
    output::print_as(args.format, &breakdown, |it| render(it, &applied.config.scheduler))
}

/// The days that were asked for, as far as they have begun and are still kept.
fn days(args: &CostArgs, now: Timestamp) -> Result<RangeInclusive<Day>> {
    let (oldest, today) = (Day::of(now - TOTALS_KEPT_FOR), Day::of(now));
    let until = args.until.map_or(today, |it| *it.range(now).end()).min(today);
    let since = args.since.map_or(until.first_of_month(), |it| *it.range(now).start());
    if since > today {
        bail!("--since is {since}, and by UTC it is only {today}");
    } else if since > until {
        bail!("--since is {since}, which is after --until, {until}; swap them");
    } else if until < oldest {
        bail!("costs are kept for 13 months, so the oldest day is {oldest}");
    } else if since < oldest {
        output::note(format!("warning: costs are kept for 13 months, so this starts at {oldest}"));
    }
    Ok(since.max(oldest)..=until)
}

/// The rows and then the kinds of idleness, each with its name, its user and its cost.
fn lines(breakdown: &Breakdown) -> impl Iterator<Item = (&str, &str, Dollars)> {
    let Breakdown { rows, idle, .. } = breakdown;
    let rows = rows.iter().map(|it| (&*it.name, it.user.as_deref().unwrap_or(""), it.dollars));
    rows.chain([
        ("(idle: booting)", "", idle.booting_dollars),
        ("(idle: empty)", "", idle.empty_dollars),
        ("(idle: unused room)", "", idle.unused_room_dollars),
    ])
}

pub(super) fn render(breakdown: &Breakdown, scheduler: &Scheduler) -> String {
    let Breakdown { by, since, until, total_dollars, idle_dollars, .. } = breakdown;
    let rows = lines(breakdown).map(|(name, user, dollars)| {
        let share = f64::from(dollars) / f64::from(*total_dollars).max(f64::MIN_POSITIVE);
        let share = format!("{:.1}%", share * 100.0);
        [printable(name), dollars.to_string(), share, printable(user)]
    });
    let header = [
        &*by.to_string().to_uppercase(),
        "COST",
        "SHARE",
        if *by == Grouping::Job { "USER" } else { "" },
    ]
    .map(str::to_owned);
    format!(
        "{BOLD}{total_dollars}{BOLD:#} from {since} to {until} (UTC), of which {idle_dollars} was idle\n\n{}\n\n{}",
        output::table(header.each_ref().map(String::as_str), rows),
        meaning(*by, scheduler)
    )
}

/// Says what stands for a user or an account in a scheduler that has no such thing.
fn meaning(by: Grouping, scheduler: &Scheduler) -> &'static str {
    match (by, scheduler) {
        (Grouping::User, Scheduler::Ray { .. }) => {
            "Ray has no users, so this is the `user` in each job's metadata, or else the job's id."
        }
        (Grouping::Account, Scheduler::Ray { .. }) => {
            "Ray has no accounts, so this is the `account` in each job's metadata."
        }
        (Grouping::Queue, Scheduler::Ray { .. }) => "Ray has no queues; try --by pool.",
        (Grouping::Queue, Scheduler::HtCondor(_)) => "HTCondor has no queues; try --by pool.",
        (Grouping::Account, Scheduler::HtCondor(_)) => "A job's account is its `accounting_group`.",
        (Grouping::Account, Scheduler::GridEngine(_)) => "A job's account is its project (-P).",
        (Grouping::Account, Scheduler::ClearMl(_)) => "A task's account is its project.",
        _ => "",
    }
}

/// The dollars add up to the total.
pub(super) fn csv(breakdown: &Breakdown) -> Result<String> {
    let columns = if breakdown.by == Grouping::Job { 3 } else { 2 };
    let mut writer = csv::Writer::from_writer(vec![]);
    writer.write_record(&["name", "dollars", "user"][..columns])?;
    for (name, user, dollars) in lines(breakdown) {
        let cells = [as_text(name), format!("{:.6}", f64::from(dollars)), as_text(user)];
        writer.write_record(&cells[..columns])?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. One that
/// splits at semicolons would also run what follows one of those.
fn as_text(name: &str) -> String {
    let parts = printable(name);
    let parts = parts.split(';').map(|part| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    });
    parts.collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_never_a_formula() {
        let names = ["=1+1", " @x", "-2", "a;=b", "\t=c", "a=b-c"].map(super::as_text);
        assert_eq!(names, ["'=1+1", "' @x", "'-2", "a;'=b", r"\t=c", "a=b-c"]);
    }
}
