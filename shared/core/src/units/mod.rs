//! The ids and quantities that both the cluster file and the model are made of.
//!
//! Each quantity is parsed from what people write, is held as an integer so that sums are exact,
//! and saturates instead of overflowing, so that no stored value can cause a panic.

mod day;
mod duration;
mod ids;
mod macros;
mod money;
mod relative_time;
mod resources;
mod text;
mod typed;

pub use day::Day;
pub use duration::{Duration, Limit};
pub use ids::{
    ClusterName, Digest, InstanceType, LaunchId, NodeId, PoolId, ReservationId, Subnet, Zone,
};
pub(crate) use macros::{display_as_stored, schema_as, serde_as_text};
pub use money::Dollars;
pub use relative_time::{next_try, relative, utc};
pub use resources::{Amount, DISK, Resources};
pub use text::{join, plural, printable, printable_lines};
pub(crate) use typed::may_mark_thousands;

/// Converts a length to a count of nodes or jobs, which are far fewer than `u32::MAX`.
pub fn count(len: usize) -> u32 {
    u32::try_from(len).unwrap_or(u32::MAX)
}

/// The greater of two limits, where `None` is no limit at all.
pub fn greater_limit<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    Some(a?.max(b?))
}

// A cluster file may have a dollar sign before the number.
schema_as!(
    Dollars =
        |_| schemars::json_schema!({"type": ["number", "string"], "pattern": r"^\$ *[0-9.]+$"})
);
schema_as!(Resources: std::collections::BTreeMap<String, f64>);
schema_as!(InstanceType: String);
schema_as!(PoolId: String);
schema_as!(ReservationId: String);
schema_as!(Subnet: String);
schema_as!(Zone: String);
