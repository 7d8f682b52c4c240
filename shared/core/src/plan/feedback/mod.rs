//! What earlier passes taught, brought up to date with this snapshot.
//!
//! Each module here takes its part of the last plan's state, and returns what the next should
//! store. The later stages read the results, so that they don't repeat what has just failed.

mod boots;
mod cooldowns;
mod faults;
mod scarcity;
mod silence;
mod sizes;
mod spending;
mod stalls;
mod unreachable;
mod unused;

pub(super) use self::{
    boots::{BootRecords, record_boots},
    cooldowns::unexplained_rejections,
    scarcity::{MOST_TIMES_THE_PRICE, has_better_offer},
    sizes::UsableSizes,
    stalls::{Room, StallTracker},
    unused::{FLOOR_SERVICE, record_unused},
};
use super::input::{Context, LaunchReview};
use crate::model::{Cooldown, Scarcity, Silence, Spending};

/// The feedback that depends on no decision of this plan. Failed boots and stalled jobs do, so they
/// are updated later, by [`record_boots`] and [`StallTracker`].
pub(super) struct Feedback {
    /// Set while the agent's heartbeat is missing or can't be believed.
    pub(super) silence: Option<Silence>,
    pub(super) spending: Spending,
    pub(super) usable_sizes: UsableSizes,
    /// The pools whose last nodes went unused. [`record_unused`] adds those of this plan.
    pub(super) unused: BootRecords,
    /// The pools whose last nodes soon got a fault.
    pub(super) faults: BootRecords,
    /// What the clouds have refused lately, and until when it is left alone.
    pub(super) cooldowns: Vec<Cooldown>,
    /// The spot offers that others are preferred to.
    pub(super) scarcities: Vec<Scarcity>,
    /// How many nodes are unreachable, if they are too many to blame on the nodes.
    pub(super) mass_unreachable: Option<u32>,
}

/// Brings each part of the [`Feedback`] up to date, from the last plan's state and this snapshot.
pub(super) fn update(cx: &Context<'_>, launches: &LaunchReview<'_>) -> Feedback {
    let cooldowns = cooldowns::update(cx, launches);
    Feedback {
        silence: silence::update(cx),
        spending: spending::update(cx),
        usable_sizes: sizes::update(cx),
        unused: unused::update(cx),
        faults: faults::update(cx),
        scarcities: scarcity::update(cx, &cooldowns),
        cooldowns,
        mass_unreachable: unreachable::mass_unreachable(cx),
    }
}
