//! A real scheduler and its adapter, with no stack and no agent. The adapter is the code through
//! which the agent reads and changes a scheduler. Here the test calls it, and launches machines,
//! itself.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use headcount_core::{
    agent::pool_shapes,
    boot,
    config::Config,
    model::{self, Applied, Catalogue, Demand, Heartbeat, Launch, Report, Stock},
    plan::{Snapshot, plan},
    ports::{Member, PoolShapes, Scheduler, View},
    table::Read,
    units::{NodeId, PoolId},
};
use headcount_sim::region::{Fleet, Place, catalogue};
use jiff::Timestamp;
use tempfile::TempDir;

use crate::{Head, Kind, LocalCloud};

/// A running scheduler in a temporary folder. Dropping it ends all of it and deletes the folder.
pub struct Rig {
    /// The adapter under test.
    pub scheduler: Box<dyn Scheduler>,
    /// The scheduler's head, for submitting jobs and checking what the adapter did.
    pub head: Arc<Head>,
    /// The cloud that the machines run in.
    pub cloud: LocalCloud,
    /// The pools that the scheduler was prepared for.
    pub pools: Vec<PoolShapes>,
    config: Config,
    catalogues: Vec<Read<Catalogue>>,
    folder: TempDir,
}

impl Rig {
    /// Starts the scheduler and prepares it for `pools`, as the agent would. [`Head::cluster_file`]
    /// says what `pools` looks like. Each pool launches only its first instance type.
    pub async fn start(kind: Kind, pools: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("headcount-").tempdir()?;
        let cloud = LocalCloud::undeployed(folder.path(), kind).await?;
        let head = cloud.head.clone().context("there is no head")?;
        let config = Config::parse("rig", head.cluster_file(pools).as_bytes())?;
        let scheduler = headcount_schedulers::connect(
            &head.seen_from_outside(config.scheduler.clone()).await?,
            &config.cluster,
            head.shell(),
        )?;
        let catalogues = config.pools.iter().map(|(id, pool)| {
            let stock = catalogue::stock(pool).map_err(anyhow::Error::msg)?;
            Ok(Read::unstored(Catalogue::new(id.clone(), pool, stock, Timestamp::now())))
        });
        let catalogues = catalogues.collect::<Result<Vec<_>>>()?;
        let pools = pool_shapes(&config, &catalogues, None);
        scheduler.note_pools(&pools);
        scheduler.prepare(&pools).await?;
        Ok(Self { scheduler, head, cloud, pools, config, catalogues, folder })
    }

    /// Returns the pool's instance types, with their sizes and prices.
    pub fn stock(&self, id: &PoolId) -> &Stock {
        &self.catalogues.iter().find(|it| it.pool == *id).expect("there is such a pool").stock
    }

    /// Returns what the planner would launch for the view's jobs, if the cluster had no nodes.
    pub fn launches_for(&self, view: &View) -> Vec<Launch> {
        let now = Timestamp::now();
        let demand = view.jobs.iter().map(|job| Demand {
            shape: job.shape.clone(),
            count: job.count,
            waiting_since: now,
            jobs: vec![job.id.clone()],
        });
        let report = Report { watching_since: now, demand: demand.collect(), ..Report::default() };
        let snapshot = Snapshot {
            ledger: None,
            applied: Arc::new(Applied { config: self.config.clone(), applied_at: now }),
            fleet: model::Fleet::Running,
            catalogues: self.catalogues.clone(),
            launches: vec![],
            nodes: vec![],
            heartbeat: Some(Arc::new(Heartbeat::vouching(now, now))),
            report: Arc::new(report),
            runs: vec![],
            damaged: vec![],
        };
        plan(&snapshot, now).map(|plan| plan.launches).unwrap_or_default()
    }

    /// The folder that holds what a machine has written to its `/etc` and `/var`.
    pub fn disk(&self, id: &NodeId) -> PathBuf {
        self.folder.path().join("instances").join(id.as_str())
    }

    /// Launches a machine with its pool's real boot script, and returns it as the agent would
    /// describe it to the adapter. It doesn't wait for the boot.
    pub fn launch(&self, pool: &str) -> Member {
        let pool = PoolId::from(pool);
        let stock = self.stock(&pool);
        let listing = &stock.listings[0];
        let fleet = Fleet {
            token: None,
            places: Place::of(&listing.offer).into_iter().collect(),
            capacity_type: listing.offer.capacity_type,
            count: 1,
            least: None,
            user_data: boot::blueprint(&self.config, &pool, stock, &listing.size).user_data.into(),
            image: stock.image.clone(),
            tags: [].into(),
        };
        let region = &mut self.cloud.ec2.state().region;
        let (_, id) =
            region.create_fleet(fleet, Timestamp::now()).expect("it is valid").launched.remove(0);
        let instance = &region.instances[&id];
        Member {
            hostname: Some(instance.hostname()),
            address: Some(instance.address.into()),
            size: listing.size.clone(),
            features: self.config.pools[&pool].features.clone(),
            pool: Some(pool),
            joined: false,
            id,
        }
    }
}
