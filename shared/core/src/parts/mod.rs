//! The loops that ship: thin and async, around the pure deciders.

pub mod agent;
mod catalogue;
mod gauges;
mod observe;
pub mod operator;
mod reconcile;
mod scale;
mod teardown;
mod track;

use jiff::Timestamp;

pub use self::{
    gauges::Gauges,
    track::{Hint, News},
};
use crate::{
    ports::{Clock, Cloud, Store, Unknown},
    table::Table,
};

/// One run of a function: `scale`, `track`, `reconcile` or `teardown`.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub store: &'a dyn Store,
    pub cloud: &'a dyn Cloud,
    pub clock: &'a dyn Clock,
    /// When it will be killed.
    pub deadline: Timestamp,
}

impl<'a> Invocation<'a> {
    fn table(self) -> Table<'a> {
        Table(self.store)
    }
}

/// Every result has had its turn by now. Whether any changed something, and the first error.
fn tally(results: impl IntoIterator<Item = Result<bool, Unknown>>) -> (bool, Result<(), Unknown>) {
    results.into_iter().fold((false, Ok(())), |(changed, first), result| {
        // A write whose reply was lost may have changed something.
        (changed || result != Ok(false), first.and(result.map(drop)))
    })
}
