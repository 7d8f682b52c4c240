//! Applies the agent's verbs. Each but `evict` is sent to the node itself, since the collector only
//! repeats what a node said some time ago.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    model::{Host, HostState},
    ports::{Failures, Member, Unknown, Verb, VerbError, View},
    units::{NodeId, Resources},
};
use serde_json::json;

use super::{
    HtCondor,
    ad::Ad,
    listing::{dedicated_scheduler, in_time},
    slots::{OPEN, has_job},
};
use crate::support::{for_each, lock};

/// What came of asking a node to prove that it can go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// It is closed and runs nothing, or its machine is dead.
    Given,
    NoAnswer,
}

impl HtCondor {
    pub(super) async fn apply_verb(
        &self,
        verb: Verb,
        members: &[Member],
    ) -> Result<Failures<VerbError>, Unknown> {
        if verb == Verb::Evict {
            lock(&self.proofs).extend(members.iter().map(|it| (it.id.clone(), Proof::Given)));
            // The ads go first, or the jobs could be matched to the same machine again.
            self.remove_ads(members).await.and(self.requeue_jobs(members).await)?;
            return Ok(Failures::new());
        }
        let slots = self.our_slots().await?;
        let dedicated =
            if verb == Verb::Open { dedicated_scheduler(&self.schedds().await?) } else { None };
        let apply = async |member: &Member| {
            let slot = slots.get(&member.id);
            let Some((slot, address)) = slot.and_then(|it| Some((it, it.address()?))) else {
                return self.check_absence(verb, member);
            };
            let dedicated =
                dedicated.as_deref().filter(|_| slot.get("dedicatedscheduler").is_none());
            if verb == Verb::Remove {
                return Ok(self.try_to_remove(member, slot, address).await?);
            }
            lock(&self.proofs).remove(&member.id);
            Ok(self.set_open(address, verb == Verb::Open, dedicated).await?)
        };
        let failures = for_each(members, &apply).await;
        if verb == Verb::Remove {
            let proved = members.iter().filter(|it| self.is_gone(it));
            self.remove_ads(&proved.cloned().collect::<Vec<_>>()).await?;
        }
        Ok(failures)
    }

    /// Opens or closes a node. `dedicated` is the scheduler whose parallel jobs it is to serve.
    async fn set_open(
        &self,
        address: &str,
        is_open: bool,
        dedicated: Option<&str>,
    ) -> Result<(), Unknown> {
        let dedicated = dedicated.map(|name| format!("DedicatedScheduler = {}\n", json!(name)));
        let update = format!("HeadcountOpen = {is_open}\n{}", dedicated.unwrap_or_default());
        let command = ["condor_update_machine_ad", "-name", address];
        in_time(self.shell.run_for_effect(&command, update.as_bytes())).await?;
        // A startd judges claims by its old ad until its next report, or until it is queried.
        self.ask_startd(address, &["Name"]).await.map(drop)
    }

    /// Asks a node for its proof, and notes what came of that.
    async fn try_to_remove(
        &self,
        member: &Member,
        slot: &Ad,
        address: &str,
    ) -> Result<(), Unknown> {
        let ask = async {
            // A held host never looks open, so the agent can't tell that its close has failed.
            if slot.is(OPEN) {
                self.set_open(address, false, None).await?;
            }
            self.ask_for_proof(member, address).await
        };
        // A node that we have never been able to reach has never been open, and needs no proof.
        let was_never_open = !member.joined && slot.get(OPEN).is_none();
        let answer =
            Box::pin(ask).await.or_else(|error| if was_never_open { Ok(true) } else { Err(error) });
        match answer {
            Ok(true) => lock(&self.proofs).insert(member.id.clone(), Proof::Given),
            Ok(false) => lock(&self.proofs).remove(&member.id),
            Err(_) => lock(&self.proofs).insert(member.id.clone(), Proof::NoAnswer),
        };
        answer.map(drop)
    }

    /// Lists each member that is leaving and has given no proof, even if the collector has lost it. Its
    /// last ad may have been older than a job, so its absence shows nothing.
    ///
    /// An idle one that can't be asked is unhealthy, so that it goes after `unhealthy_timeout`.
    pub(super) fn list_unproved(&self, view: &mut View, members: &[Member]) {
        let ids: BTreeSet<_> = members.iter().map(|it| &it.id).collect();
        let mut proofs = lock(&self.proofs);
        proofs.retain(|id, _| ids.contains(id));
        for member in members.iter().filter(|it| it.is_leaving && it.joined) {
            let proof = proofs.get(&member.id).copied();
            if proof != Some(Proof::Given) {
                let silent = Host::new(HostState::Closed, false, false, Resources::default());
                let host = view.hosts.entry(member.id.clone()).or_insert(silent);
                host.healthy &= host.busy || proof != Some(Proof::NoAnswer);
            }
        }
    }

    fn is_gone(&self, member: &Member) -> bool {
        lock(&self.proofs).get(&member.id) == Some(&Proof::Given)
    }

    /// The partitionable slot of each of our nodes, with the address of its startd. That address is
    /// good for one run of the daemon, so it never leads to a later machine with the same IP address.
    async fn our_slots(&self) -> Result<BTreeMap<NodeId, Ad>, Unknown> {
        let ours = ["-constraint", "HeadcountPool =!= undefined && DynamicSlot =!= true"];
        let slots = self
            .collector_ads(&ours, "name,myaddress,headcountopen,dedicatedscheduler", &mut vec![])
            .await?
            .into_iter();
        Ok(slots.filter_map(|it| Some((self.names.node_of(it.text("name")?)?, it))).collect())
    }

    /// Judges a verb for a node that the collector doesn't list. A node that is up tells it of itself
    /// again within half a minute, and one that was never opened can have no job.
    fn check_absence(&self, verb: Verb, member: &Member) -> Result<(), VerbError> {
        if verb == Verb::Open || !member.joined || self.is_gone(member) {
            return Ok(());
        }
        Err(Unknown("the collector has no address for it".to_owned()).into())
    }

    /// Returns whether the member's startd says that it is closed and has no job.
    async fn ask_for_proof(&self, member: &Member, address: &str) -> Result<bool, Unknown> {
        // `condor_drain` puts a `START` of its own in place of ours, until it is cancelled.
        let refuses_jobs = "Start =?= false || Draining =?= true";
        let columns = ["Name", "HeadcountOpen =?= true", refuses_jobs, "State", "Activity"];
        let output = self.ask_startd(address, &columns).await?;
        let mut is_proved = !output.trim().is_empty();
        for line in output.lines() {
            let [name, is_open, refuses_jobs, state, activity] =
                line.split(' ').collect::<Vec<_>>()[..]
            else {
                return Err(Unknown("its startd's answer can't be read".to_owned()));
            };
            let is_idle = is_open == "false" && !has_job(state, activity);
            if is_idle && refuses_jobs != "true" {
                return Err(Unknown(
                    "it still takes jobs: something has replaced its STARTD.START".to_owned(),
                ));
            }
            is_proved &= is_idle && self.names.node_of(name).as_ref() == Some(&member.id);
        }
        Ok(is_proved)
    }

    /// Returns a line for each of a node's slots, with the values of these expressions.
    async fn ask_startd(&self, address: &str, columns: &[&str]) -> Result<String, Unknown> {
        in_time(self.shell.run(&[&["condor_status", "-direct", address, "-af"], columns].concat()))
            .await
    }
}
