//! Asks Grid Engine for its own words: why a queue is in error, and why a job has not started.

use headcount_core::units::join;

use super::{GridEngine, hosts::Hosts, xml};

/// The most reasons that are quoted for one job. Grid Engine gives one for each queue instance.
const MAX_REASONS: usize = 3;

impl GridEngine {
    /// Notes on each of our hosts that is in error what Grid Engine says of that. The hosts are as
    /// usable without, so a failure is passed over.
    pub(super) async fn explain_errors(&self, hosts: &mut Hosts) {
        if !hosts.all.iter().any(|host| host.id.is_some() && host.is_in_error()) {
            return;
        }
        let command = ["qstat", "-f", "-xml", "-qs", "E", "-explain", "E", "-s", "z"];
        let listing = self.shell.run(&command).await.unwrap_or_default();
        for queue in xml::elements(&listing, "Queue-List") {
            let name = xml::between(queue, "<name>", '<').and_then(|it| it.split_once('@'));
            let words = xml::between(queue, "<message>", '<').map(quick_xml::escape::unescape);
            let mut hosts = hosts.all.iter_mut();
            if let Some(host) = hosts.find(|host| name.is_some_and(|(_, name)| name == host.name)) {
                host.error = words.and_then(Result::ok).map(Into::into);
            }
        }
    }

    /// Says why the scheduler would not start this job now. `id` must come from a listing.
    pub(super) async fn explain_wait(&self, id: &str) -> Option<String> {
        // `-w p` tries the job on the cluster as it is, and changes nothing.
        let output = self.shell.run_allowing(&["qalter", "-w", "p", id], 1).await.ok()?;
        let prefix = format!("Job {id} ");
        let reasons = output.lines().filter_map(|line| line.strip_prefix(&prefix));
        // Placeholders, and queues that the job didn't ask for, say nothing about it.
        let reasons =
            reasons.filter(|it| !it.contains("@headcount-") && !it.contains("hard queue list"));
        Some(join(reasons.take(MAX_REASONS), "; ")).filter(|words| !words.is_empty())
    }
}
