//! The real Grid Engine on the local head. `machine/gridengine.sh` sets it up.

use std::path::{Path, PathBuf};

use headcount_core::ports::Member;
use serde_json::{Value, json};

use super::{
    job::Job,
    profile::{HEAD_ADDRESS, Profile},
};

/// The profile of [`Kind::GridEngine`](super::Kind::GridEngine).
pub(super) struct GridEngine;

/// `SGE_ROOT`, the folder from which every Grid Engine program learns where the head is.
fn root(disk: &Path) -> PathBuf {
    disk.join("sge")
}

impl Profile for GridEngine {
    fn programs(&self) -> &'static [&'static str] {
        &["/usr/lib/gridengine/sge_qmaster", "/usr/lib/gridengine/sge_execd"]
    }

    fn script(&self) -> Option<&'static str> {
        Some("gridengine.sh")
    }

    fn env(&self, disk: &Path) -> Vec<(&'static str, PathBuf)> {
        vec![("SGE_ROOT", root(disk)), ("SGE_CELL", "default".into())]
    }

    fn settings(&self, disk: &Path, _work: &Path) -> Value {
        json!({"kind": "gridengine", "address": HEAD_ADDRESS, "root": root(disk)})
    }

    /// `qsub` fails while a queue has no hosts. So the agent adds a host group for each pool to
    /// the queue, with placeholders in it: hosts that never run anything.
    fn check_prepared(&self) -> Option<&'static str> {
        Some("qconf -se $(qconf -sel | grep -m 1 '^headcount-.*-') | grep -q slots=")
    }

    /// `-r y` lets a job run again if its host dies. `four` is a parallel environment of ours that
    /// gives a job four slots, or CPUs, on each of its hosts.
    fn submit(&self, job: Job) -> Option<String> {
        let (tasks, slots) = (job.tasks, job.nodes * 4);
        let options = job.options(&format!("-t 1-{tasks}"), &format!("-pe four {slots}"), "-h");
        Some(format!("qsub -r y -o /dev/null -j y {options}"))
    }

    fn submit_by_hand(&self) -> &'static str {
        "qsub -cwd"
    }

    /// Both `qconf -sel` and `grep` fail when they have nothing to list.
    fn list_hosts(&self) -> &'static str {
        "qconf -sel | grep -v ^headcount- || true"
    }

    fn hold(&self, member: &Member) -> Option<String> {
        Some(format!("qmod -d '*@{}'", member.hostname.as_deref().unwrap_or_default()))
    }
}
