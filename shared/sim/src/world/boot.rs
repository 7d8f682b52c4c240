//! The boot of a machine. This takes each change in an instance's state, and moves the software on
//! it from power-on to a running daemon, a failure or power-off.

use headcount_core::{
    handlers::{Hint, News},
    model::State,
    units::{Amount, Duration, NodeId, PoolId},
};
use jiff::Timestamp;

use super::World;
use crate::node_os::{BootOutcome, BootStage, NodeOs, usable_memory};

impl World {
    /// Updates the software on an instance that has just entered `state`.
    pub(super) fn follow_instance(&mut self, id: &NodeId, state: State) {
        if state == State::Pending {
            if let Some(instance) = self.region.instances.get_mut(id) {
                instance.protected |= self.protects_new_instances;
            }
            let os = self.new_node_os(id);
            self.guests.extend(os.map(|os| (id.clone(), os)));
            return;
        }
        let slow = self.chance(self.rates.slow_boots);
        let delay = self.random_delay(0..=if slow { 1200 } else { 0 });
        if let Some(os) = self.guests.get_mut(id) {
            // A fault that hid the instance from listings ends when its state changes.
            os.hidden_until = Timestamp::MIN;
            os.stage = match state {
                State::Running => BootStage::BootingUntil(self.now + self.boot_time + delay),
                _ => BootStage::Off,
            };
        }
    }

    /// Decides how a new boot will end and what its host will offer. Returns `None` for an instance
    /// that is in no pool, such as another cluster's.
    fn new_node_os(&mut self, id: &NodeId) -> Option<NodeOs> {
        let is_bad_boot = self.chance(self.rates.bad_boots);
        let instance = self.region.instances.get(id)?;
        let outcome =
            if self.broken_images.contains(&instance.image) || is_bad_boot && self.rng.bool() {
                BootOutcome::Fails
            } else if is_bad_boot {
                BootOutcome::StaysSilent
            } else {
                BootOutcome::Joins
            };
        let pool = PoolId::from(instance.tag("headcount-pool")?);
        let settings = self.config.pools.get(&pool);
        let mut size =
            instance.machine.size(settings.and_then(|pool| pool.aws.as_ref()?.threads_per_core));
        size.memory_mib = usable_memory(size.memory_mib);
        if self.loses_a_cpu {
            size.cpus = size.cpus.minus(Amount::whole(1));
        }
        size.extend(settings.iter().flat_map(|pool| pool.resources.iter()));
        let (hung_until, hidden_until) = (Timestamp::MIN, Timestamp::MIN);
        let (boot, stage) = (instance.phase().boot, BootStage::PoweringOn);
        Some(NodeOs { fate: outcome, size, hung_until, hidden_until, pool, boot, stage })
    }

    /// Ends the boots whose time has come. A daemon that can't register yet keeps trying.
    pub(super) fn finish_boots(&mut self) {
        let now = self.now;
        let is_due = |os: &NodeOs| matches!(os.stage, BootStage::BootingUntil(end) if end <= now);
        let due = self.guests.iter().filter(|(_, os)| is_due(os));
        for (id, outcome) in due.map(|(id, os)| (id.clone(), os.fate)).collect::<Vec<_>>() {
            let stage = match outcome {
                BootOutcome::Joins if self.register(&id) => BootStage::Up,
                BootOutcome::Joins => BootStage::BootingUntil(now + Duration::seconds(1)),
                BootOutcome::StaysSilent => BootStage::Down,
                BootOutcome::Fails => {
                    let log = "mounting /home failed with status 32".to_owned();
                    self.send(Hint {
                        node: id.clone(),
                        news: Some(News::BootFailed { at: now, log }),
                    });
                    BootStage::Down
                }
            };
            self.guests.entry(id).and_modify(|os| os.stage = stage);
        }
    }

    /// Makes a running machine's daemon start this long from now, instead of when it was due.
    pub fn delay_boot(&mut self, id: &NodeId, time: Duration) {
        let stage = BootStage::BootingUntil(self.now + time);
        self.guests.entry(id.clone()).and_modify(|os| os.stage = stage);
    }

    /// Takes a running daemon down and starts it again `after` a while, as systemd does when it
    /// fails. It then tries to register again, even if its host has been removed.
    pub fn restart_daemon(&mut self, id: &NodeId, after: Duration) {
        self.log(format!("node: the daemon on {id} restarts"));
        if let Some(os) = self.guests.get_mut(id).filter(|os| os.stage == BootStage::Up) {
            os.stage = BootStage::BootingUntil(self.now + after);
        }
    }
}
