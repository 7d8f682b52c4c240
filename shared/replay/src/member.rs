//! One node of a replay, with what the scheduler would know of its host and what it costs.

use std::sync::Arc;

use headcount_core::{
    model::{Host, HostState, Intent, JobEnd, Membership, Node, Shape, Sighting},
    table::Read,
    units::{Amount, Dollars, Duration, Resources, greater_limit},
};
use jiff::Timestamp;

use crate::results::Spend;

/// A node that is up or stopped.
pub(crate) struct Member {
    pub(crate) node: Read<Node>,
    /// Its pool's place in the cluster file's map.
    pub(crate) pool: usize,
    /// How many jobs are running on it.
    pub(crate) jobs: u32,
    pub(crate) free: Resources,
    /// When each of its jobs reaches its time limit.
    ends: Vec<Option<JobEnd>>,
    /// When it joined or a job on it last ended.
    pub(crate) idle_since: Timestamp,
    /// The sum of its jobs' shares of it.
    shares: f64,
    /// What a job with the whole share would have paid since the launch, and up to when. A job pays
    /// its share of the rise in this, so no job need be visited when another starts or ends.
    full_price_so_far: (f64, Timestamp),
}

/// What one job has of one node.
pub(crate) struct Tenancy {
    taken: Resources,
    end: Option<JobEnd>,
    share: f64,
    /// The node's `full_price_so_far` when the job started.
    price_before: f64,
}

impl Member {
    /// A machine that has just been launched or started, and will offer `usable` to jobs.
    pub(crate) fn new(node: Node, pool: usize, usable: Resources, now: Timestamp) -> Self {
        let node = Read::unstored(node);
        Self {
            node,
            pool,
            jobs: 0,
            free: usable,
            ends: vec![],
            idle_since: now,
            shares: 0.0,
            full_price_so_far: (0.0, now),
        }
    }

    pub(crate) fn edit(&mut self) -> &mut Node {
        Arc::make_mut(&mut self.node.value)
    }

    /// Whether the machine is booting or running, and so is paid for.
    pub(crate) fn is_up(&self) -> bool {
        self.node.machine.state.is_alive()
    }

    /// Whether it has joined and is to stay.
    pub(crate) fn is_kept(&self) -> bool {
        self.node.intent == Intent::Keep && self.has_host()
    }

    /// Whether the scheduler lists it.
    pub(crate) fn has_host(&self) -> bool {
        matches!(self.node.membership, Membership::Open | Membership::Closed)
    }

    /// Whether the agent has yet to carry out a cordon, or to lift one.
    pub(crate) fn awaits_agent(&self) -> bool {
        self.is_kept() && self.node.cordoned != (self.node.membership == Membership::Closed)
    }

    /// What an hour of the machine costs.
    pub(crate) fn price(&self) -> Dollars {
        self.node.price_per_hour.unwrap_or_default()
    }

    /// Its price and its CPUs, which are all that a plan needs to know of a node that it only counts.
    pub(crate) fn kind(&self) -> (Dollars, Amount) {
        (self.price(), self.node.size.cpus)
    }

    /// Where that price goes at present.
    pub(crate) fn spend(&self) -> Spend<Dollars> {
        let (price, nothing) = (self.price(), Spend::default());
        if !self.is_up() {
            nothing
        } else if self.node.joined_at.is_none() {
            Spend { booting: price, ..nothing }
        } else if self.jobs == 0 {
            Spend { empty: price, ..nothing }
        } else {
            let jobs = price.share(self.shares.min(1.0));
            Spend { jobs, unused_room: price - jobs, ..nothing }
        }
    }

    /// Describes the host as the agent would report it.
    pub(crate) fn sighting(&self) -> Sighting {
        let busy = self.jobs > 0;
        let is_closed = self.node.membership == Membership::Closed;
        let state = if is_closed { HostState::Closed } else { HostState::Open };
        let last_end = self.ends.iter().copied().reduce(greater_limit).flatten();
        let host = Host { last_end, ..Host::new(state, busy, true, self.free.clone()) };
        let idle_since = (!busy).then_some(self.idle_since);
        Sighting { host: Some(host), idle_since, ..Sighting::default() }
    }

    /// Starts so many ranks of a job, each of which uses `used`. The job may take more than that,
    /// up to the whole node. It pays only for what it uses, so that the rest shows as unused.
    pub(crate) fn start_job(
        &mut self,
        shape: &Shape,
        ranks: u32,
        used: &Resources,
        end: Option<JobEnd>,
        now: Timestamp,
    ) -> Tenancy {
        let (share, price_before) =
            (used.times(ranks).share_of(&self.node.size), self.full_price(now));
        let taken = if shape.exclusive { self.free.clone() } else { shape.each.times(ranks) };
        self.free.take(&taken, 1);
        (self.jobs, self.shares) = (self.jobs + 1, self.shares + share);
        self.ends.push(end);
        Tenancy { taken, end, share, price_before }
    }

    /// Gives back what a job had taken, and returns the dollars that it pays.
    pub(crate) fn finish_job(&mut self, tenancy: &Tenancy, now: Timestamp) -> f64 {
        let paid = tenancy.share * (self.full_price(now) - tenancy.price_before);
        self.free.add(&tenancy.taken);
        if let Some(at) = self.ends.iter().position(|end| *end == tenancy.end) {
            self.ends.swap_remove(at);
        }
        (self.jobs, self.idle_since) = (self.jobs - 1, now);
        self.shares = if self.jobs == 0 { 0.0 } else { self.shares - tenancy.share };
        paid
    }

    /// Brings `full_price_so_far` up to date. Shares that come to more than the machine are scaled
    /// down alike, as in `headcount cost`.
    fn full_price(&mut self, now: Timestamp) -> f64 {
        let (before, since) = self.full_price_so_far;
        let price = before + f64::from(self.price()) * hours(since, now) / self.shares.max(1.0);
        self.full_price_so_far = (price, now);
        price
    }
}

/// The hours from one time to a later one.
pub(crate) fn hours(from: Timestamp, to: Timestamp) -> f64 {
    std::time::Duration::from(Duration::between(from, to)).as_secs_f64() / 3600.0
}
