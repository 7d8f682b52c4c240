//! Fetches the slots from the collector, and then the jobs from every schedd, as one [`Listing`].
//!
//! Whole ads would be far too much to read on every pass. So it asks for the attributes that we read
//! ourselves and those that expressions refer to, and asks again if it meets a new one.

use std::time::Duration;

use futures::{StreamExt, future::try_join, stream};
use headcount_core::{config::htcondor::custom_resources, ports::Unknown, units::join};
use tokio::time::timeout;

use super::{
    HtCondor,
    ad::{Ad, Names},
    queue::{self, Queue},
    slots::{self, Machine},
};
use crate::{bad_rows, support::lock};

/// How long one daemon may take to answer. The tools would wait a minute for a silent one.
const PATIENCE: Duration = Duration::from_secs(20);
/// The most attributes that are fetched because something refers to them. Their names form one
/// argument, whose length the kernel limits.
const MAX_REFERENCED: usize = 1000;
/// An ad that refers to more is not followed, so that it can't crowd out what the others need.
const MAX_REFERENCED_BY_ONE: usize = 200;
const MAX_NAME_BYTES: usize = 100;
/// The most listings in one view. Each follows references one step further.
const MAX_ROUNDS: usize = 4;
const SCHEDDS_AT_ONCE: usize = 8;

/// What the pool says at one time.
pub(super) struct Listing {
    pub(super) machines: Vec<Machine>,
    /// Whether the ad of some slot could not be read.
    pub(super) lacks_a_slot: bool,
    /// Those of the schedds that answered.
    pub(super) queues: Vec<Queue>,
    /// By their names, in order.
    pub(super) schedds: Vec<Schedd>,
    /// The pools' own resources, such as `fpga`.
    pub(super) resources: Vec<String>,
    pub(super) problems: Vec<String>,
}

/// What the collector says of a schedd.
#[derive(Clone)]
pub(super) struct Schedd {
    pub(super) name: String,
    pub(super) address: String,
    /// Its `MAX_JOBS_RUNNING`.
    pub(super) max_running: u32,
    /// As in `$CondorVersion: 23.9.6 2024-08-08 $`.
    pub(super) version: String,
}

/// The name under which the first schedd claims the slots of parallel jobs. A slot serves only one.
pub(super) fn dedicated_scheduler(schedds: &[Schedd]) -> Option<String> {
    schedds.first().map(|schedd| format!("DedicatedScheduler@{}", schedd.name))
}

/// Gives up a call to one daemon once that has been silent for too long.
pub(super) async fn in_time<T>(
    call: impl Future<Output = Result<T, Unknown>>,
) -> Result<T, Unknown> {
    let silence = || Unknown(format!("it did not answer in {} s", PATIENCE.as_secs()));
    timeout(PATIENCE, call).await.map_err(|_| silence())?
}

impl HtCondor {
    pub(super) async fn list(&self) -> Result<Listing, Unknown> {
        let mut round = 1;
        loop {
            let fetched = lock(&self.referenced).clone();
            let listing = self.list_with(&fetched).await?;
            let jobs = listing.queues.iter().flat_map(Queue::templates);
            let ads = jobs.chain(listing.machines.iter().map(|it| &it.ad));
            let needed: Names = ads
                .map(Ad::references)
                .filter(|it| it.len() <= MAX_REFERENCED_BY_ONE)
                .flatten()
                .collect();
            if needed.is_subset(&fetched) {
                return Ok(listing);
            }
            // Those that were needed earlier are kept if there is room, since such jobs come again.
            let names = needed.iter().chain(fetched.difference(&needed));
            let names = names.filter(|it| it.len() <= MAX_NAME_BYTES).take(MAX_REFERENCED);
            let names: Names = names.cloned().collect();
            let is_all_that_fits = names == fetched;
            *lock(&self.referenced) = names;
            if is_all_that_fits || round == MAX_ROUNDS {
                return Ok(listing);
            }
            round += 1;
        }
    }

    async fn list_with(&self, referenced: &Names) -> Result<Listing, Unknown> {
        let resources: Names = (lock(&self.pools).iter().flat_map(|pool| &pool.sizes))
            .flat_map(|size| custom_resources(size).map(|(name, _)| name.to_owned()))
            .collect();
        let resources = Vec::from_iter(resources);
        let with_referenced = |own: Vec<String>| join(own.iter().chain(referenced), ",");
        let of_slots = with_referenced(slots::attributes(&resources));
        let of_jobs = with_referenced(queue::attributes(&resources));

        let mut problems = vec![];
        let slots = self.collector_ads(&[], &of_slots, &mut problems);
        let (slots, schedds) = tokio::try_join!(slots, self.schedds())?;
        let lacks_a_slot = !problems.is_empty();

        let calls: Vec<_> =
            schedds.iter().map(|it| self.queue_of(it, &of_jobs, referenced)).collect();
        let replies: Vec<_> = stream::iter(calls).buffered(SCHEDDS_AT_ONCE).collect().await;
        let mut queues = vec![];
        for (schedd, reply) in schedds.iter().zip(replies) {
            match reply {
                Ok((queue, more)) => {
                    queues.push(queue);
                    problems.extend(more);
                }
                Err(error) => {
                    bad_rows::report(&mut problems, format!("the schedd {}", schedd.name), error);
                }
            }
        }
        // One schedd that is down must not stop the others' jobs from getting nodes.
        if queues.is_empty() {
            return Err(Unknown(
                problems.pop().unwrap_or("the collector knows of no schedd".into()),
            ));
        }
        let machines = slots::machines(slots, &self.names, &resources);
        Ok(Listing { machines, lacks_a_slot, queues, schedds, resources, problems })
    }

    pub(super) async fn schedds(&self) -> Result<Vec<Schedd>, Unknown> {
        let attributes = "name,myaddress,maxjobsrunning,condorversion";
        let ads = self.collector_ads(&["-schedd"], attributes, &mut vec![]).await?;
        let schedds = ads.iter().filter_map(|ad| {
            Some(Schedd {
                name: ad.text("name")?.to_owned(),
                address: ad.address()?.to_owned(),
                max_running: ad.number("maxjobsrunning").unwrap_or(u32::MAX),
                version: ad.text("condorversion").unwrap_or_default().to_owned(),
            })
        });
        let mut schedds: Vec<_> = schedds.collect();
        schedds.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(schedds)
    }

    /// Returns a schedd's jobs, and what could not be read of them.
    async fn queue_of(
        &self,
        schedd: &Schedd,
        attributes: &str,
        referenced: &Names,
    ) -> Result<(Queue, Vec<String>), Unknown> {
        let of_jobs = ["-json", "-attributes", attributes];
        let of_factories = ["-factory", "-json", "-attributes", queue::FACTORY_ATTRIBUTES];
        let (jobs, factories) =
            try_join(self.condor_q(schedd, &of_jobs), self.condor_q(schedd, &of_factories)).await?;
        let mut problems = vec![];
        let jobs = readable(&jobs, "a job", &mut problems)?;
        let factories = readable(&factories, "a job factory", &mut problems)?;
        Ok((Queue::new(schedd, jobs, &factories, referenced.contains("procid")), problems))
    }

    /// Runs `condor_q` on all the jobs of one schedd. That takes an address only from a file. It would
    /// look a name up in DNS, and with `-global` would skip a queue that was empty a moment ago.
    pub(super) async fn condor_q(
        &self,
        schedd: &Schedd,
        arguments: &[&str],
    ) -> Result<String, Unknown> {
        let shell = (self.shell.clone())
            .with("_CONDOR_SCHEDD_ADDRESS_FILE", "/dev/stdin")
            .with("_CONDOR_SCHEDD_SUPER_ADDRESS_FILE", "/dev/stdin")
            .with("_CONDOR_SCHEDD_DAEMON_AD_FILE", "/dev/null");
        let (command, address) =
            ([&["condor_q", "-allusers"], arguments].concat(), format!("{}\n", schedd.address));
        in_time(Box::pin(shell.run_with_input(&command, address.as_bytes()))).await
    }

    /// Lists some of the collector's ads. One that can't be read is added to `problems`.
    pub(super) async fn collector_ads(
        &self,
        options: &[&str],
        attributes: &str,
        problems: &mut Vec<String>,
    ) -> Result<Vec<Ad>, Unknown> {
        let command = [&["condor_status"], options, &["-json", "-attributes", attributes]].concat();
        readable(&self.shell.run(&command).await?, "a machine", problems)
    }
}

/// Parses a list of ads. One that can't be read is added to `problems`, as `subject`.
fn readable(json: &str, subject: &str, problems: &mut Vec<String>) -> Result<Vec<Ad>, Unknown> {
    let ads = Ad::parse_all(json)?.into_iter();
    Ok(ads.filter_map(|ad| ad.map_err(|it| bad_rows::report(problems, subject, it)).ok()).collect())
}
