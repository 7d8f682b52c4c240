//! Lays demand onto the machines that we have or are getting, and buys what is missing.
//!
//! The stages run in this order:
//!
//! 1. [`gather_supply`] lists the room on every machine, as one [`Slot`] each.
//! 2. [`place_jobs`] packs the waiting jobs into the slots, and makes room for any that a cap
//!    blocks.
//! 3. [`fill_floors`] claims nodes that no job has asked for, such as `min_nodes`.
//! 4. [`launches_to_send`] turns the purchases, and the claims on stopped nodes, into launches.
//!
//! The middle two share a `Packer`, which fits demand into slots. When it runs out of them it asks
//! the `Market` for new machines, within the [`Caps`]. All of it is an estimate of what the
//! scheduler will do: headcount never tells a job where to run.

mod caps;
mod floors;
mod jobs;
mod launches;
mod make_room;
mod market;
mod packer;
mod request;
mod slots;
mod supply;

pub(super) use self::{
    caps::Caps,
    floors::{Surge, fill_floors},
    jobs::place_jobs,
    launches::launches_to_send,
    packer::Layout,
    slots::{Slot, Tier},
    supply::gather_supply,
};
