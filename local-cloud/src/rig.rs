//! A real scheduler and its adapter, with no stack and no agent. The adapter is the code through
//! which the agent reads and changes a scheduler. Here the test calls it, and launches machines,
//! itself.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};
use headcount_core::{
    agent::pool_shapes,
    boot,
    config::Config,
    model::{
        self, Applied, Blueprint, Catalogue, Demand, End, HeadInfo, Heartbeat, Job, Launch,
        Placement, Report, Shape, Source, Stock,
    },
    plan::{Snapshot, plan},
    ports::{Member, PoolShapes, Scheduler, View},
    table::Read,
    units::{NodeId, PoolId, Resources},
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
        Self::start_after(kind, pools, "true").await
    }

    /// As [`Self::start`], but first runs an admin's `set_up` on the head.
    pub async fn start_after(kind: Kind, pools: &str, set_up: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("headcount-").tempdir()?;
        let cloud = LocalCloud::undeployed(folder.path(), kind).await?;
        let head = cloud.head.clone().context("there is no head")?;
        head.run(set_up).await?;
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
        self.plan(&view.jobs, None)
    }

    fn plan(&self, jobs: &[Job], head: Option<HeadInfo>) -> Vec<Launch> {
        let now = Timestamp::now();
        let demand = jobs.iter().map(|job| Demand {
            time_limit: None,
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
            heartbeat: Some(Arc::new(Heartbeat { head, ..Heartbeat::vouching(now, now) })),
            report: Arc::new(report),
            runs: vec![],
            full_nodes: vec![],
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
        let blueprint = boot::blueprint(&self.config, &pool, stock, &stock.listings[0].size);
        self.launch_from(pool, &blueprint)
    }

    /// As [`Self::launch`], but with the boot script that the planner would write: one that knows
    /// of the head, and tells the scheduler of its cores and threads if `needs_topology`.
    pub async fn launch_as_planned(&self, pool: &str, needs_topology: bool) -> Result<Member> {
        let shape = Shape {
            features: vec![[pool.to_owned()].into()],
            placement: Placement { needs_topology, ..Placement::default() },
            ..Shape::of(Resources::new(1, 0, 0))
        };
        let head = self.scheduler.describe_head(&self.pools).await?;
        let launches = self.plan(&[Job::new("1".into(), 1, shape)], Some(head));
        match launches.first().map(|launch| &launch.source) {
            Some(Source::New { blueprint, .. }) => Ok(self.launch_from(pool.into(), blueprint)),
            _ => bail!("the planner launches nothing in pool {pool}"),
        }
    }

    /// Ends these machines at once, as a power cut would. The scheduler is not told.
    pub fn terminate(&self, machines: &[Member]) -> Result<()> {
        let ids: Vec<_> = machines.iter().map(|machine| machine.id.clone()).collect();
        let result = self.cloud.ec2.state().region.end(End::Terminate, &ids, Timestamp::now());
        result.ok().map(drop).context("EC2 doesn't know the machines")
    }

    fn launch_from(&self, pool: PoolId, blueprint: &Blueprint) -> Member {
        let stock = self.stock(&pool);
        let listing = &stock.listings[0];
        let fleet = Fleet {
            token: None,
            places: Place::of(&listing.offer).into_iter().collect(),
            capacity_type: listing.offer.capacity_type,
            reservation: listing.offer.reservation.as_ref().map(ToString::to_string),
            count: 1,
            least: None,
            user_data: blueprint.user_data.clone().into(),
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
            ..Member::stray(id)
        }
    }
}
