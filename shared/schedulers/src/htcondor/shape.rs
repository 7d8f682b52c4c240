//! Works out the shape of each waiting job, from HTCondor's verdicts on it and each machine.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use headcount_core::{
    model::{Placement, PoolType, Shape},
    ports::Unknown,
    units::{NodeId, PoolId, Resources},
};

use super::{
    HtCondor,
    ad::{Ad, Names},
    listing::Listing,
    machine_ad::{self, Offered},
    matching::{Side, Verdict},
    slots::Machine,
};
use crate::support::lock;

/// How many nodes must refuse a job, with none taking it, to show that we are wrong about their ads.
/// One may merely be sick, or be the one that the job has failed on.
const REFUSALS_TO_DOUBT: usize = 2;

/// What would let a job run.
#[derive(Clone)]
pub(super) enum Need {
    Room(Shape),
    /// No pool's machines meet its requirements, and its shape says so.
    AnotherPool(Shape),
    /// Only some machines that are there do. These are ours among them.
    CertainMachines(Vec<NodeId>),
    /// Its deferral time must come closer.
    Time,
    /// It has yet to be matched, or no pool's sizes are known.
    Unknown,
}

impl HtCondor {
    /// Returns what each of these jobs needs, in the same order, or `None` if HTCondor can't evaluate it.
    pub(super) async fn needs(
        &self,
        jobs: &[&Ad],
        listing: &Listing,
    ) -> Result<Vec<Option<Need>>, Unknown> {
        let pools = lock(&self.pools).clone();
        let offered = machine_ad::offered(&pools, listing, self.domain.as_deref());
        let machines: Vec<_> = listing.machines.iter().filter(|it| it.is_available()).collect();
        let present: Vec<_> = machines.iter().map(|it| machine_ad::of(it, listing)).collect();
        let named_by_slots: Names = present.iter().flat_map(Ad::references).collect();

        let (mut sides, mut by_ad) = (vec![], HashMap::new());
        let side_of = |ad: &&Ad| {
            let relevant = Side::relevant_of_job(ad, &named_by_slots, &listing.resources);
            *by_ad.entry(relevant).or_insert_with_key(|relevant| {
                sides.push(Side::of_job(relevant));
                sides.len() - 1
            })
        };
        let indexes: Vec<_> = jobs.iter().map(side_of).collect();

        // Most jobs refer to the same few attributes, so the machines are cut down only a few times.
        let mut slots = HashMap::<_, Vec<_>>::new();
        for names in sides.iter().map(|job| &job.references) {
            let ads = offered.iter().map(|it| &it.ad).chain(&present);
            slots.entry(names).or_insert_with(|| ads.map(|ad| Side::of_slot(ad, names)).collect());
        }
        // The pools come first, since no job gets a node without their verdicts.
        let mut pairs: Vec<_> =
            sides.iter().map(|job| (job, &slots[&job.references][..offered.len()])).collect();
        pairs.extend(sides.iter().map(|job| (job, &slots[&job.references][offered.len()..])));
        self.evaluate(&pairs, &listing.resources).await?;

        let cache = lock(&self.verdicts);
        let needs = sides.iter().map(|job| {
            let mut verdicts = slots[&job.references].iter().map(|slot| cache.get(job, slot));
            let on_offers =
                offered.iter().zip(verdicts.by_ref()).map(|(it, verdict)| Some((it, verdict?)));
            let Some(on_offers) = on_offers.collect::<Option<Vec<_>>>() else {
                return Some(Need::Unknown);
            };
            if on_offers.iter().any(|(_, verdict)| !verdict.is_readable) {
                return None;
            }
            let present = machines.iter().zip(verdicts);
            let present = present.filter_map(|(machine, verdict)| {
                let Verdict { matches, request, .. } = verdict?;
                Some(Present {
                    machine,
                    matches: *matches,
                    has_room: machine.free.holds(request) > 0,
                })
            });
            Some(need(&on_offers, &present.collect::<Vec<_>>()))
        });
        let needs: Vec<_> = needs.collect();
        Ok(indexes.into_iter().map(|index| needs[index].clone()).collect())
    }
}

/// How a job stands with a machine that is there.
struct Present<'a> {
    machine: &'a Machine,
    matches: bool,
    has_room: bool,
}

fn need(offers: &[(&Offered<'_>, &Verdict)], present: &[Present<'_>]) -> Need {
    let Some((_, first)) = offers.first() else { return Need::Unknown };
    if first.is_deferred {
        return Need::Time;
    }
    let (taking, refusing): (Vec<_>, Vec<_>) =
        offers.iter().partition(|(offer, verdict)| verdict.matches && !is_belied(offer, present));
    let least = |offers: &[(&Offered<'_>, &Verdict)]| -> Resources {
        offers.iter().map(|(_, verdict)| &verdict.request).min().cloned().unwrap_or_default()
    };
    if taking.is_empty() && present.iter().any(|it| it.matches) {
        let matching = present.iter().filter(|it| it.matches);
        return Need::CertainMachines(matching.filter_map(|it| it.machine.node.clone()).collect());
    }
    let mut shape = Shape::of(least(if taking.is_empty() { offers } else { &taking }));
    // A request may depend on the machine, as `TARGET.Cpus` does.
    shape.exclusive = taking.iter().any(|(_, it)| it.request.cpus > shape.each.cpus)
        && taking.iter().all(|(offer, it)| it.request.cpus >= offer.size.cpus);
    // The planner rules out machines that are too small by itself, and can then say what they lack.
    let refusing: Vec<_> =
        refusing.iter().map(|it| it.0).filter(|it| it.size.holds(&shape.each) > 0).collect();
    shape.placement = exclusions(&taking.iter().map(|it| it.0).collect::<Vec<_>>(), &refusing);
    let has_no_pool = taking.is_empty() && !refusing.is_empty();
    if has_no_pool {
        shape.placement.excluded_pools.extend(offers.iter().map(|(it, _)| it.pool.id.clone()));
    }
    shape.placement.excluded_hosts = refusers(present, &shape.placement.excluded_pools);
    if has_no_pool { Need::AnotherPool(shape) } else { Need::Room(shape) }
}

/// Names the machines that have room for a job and refuse it. The nodes of an excluded pool are left
/// out, or the shape would change as they come and go, and the job's wait would keep starting again.
fn refusers(present: &[Present<'_>], excluded: &BTreeSet<PoolId>) -> BTreeSet<String> {
    let refusing = present.iter().filter(|it| it.has_room && !it.matches).map(|it| it.machine);
    let names = refusing.filter_map(|machine| {
        let Some(id) = &machine.node else { return Some(machine.name.clone()) };
        let pool = machine.ad.text("headcountpool");
        pool.is_none_or(|pool| !excluded.contains(&pool.into())).then(|| id.to_string())
    });
    names.collect()
}

/// Whether the nodes that were launched from this offer refuse a job that its ad accepts. An image may
/// have a `START` of its own, and each further node would then be bought in vain.
fn is_belied(offer: &Offered<'_>, present: &[Present<'_>]) -> bool {
    let nodes =
        || present.iter().filter(|it| it.machine.node.is_some() && offer.describes(it.machine));
    // The first test only saves time: most jobs are refused by no machine at all.
    present.iter().filter(|it| !it.matches).nth(REFUSALS_TO_DOUBT - 1).is_some()
        && nodes().filter(|it| it.has_room).count() >= REFUSALS_TO_DOUBT
        && nodes().all(|it| !it.matches)
}

/// Rules out the offers that refuse a job, as whole pools, capacity types or instance types.
fn exclusions(taking: &[&Offered<'_>], refusing: &[&Offered<'_>]) -> Placement {
    let mut placement = Placement::default();
    let pools: BTreeMap<_, _> = refusing.iter().map(|it| (&it.pool.id, it.pool)).collect();
    for (id, pool) in pools {
        let mut types = BTreeMap::<_, BTreeSet<_>>::new();
        for offer in taking.iter().filter(|it| it.pool.id == *id) {
            types.entry(offer.capacity_type).or_default().insert(offer.instance_type);
        }
        // A job can't be planned with different types for each way of buying. It gets the widest choice.
        let Some(widest) = types.values().max_by_key(|it| it.len()) else {
            placement.excluded_pools.insert(id.clone());
            continue;
        };
        let narrower = pool.offers.iter().filter(|it| types.get(&it.capacity_type) != Some(widest));
        placement.excluded_offers.extend(narrower.cloned());
        let others =
            refusing.iter().filter(|it| it.pool.id == *id && !widest.contains(it.instance_type));
        let others =
            others.map(|it| PoolType { pool: id.clone(), instance_type: it.instance_type.clone() });
        placement.excluded_types.extend(others);
    }
    placement
}
