//! Turns the collector's ads of slots into machines, and those into the hosts of a view.

use std::collections::{BTreeMap, HashMap};

use headcount_core::{
    model::{Hold, Host, HostState, OtherHost},
    ports::{Member, View},
    units::{Amount, ClusterName, DISK, Duration, NodeId, Resources},
};
use jiff::Timestamp;

use super::{ad::Ad, listing::Listing};
use crate::bad_rows;

/// A node reports every 30 seconds, and is unhealthy once it has missed three reports.
const SILENCE: Duration = Duration::seconds(100);
/// The attribute by which the agent opens a node.
pub(super) const OPEN: &str = "headcountopen";

const ATTRIBUTES: &str = "name dynamicslot state activity draining drainreason offline lastheardfrom \
    start headcountopen headcountpool headcountmachine headcountfeatures dedicatedscheduler \
    gpus_capability gpus_globalmemorymb gpus_devicename gpus_driverversion gpus_maxsupportedversion";

/// The attributes of a slot that we read. `resources` are the pools' own.
pub(super) fn attributes(resources: &[String]) -> Vec<String> {
    let amounts = resource_names(resources).flat_map(|(_, it)| [format!("totalslot{it}"), it]);
    ATTRIBUTES.split(' ').map(str::to_owned).chain(amounts).collect()
}

/// Each resource's name with us, and in a slot's ad.
pub(super) fn resource_names(own: &[String]) -> impl Iterator<Item = (&str, String)> {
    let common = [("cpus", "cpus"), ("memory_mib", "memory"), ("gpus", "gpus"), (DISK, "disk")];
    let own = own.iter().map(|name| (name.as_str(), name.as_str()));
    common.into_iter().chain(own).map(|(ours, theirs)| (ours, theirs.to_lowercase()))
}

/// Tells our nodes by their names. A node's daemons are `INSTANCE@headcount-CLUSTER`, and its slots
/// have that after their own `slot1@`.
pub(super) struct NodeNames {
    suffix: String,
}

impl NodeNames {
    pub(super) fn new(cluster: &ClusterName) -> Self {
        Self { suffix: format!("@{}", cluster.qualified()) }
    }

    /// The node that a slot is on, if it is ours.
    pub(super) fn node_of(&self, slot: &str) -> Option<NodeId> {
        let (_, id) = slot.strip_suffix(&self.suffix)?.split_once('@')?;
        is_plain(id).then(|| id.into())
    }

    /// An expression that is true if the string `names` has a slot or a daemon of these members.
    pub(super) fn any_of(&self, members: &[Member], names: &str) -> String {
        let ids = members.iter().map(|it| it.id.as_str()).filter(|id| is_plain(id));
        format!(
            r#"regexp("(^|@)({}){}(,|$)", {names})"#,
            ids.collect::<Vec<_>>().join("|"),
            self.suffix
        )
    }
}

/// Whether an id means only itself in a pattern, as every cloud's does.
fn is_plain(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// A partitionable slot with its dynamic ones, or a static slot.
pub(super) struct Machine {
    pub(super) name: String,
    /// Set if it is ours.
    pub(super) node: Option<NodeId>,
    pub(super) ad: Ad,
    pub(super) size: Resources,
    /// What is held by each of its slots that has a job, by the slot's name.
    pub(super) in_use: BTreeMap<String, Resources>,
    /// The room that no job is using. It includes the claims that hold no job, since a schedd gathers
    /// those for a parallel job that still waits, and must not have them bought again.
    pub(super) free: Resources,
}

impl Machine {
    /// Whether it takes jobs, or would if the agent opened it.
    pub(super) fn is_available(&self) -> bool {
        let is_away = self.ad.is("offline") || self.ad.text("state") == Some("Owner");
        !is_away && !self.ad.is("draining") && (self.node.is_none() || self.is_healthy())
    }

    fn is_healthy(&self) -> bool {
        let heard_at =
            self.ad.number("lastheardfrom").and_then(|it| Timestamp::from_second(it).ok());
        heard_at.is_some_and(|at| Duration::between(at, Timestamp::now()) <= SILENCE)
    }

    fn host(&self) -> Host {
        let reason = self.ad.text("drainreason").unwrap_or("condor_drain").to_owned();
        let hold = self.ad.is("draining").then_some(Hold { reason, is_fault: false });
        let state = match hold {
            Some(_) => HostState::Held,
            None if self.ad.is(OPEN) => HostState::Open,
            None => HostState::Closed,
        };
        Host {
            hold,
            ..Host::new(state, !self.in_use.is_empty(), self.is_healthy(), self.free.clone())
        }
    }
}

/// Whether a job is on a slot with this state and activity, be it starting, running or being ended.
pub(super) fn has_job(state: &str, activity: &str) -> bool {
    matches!(state, "Claimed" | "Preempting") && activity != "Idle"
}

/// Puts each dynamic slot with the slot that it was cut from.
pub(super) fn machines(slots: Vec<Ad>, names: &NodeNames, resources: &[String]) -> Vec<Machine> {
    let amounts = |ad: &Ad, prefix: &str| -> Resources {
        let each = resource_names(resources).filter_map(|(ours, theirs)| {
            let amount = ad.amount(&format!("{prefix}{theirs}")).or(ad.amount(&theirs))?;
            Some((ours, if ours == DISK { Amount::whole(amount.floor() >> 10) } else { amount }))
        });
        each.collect()
    };
    let mut in_use = HashMap::<String, BTreeMap<_, _>>::new();
    for ad in &slots {
        let [name, state, activity] =
            ["name", "state", "activity"].map(|it| ad.text(it).unwrap_or(""));
        if has_job(state, activity) {
            // `slot1_4@host` is a part of `slot1@host`.
            let parts = name
                .split_once('@')
                .and_then(|(slot, host)| Some((slot.rsplit_once('_')?.0, host)));
            let parent =
                parts.filter(|_| ad.is("dynamicslot")).map(|(slot, host)| format!("{slot}@{host}"));
            let held = in_use.entry(parent.unwrap_or(name.to_owned())).or_default();
            held.insert(name.to_owned(), amounts(ad, ""));
        }
    }
    let machines = slots.into_iter().filter(|ad| !ad.is("dynamicslot")).filter_map(|mut ad| {
        let name = ad.text("name")?.to_owned();
        // It names each free GPU by an attribute of its own, which would all have to be fetched.
        ad.remove("availablegpus");
        let (node, size) = (names.node_of(&name), amounts(&ad, "totalslot"));
        let (in_use, mut free) = (in_use.remove(&name).unwrap_or_default(), size.clone());
        for held in in_use.values() {
            free.take(held, 1);
        }
        Some(Machine { name, node, ad, size, in_use, free })
    });
    machines.collect()
}

/// Returns a view that has only the hosts.
pub(super) fn view(listing: &Listing, members: &[Member]) -> View {
    let mut view = View { problems: listing.problems.clone(), ..View::default() };
    for machine in &listing.machines {
        match &machine.node {
            Some(id) => drop(view.hosts.insert(id.clone(), machine.host())),
            None if machine.is_available() => view.other_hosts.push(OtherHost {
                name: machine.name.clone(),
                queues: vec![],
                features: vec![],
                busy: !machine.in_use.is_empty(),
                free: machine.free.clone(),
            }),
            None => {}
        }
    }
    if listing.lacks_a_slot {
        bad_rows::mark_missing_unknown(&mut view, members);
    }
    view
}
