//! Prepares Grid Engine before any host joins. It takes the pools, and adds our calendar, the
//! complexes that they need, and for each pool a host group with placeholders in it.
//!
//! Only what is missing is added, so it can be repeated.

use std::collections::BTreeMap;

use headcount_core::{
    ports::{PoolShapes, Unknown},
    units::{PoolId, Resources, join},
};

use super::{GridEngine, complexes::Meaning, objects::Object};

/// The name of a calendar that is always off, with which we close hosts. The usual way, `qmod -d`,
/// doesn't record who used it, so we could not tell our own close from an admin's hold.
pub(super) const CLOSED_CALENDAR: &str = "headcount-closed";

impl GridEngine {
    /// Adds whatever is missing. An error in one pool doesn't keep the others from being set up.
    pub(super) async fn set_up(&self, pools: &[PoolShapes]) -> Result<(), Unknown> {
        if !self.qconf_list(&["-scall"]).await?.iter().any(|name| name == CLOSED_CALENDAR) {
            self.qconf_from_file(
                "-Acal",
                &format!("calendar_name {CLOSED_CALENDAR}\nyear off\nweek NONE\n"),
            )
            .await?;
        }
        let features: Vec<_> = pools.iter().flat_map(|pool| &pool.features).collect();
        let sizes: Vec<_> = pools.iter().flat_map(|pool| &pool.sizes).collect();
        self.add_complexes(&features, &sizes).await?;

        let groups = self.show_all("-shgrpl", "-shgrp").await?;
        let mut result = Ok(());
        for pool in pools {
            result = result.and(self.set_up_pool(pool, &groups).await);
        }
        let complexes = self.complexes().await?;
        for group in self.show_all("-shgrpl", "-shgrp").await? {
            let name = group.name("group_name").strip_prefix(&self.group_prefix);
            if let Some(id) = name.and_then(|rest| rest.strip_prefix('_')).map(PoolId::from) {
                let pool = pools.iter().find(|pool| pool.id == id);
                result = result.and(self.sync_placeholders(&id, &group, pool, &complexes).await);
            }
        }
        result
    }

    /// Defines complexes for the instance id and for these features and sizes. Grid Engine
    /// rejects a job that asks for a complex which it doesn't know.
    pub(super) async fn add_complexes(
        &self,
        features: &[&String],
        sizes: &[&Resources],
    ) -> Result<(), Unknown> {
        // A definition's columns are type, relation, requestable, consumable, default and urgency.
        const CONSUMABLE: &str = "INT <= YES YES 0 0";
        let _turn = self.complex_edits.lock().await;
        let complexes = self.complexes().await?;
        let mut wanted = BTreeMap::from([(self.id_complex.as_str(), "RESTRING == YES NO NONE 0")]);
        wanted.extend(features.iter().map(|name| (name.as_str(), "BOOL == YES NO 0 0")));
        for size in sizes {
            wanted.extend(
                // A resource with a model in its name, such as `gpus:a100`, gets no complex.
                size.named()
                    .filter(|(name, _)| !name.contains(':'))
                    .map(|(name, _)| (name, CONSUMABLE)),
            );
            if size.has_gpus() && complexes.all.iter().all(|it| it.meaning != Meaning::Gpus) {
                wanted.insert("gpu", CONSUMABLE);
            }
        }
        wanted.retain(|name, _| complexes.get(name).is_none());
        if wanted.is_empty() {
            return Ok(());
        }
        // `-Mc` replaces the whole table, so the existing definitions are sent along.
        let lines = wanted.iter().map(|(name, definition)| format!("{name} {name} {definition}\n"));
        self.qconf_from_file("-Mc", &format!("{}{}", complexes.text, join(lines, ""))).await
    }

    /// Makes the pool's host groups, unless they are among `groups`, and adds it to its queues.
    async fn set_up_pool(&self, pool: &PoolShapes, groups: &[Object]) -> Result<(), Unknown> {
        self.set_up_groups(&pool.id, groups).await?;
        let group = self.queue_group(&pool.id);
        // Each host's definition limits its own slots. The queue has a limit too, which only needs
        // to be high enough for the pool's largest size.
        let Some(slots) = pool.sizes.iter().map(|size| size.cpus.floor()).max() else {
            return Ok(());
        };
        let slots = format!("[{group}={slots}]");
        for queue in &pool.queues {
            let settings = self.qconf(&["-sq", queue]).await.map_err(|Unknown(error)| {
                Unknown(format!("pool {} needs the queue {queue}, so make it: {error}", pool.id))
            })?;
            let values = |key| {
                let values = settings.lines().filter_map(move |line| line.strip_prefix(key));
                values.flat_map(|values| values.split([' ', ',']))
            };
            let has_value = |key, item: &str| values(key).any(|value| value == item);
            let sets_slots =
                |group: &str| values("slots").any(|it| it.starts_with(&format!("[{group}=")));
            // An admin's own number for the pool stands. Ours beside it would be ambiguous, and
            // Grid Engine would then not use the hosts.
            if sets_slots(&self.host_group(&pool.id)) {
                let ours = sets_slots(&group).then(|| format!("{queue}@{group}"));
                self.edit_queues(&["-purge", "queue", "slots"], ours.as_slice()).await?;
            } else if !has_value("slots", &slots) {
                self.edit_queues(&["-mattr", "queue", "slots", &slots], &[queue]).await?;
            }
            if !has_value("hostlist", &group) {
                self.edit_queues(&["-aattr", "queue", "hostlist", &group], &[queue]).await?;
            }
        }
        Ok(())
    }
}
