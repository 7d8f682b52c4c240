//! Ray's tasks, actors, placement groups and requests for room, as shapes.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    boot::ray_labels,
    model::{Job, Shape, Spread},
    ports::{PoolShapes, View},
    units::{Amount, Digest, Resources},
};
use serde_json::Value;

use super::wire::{
    Bundle, ClusterState, Counted, Gang, IN, LabelTest, NOT_IN, NodeState, Request, Selector,
};

type Labels = BTreeMap<String, String>;

/// Ray's name and amount as ours. None for what belongs to one node or group, and can't be bought.
fn translate(name: &str, amount: f64) -> Option<(String, Amount)> {
    let (name, amount) = match name {
        "CPU" => ("cpus".to_owned(), amount),
        "GPU" => ("gpus".to_owned(), amount),
        "memory" => ("memory_mib".to_owned(), amount / 1_048_576.0),
        _ if name.starts_with("node:") || is_of_group(name) || name == "object_store_memory" => {
            return None;
        }
        _ => match name.strip_prefix("accelerator_type:") {
            Some(model) => (format!("gpus:{}", model.to_lowercase()), amount),
            None => (name.to_owned(), amount),
        },
    };
    Some((name, amount.try_into().ok()?))
}

/// A placement group's resources end in its id, as in `CPU_group_0_ID`.
fn is_of_group(name: &str) -> bool {
    let is_id = |text: &str| text.len() >= 32 && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('_').is_some_and(|(rest, id)| rest.contains("_group") && is_id(id))
}

pub(super) fn room(bundle: &Bundle) -> Resources {
    bundle.iter().filter_map(|(name, amount)| translate(name, *amount)).collect()
}

pub(super) fn other_name(node: &NodeState) -> String {
    format!("{} ({:.6})", node.address, Digest::of(&node.id))
}

pub(super) struct Reader<'a> {
    /// Each pool and other host, as the feature that stands for it, with its labels.
    places: Vec<(String, Labels)>,
    others: &'a [&'a NodeState],
}

impl<'a> Reader<'a> {
    pub(super) fn new(pools: &[PoolShapes], others: &'a [&'a NodeState]) -> Self {
        let ours = pools.iter().flat_map(|pool| {
            pool.sizes
                .iter()
                .map(|size| (pool.id.to_string(), ray_labels(&pool.id, &pool.features, size)))
        });
        let theirs = others.iter().map(|node| (other_name(node), node.labels.clone()));
        Self { places: ours.chain(theirs).collect(), others }
    }

    /// `requested` is what `request_resources` has stored for the older autoscaler.
    pub(super) fn read(&self, state: &ClusterState, requested: &[u8], view: &mut View) {
        let mut sort = |job: Result<Job, (&str, u32)>| {
            job.map_err(|(why, count)| {
                let blocked = view.blocked.entry(why.to_owned()).or_default();
                *blocked = blocked.saturating_add(count);
            })
            .ok()
        };
        let mut jobs: Vec<_> = state.requests.iter().filter_map(|it| sort(self.job(it))).collect();
        // Ray lists them in no order, and a change of order would be a new report.
        jobs.sort_by(|a, b| (&b.shape.each, &a.id).cmp(&(&a.shape.each, &b.id)));
        let gangs = state.gangs.iter().flat_map(|gang| self.gang(gang));
        view.jobs = gangs.filter_map(&mut sort).chain(jobs).collect();

        let stored = stored_request(requested);
        let floor =
            state.constraints.iter().flat_map(|constraint| &constraint.requests).chain(&stored);
        view.floor = self.beyond_others(floor.filter_map(|it| sort(self.job(it))).collect());
    }

    fn job(&self, counted: &Counted) -> Result<Job, (&'static str, u32)> {
        let count = u32::try_from(counted.count.max(0)).unwrap_or(u32::MAX);
        let shape =
            self.shape(&counted.request.clone().unwrap_or_default()).map_err(|why| (why, count))?;
        Ok(Job { id: format!("tasks-{:.6}", Digest::of(&shape)), count, shape })
    }

    fn shape(&self, request: &Request) -> Result<Shape, &'static str> {
        if request.bundle.keys().any(|name| name.starts_with("node:")) {
            return Err("a named node");
        } else if request.bundle.keys().any(|name| is_of_group(name)) {
            return Err("room in its placement group");
        }
        let mut shape = Shape::of(room(&request.bundle));
        if !request.selectors.is_empty()
            && request.selectors.iter().all(|selector| !selector.tests.is_empty())
        {
            let matching = self
                .places
                .iter()
                .filter(|(_, labels)| request.selectors.iter().any(|it| selects(it, labels)));
            let names: BTreeSet<_> = matching.map(|(name, _)| name).collect();
            if names.is_empty() {
                return Err("labels that no pool has");
            }
            shape.features = names.into_iter().map(|name| [name.clone()].into()).collect();
        }
        Ok(shape)
    }

    /// A job for each kind of bundle in a placement group.
    fn gang(&self, gang: &Gang) -> Vec<Result<Job, (&'static str, u32)>> {
        let (id, rest) = gang.details.split_once(':').unwrap_or_default();
        let (strategy, state) = rest.split_once('|').unwrap_or((rest, ""));
        let mut requests = gang.choices.first().map_or(&gang.requests, |it| &it.requests).clone();
        if strategy == "STRICT_PACK" {
            requests = vec![merged(requests)];
        }
        let mut kinds: Vec<Shape> = vec![];
        for request in &requests {
            let shape = match self.shape(request) {
                Ok(shape) => shape,
                Err(why) => return vec![Err((why, 1))],
            };
            match kinds
                .iter_mut()
                .find(|it| (&it.each, &it.features) == (&shape.each, &shape.features))
            {
                Some(kind) => kind.ranks += 1,
                None => kinds.push(shape),
            }
        }
        // Only an empty host is sure to hold no other bundle of the group.
        let exclusive = kinds.len() > 1 || state == "RESCHEDULING";
        let jobs = kinds.into_iter().map(|mut shape| {
            if strategy == "STRICT_SPREAD" {
                (shape.spread, shape.exclusive) = (Spread::Distinct, exclusive);
            }
            Ok(Job { id: id.chars().take(64).collect(), count: 1, shape })
        });
        jobs.collect()
    }

    /// The head, and any other host that isn't ours, counts towards a request for room.
    fn beyond_others(&self, mut floor: Vec<Job>) -> Vec<Job> {
        for node in self.others {
            let (mut total, name) = (room(&node.total), other_name(node));
            for job in floor.iter_mut().filter(|job| job.shape.admits(&[], |it| it == name)) {
                let held = total.holds(&job.shape.each).min(job.count);
                total.take(&job.shape.each, held);
                job.count -= held;
            }
        }
        floor
    }
}

fn selects(selector: &Selector, labels: &Labels) -> bool {
    selector.tests.iter().all(|test| {
        labels.get(&test.key).is_some_and(|value| test.values.contains(value))
            == (test.operator != NOT_IN)
    })
}

/// One bundle as large as all of them, for a host that suits all of them.
fn merged(requests: Vec<Request>) -> Request {
    let (mut bundle, mut tests) = (Bundle::new(), vec![]);
    for request in requests {
        for (name, amount) in request.bundle {
            *bundle.entry(name).or_default() += amount;
        }
        tests.extend(request.selectors.into_iter().take(1).flat_map(|selector| selector.tests));
    }
    Request { bundle, selectors: vec![Selector { tests }] }
}

/// A JSON list of bundles, each bare or as `{"resources": …, "label_selector": …}`.
fn stored_request(json: &[u8]) -> Vec<Counted> {
    let entries: Vec<Value> = serde_json::from_slice(json).unwrap_or_default();
    let runs = entries.chunk_by(|a, b| a == b).map(|run| {
        let entry = &run[0];
        let amounts = entry["resources"].as_object().or(entry.as_object()).into_iter().flatten();
        let bundle =
            amounts.filter_map(|(name, amount)| Some((name.clone(), amount.as_f64()?))).collect();
        let tests = entry["label_selector"].as_object().into_iter().flatten();
        let tests = tests.filter_map(|(key, test)| Some(label_test(key, test.as_str()?))).collect();
        let request = Request { bundle, selectors: vec![Selector { tests }] };
        Counted { request: Some(request), count: run.len().try_into().unwrap_or(i64::MAX) }
    });
    runs.collect()
}

/// `a`, `!a`, `in(a,b)` or `!in(a,b)`.
fn label_test(key: &str, text: &str) -> LabelTest {
    let (operator, text) = text.strip_prefix('!').map_or((IN, text), |rest| (NOT_IN, rest));
    let list = text.strip_prefix("in(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    LabelTest {
        key: key.to_owned(),
        operator,
        values: list.split(',').map(|it| it.trim().to_owned()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_custom_resource_may_have_group_in_its_name() {
        let id = "4482dec0faaf5ead891ff1659a9501000000";
        let names =
            [format!("CPU_group_0_{id}"), format!("bundle_group_{id}"), "gpu_group_a".into()];
        let kept = room(&names.into_iter().map(|name| (name, 1.0)).collect());
        assert_eq!(kept, [("gpu_group_a".to_owned(), Amount::whole(1))].into_iter().collect());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_request_panics(text in r"[!in(),:|a]{0,9}|\PC{0,9}", amount: f64, count: i64) {
            let request = Request { bundle: [(text.clone(), amount)].into(), selectors: vec![] };
            let gang = Gang { requests: vec![request.clone(); 2], details: text.clone(), choices: vec![] };
            let state = ClusterState { requests: vec![Counted { request: Some(request), count }], gangs: vec![gang], ..Default::default() };
            let stored = serde_json::json!([{"resources": {&text: amount}, "label_selector": {"a": text}}, text]);
            let mut view = View::default();
            Reader::new(&[], &[]).read(&state, stored.to_string().as_bytes(), &mut view);
            prop_assert!(view.jobs.len() <= 2);
        }
    }
}
