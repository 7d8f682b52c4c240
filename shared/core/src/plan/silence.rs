//! Whether the agent is there, judged without trusting its clock.

use jiff::Timestamp;

use super::Context;
use crate::{model::Silence, timing::STALE};

/// Whether a time from the agent is close enough to ours, on either side, to be believed.
pub fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    (now - STALE..=now + STALE).contains(&time)
}

pub(super) fn judge(cx: &Context<'_>) -> Option<Silence> {
    let heard = cx.snapshot.heartbeat.as_ref().map(|heartbeat| heartbeat.at);
    if heard.is_some_and(|at| is_recent(at, cx.now)) {
        return None;
    }
    match cx.before.silence {
        Some(silence) if silence.heard == heard => Some(silence),
        earlier => {
            let wrong_clock = earlier.is_some() || heard > Some(cx.now);
            Some(Silence { heard, since: cx.now, wrong_clock })
        }
    }
}
