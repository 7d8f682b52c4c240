//! The `scale` handler: read a snapshot, plan, commit the plan, and then act on it.
//!
//! It runs when it is woken and once a minute. The planner makes every choice, and this module only
//! carries a [`Plan`] out. Runs may overlap, and there is no lock: of two plans made from the same
//! plan state, only one commits, and only a committed plan is acted on.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::{invocation::Invocation, record::nodes_at, tally::Tally};
use crate::{
    config::Site,
    model::{Event, Function, Intent, PastSpending},
    plan::{Plan, Snapshot, plan},
    ports::{Commit, Kind, Scope, Stored, Unknown, Version, Write},
    table::{Read, put, run_concurrently},
    units::Duration,
};

/// The most rounds of reading, planning and acting in one run.
const MAX_ROUNDS: usize = 8;
/// No further round starts with less time than this left, so that few launches are cut off halfway.
const ROUND_TIME: Duration = Duration::seconds(15);

/// Whether another round should follow at once.
#[derive(PartialEq)]
enum Round {
    /// There is nothing more to do for now.
    Last,
    /// There is: try the next offer after a refusal, launch what didn't fit in one plan, end the
    /// nodes that were just evicted, or plan again after a conflict, news from a cloud or an order
    /// that it refused.
    Again,
}

/// What came of one snapshot.
enum Decision {
    NoChange,
    /// Another run changed the plan state or a launch first.
    Lost,
    Committed(Box<Plan>, Version),
}

impl Invocation<'_> {
    /// Plans and acts until there is nothing more to do or time runs short, and then answers
    /// `doctor` if it has asked. The next run takes up whatever is left.
    pub async fn scale(self) -> Result<(), Unknown> {
        let result = self.run_rounds().await;
        self.record_run(Function::Scale, &result).await;
        result
    }

    async fn run_rounds(self) -> Result<(), Unknown> {
        let mut is_poll_due = false;
        for _ in 0..MAX_ROUNDS {
            let Ok(turn) = self.wait_for_turn().await else { break };
            let decided = self.decide().await;
            self.end_turn(turn, matches!(decided, Ok(Some((_, Decision::Lost))))).await;
            let Some((snapshot, decision)) = decided? else { break };
            let mut round = match decision {
                Decision::NoChange => Round::Last,
                Decision::Lost => Round::Again,
                Decision::Committed(plan, version) => {
                    is_poll_due |= plan.polls;
                    self.carry_out(&snapshot, &plan, &version).await?
                }
            };
            // The clouds without events are polled last, so that a slow one holds up nothing that
            // could be done without it.
            if round == Round::Last
                && mem::take(&mut is_poll_due)
                && self.poll_sites(&snapshot).await
            {
                self.table().notify_agent(true, false).await;
                round = Round::Again;
            }
            if round == Round::Last || self.clock.now() + ROUND_TIME > self.deadline {
                break;
            }
        }
        self.answer_checkup().await
    }

    /// Reads a snapshot, and fetches any catalogue that it lacks, so that a new pool need not wait
    /// for `reconcile`. Returns `None` before the first `apply`.
    async fn snapshot_with_catalogues(self) -> Result<Option<Snapshot>, Unknown> {
        let Some(snapshot) = self.table().snapshot().await? else { return Ok(None) };
        let config = &snapshot.applied.config;
        if self.refresh_catalogues(config, &snapshot.catalogues, |_| false).await.changed {
            // The fetch may have been slow, so the whole snapshot is read again.
            return self.table().snapshot().await;
        }
        Ok(Some(snapshot))
    }

    /// Reads a snapshot, and makes and commits one plan. Returns `None` before the first `apply`.
    async fn decide(self) -> Result<Option<(Snapshot, Decision)>, Unknown> {
        let Some(snapshot) = self.snapshot_with_catalogues().await? else { return Ok(None) };
        let decision = match plan(&snapshot, self.clock.now()) {
            None => Decision::NoChange,
            Some(plan) => match self.commit_plan(&snapshot, &plan).await? {
                Commit::Done(version) => Decision::Committed(Box::new(plan), version),
                Commit::Conflict => Decision::Lost,
            },
        };
        Ok(Some((snapshot, decision)))
    }

    /// Does all that a committed plan says, but for any poll, and tells the agent.
    async fn carry_out(
        self,
        snapshot: &Snapshot,
        plan: &Plan,
        version: &Version,
    ) -> Result<Round, Unknown> {
        if let Some(loss) = snapshot.describe_lost_plan() {
            let event = Event::new(self.clock.now(), "cluster", "lost its plan item", loss);
            self.table().write_history(event).await;
        }
        let acted = self.act(snapshot, plan, version).await;
        // The agent is told even after a failure, since some nodes may have been written.
        let old_deadline = snapshot.ledger.as_ref().and_then(|state| state.deadline);
        let touches_nodes = !(plan.intents.is_empty() && plan.ends.is_empty());
        self.table().notify_agent(touches_nodes, plan.ledger.deadline != old_deadline).await;
        acted
    }

    /// Asks the clouds that send no events about their starting machines and unfinished launches.
    /// Returns whether that may have changed the table. A failure is left on its launch, and
    /// to `reconcile`, which makes the same calls.
    async fn poll_sites(self, snapshot: &Snapshot) -> bool {
        let list = async |site: &Site| {
            let machines = self.describe(site, Scope::All).await?;
            let written = self.record_machines(&machines, &nodes_at(site, &snapshot.nodes)).await;
            Ok(Tally::of(written.into_values()).changed)
        };
        let sites: BTreeSet<_> = snapshot.sites_to_poll(self.clock.now()).collect();
        let listings: Vec<_> = sites.into_iter().map(&list).collect();
        let under_way = snapshot.launches.iter().filter(|launch| launch.is_under_way());
        let polls: Vec<_> = under_way.map(|launch| self.poll_launch(launch)).collect();
        let (listed, polled) = futures::join!(run_concurrently(listings), run_concurrently(polls));

        let mut any_changed = false;
        for result in listed.into_iter().chain(polled) {
            match result {
                Ok(changed) => any_changed |= changed,
                Err(error) => tracing::warn!(%error, "could not poll"),
            }
        }
        any_changed
    }

    /// Stores the new plan state and its launches, and deletes the finished launches, all in one
    /// transaction that fails if any of them has changed since the snapshot.
    ///
    /// Starts are in the launches, and stops and terminations in the plan state, so this one commit
    /// makes them exclude each other. Two overlapping runs could otherwise start a stopped node and
    /// terminate it, and the termination would kill the jobs of the new boot.
    async fn commit_plan(self, snapshot: &Snapshot, plan: &Plan) -> Result<Commit, Unknown> {
        let stored: BTreeMap<_, _> =
            snapshot.launches.iter().map(|read| (&read.id, read)).collect();
        let damaged = snapshot.damaged(Kind::Plan).map(|item| &item.damage.version).next();
        let expect = snapshot.ledger.as_ref().map(|read| &read.version).or(damaged).cloned();
        let mut writes = vec![Write::Put { record: plan.ledger.clone().into_record(), expect }];
        writes.extend(plan.launches.iter().map(|it| put(it.clone(), stored.get(&it.id).copied())));
        let past =
            snapshot.spending().and_then(|old| PastSpending::between(old, &plan.ledger.spending));
        writes.extend(past.map(|it| put(it, None)));
        writes.extend(plan.settled.iter().map(|id| stored[id].deletion()));
        self.store.commit(writes).await
    }

    /// Carries out a plan that was committed at `version`. Everything in it is tried, and then the
    /// first error is returned.
    async fn act(
        self,
        snapshot: &Snapshot,
        plan: &Plan,
        version: &Version,
    ) -> Result<Round, Unknown> {
        let committed = plan
            .launches
            .iter()
            .map(|launch| Read { value: launch.clone().into(), version: version.clone() });
        let sends: Vec<_> = committed.map(|launch| self.send_launch(launch)).collect();
        let (sent, changed) =
            futures::join!(run_concurrently(sends), self.change_nodes(snapshot, plan));

        let fell_short = sent.contains(&Ok(true));
        let all_ended = Tally::of(sent).result.and(changed)?;
        // An evicted node is ended only by a plan that finds the eviction already on the node.
        let evicts = plan.intents.values().any(|intent| matches!(intent, Intent::Evict(_)));
        let has_more_to_do = fell_short || !all_ended || evicts || plan.ledger.has_more_to_launch();
        Ok(if has_more_to_do { Round::Again } else { Round::Last })
    }
}
