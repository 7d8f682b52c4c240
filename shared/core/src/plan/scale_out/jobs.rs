//! Places the scheduler's waiting jobs onto the supply, one shape at a time.

use std::collections::HashMap;

use super::{packer::Packer, request::Sharing, supply::Supply};
use crate::{
    model::{Demand, Need, Stall, Wait},
    plan::{
        feedback::{BootRecords, Feedback, StallTracker},
        input::Context,
    },
};

/// Where the waiting jobs went, before the floors are filled.
pub(in crate::plan) struct PlacedJobs<'a> {
    /// The supply with the jobs on it, and the purchases made for them.
    pub(in crate::plan) packer: Packer<'a>,
    /// How many shapes a cap kept from being placed.
    cap_blocked: usize,
    /// Whether room is being made for any of them.
    makes_room: bool,
    /// The shapes that wait beside room or have been set aside, to store for the next plan.
    pub(in crate::plan) stalls: Vec<Stall>,
}

/// Jobs that need GPUs are placed first, so that the others can use those machines' spare CPUs.
///
/// That must not let them jump the queue. So if a cap then blocks any of the others, or room has to
/// be made, everything is placed again, in the scheduler's order.
pub(in crate::plan) fn place_jobs<'a>(
    cx: &'a Context<'a>,
    feedback: &Feedback,
    boots: &BootRecords,
    supply: &Supply<'a>,
) -> PlacedJobs<'a> {
    let nothing_placed = || PlacedJobs {
        packer: Packer::new(cx, feedback, boots, supply.clone()),
        cap_blocked: 0,
        makes_room: false,
        stalls: vec![],
    };
    let demand = &cx.report.demand;
    let needs_gpus = |demand: &Demand| demand.shape.each.has_gpus();

    let mut placed = nothing_placed();
    placed.add(cx, demand.iter().filter(|demand| needs_gpus(demand)));
    let blocked_gpu_shapes = placed.cap_blocked;
    placed.add(cx, demand.iter().filter(|demand| !needs_gpus(demand)));

    let was_reordered = !demand.is_sorted_by_key(|demand| !needs_gpus(demand));
    if was_reordered && (placed.cap_blocked > blocked_gpu_shapes || placed.makes_room) {
        // In a large cluster, taking fresh memory for the second try would cost a tenth of the plan.
        drop(placed);
        placed = nothing_placed();
        placed.add(cx, demand.iter());
    }
    placed
}

impl PlacedJobs<'_> {
    /// Places each shape's jobs, or as many as it is allowed if it has stalled.
    fn add<'d>(&mut self, cx: &Context<'_>, demand: impl Iterator<Item = &'d Demand>) {
        let before: HashMap<_, _> = cx.before.stalls.iter().map(|it| (&it.shape, it)).collect();
        for demand in demand {
            let need = Need::Jobs { shape: demand.shape.clone(), ids: demand.jobs.clone() };
            let mut request = self.packer.request(&demand.shape, Some(demand.waiting_since));
            request.set_sharing(Sharing::IfNoDearer { time_limit: demand.time_limit });
            let earlier = before.get(&demand.shape).copied();
            let mut stall = StallTracker::start(cx, demand, earlier, &request.pools);
            request.restrict(stall.ruled_out(), stall.is_on_trial());
            if stall.ruled_out().is_some() && !self.packer.has_machine_for(&request) {
                stall.run_out_of_machines(cx);
                request.restrict(None, stall.is_on_trial());
            }
            let (count, retry_at) = stall.allowance(cx);

            let placed = self.packer.place(&request, count, &need);
            self.packer.note_wait(&need, demand.count - count, Wait::SetAside { retry_at });
            self.stalls.extend(stall.finish(cx, placed.room));
            if let Some(unmet) = &placed.unmet {
                let is_capped = matches!(unmet.why, Wait::Capped { .. })
                    || unmet.wanted.iter().any(|machine| !machine.is_refused);
                self.cap_blocked += usize::from(is_capped);
                self.makes_room |= self.packer.make_room(demand, &request, unmet);
            }
        }
    }
}
