//! Works out what a Grid Engine job needs. It takes the job's [`Row`], and returns its [`Needs`]:
//! the queues and pools that would take it, and its [`Shape`] on any of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
};

use headcount_core::{
    model::{Placement, Shape},
    units::{Amount, PoolId, Resources},
};
use jiff::Timestamp;

use super::{
    complexes::{self, Complex, Meaning},
    layout::Layout,
    lookups::Target,
    matching::{self, Cell, Match},
    qstat::Row,
};
use crate::blocks::Blocks;

/// What one job needs, and where it may run.
pub(super) struct Needs<'a> {
    /// Its shape, as if every target took it.
    shape: Shape,
    /// The licences that it takes.
    pub(super) licences: Resources,
    /// The targets that would take it. There are none if it asks for a queue that has no target.
    pub(super) matches: Vec<Match<'a>>,
}

impl Needs<'_> {
    /// Whether the machines of any one pool could hold the job.
    pub(super) fn fits_a_pool(&self) -> bool {
        let shape = &self.shape;
        self.matches.iter().filter_map(|it| it.target.pool.as_ref()).any(|pool| {
            let holds = |size: &Resources| {
                size.holds(&shape.placement.least_host) > 0
                    && size.holds(&shape.each).saturating_mul(pool.max_nodes) >= shape.ranks
            };
            shape.admits(&[], |name| pool.may_have(name)) && pool.sizes.iter().any(holds)
        })
    }
}

impl<'a> Cell<'a> {
    /// Returns the job's needs, or the reason why no new host would let it run. `licences` says
    /// which complexes are licences.
    pub(super) fn needs(
        self,
        row: &Row,
        licences: &BTreeMap<String, Amount>,
    ) -> Result<Needs<'a>, String> {
        let mut first_reason = None;
        for layouts in Layout::all(row, self.lookups)?.chunk_by(|a, b| a.is_like(*b)) {
            let mut matches = None::<Vec<_>>;
            for layout in layouts {
                match self.matches(row, *layout) {
                    Ok(more) => matches.get_or_insert_default().extend(more),
                    Err(reason) => first_reason = first_reason.or(Some(reason)),
                }
            }
            if let Some(matches) = matches {
                let (shape, licences) = self.shape(row, layouts[0], licences, &matches);
                return Ok(Needs { shape, licences, matches });
            }
        }
        Err(first_reason.unwrap_or_default())
    }

    /// It is an error if pools serve the job's queues, and none of them would take it.
    fn matches(self, row: &Row, layout: Layout<'_>) -> Result<Vec<Match<'a>>, String> {
        let (mut matches, mut reason) = (vec![], None);
        let targets = self.lookups.targets.iter();
        for target in targets.filter(|it| Self::names_queue(row, it.queue_name())) {
            match self.try_match(row, layout, target) {
                // A job on several hosts needs only one of them there, which may be the site's own.
                Ok(_) if layout.ranks == 1 && !self.may_be_master(row, target) => {
                    reason = reason.or(target.pool.as_ref().map(|_| "named hosts".to_owned()));
                }
                Ok(found) => matches.push(found),
                Err(why) => reason = reason.or(target.pool.as_ref().map(|_| why)),
            }
        }
        let is_master = |it: &Match<'_>| self.may_be_master(row, it.target);
        if matches.iter().filter(|it| it.target.pool.is_some()).any(is_master) {
            matches.retain(is_master);
        }
        let has_pool = matches.iter().any(|it| it.target.pool.is_some());
        reason.filter(|_| !has_pool).map_or(Ok(matches), Err)
    }

    /// Returns what the job needs of its machines, and the licences that it takes.
    fn shape(
        self,
        row: &Row,
        layout: Layout<'_>,
        licences: &BTreeMap<String, Amount>,
        matches: &[Match<'_>],
    ) -> (Shape, Resources) {
        let Layout { ranks, slots_per_rank, spread, .. } = layout;
        let mut shape =
            Shape { ranks, spread, ..Shape::of(Resources::new(slots_per_rank.into(), 0, 0)) };
        let (mut features, mut licences_needed) = (BTreeSet::new(), Resources::default());
        let all_pools_have = |complex: &Complex| {
            let mut pools = matches.iter().filter_map(|it| it.target.pool.as_ref());
            pools.all(|pool| matching::has(pool, complex))
        };
        let raise = |resources: &mut Resources, name: &str, amount: Amount| {
            resources.set(name, amount.max(resources.get(name)));
        };
        for complex in self.complexes.all.iter().filter(|it| it.meaning != Meaning::Slots) {
            let name = complex.name.as_str();
            let is_licence = licences.contains_key(name);
            // A job uses up a consumable's default amount even if it doesn't ask for any, but only
            // where that consumable is defined.
            let has_default = complex.consumable && (is_licence || all_pools_have(complex));
            let default = has_default.then_some(complex.default.as_str());
            let Some(value) = row.request(name).or(default) else { continue };
            let amount = complex.parse_amount(value).unwrap_or_default();
            let least_host = &mut shape.placement.least_host;
            match (complex.meaning, complex.resource()) {
                (Meaning::Exclusive, _) => shape.exclusive |= complexes::is_true(value),
                _ if is_licence => {
                    let copies = if complex.per_job { 1 } else { layout.slots() };
                    licences_needed.set(name, amount.times(copies));
                }
                _ if self.is_of_a_queue(name) && !all_pools_have(complex) => {}
                (Meaning::Feature, _) if complexes::is_true(value) => {
                    features.insert(name.to_owned());
                }
                (Meaning::Other, _) if ["num_proc", "m_thread", "m_core"].contains(&name) => {
                    raise(least_host, "cpus", amount);
                }
                // Several complexes can stand for memory, and the largest request wins.
                (_, Some(resource)) if complex.consumable && !complex.per_job => {
                    raise(&mut shape.each, resource, amount.times(slots_per_rank));
                }
                (_, Some(resource)) if name.ends_with("_total") && !complex.consumable => {
                    raise(least_host, resource, amount);
                }
                (_, Some(resource)) => {
                    raise(&mut shape.each, resource, amount.split(ranks.into()));
                    if ranks > 1 {
                        raise(least_host, resource, amount);
                    }
                }
                _ => {}
            }
        }
        shape.features.extend((!features.is_empty()).then_some(features));
        (shape, licences_needed)
    }

    /// The job's shape, if it may use only these of its matches.
    pub(super) fn shape_on(self, row: &Row, needs: &Needs<'_>, matches: &[&Match<'_>]) -> Shape {
        let mut shape = needs.shape.clone();
        let targets = || self.lookups.targets.iter();
        let named = || targets().filter(|it| Self::names_queue(row, it.queue_name()));
        let names_any = !row.hard_req_queue.is_empty() || row.request("qname").is_some();
        let is_matched = |target: &Target| matches.iter().any(|it| std::ptr::eq(it.target, target));
        if names_any || !targets().all(is_matched) {
            shape.queues = matches.iter().map(|it| it.target.queue_name().to_owned()).collect();
        }
        if matches.is_empty() {
            // No pool may have these queues, but an empty set would mean any queue.
            let places = row.named_queues().chain(row.request("qname"));
            shape.queues = places.filter_map(|it| it.split('@').next()).map(Into::into).collect();
            return shape;
        }

        if let Some(limit) = row.time_limit() {
            let pools = matches.iter().filter_map(|it| it.target.pool.as_ref());
            let outlasted = pools.flat_map(|pool| {
                Blocks(slice::from_ref(pool)).outlasted_by(limit, Timestamp::now())
            });
            shape.placement.outlasts = outlasted.collect();
        }

        // A pool's hosts may have the job's slots in any one of its queues.
        let mut quotas = BTreeMap::<&PoolId, u32>::new();
        for found in matches {
            if let Some(pool) = &found.target.pool {
                let most = quotas.entry(&pool.id).or_default();
                *most = found.slots_per_host.unwrap_or(u32::MAX).max(*most);
            }
        }
        let pools = named().filter_map(|it| Some(&it.pool.as_ref()?.id));
        let loosest = quotas.values().copied().max().unwrap_or(u32::MAX);
        let tighter = quotas.iter().filter(|(_, most)| **most < loosest);
        shape.placement = Placement {
            excluded_pools: pools.filter(|id| !quotas.contains_key(id)).cloned().collect(),
            max_cpus_per_host: (loosest < u32::MAX).then_some(loosest),
            max_cpus_in_pool: tighter.map(|(id, most)| ((*id).clone(), *most)).collect(),
            ..shape.placement
        };

        let has_own_host = matches.iter().any(|it| it.target.pool.is_none());
        let rules_out_hosts =
            !shape.placement.excluded_pools.is_empty() || named().any(|it| it.pool.is_none());
        if !has_own_host && rules_out_hosts {
            // A pool's name counts as one of its features, which the site's own hosts lack.
            let features = shape.features.pop().unwrap_or_default();
            let with =
                |pool: &&PoolId| features.iter().cloned().chain([pool.to_string()]).collect();
            shape.features = quotas.keys().map(with).collect();
        }
        if row.request("hostname").is_some() || row.named_queues().any(|it| it.contains('@')) {
            shape.placement.excluded_hosts = self.shunned_hosts(row, &shape, has_own_host);
        }
        shape
    }

    /// The hosts that the job keeps off by their names. Those of ours count only if their pool would
    /// take it, or its shape would change with every node that comes or goes.
    fn shunned_hosts(self, row: &Row, shape: &Shape, has_own_host: bool) -> BTreeSet<String> {
        let new_name = self.hosts.name_of_a_new_host();
        let shunned = self.hosts.all.iter().filter_map(|host| {
            let allows = |name| {
                let mut queues = host
                    .queues()
                    .filter(|it| shape.queues.is_empty() || shape.queues.contains(*it));
                queues.any(|queue| self.names_host(row, queue, &host.name, name))
            };
            match &host.id {
                _ if allows(&host.name) => None,
                Some(id) => allows(new_name).then(|| id.to_string()),
                None => (has_own_host && host.is_open_to_others()).then(|| host.name.clone()),
            }
        });
        shunned.collect()
    }
}
