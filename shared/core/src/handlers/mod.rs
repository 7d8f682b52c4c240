//! What each Lambda function does when it runs, and what an operator's commands write.
//!
//! A handler is a method of [`Invocation`], which holds the ports. It keeps nothing between runs,
//! may overlap with any other, and may be killed at any point, so each step is safe to repeat.
//!
//! | Handler | Job |
//! |---|---|
//! | [`scale`](Invocation::scale) | Plans, and then launches, stops and terminates machines |
//! | [`track`](Invocation::track) | Updates the nodes that the cloud has sent messages about |
//! | [`reconcile`](Invocation::reconcile) | Updates all nodes, and refreshes the catalogues |
//! | [`gauges`](Invocation::gauges) | Works out the metrics, after each `reconcile` |
//! | [`teardown`](Invocation::teardown) | Terminates every machine when the stack is deleted |
//!
//! They share the steps in `record`, `launch`, `catalogue`, `reservations`, `boot_logs` and
//! `last_run`. `turns`, `node_changes` and `checkup` are steps of `scale` alone.

mod boot_logs;
mod catalogue;
mod checkup;
mod gauges;
mod invocation;
mod last_run;
mod launch;
mod node_changes;
pub mod operator;
mod reconcile;
mod record;
mod reservations;
mod scale;
mod tally;
mod teardown;
mod track;
mod turns;

pub use self::{
    gauges::Gauges,
    invocation::Invocation,
    track::{Hint, News},
};
