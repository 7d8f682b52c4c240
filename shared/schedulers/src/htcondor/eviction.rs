//! Clears a machine out of the pool: removes its ads, and if it has died, has its jobs requeued.

use std::collections::BTreeSet;

use futures::future::join_all;
use headcount_core::ports::{Member, Unknown};

use super::{
    HtCondor,
    listing::{Schedd, in_time},
};

/// The most members that one expression names. The kernel limits the length of an argument.
const MAX_NAMED: usize = 500;
/// The command that removes each of a node's ads, with that ad's type.
const ADS: [(&str, &str); 3] = [
    ("INVALIDATE_STARTD_ADS", "Machine"),
    ("INVALIDATE_STARTD_ADS", "StartD"),
    ("INVALIDATE_MASTER_ADS", "DaemonMaster"),
];

impl HtCondor {
    pub(super) async fn remove_ads(&self, members: &[Member]) -> Result<(), Unknown> {
        for members in members.chunks(MAX_NAMED) {
            let requirements = self.names.any_of(members, "Name");
            for (command, kind) in ADS {
                let query = format!(
                    "MyType = \"Query\"\nTargetType = \"{kind}\"\nRequirements = {requirements}\n"
                );
                self.shell.run_for_effect(&["condor_advertise", command], query.as_bytes()).await?;
            }
        }
        Ok(())
    }

    /// Has every schedd requeue the jobs of these dead machines. Vacating or holding them would wait
    /// for the machine to answer, and then for the jobs' leases to run out.
    pub(super) async fn requeue_jobs(&self, members: &[Member]) -> Result<(), Unknown> {
        let slots = r#"(JobUniverse == 11 ? AllRemoteHosts : RemoteHost) ?: """#;
        let schedds = self.schedds().await?;
        let calls = schedds.iter().map(async |schedd| {
            for members in members.chunks(MAX_NAMED) {
                let there = self.names.any_of(members, slots);
                let there = format!("member(JobStatus, {{2, 6, 7}}) && {there}");
                self.end_leases(schedd, &format!("JobUniverse != 11 && {there}")).await?;
                self.kill_shadows(schedd, &format!("JobUniverse == 11 && {there}")).await?;
            }
            Ok(())
        });
        join_all(calls).await.into_iter().collect()
    }

    /// Makes these jobs' leases look long expired. The schedd then drops their claims too.
    async fn end_leases(&self, schedd: &Schedd, jobs: &str) -> Result<(), Unknown> {
        let edit = [
            "condor_qedit",
            "-name",
            &schedd.address,
            "-constraint",
            jobs,
            "LastJobLeaseRenewal",
            "1",
        ];
        // The edit also fails if it finds no job, as when the schedd has just requeued them.
        if !self.clusters_of(schedd, jobs).await?.is_empty()
            && let Err(error) = in_time(self.shell.run(&edit)).await
            && !self.clusters_of(schedd, jobs).await?.is_empty()
        {
            return Err(error);
        }
        Ok(())
    }

    /// A schedd never looks at a parallel job's lease. It does requeue the job if the *shadow*, the
    /// process that watches over it, dies. Only the shadows on this machine can be reached.
    async fn kill_shadows(&self, schedd: &Schedd, jobs: &str) -> Result<(), Unknown> {
        let address = schedd.address.replace(|c: char| !c.is_ascii_alphanumeric(), ".");
        for cluster in self.clusters_of(schedd, jobs).await? {
            let shadow = format!(r"^condor_shadow {cluster}\.0 --schedd={address} ");
            self.shell.run_allowing(&["pkill", "-KILL", "-f", &shadow], 1).await?;
        }
        Ok(())
    }

    async fn clusters_of(&self, schedd: &Schedd, jobs: &str) -> Result<BTreeSet<u64>, Unknown> {
        let output = self.condor_q(schedd, &["-constraint", jobs, "-af", "ClusterId"]).await?;
        Ok(output.lines().filter_map(|line| line.parse().ok()).collect())
    }
}
