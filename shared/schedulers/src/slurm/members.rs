//! Opens, closes, removes and evicts our nodes in Slurm. It takes a verb and a batch of members,
//! and returns one result for the whole batch. Only a later view shows which nodes changed.

use std::collections::BTreeSet;

use headcount_core::{
    model::HostState,
    ports::{Member, Unknown, Verb},
};
use jiff::Timestamp;

use super::{
    Slurm, hostlist,
    nodes::{OUR_REASON, SlurmNode},
    scontrol::MAX_NAMES,
};
use crate::{blocks::Blocks, support::lock};

impl Slurm {
    /// Applies a verb to those members that Slurm lists as ours and that are in a state to take it.
    pub(super) async fn apply_verb(&self, verb: Verb, members: &[Member]) -> Result<(), Unknown> {
        // The nodes are read afresh. A node has only one reason, so acting on the last view could
        // overwrite or lift a drain that an admin has set since.
        let nodes = self.list_nodes("--details").await?;
        let asked: BTreeSet<_> = members.iter().map(|it| it.id.as_str()).collect();
        let names = |wanted: fn(&SlurmNode) -> bool| -> Vec<_> {
            let ours = nodes.iter().filter(|node| {
                node.has_feature(&self.cluster_feature) && asked.contains(&*node.name)
            });
            ours.filter(|node| wanted(node)).map(|node| node.name.as_str()).collect()
        };
        match verb {
            Verb::Open => {
                let mut closed = names(|node| {
                    node.state() == HostState::Closed && !node.is_meeting_peers(Timestamp::now())
                });
                let pools = lock(&self.pools).clone();
                let unknown = members.iter().filter(|member| Blocks(&pools).is_unknown(member));
                let unknown: BTreeSet<_> = unknown.map(|member| member.id.as_str()).collect();
                closed.retain(|name| !unknown.contains(name));
                let reserved = members
                    .iter()
                    .filter(|it| it.reservation.is_some() && closed.contains(&it.id.as_str()));
                let reserved: Vec<_> = reserved.collect();
                let protected = self.set_deadlines(reserved.iter().copied()).await;
                if protected.is_err() {
                    closed.retain(|name| reserved.iter().all(|it| it.id.as_str() != *name));
                }
                if !closed.is_empty() {
                    self.sync_hosts_file(members).await;
                }
                self.scontrol("update", &closed, &["state=resume"]).await.and(protected)
            }
            Verb::Close => {
                let reason = format!("reason={OUR_REASON} closed to new jobs");
                let open = names(|node| node.state() == HostState::Open);
                self.scontrol("update", &open, &["state=drain", &reason]).await
            }
            Verb::Remove => self.delete(names(|node| !node.is_busy())).await,
            Verb::Evict => self.evict(&names(|_| true)).await,
        }
    }

    /// Requeues the jobs of nodes whose machines are dead, and deletes the nodes.
    async fn evict(&self, names: &[&str]) -> Result<(), Unknown> {
        if names.is_empty() {
            return Ok(());
        }
        // This comes first, because a requeued job no longer says where it ran.
        let running = self
            .shell
            .run(&["squeue", "--all", "-h", "-t", "running,suspended,stopped", "-o", "%A %N"])
            .await?;
        let reason = format!("reason={OUR_REASON} machine is gone");
        let downed = self.scontrol("update", names, &["state=down", &reason]).await;
        // Slurm delays a requeued job for two minutes, in case it returns to a node that still
        // holds its old credential. A job that ran only on one dead node has no such node to return
        // to, so its delay is lifted.
        let pairs = running.lines().filter_map(|line| line.split_once(' '));
        let requeued: Vec<_> =
            pairs.filter(|(_, node)| names.contains(node)).map(|(job, _)| job).collect();
        for jobs in requeued.chunks(MAX_NAMES) {
            let jobs = format!("jobid={}", jobs.join(","));
            // This fails for a job with `--no-requeue`, which has ended and needs nothing more.
            let _ = self.shell.run(&["scontrol", "update", &jobs, "starttime=now"]).await;
        }
        downed.and(self.delete(names.to_vec()).await)
    }

    /// Deletes those of the nodes that hold no suspended job. Slurm refuses to delete a node with a
    /// running job. With a suspended one it loses the job, or on 22.05 it crashes.
    async fn delete(&self, mut names: Vec<&str>) -> Result<(), Unknown> {
        if !names.is_empty() {
            let held = ["squeue", "--all", "-h", "-t", "suspended,stopped", "-o", "%N"];
            let held = self.shell.run(&held).await?;
            let held: BTreeSet<_> = held.lines().flat_map(hostlist::names).collect();
            names.retain(|name| !held.contains(*name));
            self.clear_deadlines(&names).await?;
        }
        self.scontrol("delete", &names, &[]).await
    }
}
