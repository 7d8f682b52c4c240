//! Reads what the user's program prints for `observe`. It returns a [`View`], or where one job
//! stands.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    model::{Host, HostState, Job, JobPart, JobState, OtherHost, Shape, Spread},
    ports::{Member, Unknown, View},
    units::{Amount, Resources, count},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::running::{self, Names, ReportedRun, id_text};
use crate::{
    bad_rows::{self, BadJson, JsonRow},
    support::short_hostname,
};

/// What the program prints. Hosts and jobs are required, so that a broken program is not mistaken
/// for an empty cluster.
#[derive(Deserialize)]
pub(super) struct Observation {
    hosts: Vec<JsonRow<ReportedHost>>,
    jobs: Vec<JsonRow<ReportedJob>>,
    /// This and `held` need not even be lists, since an adapter for the released protocol may use
    /// their names for something else.
    running: Option<JsonRow<Vec<JsonRow<ReportedRun>>>>,
    held: Option<JsonRow<Vec<JsonRow<HeldJob>>>>,
}

/// A host as the program describes it. It needs an `instance_id` or a `hostname`.
#[derive(Deserialize)]
struct ReportedHost {
    instance_id: Option<String>,
    hostname: Option<String>,
    state: HostState,
    busy: bool,
    healthy: Option<bool>,
    free: Option<BTreeMap<String, Amount>>,
}

/// A runnable job as the program describes it. Most fields are those of [`Shape`].
#[derive(Deserialize)]
struct ReportedJob {
    /// Any JSON value is accepted, since schedulers use both numbers and strings.
    id: Value,
    queue: String,
    each: Resources,
    count: Option<u32>,
    ranks: Option<std::num::NonZeroU32>,
    spread: Option<Spread>,
    exclusive: Option<bool>,
    features: Option<BTreeSet<String>>,
    #[serde(flatten)]
    names: Names,
}

#[derive(Deserialize)]
struct HeldJob {
    id: Value,
    reason: String,
}

impl Observation {
    /// Fails only if the output as a whole is wrong, and not for what is in one row.
    pub(super) fn parse(output: &str) -> Result<Self, Unknown> {
        serde_json::from_str(output)
            .map_err(|error| Unknown::because("reading what `observe` printed", &error))
    }

    /// Builds the view. A host that matches a member is ours, and any other counts as the user's
    /// own if it can take jobs.
    pub(super) fn into_view(self, members: &[Member]) -> View {
        let mut view = hosts_view(self.hosts, members);
        let mut bad = vec![];
        let jobs = bad_rows::sift(self.jobs, &mut bad).into_iter().map(job);
        view.jobs = jobs.map(|job| Job { id: shorten(&job.id), ..job }).collect();
        if !bad.is_empty() {
            view.blocked.insert(bad_rows::UNREADABLE.to_owned(), count(bad.len()));
        }
        view.running = running::jobs(optional_rows(self.running, &mut bad), &view);
        optional_rows(self.held, &mut bad);
        for BadJson { row, error } in bad {
            let subject = row.get("id").map(|id| format!("job {}", shorten(&id_text(id))));
            bad_rows::report(&mut view.problems, subject.as_deref().unwrap_or("a job"), error);
        }
        view
    }

    /// Returns where the job with exactly this id stands.
    pub(super) fn into_parts_of(self, id: &str) -> Vec<JobPart> {
        let mut bad = vec![];
        let running = optional_rows(self.running, &mut bad).into_iter();
        let running = running
            .filter(|job| id_text(&job.id) == id)
            .map(|job| JobState::Running { hosts: job.hosts.unwrap_or_default() });
        let jobs = bad_rows::sift(self.jobs, &mut bad).into_iter().map(job).collect();
        let waiting = View { jobs, ..View::default() }.waiting_parts(id);
        let held = optional_rows(self.held, &mut bad).into_iter();
        let held = held.filter(|job| id_text(&job.id) == id).map(|job| job.reason);
        let unread =
            bad.into_iter().filter(|it| it.row.get("id").is_some_and(|it| id_text(it) == id));
        let unread = unread.map(|it| format!("the adapter's row for it is wrong ({})", it.error));
        let held = held.chain(unread).map(|reason| JobState::Held { reason });
        let one = |state| JobPart::new(1, state);
        running.map(one).chain(waiting).chain(held.map(one)).collect()
    }
}

/// The good rows of an optional list. Anything but a list has none.
fn optional_rows<T: DeserializeOwned>(
    list: Option<JsonRow<Vec<JsonRow<T>>>>,
    bad: &mut Vec<BadJson>,
) -> Vec<T> {
    match list {
        Some(JsonRow::Good(rows)) => bad_rows::sift(rows, bad),
        _ => vec![],
    }
}

/// Builds the host half of a view.
fn hosts_view(rows: Vec<JsonRow<ReportedHost>>, members: &[Member]) -> View {
    let by_id: BTreeMap<_, _> = members.iter().map(|member| (member.id.as_str(), member)).collect();
    // A new machine may get a host name that an earlier node still holds. The first member with a
    // name must keep it, and in a map the last insertion wins, so the order is reversed.
    let named =
        members.iter().rev().filter_map(|member| Some((member.hostname.as_deref()?, member)));
    let by_name: BTreeMap<_, _> =
        named.map(|(name, member)| (short_hostname(name), member)).collect();
    // This returns a row's name and its member, or `None` if the row names no host.
    let identify = |id: Option<&str>, name: Option<&str>| match [id, name]
        .map(|text| text.filter(|text| !text.is_empty()))
    {
        [Some(id), _] => Some((id.to_owned(), by_id.get(id).copied())),
        [_, Some(name)] => Some((name.to_owned(), by_name.get(short_hostname(name)).copied())),
        _ => None,
    };

    let (mut view, mut bad) = (View::default(), vec![]);
    for host in bad_rows::sift(rows, &mut bad) {
        let Some((name, member)) = identify(host.instance_id.as_deref(), host.hostname.as_deref())
        else {
            let error = "it has neither instance_id nor hostname".to_owned();
            bad.push(BadJson { row: Value::Null, error });
            continue;
        };
        let (state, busy, healthy) = (host.state, host.busy, host.healthy.unwrap_or(true));
        // A resource that the program doesn't mention is taken to be all free on an idle host, and
        // all in use on a busy one.
        let mut free = member.filter(|_| !busy).map(|it| it.size.clone()).unwrap_or_default();
        free.extend(host.free.into_iter().flatten());
        if let Some(member) = member {
            // If a host is listed twice, an idle entry must not hide a busy one.
            let entry = view
                .hosts
                .entry(member.id.clone())
                .or_insert(Host::new(state, busy, healthy, free));
            entry.busy |= busy;
        } else if state == HostState::Open && healthy {
            view.other_hosts.push(OtherHost { name, queues: vec![], features: vec![], busy, free });
        }
    }

    let mut may_hide_a_member = false;
    for BadJson { row, error } in bad {
        // An id that is not text may still be meant for one of ours.
        let id = row.get("instance_id").filter(|id| !id.is_null());
        let id_as_text = id.filter(|id| id.is_string() || id.is_number()).map(id_text);
        let found = identify(id_as_text.as_deref(), row["hostname"].as_str());
        match &found {
            Some((_, Some(member))) => bad_rows::mark_unknown(&mut view, member.id.clone()),
            Some((_, None)) if id.is_none_or(Value::is_string) => {}
            _ => may_hide_a_member = true,
        }
        let subject = found.map_or("a host".to_owned(), |(name, _)| format!("host {name}"));
        bad_rows::report(&mut view.problems, subject, error);
    }
    if may_hide_a_member {
        bad_rows::mark_missing_unknown(&mut view, members);
    }
    view
}

fn job(seen: ReportedJob) -> Job {
    let shape = Shape {
        queues: [seen.queue].into(),
        features: seen.features.filter(|all| !all.is_empty()).into_iter().collect(),
        ranks: seen.ranks.map_or(1, Into::into),
        spread: seen.spread.unwrap_or_default(),
        exclusive: seen.exclusive.unwrap_or(false),
        ..Shape::of(seen.each)
    };
    Job { payer: seen.names.payer(), ..Job::new(id_text(&seen.id), seen.count.unwrap_or(1), shape) }
}

/// An id in a view is stored and shown to people, so it is kept short and printable.
fn shorten(id: &str) -> String {
    id.chars().filter(|c| !c.is_control()).take(64).collect()
}

#[cfg(test)]
mod tests {
    use headcount_core::model::{Holding, Payer};
    use serde_json::json;

    use super::*;
    use crate::bad_rows::is_unknown;

    fn member(id: &str, hostname: &str) -> Member {
        let (hostname, size) = (Some(hostname.to_owned()), Resources::new(4, 8192, 0));
        Member { hostname, size, joined: true, ..Member::stray(id.into()) }
    }

    fn parse(output: &Value) -> Observation {
        Observation::parse(&output.to_string()).unwrap()
    }

    fn waiting(id: impl Into<Value>) -> Value {
        json!({"id": id.into(), "queue": "batch", "each": {"cpus": 1}})
    }

    #[test]
    fn finds_a_host_under_another_domain() {
        let members =
            [member("i-1", "ip-10-0-0-7.ec2.internal"), member("i-2", "ip-10-0-0-7.ec2.internal")];
        let output = r#"{"jobs": [], "hosts": [
            {"hostname": "ip-10-0-0-7.lab.example", "state": "open", "busy": false,
             "free": {"cpus": 3}},
            {"hostname": "bench", "state": "open", "busy": true, "free": {"cpus": 0.5}}]}"#;
        let view = Observation::parse(output).unwrap().into_view(&members);
        assert_eq!(view.hosts.keys().collect::<Vec<_>>(), [&"i-1".into()]);
        assert_eq!(view.hosts[&"i-1".into()].free, Resources::new(3, 8192, 0));
        assert_eq!(view.other_hosts[0].name, "bench");
    }

    #[test]
    fn an_incomplete_answer_is_unknown_not_empty() {
        for output in ["", "{}", r#"{"jobs": []}"#, r#"{"jobs": [], "hosts": null}"#] {
            assert!(Observation::parse(output).is_err(), "{output}");
        }
    }

    #[test]
    fn a_bad_job_is_skipped_and_reported() {
        let bad = json!({"id": "b\u{1b}ad", "queue": "batch", "each": {"cpus": -1}});
        let jobs = json!([waiting(1), bad, null, 7, [], {}, waiting(2)]);
        let view = parse(&json!({"hosts": [], "jobs": jobs, "running": 3})).into_view(&[]);
        assert_eq!(view.jobs.iter().map(|job| &job.id).collect::<Vec<_>>(), ["1", "2"]);
        assert_eq!(view.blocked.into_values().collect::<Vec<_>>(), [5]);
        assert!(view.problems[0].contains("job bad: -1 is not an amount"), "{:?}", view.problems);
        assert_eq!(view.problems.len(), 4);
    }

    #[test]
    fn a_bad_host_is_never_idle_or_absent() {
        let members = [member("1", "one"), member("2", "two"), member("3", "three")];
        let idle = |id| json!({"instance_id": id, "state": "open", "busy": false});
        let view = |hosts: Value| parse(&json!({"hosts": hosts, "jobs": []})).into_view(&members);
        for bad in [
            json!({"instance_id": "1", "state": "open"}),
            json!({"instance_id": 1, "state": "open", "busy": false}),
            json!({"instance_id": [], "hostname": "one", "state": "open", "busy": false}),
            json!({"hostname": "one.lab", "state": "rebooting", "busy": false}),
        ] {
            let view = view(json!([bad, idle("1"), idle("2")]));
            assert!(is_unknown(&view, "1") && !view.hosts[&"2".into()].busy, "{bad}");
            assert_eq!((view.hosts.len(), view.problems.len()), (2, 1), "{bad}");
        }
        for nameless in [json!(null), json!({"state": "open", "busy": true}), idle("")] {
            let view = view(json!([nameless, idle("2")]));
            assert!(is_unknown(&view, "1") && is_unknown(&view, "3"), "{nameless}");
            assert!(!view.hosts[&"2".into()].busy && view.problems.len() == 1, "{nameless}");
        }
        assert!(view(json!([{"hostname": "bench"}])).hosts.is_empty());
    }

    #[test]
    fn a_nameless_row_keeps_no_new_node_from_being_opened() {
        let new = [Member::stray("1".into())];
        let host = &parse(&json!({"hosts": [{}], "jobs": []})).into_view(&new).hosts[&new[0].id];
        assert_eq!((host.state, host.busy), (HostState::Closed, true));
    }

    #[test]
    fn a_busy_host_is_paid_for_by_its_listed_jobs_or_else_by_unnamed_work() {
        let busy = |id| json!({"instance_id": id, "state": "open", "busy": true});
        let output = json!({
            "hosts": [busy("1"), busy("2")],
            "jobs": [{"id": 1, "queue": "q", "each": {}, "user": {"of": "another form"}, "account": 7}],
            "running": [{"id": 2, "user": "u", "each": {"cpus": 1}, "hosts": ["1"]}],
        });
        let view = parse(&output).into_view(&[member("1", "one"), member("2", "two")]);
        assert_eq!(
            (&view.jobs[0].payer, &view.running[0].payer),
            (&Payer::new("", "7"), &Payer::new("u", ""))
        );
        assert_eq!(view.running[0].hosts, [("1".into(), Holding::Part(Resources::new(1, 0, 0)))]);
        assert_eq!(view.running[1].hosts, [("2".into(), Holding::Unstated)]);
    }

    #[test]
    fn a_look_up_finds_the_very_job() {
        let long = |end: &str| "x".repeat(64) + end;
        let output = json!({
            "hosts": [],
            "jobs": [waiting("job_1"), waiting(long("a")), waiting(long("b")), {"id": "odd"}],
            "running": [{"id": 5, "hosts": ["i-1"]}],
            "held": [{"id": "job_2", "reason": "a quota"}],
        });
        let states = |id: &str| -> Vec<_> {
            parse(&output).into_parts_of(id).into_iter().map(|part| part.state).collect()
        };
        assert_eq!(states("job_77"), []);
        assert!(matches!(states(&long("b"))[..], [JobState::Waiting { ahead: Some(2), .. }]));
        assert_eq!(states("5"), [JobState::Running { hosts: vec!["i-1".into()] }]);
        assert_eq!(states("job_2"), [JobState::Held { reason: "a quota".into() }]);
        assert!(matches!(states("odd")[..], [JobState::Held { .. }]));
    }
}
