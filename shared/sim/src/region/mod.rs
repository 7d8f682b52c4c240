//! One EC2 region as a state machine with no clock of its own. The simulation and the local cloud's
//! endpoint are both faces of it.

pub mod catalogue;
mod faults;
mod fleet;
mod limits;

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use headcount_core::{
    config::CapacityType,
    model::{Boot, End, State},
    units::{Duration, NodeId},
};
use jiff::{SignedDuration, Timestamp};

use self::catalogue::{MachineType, Subnet};
pub use self::{
    faults::Faults,
    fleet::{Fleet, FleetReply, Place},
    limits::Action,
};

pub type Tags = BTreeMap<String, String>;

/// An error as EC2 gives it: a code, and a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Refused(pub &'static str, pub String);

#[derive(Debug)]
pub struct Instance {
    pub id: NodeId,
    pub machine: &'static MachineType,
    pub capacity_type: CapacityType,
    pub subnet: &'static Subnet,
    pub address: Ipv4Addr,
    pub image: String,
    pub user_data: Arc<str>,
    pub tags: Tags,
    /// Against termination.
    pub protected: bool,
    pub console: String,
    /// Oldest first, and never empty.
    past: Vec<Phase>,
    next: Option<Phase>,
}

#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub since: Timestamp,
    pub boot: Boot,
    pub state: State,
    pub reason: Option<&'static str>,
}

impl Instance {
    pub fn phase(&self) -> Phase {
        self.past[self.past.len() - 1]
    }

    pub fn state(&self) -> State {
        self.phase().state
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    pub(crate) fn is_on_aws(&self) -> bool {
        self.subnet.id.starts_with("subnet-")
    }

    pub fn hostname(&self) -> String {
        format!("ip-{}", self.address).replace('.', "-")
    }
}

#[derive(Debug, Default)]
pub struct Region {
    pub faults: Faults,
    pub instances: BTreeMap<NodeId, Instance>,
    /// Every change of state that nobody has taken yet.
    pub changes: Vec<(NodeId, State)>,
    /// How many instances there have ever been.
    pub launched: u64,
    fleets: BTreeMap<String, (Fleet, FleetReply)>,
    buckets: limits::Buckets,
}

fn span(seconds: f64) -> Duration {
    let millis = SignedDuration::try_from_secs_f64(seconds).unwrap_or_default().as_millis();
    Duration::millis(millis.try_into().unwrap_or(0))
}

/// `LaunchTime` has whole seconds.
fn stamp(now: Timestamp) -> Boot {
    Boot(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

impl Region {
    /// Lets time pass.
    pub fn advance(&mut self, now: Timestamp) {
        let forgotten =
            now - span(self.faults.linger_seconds.max(self.faults.describe_lag_seconds));
        self.instances.retain(|id, instance| {
            if let Some(phase) = instance.next.take_if(|phase| phase.since <= now) {
                instance.past.push(phase);
                self.changes.push((id.clone(), phase.state));
            }
            instance.state() != State::Gone || instance.phase().since > forgotten
        });
    }

    /// The instances as a listing shows them, `lag_share` of the longest lag behind the truth.
    pub fn describe(
        &self,
        now: Timestamp,
        lag_share: f64,
    ) -> impl Iterator<Item = (&Instance, Phase)> {
        let then = now - span(self.faults.describe_lag_seconds * lag_share);
        self.instances.values().filter_map(move |instance| {
            Some((instance, *instance.past.iter().rfind(|phase| phase.since <= then)?))
        })
    }

    /// All of them or none, except that protection spares only its own zone.
    pub fn end(&mut self, how: End, ids: &[NodeId], now: Timestamp) -> Result<(), Refused> {
        self.throttle(
            if how == End::Stop { Action::Stop } else { Action::Terminate },
            ids.len(),
            now,
        )?;
        let mut spared = None;
        for instance in self.named(ids, now)? {
            let (id, state) = (&instance.id, instance.state());
            let wrong_state = || Refused("IncorrectInstanceState", format!("{id} is {state}"));
            match how {
                End::Stop if instance.capacity_type == CapacityType::Spot => {
                    return Err(Refused(
                        "UnsupportedOperation",
                        format!("{id} is a spot instance"),
                    ));
                }
                End::Stop if state == State::Pending || state > State::Stopped => {
                    return Err(wrong_state());
                }
                End::Terminate
                    if state == State::Stopping && self.faults.refuse_terminate_while_stopping =>
                {
                    return Err(wrong_state());
                }
                End::Terminate if instance.protected => {
                    spared.get_or_insert(vec![]).push(instance.subnet.zone);
                }
                _ => {}
            }
        }
        for id in ids {
            if spared.as_ref().is_none_or(|zones| !zones.contains(&self.instances[id].subnet.zone))
            {
                self.power_off(
                    id,
                    how,
                    "Client.UserInitiatedShutdown: User initiated shutdown",
                    now,
                );
            }
        }
        let message = "an instance's 'disableApiTermination' attribute is set";
        spared.map_or(Ok(()), |_| Err(Refused("OperationNotPermitted", message.to_owned())))
    }

    /// What the spot market, a failing host or an accepted call does to an instance.
    pub fn power_off(&mut self, id: &NodeId, how: End, reason: &'static str, now: Timestamp) {
        let (first, then) = match how {
            End::Stop => (State::Stopping, State::Stopped),
            End::Terminate => (State::Terminating, State::Gone),
        };
        let Some(instance) = self.instances.get(id).filter(|it| it.state() < first) else { return };
        let phase = Phase { since: now, state: first, reason: Some(reason), ..instance.phase() };
        let since = now + span(self.faults.terminate_seconds);
        self.enter(id, phase, Phase { since, state: then, ..phase });
    }

    pub fn start(&mut self, ids: &[NodeId], now: Timestamp) -> Result<(), Refused> {
        self.throttle(Action::Start, ids.len(), now)?;
        let mut starts = vec![];
        for instance in self.named(ids, now)?.into_iter().filter(|it| !it.state().is_alive()) {
            let (id, state) = (&instance.id, instance.state());
            if state != State::Stopped {
                return Err(Refused("IncorrectInstanceState", format!("{id} is {state}")));
            }
            let place = Place { machine: instance.machine, subnet: instance.subnet };
            let sold_out = self.sold_out(place, instance.capacity_type);
            match sold_out {
                Some(refusal) if !self.faults.starts_fail_late => return Err(refusal),
                _ => starts.push((id.clone(), instance.phase().boot, sold_out.is_some())),
            }
        }
        for (id, last, fails) in starts {
            let boot = stamp(now).max(Boot(last.0 + Duration::seconds(1)));
            let failure =
                (State::Stopped, "Server.InsufficientInstanceCapacity: Insufficient capacity");
            self.boot(&id, boot, fails.then_some(failure), now);
        }
        Ok(())
    }

    fn boot(
        &mut self,
        id: &NodeId,
        boot: Boot,
        failure: Option<(State, &'static str)>,
        now: Timestamp,
    ) {
        let (state, reason) =
            failure.map_or((State::Running, None), |(state, why)| (state, Some(why)));
        let next = Phase { since: now + span(self.faults.boot_seconds), boot, state, reason };
        self.enter(id, Phase { since: now, boot, state: State::Pending, reason: None }, next);
    }

    fn enter(&mut self, id: &NodeId, phase: Phase, next: Phase) {
        if let Some(instance) = self.instances.get_mut(id) {
            instance.past.push(phase);
            instance.next = Some(next);
            self.changes.push((id.clone(), phase.state));
        }
    }

    /// An instance that listings don't show yet is unknown to other calls too.
    fn named(&self, ids: &[NodeId], now: Timestamp) -> Result<Vec<&Instance>, Refused> {
        if !(1..=1000).contains(&ids.len()) {
            return Err(Refused(
                "InvalidParameterValue",
                "give from 1 to 1000 instance ids".into(),
            ));
        }
        let born_by = now - span(self.faults.describe_lag_seconds);
        let known = |id| self.instances.get(id).filter(|it| it.past[0].since <= born_by);
        let unknown = |id| {
            Refused("InvalidInstanceID.NotFound", format!("The instance ID '{id}' does not exist"))
        };
        ids.iter().map(|id| known(id).ok_or_else(|| unknown(id))).collect()
    }
}
