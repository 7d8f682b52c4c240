//! Packs requests into slots, first fit, and buys new machines when the slots run out.
//!
//! It takes the [`Supply`], then one request after another, and ends as a [`Layout`].

mod multi_node;
mod sharing;

use jiff::Timestamp;

use self::sharing::Alternative;
use super::{
    caps::Caps,
    make_room::{Blocked, RoomMaker},
    market::{Market, Purchase, Unmet, Wanted},
    request::{Request, Sharing},
    slots::{Slot, Slots, Tier, Usage},
    supply::Supply,
};
use crate::{
    model::{Demand, Need, Shape, Shortfall, Wait, Waiting},
    plan::{
        commit_limits::MAX_RESTARTS,
        feedback::{BootRecords, Feedback, Room},
        input::{Context, NodeView},
    },
    units::{Dollars, PoolId, Resources},
};

/// The slots, the caps and the purchases, while demand is being placed on them.
#[derive(Clone)]
pub(in crate::plan) struct Packer<'a> {
    cx: &'a Context<'a>,
    slots: Slots<'a>,
    market: Market<'a>,
    /// What the caps still allow, after the purchases and starts so far.
    caps: Caps<'a>,
    room: RoomMaker<'a>,
    /// The machines that refused jobs will ask for again, and how many of each.
    retries: Vec<(Wanted<'a>, u32)>,
    /// Whether the room for one such retry is kept from later jobs too, and not only from spares.
    holds_a_retry: bool,
    /// The pools in which this plan starts stopped nodes.
    restarting: Vec<&'a PoolId>,
    /// Whether any node is cordoned.
    has_cordons: bool,
    waiting: Vec<Waiting>,
}

/// Where all the demand went.
pub(in crate::plan) struct Layout<'a> {
    slots: Slots<'a>,
    caps: Caps<'a>,
    /// The new machines to launch.
    pub(super) purchases: Vec<Purchase<'a>>,
    /// Why each piece of demand is not yet running, for `status` and `why`.
    pub(in crate::plan) waiting: Vec<Waiting>,
}

/// Where the jobs of one request went.
#[derive(Default)]
pub(super) struct Placed<'a> {
    /// How many fit wholly on hosts that are open now.
    live: u32,
    /// How many need a machine that has yet to come up.
    coming: u32,
    /// The room that they have on open hosts.
    pub(super) room: Room<'a>,
    /// Set if some of the jobs got no machine.
    pub(super) unmet: Option<Unmet<'a>>,
}

impl<'a> Placed<'a> {
    /// Counts so many jobs that fit on open hosts, of which `slot` is one.
    fn add_live(&mut self, jobs: u32, slot: &Slot<'a>) {
        self.live += jobs;
        self.room.fits = true;
        self.room.node = self.room.node.or(slot.node());
    }
}

impl<'a> Layout<'a> {
    /// The slots that a job or a floor counts on.
    pub(super) fn claimed_slots(&self) -> impl Iterator<Item = &Slot<'a>> {
        self.slots.iter().filter(|slot| slot.usage == Usage::Claimed)
    }

    /// The nodes that a job or a floor counts on.
    pub(in crate::plan) fn claimed_nodes(&self) -> impl Iterator<Item = &'a NodeView<'a>> {
        self.claimed_slots().filter_map(Slot::node)
    }

    /// The nodes that have no job or floor to be open for now.
    pub(in crate::plan) fn nodes_not_needed_open(&self) -> impl Iterator<Item = &'a NodeView<'a>> {
        let may_close = |slot: &&Slot<'_>| slot.usage != Usage::Claimed || slot.awaits_others;
        self.slots.iter().filter(may_close).filter_map(Slot::node)
    }

    /// Whether the caps allow the pool another machine at this price.
    pub(in crate::plan) fn may_grow(&self, pool: &PoolId, price: Dollars) -> bool {
        self.caps.room(pool, price, 1).is_ok()
    }
}

impl<'a> Packer<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        feedback: &Feedback,
        boots: &BootRecords,
        Supply { slots, caps, reserved, room }: Supply<'a>,
    ) -> Self {
        Self {
            cx,
            market: Market::new(cx, feedback, boots, &slots, reserved),
            has_cordons: slots.iter().any(|slot| slot.tier == Tier::Cordoned),
            slots,
            caps,
            room,
            retries: vec![],
            holds_a_retry: false,
            restarting: vec![],
            waiting: vec![],
        }
    }

    /// The slots, with what has been placed so far.
    pub(in crate::plan) fn slots(&self) -> &[Slot<'a>] {
        &self.slots
    }

    /// Ends the packing, once the jobs and the floors have been placed.
    pub(super) fn finish(self) -> Layout<'a> {
        let Self { slots, caps, market, waiting, .. } = self;
        Layout { slots, caps, purchases: market.purchases, waiting }
    }

    /// Makes a request for whichever pools have the shape's queue and features. Only jobs have a
    /// `waiting_since`.
    pub(super) fn request<'r>(
        &self,
        shape: &'r Shape,
        waiting_since: Option<Timestamp>,
    ) -> Request<'r>
    where
        'a: 'r,
    {
        let pools = self.cx.pools.iter().filter(|(_, pool)| pool.admits(shape));
        let mut request = self.request_in(shape, pools.map(|(&id, _)| id).collect(), waiting_since);
        if shape.placement.layouts.is_some() {
            let mut layouts = request.wider_layouts(&self.market.sizes(&request.pools));
            layouts.sort_by_cached_key(|it| self.market.best_for(it).ok_or(()));
            if !layouts.is_empty() {
                request = layouts.remove(0);
                request.other_layouts = layouts;
            }
        }
        if request.ranks > 1 {
            request.allow_gpus_unless(|layout| self.market.is_wide_enough_without_gpus(layout));
        }
        let others = shape.placement.other_components.iter();
        request.other_components = others.map(|it| self.request(it, waiting_since)).collect();
        request
    }

    /// Whether some machine would do for the request, whatever stands in its way now.
    pub(super) fn has_machine_for(&self, request: &Request<'_>) -> bool {
        let mut layouts = [request].into_iter().chain(&request.other_layouts);
        layouts.any(|it| self.market.best_for(it).is_some())
            && request.other_components.iter().all(|it| self.has_machine_for(it))
    }

    /// Makes a request for just these pools.
    pub(super) fn request_in<'r>(
        &self,
        shape: &'r Shape,
        pools: Vec<&'r PoolId>,
        waiting_since: Option<Timestamp>,
    ) -> Request<'r>
    where
        'a: 'r,
    {
        let failing = pools
            .iter()
            .copied()
            .filter(|pool| self.market.backs_off(pool, waiting_since))
            .collect();
        let sizes = self.market.sizes(&pools);
        Request::new(self.cx.config, shape, pools, failing, &sizes)
    }

    /// Finds room for `count` jobs, and notes what each of them is waiting for.
    pub(super) fn place(&mut self, request: &Request<'_>, count: u32, need: &Need) -> Placed<'a> {
        let mut placed = Placed::default();
        let mut result = self.place_rest(request, count, &mut placed);
        // Jobs that can have no machine of their own take whatever room there is.
        if result.is_err() && self.has_cordons && request.sharing != Sharing::Always {
            let mut request = request.clone();
            request.set_sharing(Sharing::Always);
            result = self.place_rest(&request, count, &mut placed);
        }
        // A floor that is on open hosts is met. A job there still waits, for the scheduler.
        if let Need::Jobs { .. } = need {
            self.note_wait(need, placed.live, Wait::Scheduler);
        }
        self.note_wait(need, placed.coming, Wait::Booting);
        if let Err(unmet) = result {
            let (count, why) = (count - placed.live - placed.coming, unmet.why.clone());
            let shortfall = (why == Wait::TooLarge).then(|| self.shortfall(request)).flatten();
            self.waiting.push(Waiting { need: need.clone(), count, why, shortfall });
            placed.unmet = Some(unmet);
        }
        placed
    }

    /// Places those of `count` jobs that are not yet in `placed`.
    fn place_rest(
        &mut self,
        request: &Request<'_>,
        count: u32,
        placed: &mut Placed<'a>,
    ) -> Result<(), Unmet<'a>> {
        let left = count - placed.live - placed.coming;
        if request.ranks == 1 && request.other_components.is_empty() {
            self.place_one_host_jobs(request, left, placed)
        } else {
            self.place_multi_node_jobs(request, left, placed)
        }
    }

    /// What the request has instead of a cordoned node's room, if it may turn that down.
    fn alternative(&self, request: &Request<'_>) -> Option<Alternative> {
        let find = || Alternative::of(request, &self.market, self.cx.now);
        self.has_cordons.then(find)?
    }

    /// Whether the slot has room for some of `left` units, which would do better without it.
    fn turns_down(
        &mut self,
        alternative: Option<&Alternative>,
        index: usize,
        request: &Request<'_>,
        left: u32,
    ) -> bool {
        alternative.filter(|_| self.slots[index].tier == Tier::Cordoned).is_some_and(|it| {
            let units = request.units_on(&self.slots[index]).min(left);
            units > 0 && it.turns_down(&mut self.slots[index], units)
        })
    }

    /// Finds room for as many one-host jobs as it can. Nothing is said to wait for the rest.
    pub(super) fn place_some(&mut self, request: &Request<'_>, count: u32) {
        let _ = self.place_one_host_jobs(request, count, &mut Placed::default());
    }

    /// Records why so many of a need wait, unless that is none.
    pub(super) fn note_wait(&mut self, need: &Need, count: u32, why: Wait) {
        if count > 0 {
            self.waiting.push(Waiting { need: need.clone(), count, why, shortfall: None });
        }
    }

    /// What the machines of its pools lack for the request, or for one of its components.
    fn shortfall(&self, request: &Request<'_>) -> Option<Shortfall> {
        let mut components = [request].into_iter().chain(&request.other_components);
        components.find_map(|it| {
            // A ClearML task asks only for a worker, so what it lacks are the GPUs for one.
            let pools = it.pools.iter().map(|&pool| &self.cx.config.pools[pool]);
            let gpus = pools.filter_map(|pool| pool.gpus_per_worker).min();
            let worker = gpus.map(|gpus| Resources::new(0, 0, gpus.into()));
            Shortfall::of(worker.as_ref().unwrap_or(&it.each), &self.market.sizes(&it.pools))
        })
    }

    /// Makes room under the caps for jobs that got no machine. Returns whether any is promised.
    ///
    /// If it is the cloud that stands in their way, the room that one of them will need at its next
    /// try is noted instead.
    pub(super) fn make_room(
        &mut self,
        demand: &Demand,
        request: &Request<'_>,
        unmet: &Unmet<'a>,
    ) -> bool {
        let blocked = Blocked { demand, request, units: unmet.units, wanted: &unmet.wanted };
        if self.room.make_room(&mut self.slots, &mut self.caps, &blocked) {
            return true;
        }
        let refused = unmet.wanted.iter().filter(|machine| machine.is_refused);
        let mut retries = refused.map(|machine| (*machine, request.ranks.div_ceil(machine.holds)));
        let retry = retries.find(|(it, nodes)| self.caps.room(it.pool, it.price, *nodes).is_ok());
        // Later jobs would be drained out of this room again at every try. It is kept from them for
        // one job only, and only while they have other nodes, so that they can't starve.
        let is_busy = |slot: &Slot<'_>| slot.node().is_some_and(NodeView::is_busy);
        match retry {
            Some((it, nodes)) if !self.holds_a_retry && self.slots.iter().any(is_busy) => {
                self.holds_a_retry = true;
                self.caps.promise(it.pool, nodes, it.price);
            }
            _ => self.retries.extend(retry),
        }
        false
    }

    /// The nodes that are to go, to make room.
    pub(in crate::plan) fn in_the_way(&self) -> &[&'a NodeView<'a>] {
        &self.room.released
    }

    /// Runs `place` without the room that refused jobs will need at their next try. A node that was
    /// bought in that room would only be ended again then.
    pub(super) fn without_room_for_retries(&mut self, place: impl FnOnce(&mut Self)) {
        for (machine, nodes) in &self.retries {
            self.caps.promise(machine.pool, *nodes, machine.price);
        }
        place(self);
        for (machine, nodes) in &self.retries {
            self.caps.retract(machine.pool, *nodes, machine.price);
        }
    }

    /// Runs `place` as though nothing ran on any machine. Its claims and purchases stand, but each
    /// machine that was already there gets its free room back afterwards.
    pub(super) fn with_whole_machines(&mut self, place: impl FnOnce(&mut Self)) {
        let empty_out = |slot: &mut Slot<'_>| std::mem::replace(&mut slot.free, slot.size.clone());
        let free: Vec<_> = self.slots.iter_mut().map(empty_out).collect();
        place(self);
        for (slot, free) in self.slots.iter_mut().zip(free) {
            slot.free = free;
        }
    }

    /// Places jobs that each fit on one host. Those placed before an error keep their room.
    fn place_one_host_jobs(
        &mut self,
        request: &Request<'_>,
        mut left: u32,
        placed: &mut Placed<'a>,
    ) -> Result<(), Unmet<'a>> {
        let (mut index, mut has_tried_reserved) = (0, false);
        let alternative = self.alternative(request);
        // Like jobs that still wait for a boot show that more of them are coming in.
        let mut booting = 0;
        while left > 0 {
            index = self.slots.skip_full(index, &request.each, request.needs_host_to_itself());
            if index == self.slots.len() {
                self.slots.extend(self.market.buy_some(request, left, booting, &mut self.caps)?);
            }
            // Room that is paid for comes before a stopped node, which would cost more once started.
            if self.slots[index].tier == Tier::Stopped && !has_tried_reserved {
                has_tried_reserved = true;
                while left > 0 && self.market.reserved_units(request, &self.caps) > 0 {
                    let first = self.slots.len();
                    self.slots.extend(self.market.buy_some(request, left, 0, &mut self.caps)?);
                    for bought in first..self.slots.len() {
                        left -= self.fill(bought, request, left, placed);
                    }
                }
            }
            if !self.turns_down(alternative.as_ref(), index, request, left) {
                let is_booting = self.slots[index].tier == Tier::OnItsWay;
                let units = self.fill(index, request, left, placed);
                (left, booting) = (left - units, booting + if is_booting { units } else { 0 });
            }
            index += 1;
        }
        Ok(())
    }

    /// Puts up to so many one-host jobs on a slot, and returns how many it took.
    fn fill(
        &mut self,
        index: usize,
        request: &Request<'_>,
        most: u32,
        placed: &mut Placed<'a>,
    ) -> u32 {
        let units = request.units_on(&self.slots[index]).min(most);
        if units == 0 || !self.start_if_stopped(index, request) {
            return 0;
        }
        let slot = &mut self.slots[index];
        request.occupy(slot, units);
        match slot.tier {
            Tier::Live => placed.add_live(units, slot),
            _ => placed.coming += units,
        }
        units
    }

    /// Returns whether the slot may be used. Starting a stopped node is a launch like any other, so
    /// the caps and the back-offs must allow it, and it is counted against the caps here.
    fn start_if_stopped(&mut self, index: usize, request: &Request<'_>) -> bool {
        let slot = &self.slots[index];
        let needs_start = slot.tier == Tier::Stopped && slot.usage != Usage::Claimed;
        let Some(node) = slot.node().filter(|_| needs_start) else { return true };
        let (pool, price) = (node.pool, node.price);
        let pool_has_launch = self.restarting.contains(&pool);
        let is_allowed = (pool_has_launch || self.restarting.len() < MAX_RESTARTS)
            && self.market.may_start(node, request)
            && self.caps.room(pool, price, 1).is_ok();
        if is_allowed {
            self.caps.take(pool, 1, price);
            self.restarting.extend((!pool_has_launch).then_some(pool));
        }
        is_allowed
    }
}
