//! Our record of one machine, and the rules for merging news into it.
//!
//! A [`Node`] joins three accounts: the cloud's [`State`], `scale`'s [`Intent`] and the agent's
//! [`Membership`]. [`Status`] sums them up in one word for operators.
//!
//! News arrives late, twice and out of order, so every method that merges it only moves forward.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Boot, Catalogue, Host, Listing, Machine, Notice, Reason, State};
use crate::{
    config::CapacityType,
    timing::CLOUD_LAG,
    units::{Dollars, NodeId, ReservationId, Resources, display_as_stored},
};

/// The `node` item: all that we know about one machine, and what we want of it.
///
/// Each group of fields has its own writer. A new boot resets everything except the size, the
/// price, the first boot and the operator's request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    // What the cloud says, written by `track` and `reconcile`, and by `scale` as it polls or acts.
    /// The newest description that the cloud has given.
    #[serde(flatten)]
    pub machine: Machine,
    /// When we first saw the machine in its present state.
    pub state_since: Timestamp,
    /// The machine's advertised resources, or empty while they are unknown. They are copied from
    /// the catalogue, because the type may be dropped from it while the machine still runs.
    #[serde(default)]
    pub size: Resources,
    /// The machine's price when its size was recorded, kept for the same reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<Dollars>,
    /// The machine's first boot, if it has been started again since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_boot: Option<Boot>,
    /// When a look-up by id first found nothing, unless the machine has been seen since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_since: Option<Timestamp>,
    /// The most urgent warning that the cloud has given about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<Notice>,
    /// Set while it fails the cloud's own checks of its health.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub impairment: Option<Impairment>,
    /// The last lines of a boot script that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_error: Option<String>,
    /// Whether the cloud listed the machine, and then found no capacity for it or for the rest of
    /// an all-or-nothing launch. That is a shortage, and must not count as a failed boot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unallocated: bool,

    // What we want, written by `scale`.
    /// Whether the node is to stay or go.
    #[serde(flatten)]
    pub intent: Intent,
    /// Whether it is kept, but closed to new jobs until one waits that suits it. See
    /// [`RightSizing`](crate::plan::RightSizing).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cordoned: bool,
    /// The generation of the plan that set the intent, or 0 if none has.
    pub intent_generation: u64,
    /// When the node was told to go, if it has been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub going_since: Option<Timestamp>,
    /// The fault that it is being released for, in the words of the scheduler or the cloud.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// Whether `scale` is about to terminate this stopped machine, so that it is too late to
    /// protect it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub termination_ordered: bool,
    /// Why the cloud would not stop or terminate it, as with termination protection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_error: Option<String>,

    // Evidence from a machine that never joined, written by `scale` and `reconcile`.
    /// A few lines from its console. Its [`BootLog`](super::BootLog) has the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
    /// The state that the machine was in when that log was last written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_kept_in: Option<State>,

    // Where it stands in the scheduler, written by the agent.
    /// How far its host has come in joining or leaving the scheduler.
    pub membership: Membership,
    /// When a published report first showed its host open and healthy, in this boot.
    ///
    /// Until then the planner counts the node as on its way. If it stopped doing so any sooner, the
    /// machine would be counted nowhere for a moment, and another would be launched in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined_at: Option<Timestamp>,
    /// When the membership became `Leaving`. An alarm watches for nodes that take too long to go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaving_since: Option<Timestamp>,

    // Written by an operator's command.
    /// What an operator has asked for this node. It outlasts a stop and a start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
}

/// A failure of the cloud's own checks of a machine, such as EC2's status checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Impairment {
    /// When `reconcile` first saw it.
    pub since: Timestamp,
    /// Which check fails, as a sentence for operators.
    pub what: String,
}

/// What `scale` wants to become of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "intent", content = "intent_reason", rename_all = "snake_case")]
pub enum Intent {
    /// It should be open to jobs.
    Keep,
    /// End it once its jobs have finished and its host has left the scheduler. `scale` may take
    /// this back until the membership is `Leaving`.
    Release(Reason),
    /// End it now, even if it holds jobs.
    Evict(Reason),
}

impl Intent {
    /// The intent of a node that goes for a fault. Its jobs finish first, since it can be reached.
    pub(crate) const FAULTY: Self = Self::Release(Reason::Unhealthy);

    /// Why the node is to go, or `None` if it is to stay.
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Keep => None,
            Self::Release(reason) | Self::Evict(reason) => Some(reason),
        }
    }
}

/// Where a node stands in the scheduler. Only the agent writes it.
///
/// The variants are in the order of a node's life, and code compares them by that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    /// Its host has not joined yet.
    Absent,
    /// Its host has joined, and may be given jobs.
    Open,
    /// The agent is closing its host to new jobs, or has done so. It can still be reopened.
    Closed,
    /// The agent is removing its host.
    ///
    /// This is final, unless the scheduler itself refuses the removal. A removal can't be called
    /// back, and may take effect even though its reply was lost, so a node that was taken back
    /// would be counted as room while its host disappears.
    Leaving,
    /// It is proven that no job runs on its host or can start there, so the machine may be ended.
    Left,
}

/// What an operator has asked for one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Keep the node, whatever the planner would otherwise do with it.
    Protect,
    /// Release the node, and let its jobs finish first.
    Retire,
    /// Evict the node, without waiting for its jobs.
    ForceRetire,
}

/// A node's state, intent and membership in one word, for operators. It is derived from those by
/// [`Node::status`], and no decision about the node is made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The cloud is starting the machine.
    Launching,
    /// The machine runs, and its host has yet to join.
    Booting,
    /// Its host has joined, and the node is to stay.
    Ready,
    /// It has been released and is finishing its jobs. It can still be taken back.
    Draining,
    /// Its host is being removed, or it has been evicted. It can't be taken back.
    Leaving,
    /// The machine is being powered off.
    Stopping,
    /// The machine is powered off, and can be started again.
    Stopped,
    /// The machine will never run, and has yet to be deleted.
    Failed,
    /// The machine is being deleted.
    Terminating,
    /// The machine no longer exists.
    Gone,
}

display_as_stored!(Status, Membership);

impl Node {
    /// What operators are told of a cordoned node.
    pub const CORDONED: &str = "cordoned, so that only a job that suits its size starts there";

    /// The node of a machine that is seen for the first time. It is to be kept, and has not joined.
    pub fn new(machine: Machine, now: Timestamp) -> Self {
        Self {
            machine,
            state_since: now,
            size: Resources::default(),
            price_per_hour: None,
            first_boot: None,
            missing_since: None,
            notice: None,
            impairment: None,
            fault: None,
            boot_error: None,
            unallocated: false,
            intent: Intent::Keep,
            cordoned: false,
            intent_generation: 0,
            going_since: None,
            termination_ordered: false,
            end_error: None,
            console: None,
            log_kept_in: None,
            membership: Membership::Absent,
            joined_at: None,
            leaving_since: None,
            request: None,
        }
    }

    /// The machine's instance id.
    pub fn id(&self) -> &NodeId {
        &self.machine.id
    }

    /// Merges in a description from the cloud. One with an earlier boot or state than we know is
    /// out of date, so descriptions give the same result in whatever order they arrive.
    pub(crate) fn merge_machine(&mut self, seen: &Machine, now: Timestamp) {
        self.missing_since = None;
        let known = &self.machine;
        if (seen.boot, seen.state) < (known.boot, known.state) {
            return;
        }
        // A dying instance loses its name and address, which the agent needs to remove its host.
        let mut machine = seen.clone();
        machine.hostname = machine.hostname.or_else(|| known.hostname.clone());
        machine.address = machine.address.or(known.address);
        if machine.offer.subnet.as_str().is_empty() {
            machine.offer.subnet = known.offer.subnet.clone();
        }

        // A machine that has outlived its reservation is no longer free. Only while it runs does the
        // cloud show that.
        if seen.state != State::Running && known.offer.reservation.is_none() {
            (machine.offer.capacity_type, machine.offer.reservation) =
                (known.offer.capacity_type, None);
        }
        if machine.offer.capacity_type != known.offer.capacity_type {
            self.price_per_hour = None;
        }

        // A machine that was started again has to join again.
        if seen.boot > known.boot {
            *self = Self {
                size: std::mem::take(&mut self.size),
                price_per_hour: self.price_per_hour,
                first_boot: self.first_boot.or(Some(known.boot)),
                request: self.request,
                ..Self::new(machine, now)
            };
            return;
        }
        if seen.state > known.state {
            // Whatever the cloud refused to do has either been done, or is asked for afresh.
            (self.state_since, self.end_error) = (now, None);
        }
        self.machine = machine;
    }

    /// The reservation in which its machine has a place. It keeps that until it has stopped or gone.
    pub fn place_in(&self) -> Option<&ReservationId> {
        let has_left = matches!(self.machine.state, State::Stopped | State::Gone);
        self.machine.offer.reservation.as_ref().filter(|_| !has_left)
    }

    /// Records that a look-up by id, begun at `asked`, did not find the machine.
    ///
    /// A cloud may deny for minutes that a machine exists. So the node is gone only when look-ups
    /// [`CLOUD_LAG`] apart have found nothing, or a live machine's jobs could be given up for lost.
    pub(crate) fn record_missing(&mut self, asked: Timestamp) {
        if self.machine.state == State::Gone {
            return;
        }
        // A cloud without events confirms a deletion only by no longer listing the machine. One
        // miss since the deletion is then enough, unless the machine is so new that it may never
        // have been listed. So is one miss after the time that the cloud said it would take it back.
        let was_ordered = self.machine.state == State::Terminating
            && self.state_since <= asked
            && self.machine.boot.0 + CLOUD_LAG <= asked;
        let was_reclaimed = self.reclaimed_at().is_some_and(|at| at <= asked);
        let is_deleted = (was_ordered || was_reclaimed) && !self.machine.site.sends_events();
        // Otherwise the first miss only starts the timer.
        if is_deleted || *self.missing_since.get_or_insert(asked) + CLOUD_LAG <= asked {
            self.machine.state = State::Gone;
            self.machine.state_reason = Some("the cloud no longer knows it".to_owned());
            self.state_since = asked;
        }
    }

    /// Moves the state forward to what the cloud's answer to a call implies, for cases where its
    /// listings may not show it. The state never moves back.
    pub(crate) fn advance_state(&mut self, state: State, now: Timestamp) {
        if state > self.machine.state {
            (self.machine.state, self.state_since) = (state, now);
        }
    }

    /// Keeps the notice if it is more urgent than any that the node has.
    pub(crate) fn record_notice(&mut self, notice: Notice) {
        if self.notice.is_none_or(|known| known.kind < notice.kind) {
            self.notice = Some(notice);
        }
    }

    /// Sets the intent that the plan of this generation decided on. Runs of `scale` can overlap, so
    /// a slow one that is still carrying out an older plan changes nothing. Nor does a plan
    /// that was made just before an operator protected the node.
    pub(crate) fn set_intent(
        &mut self,
        intent: Intent,
        cordoned: bool,
        fault: Option<&str>,
        generation: u64,
        now: Timestamp,
    ) {
        if generation > self.intent_generation && (intent == Intent::Keep || !self.is_protected()) {
            // `drain_timeout` runs from here, so time spent as a surplus node doesn't count.
            let is_surplus = |intent: Intent| intent.reason().is_some_and(Reason::is_surplus);
            let since = self.going_since.filter(|_| is_surplus(intent) || !is_surplus(self.intent));
            self.going_since = intent.reason().map(|_| since.unwrap_or(now));
            (self.intent, self.cordoned) = (intent, cordoned);
            self.fault = fault.filter(|_| intent != Intent::Keep).map(str::to_owned);
            self.intent_generation = generation;
        }
    }

    /// What the scheduler or else the cloud finds wrong with it. `host` is its host in the report.
    pub(crate) fn present_fault<'a>(&'a self, host: Option<&'a Host>) -> Option<&'a str> {
        host.and_then(Host::fault).or(self.impairment.as_ref().map(|it| it.what.as_str()))
    }

    /// Takes in which of the cloud's checks the machine fails now, if any.
    pub(crate) fn record_impairment(&mut self, what: Option<&String>, now: Timestamp) {
        let since = self.impairment.as_ref().map_or(now, |it| it.since);
        self.impairment = what.map(|what| Impairment { since, what: what.clone() });
    }

    /// Whether the machine is stopped, and has not been started since this boot.
    pub(crate) fn is_stopped_in(&self, boot: Boot) -> bool {
        (self.machine.boot, self.machine.state) == (boot, State::Stopped)
    }

    /// When the machine was first started, which is what its age runs from.
    pub fn launched_at(&self) -> Timestamp {
        self.first_boot.unwrap_or(self.machine.boot).0
    }

    /// When the cloud takes the machine back, if it has warned that it will.
    pub(crate) fn reclaimed_at(&self) -> Option<Timestamp> {
        self.notice?.reclaimed_at(&self.machine.site)
    }

    /// Since when it has been told to go, for a reason that waiting jobs can't undo. Its pool's
    /// `drain_timeout` runs from then.
    pub fn draining_since(&self) -> Option<Timestamp> {
        let must_go = matches!(self.intent, Intent::Release(reason) if !reason.is_surplus());
        self.going_since.filter(|_| must_go && self.is_counted() && !self.is_protected())
    }

    /// Whether `scale` wants its host to take new jobs.
    pub fn should_be_open(&self) -> bool {
        self.intent == Intent::Keep && !self.cordoned
    }

    /// Whether an operator has asked for the node to be kept.
    pub fn is_protected(&self) -> bool {
        self.request == Some(Request::Protect)
    }

    /// What an hour of its machine costs, if that is known. `listing` is its own in its pool's
    /// catalogue, which has today's price.
    pub(crate) fn price(
        &self,
        catalogue: Option<&Catalogue>,
        listing: Option<&Listing>,
    ) -> Option<Dollars> {
        let offer = &self.machine.offer;
        let on_demand = || {
            let price = catalogue?.on_demand_prices.get(&offer.instance_type).copied();
            price.filter(|_| offer.capacity_type == CapacityType::OnDemand)
        };
        listing.and_then(|it| it.price_per_hour).or(self.price_per_hour).or_else(on_demand)
    }

    /// Whether its machine costs its hourly price now. A stopped one costs only its disk.
    pub fn is_billed(&self) -> bool {
        match self.machine.state {
            State::Pending | State::Running => true,
            State::Stopping | State::Failed | State::Terminating => {
                let has_hardware = !self.unallocated && !self.termination_ordered;
                self.machine.site.bills_until_gone() && has_hardware && self.missing_since.is_none()
            }
            State::Stopped | State::Gone => false,
        }
    }

    /// Whether its machine is alive, and its host has not left the scheduler.
    pub fn is_counted(&self) -> bool {
        self.machine.state.is_alive() && self.membership != Membership::Left
    }

    /// Whether it could still be kept: its machine is alive, and its host is not being removed.
    pub fn can_stay(&self) -> bool {
        self.machine.state.is_alive() && self.membership < Membership::Leaving
    }

    /// Sums the node up in one word. A machine that is no longer alive goes by its state alone.
    pub fn status(&self) -> Status {
        match self.machine.state {
            State::Stopping => Status::Stopping,
            State::Stopped => Status::Stopped,
            State::Failed => Status::Failed,
            State::Terminating => Status::Terminating,
            State::Gone => Status::Gone,
            _ if self.membership >= Membership::Leaving => Status::Leaving,
            _ if matches!(self.intent, Intent::Evict(_)) => Status::Leaving,
            _ if self.intent != Intent::Keep => Status::Draining,
            _ if self.joined_at.is_some() => Status::Ready,
            State::Pending => Status::Launching,
            State::Running => Status::Booting,
        }
    }

    /// Why the node has its status, as a phrase for operators.
    pub fn reason(&self) -> String {
        match (self.intent.reason(), &self.end_error, self.status()) {
            (_, Some(error), status) if status < Status::Terminating => {
                format!("the cloud would not end it: {error}")
            }
            _ if self.unallocated => "the cloud could not fill its launch".to_owned(),
            (Some(reason), ..) => match &self.fault {
                Some(fault) if self.intent == Intent::FAULTY => format!("it has a fault: {fault}"),
                Some(fault) => format!("{reason}, and it has a fault: {fault}"),
                None if self.intent == Intent::FAULTY => "it has a fault".to_owned(),
                None => reason.to_string(),
            },
            (.., Status::Launching) => "the cloud is starting it".to_owned(),
            (.., Status::Booting) => "waiting for it to join the scheduler".to_owned(),
            (.., Status::Ready) if self.is_protected() => "protected by an operator".to_owned(),
            (.., Status::Ready) if self.cordoned => Self::CORDONED.to_owned(),
            (.., Status::Ready) => "open to jobs".to_owned(),
            (.., Status::Leaving) => "it was too late to take it back".to_owned(),
            _ => match &self.machine.state_reason {
                Some(cause) => format!("ended outside headcount: {cause}"),
                None => "ended outside headcount".to_owned(),
            },
        }
    }

    /// What is known of a failed boot: the reason, then the boot log, or else the console, which
    /// repeats that log.
    pub(crate) fn boot_evidence(&self) -> String {
        let log = self.boot_error.iter().chain(&self.console).find(|log| !log.trim().is_empty());
        log.map_or_else(|| self.reason(), |log| format!("{}\n{}", self.reason(), log.trim_end()))
    }
}
