//! The port to the table, which is DynamoDB in production, and to the queue that wakes `scale`.
//!
//! It takes and returns [`Record`]s with their [`Version`]s. There are no locks: a write names the
//! version that it replaces, and fails if someone else wrote first. [`crate::table`] puts a typed
//! interface on top.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Damaged, Unknown};
use crate::{
    model::{
        Applied, BootLog, Catalogue, ChangeCounter, Checkup, Event, Fleet, Heartbeat,
        JOBS_KEPT_FOR, JobsPage, LastRun, Launch, Node, OpenCosts, PastSpending, PlanState,
        Question, Report, TOTALS_KEPT_FOR, TotalsPage, Turn,
    },
    units::{Duration, display_as_stored},
};

/// The most writes in one commit, which is DynamoDB's limit on a transaction.
pub const MAX_WRITES: usize = 100;

/// The most of those writes that one large item takes. It is stored in chunks, and DynamoDB's limit
/// of 4 MB on a transaction leaves room for no more.
pub const MAX_CHUNKS: usize = 11;

/// A type that the table holds.
pub trait Stored: Clone + PartialEq + Send + Sync {
    /// The kind of item that holds this type.
    const KIND: Kind;

    /// Wraps the value for the store.
    fn into_record(self) -> Record;
    /// Unwraps a value, or returns `None` if the record is of another kind.
    fn from_record(record: Record) -> Option<Arc<Self>>;
}

/// Defines [`Kind`], [`Record`] and each type's [`Stored`] from one list, so that they agree.
macro_rules! kinds {
    ($($kind:ident($type:ty),)+) => {
        /// The kind of an item. It is the table's partition key, because an IAM policy can limit a
        /// role by that, and so each component can write only its own kinds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Kind {
            $($kind,)+
        }

        /// The value of an item of any kind. Its serde form doesn't name the kind, since the key
        /// does.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Record {
            $($kind(Arc<$type>),)+
            /// Stands for an item that can't be read. It is never written.
            #[serde(skip)]
            Damaged(Key, Arc<Damaged>),
        }

        impl Record {
            /// The kind of item that holds this value.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)+
                    Self::Damaged(key, _) => key.kind,
                }
            }

            /// Deserializes the value of an item whose key has this kind.
            pub fn read<'de, D: Deserializer<'de>>(kind: Kind, input: D) -> Result<Self, D::Error> {
                match kind {
                    $(Kind::$kind => Deserialize::deserialize(input).map(Self::$kind),)+
                }
            }
        }

        $(impl Stored for $type {
            const KIND: Kind = Kind::$kind;

            fn into_record(self) -> Record {
                Record::$kind(Arc::new(self))
            }

            fn from_record(record: Record) -> Option<Arc<Self>> {
                if let Record::$kind(value) = record { Some(value) } else { None }
            }
        })+
    };
}

// The names on the left are stored, in snake case, as the partition key.
kinds! {
    Config(Applied),
    Fleet(Fleet),
    Catalogue(Catalogue),
    Plan(PlanState),
    Run(LastRun),
    Turn(Turn),
    Launch(Launch),
    Node(Node),
    Report(Report),
    Heartbeat(Heartbeat),
    Stamp(ChangeCounter),
    Checkup(Checkup),
    Question(Question),
    History(Event),
    BootLog(BootLog),
    Spending(PastSpending),
    Cost(OpenCosts),
    CostTotals(TotalsPage),
    CostJobs(JobsPage),
}

display_as_stored!(Kind);

/// Where an item is in the table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The partition key.
    pub kind: Kind,
    /// The sort key, which tells the items of one kind apart.
    pub id: String,
}

impl Key {
    /// The id of the only item of its kind.
    pub const ONLY: &str = "current";
}

impl Record {
    /// The key that this value is stored under. An event's id starts with its time, so that the
    /// history is listed in order and can be read from any time on.
    pub fn key(&self) -> Key {
        let id = match self {
            Self::BootLog(log) => log.node.to_string(),
            Self::Catalogue(catalogue) => catalogue.pool.to_string(),
            Self::CostTotals(page) => page.0.id(),
            Self::CostJobs(page) => page.0.id(),
            Self::Spending(past) => format!("{:.3}", past.until),
            Self::Damaged(key, _) => key.id.clone(),
            Self::Run(run) => run.function.to_string(),
            Self::Launch(launch) => launch.id.to_string(),
            Self::Node(node) => node.id().to_string(),
            Self::Question(question) => question.id.to_string(),
            Self::History(event) => format!("{:.3} {} {}", event.at, event.subject, event.what),
            _ => Key::ONLY.to_owned(),
        };
        Key { kind: self.kind(), id }
    }

    /// When the store may delete the item by itself. Only records of the past, and questions,
    /// expire.
    pub fn expires_at(&self) -> Option<Timestamp> {
        match self {
            Self::BootLog(log) => Some(log.expires_at()),
            Self::CostTotals(page) => Some(page.0.day.end() + TOTALS_KEPT_FOR),
            Self::CostJobs(page) => Some(page.0.day.end() + JOBS_KEPT_FOR),
            Self::Spending(past) => {
                // The oldest day's total needs the reading at the midnight before it.
                Some(past.until + TOTALS_KEPT_FOR + Duration::hours(48))
            }
            Self::History(event) => Some(event.at + Event::KEPT_FOR),
            Self::Question(question) => Some(question.asked_at + Question::KEPT_FOR),
            _ => None,
        }
    }
}

/// Identifies the commit that last wrote an item. No two commits share one, so an item that was
/// deleted and written again is never mistaken for the old one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub Arc<str>);

/// A stored value, as it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The version that a write in its place must expect.
    pub version: Version,
    /// The value.
    pub record: Record,
}

/// One conditional change to the table.
#[derive(Clone, Debug)]
pub enum Write {
    /// Creates or replaces an item.
    Put {
        /// The new value, which also gives the key.
        record: Record,
        /// The version that the item must have, or `None` if there must be no item.
        expect: Option<Version>,
    },
    /// Deletes an item.
    Delete {
        /// The item to delete.
        key: Key,
        /// The version that it must have.
        expect: Version,
    },
}

/// The result of a commit that the store answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commit {
    /// Every write was made, and each item that was put has this version.
    Done(Version),
    /// Nothing was written, because another writer got to one of the items first.
    Conflict,
}

/// The table. Its one rule is that a write succeeds only if the item still has the version that was
/// read. Every read is consistent: it shows every commit that finished before it began.
#[async_trait]
pub trait Store: Send + Sync {
    /// Reads one item, or returns `None` if there is none. Here and in a listing, an item that
    /// can't be decoded is returned as [`Record::Damaged`].
    async fn get(&self, key: &Key) -> Result<Option<Item>, Unknown>;

    /// Reads every item of a kind whose id is `from` or later, in the order of their ids. It is not
    /// a snapshot: one item may be from before a commit and another from after it.
    async fn list(&self, kind: Kind, from: &str) -> Result<Vec<Item>, Unknown>;

    /// Makes all of the writes or none. There may be at most [`MAX_WRITES`].
    async fn commit(&self, writes: Vec<Write>) -> Result<Commit, Unknown>;

    /// Asks for a run of `scale`. This is only a hint, which may be lost or repeated.
    async fn wake(&self) -> Result<(), Unknown>;
}
