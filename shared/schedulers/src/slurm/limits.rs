//! Counts waiting jobs against the limits in Slurm's accounting database.
//!
//! A limit belongs to a *QOS* (quality of service), which a job or a partition names, or to an
//! *association*, which is an account or one user in it. Slurm names a limit as a job's reason only
//! once it is reached. Until then every job seems to wait for a node, and all would be given one.

use std::collections::{BTreeMap, HashMap};

use headcount_core::{
    model::Shape,
    units::{Amount, Resources},
};

use super::{policy::Policy, squeue::Row};
use crate::waiting::Limit;

/// The limits that add up over running jobs. The others each judge one job, and Slurm names them as
/// its reason at once.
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

/// Whose jobs count against a limit together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Scope<'a> {
    /// All the jobs of a QOS, or those of one account or user in it.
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
    each: Amount,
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
                        ("", without_id(who))
                    };
                    (scope, word) = (Scope::Qos { name, account, user }, rest);
                }
                limits.counters.entry(scope).or_default().extend(counters(word));
            }
        }
        limits
    }

    /// Lists what one copy of the job takes of each limit that covers it. `largest` is the size of
    /// the largest node that it might share with other jobs.
    pub(super) fn charges(
        &self,
        row: &Row<'a>,
        shape: &Shape,
        policy: &'a Policy,
        largest: Option<&Resources>,
    ) -> Vec<Charge<'a>> {
        let of_qos = |name| {
            let scopes = [("", ""), (row.account, ""), ("", row.user)];
            self.set_in(scopes.map(|(account, user)| Scope::Qos { name, account, user }))
        };
        // Where both the partition's QOS and the job's set a limit, a flag that isn't printed says
        // which holds. The higher is taken, since a job must never be kept from a node by mistake.
        let mut set = of_qos(row.qos);
        for (scope, key, counter) in policy.qos_of(row.partitions).map(of_qos).unwrap_or_default() {
            match set.iter_mut().find(|(_, other, _)| *other == key) {
                Some(both) if both.2.limit < counter.limit => *both = (scope, key, counter),
                Some(_) => {}
                None => set.push((scope, key, counter)),
            }
        }
        // A QOS's limit replaces the associations' limit of the same kind.
        let is_replaced = |(name, resource): Key<'_>| {
            set.iter().any(|(_, other, _)| {
                other.0.trim_end_matches(['P', 'U', 'A']) == name && other.1 == resource
            })
        };
        let mut own = self.set_in(self.associations(row));
        own.retain(|(_, key, _)| !is_replaced(*key));

        let charges = set.iter().chain(&own).filter_map(|&(scope, key, counter)| {
            let each = taken(row, shape, key, largest)?;
            // If it is over the limit by itself, Slurm says so, or else we have misread something.
            (each <= counter.limit).then_some(Charge { scope, key, each })
        });
        charges.collect()
    }

    /// The tightest of the limits, if there is one.
    pub(super) fn tightest(&self, charges: &[Charge<'a>]) -> Option<Limit> {
        let room = |charge: &Charge<'_>| {
            let Counter { limit, used } = self.counters[&charge.scope][&charge.key];
            limit.minus(used).holds(charge.each)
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
                counter.used = counter.used.plus(each.times(copies));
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

    /// The limits that are set in these scopes. An account's `MaxJobs` is only its users' default.
    fn set_in(
        &self,
        scopes: impl IntoIterator<Item = Scope<'a>>,
    ) -> Vec<(Scope<'a>, Key<'a>, Counter)> {
        let all = scopes.into_iter().flat_map(|scope| {
            let counters = self.counters.get(&scope).into_iter().flatten();
            counters.map(move |(key, counter)| (scope, *key, *counter))
        });
        all.filter(|it| !matches!(it, (Scope::Association { user: "", .. }, ("MaxJobs", _), _)))
            .collect()
    }
}

/// What one copy of the job counts as under this limit, or `None` if that is nothing or unknown.
fn taken(
    row: &Row<'_>,
    shape: &Shape,
    (name, resource): Key<'_>,
    largest: Option<&Resources>,
) -> Option<Amount> {
    let amount = match resource {
        "" => Amount::whole(1),
        // Jobs that share a node count it once between them.
        "node" if !shape.exclusive => {
            let sharing = largest?.holds(&shape.each.times(shape.ranks));
            Amount::whole(row.total(resource)?).split(sharing.into())
        }
        _ => Amount::whole(row.total(resource)?),
    };
    let minutes =
        if name.contains("RunMins") { (row.seconds()? / 60).try_into().ok()? } else { 1 };
    Some(amount.times(minutes))
}

/// The counters in one word of a record, if it is a limit that adds up.
fn counters(word: &str) -> impl Iterator<Item = (Key<'_>, Counter)> {
    let limit = word.split_once('=').filter(|(name, _)| SUMMED.contains(name));
    let (name, values) = limit.unwrap_or_default();
    values.split(',').filter_map(move |value| {
        let (resource, figures) = value.split_once('=').unwrap_or(("", value));
        let (limit, used) = figures.trim_end_matches([')', '}']).split_once('(')?;
        let [limit, used] = [limit.parse().ok()?, used.parse().ok()?].map(Amount::whole);
        Some(((name, resource), Counter { limit, used }))
    })
}

/// Drops the number from a name such as `normal(1)`.
fn without_id(name: &str) -> &str {
    name.split_once('(').map_or(name, |(name, _)| name)
}
