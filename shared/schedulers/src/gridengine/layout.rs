//! Works out how a job's slots may lie on hosts. It takes the job's `-pe` request and the parallel
//! environments, and returns a [`Layout`] for each that could take the job.

use headcount_core::model::Spread;

use super::{lookups::Lookups, objects::Object, pattern, qstat::Row};

/// The fewest slots with which a job starts in one parallel environment, or in none.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub(super) environment: Option<&'a str>,
    pub(super) ranks: u32,
    /// The slots of one rank are on one host.
    pub(super) slots_per_rank: u32,
    pub(super) spread: Spread,
}

impl<'a> Layout<'a> {
    /// The job's layouts, with those that ask least of a host first. The error says why it has
    /// none.
    pub(super) fn all(row: &Row, lookups: &'a Lookups) -> Result<Vec<Self>, &'static str> {
        let Some(asked) = &row.requested_pe else {
            let spread = Spread::Any;
            return Ok(vec![Self { environment: None, ranks: 1, slots_per_rank: 1, spread }]);
        };
        let (mut layouts, mut reason) = (vec![], "an unknown parallel environment");
        let known = lookups.environments.iter();
        for environment in known.filter(|it| pattern::matches(&asked.name, it.name("pe_name"))) {
            match Self::of(environment, &asked.value) {
                _ if !lookups.access_lists.has_access(&row.owner, environment) => {
                    reason = "its parallel environment's access lists";
                }
                Some(layout) => layouts.push(layout),
                None => reason = "slots that its allocation rule can't lay out",
            }
        }
        layouts.sort_by_key(|it| (it.slots(), it.slots_per_rank, it.spread != Spread::Any));
        if layouts.is_empty() { Err(reason) } else { Ok(layouts) }
    }

    /// Follows the *allocation rule*. `$pe_slots` puts all slots on one host, `$fill_up` and
    /// `$round_robin` put them on any hosts, and a number puts exactly that many on each host.
    fn of(environment: &'a Object, ranges: &str) -> Option<Self> {
        let (ranks, slots_per_rank, spread) = match environment.get("allocation_rule")? {
            "$pe_slots" => (1, least_multiple(ranges, 1)?, Spread::Any),
            "$fill_up" | "$round_robin" => (least_multiple(ranges, 1)?, 1, Spread::Any),
            per_host => {
                let per_host = per_host.parse().ok()?;
                (least_multiple(ranges, per_host)? / per_host, per_host, Spread::Distinct)
            }
        };
        Some(Self { environment: environment.get("pe_name"), ranks, slots_per_rank, spread })
    }

    /// Whether they differ only in their parallel environment.
    pub(super) fn is_like(self, other: Self) -> bool {
        (self.ranks, self.slots_per_rank, self.spread)
            == (other.ranks, other.slots_per_rank, other.spread)
    }

    pub(super) fn slots(self) -> u32 {
        self.ranks * self.slots_per_rank
    }
}

/// The least multiple of `step` in a list of ranges, such as `2,6-16`.
fn least_multiple(ranges: &str, step: u32) -> Option<u32> {
    let multiples = ranges.split(',').filter_map(|range| {
        let range = range.split(':').next()?;
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let least = first.parse::<u32>().ok()?.max(1).checked_next_multiple_of(step)?;
        (least <= last.parse().ok()?).then_some(least)
    });
    multiples.min()
}
