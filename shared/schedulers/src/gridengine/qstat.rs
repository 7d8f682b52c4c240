//! Parses the XML that `qstat`, Grid Engine's listing of jobs, prints. It returns the jobs as they
//! are listed, without judging whether they could run.

use std::{collections::HashMap, hash::Hash};

use headcount_core::{model::Payer, ports::Unknown, units::Duration};
use rayon::{iter::Either, prelude::*};
use serde::Deserialize;

use super::{settings, xml};

/// The output of `qstat -xml`.
pub(super) struct Listing {
    /// The jobs that hold slots. Each running task of an array has a row of its own.
    pub(super) started: Vec<Row>,
    /// The jobs that have not started, in order of priority.
    pub(super) waiting: Vec<Row>,
    /// The rows of either list that could not be read.
    pub(super) bad: Vec<BadRow>,
}

/// A row that could not be read.
pub(super) struct BadRow {
    /// The job's number, if that much can be made out.
    pub(super) id: Option<String>,
    pub(super) error: String,
}

/// A job, or some of the tasks of an array.
#[derive(Default, Deserialize)]
pub(super) struct Row {
    /// The job's number. All the tasks of an array share it.
    #[serde(rename = "JB_job_number")]
    pub(super) id: String,
    /// A letter for each condition, such as `qw` for queued and waiting, `h` for held, `E` for an
    /// error and `R` for rerun.
    pub(super) state: String,
    /// How many slots it has, once it has started.
    pub(super) slots: u32,
    #[serde(default, rename = "JB_owner")]
    pub(super) owner: String,
    #[serde(default, rename = "JB_project")]
    pub(super) project: String,
    /// Where a started job's main process runs, as `QUEUE@HOST`.
    #[serde(default)]
    pub(super) queue_name: String,
    /// An array's task numbers, such as `8-50:1`.
    pub(super) tasks: Option<String>,
    /// The parallel environment that it asks for (`-pe`), with its ranges of slots. The name may be
    /// a wildcard pattern.
    pub(super) requested_pe: Option<Named>,
    /// The parallel environment that it has started in.
    pub(super) granted_pe: Option<Named>,
    /// Its way of checkpointing (`-ckpt`), which is copied from its [`Details`].
    #[serde(skip)]
    pub(super) checkpoint: Option<String>,
    /// The complexes that it must have (`-l`). Soft requests are only wishes, and are not read.
    #[serde(default)]
    pub(super) hard_request: Vec<Named>,
    /// Where it must run (`-q`). Each is `QUEUE`, `QUEUE@HOST` or `QUEUE@@GROUP`, and may hold
    /// wildcards.
    #[serde(default)]
    pub(super) hard_req_queue: Vec<String>,
    /// Where its main process must run (`-masterq`), in the same form.
    #[serde(default)]
    pub(super) master_hard_req_queue: Vec<String>,
}

/// What only `qstat -j` says of a job.
#[derive(Default)]
pub(super) struct Details {
    /// The most tasks of an array that may run at once (`-tc`).
    pub(super) throttle: Option<u32>,
    /// Whether it runs only in an advance reservation (`-ar`).
    pub(super) has_reservation: bool,
    /// Its begin time (`-a`), in seconds since the epoch.
    pub(super) begins_at: Option<u32>,
    pub(super) checkpoint: Option<String>,
}

/// An XML element with a `name` attribute and a text.
#[derive(PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Named {
    #[serde(rename = "@name")]
    pub(super) name: String,
    /// The element's text, such as the `2G` of a request for `mem_free`.
    #[serde(default, rename = "$text")]
    pub(super) value: String,
}

impl Row {
    /// Whether it is queued, for the first time or for a rerun, with no hold and no error.
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state.as_str(), "qw" | "Rq")
    }

    pub(super) fn project(&self) -> Option<&str> {
        Some(self.project.as_str()).filter(|name| !name.is_empty())
    }

    /// Whose it is. Its project stands for the account, which this listing doesn't have.
    pub(super) fn payer(&self) -> Payer {
        Payer::new(&self.owner, &self.project)
    }

    /// A started job's id, as `JOB` or `JOB.TASK`.
    pub(super) fn started_id(&self) -> String {
        self.tasks.as_ref().map_or(self.id.clone(), |task| format!("{}.{task}", self.id))
    }

    /// All that it names with `-q` and `-masterq`.
    pub(super) fn named_queues(&self) -> impl Iterator<Item = &str> {
        self.hard_req_queue.iter().chain(&self.master_hard_req_queue).map(String::as_str)
    }

    /// All that decides where it can run. Many jobs are alike in this.
    pub(super) fn requests(&self) -> impl Hash + Eq {
        let queues = (&self.hard_req_queue, &self.master_hard_req_queue);
        (
            &self.owner,
            &self.project,
            &self.requested_pe,
            &self.checkpoint,
            &self.hard_request,
            queues,
        )
    }

    /// How long it may run, if it says.
    pub(super) fn time_limit(&self) -> Option<Duration> {
        self.request("h_rt").and_then(settings::seconds).map(Duration::seconds)
    }

    /// The value that it asks for of this complex, if it asks.
    pub(super) fn request(&self, name: &str) -> Option<&str> {
        self.hard_request.iter().find(|it| it.name == name).map(|it| it.value.as_str())
    }
}

/// Parses the output of `qstat -xml`. It fails if that is not a whole listing, but not for what is
/// in one row.
pub(super) fn parse(text: &str) -> Result<Listing, Unknown> {
    let halves = text.split_once("</queue_info>").or_else(|| text.split_once("<queue_info/>"));
    let Some((started, waiting)) = halves.filter(|_| text.trim_end().ends_with("</job_info>"))
    else {
        return Err(Unknown("qstat did not print a whole list of jobs".to_owned()));
    };
    let mut bad = vec![];
    let [started, waiting] = [started, waiting].map(|half| {
        let rows = xml::elements(half, "job_list").into_par_iter().map(|row| {
            quick_xml::de::from_str(row).map_err(|error| {
                let id = xml::between(row, "<JB_job_number>", '<').map(str::to_owned);
                BadRow { id, error: error.to_string() }
            })
        });
        let (good, unreadable): (_, Vec<_>) =
            rows.partition_map(|row| row.map_or_else(Either::Right, Either::Left));
        bad.extend(unreadable);
        good
    });
    Ok(Listing { started, waiting, bad })
}

/// Finds each job's details in the output of `qstat -xml -j`. That is scanned line by line, because
/// it holds users' environments and isn't always well-formed XML.
pub(super) fn parse_details(text: &str) -> HashMap<String, Details> {
    let mut all = HashMap::<String, Details>::new();
    let mut job = "";
    for line in text.lines() {
        let value = |tag| line.trim().strip_prefix(tag)?.split('<').next();
        let number = |tag| value(tag)?.parse::<u32>().ok().filter(|number| *number > 0);
        job = value("<JB_job_number>").unwrap_or(job);
        if let Some(most) = number("<JB_ja_task_concurrency>") {
            all.entry(job.to_owned()).or_default().throttle = Some(most);
        } else if let Some(time) = number("<JB_execution_time>") {
            all.entry(job.to_owned()).or_default().begins_at = Some(time);
        } else if number("<JB_ar>").is_some() {
            all.entry(job.to_owned()).or_default().has_reservation = true;
        } else if let Some(name) = value("<JB_checkpoint_name>").filter(|it| !it.is_empty()) {
            all.entry(job.to_owned()).or_default().checkpoint = Some(name.to_owned());
        }
    }
    all
}
