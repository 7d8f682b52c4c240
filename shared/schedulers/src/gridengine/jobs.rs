//! Decides which of Grid Engine's waiting jobs would run if there were hosts for them. It takes the
//! cluster's complexes and hosts, lists the jobs, and returns them sorted into runnable and
//! blocked.

use std::{cell::LazyCell, collections::HashMap, ops::Range};

use headcount_core::{model::JobState, ports::Unknown};

use super::{
    GridEngine,
    admission::{Alike, Copies},
    budgets,
    complexes::Complexes,
    hosts::Hosts,
    limits::{Assignment, Usage},
    matching::Cell,
    qstat::{self, BadRow, Listing, Row},
};
use crate::{
    asked_job::AskedJob, deferrals::KnownBalances, support::lock, task_list::parse_task_ranges,
    waiting::WaitingJobs,
};

impl GridEngine {
    /// Fetches the complexes, the hosts, and then the jobs of all users.
    pub(super) async fn list_all(&self) -> Result<(Complexes, Hosts, Listing), Unknown> {
        let (complexes, projects) =
            tokio::try_join!(self.complexes(), self.qconf_list(&["-sprjl"]))?;
        let hosts = self.print_hosts(&complexes).await?;
        // `-r` adds each job's requests. `-s prs` lists running and suspended jobs as well as
        // pending ones, because they count against the limits.
        let mut command = vec!["qstat", "-u", "*", "-xml", "-r", "-s", "prs"];
        // `-ext` adds each job's project, and makes the command take half as long again.
        command.extend((!projects.is_empty()).then_some("-ext"));
        // `qstat` takes most of a pass, so it is started before the hosts are parsed.
        let parsed = async { Hosts::parse(&hosts, &self.id_complex) };
        let (jobs, hosts) = tokio::try_join!(biased; self.shell.run(&command), parsed)?;
        Ok((complexes, hosts, qstat::parse(&jobs)?))
    }

    /// Sorts the waiting jobs of a listing.
    pub(super) async fn waiting_jobs(
        &self,
        mut listing: Listing,
        complexes: &Complexes,
        hosts: &Hosts,
        asked: AskedJob<'_>,
    ) -> Result<WaitingJobs, Unknown> {
        let lookups = &Box::pin(self.look_up(&listing, hosts)).await?;
        for row in &mut listing.waiting {
            row.checkpoint = lookups.details.get(&row.id).and_then(|it| it.checkpoint.clone());
        }
        let balances = lock(&self.balances).clone();
        if let Some(balances) = &balances {
            *lock(&self.deferrals) = budgets::find(&listing.waiting, &lookups.early, balances);
        }
        let mut jobs = classify(&listing, Cell { complexes, hosts, lookups }, balances, asked);
        let mut waiting = listing.waiting.iter().filter(|row| row.is_waiting());
        if let Some(row) = waiting.find(|row| !asked_copies(asked, row).is_empty())
            && let Some(words) = self.explain_wait(&row.id).await
        {
            jobs.explain(&words);
        }
        Ok(jobs)
    }
}

fn asked_copies(asked: AskedJob<'_>, row: &Row) -> Range<u32> {
    asked.copies_in(&row.id, row.tasks.as_deref().unwrap_or(""))
}

/// Sorts the waiting jobs of a listing, which is in order of priority.
fn classify(
    listing: &Listing,
    cell: Cell<'_>,
    balances: KnownBalances,
    asked: AskedJob<'_>,
) -> WaitingJobs {
    let Cell { complexes, hosts, lookups } = cell;
    let licences = hosts.licences(complexes);
    let mut jobs =
        WaitingJobs::new(licences.iter().map(|(name, free)| (name, *free)).collect(), balances);
    // For each array, how many tasks already count against its throttle.
    let mut started = HashMap::<_, u32>::new();
    let mut usage = Usage::default();
    // This is built only if a started job is asked about.
    let hosts_by_job = LazyCell::new(|| hosts.by_job());
    for row in &listing.started {
        *started.entry(&row.id).or_default() += 1;
        jobs.note(0..1, &asked_copies(asked, row), |_| started_state(row, &hosts_by_job));
        let (queue, host) = row.queue_name.split_once('@').unwrap_or_default();
        let (slots, environment) = (row.slots, row.granted_pe.as_ref().map(|it| it.name.as_str()));
        let job = Assignment { lookups, row, slots, environment, queue, host, host_name: host };
        usage.take(&job.bounds(complexes).charges, 1);
    }
    for BadRow { id, error } in &listing.bad {
        let subject = id.as_ref().map_or("a job".to_owned(), |id| format!("job {id}"));
        jobs.skip(&subject, error, 1, &id.as_ref().map_or(0..0, |id| asked.copies_in(id, "")));
    }
    let most_tasks = lookups.cluster.get("max_aj_instances").and_then(|it| it.parse().ok());
    let most_tasks = most_tasks.filter(|most| *most > 0);
    let mut by_request = HashMap::new();
    for row in &listing.waiting {
        let asked = asked_copies(asked, row);
        let (id, count) = match row.tasks.as_deref().and_then(parse_task_ranges) {
            Some((first, count)) => (format!("{}.{first}", row.id), count),
            None => (row.id.clone(), 1),
        };
        let details = lookups.details.get(&row.id);
        let is_early = lookups.early.contains_key(&row.id);
        let deferral = is_early.then(|| jobs.deferral_reason(&row.payer())).flatten();
        let alike = match &row.state {
            state if state.contains('E') => Err("an error"),
            _ if !row.is_waiting() => Err("a hold or a dependency"),
            _ if is_early => Err(deferral.as_deref().unwrap_or("its begin time")),
            _ if details.is_some_and(|it| it.has_reservation) => Err("its advance reservation"),
            _ => {
                let alike = by_request.entry(row.requests());
                let alike = alike.or_insert_with(|| cell.needs(row, &licences).map(Alike::new));
                alike.as_mut().map_err(|reason| reason.as_str())
            }
        };
        match alike {
            Ok(alike) => {
                let started = started.entry(&row.id).or_default();
                let most = details.and_then(|it| it.throttle).into_iter().chain(most_tasks).min();
                let throttle = most.map_or(u32::MAX, |most: u32| most.saturating_sub(*started));
                let copies = Copies { row, id, count, asked, throttle };
                *started = started.saturating_add(alike.admit(copies, cell, &mut usage, &mut jobs));
            }
            Err(reason) => jobs.block(reason, count, &asked),
        }
    }
    jobs
}

/// Where a job stands that holds slots. Its row names only one host, so those of a parallel job
/// come from the hosts' own lists.
fn started_state(row: &Row, hosts_by_job: &HashMap<String, Vec<String>>) -> JobState {
    if row.state.contains(['s', 'S', 'T']) {
        return JobState::Held { reason: "it is suspended".to_owned() };
    }
    let id = row.started_id();
    let main_host = || row.queue_name.split_once('@').map(|(_, host)| vec![host.to_owned()]);
    JobState::Running {
        hosts: hosts_by_job.get(&id).cloned().or_else(main_host).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use headcount_core::ports::View;
    use proptest::prelude::*;

    use super::{super::lookups::Lookups, *};

    fn view(rows: &str, hosts: &str, complexes: &str) -> Result<View, Unknown> {
        let listing = qstat::parse(&format!(
            "<job_info><queue_info/><job_info>{rows}</job_info></job_info>"
        ))?;
        let hosts =
            Hosts::parse(&format!("<qhost><host name='global'>{hosts}</host></qhost>"), "mark")?;
        let complexes = Complexes::parse(complexes);
        Ok(classify(
            &listing,
            Cell { complexes: &complexes, hosts: &hosts, lookups: &Lookups::default() },
            None,
            AskedJob::default(),
        )
        .into_view(hosts.view(&complexes, &[])))
    }

    fn row(state: &str, more: &str) -> String {
        format!(
            "<job_list><JB_job_number>1</JB_job_number><state>{state}</state>\
             <slots>1</slots>{more}</job_list>"
        )
    }

    #[test]
    fn held_dependent_and_errored_jobs_are_not_demand() {
        let rows = [("hqw", 100), ("Eqw", 10), ("qw", 4), ("Rq", 4), ("hRq", 1)];
        let view = view(&rows.map(|(state, count)| row(state, "").repeat(count)).concat(), "", "")
            .unwrap();
        assert_eq!(view.jobs.len(), 8);
        assert_eq!(view.blocked.into_values().collect::<Vec<_>>(), [101, 10]);
    }

    #[test]
    fn a_bad_job_is_skipped_and_reported() {
        let bad = [row("qw", "<a>&b<</a>"), row("qw", "").replace(">1</slots", ">many</slots")];
        let view = view(&[row("qw", ""), bad.concat(), row("qw", "")].concat(), "", "").unwrap();
        assert_eq!((view.jobs.len(), view.problems.len()), (2, 2));
        assert!(view.problems[0].contains("job 1"), "{:?}", view.problems);
    }

    #[test]
    fn a_listing_that_is_cut_short_is_unknown_not_empty() {
        assert!(qstat::parse("<job_info><queue_info/><job_info>").is_err());
        assert!(qstat::parse("error: commlib error").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            cases: 1000,
            ..Default::default()
        })]

        #[test]
        fn no_text_in_any_field_panics(text in r"[0-9Ggeé,:@*.-]{0,24}|\PC{0,12}") {
            let request = format!(
                "<tasks>{text}</tasks><hard_request name='m'>{text}</hard_request>\
                 <hard_req_queue>{text}</hard_req_queue>"
            );
            let value = format!(
                "<resourcevalue name='m'>{text}</resourcevalue>\
                 <hostvalue name='mem_total'>{text}</hostvalue>"
            );
            let complexes = format!("m m MEMORY <= YES YES {text} 0\n{text}");
            let read = view(&row("qw", &request), &value, &complexes);
            prop_assert!(read.map_or(true, |view| view.jobs.len() <= 1));
            prop_assert!(qstat::parse_details(&text).is_empty());
        }
    }
}
