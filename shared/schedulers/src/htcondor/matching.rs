//! Has HTCondor evaluate jobs against machines. It takes pairs of ads, and returns a [`Verdict`] on each.
//!
//! No tool matches many jobs with many machines and says what each job would take. But `condor_status`
//! prints expressions of the ads in a file. So each pair is written as one ad that holds both, each
//! with the other as its `TARGET`.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use headcount_core::{
    ports::Unknown,
    units::{Amount, DISK, Duration, Resources, join},
};
use jiff::Timestamp;

use super::{
    HtCondor,
    ad::{Ad, Names},
    slots::resource_names,
};
use crate::support::lock;

/// The most pairs that one view has evaluated. The others get their turn in later views.
const MAX_PAIRS: usize = 5000;
/// An expression may depend on the time, so a verdict is reached again at this age.
const REFRESH_AFTER: Duration = Duration::seconds(30);
const FORGET_AFTER: Duration = Duration::minutes(10);
/// A startd rounds each job's memory up to a multiple of this.
const MEMORY_STEP_MIB: u64 = 128;
/// Every job asks for the size of its own files, and would have a shape to itself if that counted.
const NEGLIGIBLE_DISK_MIB: u64 = 100;

/// Both sides must accept the other, and a parallel job runs only in its own schedd's slots.
const MATCHES: &str = "(_job.Requirements && _slot.Start \
    && (_job.JobUniverse =!= 11 || _job.Scheduler =?= _slot.DedicatedScheduler)) =?= true";
const IS_DEFERRED: &str = "(time() + (_job.ScheddInterval ?: 0) < _job.DeferralTime - (_job.DeferralPrepTime ?: 0)) =?= true";
/// The attributes that those two read.
const OF_JOB: [&str; 6] = [
    "requirements",
    "jobuniverse",
    "scheduler",
    "scheddinterval",
    "deferraltime",
    "deferralpreptime",
];
const OF_SLOT: [&str; 2] = ["start", "dedicatedscheduler"];

/// What HTCondor makes of one job on one machine.
#[derive(Clone, Default)]
pub(super) struct Verdict {
    /// Whether the tool could read and evaluate the pair. If not, the rest says nothing.
    pub(super) is_readable: bool,
    pub(super) matches: bool,
    /// Whether it is too early for the job to be given a slot.
    pub(super) is_deferred: bool,
    /// What the job would take there.
    pub(super) request: Resources,
}

/// As much of an ad as a match depends on, ready to be written.
pub(super) struct Side {
    digest: u64,
    text: String,
    /// What it refers to.
    pub(super) references: Names,
    /// For a job, the attributes that its GPUs' ads must be able to see, as assignments.
    for_gpus: String,
}

impl Side {
    /// Cuts a job's ad down to what it takes to match it. Jobs that are then equal are matched once.
    pub(super) fn relevant_of_job(ad: &Ad, named_by_slots: &Names, resources: &[String]) -> Ad {
        let requests: Vec<_> =
            resource_names(resources).map(|(_, it)| format!("request{it}")).collect();
        ad.only(requests.iter().chain(named_by_slots).map(String::as_str).chain(OF_JOB))
    }

    pub(super) fn of_job(relevant: &Ad) -> Self {
        let shared = relevant.only(["requiregpus"]).unscoped_references();
        let shared = shared.iter().filter(|name| relevant.get(name).is_some());
        let for_gpus = join(shared.map(|name| format!("{name} = _job.{name}; ")), "");
        Self { for_gpus, ..Self::new(relevant.clone(), "_slot") }
    }

    pub(super) fn of_slot(ad: &Ad, named_by_job: &Names) -> Self {
        Self::new(ad.only(named_by_job.iter().map(String::as_str).chain(OF_SLOT)), "_job")
    }

    fn new(mut ad: Ad, other: &str) -> Self {
        let references = ad.references();
        // In a real match, a bare name that an ad lacks is looked up in the other.
        for name in ad.unscoped_references() {
            if ad.get(&name).is_none() {
                ad.set_expression(&name, &format!("TARGET.{name}"));
            }
        }
        ad.set_expression("target", other);
        let mut hasher = DefaultHasher::new();
        ad.hash(&mut hasher);
        Self { digest: hasher.finish(), text: ad.to_classad(), references, for_gpus: String::new() }
    }
}

/// The verdicts that have been reached, by the digests of the job and the slot, each with its time.
#[derive(Default)]
pub(super) struct Cache(HashMap<(u64, u64), (Verdict, Timestamp)>);

impl Cache {
    pub(super) fn get(&self, job: &Side, slot: &Side) -> Option<&Verdict> {
        self.0.get(&(job.digest, slot.digest)).map(|(verdict, _)| verdict)
    }

    /// The first pairs that have no verdict, and then the first that have an old one.
    fn due<'a>(
        &self,
        jobs: &[(&'a Side, &'a [Side])],
        now: Timestamp,
    ) -> Vec<(&'a Side, &'a Side)> {
        let (mut new, mut old) = (HashMap::new(), HashMap::new());
        for (job, slot) in
            jobs.iter().flat_map(|&(job, slots)| slots.iter().map(move |it| (job, it)))
        {
            let key = (job.digest, slot.digest);
            let due = match self.0.get(&key) {
                None => &mut new,
                Some((_, at)) if !(*at..*at + REFRESH_AFTER).contains(&now) => &mut old,
                Some(_) => continue,
            };
            if due.len() < MAX_PAIRS {
                due.insert(key, (job, slot));
            }
        }
        new.into_values().chain(old.into_values()).take(MAX_PAIRS).collect()
    }
}

impl HtCondor {
    /// Brings the verdicts on each job and its slots up to date, as far as one view allows.
    pub(super) async fn evaluate(
        &self,
        jobs: &[(&Side, &[Side])],
        resources: &[String],
    ) -> Result<(), Unknown> {
        let now = Timestamp::now();
        let pairs = lock(&self.verdicts).due(jobs, now);
        if pairs.is_empty() {
            return Ok(());
        }
        let ads = pairs.iter().enumerate().map(|(index, (job, slot))| {
            format!(
                "[{}_pair = {index}; _job = {}; _slot = {}]\n",
                job.for_gpus, job.text, slot.text
            )
        });
        let input = join(ads, "");
        let requests: Vec<_> =
            resource_names(resources).map(|(_, it)| format!("real(_job.request{it})")).collect();
        let mut command =
            vec!["condor_status", "-ads:new", "-", "-af", "_pair", MATCHES, IS_DEFERRED];
        command.extend(requests.iter().map(String::as_str));
        let output = self.shell.run_with_input(&command, input.as_bytes()).await?;
        let mut verdicts: HashMap<_, _> =
            output.lines().filter_map(|it| parse(it, resources)).collect();

        let Cache(cache) = &mut *lock(&self.verdicts);
        cache.retain(|_, (_, at)| now < *at + FORGET_AFTER);
        for (index, (job, slot)) in pairs.iter().enumerate() {
            let verdict = verdicts.remove(&index);
            let is_unreadable = verdict.is_none();
            cache.insert((job.digest, slot.digest), (verdict.unwrap_or_default(), now));
            // The tool stops at an ad that it can't read. The rest are tried again without that one.
            if is_unreadable {
                break;
            }
        }
        Ok(())
    }
}

/// Parses a line of the output, and returns the index of its pair with the verdict.
fn parse(line: &str, resources: &[String]) -> Option<(usize, Verdict)> {
    let mut words = line.split(' ');
    let index = words.next()?.parse().ok()?;
    // An expression that refers to itself has no value at all.
    let Some((matches, is_deferred)) = words.next()?.parse().ok().zip(words.next()?.parse().ok())
    else {
        return Some((index, Verdict::default()));
    };
    let amounts = resource_names(resources).zip(words).map(|((name, _), word)| {
        let asked = word.parse::<f64>().ok().and_then(|it| Amount::try_from(it.ceil()).ok());
        let asked = asked.unwrap_or_default().floor();
        let taken = match name {
            "cpus" => asked.max(1),
            "memory_mib" => asked.max(1).next_multiple_of(MEMORY_STEP_MIB),
            DISK if asked <= NEGLIGIBLE_DISK_MIB << 10 => 0,
            DISK => asked.div_ceil(1 << 10),
            _ => asked,
        };
        (name, Amount::whole(taken))
    });
    Some((index, Verdict { is_readable: true, matches, is_deferred, request: amounts.collect() }))
}
