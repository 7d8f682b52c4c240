//! Reads Grid Engine's hosts. It parses the output of `qhost -xml`, and returns the host half of a
//! [`View`] and the counts of free licences.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use headcount_core::{
    model::{Hold, Host, HostState, OtherHost},
    ports::{Member, Unknown, View},
    units::{Amount, NodeId, Resources},
};
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    GridEngine,
    complexes::{self, Complexes, Meaning},
    members::host_name,
    qstat::Row,
    xml,
};
use crate::{bad_rows, support::short_hostname};

/// Every host that `qhost` lists, whether ours or not.
pub(super) struct Hosts {
    /// This includes `global`, a pseudo-host that holds the values of the whole cluster.
    pub(super) all: Vec<ExecHost>,
    /// The hosts that could not be read, which are not in `all`.
    bad: Vec<BadHost>,
    new_name: String,
}

/// What can be made out of a host's row that could not be read.
struct BadHost {
    name: Option<String>,
    id: Option<NodeId>,
    error: String,
}

impl BadHost {
    /// Whether this is the member's host. Its name counts only if its instance id is lost.
    fn is_of(&self, member: &Member) -> bool {
        match (&self.id, &self.name) {
            (Some(id), _) => *id == member.id,
            (None, Some(name)) => host_name(member).as_deref() == Some(short_hostname(name)),
            (None, None) => false,
        }
    }
}

/// An *execution host*, which is Grid Engine's term for a host that runs jobs.
#[derive(Deserialize)]
pub(super) struct ExecHost {
    /// The name as qmaster resolved it, which may have a domain.
    #[serde(rename = "@name")]
    pub(super) name: String,
    /// The instance id, if the host is ours.
    #[serde(skip)]
    pub(super) id: Option<NodeId>,
    /// What Grid Engine says of its error, if it has one.
    #[serde(skip)]
    pub(super) error: Option<String>,
    /// Facts that its daemon reports, such as its total memory.
    #[serde(default)]
    hostvalue: Vec<Value>,
    /// Its values of complexes. For a consumable, the value is what is left.
    #[serde(default)]
    resourcevalue: Vec<Value>,
    #[serde(default)]
    queue: Vec<Entry>,
    #[serde(default)]
    job: Vec<Entry>,
}

/// A queue instance or a job on a host, with its named values.
#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "@name")]
    name: String,
    #[serde(default, rename = "queuevalue", alias = "jobvalue")]
    values: Vec<Value>,
}

#[derive(Deserialize)]
struct Value {
    #[serde(rename = "@name")]
    name: String,
    /// Which level the value comes from. It starts with `g` for a value of the whole cluster.
    #[serde(default, rename = "@dominance")]
    dominance: String,
    #[serde(default, rename = "$text")]
    text: String,
}

impl Entry {
    /// A job's id, as `JOB` or `JOB.TASK`.
    fn job_id(&self) -> String {
        match value_of(&self.values, "taskid") {
            Some(task) => format!("{}.{task}", self.name),
            None => self.name.clone(),
        }
    }
}

fn value_of<'a>(values: &'a [Value], name: &str) -> Option<&'a str> {
    values.iter().find(|value| value.name == name).map(|value| value.text.as_str())
}

impl GridEngine {
    /// Fetches every host.
    pub(super) async fn list_hosts(&self, complexes: &Complexes) -> Result<Hosts, Unknown> {
        Hosts::parse(&self.print_hosts(complexes).await?, &self.id_complex)
    }

    /// The XML of every host, with its queue instances (`-q`), jobs (`-j`) and complexes (`-F`).
    pub(super) async fn print_hosts(&self, complexes: &Complexes) -> Result<String, Unknown> {
        let wanted = complexes.names_to_query(&self.id_complex);
        self.shell.run(&["qhost", "-xml", "-q", "-j", "-F", &wanted]).await
    }
}

impl Hosts {
    /// Parses the XML, and takes each host's instance id from its value of `id_complex`. It fails
    /// if that is not a whole listing, but not for what is in one row.
    pub(super) fn parse(text: &str, id_complex: &str) -> Result<Self, Unknown> {
        let rows = xml::elements(text, "host");
        if rows.is_empty() || !text.trim_end().ends_with("</qhost>") {
            return Err(Unknown("qhost did not print a whole list of hosts".to_owned()));
        }
        let mut hosts = Self { all: vec![], bad: vec![], new_name: String::new() };
        for row in rows {
            match quick_xml::de::from_str::<ExecHost>(row) {
                Ok(mut host) => {
                    host.id = value_of(&host.resourcevalue, id_complex).map(Into::into);
                    hosts.all.push(host);
                }
                Err(error) => {
                    let value = row.split_once(&format!("<resourcevalue name='{id_complex}'"));
                    hosts.bad.push(BadHost {
                        name: xml::between(row, "<host name='", '\'').map(str::to_owned),
                        id: value
                            .and_then(|(_, rest)| xml::between(rest, ">", '<'))
                            .map(Into::into),
                        error: error.to_string(),
                    });
                }
            }
        }
        let ours = hosts.all.iter().find(|host| host.id.is_some());
        let network = ours.and_then(|host| short_hostname(&host.name).rsplit_once('-'));
        hosts.new_name = format!("{}-999", network.map_or("ip-0-0-0", |(network, _)| network));
        Ok(hosts)
    }

    /// A name that no host has, but which a pattern matches if it would match our next host's.
    pub(super) fn name_of_a_new_host(&self) -> &str {
        &self.new_name
    }

    /// Finds the members' hosts by instance id. Members that have none are left out.
    pub(super) fn of(&self, members: &[Member]) -> Vec<&ExecHost> {
        let ours = self.ours();
        members.iter().filter_map(|member| ours.get(&member.id).copied()).collect()
    }

    /// Our hosts, by instance id.
    pub(super) fn ours(&self) -> BTreeMap<&NodeId, &ExecHost> {
        self.all.iter().filter_map(|host| Some((host.id.as_ref()?, host))).collect()
    }

    /// Those of our hosts that any of these jobs waits for by its exact name.
    pub(super) fn named_by(&self, jobs: &[Row]) -> Vec<NodeId> {
        let names = jobs.iter().filter(|row| row.is_waiting()).flat_map(|row| {
            let in_queues = row.named_queues().filter_map(|it| Some(it.split_once('@')?.1));
            in_queues.chain(row.request("hostname")).map(short_hostname)
        });
        let names: BTreeSet<_> = names.collect();
        let named = self.all.iter().filter(|host| names.contains(short_hostname(&host.name)));
        named.filter_map(|host| host.id.clone()).collect()
    }

    /// Whether the member's host is listed in a row that could not be read.
    pub(super) fn is_unreadable(&self, member: &Member) -> bool {
        self.bad.iter().any(|host| host.is_of(member))
    }

    /// The names of the hosts that each `JOB` or `JOB.TASK` holds slots on.
    pub(super) fn by_job(&self) -> HashMap<String, Vec<String>> {
        let mut hosts = HashMap::<_, Vec<_>>::new();
        for host in &self.all {
            for job in host.jobs().collect::<BTreeSet<_>>() {
                hosts.entry(job).or_default().push(host.name.clone());
            }
        }
        hosts
    }

    /// How much is free of each licence, that is, each consumable counted for the whole cluster.
    pub(super) fn licences(&self, complexes: &Complexes) -> BTreeMap<String, Amount> {
        let global = self.all.iter().filter(|host| host.name == "global");
        let free = global.flat_map(|host| &host.resourcevalue).filter_map(|value| {
            let complex = complexes.get(&value.name).filter(|it| it.meaning == Meaning::Counted)?;
            Some((value.name.clone(), complex.parse_amount(&value.text)?))
        });
        free.collect()
    }

    /// Builds a view with all of our hosts, and with those of the user's own that could take a job.
    pub(super) fn view(&self, complexes: &Complexes, members: &[Member]) -> View {
        let mut view = View::default();
        for host in &self.all {
            let (state, busy, healthy) = (host.state(), host.is_busy(), host.is_responding());
            let free = host.free(complexes);
            if let Some(id) = &host.id {
                let seen = Host { hold: host.hold(), ..Host::new(state, busy, healthy, free) };
                view.hosts.insert(id.clone(), seen);
            } else if host.is_open_to_others() {
                let is_feature = |value: &&Value| {
                    complexes.get(&value.name).is_some_and(|it| it.meaning == Meaning::Feature)
                        && complexes::is_true(&value.text)
                };
                let features =
                    host.resourcevalue.iter().filter(is_feature).map(|it| it.name.clone());
                let (name, queues) =
                    (host.name.clone(), host.queues().map(str::to_owned).collect());
                view.other_hosts.push(OtherHost {
                    name,
                    queues,
                    features: features.collect(),
                    busy,
                    free,
                });
            }
        }
        for host in &self.bad {
            let subject = host.name.as_ref().map_or("a host".to_owned(), |it| format!("host {it}"));
            bad_rows::report(&mut view.problems, subject, &host.error);
            let member = || Some(members.iter().find(|it| host.is_of(it))?.id.clone());
            match host.id.clone().or_else(member) {
                Some(id) => bad_rows::mark_unknown(&mut view, id),
                None if host.name.is_none() => bad_rows::mark_missing_unknown(&mut view, members),
                None => {}
            }
        }
        view
    }
}

impl ExecHost {
    /// The names of the queues that it serves. There are none until it is in a host group.
    pub(super) fn queues(&self) -> impl Iterator<Item = &str> {
        self.queue.iter().map(|queue| queue.name.as_str())
    }

    /// Names everything that holds a slot here, as `JOB` or `JOB.TASK`. That includes parallel jobs
    /// whose main process is on another host.
    pub(super) fn jobs(&self) -> impl Iterator<Item = String> {
        self.job.iter().map(Entry::job_id)
    }

    /// Its jobs, each once for every slot that it has here, and whether that is its main process.
    pub(super) fn job_slots(&self) -> impl Iterator<Item = (String, bool)> {
        let is_main = |job: &Entry| value_of(&job.values, "pe_master") == Some("MASTER");
        self.job.iter().map(move |job| (job.job_id(), is_main(job)))
    }

    /// When the job with this id started.
    pub(super) fn start_of(&self, id: &str) -> Option<Timestamp> {
        let job = self.job.iter().find(|job| job.job_id() == id)?;
        Timestamp::from_second(value_of(&job.values, "start_time")?.trim().parse().ok()?).ok()
    }

    /// Those of its jobs that have started, or else those that have only been sent here (`t`). One
    /// that its owner has deleted (`d`) counts as started, so that it isn't queued again.
    pub(super) fn jobs_that(&self, have_started: bool) -> impl Iterator<Item = String> {
        let is_sent = |state: &str| state.contains('t') && !state.contains('d');
        let jobs = self.job.iter();
        jobs.filter(move |it| {
            value_of(&it.values, "job_state").is_some_and(is_sent) != have_started
        })
        .map(Entry::job_id)
    }

    /// Whether any job is listed on it or holds one of its slots.
    pub(super) fn has_jobs(&self) -> bool {
        !self.job.is_empty() || self.slots("slots_used").any(|used| used > 0)
    }

    /// How many of its slots an *advance reservation* has booked, for now or for later.
    pub(super) fn reserved_slots(&self) -> u64 {
        self.slots("slots_resv").fold(0, u64::saturating_add)
    }

    /// Whether someone counts on it.
    pub(super) fn is_busy(&self) -> bool {
        self.has_jobs() || self.reserved_slots() > 0
    }

    /// Whether it is one of the site's own hosts, and could take a job.
    pub(super) fn is_open_to_others(&self) -> bool {
        self.id.is_none() && self.state() == HostState::Open && self.is_responding()
    }

    /// What keeps a queue from taking any job here: a calendar (`D`, `C`), or settings that
    /// contradict each other (`c`).
    pub(super) fn obstacle_in(&self, queue: &str) -> Option<&'static str> {
        let (_, flags) = self.queues().zip(self.flags()).find(|(name, _)| *name == queue)?;
        let obstacles =
            [(flags.contains(['D', 'C']), "calendar"), (flags.contains('c'), "ambiguous settings")];
        obstacles.into_iter().find_map(|(applies, name)| applies.then_some(name))
    }

    /// Whether an admin has disabled or suspended this queue here.
    pub(super) fn is_disabled_in(&self, queue: &str) -> bool {
        self.queues()
            .zip(self.flags())
            .any(|(name, flags)| name == queue && flags.contains(['d', 's']))
    }

    /// Whether Grid Engine has stopped using a queue instance (`E`), as after a failed prolog.
    pub(super) fn is_in_error(&self) -> bool {
        self.flags().any(|flags| flags.contains('E'))
    }

    /// Why it is held. An admin's hold outranks an error, since the admin may be looking into that.
    fn hold(&self) -> Option<Hold> {
        let is_fault = !self.flags().any(|flags| flags.contains(['d', 's']));
        let reason = match &self.error {
            _ if !is_fault => "disabled or suspended with qmod",
            Some(words) => words,
            None => "a queue instance is in error",
        };
        (self.state() == HostState::Held).then(|| Hold { reason: reason.to_owned(), is_fault })
    }

    /// One count of slots from each queue instance: `slots` for its total, `slots_used` or
    /// `slots_resv`.
    fn slots(&self, which: &str) -> impl Iterator<Item = u64> {
        self.queue.iter().filter_map(move |queue| value_of(&queue.values, which)?.parse().ok())
    }

    /// The state of each queue instance, as a string with a letter for each condition.
    fn flags(&self) -> impl Iterator<Item = &str> {
        self.queue.iter().map(|queue| value_of(&queue.values, "state_string").unwrap_or(""))
    }

    /// Whether it is open, closed, or held by an admin.
    ///
    /// It is held if an admin has disabled (`d`) or suspended (`s`) any queue instance, or if one
    /// is in error (`E`). It is closed if each is off by a calendar (`D`) or orphaned (`o`),
    /// which means taken out of its queue with jobs still on it. A host in no queue is closed too.
    pub(super) fn state(&self) -> HostState {
        if self.flags().any(|flags| flags.contains(['d', 's', 'E'])) {
            HostState::Held
        } else if self.flags().all(|flags| flags.contains(['D', 'o'])) {
            HostState::Closed
        } else {
            HostState::Open
        }
    }

    /// Whether qmaster is in touch with its daemon. If not, its queue instances are unknown (`u`).
    pub(super) fn is_responding(&self) -> bool {
        self.flags().any(|flags| !flags.contains('u'))
    }

    /// What is left for new jobs. Where several complexes count one resource, the smallest wins.
    fn free(&self, complexes: &Complexes) -> Resources {
        // Its queues share the same CPUs, so their totals are not added up, but their use is.
        let slots = self.slots("slots").max().unwrap_or(0);
        let slots = slots.saturating_sub(self.slots("slots_used").fold(0, u64::saturating_add));
        // Its jobs may have taken it over a load threshold (`a`), or suspended a queue (`A`, `S`).
        // An idle host's load is that of its boot, and will pass.
        let is_full = self.has_jobs() && self.flags().all(|it| it.contains(['a', 'A', 'S']));
        let slots = if is_full { 0 } else { slots.saturating_sub(self.reserved_slots()) };
        let memory = value_of(&self.hostvalue, "mem_total").and_then(complexes::parse_mib);
        let mut free = BTreeMap::from([("cpus", Amount::whole(slots))]);
        free.extend(memory.map(|memory| ("memory_mib", memory)));
        for value in self.resourcevalue.iter().filter(|value| !value.dominance.starts_with('g')) {
            if let Some(complex) = complexes.get(&value.name)
                && let Some((resource, amount)) =
                    complex.resource().zip(complex.parse_amount(&value.text))
            {
                let least = free.entry(resource).or_insert(amount);
                *least = amount.min(*least);
            }
        }
        free.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_host_is_never_idle_or_absent_and_spoils_no_other() {
        let host = |name: &str, id: &str, more: &str| {
            let id = format!("<resourcevalue name='mark' dominance='hf'>{id}</resourcevalue>");
            format!("<host {name}><hostvalue name='a'>-</hostvalue>{id}{more}</host>")
        };
        let members = [3, 4].map(|number| Member {
            address: Some([10, 0, 0, number].into()),
            joined: true,
            ..Member::stray(format!("i-{number}").into())
        });
        let view = |rows: &str| {
            let hosts = Hosts::parse(&format!("<qhost>{rows}</qhost>"), "mark").unwrap();
            hosts.view(&Complexes::parse(""), &members)
        };
        let rows = [
            host("name='a'", "i-2", "<job name='1'>a<b</job>"),
            host("name='b'", "i-1", ""),
            host("name='ip-10-0-0-3.lab'", "", "<job>"),
        ]
        .concat();
        let seen = view(&rows);
        assert!(bad_rows::is_unknown(&seen, "i-2") && bad_rows::is_unknown(&seen, "i-3"));
        assert!(!seen.hosts[&"i-1".into()].busy);
        assert_eq!((seen.hosts.len(), seen.problems.len()), (3, 2));
        assert!(bad_rows::is_unknown(&view(&(rows.clone() + &host("", "", ""))), "i-4"));
        assert!(Hosts::parse(&format!("<qhost>{rows}"), "mark").is_err());
    }
}
