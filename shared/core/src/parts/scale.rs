//! `scale`: read, plan, commit, act.

use std::collections::BTreeMap;

use super::{Invocation, tally};
use crate::{
    model::{End, Event, Intent, Launch, Node, Outcome, Reason, Refusal, Shortage, Source},
    plan::{Plan, Snapshot, plan},
    ports::{Commit, Launched, Unknown, Version},
    table::{Read, put, together},
    units::{Duration, NodeId, join},
};

/// A further round tries the next choice after a refusal, ends the nodes that were just evicted, or
/// reads again after a lost commit.
const MAX_ROUNDS: usize = 8;
/// No round starts with less time than this left, so that few launches are cut off halfway.
const ROUND_TIME: Duration = Duration::seconds(15);
const CONSOLE_TAIL_CHARS: usize = 1500;

#[derive(PartialEq)]
enum Round {
    Last,
    Again,
}

impl Invocation<'_> {
    pub async fn scale(self) -> Result<(), Unknown> {
        for _ in 0..MAX_ROUNDS {
            if self.round().await? == Round::Last || self.clock.now() + ROUND_TIME > self.deadline {
                break;
            }
        }
        Ok(())
    }

    async fn round(self) -> Result<Round, Unknown> {
        let Some(mut snapshot) = self.table().snapshot().await? else { return Ok(Round::Last) };
        let config = &snapshot.applied.config;
        if self.refresh_catalogues(config, &snapshot.catalogues, |_| false).await.0 {
            // Looking up may have been slow, and the rest of the snapshot has aged meanwhile.
            let Some(again) = self.table().snapshot().await? else { return Ok(Round::Last) };
            snapshot = again;
        }
        let Some(plan) = plan(&snapshot, self.clock.now()) else { return Ok(Round::Last) };
        match self.commit(&snapshot, &plan).await? {
            Commit::Conflict => Ok(Round::Again),
            Commit::Done(version) => self.act(&snapshot, &plan, &version).await,
        }
    }

    async fn commit(self, snapshot: &Snapshot, plan: &Plan) -> Result<Commit, Unknown> {
        let stored: BTreeMap<_, _> =
            snapshot.launches.iter().map(|read| (&read.id, read)).collect();
        let mut writes = vec![put(plan.ledger.clone(), snapshot.ledger.as_ref())];
        writes.extend(plan.launches.iter().map(|it| put(it.clone(), stored.get(&it.id).copied())));
        writes.extend(plan.settled.iter().map(|id| stored[id].deletion()));
        self.store.commit(writes).await
    }

    async fn act(
        self,
        snapshot: &Snapshot,
        plan: &Plan,
        version: &Version,
    ) -> Result<Round, Unknown> {
        let nodes: BTreeMap<_, _> = snapshot.nodes.iter().map(|node| (node.id(), node)).collect();
        let generation = plan.ledger.generation;
        let launches: Vec<_> =
            plan.launches.iter().map(|launch| self.send(launch, version)).collect();
        let intents =
            plan.intents.iter().map(|(id, intent)| self.intend(nodes[id], *intent, generation));
        let intents: Vec<_> = intents.collect();
        // Intents come before ends, so that a machine's reason is written before it dies.
        let retirements = async {
            let mut results = together(intents).await;
            for how in [End::Stop, End::Terminate] {
                results.extend(self.end(how, plan, &nodes).await);
            }
            results
        };
        let (sent, retired) = futures::join!(together(launches), retirements);

        let (fell_short, sent) = tally(sent);
        match sent.and(tally(retired).1) {
            Ok(())
                if fell_short || plan.intents.values().any(|it| matches!(it, Intent::Evict(_))) =>
            {
                Ok(Round::Again)
            }
            result => result.map(|()| Round::Last),
        }
    }

    /// Sends a launch and stores its outcome. Returns whether it fell short.
    async fn send(self, launch: &Launch, version: &Version) -> Result<bool, Unknown> {
        let Launched { nodes, mut refusals } = match self.cloud.launch(launch).await {
            Ok(launched) => launched,
            Err(error) => {
                let why = format!("it will be looked up, and sent again if need be: {error}");
                self.note_launch(launch, "got no answer", why).await;
                return Ok(false);
            }
        };
        let short = nodes.len() < launch.count() as usize;
        if !short {
            refusals.clear();
        } else if refusals.is_empty() && launch.claimed_at == launch.created_at {
            refusals = unexplained(launch, &nodes);
        }
        let causes = refusals.iter().map(|it| format!("{} ({})", it.shortage, it.message));
        let why = join(nodes.iter().take(20).map(NodeId::to_string).chain(causes), ", ");
        let why = if why.is_empty() {
            "it was a replay, so it will be looked up".to_owned()
        } else {
            why
        };
        let what = format!("got {} of {}", nodes.len(), launch.count());

        let outcome = Outcome { at: self.clock.now(), nodes, refusals };
        let committed = Read { value: launch.clone().into(), version: version.clone() };
        let settle = |stored: Option<&Launch>| {
            let ours = stored.filter(|stored| stored.claimed_at == launch.claimed_at)?;
            Some(Launch { outcome: Some(outcome.clone()), ..ours.clone() })
        };
        let stored = self.table().update(Some(committed), settle).await;
        self.note_launch(launch, &what, why).await;
        stored.map(|_| short)
    }

    async fn note_launch(self, launch: &Launch, result: &str, why: String) {
        let what = format!("launch {} {result}", launch.id);
        self.table().note(Event::new(self.clock.now(), launch.pool.as_str(), what, why)).await;
    }

    async fn intend(
        self,
        node: &Read<Node>,
        intent: Intent,
        generation: u64,
    ) -> Result<bool, Unknown> {
        let console = match intent {
            Intent::Release(Reason::BootTimeout) => self.cloud.console(node.id()).await.ok(),
            _ => None,
        };
        let console = console.as_deref().map(tail).filter(|text| !text.is_empty());
        let edit = |node: &mut Node| {
            node.intend(intent, generation);
            node.console = console.map(str::to_owned).or(node.console.take());
        };
        self.table().edit_node(node, self.clock.now(), edit).await
    }

    async fn end(
        self,
        how: End,
        plan: &Plan,
        nodes: &BTreeMap<&NodeId, &Read<Node>>,
    ) -> Vec<Result<bool, Unknown>> {
        let ids: Vec<_> =
            plan.ends.iter().filter(|(_, it)| **it == how).map(|(id, _)| id.clone()).collect();
        if ids.is_empty() {
            return vec![];
        }
        tracing::info!(?how, nodes = ?ids, "ending");
        let failures = self.cloud.end(how, &ids).await;
        let writes = failures.iter().filter_map(|(id, Unknown(error))| {
            tracing::warn!(node = %id, error, "could not end");
            let edit = move |node: &mut Node| {
                node.end_error.get_or_insert_with(|| error.clone());
            };
            Some(self.table().edit_node(nodes.get(id)?, self.clock.now(), edit))
        });
        together(writes.collect::<Vec<_>>()).await
    }
}

/// A launch that falls short with no cause given must still back off.
fn unexplained(launch: &Launch, got: &[NodeId]) -> Vec<Refusal> {
    let shortages: Vec<_> = match &launch.source {
        Source::New { offers, .. } => offers.iter().map(Shortage::sold_out).collect(),
        Source::Restart { nodes } => {
            let still_stopped = nodes.keys().filter(|id| !got.contains(id));
            still_stopped.map(|id| Shortage::WontStart { node: id.clone() }).collect()
        }
    };
    let refusal = |shortage| Refusal { shortage, message: "the cloud gave no reason".to_owned() };
    shortages.into_iter().map(refusal).collect()
}

fn tail(text: &str) -> &str {
    let text = text.trim();
    text.char_indices().nth_back(CONSOLE_TAIL_CHARS).map_or(text, |(start, _)| &text[start..])
}
