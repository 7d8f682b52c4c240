//! The times that the components rely on each other to keep.
//!
//! The functions hold no locks and may be killed at any point. One can know that another's work is
//! over only by waiting, and these constants say for how long. An *invocation* is one run of a
//! function.

use jiff::Timestamp;

use crate::units::Duration;

/// The longest that the stack's template lets `scale`, `track` or `reconcile` run. It must stay
/// well under [`LEASE`].
pub const INVOCATION_TIMEOUT: Duration = Duration::seconds(45);

/// How long after an invocation took on some work it must be dead, and its last request has either
/// arrived or never will.
///
/// This is the wait before a launch is replayed, before a stopped node is started, and before a
/// started one is stopped. Any sooner, a late request could undo the newer one.
pub const LEASE: Duration = Duration::seconds(60);

/// How long a cloud may deny that a new instance exists. Its listings are only eventually
/// consistent, so a shorter absence proves nothing.
pub const CLOUD_LAG: Duration = Duration::minutes(5);

/// How often the agent writes its heartbeat when it has nothing new to say.
pub const HEARTBEAT: Duration = Duration::seconds(15);

/// The age at which a view of the scheduler is too old to decide on. A longer gap between two views
/// also restarts the agent's timers, such as how long a host has been idle.
pub const STALE: Duration = Duration::seconds(90);

/// The agent's longest pause between passes. It is well under [`STALE`], so that the pauses
/// themselves never make a gap in the views.
pub const LONGEST_POLL: Duration = Duration::seconds(30);

/// How long a machine is taken to boot, where no boot has been timed.
pub(crate) const USUAL_BOOT: Duration = Duration::minutes(2);

/// Whether a time from the agent is close enough to ours to be believed.
///
/// A time far in the future counts as stale too. It comes from a wrong clock, and would otherwise
/// make a dead agent look alive until that time came.
pub fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    (now - STALE..=now + STALE).contains(&time)
}
