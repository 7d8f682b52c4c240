//! The planner's memory.
//!
//! The planner is a pure function, and the `scale` function that calls it keeps nothing between
//! runs. So each plan takes the last [`PlanState`] and returns the next, which `scale` stores.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Boot, Fleet, Forecast, Scarcity, Shortage, Spending, Stall, Wait, Waiting};
use crate::units::{Amount, Digest, Duration, InstanceType, NodeId, PoolId, join};

/// The `plan` item: all that one plan hands on to the next, and its account of what waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanState {
    /// Rises by one with each committed plan. Intents carry it, so that an older plan's intent
    /// never overwrites a newer one's.
    pub generation: u64,
    /// When the stack began to be deleted. No plan is made after that.
    pub torn_down_at: Option<Timestamp>,
    /// When a plan last sent a launch. `teardown` waits until its machines must have been listed.
    pub last_launch_at: Option<Timestamp>,
    /// When the passing of time alone will next change the plan, as when an idle timeout runs out.
    /// The agent wakes `scale` then.
    pub deadline: Option<Timestamp>,
    /// What still waits for a machine, and why.
    pub waiting: Vec<Waiting>,
    /// What the cloud has lately refused.
    pub cooldowns: Vec<Cooldown>,
    /// The spot offers that have lately proved scarce.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scarcities: Vec<Scarcity>,
    /// When the clouds without events were last polled, while there is anything to poll them for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub polled_at: Option<Timestamp>,
    /// The last failed boot of each pool that has had one.
    pub boots: BTreeMap<PoolId, BootRecord>,
    /// The last node that went unused, for each pool whose new nodes keep doing so.
    pub unused: BTreeMap<PoolId, BootRecord>,
    /// The last new node that got a fault, for each pool that has yet to show a sound one since.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub faults: BTreeMap<PoolId, BootRecord>,
    /// The shapes that have been given room and have not started yet.
    pub stalls: Vec<Stall>,
    /// Stops and terminations that were ordered and may still be under way.
    ///
    /// A node is not started while it is listed here, because a stop that arrived late would kill
    /// the jobs of its next boot.
    pub endings: BTreeMap<NodeId, Ending>,
    /// EC2 limits the rate of stops and terminations with an allowance that refills. This is when
    /// the allowance will have recovered from those that were ordered so far.
    pub ends_paid_until: Option<Timestamp>,
    /// What each pool with `idle_timeout: auto` has learnt about the arrival of jobs.
    pub forecasts: BTreeMap<PoolId, Forecast>,
    /// What the machines cost, for the cost caps.
    pub spending: Spending,
    /// The memory that hosts of each type really gave to jobs. It is less than the cloud
    /// advertises, so going by the advertised size would launch machines that a job doesn't fit on.
    pub usable_memory_mib: BTreeMap<PoolId, BTreeMap<InstanceType, Amount>>,
    /// The disk that new hosts of each type really gave to jobs, where the scheduler counts it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub usable_disk_mib: BTreeMap<PoolId, BTreeMap<InstanceType, Amount>>,
    /// The revision of each pool that its usable memory and disk were learnt under.
    pub memory_learnt_under: BTreeMap<PoolId, Digest>,
    /// The last `apply` that a plan has seen.
    pub last_apply: Option<Apply>,
    /// A copy of the `fleet` item, so that a stopped fleet stays so if that item is lost.
    pub fleet: Fleet,
    /// Set while the agent's heartbeat is missing or can't be trusted.
    pub silence: Option<Silence>,
    /// How many nodes look unreachable, if they are so many that the fault is likelier to be the
    /// head's. No node is evicted as unhealthy while this is set.
    pub mass_unreachable: Option<u32>,
}

impl PlanState {
    /// The pools that back off because their new nodes keep going unused.
    pub(crate) fn unused_backoffs(&self) -> impl Iterator<Item = (&PoolId, &BootRecord)> {
        self.unused.iter().filter(|(_, record)| record.is_repeated())
    }

    /// Whether the plan left launches to the next one, which should then follow at once.
    pub(crate) fn has_more_to_launch(&self) -> bool {
        self.waiting.iter().any(|waiting| waiting.why == Wait::NextPass)
    }
}

/// One `apply`, with its time by `scale`'s own clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Apply {
    /// The [`Applied::applied_at`](super::Applied::applied_at) of its cluster file. That is by the
    /// operator's clock, so it serves only to tell one `apply` from another.
    pub applied_at: Timestamp,
    /// When a plan first saw it.
    pub seen_at: Timestamp,
}

/// A delay that doubles each time the same thing goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    /// When the first failure of this run happened.
    pub first_at: Timestamp,
    /// When the latest failure happened.
    pub last_at: Timestamp,
    /// How many failures there have been in a row.
    pub strikes: u32,
    /// When the next try is allowed.
    pub until: Timestamp,
}

impl Backoff {
    /// The back-off after one more failure, at `at`. `before` is `None` for the first failure, and
    /// `delays` holds the first delay and the longest.
    pub(crate) fn after(before: Option<Self>, at: Timestamp, delays: [Duration; 2]) -> Self {
        let [shortest, longest] = delays;
        let earlier = before.map_or(0, |before| before.strikes);
        Self {
            first_at: before.map_or(at, |before| before.first_at),
            last_at: at,
            strikes: earlier.saturating_add(1),
            until: at + (shortest * 2_u32.saturating_pow(earlier)).min(longest),
        }
    }
}

/// Something that the cloud refused, and that is not asked for again until its back-off ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    /// What was refused.
    pub shortage: Shortage,
    /// Whether the refusal was of a multi-node job's whole set of machines. Single machines may
    /// then still be had.
    pub whole_only: bool,
    /// The cloud's own words.
    pub message: String,
    /// When it may be asked for again.
    pub backoff: Backoff,
}

impl Cooldown {
    /// Merges cooldowns for display, so that a type that is sold out in several zones is named
    /// once, with its soonest retry. The merged zone is text such as `a and b`, not a real zone.
    pub fn summarize<'a>(cooldowns: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for cooldown in cooldowns {
            // With its zone blanked, a shortage is the key that its other zones share.
            let mut cause = cooldown.shortage.clone();
            let zone = cause.replace_zone("".into());
            groups.entry((cause, cooldown.whole_only)).or_default().push((zone, cooldown));
        }
        let merged = groups.into_values().filter_map(|group| {
            let zones: BTreeSet<_> = group.iter().filter_map(|(zone, _)| zone.as_ref()).collect();
            let mut soonest = group.iter().min_by_key(|(_, it)| it.backoff.until)?.1.clone();
            soonest.shortage.replace_zone(join(zones, " and ").into());
            Some(soonest)
        });
        merged.collect()
    }
}

/// The cloud's words are left out where the shortage says enough, unless `{:#}` asks for them.
impl fmt::Display for Cooldown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.shortage)?;
        if self.whole_only {
            f.write_str(" for a whole multi-node job")?;
        }
        match self.shortage {
            Shortage::Rejected { .. } | Shortage::WontStart { .. } => {
                write!(f, ": {}", self.message)
            }
            _ if f.alternate() => write!(f, " ({})", self.message),
            _ => Ok(()),
        }
    }
}

/// A pool's last failed boot, or its last node that went unused. The pool backs off, so that a bad
/// image doesn't launch machines without end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BootRecord {
    /// Failures of nodes that started up to this time are already counted. Nodes that were launched
    /// together fail together, and count as one failure.
    pub judged_at: Timestamp,
    /// The last node that failed.
    pub node: NodeId,
    /// The boot in which it failed.
    pub boot: Boot,
    /// The reason, with the end of its boot log or console output if there is any.
    pub evidence: String,
    /// When the pool may launch again. `None` means that it has recovered.
    pub backoff: Option<Backoff>,
}

impl BootRecord {
    /// Whether it has happened to a node that was launched after it last did.
    pub(crate) fn has_recurred(&self) -> bool {
        self.backoff.is_some_and(|backoff| backoff.strikes >= 2)
    }

    /// Whether it has happened three times in a row. A node can go unused once or twice by chance,
    /// as when its job finds room elsewhere.
    pub(crate) fn is_repeated(&self) -> bool {
        self.backoff.is_some_and(|backoff| backoff.strikes >= 3)
    }
}

/// The two ways to end a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// Power it off and keep its disk, so that it can be started again.
    Stop,
    /// Delete it for good.
    Terminate,
}

/// A stop or termination that a plan has ordered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// Which of the two was ordered.
    pub how: End,
    /// The boot that the order was meant for.
    pub boot: Boot,
    /// When it was last ordered. An order that shows no effect is sent again later.
    pub ordered_at: Timestamp,
    /// How many times the order has been sent again.
    #[serde(default)]
    pub repeats: u32,
}

/// A spell without a heartbeat that can be trusted. It is timed by `scale`'s clock, so that a wrong
/// clock on the head can't make it look long enough to terminate the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    /// The time on the last heartbeat, or `None` if there has never been one.
    pub heard: Option<Timestamp>,
    /// When `scale` first found that heartbeat too far from its own time.
    pub since: Timestamp,
    /// Whether heartbeats keep coming, but with times that are far from ours.
    pub wrong_clock: bool,
}
