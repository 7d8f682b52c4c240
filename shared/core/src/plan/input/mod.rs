//! The planner's input: the snapshot, indexed so that later stages can ask it plain questions.
//!
//! Nothing is decided here. It takes a snapshot and the time, and returns a [`Context`] and a
//! [`LaunchReview`].

mod context;
mod last_plan;
mod launches;
mod node_view;
mod pool_view;
mod right_sizing;

pub use self::right_sizing::RightSizing;
pub(super) use self::{
    context::Context,
    last_plan::last_plan,
    launches::{LaunchReview, review_launches},
    node_view::NodeView,
};
