//! Adds up the rates of one view after another into amounts by day, and splits off the pages that
//! are ready to be stored.
//!
//! A rate is counted only when it changes or a day ends, and not at each view. So a steady
//! cluster's item stays as it is, and no amount is so small that rounding would lose much of it.

use std::{collections::BTreeMap, mem};

use jiff::Timestamp;

use crate::{
    model::{
        Charge, Charges, CostPage, DayCosts, JobsPage, OpenCosts, Purpose, Rate, Spending,
        TotalsPage,
    },
    timing::{STALE, is_recent},
    units::{Day, Dollars, Duration, count},
};

/// The longest that the agent goes without storing its costs while it has any rate. No stored rate
/// is believed for much longer, in case an agent that doesn't count has taken over.
pub(crate) const LONGEST_UNSAVED: Duration = Duration::minutes(15);
/// The most amounts on a page. With every name at its longest, it still fits in one item.
const PAGE_LENGTH: usize = 200;
/// The most pages in one commit, which keeps it within the size of a transaction.
const MAX_PAGES: usize = 40;
/// Today's jobs go into a page once there are this many, so that they aren't written over and over.
const MAX_OPEN_JOBS: usize = 50;
/// The most jobs whose amounts wait for a page, if the table can't be written. Others count only
/// towards the totals.
const MAX_UNSAVED_JOBS: usize = 50_000;

impl Charges {
    /// Adds an amount, unless it is nothing.
    pub(crate) fn add(&mut self, charge: Charge, amount: Dollars) {
        if amount > Dollars::ZERO {
            *self.0.entry(charge).or_default() += amount;
        }
    }

    /// Takes out as many amounts as a page holds.
    fn take_page(&mut self) -> Self {
        Self(std::iter::from_fn(|| self.0.pop_first()).take(PAGE_LENGTH).collect())
    }
}

impl OpenCosts {
    /// Takes in a view: the old rates have held until `now`, and these hold from then on. `meters`
    /// are `scale`'s, which show whether a gap in the views has cost anything.
    pub(crate) fn count_view(&mut self, rates: Charges, meters: &Spending, now: Timestamp) {
        if !is_recent(self.at, now) {
            self.count_gap(meters, now);
        }
        // The clock may have been set back a little, and that time is already counted.
        let now = now.max(self.at);
        let is_new_day = Day::of(self.at) < Day::of(now);
        let changed = |charge: &Charge, rate: &mut Rate| {
            is_new_day || rates.0.get(charge) != Some(&rate.per_hour)
        };
        for (charge, rate) in self.rates.extract_if(.., changed) {
            count_rate(&mut self.days, &charge, rate, now);
        }
        for (charge, per_hour) in rates.0 {
            self.rates.entry(charge).or_insert(Rate { per_hour, since: now });
        }
        self.at = now;
    }

    /// Carries the rates on to the last view of the agent that stored them, which its heartbeat
    /// gives.
    pub(crate) fn extend_to(&mut self, viewed_at: Timestamp) {
        self.at = viewed_at.clamp(self.at, self.at + LONGEST_UNSAVED + STALE);
    }

    /// Ends every rate at the last view, and notes that nothing was seen from then until `now`.
    pub(crate) fn count_gap(&mut self, meters: &Spending, now: Timestamp) {
        for (charge, rate) in mem::take(&mut self.rates) {
            count_rate(&mut self.days, &charge, rate, self.at);
        }
        // The meters are rewritten whenever a machine comes or goes.
        let paid_until = if meters.total().per_hour > Dollars::ZERO { now } else { meters.at };
        if self.at < paid_until {
            // The days between these two have no amounts at all, which says the same.
            self.days.entry(Day::of(self.at)).and_modify(|day| day.has_gap = true);
            self.days.entry(Day::of(paid_until.min(now))).or_default().has_gap = true;
        }
        self.at = now;
    }

    /// Counts every rate up to the last view, and returns the amounts by day.
    pub(super) fn into_days(mut self) -> BTreeMap<Day, DayCosts> {
        for (charge, rate) in self.rates {
            count_rate(&mut self.days, &charge, rate, self.at);
        }
        self.days
    }

    /// How many rates and amounts it holds, which is roughly its size.
    pub(crate) fn len(&self) -> u32 {
        let amounts = self.days.values().map(|day| day.totals.0.len() + day.jobs.0.len());
        count(self.rates.len() + amounts.sum::<usize>())
    }

    /// Whether it has more for pages than one commit takes.
    pub(crate) fn has_backlog(&self) -> bool {
        self.days.values().map(|day| day.jobs.0.len()).sum::<usize>() > MAX_PAGES * PAGE_LENGTH
    }

    /// Takes out the amounts that are ready for pages: all those of past days, and today's jobs if
    /// they are many. The pages must be stored in one commit with what is left, or they could be
    /// counted twice.
    pub(crate) fn take_pages(&mut self) -> (Vec<TotalsPage>, Vec<JobsPage>) {
        let (today, written_at) = (Day::of(self.at), self.at);
        let (mut totals, mut jobs) = (vec![], vec![]);
        for (&day, costs) in &mut self.days {
            let most_jobs = if day < today { 0 } else { MAX_OPEN_JOBS };
            while totals.len() + jobs.len() < MAX_PAGES {
                let number = count(totals.len() + jobs.len());
                let page =
                    |charges, has_gap| CostPage { day, written_at, number, charges, has_gap };
                if day < today && (costs.has_gap || !costs.totals.0.is_empty()) {
                    let has_gap = mem::take(&mut costs.has_gap);
                    totals.push(TotalsPage(page(costs.totals.take_page(), has_gap)));
                } else if costs.jobs.0.len() > most_jobs {
                    jobs.push(JobsPage(page(costs.jobs.take_page(), false)));
                } else {
                    break;
                }
            }
        }
        self.days.retain(|_, costs| *costs != DayCosts::default());
        (totals, jobs)
    }
}

/// Adds what a rate has come to by `until` to each day that it ran on.
fn count_rate(days: &mut BTreeMap<Day, DayCosts>, charge: &Charge, rate: Rate, until: Timestamp) {
    let mut total = charge.clone();
    let is_job = match &mut total.purpose {
        Purpose::Job { id, .. } => id.take().is_some(),
        _ => false,
    };
    // A rate is counted at every midnight, so only an edited item has an older one.
    let mut from = rate.since.max(until - Duration::hours(48));
    while from < until {
        let to = Day::of(from).end().min(until);
        let amount = rate.per_hour.over(Duration::between(from, to));
        let day = days.entry(Day::of(from)).or_default();
        day.totals.add(total.clone(), amount);
        if is_job && day.jobs.0.len() < MAX_UNSAVED_JOBS {
            day.jobs.add(charge.clone(), amount);
        }
        from = to;
    }
}
