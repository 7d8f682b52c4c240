//! EC2's default token buckets: one for the requests of each action, and one for their instances.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Refused, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// A fleet is taken to draw on the buckets of `RunInstances`.
    Launch,
    Start,
    Stop,
    Terminate,
    Describe,
}

impl Action {
    /// Each bucket's size, and what it gains in a second.
    fn limits(self) -> [(f64, f64); 2] {
        match self {
            Self::Launch | Self::Start => [(5.0, 2.0), (1000.0, 2.0)],
            Self::Stop => [(50.0, 5.0), (1000.0, 20.0)],
            Self::Terminate => [(100.0, 5.0), (1000.0, 20.0)],
            Self::Describe => [(100.0, 20.0), (0.0, 0.0)],
        }
    }
}

/// How far each action's two buckets were below full, and when.
pub(super) type Buckets = BTreeMap<Action, ([f64; 2], Timestamp)>;

impl Region {
    /// A request for more than is left is refused whole.
    pub fn throttle(
        &mut self,
        action: Action,
        instances: usize,
        now: Timestamp,
    ) -> Result<(), Refused> {
        if !self.faults.rate_limits {
            return Ok(());
        }
        let (used, at) = self.buckets.entry(action).or_insert(([0.0; 2], now));
        let elapsed = now.duration_since(std::mem::replace(at, now)).as_secs_f64();
        let costs = [1.0, f64::from(headcount_core::units::count(instances))];
        for (used, (_, refill)) in used.iter_mut().zip(action.limits()) {
            *used = (*used - refill * elapsed).max(0.0);
        }
        for ((used, (size, _)), cost) in used.iter_mut().zip(action.limits()).zip(costs) {
            if *used + cost > size {
                return Err(Refused("RequestLimitExceeded", "Request limit exceeded.".into()));
            }
            *used += cost;
        }
        Ok(())
    }
}
