//! Checks that `status` shows a problem when something is stuck (promise 13), and that no pool keeps
//! idle machines (2).
//!
//! What is stuck is judged from the world alone. The caller passes in what `status` makes of the
//! table, since reading that takes a port.

use headcount_core::{
    config::IdleTimeout,
    model::State,
    ports::Kind,
    problems::Problem,
    units::{Duration, count},
};

use crate::{violation::Promise, world::World};

/// How long something may be stuck before `status` must say so.
const NOTICING_TIME: Duration = Duration::minutes(8);
/// How long a job may wait when it is only the caps that hold it back.
const LONGEST_QUEUE: Duration = Duration::minutes(35);
/// How long an idle machine may take to go, or a new one to join or be given up.
const LONGEST_STEP: Duration = Duration::minutes(16);

impl World {
    /// Checks what `status` shows now. It does nothing outside a calm.
    pub fn check_status(&mut self, problems: &[Problem]) {
        let now = self.now;
        let Some(calm) = &self.checker.calm else { return };
        if !calm.is_faulty
            && let Some(what) = self.find_idle_pool()
        {
            self.record_violation(Promise::NoLeak, what);
        }
        let stuck = self.find_stuck().filter(|_| problems.is_empty());
        let Some(calm) = &mut self.checker.calm else { return };
        calm.untold_since = stuck.as_ref().map(|_| calm.untold_since.unwrap_or(now));
        if let Some(stuck) = stuck
            && calm.untold_since.is_some_and(|since| since + NOTICING_TIME <= now)
        {
            self.record_violation(
                Promise::StatusTells,
                format!("{stuck}, and status shows nothing"),
            );
        }
    }

    fn find_stuck(&self) -> Option<String> {
        let calm = self.checker.calm.as_ref()?;
        if self.scale_is_off {
            return Some("scale doesn't run".to_owned());
        }
        // The change counter is only a hint, and the next change replaces it.
        if let Some(key) = self.damaged_items().iter().find(|key| key.kind != Kind::Stamp) {
            return Some(format!("the {} item {} is damaged", key.kind, key.id));
        }
        if let Some((id, since)) = calm.first_in_line
            && since + LONGEST_QUEUE <= self.now
        {
            return Some(format!("job {id} doesn't start"));
        }
        let mut hosts = self.head.hosts.iter().filter(|(_, host)| host.boot.is_some());
        if let Some((id, _)) = hosts.find(|(id, host)| {
            let history = host.boot.and_then(|it| self.checker.histories.get(&((*id).clone(), it)));
            !host.healthy
                && self.state_of(id) == State::Running
                && history.is_some_and(|it| it.joined)
        }) {
            return Some(format!("{id} is unreachable"));
        }
        self.find_idle_pool()
    }

    /// Finds a pool that pays for more long-idle machines than its floors call for.
    fn find_idle_pool(&self) -> Option<String> {
        self.config.pools.iter().find_map(|(id, pool)| {
            let IdleTimeout::Fixed(limit) = pool.idle_timeout else { return None };
            let idle = self.guests.iter().filter(|(node, os)| {
                let history = self.checker.histories.get(&((*node).clone(), os.boot));
                let worked_at = history.and_then(|it| it.worked_at);
                os.pool == *id
                    && self.state_of(node) == State::Running
                    && worked_at.is_some_and(|at| limit.end(at) + LONGEST_STEP <= self.now)
            });
            let idle = count(idle.count());
            // A schedule may only just have ended, and a rolling change may keep a fifth more.
            let floor = pool.floor_at(self.now).max(pool.floor_at(self.now - LONGEST_STEP));
            let most = floor + floor.div_ceil(5);
            (idle > most).then(|| format!("pool {id} has {idle} idle machines"))
        })
    }
}
