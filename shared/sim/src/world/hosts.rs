//! How hosts join the scheduler and fall silent, and what the agent sees of them. This takes the
//! state of each machine's daemon, keeps the head's hosts in step with it, and returns the views
//! that the agent asks for.

use headcount_core::{
    model::{self, Holding, OtherHost, RunningJob},
    ports::{Member, RemovalStyle, Unknown, View},
    units::{Duration, NodeId, Resources},
};
use jiff::Timestamp;

use super::World;
use crate::head::{Dialect, Host, Work};

/// How long a node of HTCondor's takes to report a change.
const COLLECTOR_LAG: Duration = Duration::seconds(3);

impl World {
    /// Adds a host that belongs to the user and not to headcount. It serves the queue `batch`, and
    /// is always healthy.
    pub fn add_other_host(&mut self, name: &str, size: Resources) {
        let host = Host { size, healthy: true, closed: false, ..self.new_host(&name.into()) };
        self.head.hosts.insert(name.into(), host);
    }

    /// Makes the record for a machine's host: closed, and not yet heard from.
    pub(super) fn new_host(&self, id: &NodeId) -> Host {
        let os = self.guests.get(id);
        let pool = os.and_then(|os| self.config.pools.get(&os.pool));
        let instance = self.region.instances.get(id);
        let by_machine = instance.iter().flat_map(|it| [it.machine.name, it.capacity_type.name()]);
        let features =
            pool.iter().flat_map(|pool| pool.features.clone()).chain(by_machine.map(str::to_owned));
        Host {
            closed: true,
            held: false,
            size: os.map(|os| os.size.clone()).unwrap_or_default(),
            healthy: false,
            boot: os.map(|os| os.boot),
            ranks: vec![],
            queues: pool.map_or_else(|| vec!["batch".to_owned()], |pool| pool.queues.clone()),
            features: features.chain(os.map(|os| os.pool.to_string())).collect(),
            address: instance.map(|instance| instance.address.into()),
            heard_at: Timestamp::MIN,
            takes_one_more: false,
            drained: None,
        }
    }

    /// Has a machine's daemon try to register with the head, and returns whether it could. On Grid
    /// Engine and ClearML it can't until the agent has added the host or made its gate.
    pub(super) fn register(&mut self, id: &NodeId) -> bool {
        if self.now < self.head.down_until {
            return false;
        }
        let fresh = self.new_host(id);
        let boot = fresh.boot;
        match self.head.dialect {
            Dialect::Slurm => {
                self.head.hosts.entry(id.clone()).or_insert(fresh);
            }
            Dialect::HtCondor => self.head.hosts.entry(id.clone()).or_insert(fresh).closed = true,
            Dialect::Ray => {
                self.note_open_registration(id);
                self.head.hosts.entry(id.clone()).or_insert(fresh).closed = false;
            }
            Dialect::ClearMl if self.head.hosts.get(id).is_some_and(|host| host.closed) => {
                return false;
            }
            Dialect::GridEngine | Dialect::ClearMl => {}
        }
        let Some(host) = self.head.hosts.get_mut(id) else { return false };
        // If the host is left over from an earlier boot, the jobs that it had are lost.
        if std::mem::replace(&mut host.boot, boot) != boot {
            self.head.requeue(id, self.now);
        }
        self.log(format!("head: {id} registers"));
        true
    }

    /// Has the head hear from every daemon that it can, and marks the hosts that have been silent
    /// for too long as unhealthy.
    pub(super) fn update_host_health(&mut self) {
        let (head, now) = (&mut self.head, self.now);
        for (id, host) in head.hosts.iter_mut().filter(|(_, host)| host.boot.is_some()) {
            if self.guests.get(id).is_some_and(|it| it.is_responsive(now))
                && !head.deaf_to.contains(id)
            {
                host.heard_at = now;
            }
            let healthy = now <= host.heard_at + head.patience;
            head.needs_scheduling |= healthy && !host.healthy;
            host.healthy = healthy;
        }
        if self.head.dialect.manner() == RemovalStyle::LeavesAtOnce {
            self.remove_departed_hosts();
        }
    }

    /// Has the scheduler's admin close a host to new jobs, or lift that hold.
    pub fn hold(&mut self, id: &NodeId, held: bool) {
        self.log(format!("admin: {} {id}", if held { "holds" } else { "frees" }));
        self.head.hosts.entry(id.clone()).and_modify(|host| host.held = held);
        self.head.needs_scheduling = true;
    }

    /// Changes what a host offers, as when its GPUs are found some time after it has joined.
    pub fn resize_host(&mut self, id: &NodeId, size: Resources) {
        self.head.hosts.entry(id.clone()).and_modify(|host| host.size = size);
        self.head.needs_scheduling = true;
    }

    /// Begins a call from the agent: it brings the jobs up to date, and fails if the head is down.
    pub(crate) fn reach_head(&mut self) -> Result<(), Unknown> {
        self.run_jobs();
        if self.now < self.head.down_until {
            Err(Unknown("the head is down".into()))
        } else {
            Ok(())
        }
    }

    /// Returns all of the agent's view except the waiting jobs. `members` are the nodes that the
    /// agent knows of.
    pub(crate) fn view_hosts(&self, members: &[Member]) -> View {
        if self.now < self.head.blank_until {
            return View::default();
        }
        // A node that has not joined may be about to. Only on ClearML can the agent rule that out,
        // since no worker runs without the gate that the agent makes.
        let has_departed = |it: &&Member| {
            if it.joined {
                self.head.departed.contains(&it.id)
            } else {
                self.head.dialect == Dialect::ClearMl
            }
        };
        let floor = self.head.floor.iter();
        let floor =
            floor.map(|(shape, count)| model::Job::new(String::new(), *count, shape.clone()));
        let departed =
            members.iter().filter(has_departed).map(|member| member.id.clone()).collect();
        let mut view = View { departed, floor: floor.collect(), ..View::default() };
        for (id, host) in &self.head.hosts {
            let (state, busy, healthy, free) =
                (host.state(), self.looks_busy(host), host.healthy, host.free());
            if host.boot.is_some() {
                let hold = host.drained.clone().filter(|_| !host.held);
                view.hosts.insert(
                    id.clone(),
                    model::Host { hold, ..model::Host::new(state, busy, healthy, free) },
                );
            } else {
                let (name, queues, features) = (id.to_string(), host.queues.clone(), vec![]);
                view.other_hosts.push(OtherHost { name, queues, features, busy, free });
            }
        }
        let running = self.head.jobs.iter().filter(|job| !job.hosts.is_empty()).map(|job| {
            let Work { shape, payer, .. } = &job.work;
            let holding =
                if shape.exclusive { Holding::Whole } else { Holding::Part(shape.each.clone()) };
            RunningJob {
                id: job.id.to_string(),
                queue: shape.queues.first().cloned().unwrap_or_default(),
                payer: payer.clone(),
                end: job.work.time_limit.map(|limit| model::JobEnd::after(job.since, limit)),
                hosts: job.hosts.iter().map(|id| (id.clone(), holding.clone())).collect(),
            }
        });
        View { running: running.collect(), ..view }
    }

    /// Whether a view shows a job on the host. HTCondor's collector hears of a new one late.
    fn looks_busy(&self, host: &Host) -> bool {
        let is_known = |(id, _): &(u32, _)| {
            self.head.jobs.iter().any(|job| job.id == *id && job.since + COLLECTOR_LAG <= self.now)
        };
        if self.head.dialect == Dialect::HtCondor {
            host.ranks.iter().any(is_known)
        } else {
            host.is_busy()
        }
    }

    /// Returns the waiting jobs, as the agent sees them.
    pub(crate) fn view_jobs(&self) -> Vec<model::Job> {
        let waiting = self.head.waiting().filter(|_| self.head.blank_until <= self.now);
        waiting
            .map(|it| model::Job {
                payer: it.work.payer.clone(),
                time_limit: it.work.time_limit,
                ..model::Job::new(it.id.to_string(), 1, it.work.shape.clone())
            })
            .collect()
    }
}
