//! Checks the settings that Ray's head was started with. It takes its `--system-config`, and returns
//! what `doctor` should say of it.

use headcount_core::{config::ray::SYSTEM_CONFIG, model::Finding};
use serde_json::Value;

/// Ray's defaults for the pause between two pings, and for the wait for an answer.
const KEEPALIVE_MS: [(&str, u64); 2] =
    [("grpc_client_keepalive_time_ms", 300_000), ("grpc_client_keepalive_timeout_ms", 120_000)];
/// A wait that is no longer than most boots costs little.
const ENOUGH_SECONDS: u64 = 120;

/// Ray restarts actors as soon as it is told that their node is dead. But whoever submitted a task
/// goes on waiting for its reply until the connection fails, which after a power cut takes a ping.
pub(super) fn check(system_config: &str) -> Option<Finding> {
    let config: Value = serde_json::from_str(system_config).ok()?;
    let parts = KEEPALIVE_MS.map(|(key, default)| config[key].as_u64().unwrap_or(default));
    let seconds = parts[0].saturating_add(parts[1]) / 1000;
    let found =
        format!("a task whose machine loses its power waits up to {seconds} seconds to be retried");
    let fix = format!("start the head with --system-config='{SYSTEM_CONFIG}'");
    (seconds > ENOUGH_SECONDS)
        .then(|| Finding::of("Ray's keep-alive", Err(found), &fix).into_advice())
}
