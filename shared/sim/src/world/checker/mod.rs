//! Checks headcount's promises against what really happens. The rest of the world calls it as
//! things occur, and it keeps the first violation for the [`Sim`](crate::Sim) to return.
//!
//! It sees the machines, the jobs, the table and each call as it takes effect, but nothing of how a
//! component decided. So it does not share the planner's mistakes.
//!
//! A `check_` method tests a promise. A `note_` method records something that changes what is
//! allowed, such as an operator's order.

mod cost;
mod launches;
mod progress;
mod removals;
mod status;
mod steady_state;

use headcount_core::{
    config::Config,
    model::{Boot, Fleet, Request},
    ports::{Key, Kind},
    units::{NodeId, count},
};
use jiff::Timestamp;

use super::{World, checker_state::BootHistory};
use crate::violation::{Promise, Violation};

impl World {
    /// Returns the first violation so far, if there has been one.
    pub(crate) fn check_promises(&self) -> Result<(), Violation> {
        self.checker.violation.clone().map_or(Ok(()), Err)
    }

    /// Describes a broken promise, together with the events that led up to it.
    pub(crate) fn violation(&self, promise: Promise, what: String) -> Violation {
        Violation { promise, what, timeline: self.timeline() }
    }

    fn record_violation(&mut self, promise: Promise, what: String) {
        if self.checker.violation.is_none() {
            self.checker.violation = Some(self.violation(promise, what));
        }
    }

    /// Returns what is remembered of a machine's current boot.
    fn history(&mut self, id: &NodeId) -> &mut BootHistory {
        let boot = self.guests.get(id).map_or(Boot(Timestamp::MIN), |os| os.boot);
        self.checker.histories.entry((id.clone(), boot)).or_default()
    }

    /// Runs the checks that depend on time passing rather than on a call.
    pub(crate) fn check_tick(&mut self) {
        self.update_histories();
        self.update_last_demand();
        self.check_accounts();
        self.update_spending();
        self.check_cost();
        self.check_progress();
    }

    /// Makes a newly applied cluster file the current one.
    pub(crate) fn apply_config(&mut self, config: Config) {
        self.log("operator: apply".to_owned());
        let old = std::mem::replace(&mut self.config, config);
        self.note_change(&old);
        self.checker.superseded.push((self.now, old));
        // An apply lets a failing pool try again at once.
        self.checker.launched_since_join.clear();
        self.update_last_demand();
        let floors = self.config.pools.values().map(|pool| {
            let scheduled = pool.schedules.iter().flat_map(|it| [it.min_nodes, it.spare_nodes]);
            pool.min_nodes + pool.spare_nodes + scheduled.flatten().sum::<u32>()
        });
        // The new floors may need machines. So may each machine that runs now, since the new file
        // can make it out of date and it then stays until its turn to be replaced.
        self.checker.justified_machines += floors.sum::<u32>() + count(self.alive().count());
    }

    /// Records that the operator has stopped or started the fleet.
    pub(crate) fn note_fleet(&mut self, fleet: Fleet) {
        self.checker.fleet = fleet;
        self.update_histories();
    }

    /// Records an operator's request about a node. Only a forced retirement may kill its jobs.
    pub(crate) fn note_request(&mut self, id: &NodeId, request: Option<Request>) {
        match request {
            Some(Request::Retire | Request::ForceRetire) => self.checker.retired.insert(id.clone()),
            Some(Request::Protect) => self.checker.protected.insert(id.clone()),
            None => self.checker.protected.remove(id),
        };
        let history = self.history(id);
        history.may_kill_jobs |= request == Some(Request::ForceRetire);
        history.may_be_replaced = true;
    }

    /// Records that an item is gone, or can't be read. Until the cloud has been listed again, a
    /// machine that only it accounted for is not counted, and may be bought again.
    pub(super) fn note_lost_item(&mut self, key: &Key) {
        if key.kind == Kind::Node {
            let id = NodeId::from(key.id.as_str());
            self.checker.protected.remove(&id);
            self.checker.forgotten.insert(id);
        }
        if matches!(key.kind, Kind::Node | Kind::Launch | Kind::Plan) {
            self.checker.lost_count_at = self.now;
            self.checker.justified_machines *= 2;
            self.checker.launched_since_join.clear();
        }
    }

    /// Records that a machine may be replaced while it still runs: the cloud has given notice that
    /// it will take it, or its item can't be read.
    pub(super) fn note_replaceable(&mut self) {
        self.checker.justified_machines += 1;
    }

    /// Records that the stack is being deleted.
    pub(crate) fn note_teardown_started(&mut self) {
        self.log("operator: delete the stack".to_owned());
        self.checker.tearing_down = true;
    }

    /// Records that `teardown` has reported success.
    pub(crate) fn note_teardown_done(&mut self) {
        self.log("teardown: done".to_owned());
        self.checker.torn_down = true;
    }
}
