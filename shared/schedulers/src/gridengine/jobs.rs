//! Reading `qstat`: which waiting jobs would run if there were hosts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use headcount_core::{
    model::{Job, Shape, Spread},
    ports::Unknown,
    units::{Amount, Resources, join},
};
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    GridEngine,
    complexes::{self, Complexes, Meaning},
    hosts::Hosts,
    short,
};
use crate::budget::{self, Queue};

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "queue_info")]
    started: Section,
    #[serde(rename = "job_info")]
    waiting: Section,
}

#[derive(Deserialize)]
struct Section {
    #[serde(default, rename = "job_list")]
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    #[serde(rename = "JB_job_number")]
    id: String,
    state: String,
    /// The least that a parallel job will take.
    slots: u32,
    tasks: Option<String>,
    requested_pe: Option<Named>,
    #[serde(default)]
    hard_request: Vec<Named>,
    #[serde(default)]
    hard_req_queue: Vec<String>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "@name")]
    name: String,
    #[serde(default, rename = "$text")]
    value: String,
}

fn parse(xml: &str) -> Result<Listing, Unknown> {
    quick_xml::de::from_str(xml).map_err(|error| Unknown::because("reading qstat", &error))
}

/// What a job's row doesn't say, and other commands do.
#[derive(Default)]
struct Lookups {
    /// Jobs whose begin time has not come.
    early: BTreeSet<String>,
    throttles: HashMap<String, u32>,
    /// By the name asked for, which may be a pattern.
    allocation_rules: HashMap<String, String>,
    /// The pools in each host group that a job names.
    groups: HashMap<String, Vec<String>>,
}

impl GridEngine {
    pub(super) async fn queue(
        &self,
        complexes: &Complexes,
        hosts: &Hosts,
    ) -> Result<Queue, Unknown> {
        let listing =
            parse(&self.shell.run(&["qstat", "-u", "*", "-xml", "-r", "-s", "prs"]).await?)?;
        let waiting: Vec<_> = listing.waiting.rows.iter().filter(|row| row.is_waiting()).collect();
        let lookups =
            if waiting.is_empty() { Lookups::default() } else { self.look_up(&waiting).await? };
        Ok(sort(&listing, &lookups, complexes, hosts))
    }

    /// One command for each kind of fact, and one more for each environment and group in use.
    async fn look_up(&self, waiting: &[&Row]) -> Result<Lookups, Unknown> {
        let mut lookups = Lookups::default();
        let early = parse(&self.shell.run(&["qstat", "-u", "*", "-xml", "-s", "ha"]).await?)?;
        lookups.early = early.waiting.rows.into_iter().map(|row| row.id).collect();

        let arrays: BTreeSet<_> =
            waiting.iter().filter(|row| row.tasks.is_some()).map(|row| &row.id).collect();
        if !arrays.is_empty() {
            let details =
                self.shell.search(&["qstat", "-xml", "-j", &join(arrays, ",")], 1).await?;
            lookups.throttles = throttles(&details);
        }

        let asked: BTreeSet<_> =
            waiting.iter().filter_map(|row| Some(&row.requested_pe.as_ref()?.name)).collect();
        let known = if asked.is_empty() { vec![] } else { self.names(&["-spl"]).await? };
        for pattern in asked {
            if let Some(name) = known.iter().find(|name| WildMatch::new(pattern).matches(name)) {
                let settings = self.qconf(&["-sp", name]).await?;
                let rule = settings.lines().find_map(|line| line.strip_prefix("allocation_rule"));
                lookups
                    .allocation_rules
                    .insert(pattern.clone(), rule.unwrap_or("").trim().to_owned());
            }
        }

        let places =
            waiting.iter().flat_map(|row| &row.hard_req_queue).filter_map(|it| it.split_once('@'));
        let groups: BTreeSet<_> =
            places.map(|(_, place)| place).filter(|it| it.starts_with('@')).collect();
        let ours = if groups.is_empty() { vec![] } else { self.names(&["-shgrpl"]).await? };
        for group in groups {
            let hosts = self.names(&["-shgrp_resolved", group]).await?;
            let is_in =
                |ours: &&String| hosts.iter().any(|host| short(host) == Self::placeholder(ours));
            let pools = ours.iter().filter(is_in).filter_map(|ours| ours.strip_prefix(&self.stem));
            lookups.groups.insert(group.to_owned(), pools.map(str::to_owned).collect());
        }
        Ok(lookups)
    }
}

/// From `qstat -xml -j`, by line: it holds users' environments, and isn't always well-formed.
fn throttles(details: &str) -> HashMap<String, u32> {
    let mut throttles = HashMap::new();
    let mut job = "";
    for line in details.lines() {
        let value = |tag| line.trim().strip_prefix(tag)?.split('<').next();
        job = value("<JB_job_number>").unwrap_or(job);
        let most = value("<JB_ja_task_concurrency>").and_then(|most| most.parse().ok());
        throttles.extend(most.filter(|most| *most > 0).map(|most| (job.to_owned(), most)));
    }
    throttles
}

fn sort(listing: &Listing, lookups: &Lookups, complexes: &Complexes, hosts: &Hosts) -> Queue {
    let licences = hosts.licences(complexes);
    let queues = hosts.queue_names();
    let mut queue =
        Queue::with_free_licences(licences.iter().map(|(name, free)| (name, *free)).collect());
    let mut started = HashMap::<_, u32>::new();
    for row in &listing.started.rows {
        *started.entry(&row.id).or_default() += 1;
    }
    for row in &listing.waiting.rows {
        let (id, count) = match row.tasks.as_deref().and_then(budget::tasks) {
            Some((first, count)) => (format!("{}.{first}", row.id), count),
            None => (row.id.clone(), 1),
        };
        let needs = match &row.state {
            state if state.contains('E') => Err("an error"),
            _ if !row.is_waiting() => Err("a hold or a dependency"),
            _ if lookups.early.contains(&row.id) => Err("its begin time"),
            _ => row.needs(lookups, complexes, &licences, &queues),
        };
        match needs {
            Ok((shape, licences)) => {
                let started = started.entry(&row.id).or_default();
                let throttle = lookups
                    .throttles
                    .get(&row.id)
                    .map_or(u32::MAX, |most| most.saturating_sub(*started));
                *started = started.saturating_add(queue.admit(
                    Job { id, count, shape },
                    throttle,
                    &licences,
                ));
            }
            Err(reason) => queue.block(reason, count),
        }
    }
    queue
}

impl Row {
    fn is_waiting(&self) -> bool {
        matches!(self.state.as_str(), "qw" | "Rq")
    }

    fn request(&self, name: &str) -> Option<&str> {
        self.hard_request.iter().find(|it| it.name == name).map(|it| it.value.as_str())
    }

    /// Its shape and the licences that it takes, or why no new host would do.
    fn needs(
        &self,
        lookups: &Lookups,
        complexes: &Complexes,
        licences: &BTreeMap<String, Amount>,
        known_queues: &BTreeSet<&str>,
    ) -> Result<(Shape, Resources), &'static str> {
        let slots = self.slots.max(1);
        let (ranks, spread) = self.layout(lookups)?;
        let slots_per_rank = slots.div_ceil(ranks);
        let mut shape =
            Shape { ranks, spread, ..Shape::of(Resources::new(slots_per_rank.into(), 0, 0)) };
        let (mut features, mut taken) = (BTreeSet::new(), Resources::default());

        for complex in complexes.all.iter().filter(|complex| complex.meaning != Meaning::Slots) {
            let default = complex.consumable.then_some(complex.default.as_str());
            let Some(value) = self.request(&complex.name).or(default) else { continue };
            let amount = complex.read(value).unwrap_or_default();
            match (complex.meaning, complex.resource()) {
                (Meaning::Exclusive, _) => shape.exclusive |= complexes::is_true(value),
                (Meaning::Feature, _) if complexes::is_true(value) => {
                    features.insert(complex.name.clone());
                }
                _ if licences.contains_key(&complex.name) => {
                    taken.set(&complex.name, amount.times(if complex.per_job { 1 } else { slots }));
                }
                (_, Some(resource)) => {
                    let per_slot = complex.consumable && !complex.per_job;
                    let each = if per_slot {
                        amount.times(slots_per_rank)
                    } else {
                        amount.split(ranks.into())
                    };
                    shape.each.set(resource, each.max(shape.each.get(resource)));
                }
                _ => {}
            }
        }

        let mut pools = BTreeSet::new();
        let mut anywhere = self.hard_req_queue.is_empty();
        for place in self.hard_req_queue.iter().map(String::as_str).chain(self.request("qname")) {
            let (pattern, hosts) = place.split_once('@').unwrap_or((place, "*"));
            let matching = known_queues.iter().filter(|name| WildMatch::new(pattern).matches(name));
            shape.queues.extend(matching.chain([&pattern]).map(|name| (*name).to_owned()));
            anywhere |= hosts == "*";
            pools.extend(lookups.groups.get(hosts).into_iter().flatten());
        }
        if self.request("hostname").is_some() || !anywhere && pools.is_empty() {
            return Err("named hosts");
        }
        shape.features = if anywhere {
            (!features.is_empty()).then_some(features).into_iter().collect()
        } else {
            pools.into_iter().map(|pool| features.iter().chain([pool]).cloned().collect()).collect()
        };
        Ok((shape, taken))
    }

    fn layout(&self, lookups: &Lookups) -> Result<(u32, Spread), &'static str> {
        let Some(pe) = &self.requested_pe else { return Ok((1, Spread::Any)) };
        let slots = self.slots.max(1);
        match lookups
            .allocation_rules
            .get(&pe.name)
            .ok_or("an unknown parallel environment")?
            .as_str()
        {
            "$pe_slots" => Ok((1, Spread::Any)),
            "$fill_up" | "$round_robin" => Ok((slots, Spread::Any)),
            per_host => match per_host.parse::<u32>() {
                Ok(per_host @ 1..) if slots.is_multiple_of(per_host) => {
                    Ok((slots / per_host, Spread::Distinct))
                }
                _ => Err("slots that its allocation rule can't lay out"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use headcount_core::ports::View;
    use proptest::prelude::*;

    use super::*;

    fn view(rows: &str, hosts: &str, complexes: &str) -> Result<View, Unknown> {
        let listing =
            parse(&format!("<job_info><queue_info/><job_info>{rows}</job_info></job_info>"))?;
        let hosts =
            Hosts::parse(&format!("<qhost><host name='global'>{hosts}</host></qhost>"), "mark")?;
        let complexes = Complexes::parse(complexes);
        Ok(sort(&listing, &Lookups::default(), &complexes, &hosts)
            .into_view(hosts.view(&complexes)))
    }

    fn row(state: &str, more: &str) -> String {
        format!(
            "<job_list><JB_job_number>1</JB_job_number><state>{state}</state><slots>1</slots>{more}</job_list>"
        )
    }

    #[test]
    fn held_dependent_and_errored_jobs_are_not_demand() {
        let rows = [("hqw", 100), ("Eqw", 10), ("qw", 4), ("Rq", 4), ("hRq", 1)];
        let view = view(&rows.map(|(state, count)| row(state, "").repeat(count)).concat(), "", "")
            .unwrap();
        assert_eq!(view.jobs.len(), 8);
        assert_eq!(view.blocked.into_values().collect::<Vec<_>>(), [101, 10]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn no_text_in_any_field_panics(text in r"[0-9Ggeé,:@*.-]{0,24}|\PC{0,12}") {
            let request = format!("<tasks>{text}</tasks><hard_request name='m'>{text}</hard_request><hard_req_queue>{text}</hard_req_queue>");
            let value = format!("<resourcevalue name='m'>{text}</resourcevalue><hostvalue name='mem_total'>{text}</hostvalue>");
            let read = view(&row("qw", &request), &value, &format!("m m MEMORY <= YES YES {text} 0\n{text}"));
            prop_assert!(read.map_or(true, |view| view.jobs.len() <= 1));
            prop_assert!(throttles(&text).is_empty());
        }
    }
}
