//! The agent: the one component that talks to the scheduler, from the scheduler's own machine.
//!
//! It takes the [`Store`](crate::ports::Store) and a [`Scheduler`](crate::ports::Scheduler), and
//! has no rights on any cloud. Every few seconds it makes a *pass*, which publishes what the
//! scheduler says for the planner, and moves each node's host one step towards what the table
//! wants.
//!
//! | Module | Its share of a pass |
//! |---|---|
//! | `main_loop` | Runs the others in order, and sleeps between passes |
//! | `table_cache` | Reads the cluster file and the nodes, if they have changed |
//! | `shapes` | Works out what each pool could launch, so that the scheduler accepts jobs for it |
//! | `preparation` | Tells the scheduler of those shapes, in the background |
//! | `inquiry` | Asks the scheduler about the head, in the background |
//! | `accounting` | Counts what each job costs, and holds back those whose budgets are spent |
//! | `report` | Turns a view of the scheduler into a report |
//! | `pacing` | Limits how often the report is published and `scale` is woken |
//! | `reporter` | Writes the report and the heartbeat |
//! | `absences` | Times how long each removed host has stayed away |
//! | `strays` | Finds the dead hosts that have no node |
//! | `chores` | Has the adapter do what its scheduler leaves to an autoscaler, in the background |
//! | `membership` | Decides each node's next step, as a pure function |
//! | `executor` | Writes the steps to the table |
//! | `calls` | Sends their verbs to the scheduler, in the background |
//!
//! [`preview()`] makes the report alone, and writes nothing. An [`Answerer`] runs beside the
//! passes, and looks up the jobs that `headcount why` asks about.

mod absences;
mod accounting;
mod answerer;
mod calls;
mod chores;
mod error;
mod executor;
mod inquiry;
mod main_loop;
mod membership;
mod pacing;
mod preparation;
mod preview;
mod report;
mod reporter;
mod shapes;
mod strays;
mod table_cache;

pub use self::{
    answerer::Answerer, error::Exit, main_loop::Agent, preview::preview, shapes::pool_shapes,
};
