//! Judges whether a job should have the spare room of a cordoned node, or a machine of its own.
//!
//! Spare room is free for as long as the node's other jobs run. After that the job pays for the
//! whole node. So it shares if the node's price, over the part of its run that it is likely to be
//! alone, is at most [`WORTH_OF_NO_WAIT`] times what its own machine would cost, boot included.

use jiff::Timestamp;

use crate::{
    model::JobEnd,
    plan::{
        input::NodeView,
        scale_out::{
            market::{Market, Rates},
            request::{Request, Sharing},
            slots::{Slot, Usage},
        },
    },
    timing::USUAL_BOOT,
    units::Duration,
};

/// How much dearer sharing may be, since it also saves the job its wait.
const WORTH_OF_NO_WAIT: f64 = 1.75;
/// The part of its run that a job is taken to outlast others by, if time limits say nothing. That is
/// the mean for two jobs whose run times have the same exponential distribution.
const UNKNOWN_OVERRUN: f64 = 0.5;

/// What one request could do instead of sharing.
pub(super) struct Alternative {
    rates: Rates,
    time_limit: Option<Duration>,
    now: Timestamp,
}

impl Alternative {
    /// Returns `None` if the request takes any room that it fits.
    pub(super) fn of(request: &Request<'_>, market: &Market<'_>, now: Timestamp) -> Option<Self> {
        let Sharing::IfNoDearer { time_limit } = request.sharing else { return None };
        let time_limit = time_limit.filter(|limit| *limit > Duration::ZERO);
        Some(Self { rates: market.rates(request)?, time_limit, now })
    }

    /// Whether the slot is not to be used for so many units, of which there is at least one.
    pub(super) fn turns_down(&self, slot: &mut Slot<'_>, units: u32) -> bool {
        // Once it is claimed its host will be opened, and the scheduler starts there whatever fits.
        let stays_closed = slot.usage != Usage::Claimed || slot.awaits_others;
        let Some(node) = slot.node().filter(|node| !node.should_be_open() && stays_closed) else {
            return false;
        };
        slot.is_turned_down |= self.is_cheaper_than(node, slot.is_idle(), units);
        slot.is_turned_down
    }

    fn is_cheaper_than(&self, node: &NodeView<'_>, is_idle: bool, units: u32) -> bool {
        let last_end = node.host().and_then(|host| host.last_end);
        let overrun = if is_idle { 1.0 } else { self.overrun(last_end) };
        let boot = self.time_limit.map_or(0.0, |it| USUAL_BOOT.as_seconds() / it.as_seconds());
        let alone = self.rates.for_units(units) * (1.0 + boot);
        f64::from(node.price) * overrun > alone * WORTH_OF_NO_WAIT
    }

    /// The part of its run that a job is likely to go on for after a node's other jobs have ended.
    fn overrun(&self, last_end: Option<JobEnd>) -> f64 {
        let Some(end) = last_end else { return UNKNOWN_OVERRUN };
        let Some(limit) = self.time_limit else { return 1.0 };
        let by_limits =
            Duration::between(end.at, self.now + limit).as_seconds() / limit.as_seconds();
        // Two jobs with the same limit most likely have their queue's default.
        if limit == end.time_limit { by_limits.max(UNKNOWN_OVERRUN) } else { by_limits.min(1.0) }
    }
}
