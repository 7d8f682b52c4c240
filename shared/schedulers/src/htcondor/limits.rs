//! Concurrency limits, which are HTCondor's licences: counts of something that the whole pool shares.
//! It takes the jobs, asks the negotiator for the limits that they name, and returns what is left.

use std::collections::BTreeSet;

use headcount_core::{
    ports::Unknown,
    units::{Amount, Resources},
};

use super::{
    HtCondor,
    listing::{Listing, in_time},
    queue::{Row, Status},
};

/// The most limits that are looked up. Any job can name new ones.
const MAX_LIMITS: usize = 500;

/// What each job of a row takes of each limit, from a list such as `solver:2,db.small`.
pub(super) fn taken_by(row: &Row) -> Resources {
    let list = row.ad.text("concurrencylimits").unwrap_or_default().to_lowercase();
    let each = list.split([',', ' ']).filter_map(|limit| {
        let (name, amount) = limit.split_once(':').unwrap_or((limit, "1"));
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        let amount = amount.parse().ok().filter(|it| *it > 0.0).unwrap_or(1.0);
        Some((name, Amount::try_from(amount).ok()?)).filter(|_| is_name)
    });
    each.collect()
}

impl HtCondor {
    /// What running jobs leave of each limit that a waiting job names.
    pub(super) async fn free_limits(&self, listing: &Listing) -> Result<Resources, Unknown> {
        let rows = || listing.queues.iter().flat_map(|queue| &queue.rows);
        let taken: Vec<_> = rows().filter(|row| row.is_waiting()).map(taken_by).collect();
        let names: BTreeSet<_> =
            taken.iter().flat_map(Resources::iter).map(|(name, _)| name).collect();
        let names: Vec<_> = names.into_iter().take(MAX_LIMITS).collect();
        if names.is_empty() {
            return Ok(Resources::default());
        }
        let settings: Vec<_> = names.iter().flat_map(|name| settings_for(name)).collect();
        let mut command = vec!["condor_config_val", "-negotiator", "-evaluate"];
        command.extend(settings.iter().map(String::as_str));
        let output = in_time(self.shell.run(&command)).await?;
        let values: Vec<_> = output.lines().map(|line| line.parse::<f64>().ok()).collect();
        let limits = names.iter().zip(values.chunks(3)).filter_map(|(name, values)| {
            Some((name, Amount::try_from(*values.iter().flatten().next()?).ok()?))
        });
        let mut free: Resources = limits.collect();
        for row in rows().filter(|row| row.status() == Status::Started) {
            free.take(&taken_by(row), row.count());
        }
        Ok(free)
    }
}

/// The settings that may give a limit, of which the first that is set does.
fn settings_for(name: &str) -> [String; 3] {
    let default = "CONCURRENCY_LIMIT_DEFAULT".to_owned();
    let of_set =
        name.split_once('.').map_or(default.clone(), |(set, _)| format!("{default}_{set}"));
    [format!("{name}_LIMIT"), of_set, default]
}
