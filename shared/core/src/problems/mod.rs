//! Finds what is wrong with a cluster. `status`, `doctor` and the alarms all show this one list.
//!
//! [`find`] is a pure function from a snapshot of the table to a list of [`Problem`]s. It judges by
//! outcome, so that a fault nobody has thought of still shows:
//!
//! - `components`: a component has fallen silent, or an item can't be read.
//! - `jobs`: a job could run, and nothing is being done for it.
//! - `nodes`: a node is paid for, and neither works nor goes.
//!
//! `launches` adds the causes that the planner knows of, such as a type that is sold out.

mod components;
mod jobs;
mod launches;
mod nodes;

use jiff::Timestamp;
use serde::Serialize;

pub use self::components::{dead_letters, with_agent, with_functions};
use crate::{model::PlanState, plan::Snapshot, units::Duration};

/// Something that an operator should look at.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// What is wrong, and why. It runs over several lines if it quotes a node's boot log.
    pub what: String,
    /// What to do about it.
    pub fix: &'static str,
    /// When it began, if that is known.
    pub since: Option<Timestamp>,
    /// The alarm that it raises. There is none for what an operator has done on purpose, or for
    /// what should pass by itself. If that leaves jobs waiting, they raise one in time.
    pub alarm: Option<Alarm>,
}

/// The stack's alarms, by the kind of problem that raises each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Alarm {
    /// The agent has no recent view of the scheduler, and the cluster is not off on purpose.
    AgentSilent,
    /// A pool can't get working nodes, for a reason other than a brief shortage.
    LaunchesFailing,
    /// So many nodes look unreachable that none is being replaced.
    MassUnreachable,
    /// A monthly cost cap is spent, or an hourly one is holding a launch back.
    CostCapReached,
    /// Jobs wait, and nothing is being done for them.
    DemandWaiting,
    /// A node that should go is not going.
    NodeStuckLeaving,
    /// A dead-letter queue holds messages. This alarm watches the queue itself.
    DeadLetters,
    /// Any other problem that needs a person.
    OtherProblem,
}

impl Problem {
    fn new(what: impl Into<String>, fix: &'static str) -> Self {
        Self { what: what.into(), fix, since: None, alarm: None }
    }

    fn since(self, time: Timestamp) -> Self {
        Self { since: Some(time), ..self }
    }

    fn raising(self, alarm: Alarm) -> Self {
        Self { alarm: Some(alarm), ..self }
    }

    /// What is wrong, with its age at the end of the first line.
    pub fn with_age(&self, now: Timestamp) -> String {
        let Some(since) = self.since else { return self.what.clone() };
        let (first, rest) = self.what.split_at(self.what.find('\n').unwrap_or(self.what.len()));
        format!("{first} (began {} ago){rest}", Duration::between(since, now).rough())
    }
}

/// Returns every problem that the table shows. Silent components come first, since they are often
/// the cause of the rest.
pub fn find(snapshot: &Snapshot, now: Timestamp) -> Vec<Problem> {
    let nothing_planned = PlanState::default();
    let plan_state = snapshot.ledger.as_deref().unwrap_or(&nothing_planned);
    let has_view = snapshot.freshly_viewed_at(now).is_some();
    let facts = Facts { snapshot, plan_state, has_view, now };
    [
        with_functions(snapshot, now),
        with_agent(snapshot, now),
        components::with_table(&facts),
        launches::find(&facts),
        jobs::find(&facts),
        nodes::find(&facts),
    ]
    .concat()
}

/// What the problems are found from.
struct Facts<'a> {
    snapshot: &'a Snapshot,
    plan_state: &'a PlanState,
    /// Whether the report is fresh. If it isn't, that is the problem, and it shows no other.
    has_view: bool,
    now: Timestamp,
}

impl Facts<'_> {
    /// Returns `since` if it is at least `time` ago.
    fn lasted(&self, since: Timestamp, time: Duration) -> Option<Timestamp> {
        (since + time <= self.now).then_some(since)
    }
}
