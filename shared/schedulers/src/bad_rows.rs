//! What a view says when one row of a scheduler's listing can't be read.
//!
//! The other rows are still used, or one user's odd job could stop the whole cluster from scaling.
//! A job in a bad row gets no machine. A host in one must not look idle or absent, since either
//! would have its machine ended under a job.

use std::fmt::Display;

use headcount_core::{
    model::{Host, HostState},
    ports::{Member, View},
    units::{NodeId, Resources},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// The most messages in a view, and the most characters in each. The heartbeat has room for few.
const MAX_PROBLEMS: usize = 3;
const MAX_CHARS: usize = 300;

/// The reason under which the jobs of a bad row are counted as blocked.
pub(crate) const UNREADABLE: &str = "a request that could not be read";

/// One element of a JSON list. Reading it never fails, so a bad one doesn't fail the list.
pub(crate) enum JsonRow<T> {
    Good(T),
    Bad(BadJson),
}

/// An element that is not what its list should hold.
pub(crate) struct BadJson {
    pub(crate) row: Value,
    pub(crate) error: String,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for JsonRow<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let row = Value::deserialize(input)?;
        Ok(match T::deserialize(&row) {
            Ok(good) => Self::Good(good),
            Err(error) => Self::Bad(BadJson { row, error: error.to_string() }),
        })
    }
}

/// Returns the good rows, and adds the others to `bad`.
pub(crate) fn sift<T>(rows: Vec<JsonRow<T>>, bad: &mut Vec<BadJson>) -> Vec<T> {
    let mut good = vec![];
    for row in rows {
        match row {
            JsonRow::Good(row) => good.push(row),
            JsonRow::Bad(row) => bad.push(row),
        }
    }
    good
}

/// Says that the row about `subject` can't be read, unless enough such rows are named already.
pub(crate) fn report(problems: &mut Vec<String>, subject: impl Display, error: impl Display) {
    if problems.len() < MAX_PROBLEMS {
        let message = format!("can't read what the scheduler says of {subject}: {error}");
        problems.push(message.chars().filter(|c| !c.is_control()).take(MAX_CHARS).collect());
    } else if problems.len() == MAX_PROBLEMS {
        problems.push("more of what the scheduler says can't be read".to_owned());
    }
}

/// A host of which nothing is known. It is busy, so that it isn't removed, and held, so that no job
/// is planned for it. It is healthy, because an unhealthy host is ended with its jobs.
fn unknown_host() -> Host {
    Host::new(HostState::Held, true, true, Resources::default())
}

/// Lists a host whose row is bad. Call it after the good rows, since it outranks them.
pub(crate) fn mark_unknown(view: &mut View, id: NodeId) {
    view.hosts.insert(id, unknown_host());
}

/// Allows for a bad row that doesn't say whose it is, and so may be that of any member which the
/// view lacks. One that has yet to join is listed as closed, so that the agent still opens it.
///
/// This suits only a scheduler whose close can be undone. In the others, a closed host is leaving.
pub(crate) fn mark_missing_unknown(view: &mut View, members: &[Member]) {
    for member in members {
        let state = if member.joined { HostState::Held } else { HostState::Closed };
        view.hosts.entry(member.id.clone()).or_insert(Host { state, ..unknown_host() });
    }
}

/// Whether the view has this host as [`mark_unknown`] lists it.
#[cfg(test)]
pub(crate) fn is_unknown(view: &View, id: &str) -> bool {
    view.hosts.get(&id.into()) == Some(&unknown_host())
}
