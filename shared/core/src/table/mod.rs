//! The [`Store`] in terms of the model's types.
//!
//! [`Table`] returns each value as a [`Read`], which remembers its version, and takes that back
//! when the value is replaced. On top of that it has merges that retry after a conflict, the
//! history, and the hints that tell the agent and `scale` of a change.
//!
//! A damaged item reads as missing, and the next write of its kind takes its place. The exception
//! is a node, which is left as it is: it may have said that its machine must be kept.

mod concurrency;
mod costs;
mod read;
pub(crate) mod snapshot;

use jiff::Timestamp;

pub use self::read::{DamagedItem, Read};
pub(crate) use self::{concurrency::run_concurrently, read::put};
use crate::{
    model::{ChangeCounter, Event, Node, Reason},
    ports::{Commit, Item, Key, Kind, Store, Stored, Unknown, Write},
};

/// A typed handle on the store. It holds no state, so it is passed by value.
#[derive(Clone, Copy)]
pub struct Table<'a>(pub &'a dyn Store);

impl Table<'_> {
    /// Reads the item of type `T` that has this id, if there is one.
    pub async fn get<T: Stored>(self, id: &str) -> Result<Option<Read<T>>, Unknown> {
        let key = Key { kind: T::KIND, id: id.to_owned() };
        Ok(self.0.get(&key).await?.and_then(Read::from_item))
    }

    /// Reads the item of a kind that has only one, such as the report.
    pub async fn only<T: Stored>(self) -> Result<Option<Read<T>>, Unknown> {
        self.get(Key::ONLY).await
    }

    /// Reads every item of type `T`, in the order of their ids.
    pub async fn all<T: Stored>(self) -> Result<Vec<Read<T>>, Unknown> {
        self.starting_at("").await
    }

    /// Does [`Self::all`], and also returns the items of that kind that are damaged.
    pub async fn all_and_damaged<T: Stored>(
        self,
    ) -> Result<(Vec<Read<T>>, Vec<DamagedItem>), Unknown> {
        let items = self.0.list(T::KIND, "").await?;
        let damaged = items.iter().filter_map(DamagedItem::of).collect();
        Ok((items.into_iter().filter_map(Read::from_item).collect(), damaged))
    }

    /// Reads the history from `since` on, oldest first.
    pub async fn history_since(self, since: Timestamp) -> Result<Vec<Read<Event>>, Unknown> {
        self.starting_at(&format!("{since:.3}")).await
    }

    /// Reads the items of type `T` whose id is `id` or later.
    pub(crate) async fn starting_at<T: Stored>(self, id: &str) -> Result<Vec<Read<T>>, Unknown> {
        Ok(self.0.list(T::KIND, id).await?.into_iter().filter_map(Read::from_item).collect())
    }

    /// Writes `value` in place of `over`, or as a new item if `over` is `None`. Returns what is
    /// stored, or `None` if someone else wrote first.
    pub async fn replace<T: Stored>(
        self,
        over: Option<&Read<T>>,
        value: T,
    ) -> Result<Option<Read<T>>, Unknown> {
        let record = value.into_record();
        let put = async |expect| {
            let commit = self.0.commit(vec![Write::Put { record: record.clone(), expect }]).await?;
            Ok::<_, Unknown>(match commit {
                Commit::Done(version) => Read::from_item(Item { version, record: record.clone() }),
                Commit::Conflict => None,
            })
        };
        let written = put(over.map(|read| read.version.clone())).await?;
        if written.is_none()
            && over.is_none()
            && T::KIND != Kind::Node
            && let Some(found) = self.0.get(&record.key()).await?.as_ref().and_then(DamagedItem::of)
        {
            return put(Some(found.damage.version)).await;
        }
        Ok(written)
    }

    /// Writes what `merge` makes of `current`. After a conflict it reads the item again and merges
    /// again, so `merge` must have no side effects.
    ///
    /// Returns the values before and after. It writes nothing, and returns `None`, if `merge`
    /// returns `None` or the value unchanged, or if the item is a damaged node.
    pub async fn update<T: Stored>(
        self,
        mut current: Option<Read<T>>,
        merge: impl Fn(Option<&T>) -> Option<T>,
    ) -> Result<Option<(Option<Read<T>>, Read<T>)>, Unknown> {
        const ATTEMPTS: usize = 8;
        for _ in 0..ATTEMPTS {
            let before = current.as_deref();
            let Some(after) = merge(before).filter(|after| Some(after) != before) else {
                return Ok(None);
            };
            let key = after.clone().into_record().key();
            if let Some(written) = self.replace(current.as_ref(), after).await? {
                return Ok(Some((current, written)));
            }
            let found = self.0.get(&key).await?;
            if key.kind == Kind::Node && found.as_ref().and_then(DamagedItem::of).is_some() {
                return Ok(None);
            }
            current = found.and_then(Read::from_item);
        }
        Err(Unknown(format!("a {} item kept changing while it was being written", T::KIND)))
    }

    /// Does [`Self::update`] for a node, and adds any change of status to the history. Returns
    /// the node if it wrote it.
    pub(crate) async fn update_node(
        self,
        current: Option<Read<Node>>,
        now: Timestamp,
        merge: impl Fn(Option<&Node>) -> Option<Node>,
    ) -> Result<Option<Read<Node>>, Unknown> {
        let Some((before, node)) = self.update(current, merge).await? else { return Ok(None) };
        if before.is_none_or(|before| before.status() != node.status()) {
            let failed = node.intent.reason().is_some_and(Reason::is_boot_failure);
            let why = if failed { node.boot_evidence() } else { node.reason() };
            let event = Event::new(now, node.id().as_str(), node.status().to_string(), why);
            self.write_history(event).await;
        }
        Ok(Some(node))
    }

    /// Edits a node, and returns whether that changed it. A node that has been deleted or has
    /// booted again since it was read is left alone, because the edit was meant for the earlier
    /// boot.
    pub(crate) async fn edit_node(
        self,
        read: &Read<Node>,
        now: Timestamp,
        edit: impl Fn(&mut Node),
    ) -> Result<bool, Unknown> {
        let merge = |current: Option<&Node>| {
            let mut node = current.filter(|node| node.machine.boot == read.machine.boot)?.clone();
            edit(&mut node);
            Some(node)
        };
        Ok(self.update_node(Some(read.clone()), now, merge).await?.is_some())
    }

    /// Logs the event and adds it to the history. A failure is only logged, since a lost line of
    /// history is no reason to stop scaling.
    pub(crate) async fn write_history(self, event: Event) {
        tracing::info!(subject = event.subject, why = event.why, "{}", event.what);
        if let Err(error) = self.replace(None, event).await {
            tracing::warn!(%error, "could not write history");
        }
    }

    /// Raises the counts in the [`ChangeCounter`], which tells the agent what to read again.
    /// `nodes_changed` also stands for a change to the cluster file.
    ///
    /// A failure is only logged, because the agent reads everything once a minute anyway.
    pub(crate) async fn notify_agent(self, nodes_changed: bool, deadline_changed: bool) {
        if !nodes_changed && !deadline_changed {
            return;
        }
        let raise = |counter: Option<&ChangeCounter>| {
            let counter = counter.copied().unwrap_or_default();
            Some(ChangeCounter {
                changes: counter.changes.wrapping_add(nodes_changed.into()),
                deadlines: counter.deadlines.wrapping_add(deadline_changed.into()),
                ..counter
            })
        };
        let write = async { self.update(self.only().await?, raise).await };
        if let Err(error) = write.await {
            tracing::warn!(%error, "could not tell the agent");
        }
    }

    /// Tells the agent that the table has changed, and asks for a run of `scale`.
    ///
    /// A failure is only logged, because `scale` also runs every minute.
    pub(crate) async fn notify_agent_and_scale(self) {
        self.notify_agent(true, false).await;
        if let Err(error) = self.0.wake().await {
            tracing::warn!(%error, "could not wake scale");
        }
    }
}
