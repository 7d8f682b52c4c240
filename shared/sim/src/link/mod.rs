//! The ports of `core`, over an unreliable line to the [`World`].

mod cloud;
mod scheduler;
mod store;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::channel::oneshot;
use headcount_core::{
    config::Site,
    ports::{Clock, Unknown},
    units::Duration,
};
use jiff::Timestamp;

use crate::{Rates, World};

/// Who holds a link.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Function,
    /// Has the head's clock, which may be wrong.
    Agent,
    /// An operator or a test, whose calls are instant and never fail.
    Person,
}

/// A `Store`, a `Cloud`, a `Scheduler` and a `Clock`.
#[derive(Clone)]
pub struct Link {
    world: Arc<Mutex<World>>,
    caller: Caller,
    /// Which cloud it is.
    site: Site,
}

impl Link {
    pub(crate) fn new(world: World) -> Self {
        Self { world: Arc::new(Mutex::new(world)), caller: Caller::Person, site: Site::Aws }
    }

    pub(crate) fn of(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A request that has been sent lands, whether or not its sender lives to hear of it.
    async fn call<T: Send + 'static>(
        &self,
        failures: fn(&Rates) -> f64,
        effect: impl FnOnce(&mut World) -> Result<T, Unknown> + Send + 'static,
    ) -> Result<T, Unknown> {
        if self.caller == Caller::Person {
            return effect(&mut self.world());
        }
        let (reply, replied) = oneshot::channel();
        {
            let mut world = self.world();
            let delay = world.latency();
            world.later(delay, move |world| {
                let refused = world.chance(failures(&world.rates));
                let mut result =
                    if refused { Err(Unknown("throttled".into())) } else { effect(world) };
                if world.chance(world.rates.lost_replies) {
                    result = Err(Unknown("the reply was lost".into()));
                }
                let _ = reply.send(result);
            });
        }
        replied.await.unwrap_or_else(|_| Err(Unknown("the world has ended".into())))
    }
}

impl World {
    /// Never more than the 15 seconds that a lease allows beyond an invocation's timeout.
    fn latency(&mut self) -> Duration {
        if self.chance(self.rates.slow_calls) {
            self.some_seconds(0..=14)
        } else {
            Duration::millis(self.rng.u64(2..40))
        }
    }
}

#[async_trait]
impl Clock for Link {
    fn now(&self) -> Timestamp {
        let world = self.world();
        if self.caller == Caller::Agent { world.now + world.skew } else { world.now }
    }

    async fn sleep(&self, duration: Duration) {
        let (ring, rung) = oneshot::channel();
        self.world().later(duration, |_| ring.send(()).unwrap_or(()));
        let _ = rung.await;
    }
}
