//! Tells a pool's large machines from its small ones, and says how long each may idle.
//!
//! A batch job can't be moved, so a small, long job that lands on the spare room of a large node
//! keeps all of it running. `right_sizing` is the four rules against that:
//!
//! 1. At the same price, several small machines are bought in place of one large one (`market`).
//! 2. A large node is *cordoned* once its jobs have started: closed to new jobs (`scale_in::cordon`).
//! 3. It is opened for a job that costs little more there than on its own (`packer::sharing`).
//! 4. An idle one goes sooner than a small one, since it costs more to keep for the same saved wait.

use crate::{
    config::{Config, IdleTimeout, Pool},
    model::Stock,
    units::{Amount, Duration, Limit},
};

/// A machine is small if it has at most this many times the CPUs of its pool's smallest.
const SMALL: u32 = 2;
/// However large a node is, it gets its pool's idle timeout divided by no more than this.
const MOST_TIMES_SOONER: u64 = 5;

/// What `right_sizing` comes to in one pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct RightSizing {
    /// The most CPUs that a small machine has, or `None` if the pool does no right-sizing.
    small: Option<Amount>,
}

impl RightSizing {
    /// `stock` is what the pool can launch.
    pub fn of(config: &Config, pool: &Pool, stock: &Stock) -> Self {
        let smallest = stock.listings.iter().map(|it| it.size.cpus).min();
        // Nothing is gained by emptying a node that is then kept for ever.
        let is_on =
            config.right_sizes(pool) && pool.idle_timeout != IdleTimeout::Fixed(Limit::Never);
        let smallest = smallest.filter(|cpus| is_on && cpus.floor() > 0);
        Self { small: smallest.map(|cpus| cpus.times(SMALL)) }
    }

    pub(in crate::plan) fn is_on(self) -> bool {
        self.small.is_some()
    }

    /// Whether a machine with so many CPUs is large.
    pub fn is_large(self, cpus: Amount) -> bool {
        self.small.is_some_and(|small| cpus > small)
    }

    /// What a pool's `idle_timeout` comes to for a node with so many CPUs. A large node gets the
    /// time in which it costs as much as the largest small one would.
    pub fn idle_timeout(self, cpus: Amount, timeout: Limit) -> Limit {
        match timeout {
            Limit::After(time) => Limit::After(self.shorten(cpus, time)),
            Limit::Never => timeout,
        }
    }

    pub(in crate::plan) fn shorten(self, cpus: Amount, time: Duration) -> Duration {
        let Some(small) = self.small.filter(|small| cpus > *small) else { return time };
        let millis = time.as_millis();
        let by_size = millis.saturating_mul(small.floor()) / cpus.floor();
        Duration::millis(by_size.max(millis / MOST_TIMES_SOONER))
    }
}
