//! Fetches the facts about waiting jobs that `qstat`'s listing leaves out, and the settings that
//! they are held to. It takes the listing and the hosts, and returns [`Lookups`].
//!
//! It runs on every pass that finds a waiting job, so no command is run for each job. There are one
//! or two for each kind of fact.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use headcount_core::{
    ports::{PoolShapes, Unknown},
    units::join,
};

use super::{
    GridEngine,
    access::AccessLists,
    begin_times::BeginTimes,
    groups::HostGroups,
    hosts::Hosts,
    objects::Object,
    placeholders,
    qstat::{self, Details, Listing, Row},
    quotas::{QuotaSet, Scope},
};
use crate::support::short_hostname;

/// The most jobs in one call of `qstat -j`. Their ids form a single argument, whose length the
/// kernel limits, and the details of each include its owner's whole environment.
pub(super) const MAX_JOBS: usize = 2000;

/// What is needed, besides its row, to tell whether a job could run and what it needs.
#[derive(Default)]
pub(super) struct Lookups {
    /// The jobs whose begin time has not come.
    pub(super) early: BeginTimes,
    /// By job's number. They are fetched only for a job that may have any.
    pub(super) details: HashMap<String, Details>,
    pub(super) targets: Vec<Target>,
    /// The parallel environments.
    pub(super) environments: Vec<Object>,
    pub(super) quotas: Vec<QuotaSet>,
    /// The cluster's configuration, the scheduler's, and the pseudo-host `global`.
    pub(super) cluster: Object,
    pub(super) scheduler: Object,
    pub(super) global: Object,
    /// They are fetched only if a job or a quota names one.
    pub(super) host_groups: HostGroups,
    /// They are fetched only if a setting names one.
    pub(super) access_lists: AccessLists,
}

/// One queue, as it is on the hosts of one pool or on the site's own hosts.
pub(super) struct Target {
    /// `None` for the site's own hosts, of which one stands for all.
    pub(super) pool: Option<PoolShapes>,
    /// The queue's settings there.
    pub(super) queue: Object,
    /// What keeps it from taking any job for now, such as an admin's calendar.
    pub(super) obstacle: Option<&'static str>,
}

impl Target {
    pub(super) fn queue_name(&self) -> &str {
        self.queue.name("qname")
    }

    /// The host that the settings were read from. For a pool, that is a placeholder.
    pub(super) fn host(&self) -> &str {
        self.queue.name("hostname")
    }
}

impl GridEngine {
    /// Fetches the facts that the listing's waiting jobs need.
    pub(super) async fn look_up(
        &self,
        listing: &Listing,
        hosts: &Hosts,
    ) -> Result<Lookups, Unknown> {
        let waiting: Vec<_> = listing.waiting.iter().filter(|row| row.is_waiting()).collect();
        if waiting.is_empty() {
            return Ok(Lookups::default());
        }
        let show = async |arguments| {
            let objects = Object::parse_all(&self.qconf(arguments).await?);
            Ok::<_, Unknown>(objects.into_iter().next().unwrap_or_default())
        };
        let quotas = self.shell.run_allowing(&["qconf", "-srqs"], 1);
        let has_parallel_job = waiting.iter().any(|row| row.requested_pe.is_some());
        let environments = async {
            if has_parallel_job { self.show_all("-spl", "-sp").await } else { Ok(vec![]) }
        };
        let (early, details, targets, environments, quotas, cluster, scheduler, global) = tokio::try_join!(
            self.early_jobs(),
            self.details(&waiting, hosts),
            self.targets(hosts),
            environments,
            quotas,
            show(&["-sconf"]),
            show(&["-ssconf"]),
            show(&["-se", "global"]),
        )?;
        let quotas = QuotaSet::parse_all(&quotas);

        let is_guarded = |it: &Object| it.get("user_lists").or(it.get("xuser_lists")).is_some();
        let queues = targets.iter().map(|it| &it.queue);
        let names_lists = queues.chain(&environments).chain([&global]).any(is_guarded)
            || quotas.iter().any(|set| set.groups(Scope::Users).next().is_some());
        let access_lists =
            if names_lists { self.access_lists(listing).await? } else { AccessLists::default() };
        let names_groups =
            waiting.iter().flat_map(|row| row.named_queues()).any(|it| it.contains("@@"))
                || quotas.iter().any(|set| set.groups(Scope::Hosts).next().is_some());
        Ok(Lookups {
            host_groups: if names_groups {
                self.host_groups().await?
            } else {
                HostGroups::default()
            },
            early,
            details,
            targets,
            environments,
            quotas,
            cluster,
            scheduler,
            global,
            access_lists,
        })
    }

    async fn details(
        &self,
        waiting: &[&Row],
        hosts: &Hosts,
    ) -> Result<HashMap<String, Details>, Unknown> {
        // Any job may name a reservation or a way of checkpointing, if there is one to name. But it
        // takes too long to ask about all jobs.
        let may_have_any = hosts.all.iter().any(|host| host.reserved_slots() > 0)
            || !self.qconf_list(&["-sckptl"]).await?.is_empty();
        let first = waiting.iter().take(if may_have_any { MAX_JOBS } else { 0 });
        let arrays = waiting.iter().filter(|row| row.tasks.is_some());
        let jobs: BTreeSet<_> = first.chain(arrays).map(|row| &row.id).collect();
        self.details_of(&Vec::from_iter(jobs)).await
    }

    /// What `qstat -j` says of the jobs with these numbers.
    pub(super) async fn details_of(
        &self,
        jobs: &[&String],
    ) -> Result<HashMap<String, Details>, Unknown> {
        let mut details = HashMap::new();
        for jobs in jobs.chunks(MAX_JOBS) {
            let xml =
                self.shell.run_allowing(&["qstat", "-xml", "-j", &join(jobs, ",")], 1).await?;
            details.extend(qstat::parse_details(&xml));
        }
        Ok(details)
    }

    /// A queue's settings can differ by host group, and a pool may have no hosts at the moment. But
    /// qmaster works them out for the pool's first placeholder as it would for a new host.
    async fn targets(&self, hosts: &Hosts) -> Result<Vec<Target>, Unknown> {
        let pools = crate::support::lock(&self.pools).clone();
        let by_placeholder: HashMap<_, _> =
            pools.iter().map(|it| (self.placeholder_name(&it.id), it)).collect();
        let mut chosen = BTreeMap::new();
        for host in &hosts.all {
            let pool = by_placeholder.get(short_hostname(&host.name)).copied();
            let is_served = |queue: &&str| match pool {
                Some(pool) => pool.queues.is_empty() || pool.queues.iter().any(|it| it == queue),
                None => host.is_open_to_others(),
            };
            for queue in host.queues().filter(is_served) {
                chosen.entry((pool.map(|it| &it.id), queue)).or_insert((pool, host));
            }
        }
        let names = chosen.iter().map(|((_, queue), (_, host))| format!("{queue}@{}", host.name));
        let mut queues = self.show("-sq", &names.collect::<Vec<_>>()).await?;
        let targets = chosen.into_iter().filter_map(|((_, name), (pool, host))| {
            let is_it = |it: &Object| it.name("qname") == name && it.name("hostname") == host.name;
            let queue = queues.swap_remove(queues.iter().position(is_it)?);
            // `qmod -d QUEUE` leaves later hosts enabled, but the placeholders show what was meant.
            // The first doesn't count, since sites may have disabled it for the look of `qstat -f`.
            let second = placeholders::sized_name(short_hostname(&host.name), 1);
            let second = hosts.all.iter().find(|it| short_hostname(&it.name) == second);
            let is_disabled = second.is_some_and(|it| it.is_disabled_in(name));
            let obstacle = host.obstacle_in(name).or(is_disabled.then_some("state, set with qmod"));
            Some(Target { pool: pool.cloned(), queue, obstacle })
        });
        Ok(targets.collect())
    }
}
