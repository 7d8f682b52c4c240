//! The traits through which the agent and the handlers reach the world: a [`Cloud`], a
//! [`Scheduler`], the [`Store`] and a [`Clock`].
//!
//! Other crates implement them for the real services, and `headcount-sim` for a simulated world.
//! The real and the simulated clouds, schedulers and stores pass the same contract suites there,
//! which check what the comments here promise.

mod clock;
mod cloud;
mod damaged;
mod error;
mod scheduler;
mod store;

pub use self::{
    clock::Clock,
    cloud::{Cloud, Clouds, Launched, Progress, Scope},
    damaged::Damaged,
    error::{Failures, Unknown},
    scheduler::{FleetNews, Member, PoolShapes, RemovalStyle, Scheduler, Verb, VerbError, View},
    store::{
        Commit, Item, Key, Kind, MAX_CHUNKS, MAX_WRITES, Record, Store, Stored, Version, Write,
    },
};
pub use crate::deprecated::ports::*;
