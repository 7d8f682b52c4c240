//! Matches the pools' `queues` to the server's, and creates those that are missing.
//!
//! A name is read as the worker reads it: as an id if it looks like one, and otherwise as a name in
//! any letter case.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    ports::{PoolShapes, Unknown},
    units::{PoolId, join},
};
use serde_json::json;

use super::{ClearMl, replies::Queue};

/// The server's queues that some pool serves.
pub(super) struct Served<'a> {
    /// By a queue's id, each pool that serves it, with that pool's name for it.
    pools: BTreeMap<&'a str, Vec<(&'a PoolShapes, &'a str)>>,
}

impl<'a> Served<'a> {
    pub(super) fn new(pools: &'a [PoolShapes], queues: &'a [Queue]) -> Self {
        let mut served = BTreeMap::<_, Vec<_>>::new();
        for pool in pools {
            for name in &pool.queues {
                for queue in matching(name, queues) {
                    served.entry(queue.id.as_str()).or_default().push((pool, name.as_str()));
                }
            }
        }
        Self { pools: served }
    }

    /// The pools that serve the queue with this id.
    pub(super) fn pools(&self, queue: &str) -> impl Iterator<Item = &'a PoolShapes> {
        self.pools.get(queue).into_iter().flatten().map(|(pool, _)| *pool)
    }

    /// The pools' names for the queue with this id.
    pub(super) fn names(&self, queue: &str) -> impl Iterator<Item = String> {
        self.pools.get(queue).into_iter().flatten().map(|(_, name)| (*name).to_owned())
    }
}

/// The first of a pool's queues that exists. A task goes there when its own queue is gone.
pub(super) fn first_of<'a>(
    pool: Option<&PoolId>,
    pools: &[PoolShapes],
    queues: &'a [Queue],
) -> Option<&'a Queue> {
    let pool = pools.iter().find(|it| Some(&it.id) == pool)?;
    pool.queues.iter().find_map(|name| matching(name, queues).pop())
}

fn matching<'a>(name: &str, queues: &'a [Queue]) -> Vec<&'a Queue> {
    let (is_id, lower) = (is_id(name), name.to_lowercase());
    let matches = |it: &&Queue| if is_id { it.id == name } else { it.name.to_lowercase() == lower };
    queues.iter().filter(matches).collect()
}

fn is_id(name: &str) -> bool {
    name.len() >= 30 && name.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f' | '-'))
}

impl ClearMl {
    /// Creates the pools' queues, since a worker won't start with one that doesn't exist. The history
    /// says so, in case the name is a mistake. It fails for a name that no worker could use.
    pub(super) async fn create_queues(&self, pools: &[PoolShapes]) -> Result<(), Unknown> {
        let queues = self.api.queues(&mut vec![]).await?;
        let (mut seen, mut problems) = (BTreeSet::new(), vec![]);
        let named = pools.iter().flat_map(|pool| pool.queues.iter().map(|name| (&pool.id, name)));
        for (pool, name) in
            named.filter(|(_, name)| seen.insert(name.to_lowercase())).collect::<Vec<_>>()
        {
            match &matching(name, &queues)[..] {
                [_] => {}
                [] if is_id(name) => {
                    problems.push(format!("pool {pool} lists the queue id {name}, which ClearML doesn't have"));
                }
                [] => {
                    self.api.call("queues.create", json!({"name": name})).await?;
                    let why = format!("pool {pool} lists this queue, and ClearML had none of that name");
                    self.record(name, "created", &why);
                }
                several => problems.push(format!(
                    "a worker of pool {pool} can't tell the queues {} apart; delete one, or list its id",
                    join(several.iter().map(|queue| &queue.name), " and ")
                )),
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Unknown(problems.join("; "))) }
    }
}
