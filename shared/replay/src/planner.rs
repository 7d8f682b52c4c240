//! The replay's stand-in for the table and `scale`. It takes the fleet and the waiting jobs, makes
//! a snapshot of them, and runs the real planner on it.
//!
//! A plan takes time for each node that it is shown, and most nodes of a large fleet are busy and
//! of no use to any waiting job. Those are given as [`FullNodes`], unless the plan may have to
//! release them.

use std::{collections::BTreeSet, sync::Arc};

use headcount_core::{
    config::Config,
    model::{
        self, Applied, Catalogue, Demand, Heartbeat, Need, PlanState, Report, Shape, Spending, Wait,
    },
    plan::{FullNodes, Plan, Snapshot, plan},
    table::Read,
    units::{Day, Dollars, Duration, PoolId, Resources, count},
};
use jiff::Timestamp;

use crate::{fleet::Fleet, lines::Line, room::Number};

/// The planner's input, which carries the plan state from one pass to the next.
pub(crate) struct Planner {
    snapshot: Snapshot,
    /// Whether every plan is shown every node. Tests compare the results both ways.
    pub(crate) lists_all: bool,
    /// How many nodes the last plan was shown.
    pub(crate) nodes_shown: u32,
}

/// What a pass has found of the waiting jobs.
#[derive(Default)]
pub(crate) struct Pass {
    /// The shapes that no pool could ever run.
    pub(crate) impossible: Vec<Shape>,
    /// The lines whose jobs wait for more than a boot, as at a cap.
    pub(crate) held_back: BTreeSet<usize>,
    /// Whether it has launched or ended any machine, so that the caps have changed.
    pub(crate) changed_caps: bool,
    /// Whether it has released a node or taken one back.
    pub(crate) changed_intents: bool,
}

impl Planner {
    pub(crate) fn new(config: &Config, catalogues: Vec<Read<Catalogue>>, start: Timestamp) -> Self {
        let snapshot = Snapshot {
            ledger: None,
            applied: Arc::new(Applied { config: config.clone(), applied_at: start }),
            fleet: model::Fleet::Running,
            catalogues,
            launches: vec![],
            nodes: vec![],
            full_nodes: vec![],
            heartbeat: None,
            report: Arc::default(),
            runs: vec![],
            damaged: vec![],
        };
        Self { snapshot, lists_all: false, nodes_shown: 0 }
    }

    /// When the last plan asked to be run again, such as at the end of an idle timeout.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.snapshot.ledger.as_ref()?.deadline
    }

    /// Each `max_cost_per_month`, with its pool unless it is the cluster's.
    fn monthly_caps(&self) -> impl Iterator<Item = (Option<&PoolId>, Dollars)> {
        let config = &self.snapshot.applied.config;
        let pools = config.pools.iter().map(|(id, pool)| (Some(id), pool.max_cost_per_month));
        pools.chain([(None, config.max_cost_per_month)]).filter_map(|(id, cap)| Some((id, cap?)))
    }

    pub(crate) fn has_monthly_cap(&self) -> bool {
        self.monthly_caps().next().is_some()
    }

    /// The meters as they read now, if any cap goes by them.
    fn meters(&self, now: Timestamp) -> Option<Spending> {
        Some(self.snapshot.ledger.as_ref().filter(|_| self.has_monthly_cap())?.spending.at(now))
    }

    /// When a monthly cap will be reached at the present rates, or else when the next month begins.
    pub(crate) fn next_budget_change(&self, now: Timestamp) -> Option<Timestamp> {
        let meters = self.meters(now)?;
        let reached = self.monthly_caps().filter_map(|(pool, cap)| {
            let meter = pool.map_or(Some(meters.total()), |id| meters.pools.get(id).copied())?;
            let left = Some(cap - meter.this_month).filter(|left| *left > Dollars::ZERO)?;
            Some(now + Duration::seconds(1) * (left * 3600).buys(meter.per_hour).saturating_add(1))
        });
        reached.chain([Day::of(now).last_of_month().end()]).min()
    }

    /// Plays one pass of the agent and one of `scale`. Each demand comes with its place in `lines`.
    pub(crate) fn pass(
        &mut self,
        fleet: &mut Fleet<'_>,
        demand: &[(usize, Demand)],
        lines: &[Line],
        now: Timestamp,
    ) -> Pass {
        let lists_all = self.lists_all
            || fleet.has_expired_nodes(now)
            || self
                .meters(now)
                .is_some_and(|it| it.spent_budgets(&self.snapshot.applied.config).next().is_some())
            || demand.iter().any(|(line, _)| lines[*line].is_held_back);
        let shown = if lists_all { all_nodes(fleet) } else { nodes_of_use(fleet, demand, lines) };
        let mut plan = self.plan(fleet, &shown, demand, now);
        if !lists_all && plan.as_ref().is_some_and(|it| is_capped(&it.ledger)) {
            plan = self.plan(fleet, &all_nodes(fleet), demand, now);
        }

        let mut pass = Pass::default();
        if let Some(plan) = plan {
            pass.changed_intents = !plan.intents.iter().all(|(id, it)| fleet.only_cordons(id, *it));
            fleet.carry_out(&plan, now);
            pass.changed_caps = !(plan.launches.is_empty() && plan.ends.is_empty());
            self.snapshot.ledger = Some(Read::unstored(plan.ledger));
        }
        for waiting in self.snapshot.ledger.iter().flat_map(|state| &state.waiting) {
            let Need::Jobs { shape, .. } = &waiting.need else { continue };
            if matches!(waiting.why, Wait::NoPool | Wait::TooLarge | Wait::TooWide { .. }) {
                pass.impossible.push(shape.clone());
            } else if !waiting.why.is_routine() {
                pass.held_back
                    .extend(demand.iter().find(|(_, it)| it.shape == *shape).map(|it| it.0));
            }
        }
        pass
    }

    /// Plans with these nodes listed, and the rest only counted.
    fn plan(
        &mut self,
        fleet: &Fleet<'_>,
        shown: &BTreeSet<Number>,
        demand: &[(usize, Demand)],
        now: Timestamp,
    ) -> Option<Plan> {
        let members: Vec<_> = shown.iter().filter_map(|number| fleet.member(*number)).collect();
        let mut busy: Vec<_> = fleet.pools.iter().map(|pool| pool.busy.clone()).collect();
        for member in members.iter().filter(|it| it.is_kept() && it.jobs > 0) {
            busy[member.pool].entry(member.kind()).and_modify(|count| *count -= 1);
        }
        let full = fleet.pools.iter().zip(busy).flat_map(|(pool, counts)| {
            let counts = counts.into_iter().filter(|(_, count)| *count > 0);
            counts.map(|((price_per_hour, cpus), count)| FullNodes {
                cpus,
                pool: pool.id.clone(),
                count,
                price_per_hour,
            })
        });
        let joined = members.iter().filter(|it| it.has_host());
        let report = Report {
            hosts: joined.map(|it| (it.node.id().clone(), it.sighting())).collect(),
            demand: demand.iter().map(|(_, it)| it.clone()).collect(),
            ..Report::default()
        };

        self.nodes_shown = count(members.len());
        let snapshot = &mut self.snapshot;
        snapshot.full_nodes = full.collect();
        snapshot.heartbeat = Some(Arc::new(Heartbeat::vouching(report.watching_since, now)));
        snapshot.report = Arc::new(report);
        snapshot.nodes.extend(members.iter().map(|it| it.node.clone()));
        let plan = plan(snapshot, now);
        // The snapshot shares each node with its member, so an edit would otherwise copy it.
        snapshot.nodes.clear();
        plan
    }
}

fn is_capped(state: &PlanState) -> bool {
    state.waiting.iter().any(|it| matches!(it.why, Wait::Capped { .. } | Wait::TooWide { .. }))
}

fn all_nodes(fleet: &Fleet<'_>) -> BTreeSet<Number> {
    let nothing = Resources::default();
    let rooms = fleet.pools.iter().flat_map(|pool| [&pool.room, &pool.closed_room]);
    let busy = rooms.flat_map(|room| room.busy_with(&nothing));
    busy.chain(fleet.noteworthy.iter().copied()).collect()
}

/// The nodes that a plan can't do without. Each waiting rank takes room on one node at most, so a
/// shape has no use for more open nodes than there are ranks. It may turn any cordoned one down.
fn nodes_of_use(fleet: &Fleet<'_>, demand: &[(usize, Demand)], lines: &[Line]) -> BTreeSet<Number> {
    let ranks = demand.iter().map(|(_, it)| it.count as usize * it.shape.ranks as usize).sum();
    let with_room =
        demand.iter().filter(|(_, it)| !it.shape.exclusive).flat_map(|(line, demand)| {
            let pools = || lines[*line].pools.iter().map(|pool| &fleet.pools[*pool]);
            let open = pools().flat_map(|pool| pool.room.busy_with(&demand.shape.each)).take(ranks);
            open.chain(pools().flat_map(|pool| pool.closed_room.busy_with(&demand.shape.each)))
        });
    with_room.chain(fleet.noteworthy.iter().copied()).collect()
}
