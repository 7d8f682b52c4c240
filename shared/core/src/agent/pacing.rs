//! Limits how often the agent publishes its report and wakes `scale`.
//!
//! In a busy cluster every view differs from the last, and each wake has `scale` read every node.
//! That would be most of the stack's bill. So wakes are paid for from a token bucket: a quiet cluster
//! gets every one at once, and a busy one gets them at a steady rate, with the urgent ones first.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::{
    model::{Need, Report, Sighting, Wait, Waiting},
    timing::HEARTBEAT,
    units::{Duration, count},
};

/// The time in which the bucket gains a token, for each node. It is never over a [`HEARTBEAT`].
const REFILL_PER_NODE: Duration = Duration::millis(150);
/// How many tokens the bucket holds.
const CAPACITY: u32 = 20;
/// How many of those are kept for urgent news.
const RESERVE: u32 = 10;

/// How soon `scale` should hear of something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// Jobs have started or ended.
    Routine,
    /// More jobs wait, or a node has joined or failed.
    Urgent,
    /// A host is being removed or its machine can be ended, and the wait would cost more than the pass.
    AtOnce,
}

/// The bucket.
#[derive(Default)]
pub(super) struct Pacing {
    /// When it will be full again.
    full_at: Timestamp,
    /// When it last allowed a wake.
    allowed_at: Timestamp,
}

impl Pacing {
    /// Takes a token for news of a cluster with so many nodes, and returns whether to publish it.
    pub(super) fn allows(&mut self, urgency: Urgency, nodes: usize, now: Timestamp) -> bool {
        let refill = (REFILL_PER_NODE * count(nodes)).min(HEARTBEAT);
        let owed = Duration::between(now, self.full_at).min(refill * CAPACITY);
        let has_token = match urgency {
            Urgency::Routine => owed <= refill * (CAPACITY - RESERVE - 1),
            Urgency::Urgent => owed <= refill * (CAPACITY - 1),
            Urgency::AtOnce => true,
        };
        self.full_at = now + owed + refill * u32::from(has_token);
        // The report must not go stale. That takes no token, or the reserve would never fill again.
        let is_allowed =
            has_token || !(self.allowed_at..self.allowed_at + HEARTBEAT).contains(&now);
        if is_allowed {
            self.allowed_at = now;
        }
        is_allowed
    }
}

/// How urgent the difference between two reports is, or `None` if there is none. `waiting` is what
/// the last plan said of the demand.
pub(super) fn urgency(old: Option<&Report>, new: &Report, waiting: &[Waiting]) -> Option<Urgency> {
    let Some(old) = old.filter(|old| old.watching_since == new.watching_since) else {
        return Some(Urgency::AtOnce);
    };
    if old == new {
        return None;
    }
    let capped = waiting.iter().filter_map(|it| match (&it.need, &it.why) {
        (Need::Jobs { shape, .. }, Wait::Capped { .. }) => Some(shape),
        _ => None,
    });
    let capped: HashSet<_> = capped.collect();
    let counts: HashMap<_, _> = old.demand.iter().map(|it| (&it.shape, it.count)).collect();
    let has_grown = new.demand.iter().any(|demand| {
        counts.get(&demand.shape) < Some(&demand.count) && !capped.contains(&demand.shape)
    });
    let health = |(id, seen): (_, &Sighting)| (id, seen.host.as_ref().map(|it| it.healthy));
    let has_same_hosts = old.hosts.iter().map(health).eq(new.hosts.iter().map(health));
    let is_urgent = has_grown || !has_same_hosts || old.floor != new.floor;
    Some(if is_urgent { Urgency::Urgent } else { Urgency::Routine })
}
