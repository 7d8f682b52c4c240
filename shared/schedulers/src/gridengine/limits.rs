//! Counts jobs against the limits that more hosts don't lift: resource quotas, a parallel
//! environment's total of slots, and `maxujobs`. It takes a job in one queue, and says what that
//! job would be charged.

use std::collections::HashMap;

use super::{
    complexes::{Complex, Complexes, Meaning},
    lookups::Lookups,
    pattern,
    qstat::Row,
    quotas::{Scope, Subject},
};
use crate::waiting::Limit;

/// One job in one queue instance, where it runs or might run.
pub(super) struct Assignment<'a> {
    pub(super) lookups: &'a Lookups,
    pub(super) row: &'a Row,
    pub(super) slots: u32,
    /// The name of its parallel environment.
    pub(super) environment: Option<&'a str>,
    pub(super) queue: &'a str,
    /// The host whose groups count, and the name that patterns are tried on. They differ for a host
    /// that has yet to be launched.
    pub(super) host: &'a str,
    pub(super) host_name: &'a str,
}

/// What one job takes of one limit.
#[derive(PartialEq)]
pub(super) struct Charge {
    /// Tells this limit from all others.
    key: String,
    limit: f64,
    amount: f64,
    /// What `status` says of a job that it holds back.
    reason: String,
}

/// What the limits mean for one job in one queue.
#[derive(Default)]
pub(super) struct Bounds {
    pub(super) charges: Vec<Charge>,
    /// The most slots that it may have on one host, each with the reason.
    pub(super) slots_per_host: Vec<Limit>,
}

/// How much of each limit is taken, by running jobs and by waiting ones that were counted earlier.
#[derive(Default)]
pub(super) struct Usage(HashMap<String, f64>);

impl Assignment<'_> {
    pub(super) fn bounds(&self, complexes: &Complexes) -> Bounds {
        let mut bounds = Bounds { charges: self.own_charges(), ..Bounds::default() };
        for set in &self.lookups.quotas {
            let Some((at, rule)) = set.rule_for(self) else { continue };
            let reason = || format!("the resource quota {}", set.name);
            for (name, limit) in &rule.limits {
                let Some(complex) = complexes.get(name) else { continue };
                if !complex.consumable {
                    if self.row.request(name).is_some_and(|it| !complex.is_met(it, limit)) {
                        bounds.slots_per_host.push(Limit { most: 0, reason: reason() });
                    }
                    continue;
                }
                // A limit such as `$num_proc` follows the host's size, as our own count does.
                let (Some(limit), amount) = (complex.number(limit), self.amount(complex)) else {
                    continue;
                };
                if rule.is_for_each_host() {
                    let most = self.slots_within(complex, limit);
                    bounds.slots_per_host.extend(most.map(|most| Limit { most, reason: reason() }));
                } else if amount > 0.0 {
                    let key = format!("{} {at} {name} {:?}", set.name, rule.holders(self));
                    bounds.charges.push(Charge { key, limit, amount, reason: reason() });
                }
            }
        }
        bounds
    }

    /// The limits that its parallel environment and the scheduler's settings set.
    fn own_charges(&self) -> Vec<Charge> {
        let mut environments = self.lookups.environments.iter();
        let environment = environments.find(|it| Some(it.name("pe_name")) == self.environment);
        let slots = environment.and_then(|it| {
            let reason = format!("the slots of the parallel environment {}", it.name("pe_name"));
            let (limit, amount) = (it.get("slots")?.parse().ok()?, self.slots.into());
            Some(Charge { key: reason.clone(), limit, amount, reason })
        });
        let most_jobs = self.lookups.scheduler.get("maxujobs").and_then(|it| it.parse().ok());
        let jobs = most_jobs.filter(|most| *most > 0.0).map(|limit| Charge {
            key: format!("maxujobs {}", self.row.owner),
            limit,
            amount: 1.0,
            reason: "maxujobs".to_owned(),
        });
        slots.into_iter().chain(jobs).collect()
    }

    /// How much the whole job uses of a consumable.
    fn amount(&self, complex: &Complex) -> f64 {
        self.request(complex) * if complex.per_job { 1.0 } else { self.slots.into() }
    }

    fn request(&self, complex: &Complex) -> f64 {
        if complex.meaning == Meaning::Slots {
            return 1.0;
        }
        complex.number(self.row.request(&complex.name).unwrap_or(&complex.default)).unwrap_or(0.0)
    }

    /// How many slots of such jobs a host can have, if it may use only so much of a consumable.
    /// It is `None` if they use none.
    pub(super) fn slots_within(&self, complex: &Complex, limit: f64) -> Option<u32> {
        let request = Some(self.request(complex)).filter(|it| *it > 0.0)?;
        Some(times(limit, request).saturating_mul(if complex.per_job { self.slots } else { 1 }))
    }
}

impl Subject for Assignment<'_> {
    fn name(&self, scope: Scope) -> Option<&str> {
        match scope {
            Scope::Users => Some(&self.row.owner),
            Scope::Projects => self.row.project(),
            Scope::Environments => self.environment,
            Scope::Queues => Some(self.queue),
            Scope::Hosts => Some(self.host),
        }
    }

    fn is(&self, scope: Scope, item: &str) -> bool {
        match (scope, item.strip_prefix('@')) {
            (Scope::Users, Some(list)) => {
                self.lookups.access_lists.is_on_list(&self.row.owner, list)
            }
            (Scope::Hosts, Some(_)) => self.lookups.host_groups.is_matched(item, self.host),
            (Scope::Hosts, None) => pattern::matches_host(item, self.host_name),
            _ => self.name(scope).is_some_and(|name| pattern::matches(item, name)),
        }
    }
}

impl Usage {
    /// The tightest of these limits in jobs, after this usage and `more`.
    pub(super) fn room(&self, more: &Self, charges: &[Charge]) -> Option<Limit> {
        let limits = charges.iter().map(|it| {
            let used: f64 = [self, more].iter().filter_map(|usage| usage.0.get(&it.key)).sum();
            (times(it.limit - used, it.amount), &it.reason)
        });
        limits.min().map(|(most, reason)| Limit { most, reason: reason.clone() })
    }

    /// Charges for so many jobs. A limit that is listed twice is charged once.
    pub(super) fn take<'a>(&mut self, charges: impl IntoIterator<Item = &'a Charge>, jobs: u32) {
        let amounts: HashMap<_, _> = charges.into_iter().map(|it| (&it.key, it.amount)).collect();
        for (key, amount) in amounts {
            *self.0.entry(key.clone()).or_default() += amount * f64::from(jobs);
        }
    }
}

/// How many whole times `amount` goes into `limit`.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
fn times(limit: f64, amount: f64) -> u32 {
    (limit / amount) as u32
}
