//! `reconcile`: makes the table match the cloud, with no event needed.

use std::collections::BTreeSet;

use super::{Invocation, observe::Nodes, tally};
use crate::{
    boot,
    model::{Applied, Catalogue, Launch, Membership, Node, Source, State},
    ports::{Scope, Unknown},
    table::{Read, together},
    timing::CLOUD_LAG,
    units::Duration,
};

/// Spot prices drift, and an image's alias moves.
const CATALOGUE_AGE: Duration = Duration::hours(1);

type Tally = (bool, Result<(), Unknown>);

impl Invocation<'_> {
    /// Each chore is done whether or not the others fail.
    pub async fn reconcile(self) -> Result<(), Unknown> {
        let failed = |error| (false, Err(error));
        let chores = [
            self.sweep().await.unwrap_or_else(failed),
            self.look_up_launches().await.unwrap_or_else(failed),
            self.keep_catalogues().await.unwrap_or_else(failed),
        ];
        if chores.iter().any(|(changed, _)| *changed) {
            self.table().wake().await;
        }
        chores.into_iter().try_for_each(|(_, result)| result)
    }

    async fn sweep(self) -> Result<Tally, Unknown> {
        let nodes = self.table().all::<Node>().await?;
        let nodes: Nodes = nodes.into_iter().map(|node| (node.id().clone(), node)).collect();
        let mut machines = self.cloud.describe(Scope::All).await?;

        let listed: BTreeSet<_> = machines.iter().map(|machine| machine.id.clone()).collect();
        let unlisted =
            nodes.values().filter(|n| n.machine.state < State::Gone && !listed.contains(n.id()));
        let mut missing: Vec<_> = unlisted.map(|node| node.id().clone()).collect();
        let asked = self.clock.now();
        let mut results = vec![];
        if !missing.is_empty() {
            match self.cloud.describe(Scope::Nodes(&missing)).await {
                Ok(found) => {
                    missing.retain(|id| found.iter().all(|machine| machine.id != *id));
                    machines.extend(found);
                }
                Err(error) => {
                    missing.clear();
                    results.push(Err(error));
                }
            }
        }

        results.extend(self.record(&machines, &nodes).await.into_values());
        let misses = missing.iter().map(|id| self.miss(&nodes[id], asked));
        results.extend(together(misses.collect::<Vec<_>>()).await);

        // Not before a lagging listing has stopped showing it alive, or it would be adopted again.
        let spent = nodes.values().filter(|node| {
            (node.machine.state, node.membership) == (State::Gone, Membership::Left)
                && node.state_since + CLOUD_LAG * 2 <= asked
        });
        let deletions: Vec<_> =
            spent.map(|node| self.store.commit(vec![node.deletion()])).collect();
        results.extend(together(deletions).await.into_iter().map(|result| result.map(|_| false)));
        Ok(tally(results))
    }

    async fn miss(self, node: &Read<Node>, asked: jiff::Timestamp) -> Result<bool, Unknown> {
        self.table().edit_node(node, asked, |node| node.miss(asked)).await
    }

    /// Gives the last word on launches whose instances have had all the time there is to appear.
    async fn look_up_launches(self) -> Result<Tally, Unknown> {
        let mut launches = self.table().all::<Launch>().await?;
        launches.retain(|it| it.visible_at() <= self.clock.now() && !it.is_fully_looked_up());
        let look_ups: Vec<_> = launches.iter().map(|launch| self.look_up(launch)).collect();
        Ok(tally(together(look_ups).await))
    }

    async fn look_up(self, launch: &Read<Launch>) -> Result<bool, Unknown> {
        let asked = self.clock.now();
        let machines = match &launch.source {
            Source::New { .. } => self.cloud.describe(Scope::Launch(&launch.id)).await?,
            Source::Restart { nodes } => {
                let ids: Vec<_> = nodes.keys().cloned().collect();
                self.cloud.describe(Scope::Nodes(&ids)).await?
            }
        };
        tally(self.record(&machines, &Nodes::new()).await.into_values()).1?;
        let looked_up = Launch { looked_up_at: Some(asked), ..Launch::clone(launch) };
        Ok(self.table().replace(Some(launch), looked_up).await?.is_some())
    }

    async fn keep_catalogues(self) -> Result<Tally, Unknown> {
        let Some(applied) = self.table().only::<Applied>().await? else {
            return Ok((false, Ok(())));
        };
        let (config, now) = (&applied.config, self.clock.now());
        let catalogues = self.table().all::<Catalogue>().await?;
        let is_old = |catalogue: &Catalogue| catalogue.checked_at + CATALOGUE_AGE <= now;
        let is_due = |catalogue: &Catalogue| catalogue.error.is_some() || is_old(catalogue);
        let (changed, refreshed) = self.refresh_catalogues(config, &catalogues, is_due).await;

        let mut revisions = BTreeSet::new();
        for catalogue in &catalogues {
            match config.pools.get(&catalogue.pool) {
                Some(pool) => {
                    revisions.insert(boot::revision(config, pool, &catalogue.stock));
                }
                None => drop(self.store.commit(vec![catalogue.deletion()]).await),
            }
        }
        // Once an hour, and never while a launch might be replayed from an old template.
        let tidy = async {
            if catalogues.iter().any(|it| is_old(it))
                && self.table().all::<Launch>().await?.is_empty()
            {
                self.cloud.tidy(&revisions).await?;
            }
            Ok(())
        };
        Ok((changed, refreshed.and(tidy.await)))
    }
}
