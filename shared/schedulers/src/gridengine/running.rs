//! Works out what Grid Engine's running jobs hold on each of our hosts. It takes the started jobs
//! from `qstat`, and finds their slots in `qhost`'s lists.

use std::collections::HashMap;

use headcount_core::{
    model::{Holding, JobEnd, RunningJob},
    units::Resources,
};

use super::{
    complexes::{self, Complexes, Meaning},
    hosts::{ExecHost, Hosts},
    qstat::Row,
};

/// The lines that one host lists for one job.
struct Lines<'a> {
    host: &'a ExecHost,
    count: u32,
    has_main: bool,
}

/// Every job that has slots on a host of ours.
pub(super) fn jobs(started: &[Row], complexes: &Complexes, hosts: &Hosts) -> Vec<RunningJob> {
    let mut by_job = HashMap::<_, Vec<Lines<'_>>>::new();
    for host in &hosts.all {
        for (id, is_main) in host.job_slots() {
            let all = by_job.entry(id).or_default();
            match all.last_mut().filter(|it| std::ptr::eq(it.host, host)) {
                Some(lines) => {
                    (lines.count, lines.has_main) = (lines.count + 1, lines.has_main || is_main);
                }
                None => all.push(Lines { host, count: 1, has_main: is_main }),
            }
        }
    }
    let jobs = started.iter().filter_map(|row| {
        let id = row.started_id();
        let all = by_job.remove(&id)?;
        let listed: u32 = all.iter().map(|it| it.count).sum();
        let hosts = all.iter().filter_map(|lines| {
            // Unless its environment has `job_is_first_task`, the main process has a line and no
            // slot.
            let slots = lines.count - u32::from(lines.has_main && listed > row.slots);
            Some((lines.host.id.clone()?, holding(row, complexes, slots, lines.has_main)))
        });
        let queue = row.queue_name.split('@').next().unwrap_or_default().to_owned();
        let end = row.time_limit().and_then(|limit| {
            Some(JobEnd::after(all.iter().find_map(|it| it.host.start_of(&id))?, limit))
        });
        Some(RunningJob { id, queue, end, payer: row.payer(), hosts: hosts.collect() })
    });
    jobs.collect()
}

/// What a job holds on a host where it has so many slots. Only a consumable is set aside for it.
fn holding(row: &Row, complexes: &Complexes, slots: u32, has_main: bool) -> Holding {
    let mut held = Resources::new(slots.into(), 0, 0);
    for complex in complexes.all.iter().filter(|it| it.consumable) {
        let value = row.request(&complex.name).unwrap_or(&complex.default);
        match (complex.meaning, complex.resource()) {
            (Meaning::Exclusive, _) if complexes::is_true(value) => return Holding::Whole,
            (Meaning::Memory | Meaning::Gpus, Some(resource)) => {
                let times = if complex.per_job { has_main.into() } else { slots };
                let amount = complex.parse_amount(value).unwrap_or_default().times(times);
                held.set(resource, amount.max(held.get(resource)));
            }
            _ => {}
        }
    }
    Holding::Part(held)
}
