//! Places jobs that may span hosts. Each gets all its room or claims none, since it can't start
//! with only some.

use super::{Packer, Placed};
use crate::{
    model::Wait,
    plan::{
        input::NodeView,
        scale_out::{
            market::Unmet,
            request::Request,
            slots::{Slot, Tier, Usage},
        },
    },
    units::count,
};

/// The most orders in which a job's components are tried. Each try copies all the slots.
const MAX_TURNS: usize = 8;

/// The indexes of the slots that one job is on.
type Hosts = Vec<usize>;

impl<'a> Packer<'a> {
    /// Places so many such jobs. Those placed before an error keep their room.
    pub(super) fn place_multi_node_jobs(
        &mut self,
        request: &Request<'_>,
        jobs: u32,
        placed: &mut Placed<'a>,
    ) -> Result<(), Unmet<'a>> {
        // No slot before the first that the last job used has room for the next, unless it was
        // passed over to save hosts.
        let mut first = 0;
        for _ in 0..jobs {
            let hosts = if !request.other_components.is_empty() {
                self.place_components(request)?
            } else if !request.other_layouts.is_empty() {
                self.place_in_any_layout(request, &[])?
            } else {
                self.place_ranks(request, first, &[])?
            };
            let at = hosts.first().map_or(first, |&index| index);
            first = if request.max_hosts.is_none() { at } else { 0 };
            let is_live = |&index: &usize| self.slots[index].tier == Tier::Live;
            if hosts.iter().all(is_live) {
                placed.add_live(1, &self.slots[at]);
            } else {
                placed.room.is_gathering |= hosts.iter().any(is_live);
                placed.coming += 1;
            }
        }
        Ok(())
    }

    /// Places all the components of a heterogeneous job, or none of them.
    ///
    /// One component may take the machine that was bought for another, which would then buy a
    /// second. So before anything is bought, the first few are each given a turn to choose first.
    fn place_components(&mut self, request: &Request<'_>) -> Result<Hosts, Unmet<'a>> {
        let mut order: Vec<_> = [request].into_iter().chain(&request.other_components).collect();
        let mut best = None;
        for _ in 0..order.len().min(MAX_TURNS) {
            let mut packer = self.clone();
            let mut hosts = vec![];
            let result = order.iter().try_for_each(|component| {
                let taken = if request.components_share_hosts() { &[] } else { &hosts[..] };
                packer.place_in_any_layout(component, taken).map(|more| hosts.extend(more))
            });
            let bought = result.as_ref().ok().map(|()| packer.slots.len() - self.slots.len());
            let cost = bought.unwrap_or(usize::MAX);
            if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                best = Some((cost, result.map(|()| (packer, hosts))));
            }
            if cost == 0 {
                break;
            }
            order.rotate_left(1);
        }
        let (_, result) = best.expect("there is a first component");
        // No room is made for it, since that for one component alone would be of no use.
        let (packer, hosts) = result.map_err(|unmet| Unmet { wanted: vec![], ..unmet })?;
        *self = packer;
        Ok(hosts)
    }

    /// Places one job in a layout that there is room for, or else in the first that can be bought.
    /// The error is that of the request's own layout.
    fn place_in_any_layout(
        &mut self,
        request: &Request<'_>,
        taken: &[usize],
    ) -> Result<Hosts, Unmet<'a>> {
        let others = &request.other_layouts;
        let has_room = |layout: &&Request<'_>| {
            let slots = self.slots.iter().enumerate().filter(|(at, _)| !taken.contains(at));
            let mut fitting = slots.filter(|(_, slot)| layout.units_on(slot) > 0);
            fitting.nth(layout.ranks as usize - 1).is_some()
        };
        let ready = [request].into_iter().chain(others).find(has_room);
        if let Some(hosts) = ready.and_then(|layout| self.place_ranks(layout, 0, taken).ok()) {
            return Ok(hosts);
        }
        self.place_ranks(request, 0, taken).or_else(|unmet| {
            others.iter().find_map(|layout| self.place_ranks(layout, 0, taken).ok()).ok_or(unmet)
        })
    }

    /// Places one job's ranks on the slots from `index` on, but not on those that are `taken`.
    fn place_ranks(
        &mut self,
        request: &Request<'_>,
        mut index: usize,
        taken: &[usize],
    ) -> Result<Hosts, Unmet<'a>> {
        let before = (self.caps.clone(), self.restarting.clone());
        let mut picks = vec![];
        let mut left = request.ranks;
        let alternative = self.alternative(request);
        let hosts_left = |picked| request.max_hosts.map(|most| most.saturating_sub(count(picked)));
        let largest = request.max_hosts.map_or(0, |_| self.market.most_units(request));
        while left > 0 {
            index = self.slots.skip_full(index, &request.each, request.needs_host_to_itself());
            if index == self.slots.len() {
                // The ranks talk to each other, so new nodes go in the zone of those that it has.
                let held = taken.iter().chain(picks.iter().map(|(at, _)| at));
                let mut nodes = held.filter_map(|&at| Slot::node(&self.slots[at]));
                let near = nodes.next().map(|node| &node.machine.offer.zone);
                let rest = request.on_at_most(hosts_left(picks.len()));
                match self.market.buy_all(&rest, left, near, &mut self.caps) {
                    Ok(slots) => self.slots.extend(slots),
                    Err(unmet) => {
                        (self.caps, self.restarting) = before;
                        let why = self.too_wide(request, &picks, &unmet).unwrap_or(unmet.why);
                        return Err(Unmet { why, ..unmet });
                    }
                }
            }
            let units = request.units_on(&self.slots[index]).min(left);
            // Room that is paid for comes before stopped nodes, if it holds the rest of the job.
            let is_dearer = || {
                self.slots[index].tier == Tier::Stopped
                    && self.market.reserved_units(request, &self.caps) >= left
            };
            // A host that takes few ranks must leave enough hosts for the rest.
            let leaves_enough = hosts_left(picks.len() + 1)
                .is_none_or(|hosts| left - units <= hosts.saturating_mul(largest));
            // Large nodes that have just joined for this job must not wait for another boot.
            let is_fresh = |&(at, _): &(usize, u32)| {
                let slot = &self.slots[at];
                slot.tier == Tier::Live
                    && slot.is_idle()
                    && slot.node().is_some_and(NodeView::is_large)
            };
            let completes_it = units == left && picks.iter().any(is_fresh);
            if units > 0
                && leaves_enough
                && !taken.contains(&index)
                && !is_dearer()
                && (completes_it || !self.turns_down(alternative.as_ref(), index, request, left))
                && self.start_if_stopped(index, request)
            {
                picks.push((index, units));
                left -= units;
            }
            index += 1;
        }
        let awaits_boots = picks.iter().any(|&(at, _)| self.slots[at].tier > Tier::Cordoned);
        for &(index, units) in &picks {
            let slot = &mut self.slots[index];
            let is_needed_now = slot.usage == Usage::Claimed && !slot.awaits_others;
            request.occupy(slot, units);
            slot.awaits_others = awaits_boots && !is_needed_now && slot.tier == Tier::Cordoned;
        }
        Ok(picks.into_iter().map(|(index, _)| index).collect())
    }

    /// Tells a job that a cap will never allow from one that waits under it. The market can't, since
    /// it is asked only for the ranks that have no slot among the `picks`.
    fn too_wide(
        &self,
        request: &Request<'_>,
        picks: &[(usize, u32)],
        unmet: &Unmet<'_>,
    ) -> Option<Wait> {
        let widths = unmet.wanted.iter().map(|machine| {
            let here = picks.iter().map(|&(at, units)| (&self.slots[at], units));
            let here = here.filter(|(slot, _)| slot.pool == Some(machine.pool));
            let (ranks, holds) =
                here.fold((unmet.units, machine.holds), |(ranks, holds), (slot, units)| {
                    (ranks + units, holds.max(request.units_in(slot.pool, &slot.size)))
                });
            Some(ranks.div_ceil(holds)).filter(|nodes| *nodes > self.caps.most_nodes(machine.pool))
        });
        // `None` is the least, so one machine that is within its cap is enough.
        widths.min().flatten().map(|nodes| Wait::TooWide { nodes })
    }
}
