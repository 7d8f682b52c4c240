//! The cluster file: the one YAML file that describes a cluster.
//!
//! [`Config::parse`] takes its bytes, and returns either a checked [`Config`] or the mistakes in
//! the file, each with its line and its fix. Reading stops at its first mistake, such as an unknown
//! key, while the checks that follow report all that they find. Any `FILL IN` is listed before
//! all of that. The same types are stored in the
//! table, and the doc comments on their fields become `docs/cluster-file.md` and the JSON Schema.
//! So a new rule belongs in `check` or `doubts`, and never in a type: a stored config must load.
//!
//! Each scheduler and each cloud has a folder, under `schedulers` or `clouds`, that holds its block
//! of the file, its checks and its part of the boot script.
//!
//! A new key must be left out when it is serialized at its default. An older agent refuses keys
//! that it doesn't know, and a pool's revision is a hash of these forms: see
//! `docs/compatibility.md`.

pub(crate) mod boot_settings;
mod budgets;
mod check;
mod checker;
mod clouds;
mod cluster;
mod doubts;
mod findings;
mod mistake;
mod parse;
mod pool;
mod prices;
mod schedule;
mod schedulers;
mod schema;
mod secrecy;
mod secret;
#[cfg(test)]
mod tests;
mod yaml;

pub(crate) use self::pool::{BOOT_MINUTES, MAX_REQUEUES};
// The globs let a new cloud or scheduler export its types without being named here.
pub use self::{
    budgets::Budgets,
    clouds::*,
    cluster::{Agent, Config, MAX_NODES, MAX_POOLS},
    findings::{Mistakes, Warning},
    pool::{CapacityType, IdleTimeout, Mount, OnIdle, Pool, USUAL_DISK_GIB},
    prices::Prices,
    schedule::Schedule,
    schedulers::*,
    schema::schema,
    secret::Secret,
    yaml::MAX_FILE_BYTES,
};
pub use crate::deprecated::config::*;
