//! What each port promises, as suites that the real implementations and the simulated ones all pass.
//! A suite panics at the first thing that doesn't hold.

mod cloud;
mod scheduler;
mod store;

use headcount_core::{ports::Clock, units::Duration};

pub use self::{
    cloud::{cloud, launch_of, see_through},
    scheduler::{Surroundings, scheduler},
    store::store,
};

/// Polls until `check` gives something. The limit only keeps a broken run from hanging.
async fn eventually<T>(
    clock: &dyn Clock,
    what: &str,
    mut check: impl AsyncFnMut() -> Option<T>,
) -> T {
    for _ in 0..1200 {
        if let Some(found) = check().await {
            return found;
        }
        clock.sleep(Duration::millis(250)).await;
    }
    panic!("gave up waiting for {what}");
}
