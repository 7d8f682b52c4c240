//! The protobuf messages that we exchange with Ray's GCS, with only the fields that we use.
//!
//! They are declared by hand, so that the build needs neither Ray's `.proto` files nor `protoc`.
//! Each `tag` must match Ray's field number. Where our name differs, Ray's is given.

mod control;
mod state;
mod work;

pub(super) use self::{control::*, state::*, work::*};
