//! The times that the protocol rests on.

use crate::units::Duration;

/// The longest that the template lets `scale`, `track` or `reconcile` run.
pub const INVOCATION_TIMEOUT: Duration = Duration::seconds(45);

/// After this, an invocation is dead and its last request has arrived or never will.
pub const LEASE: Duration = Duration::seconds(60);

/// How long a cloud may deny that a new instance exists.
pub const CLOUD_LAG: Duration = Duration::minutes(5);

/// How often the agent says that it is alive.
pub const HEARTBEAT: Duration = Duration::seconds(15);

/// A view of the scheduler that is older than this is no ground for a decision.
pub const STALE: Duration = Duration::seconds(90);

/// The agent's longest pause between passes, which keeps its views fresh.
pub const LONGEST_POLL: Duration = Duration::seconds(30);
