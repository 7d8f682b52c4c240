//! Adds to a view the jobs that run on our hosts, so that they can pay for them.

use std::collections::HashMap;

use headcount_core::{
    model::{Holding, Host, HostState, JobEnd, RunningJob},
    ports::View,
    units::Resources,
};
use jiff::Timestamp;

use super::{demand::job_id, listing::Listing, slots::NodeNames};
use crate::support::unnamed_work;

/// A host is busy if any schedd has a job there, since the collector may not know yet. One that the
/// collector has forgotten is listed again, so that it is evicted until its jobs are free of it.
pub(super) fn add(view: &mut View, listing: &Listing, names: &NodeNames) {
    let held: HashMap<_, _> = (listing.machines.iter().flat_map(|it| &it.in_use))
        .map(|(slot, resources)| (slot.as_str(), resources))
        .collect();
    let mut running = vec![];
    for (queue, row) in
        listing.queues.iter().flat_map(|it| it.rows.iter().map(move |row| (it, row)))
    {
        let ours = row.slots().filter_map(|slot| {
            let holding = held.get(slot).map_or(Holding::Unstated, |&it| Holding::Part(it.clone()));
            Some((names.node_of(slot)?, holding))
        });
        let hosts: Vec<_> = ours.collect();
        if hosts.is_empty() {
            continue;
        }
        for (id, _) in &hosts {
            let forgotten = Host::new(HostState::Open, true, false, Resources::default());
            view.hosts.entry(id.clone()).or_insert(forgotten).busy = true;
        }
        let start = row.ad.number::<u32>("jobcurrentstartdate");
        let start = start.and_then(|it| Timestamp::from_second(it.into()).ok());
        running.push(RunningJob {
            id: job_id(listing, queue, row),
            queue: String::new(),
            payer: row.payer(),
            hosts,
            end: start.zip(row.time_limit()).map(|(start, limit)| JobEnd::after(start, limit)),
        });
    }
    running.push(unnamed_work(view, &running));
    view.running = running;
}
