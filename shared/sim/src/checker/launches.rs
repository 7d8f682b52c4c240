//! What may be launched, and that it is accounted for: promises 2, 5 and 8.

use headcount_core::{
    config::Config,
    model::{Intent, Launch, Membership, Source, State},
    ports::Kind,
    units::{Amount, Dollars, Duration, NodeId, PoolId, count},
};

use super::Promise;
use crate::{World, head::Work, region::Instance};

/// How long a launch can trail its reason: a stale view, a slow plan, then a replay.
const TRAIL: Duration = Duration::minutes(9);

impl World {
    /// The cluster files that a call landing now could have been planned from.
    pub(super) fn configs(&self) -> impl Iterator<Item = &Config> {
        let recent = self.checker.superseded.iter().filter(|(until, _)| self.now <= *until + TRAIL);
        recent.map(|(_, config)| config).chain([&self.config])
    }

    pub(crate) fn note_work(&mut self, copies: u32, work: &Work) {
        // Where machines differ, the scheduler may give one job the machine that was bought for
        // another. Memory may prove to be too little, and a shape that won't start gets trials.
        let mut pools = self.configs().flat_map(|config| config.pools.values());
        let differ = self.configs().any(|config| config.pools.len() > 1)
            || pools.any(|it| {
                it.machines().instance_types().len() > 1
                    || it.spare_nodes > 0
                    || !it.schedules.is_empty()
            });
        drop(pools);
        let wants_memory = work.shape.each.memory_mib > Amount::ZERO;
        let tries = 1 + u32::from(differ) + u32::from(wants_memory) + u32::from(work.stuck) * 4;
        self.checker.may_want += copies * work.shape.ranks * tries;
        self.checker.wanted_at = self.now;
    }

    pub(super) fn watch_demand(&mut self) {
        let pools = || self.config.pools.values();
        let has_floor =
            pools().any(|it| it.min_nodes_at(self.now) + it.spare_nodes_at(self.now) > 0);
        // A job on a node that is about to be lost may be given a new one early.
        if has_floor || self.head.floor.is_some() || !self.head.jobs.is_empty() {
            self.checker.wanted_at = self.now;
        }
    }

    pub(crate) fn check_restart(&mut self, id: &NodeId) {
        if self.instances().all(|instance| instance.id != *id)
            && self.state_of(id) == State::Stopped
        {
            self.flag(Promise::OnlyOursIsTouched, format!("{id} was started"));
        }
    }

    /// A launch has just brought so many machines to life.
    pub(crate) fn check_launch(&mut self, launch: &Launch, machines: usize) {
        if machines == 0 {
            return;
        }
        let so_far = self.checker.launched.entry(launch.id.clone()).or_default();
        *so_far += machines;
        if *so_far > launch.count() as usize && matches!(launch.source, Source::New { .. }) {
            self.flag(Promise::CapsHold, format!("{} launched twice", launch.id));
        }
        if !self.configs().any(|config| self.is_within_caps(config, &launch.pool)) {
            self.flag(Promise::CapsHold, format!("{} went over a cap", launch.id));
        }
        self.watch_machines();
        self.check_need(&launch.pool, machines);
    }

    fn has_left(&self, instance: &Instance) -> bool {
        let node =
            self.node(&instance.id).filter(|node| node.machine.boot == instance.phase().boot);
        node.is_some_and(|node| node.membership == Membership::Left)
    }

    fn is_within_caps(&self, config: &Config, pool: &PoolId) -> bool {
        let Some(settings) = config.pools.get(pool) else { return false };
        let scopes = [
            (None, config.max_nodes, config.max_cost_per_hour),
            (Some(pool.as_str()), Some(settings.max_nodes), settings.max_cost_per_hour),
        ];
        scopes.into_iter().all(|(pool, most_nodes, most_dollars)| {
            let covered =
                || self.alive().filter(|it| pool.is_none() || it.tag("headcount-pool") == pool);
            let price = |it: &Instance| {
                let own = it
                    .tag("headcount-pool")
                    .and_then(|id| config.pools.get(&id.into())?.price_per_hour.as_ref());
                let own = own.and_then(|prices| prices.of(&it.machine.name.into()));
                own.unwrap_or(it.machine.price(it.capacity_type, it.subnet.zone))
            };
            most_nodes
                .is_none_or(|most| count(covered().filter(|it| !self.has_left(it)).count()) <= most)
                && most_dollars.is_none_or(|most| covered().map(price).sum::<Dollars>() <= most)
        })
    }

    fn check_need(&mut self, pool: &PoolId, machines: usize) {
        if self.checker.wanted_at + TRAIL < self.now {
            self.flag(Promise::NoRunaway, "a launch came long after the last job".to_owned());
        }

        let is_kept = |it: &&Instance| {
            let node = self.node(&it.id).filter(|node| node.machine.boot == it.phase().boot);
            let dossier = self.checker.dossiers.get(&(it.id.clone(), it.phase().boot));
            node.is_none_or(|node| {
                node.intent == Intent::Keep && node.can_stay() && node.boot_error.is_none()
            }) && dossier.is_none_or(|it| !it.troubled)
        };
        let (kept, most) = (count(self.alive().filter(is_kept).count()), self.checker.may_want);
        if kept > most {
            self.flag(
                Promise::NoRunaway,
                format!("{kept} sound machines for work that needs at most {most}"),
            );
        }

        // A full pool, once more before the first failures are known, and then a trial now and then.
        let caps = self.configs().filter_map(|config| Some(config.pools.get(pool)?.max_nodes));
        let cap = u64::from(caps.max().unwrap_or(0));
        let (since, fruitless) =
            self.checker.fruitless.entry(pool.clone()).or_insert((self.now, 0));
        *fruitless += machines;
        let trials =
            7 + Duration::between(*since, self.now).as_millis() / Duration::minutes(30).as_millis();
        if *fruitless as u64 > cap * 3 + trials * 2 {
            let what = format!("pool {pool} has had {fruitless} machines since one last joined");
            self.flag(Promise::NoRunaway, what);
        }
    }

    pub(super) fn check_accounts(&mut self) {
        let is_known = |it: &Instance| {
            let launch = it.tag("headcount-launch").unwrap_or_default();
            self.stored(Kind::Node, it.id.as_str())
                .or_else(|| self.stored(Kind::Launch, launch))
                .is_some()
        };
        let mut left = self.instances().filter(|it| it.state() < State::Terminating);
        let leak = left.find(|it| self.checker.torn_down || !is_known(it)).map(|it| it.id.clone());
        drop(left);
        if let Some(id) = leak {
            self.flag(Promise::NoLeak, format!("{id} is billed, and nothing accounts for it"));
        }
    }
}
