//! After a refusal, leave alone just what it named, for longer each time that it comes again.

use jiff::Timestamp;

use super::{Context, launches::Review};
use crate::{
    model::{Backoff, Cooldown, Refusal, Shortage, Source},
    units::Duration,
};

/// With demand waiting, a retry follows a cooldown at once. This much quiet ends the streak.
const FORGET_AFTER: Duration = Duration::minutes(2);

/// The first delay and the longest.
fn delays(shortage: &Shortage) -> [Duration; 2] {
    match shortage {
        Shortage::Throttled { .. } => [Duration::seconds(2), Duration::seconds(15)],
        Shortage::Rejected { .. } => [Duration::seconds(30), Duration::minutes(30)],
        Shortage::WontStart { .. } => [Duration::minutes(10), Duration::hours(6)],
        Shortage::SoldOut { .. } | Shortage::SubnetFull { .. } | Shortage::Quota { .. } => {
            [Duration::minutes(2), Duration::minutes(10)]
        }
    }
}

pub(super) fn update(cx: &Context<'_>, review: &Review<'_>) -> Vec<Cooldown> {
    let mut refusals = vec![];
    for launch in &cx.snapshot.launches {
        let whole = matches!(launch.source, Source::New { whole: true, .. });
        if let Some(outcome) = &launch.outcome {
            refusals.extend(outcome.refusals.iter().map(|it| (outcome.at, whole, it.clone())));
        }
    }
    refusals.extend(review.never_started.iter().map(|&id| {
        let message = "the cloud accepted the start, but it stayed stopped".to_owned();
        (cx.now, false, Refusal { shortage: Shortage::WontStart { node: id.clone() }, message })
    }));
    refusals.sort_by(|a, b| (a.0, a.1, &a.2.message).cmp(&(b.0, b.1, &b.2.message)));

    let mut cooldowns = cx.before.cooldowns.clone();
    for (at, whole, refusal) in refusals {
        absorb(&mut cooldowns, refusal, whole, at);
    }
    cooldowns.retain(|cooldown| {
        let maybe_mended = matches!(cooldown.shortage, Shortage::Rejected { .. })
            && cooldown.backoff.last_at < cx.snapshot.applied.applied_at;
        cx.now < cooldown.backoff.until + FORGET_AFTER && !maybe_mended
    });
    cooldowns.sort_by(|a, b| (&a.shortage, a.whole_only).cmp(&(&b.shortage, b.whole_only)));
    cooldowns
}

/// A refusal from before a cooldown ended is already in it, so taking one in twice does nothing.
fn absorb(cooldowns: &mut Vec<Cooldown>, refusal: Refusal, whole: bool, at: Timestamp) {
    let Refusal { shortage, message } = refusal;
    let whole_only =
        whole && !matches!(shortage, Shortage::Throttled { .. } | Shortage::Rejected { .. });
    let same = |known: &Cooldown| known.shortage == shortage && known.whole_only == whole_only;
    let before = cooldowns.iter().find(|known| same(known)).map(|known| known.backoff);
    if before.is_none_or(|backoff| backoff.until <= at) {
        cooldowns.retain(|known| !same(known));
        let backoff = Backoff::after(before, at, delays(&shortage));
        cooldowns.push(Cooldown { shortage, whole_only, message, backoff });
    }
}
