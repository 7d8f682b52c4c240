use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Boot, Machine, Reason, State};
use crate::{
    timing::CLOUD_LAG,
    units::{Dollars, NodeId, Resources, display_as_stored},
};

/// One instance. Each group of fields has one writer, and all but the first belong to one boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    // `track` and `reconcile`.
    #[serde(flatten)]
    pub machine: Machine,
    pub state_since: Timestamp,
    /// From the catalogue, and kept here because the type may leave it.
    #[serde(default)]
    pub size: Resources,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<Dollars>,
    /// When a look-up by id first found nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<Notice>,
    /// The last lines of a boot script that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_error: Option<String>,

    /// The cloud listed it, and then found no machine for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unallocated: bool,

    // `scale`.
    #[serde(flatten)]
    pub intent: Intent,
    pub intent_generation: u64,
    /// The end of the console output of a machine that never joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
    /// Why the cloud would not stop or terminate it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_error: Option<String>,

    // The agent.
    pub membership: Membership,
    /// When a published report first showed it open and healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaving_since: Option<Timestamp>,

    // An operator. This one outlasts a boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "intent", content = "intent_reason", rename_all = "snake_case")]
pub enum Intent {
    Keep,
    /// End it once the scheduler has let go.
    Release(Reason),
    /// End it now, whatever it holds.
    Evict(Reason),
}

impl Intent {
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Keep => None,
            Self::Release(reason) | Self::Evict(reason) => Some(reason),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    Absent,
    Open,
    Closed,
    /// Final: from here it only goes to `Left`.
    Leaving,
    /// No job runs there or can start there.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Protect,
    Retire,
    ForceRetire,
}

/// The cloud's warning that it will take a machine away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    /// When a replacement is needed.
    pub due: Timestamp,
}

/// From the least urgent to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Maintenance,
    Rebalance,
    Interruption,
}

/// A node's state, intent and membership in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Launching,
    Booting,
    Ready,
    Draining,
    Leaving,
    Stopping,
    Stopped,
    Failed,
    Terminating,
    Gone,
}

display_as_stored!(Status, Membership);

impl Node {
    pub fn new(machine: Machine, now: Timestamp) -> Self {
        Self {
            machine,
            state_since: now,
            size: Resources::default(),
            price_per_hour: None,
            missing_since: None,
            notice: None,
            boot_error: None,
            unallocated: false,
            intent: Intent::Keep,
            intent_generation: 0,
            console: None,
            end_error: None,
            membership: Membership::Absent,
            joined_at: None,
            leaving_since: None,
            request: None,
        }
    }

    pub fn id(&self) -> &NodeId {
        &self.machine.id
    }

    /// Takes in what the cloud said. Sightings only move forward, so their order doesn't matter.
    pub(crate) fn see(&mut self, seen: &Machine, now: Timestamp) {
        self.missing_since = None;
        let known = &self.machine;
        if (seen.boot, seen.state) < (known.boot, known.state) {
            return;
        }
        // A dying instance loses its name and address, which the agent still needs.
        let mut machine = seen.clone();
        machine.hostname = machine.hostname.or_else(|| known.hostname.clone());
        machine.address = machine.address.or(known.address);
        if machine.offer.subnet.as_str().is_empty() {
            machine.offer.subnet = known.offer.subnet.clone();
        }

        if seen.boot > known.boot {
            *self = Self {
                size: std::mem::take(&mut self.size),
                price_per_hour: self.price_per_hour,
                request: self.request,
                ..Self::new(machine, now)
            };
            return;
        }
        if seen.state > known.state {
            self.state_since = now;
        }
        self.machine = machine;
    }

    /// Takes in a look-up by id, begun at `asked`, that did not find it.
    pub(crate) fn miss(&mut self, asked: Timestamp) {
        if self.machine.state == State::Gone {
            return;
        }
        // Vanishing is how the clouds without events confirm a deletion, unless it is too new to list.
        let is_deleted = self.machine.state == State::Terminating
            && !self.machine.site.sends_events()
            && self.machine.boot.0 + CLOUD_LAG <= asked;
        if is_deleted || *self.missing_since.get_or_insert(asked) + CLOUD_LAG <= asked {
            self.machine.state = State::Gone;
            self.machine.state_reason = Some("the cloud no longer knows it".to_owned());
            self.state_since = asked;
        }
    }

    /// Takes in what the cloud said in answer to a call, where its listings may not say it.
    pub(crate) fn reach(&mut self, state: State, now: Timestamp) {
        if state > self.machine.state {
            (self.machine.state, self.state_since) = (state, now);
        }
    }

    pub(crate) fn warn(&mut self, notice: Notice) {
        if self.notice.is_none_or(|known| known.kind < notice.kind) {
            self.notice = Some(notice);
        }
    }

    /// A slow executor of an older plan changes nothing.
    pub(crate) fn intend(&mut self, intent: Intent, generation: u64) {
        if generation > self.intent_generation {
            self.intent = intent;
            self.intent_generation = generation;
        }
    }

    pub(crate) fn is_stopped_in(&self, boot: Boot) -> bool {
        (self.machine.boot, self.machine.state) == (boot, State::Stopped)
    }

    pub fn is_protected(&self) -> bool {
        self.request == Some(Request::Protect)
    }

    /// Whether it takes a place under `max_nodes`.
    pub fn is_counted(&self) -> bool {
        self.machine.state.is_alive() && self.membership != Membership::Left
    }

    /// Whether it is alive and not past the point where it can be kept.
    pub fn can_stay(&self) -> bool {
        self.machine.state.is_alive() && self.membership < Membership::Leaving
    }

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

    /// Why it has its status, for people.
    pub fn reason(&self) -> String {
        match (self.intent.reason(), &self.end_error, self.status()) {
            (_, Some(error), status) if status < Status::Terminating => {
                format!("the cloud would not end it: {error}")
            }
            _ if self.unallocated => "the cloud had no machine for it".to_owned(),
            (Some(reason), ..) => reason.to_string(),
            (.., Status::Launching) => "the cloud is starting it".to_owned(),
            (.., Status::Booting) => "waiting for it to join the scheduler".to_owned(),
            (.., Status::Ready) if self.is_protected() => "protected by an operator".to_owned(),
            (.., Status::Ready) => "open to jobs".to_owned(),
            (.., Status::Leaving) => "it was too late to take it back".to_owned(),
            _ => match &self.machine.state_reason {
                Some(cause) => format!("ended outside headcount: {cause}"),
                None => "ended outside headcount".to_owned(),
            },
        }
    }

    /// What is known of a failed boot.
    pub(crate) fn boot_evidence(&self) -> String {
        let logs = [&self.boot_error, &self.console].into_iter().flatten();
        logs.fold(self.reason(), |text, log| format!("{text}\n{}", log.trim_end()))
    }
}
