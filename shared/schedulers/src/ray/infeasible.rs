//! Finds the work that can never run, which Ray calls *infeasible*. It takes the cluster's state and
//! the pools, and returns that work with a warning for each kind of it.
//!
//! Ray can be set to fail such tasks as soon as it is told of them. So work counts only if no machine
//! could ever hold it, and never for a cap or a shortage.

use std::collections::BTreeSet;

use headcount_core::{
    config::ray,
    model::{Shape, Shortfall, Wait},
    ports::PoolShapes,
    units::{Resources, printable},
};

use super::{
    blocked::Blocked,
    demand::DemandReader,
    resources,
    wire::{ClusterState, DEAD, Gang, Request},
};

/// The work that no pool and no live node could hold.
#[derive(Default)]
pub(super) struct Infeasible {
    pub(super) requests: Vec<Request>,
    pub(super) gangs: Vec<Gang>,
    /// Sentences for the drivers, which name what is missing.
    pub(super) warnings: BTreeSet<String>,
}

impl Infeasible {
    /// Finds nothing while any pool's sizes are unknown.
    pub(super) fn find(
        state: &ClusterState,
        pools: &[PoolShapes],
        reader: &DemandReader<'_>,
    ) -> Self {
        let mut found = Self::default();
        if pools.iter().any(|pool| pool.sizes.is_empty()) {
            return found;
        }
        let live = state.nodes.iter().filter(|node| node.status != DEAD);
        let live: BTreeSet<_> = live.map(|node| resources::from_bundle(&node.total)).collect();
        let sizes: Vec<_> = pools.iter().flat_map(|pool| &pool.sizes).collect();

        for request in state.requests.iter().filter_map(|counted| counted.request.as_ref()) {
            let shape = reader.shape(request);
            if let Some(cause) = cause(shape.as_ref(), &sizes, &live) {
                found.warn(&format!("a task or actor that needs {:?}", request.bundle), &cause);
                // Ray fails tasks by their resources alone, and would take with it those that ask
                // for the same amounts and for no label.
                found.requests.extend(shape.is_ok().then(|| request.clone()));
            }
        }
        for gang in &state.gangs {
            let Some(job) = reader.gang_job(gang).transpose() else { continue };
            if let Some(cause) = cause(job.as_ref().map(|job| &job.shape), &sizes, &live) {
                let (id, ..) = gang.id_strategy_and_state();
                found.warn(&format!("the placement group {id}"), &cause);
                found.gangs.push(gang.clone());
            }
        }
        found
    }

    fn warn(&mut self, work: &str, cause: &str) {
        self.warnings
            .insert(printable(format!("headcount can't launch a node for {work}: {cause}.")));
    }
}

/// Why neither a new machine of these sizes nor a live node could ever run it, if that is so.
fn cause(
    shape: Result<&Shape, &Blocked>,
    sizes: &[&Resources],
    live: &BTreeSet<Resources>,
) -> Option<String> {
    let shape = match shape {
        Ok(shape) => shape,
        Err(why @ Blocked::Labels(_)) => return Some(format!("it asks for {why}")),
        Err(_) => return None,
    };
    let mut components = [shape].into_iter().chain(&shape.placement.other_components);
    let fits = |each| sizes.iter().copied().chain(live).any(|size| size.holds(each) > 0);
    let each = &components.find(|it| !fits(&it.each))?.each;
    let sizes: Vec<_> = sizes.iter().copied().map(in_rays_words).collect();
    let shortfall = Shortfall::of(&in_rays_words(each), &sizes.iter().collect::<Vec<_>>());
    Some(shortfall.map_or_else(|| Wait::TooLarge.to_string(), |it| it.to_string()))
}

/// A driver's author knows a model of GPU as an `accelerator_type`.
fn in_rays_words(size: &Resources) -> Resources {
    size.iter().map(|(name, amount)| (ray::resource_in_ray(name), amount)).collect()
}
