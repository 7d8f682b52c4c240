//! Reads the running jobs that the user's program lists, and whose each job is.

use headcount_core::{
    model::{Holding, Payer, RunningJob},
    ports::View,
    units::Resources,
};
use serde::Deserialize;
use serde_json::Value;

use crate::support::unnamed_work;

/// A running job as the program describes it.
#[derive(Deserialize)]
pub(super) struct ReportedRun {
    pub(super) id: Value,
    pub(super) hosts: Option<Vec<String>>,
    #[serde(default)]
    queue: Value,
    each: Option<Resources>,
    #[serde(default)]
    exclusive: Value,
    #[serde(flatten)]
    names: Names,
}

/// Whose a job is. These can be any JSON, since an adapter for the released protocol may already
/// use the keys for something else, and its jobs must still get nodes.
#[derive(Deserialize)]
pub(super) struct Names {
    #[serde(default)]
    user: Value,
    #[serde(default)]
    account: Value,
}

impl Names {
    pub(super) fn payer(&self) -> Payer {
        Payer::new(&name(&self.user), &name(&self.account))
    }
}

/// The listed jobs, and one without a name for the busy hosts that none of them is on.
pub(super) fn jobs(listed: Vec<ReportedRun>, view: &View) -> Vec<RunningJob> {
    let jobs = listed.into_iter().map(|job| {
        let holding = match job.each {
            _ if job.exclusive == true => Holding::Whole,
            Some(each) => Holding::Part(each),
            None => Holding::Unstated,
        };
        let hosts = job.hosts.into_iter().flatten().map(|id| (id.into(), holding.clone()));
        let (id, queue) = (id_text(&job.id), name(&job.queue));
        RunningJob { id, queue, payer: job.names.payer(), end: None, hosts: hosts.collect() }
    });
    let mut jobs: Vec<_> = jobs.collect();
    jobs.push(unnamed_work(view, &jobs));
    jobs
}

/// Schedulers use both numbers and text for ids.
pub(super) fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

/// Text or a number as a name. Anything else gives none.
fn name(value: &Value) -> String {
    if value.is_string() || value.is_number() { id_text(value) } else { String::new() }
}
