//! The real HTCondor on the local head. `machine/htcondor.sh` sets it up, from the packages of
//! Debian 13 that `make` has unpacked, and defines the shell function `submit`.

use std::path::{Path, PathBuf};

use headcount_core::ports::Member;
use serde_json::{Value, json};

use super::{
    job::Job,
    profile::{HEAD_ADDRESS, Profile},
};
use crate::{CLUSTER, tools};

/// The profile of [`Kind::HtCondor`](super::Kind::HtCondor).
pub(super) struct HtCondor;

impl Profile for HtCondor {
    fn programs(&self) -> &'static [&'static str] {
        &["usr/sbin/condor_master"]
    }

    fn packages(&self) -> Option<PathBuf> {
        Some(tools().join("htcondor"))
    }

    fn script(&self) -> Option<&'static str> {
        Some("htcondor.sh")
    }

    /// The script makes the token and puts it in SSM itself.
    fn node_secrets(&self) -> Vec<(&'static str, &'static str)> {
        vec![("CONDOR_TOKEN", "condor-token")]
    }

    fn settings(&self, _disk: &Path, _work: &Path) -> Value {
        json!({"kind": "htcondor", "address": HEAD_ADDRESS, "domain": "local"})
    }

    fn queue(&self) -> Option<&'static str> {
        None
    }

    fn submit(&self, job: Job) -> Option<String> {
        let Job { tasks, nodes, .. } = job;
        let parallel = if nodes > 1 {
            format!("universe=parallel machine_count={nodes}")
        } else {
            String::new()
        };
        let options = job.options("", &format!("request_cpus=4 {parallel}"), "hold=true");
        Some(format!("submit {options} -queue {tasks}"))
    }

    fn submit_by_hand(&self) -> &'static str {
        "submit"
    }

    fn list_hosts(&self) -> &'static str {
        "condor_status -any -af Name | sed -n 's/^\\(.*@\\)\\?\\(.*\\)@headcount-.*/\\2/p' | sort -u"
    }

    /// It waits until the collector has heard of the drain.
    fn hold(&self, member: &Member) -> Option<String> {
        let slot = format!("slot1@{}@headcount-{CLUSTER}", member.id);
        Some(format!(
            "condor_drain -reason disk {slot}
             until condor_status -af Name Draining | grep -qx '{slot} true'; do sleep 0.2; done"
        ))
    }
}
