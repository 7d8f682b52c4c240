//! The released paths of public names that have since moved. Programs that use them still build.
//!
//! Each module here is re-exported whole from the module that the old path names.

/// The old names in the crate's root.
pub(crate) mod root {
    #[deprecated = "use `handlers` and `agent`"]
    pub mod parts {
        pub use crate::{
            agent,
            handlers::{Gauges, Hint, Invocation, News, operator},
        };
    }
}

/// The old names in [`crate::model`].
pub(crate) mod model {
    #[deprecated = "use `ChangeCounter`"]
    pub use crate::model::ChangeCounter as Stamp;
    #[deprecated = "use `PlanState`"]
    pub use crate::model::PlanState as Ledger;
}

/// The old names in [`crate::ports`].
pub(crate) mod ports {
    #[deprecated = "use `RemovalStyle`"]
    pub use crate::ports::RemovalStyle as Manner;
    #[deprecated = "use `VerbError`"]
    pub use crate::ports::VerbError as Setback;
}

/// The old names in [`crate::boot`].
pub(crate) mod boot {
    #[deprecated = "use `config::ray::CLUSTER_LABEL`"]
    pub use crate::config::ray::CLUSTER_LABEL as RAY_MARK;
    #[deprecated = "use `config::ray::labels`"]
    pub use crate::config::ray::labels as ray_labels;
    #[deprecated = "use `config::slurm::gres`"]
    pub use crate::config::slurm::gres as slurm_gres;
}

/// The old names in [`crate::config`].
pub(crate) mod config {
    #[deprecated = "use `config::ray::with_port`"]
    pub use crate::config::ray::with_port as ray_address;
}

/// The old names in [`crate::plan`].
pub(crate) mod plan {
    #[deprecated = "use `timing::is_recent`"]
    pub use crate::timing::is_recent;
}
