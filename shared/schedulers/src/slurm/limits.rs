//! Counts waiting jobs against the limits in Slurm's accounting database.
//!
//! A limit belongs to a *QOS* (quality of service), which a job or a partition names, or to an
//! *association*, which is an account or one user in it. Slurm names a limit as a job's reason only
//! once it has found nodes for the job. Until then every job seems to wait for a node, and all would
//! be given one.

use std::collections::{BTreeMap, HashMap};

use headcount_core::{
    model::Shape,
    units::{Amount, Resources},
};

use super::squeue::Row;
use crate::waiting::Limit;

/// The limits that add up over running jobs.
const SUMMED: [&str; 10] = [
    "GrpJobs",
    "GrpTRES",
    "GrpTRESRunMins",
    "MaxJobs",
    "MaxJobsPA",
    "MaxJobsPU",
    "MaxTRESPA",
    "MaxTRESPU",
    "MaxTRESRunMinsPA",
    "MaxTRESRunMinsPU",
];

/// The limits that judge each job alone. Slurm names the limit on its time without any node.
const PER_JOB: [&str; 4] = ["MaxTRESPJ", "MaxTRESPN", "MaxTRESMinsPJ", MINIMUM];
const MINIMUM: &str = "MinTRESPJ";

/// Whose jobs count against a limit together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Scope<'a> {
    /// All the jobs of a QOS, or those of one account or user id in it.
    Qos { name: &'a str, account: &'a str, user: &'a str },
    /// An account with all those beneath it, or one user in it, perhaps in just one partition.
    Association { account: &'a str, user: &'a str, partition: &'a str },
}

/// A limit's name, and the resource that it counts, which is empty if it counts jobs.
type Key<'a> = (&'a str, &'a str);

#[derive(Clone, Copy, Debug)]
struct Counter {
    limit: Amount,
    used: Amount,
}

/// What is left of each limit, as the jobs are counted in order of priority.
#[derive(Debug, Default)]
pub(super) struct Limits<'a> {
    counters: HashMap<Scope<'a>, BTreeMap<Key<'a>, Counter>>,
    /// The account that each account is beneath.
    parents: HashMap<&'a str, &'a str>,
}

/// What one copy of a job takes of one limit.
pub(super) struct Charge<'a> {
    scope: Scope<'a>,
    key: Key<'a>,
    /// `None` if the job breaks the limit even with no other running.
    each: Option<Amount>,
}

impl<'a> Limits<'a> {
    /// Parses `scontrol -o show assoc_mgr`. A limit is printed with its use, as in `GrpJobs=8(2)` or
    /// `GrpTRES=cpu=8(2),mem=N(0)`, where `N` is no limit.
    pub(super) fn parse(output: &'a str) -> Self {
        let mut limits = Self::default();
        for line in output.lines() {
            let value = |key| {
                let text =
                    line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
                text.map(without_id)
            };
            let mut scope = match (value("QOS"), value("Account")) {
                (Some(name), _) => Scope::Qos { name, account: "", user: "" },
                (None, Some(account)) => {
                    let parent = value("ParentAccount").filter(|it| !it.is_empty());
                    limits.parents.extend(parent.map(|parent| (account, parent)));
                    let [user, partition] =
                        ["UserName", "Partition"].map(|it| value(it).unwrap_or(""));
                    Scope::Association { account, user, partition }
                }
                _ => continue,
            };
            for mut word in line.split(' ') {
                // After a QOS's own limits come its accounts and users: `lab={MaxJobsPA=…}`.
                if let (Scope::Qos { name, .. }, Some((who, rest))) = (scope, word.split_once("={"))
                {
                    let (account, user) = if rest.starts_with("MaxJobsPA") {
                        (who, "")
                    } else {
                        // 22.05 prints `1000`, and later versions `ann(1000)`.
                        ("", who.rsplit('(').next().unwrap_or(who).trim_end_matches(')'))
                    };
                    (scope, word) = (Scope::Qos { name, account, user }, rest);
                }
                limits.counters.entry(scope).or_default().extend(counters(word));
            }
        }
        limits
    }

    /// The most nodes that one such job may have.
    pub(super) fn max_nodes(&self, row: &Row<'a>, partition_qos: Option<&'a str>) -> Option<u32> {
        let covering = self.covering(row, partition_qos).into_iter();
        let on_nodes = covering.filter(|(_, (name, resource), _)| {
            *resource == "node" && !name.contains("Min") && *name != "MaxTRESPN"
        });
        on_nodes.filter_map(|(.., counter)| counter.limit.floor().try_into().ok()).min()
    }

    /// Lists what one copy of the job takes of each limit that covers it. `largest` is the size of
    /// the largest node that it might share with other jobs.
    pub(super) fn charges(
        &self,
        row: &Row<'a>,
        shape: &Shape,
        partition_qos: Option<&'a str>,
        largest: Option<&Resources>,
    ) -> Vec<Charge<'a>> {
        let covering = self.covering(row, partition_qos).into_iter();
        let charges = covering.filter_map(|(scope, key, counter)| {
            let alone = taken(row, shape, key)?;
            let is_barred = if key.0 == MINIMUM {
                // A job counts as all that it gets, which may be whole nodes, cores or more nodes.
                let may_get_more = shape.placement.needs_topology
                    || shape.placement.layouts.is_some()
                    || !row.cpus_per_gres.is_empty();
                !shape.exclusive && !may_get_more && alone < counter.limit
            } else {
                alone > counter.limit
            };
            // Jobs that share a node count it once between them.
            let is_shared = key.1 == "node" && !shape.exclusive;
            let each = match largest {
                _ if is_barred => None,
                _ if PER_JOB.contains(&key.0) => return None,
                Some(size) if is_shared => {
                    Some(alone.split(size.holds(&shape.each.times(shape.ranks)).max(1).into()))
                }
                _ => Some(alone),
            };
            Some(Charge { scope, key, each })
        });
        charges.collect()
    }

    /// The limits that Slurm holds the job to.
    fn covering(
        &self,
        row: &Row<'a>,
        partition_qos: Option<&'a str>,
    ) -> Vec<(Scope<'a>, Key<'a>, Counter)> {
        let of_qos = |name| {
            let scopes = [("", ""), (row.account, ""), ("", row.user_id)];
            self.set_in(scopes.map(|(account, user)| Scope::Qos { name, account, user }))
        };
        // Where both the partition's QOS and the job's set a limit, a flag that isn't printed says
        // which holds. The looser is taken, since a job must never be kept from a node by mistake.
        let mut set = of_qos(row.qos);
        for (scope, key, counter) in partition_qos.map(of_qos).unwrap_or_default() {
            match set.iter_mut().find(|(_, other, _)| *other == key) {
                Some(both) if (both.2.limit < counter.limit) != (key.0 == MINIMUM) => {
                    *both = (scope, key, counter);
                }
                Some(_) => {}
                None => set.push((scope, key, counter)),
            }
        }
        // A QOS's limit replaces the associations' limit of the same kind.
        let is_replaced = |(name, resource): Key<'_>| {
            set.iter().any(|(_, other, _)| {
                let kind = other.0.strip_suffix("PU").or(other.0.strip_suffix("PA"));
                kind.unwrap_or(other.0) == name && other.1 == resource
            })
        };
        let mut own = self.set_in(self.associations(row));
        own.retain(|(_, key, _)| !is_replaced(*key));
        set.extend(own);
        set
    }

    /// The tightest of the limits, if there is one.
    pub(super) fn tightest(&self, charges: &[Charge<'a>]) -> Option<Limit> {
        let room = |charge: &Charge<'_>| {
            let Counter { limit, used } = self.counters[&charge.scope][&charge.key];
            charge.each.map_or(0, |each| limit.minus(used).holds(each))
        };
        let charge = charges.iter().min_by_key(|charge| room(charge))?;
        let owner = match charge.scope {
            Scope::Qos { name, .. } => format!("QOS {name}"),
            Scope::Association { account, user: "", .. } => format!("account {account}"),
            Scope::Association { account, .. } => format!("a user in account {account}"),
        };
        Some(Limit { most: room(charge), reason: format!("the {} of {owner}", charge.key.0) })
    }

    /// Counts so many copies as started.
    pub(super) fn take(&mut self, charges: &[Charge<'a>], copies: u32) {
        for Charge { scope, key, each } in charges {
            if let Some(counter) = self.counters.get_mut(scope).and_then(|it| it.get_mut(key)) {
                counter.used = counter.used.plus(each.unwrap_or_default().times(copies));
            }
        }
    }

    /// The job's own association, and then each account above it.
    fn associations(&self, row: &Row<'a>) -> impl Iterator<Item = Scope<'a>> {
        let Row { account, user, .. } = *row;
        let own =
            [row.partitions, ""].map(|partition| Scope::Association { account, user, partition });
        let own = own.into_iter().find(|scope| self.counters.contains_key(scope));
        let above = std::iter::successors(Some(account), |it| self.parents.get(it).copied());
        let above = above.take(self.parents.len() + 1);
        own.into_iter().chain(above.map(|account| Scope::Association {
            account,
            user: "",
            partition: "",
        }))
    }

    /// The limits that are set in these scopes. An account's `Max…` is only its users' default.
    fn set_in(
        &self,
        scopes: impl IntoIterator<Item = Scope<'a>>,
    ) -> Vec<(Scope<'a>, Key<'a>, Counter)> {
        let all = scopes.into_iter().flat_map(|scope| {
            let counters = self.counters.get(&scope).into_iter().flatten();
            counters.map(move |(key, counter)| (scope, *key, *counter))
        });
        let is_default = |(scope, (name, _), _): &(Scope<'_>, Key<'_>, _)| {
            matches!(scope, Scope::Association { user: "", .. }) && name.starts_with("Max")
        };
        all.filter(|it| !is_default(it)).collect()
    }
}

/// The least that one copy of the job counts as under this limit, or `None` if that is unknown.
fn taken(row: &Row<'_>, shape: &Shape, (name, resource): Key<'_>) -> Option<Amount> {
    let total = row.total(resource).map(Amount::whole);
    let amount = match (name, resource) {
        (_, "") => Amount::whole(1),
        ("MaxTRESPN", "cpu") => shape.each.cpus,
        ("MaxTRESPN", "mem") => shape.each.memory_mib,
        ("MaxTRESPN", "gres/gpu") => shape.each.gpus,
        ("MaxTRESPN", _) => return None,
        // The total leaves out `--mincpus`.
        (_, "cpu") => total?.max(Amount::whole(row.cpus_per_node.parse().unwrap_or(1))),
        _ => total?,
    };
    let minutes = match row.seconds() {
        _ if !name.contains("Mins") => 1,
        Some(seconds) => (seconds / 60).try_into().ok()?,
        None if name.contains("RunMins") && row.time_limit == "UNLIMITED" => u32::MAX,
        None => return None,
    };
    Some(amount.times(minutes))
}

/// The counters in one word of a record, if it is a limit that we apply.
fn counters(word: &str) -> impl Iterator<Item = (Key<'_>, Counter)> {
    let limit = word.split_once('=');
    let limit = limit.filter(|(name, _)| SUMMED.contains(name) || PER_JOB.contains(name));
    let (name, values) = limit.unwrap_or_default();
    values.split(',').filter_map(move |value| {
        let (resource, figures) = value.split_once('=').unwrap_or(("", value));
        let figures = figures.trim_end_matches([')', '}']);
        let (limit, used) = figures.split_once('(').unwrap_or((figures, "0"));
        let [limit, used] = [limit.parse().ok()?, used.parse().ok()?].map(Amount::whole);
        Some(((name, resource), Counter { limit, used }))
    })
}

/// Drops the number from a name such as `normal(1)`.
fn without_id(name: &str) -> &str {
    name.split_once('(').map_or(name, |(name, _)| name)
}
