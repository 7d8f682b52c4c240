//! Reads the planner's input from the table, in the one order that is safe, and returns it as a
//! [`Snapshot`].

use std::sync::Arc;

use jiff::Timestamp;

use super::{DamagedItem, Read, Table};
use crate::{
    config::{Config, Pool, Site},
    model::{
        Applied, Catalogue, Fleet, Heartbeat, LastRun, Launch, Node, PlanState, Report, Spending,
        State,
    },
    ports::{Key, Kind, Stored, Unknown},
    timing::LEASE,
    timing::is_recent,
    units::{Amount, Dollars, PoolId},
};

/// All that the planner decides from. The items are read one after another while others write, so
/// they are not all from the same instant. See [`Table::snapshot`].
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The plan state that the last plan left, or `None` before the first plan.
    pub ledger: Option<Read<PlanState>>,
    /// The cluster file.
    pub applied: Arc<Applied>,
    /// Whether an operator has stopped the fleet.
    pub fleet: Fleet,
    /// What each pool can launch.
    pub catalogues: Vec<Read<Catalogue>>,
    /// The launches that no plan has deleted yet.
    pub launches: Vec<Read<Launch>>,
    /// Every node, including those whose machine is stopped or lately gone.
    pub nodes: Vec<Read<Node>>,
    /// More nodes, which are only counted. A snapshot of the table has none.
    pub full_nodes: Vec<FullNodes>,
    /// The agent's heartbeat, or `None` if no agent has ever run.
    pub heartbeat: Option<Arc<Heartbeat>>,
    /// The agent's report, which is empty if it has never published one.
    pub report: Arc<Report>,
    /// The last run of each scheduled function that has had one.
    pub runs: Vec<Read<LastRun>>,
    /// The items that can't be read. They are missing from the other fields.
    pub damaged: Vec<DamagedItem>,
}

/// Busy nodes that are to stay, and that have no room which a waiting job needs.
///
/// A replay plans a million times, so it gives such nodes as a number and a plan takes no time over
/// them. They count towards the caps, the floors, the spending and the forecast. No plan can
/// release one, so the caller must list them all when a cap is reached or a node expires.
#[derive(Clone, Debug)]
pub struct FullNodes {
    /// Their pool.
    pub pool: PoolId,
    /// How many there are.
    pub count: u32,
    /// The advertised CPUs of each.
    pub cpus: Amount,
    /// The price of each.
    pub price_per_hour: Dollars,
}

impl Snapshot {
    /// The pool's nodes that are only counted.
    pub(crate) fn full_nodes_in(&self, pool: &PoolId) -> impl Iterator<Item = &FullNodes> {
        self.full_nodes.iter().filter(move |it| it.pool == *pool)
    }

    /// When the report was last known to be true.
    ///
    /// The report and the heartbeat are two items. A heartbeat from before a gap in the agent's
    /// views says nothing about a report from after it, and the other way round.
    pub(crate) fn viewed_at(&self) -> Option<Timestamp> {
        let heartbeat = self.heartbeat.as_ref()?;
        heartbeat.viewed_at.filter(|_| heartbeat.watching_since == self.report.watching_since)
    }

    /// The same, if it is recent enough to act on.
    pub(crate) fn freshly_viewed_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.viewed_at().filter(|at| is_recent(*at, now))
    }

    /// The snapshot as it would be just after `config` was applied, for a preview.
    ///
    /// The clouds have not been asked about the new settings, so each pool keeps the stock that it
    /// has. An image or a base template that the file changes is taken to be a different one.
    pub fn with_config(mut self, config: Config, now: Timestamp) -> Self {
        let catalogues = self.catalogues.iter().filter_map(|old| {
            let (was, pool) =
                (self.applied.config.pools.get(&old.pool)?, config.pools.get(&old.pool)?);
            let mut stock = old.stock.clone();
            if was.machines().image() != pool.machines().image() {
                pool.machines().image().clone_into(&mut stock.image);
            }
            let template = |pool: &Pool| pool.aws.as_ref()?.launch_template.clone();
            if template(was) != template(pool) {
                stock.launch_template = template(pool);
            }
            let machines = pool.machines();
            stock.listings.retain(|it| machines.allows_type(&it.offer.instance_type));
            let new = Catalogue::new(old.pool.clone(), pool, stock, now);
            Some(Read::unstored(new.with_reservations(old.reservations.clone())))
        });
        self.catalogues = catalogues.collect();
        self.applied = Arc::new(Applied { config, applied_at: now });
        self
    }

    /// `scale`'s copy of the month's spending, which it makes once there is a plan.
    pub(crate) fn spending_copy(&self) -> Option<&Spending> {
        self.runs.iter().find_map(|run| run.spending.as_ref())
    }

    /// The meters that the next plan carries on from.
    pub(crate) fn spending(&self) -> Option<&Spending> {
        self.ledger.as_ref().map(|state| &state.spending).or_else(|| self.spending_copy())
    }

    /// Says what has been lost, if there has been a plan and its item is gone or damaged.
    pub(crate) fn describe_lost_plan(&self) -> Option<&'static str> {
        match (&self.ledger, self.spending_copy()) {
            (None, Some(_)) => Some(
                "the month's spending is restored from a copy; back-offs and forecasts start again",
            ),
            (None, None) if !(self.nodes.is_empty() && self.launches.is_empty()) => {
                Some("the month's spending, the back-offs and the forecasts all start again")
            }
            _ => None,
        }
    }

    /// The damaged items of one kind.
    pub fn damaged(&self, kind: Kind) -> impl Iterator<Item = &DamagedItem> {
        self.damaged.iter().filter(move |item| item.key.kind == kind)
    }

    /// The sites that send no events, and have machines on their way up or being taken back. A site
    /// may be given more than once.
    pub(crate) fn sites_to_poll(&self, now: Timestamp) -> impl Iterator<Item = &Site> {
        let is_changing = move |node: &&Read<Node>| match node.machine.state {
            State::Pending => true,
            State::Running => node.reclaimed_at().is_some_and(|at| now < at + LEASE),
            _ => false,
        };
        let pending = self.nodes.iter().filter(is_changing).map(|node| &node.machine.site);
        let launching = self.launches.iter().map(|launch| &launch.site);
        launching.chain(pending).filter(|site| !site.sends_events())
    }
}

impl Table<'_> {
    /// Reads all that the planner needs. Returns `None` if no cluster file is stored.
    ///
    /// The order must stay plan state, launches, nodes, report. A machine is counted first by its
    /// launch, then by its node and then by the report, and each of these is written before the one
    /// ahead of it stops counting. Read in any other order, a machine could fall between two reads
    /// and be launched again.
    pub async fn snapshot(self) -> Result<Option<Snapshot>, Unknown> {
        self.read_snapshot(None).await
    }

    /// Does [`Self::snapshot`] with nodes that the caller has already read. The order is then not
    /// the safe one, so the result must not be planned from.
    pub(crate) async fn snapshot_with(
        self,
        nodes: &[Read<Node>],
        damaged: &[DamagedItem],
    ) -> Result<Option<Snapshot>, Unknown> {
        self.read_snapshot(Some((nodes.to_vec(), damaged.to_vec()))).await
    }

    async fn read_snapshot(
        self,
        nodes: Option<(Vec<Read<Node>>, Vec<DamagedItem>)>,
    ) -> Result<Option<Snapshot>, Unknown> {
        let mut reader = Reader { table: self, damaged: vec![] };
        // This comes first so that the commit fails if another plan commits during the other reads.
        let plan_state = reader.only::<PlanState>().await?;
        let Some(applied) = reader.only::<Applied>().await? else {
            return match reader.damaged.iter().find(|item| item.key.kind == Kind::Config) {
                Some(item) => Err(Unknown(format!(
                    "the stored cluster file is damaged ({}); run `headcount apply FILE` again",
                    item.damage.why
                ))),
                None => Ok(None),
            };
        };
        let fleet = reader.only::<Fleet>().await?.map(|fleet| *fleet);
        let (catalogues, runs) = (reader.all().await?, reader.all().await?);
        let launches = reader.all::<Launch>().await?;
        let nodes = match nodes {
            Some(nodes) => reader.note_damaged(nodes),
            None => reader.all::<Node>().await?,
        };
        // This comes before the report, which is then at least as new as the heartbeat says.
        let heartbeat = reader.only::<Heartbeat>().await?.map(|read| read.value);
        let report = reader.only::<Report>().await?.map(|read| read.value).unwrap_or_default();
        Ok(Some(Snapshot {
            fleet: fleet.or(plan_state.as_ref().map(|state| state.fleet)).unwrap_or_default(),
            ledger: plan_state,
            applied: applied.value,
            catalogues,
            launches,
            nodes,
            full_nodes: vec![],
            heartbeat,
            report,
            runs,
            damaged: reader.damaged,
        }))
    }
}

/// Reads items, and sets the damaged ones aside.
struct Reader<'a> {
    table: Table<'a>,
    damaged: Vec<DamagedItem>,
}

impl Reader<'_> {
    async fn only<T: Stored>(&mut self) -> Result<Option<Read<T>>, Unknown> {
        let item = self.table.0.get(&Key { kind: T::KIND, id: Key::ONLY.to_owned() }).await?;
        self.damaged.extend(item.as_ref().and_then(DamagedItem::of));
        Ok(item.and_then(Read::from_item))
    }

    async fn all<T: Stored>(&mut self) -> Result<Vec<Read<T>>, Unknown> {
        let listing = self.table.all_and_damaged().await?;
        Ok(self.note_damaged(listing))
    }

    fn note_damaged<T>(&mut self, (sound, damaged): (T, Vec<DamagedItem>)) -> T {
        self.damaged.extend(damaged);
        sound
    }
}
