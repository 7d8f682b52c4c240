//! The reasons for which a request of Ray's is no demand.

use headcount_core::model::Report;

/// Why no new node would satisfy a request.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Blocked {
    #[error("a named node")]
    NamedNode,
    #[error("room in its placement group")]
    InPlacementGroup,
    #[error("{}", crate::bad_rows::UNREADABLE)]
    Unreadable,
    /// Its selectors pick nothing. The text names them.
    #[error("{start} ({0})", start = Report::UNKNOWN_LABELS)]
    Labels(String),
}
