//! Works out what each pool could launch, for a scheduler that must know before there are nodes.
//!
//! It takes the cluster file and the catalogues, and returns a [`PoolShapes`] for each pool.

use std::collections::BTreeSet;

use crate::{
    config::{Config, MAX_REQUEUES},
    model::{Catalogue, Listing, OfferGroup, PlanState},
    ports::PoolShapes,
    table::Read,
    units::{PoolId, Resources},
};

/// What each pool could launch. A pool whose catalogue is out of date goes by its last known sizes.
/// `plan` is the last plan, which knows how much memory each type really gives to jobs.
pub fn pool_shapes(
    config: &Config,
    catalogues: &[Read<Catalogue>],
    plan: Option<&PlanState>,
) -> Vec<PoolShapes> {
    let pools = config.pools.iter().map(|(id, pool)| {
        let listings = catalogue_of(id, catalogues).into_iter().flat_map(|it| &it.stock.listings);
        let learnt = plan.and_then(|plan| plan.usable_memory_mib.get(id));
        let size = |listing: &Listing| {
            let seen = learnt.and_then(|by_type| by_type.get(&listing.offer.instance_type));
            config.usable_size(
                id,
                &listing.size,
                seen.copied().filter(|_| config.scheduler.has_placeholders()),
            )
        };
        let offers = listings.clone().map(|it| OfferGroup::of(id, &it.offer, &size(it))).collect();
        // Most instance types have two, and only EC2 tells us.
        let threads = listings.clone().map(|listing| listing.threads_per_core.unwrap_or(2));
        let features = listings.clone().flat_map(|it| config.machine_features(&it.offer));
        let types = listings.clone().map(|it| (it.offer.instance_type.clone(), it.local_disks_mib));
        let reservations = catalogue_of(id, catalogues).map(|it| it.reservations.found.clone());
        PoolShapes {
            machine_features: features.map(str::to_owned).collect(),
            scratch: pool.scratch.clone(),
            types: types.collect(),
            type_sizes: listings
                .clone()
                .map(|it| (it.offer.instance_type.clone(), size(it)))
                .collect(),
            reservations: reservations.unwrap_or_default(),
            id: id.clone(),
            queues: pool.queues.clone(),
            features: pool.features.clone(),
            max_nodes: pool.max_nodes.min(config.max_nodes.unwrap_or(u32::MAX)),
            sizes: largest(&listings.map(size).collect()),
            threads_per_core: threads.max().unwrap_or(1),
            disk_gib: pool.machines().disk_gib(),
            offers,
            has_start_commands: !pool.start_commands.is_empty(),
            gpus_per_worker: pool.gpus_per_worker,
            max_requeues: pool.max_requeues.unwrap_or(MAX_REQUEUES),
        }
    });
    pools.collect()
}

/// Whether every pool has a catalogue that was fetched for its present settings.
pub(super) fn are_current(config: &Config, catalogues: &[Read<Catalogue>]) -> bool {
    let mut pools = config.pools.iter();
    pools.all(|(id, pool)| catalogue_of(id, catalogues).is_some_and(|it| it.answers(pool)))
}

fn catalogue_of<'a>(id: &PoolId, catalogues: &'a [Read<Catalogue>]) -> Option<&'a Read<Catalogue>> {
    catalogues.iter().find(|catalogue| catalogue.pool == *id)
}

/// The sizes that fit inside no other. A job that fits any of the sizes fits one of these, so the
/// scheduler needs no placeholders for the rest.
fn largest(sizes: &BTreeSet<Resources>) -> Vec<Resources> {
    let is_covered = |size| sizes.iter().any(|other| other != size && other.holds(size) > 0);
    sizes.iter().filter(|size| !is_covered(*size)).cloned().collect()
}
