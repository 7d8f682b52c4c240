//! Runs the planner without acting on its plan, for `plan` and `agent --observe-only`.
//!
//! It takes a snapshot of the table, and returns what the `scale` function would do with it. The
//! planner is a pure function, so running it here changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    config::{Config, Pool},
    model::{End, Intent, Launch, Node, Offer, Source},
    plan::{Plan, Snapshot, plan},
    units::{Dollars, InstanceType, NodeId, PoolId, join, plural, printable},
};
use jiff::Timestamp;
use serde::Serialize;

use crate::describe;

/// What one pass of `scale` would do. This is also the output of `plan --json`.
#[derive(Serialize)]
pub(crate) struct DryRun {
    launches: Vec<PlannedLaunch>,
    nodes: Vec<NodeChange>,
    /// A sentence for each demand that would still be waiting after the pass.
    waiting: Vec<String>,
    /// For each pool with patterns, the types that it can launch. It is null until the cloud has
    /// been asked about those patterns.
    types: BTreeMap<PoolId, Option<BTreeSet<InstanceType>>>,
}

#[derive(Serialize)]
struct PlannedLaunch {
    pool: PoolId,
    count: u32,
    /// The offers that the cloud may choose from. This is empty if the launch starts stopped nodes,
    /// whose machines exist already.
    offers: Vec<Offer>,
    /// The most that each node would cost.
    price_per_hour: Dollars,
    /// Whether a price is unknown, and so is left out of that.
    unpriced: bool,
}

#[derive(Serialize)]
struct NodeChange {
    instance_id: NodeId,
    action: &'static str,
    reason: String,
}

impl DryRun {
    /// Plans one pass over `snapshot`.
    pub(crate) fn of(snapshot: &Snapshot, now: Timestamp) -> Self {
        // The planner returns nothing when it has nothing to change. Whatever the stored plan state
        // lists as waiting is then still waiting, and should still be shown.
        let plan = plan(snapshot, now).unwrap_or_else(|| Plan {
            ledger: snapshot.ledger.as_deref().cloned().unwrap_or_default(),
            ..Default::default()
        });
        let pools = snapshot.applied.config.pools.iter();
        let types =
            pools.filter(|(_, pool)| pool.machines().has_type_patterns()).map(|(id, pool)| {
                let catalogue =
                    snapshot.catalogues.iter().find(|it| it.pool == *id && it.answers(pool));
                let types = catalogue.map(|it| {
                    it.stock.listings.iter().map(|it| it.offer.instance_type.clone()).collect()
                });
                (id.clone(), types)
            });
        Self {
            types: types.collect(),
            launches: plan.launches.iter().map(|it| PlannedLaunch::of(it, snapshot)).collect(),
            nodes: snapshot.nodes.iter().filter_map(|node| NodeChange::of(node, &plan)).collect(),
            waiting: plan.ledger.waiting.iter().map(|it| describe::waiting(it, now)).collect(),
        }
    }

    /// Takes back what it says of the types of the pools whose patterns differ from those in `applied`,
    /// since a preview asks no cloud.
    pub(crate) fn forget_types_unless_in(mut self, applied: &Config, new: &Config) -> Self {
        for (id, types) in &mut self.types {
            let [old, new] = [applied, new].map(|config| config.pools.get(id).map(Pool::machines));
            types.take_if(|_| old != new);
        }
        self
    }

    /// Returns a line for each action, for each demand that waits, and for each pool with patterns.
    pub(crate) fn render(&self) -> String {
        let launches = self.launches.iter().map(PlannedLaunch::render);
        let changes = (self.nodes.iter())
            .map(|it| format!("{} {}: {}", it.action, it.instance_id, printable(&it.reason)));
        let mut lines: Vec<_> = launches.chain(changes).collect();
        if lines.is_empty() {
            lines.push("Nothing to do.".to_owned());
        }
        lines.extend(self.waiting.iter().map(|line| format!("waiting: {line}")));
        lines.extend(self.types.iter().map(|(pool, types)| match types {
            Some(types) if types.is_empty() => format!("types of {pool}: none"),
            Some(types) => format!("types of {pool}: {}", join(types, ", ")),
            None => format!("types of {pool}: not looked up yet"),
        }));
        lines.join("\n")
    }
}

impl PlannedLaunch {
    fn of(launch: &Launch, snapshot: &Snapshot) -> Self {
        let offers =
            if let Source::New { offers, .. } = &launch.source { offers.clone() } else { vec![] };
        let catalogue = snapshot.catalogues.iter().find(|it| it.pool == launch.pool);
        let price = |offer| catalogue?.listing(offer)?.price_per_hour;
        Self {
            unpriced: offers.iter().any(|offer| price(offer).is_none()),
            pool: launch.pool.clone(),
            count: launch.count(),
            offers,
            price_per_hour: launch.price_per_hour,
        }
    }

    fn render(&self) -> String {
        let Self { pool, count, offers, price_per_hour, unpriced } = self;
        if offers.is_empty() {
            return format!("start {} in {pool}", plural(*count, "stopped node"));
        }
        let price = if *unpriced {
            "an unknown price".to_owned()
        } else {
            format!("up to {price_per_hour} an hour each")
        };
        format!("launch {} in {pool}, at {price}: {}", plural(*count, "node"), join(offers, " or "))
    }
}

impl NodeChange {
    /// Returns `None` if the plan leaves the node alone. If it both changes the node's intent and
    /// stops or terminates the machine, the action shown is the one on the machine.
    fn of(node: &Node, plan: &Plan) -> Option<Self> {
        let intent = plan.intents.get(node.id());
        let action = match (plan.ends.get(node.id()), intent) {
            (Some(End::Stop), _) => "stop",
            (Some(End::Terminate), _) => "terminate",
            (None, Some(Intent::Keep)) => "keep",
            (None, Some(Intent::Release(_))) => "release",
            (None, Some(Intent::Evict(_))) => "evict",
            (None, None) => return None,
        };
        let reason = match intent {
            _ if plan.cordons.contains(node.id()) => Node::CORDONED.to_owned(),
            // Only `Keep` has no reason. As a change, it takes back an earlier release.
            Some(intent) => {
                intent.reason().map_or("it is wanted again".to_owned(), |it| it.to_string())
            }
            None => node.reason(),
        };
        Some(Self { instance_id: node.id().clone(), action, reason })
    }
}
