//! One schedd's jobs, as rows. It takes their ads, and judges nothing about whether they could run.
//!
//! A *job factory* is a submission whose jobs are put in the queue a few at a time, which HTCondor
//! calls late materialization. Those that are still to come get a row too.

use std::{collections::HashMap, ops::Range};

use headcount_core::{model::Payer, units::Duration};

use super::{ad::Ad, listing::Schedd, slots::resource_names};

const ATTRIBUTES: &str = "clusterid procid qdate jobstatus jobuniverse owner acctgroup requirements \
    minhosts scheduler concurrencylimits deferraltime deferralpreptime scheddinterval \
    allowedjobduration allowedexecuteduration jobcurrentstartdate remotehost remotehosts dag_nodesunready";
pub(super) const FACTORY_ATTRIBUTES: &str = "clusterid,totalsubmitprocs,jobmaterializenextprocid,\
    jobmaterializelimit,jobmaterializepaused,jobspresent";

/// The attributes of a job that we read. `resources` are the pools' own.
pub(super) fn attributes(resources: &[String]) -> Vec<String> {
    let requests = resource_names(resources).map(|(_, name)| format!("request{name}"));
    ATTRIBUTES.split(' ').map(str::to_owned).chain(requests).collect()
}

/// Where a job stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Idle,
    /// It is running, suspended or sending back its output.
    Started,
    Held,
    Removed,
    Completed,
}

/// Where a job runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Universe {
    /// In one slot.
    Slot,
    /// In several slots, which it gets all at once.
    Parallel,
    /// On its schedd's own machine, or in another pool.
    Elsewhere,
}

/// Jobs of one cluster that follow each other, and are alike.
pub(super) struct Row {
    pub(super) cluster: u64,
    pub(super) procs: Range<u32>,
    pub(super) ad: Ad,
    /// Set if they have yet to materialize.
    pub(super) factory: Option<Factory>,
}

/// What keeps a factory's jobs out of the queue, besides a lack of machines.
#[derive(Clone, Copy)]
pub(super) struct Factory {
    pub(super) is_paused: bool,
    /// How many more its `max_materialize` allows.
    pub(super) room: u32,
}

impl Row {
    pub(super) fn count(&self) -> u32 {
        self.procs.end - self.procs.start
    }

    /// Jobs that are still to come are like the last that came, so they are held if that is.
    pub(super) fn status(&self) -> Status {
        match self.ad.number("jobstatus") {
            Some(5_u8) => Status::Held,
            Some(3) => Status::Removed,
            _ if self.factory.is_some() => Status::Idle,
            Some(1) => Status::Idle,
            Some(2 | 6 | 7) => Status::Started,
            _ => Status::Completed,
        }
    }

    pub(super) fn universe(&self) -> Universe {
        match self.ad.number("jobuniverse") {
            Some(11_u8) => Universe::Parallel,
            Some(7 | 9 | 12) => Universe::Elsewhere,
            _ => Universe::Slot,
        }
    }

    /// Whether they wait for slots.
    pub(super) fn is_waiting(&self) -> bool {
        self.status() == Status::Idle && self.universe() != Universe::Elsewhere
    }

    /// The names of the slots that it has started in.
    pub(super) fn slots(&self) -> impl Iterator<Item = &str> {
        let name = if self.universe() == Universe::Parallel { "remotehosts" } else { "remotehost" };
        let names = self.ad.text(name).filter(|_| self.status() == Status::Started);
        names.into_iter().flat_map(|names| names.split(','))
    }

    pub(super) fn payer(&self) -> Payer {
        Payer::new(self.ad.text("owner").unwrap_or(""), self.ad.text("acctgroup").unwrap_or(""))
    }

    /// How long it may run, if it says.
    pub(super) fn time_limit(&self) -> Option<Duration> {
        let limits = ["allowedjobduration", "allowedexecuteduration"];
        let seconds = limits.into_iter().filter_map(|name| self.ad.number::<u32>(name)).min()?;
        Some(Duration::seconds(seconds.into()))
    }
}

/// A schedd's rows, in the order of their ids.
pub(super) struct Queue {
    pub(super) schedd: Schedd,
    pub(super) rows: Vec<Row>,
}

impl Queue {
    /// `proc_id_matters` says that some expression may refer to a job's own number.
    pub(super) fn new(
        schedd: &Schedd,
        jobs: Vec<Ad>,
        factories: &[Ad],
        proc_id_matters: bool,
    ) -> Self {
        let jobs = jobs.into_iter().filter_map(|mut ad| {
            let (cluster, number) = (ad.number("clusterid")?, ad.number::<u32>("procid")?);
            if !proc_id_matters {
                ad.remove("procid");
            }
            Some(Row { cluster, procs: number..number.checked_add(1)?, ad, factory: None })
        });
        let mut rows: Vec<_> = jobs.collect();
        rows.sort_by_key(|row| (row.cluster, row.procs.start));
        rows.dedup_by(|next, row| {
            let follows = row.procs.end == next.procs.start
                && row.ad == next.ad
                && row.universe() != Universe::Parallel;
            row.procs.end += u32::from(follows);
            follows
        });

        let last_rows: HashMap<_, _> = rows.iter().map(|row| (row.cluster, row)).collect();
        let to_come = factories
            .iter()
            .filter_map(|ad| still_to_come(ad, last_rows.get(&ad.number("clusterid")?)?));
        rows.extend(to_come.collect::<Vec<_>>());
        rows.sort_by_key(|row| (row.cluster, row.procs.start));
        Self { schedd: schedd.clone(), rows }
    }

    /// The ads of the jobs that are to be matched.
    pub(super) fn templates(&self) -> impl Iterator<Item = &Ad> {
        self.rows.iter().filter(|row| row.is_waiting()).map(|row| &row.ad)
    }
}

/// The jobs that a factory has yet to make. `last` is the last row of those that it has made.
fn still_to_come(factory: &Ad, last: &Row) -> Option<Row> {
    let number = |name| factory.number::<u32>(name);
    // The two listings are not of the same moment, and no job may be in both.
    let procs =
        number("jobmaterializenextprocid")?.max(last.procs.end)..number("totalsubmitprocs")?;
    let most = number("jobmaterializelimit").unwrap_or(u32::MAX);
    let limits = Factory {
        is_paused: factory.number::<i64>("jobmaterializepaused").is_some_and(|code| code != 0),
        room: most.saturating_sub(number("jobspresent").unwrap_or(0)),
    };
    (!procs.is_empty()).then(|| Row {
        cluster: last.cluster,
        procs,
        ad: last.ad.clone(),
        factory: Some(limits),
    })
}
