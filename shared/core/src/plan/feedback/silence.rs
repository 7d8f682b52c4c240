//! Times how long the agent has been silent, without trusting the agent's clock.
//!
//! `terminate_nodes_after` ends every unprotected node once the silence has lasted long enough. If
//! it were timed from the last heartbeat, a head whose clock is hours slow would lose all its jobs
//! at once.

use crate::{model::Silence, plan::input::Context, timing::is_recent};

/// Returns `None` while the heartbeat is recent.
pub(super) fn update(cx: &Context<'_>) -> Option<Silence> {
    let heard = cx.snapshot.heartbeat.as_ref().map(|heartbeat| heartbeat.at);
    if heard.is_some_and(|at| is_recent(at, cx.now)) {
        return None;
    }
    match cx.before.silence {
        Some(silence) if silence.heard == heard => Some(silence),
        // A new heartbeat that is already stale, or one from the future, comes from a live agent
        // with a wrong clock. The silence starts again with each of them.
        earlier => {
            let wrong_clock = earlier.is_some() || heard > Some(cx.now);
            Some(Silence { heard, since: cx.now, wrong_clock })
        }
    }
}
