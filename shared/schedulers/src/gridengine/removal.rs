//! Takes our hosts out of Grid Engine. It takes hosts that are closed, deals with the jobs on those
//! whose machines are dead, and deletes those that hold no job.

use std::collections::BTreeSet;

use headcount_core::{
    ports::{Failures, Member, Unknown, VerbError},
    units::join,
};

use super::{
    GridEngine, complexes::Complexes, hosts::ExecHost, members::together_or_alone, objects::Object,
};
use crate::support::short_hostname;

impl GridEngine {
    /// Deletes the members' hosts that hold no job. Only a listing taken after the close, as these
    /// are, is sure to show every job.
    pub(super) async fn remove(
        &self,
        members: &[Member],
        complexes: &Complexes,
    ) -> Result<Failures<VerbError>, Unknown> {
        let hosts = self.list_hosts(complexes).await?;
        let mut idle = hosts.of(members);
        idle.retain(|host| !host.is_busy());
        // `-ke` shuts the daemons down. If one vanished with its machine instead, qmaster would
        // refuse the next host of that name for a minute or two.
        let running = idle.iter().filter(|host| host.is_responding()).map(|host| &host.name);
        let running = Some(join(running, ",")).filter(|names| !names.is_empty());
        let stopped = self.qconf_with_items(&["-ke"], running.as_slice()).await;
        let failures = self.delete_hosts(&idle).await;
        stopped.map(|()| failures)
    }

    /// Clears the jobs off the members' hosts, whose machines are dead, and deletes the hosts.
    pub(super) async fn evict(
        &self,
        members: &[Member],
        complexes: &Complexes,
    ) -> Result<Failures<VerbError>, Unknown> {
        let mut hosts = self.list_hosts(complexes).await?;
        if hosts.of(members).iter().any(|host| host.has_jobs()) {
            // A parallel job may be on the dead hosts of two evictions. If both went by one
            // listing, the later would kill the job's rerun.
            let _turn = self.reruns.lock().await;
            hosts = self.list_hosts(complexes).await?;
            // A job that never started is queued again by force. Of the others, `qmod -rj` reruns
            // those whose owners allow it, and `qdel -f` deletes the rest. This goes job by job,
            // while the host is still in its group, because `qmod -rq` on an orphaned queue
            // instance crashes qmaster.
            let steps: [(&[&str], _); 3] = [
                (&["qmod", "-f", "-rj"], false),
                (&["qmod", "-rj"], true),
                (&["qdel", "-f"], true),
            ];
            for (command, have_started) in steps {
                let dead = hosts.of(members).into_iter();
                let jobs: BTreeSet<_> =
                    dead.flat_map(|host| host.jobs_that(have_started)).collect();
                if !jobs.is_empty() {
                    // `qmod` takes a list with commas for the tasks of one job.
                    let words = command.iter().copied().chain(jobs.iter().map(String::as_str));
                    self.shell.run_allowing(&words.collect::<Vec<_>>(), 1).await?;
                    hosts = self.list_hosts(complexes).await?;
                }
            }
        }
        let mut cleared = hosts.of(members);
        cleared.retain(|host| !host.has_jobs());
        Ok(self.delete_hosts(&cleared).await)
    }

    async fn delete_hosts(&self, hosts: &[&ExecHost]) -> Failures<VerbError> {
        together_or_alone(hosts, |hosts| async move {
            let names: Vec<_> = hosts.iter().map(|host| host.name.as_str()).collect();
            self.delete_definitions(&names).await
        })
        .await
    }

    /// Takes hosts out of every group and queue that lists them, and deletes them. An admin may
    /// have put them in some, and qmaster deletes no host that anything refers to.
    pub(super) async fn delete_definitions(&self, hosts: &[&str]) -> Result<(), Unknown> {
        if hosts.is_empty() {
            return Ok(());
        }
        let doomed: BTreeSet<_> = hosts.iter().map(|name| short_hostname(name)).collect();
        let is_doomed = |name: &&str| doomed.contains(short_hostname(name));
        let listed = |object: &Object| -> Vec<String> {
            object.list("hostlist").filter(is_doomed).map(str::to_owned).collect()
        };
        // A failure in these two steps must end the removal. The next takes the calendar away,
        // which would reopen a host that is still in a queue.
        for group in self.show_all("-shgrpl", "-shgrp").await? {
            let names = Some(listed(&group).join(" ")).filter(|names| !names.is_empty());
            if let Some(names) = names {
                self.qconf(&["-dattr", "hostgroup", "hostlist", &names, group.name("group_name")])
                    .await?;
            }
        }
        for queue in self.show_all("-sql", "-sq").await? {
            for name in listed(&queue) {
                let edit = ["-dattr", "queue", "hostlist", &name];
                self.edit_queues(&edit, &[queue.name("qname")]).await?;
            }
        }
        let purged = self.take_calendar_off(&doomed).await;

        // `-dh` and `-ds` end their rights as admin and submit hosts, and `-de` deletes their
        // definitions. An earlier try may have done any of that.
        let names = hosts.join(",");
        for option in ["-dh", "-ds"] {
            self.shell.run_allowing(&["qconf", option, &names], 1).await?;
        }
        let mut defined = self.qconf_list(&["-sel"]).await?;
        defined.retain(|name| is_doomed(&name.as_str()));
        let defined = Some(defined.join(",")).filter(|names| !names.is_empty());
        purged.and(self.qconf_with_items(&["-de"], defined.as_slice()).await)
    }
}
