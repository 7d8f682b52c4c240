use std::collections::BTreeMap;

use serde::Deserialize;

/// How the region misbehaves. This is also the body of the local cloud's `PUT /_faults`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Faults {
    /// From `pending` to `running`.
    pub boot_seconds: f64,
    /// From `shutting-down` to `terminated`, and from `stopping` to `stopped`.
    pub terminate_seconds: f64,
    pub describe_lag_seconds: f64,
    pub drop_events: bool,
    /// EC2's default limits on the rates of requests and instances.
    pub rate_limits: bool,
    /// So many launches take effect, and then answer with an error.
    pub lose_launch_replies: u32,
    /// Each is `TYPE` or `TYPE@ZONE`.
    pub sold_out: Vec<String>,
    pub spot_sold_out: Vec<String>,
    /// In instances.
    pub spot_quota: Option<usize>,
    pub on_demand_quota: Option<usize>,
    /// By subnet.
    pub addresses: BTreeMap<String, usize>,
    /// The most instances in a page of a listing.
    pub page_size: Option<usize>,
    /// A launch succeeds, and its instances are terminated before they run.
    pub die_at_launch: bool,
    /// A terminated instance is listed for this long.
    pub linger_seconds: f64,

    // AWS doesn't document these, so both ways are played.
    pub replays_name_nothing: bool,
    pub replays_retry_failures: bool,
    pub refuse_terminate_while_stopping: bool,
    /// A start with no capacity is accepted, and falls back to `stopped`.
    pub starts_fail_late: bool,
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            boot_seconds: 1.0,
            terminate_seconds: 1.0,
            describe_lag_seconds: 0.0,
            drop_events: false,
            rate_limits: false,
            lose_launch_replies: 0,
            sold_out: vec![],
            spot_sold_out: vec![],
            spot_quota: None,
            on_demand_quota: None,
            addresses: BTreeMap::new(),
            page_size: None,
            die_at_launch: false,
            linger_seconds: 3600.0,
            replays_name_nothing: false,
            replays_retry_failures: false,
            refuse_terminate_while_stopping: false,
            starts_fail_late: false,
        }
    }
}
