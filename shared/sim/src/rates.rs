use fastrand::Rng;

/// The chance of each fault, from 0 to 1. The default is a world in which nothing goes wrong.
#[derive(Clone, Debug, Default)]
pub struct Rates {
    pub lost_events: f64,
    pub repeated_events: f64,
    /// Up to minutes late, and so out of order.
    pub late_events: f64,
    /// The call has no effect.
    pub failed_store_calls: f64,
    pub failed_cloud_calls: f64,
    pub failed_scheduler_calls: f64,
    /// The call has its effect, and the caller gets an error.
    pub lost_replies: f64,
    /// Slow enough for invocations to overlap, and to time out.
    pub slow_calls: f64,
    /// That a process dies at one of its awaits.
    pub crashes: f64,
    /// That a full listing leaves an instance out.
    pub omissions: f64,
    /// That a job arrives just ahead of the command that closes or removes a host.
    pub ambushes: f64,
    /// That the head crashes before it has saved the removal of a host.
    pub amnesia: f64,
    pub bad_boots: f64,
    /// Slow enough to meet `boot_timeout`.
    pub slow_boots: f64,
}

impl Rates {
    /// Each fault is off in half of all worlds, since one fault often hides another.
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let mut up_to = |most: f64| if rng.bool() { 0.0 } else { rng.f64() * most };
        Self {
            lost_events: up_to(2.0).min(1.0),
            repeated_events: up_to(0.5),
            late_events: up_to(0.8),
            failed_store_calls: up_to(0.05),
            failed_cloud_calls: up_to(0.5),
            failed_scheduler_calls: up_to(0.3),
            lost_replies: up_to(0.1),
            slow_calls: up_to(0.25),
            crashes: up_to(0.6),
            omissions: up_to(0.3),
            ambushes: up_to(0.6),
            amnesia: up_to(0.8),
            bad_boots: up_to(0.3),
            slow_boots: up_to(0.3),
        }
    }
}
