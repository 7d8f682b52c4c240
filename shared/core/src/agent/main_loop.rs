//! The agent's loop, which makes one pass after another until it has an [`Exit`] to return.
//!
//! A pass may be cut short at any point. Nothing is retried within it, because the next pass
//! decides afresh from the table and a new view of the scheduler.

use std::{cmp::Reverse, collections::BTreeSet};

use futures::StreamExt;
use jiff::Timestamp;

use super::{
    absences::Absences,
    accounting::{self, Accounting},
    calls::Calls,
    chores::Chores,
    error::{Exit, PassError},
    executor::Executor,
    inquiry::Inquiry,
    membership::{self, Facts, Step},
    pacing::{self, Pacing, Urgency},
    preparation::Preparation,
    report,
    reporter::Reporter,
    strays::Strays,
    table_cache::TableCache,
};
use crate::{
    config::{self, Config},
    model::{Membership, Node, Report, SpentBudget, State},
    ports::{Clock, Member, Scheduler, Store, Unknown, Verb, View},
    table::{Read, Table},
    timing::{LONGEST_POLL, STALE},
    units::{Duration, NodeId},
};

/// How long a new node may wait for a dead one's host to be cleared, before that is a problem.
const ADDRESS_PATIENCE: Duration = Duration::minutes(2);
/// The most memberships that one pass writes. When thousands of nodes go at once, the first machines
/// can then be ended while the rest are still being closed.
const MAX_STEPS: usize = 500;

/// The agent of one cluster.
///
/// It keeps in memory only what a new agent can do without, so it may be killed at any point. That
/// delays some steps, and does no other harm.
pub struct Agent<'a> {
    table: Table<'a>,
    scheduler: &'a dyn Scheduler,
    /// The block of the cluster file that `scheduler` was built from.
    scheduler_settings: config::Scheduler,
    clock: &'a dyn Clock,
    reporter: Reporter<'a>,
    /// What the last pass read of the table, unless that pass failed or found a node changed.
    cache: Option<TableCache>,
    poll_interval: Duration,
    /// How long the scheduler took over the last view.
    view_took: Duration,
    absences: Absences,
    strays: Strays,
    preparation: Preparation,
    inquiry: Inquiry,
    chores: Chores,
    accounting: Accounting,
    pacing: Pacing,
    /// Whether something has changed that `scale` has not been woken for. It starts as true, in
    /// case the last agent died before it could wake `scale`.
    needs_wake: bool,
}

impl<'a> Agent<'a> {
    /// Makes an agent for `scheduler`, which must have been built from `config`.
    ///
    /// Agents must have the same `name` if, and only if, a lock keeps them from running together,
    /// because an agent takes over at once from one with its own name. The commands that it runs
    /// must inherit that lock. They can outlive it, and a dead agent's slow `open` could otherwise
    /// undo its successor's `close`.
    pub fn new(
        name: String,
        config: &Config,
        store: &'a dyn Store,
        scheduler: &'a dyn Scheduler,
        clock: &'a dyn Clock,
    ) -> Self {
        Self {
            table: Table(store),
            scheduler,
            scheduler_settings: config.scheduler.clone(),
            clock,
            reporter: Reporter::new(name, Table(store), clock),
            cache: None,
            poll_interval: config.agent.poll_interval,
            view_took: Duration::ZERO,
            absences: Absences::default(),
            strays: Strays::default(),
            preparation: Preparation::default(),
            inquiry: Inquiry::default(),
            chores: Chores::default(),
            accounting: Accounting::default(),
            pacing: Pacing::default(),
            needs_wake: true,
        }
    }

    /// Makes passes until the agent must stop, and returns why. Any other failure is logged, and
    /// the next pass tries again.
    ///
    /// It returns only once its calls to the scheduler have ended, so that none of them can undo a
    /// step of the agent that follows it.
    pub async fn run(self) -> Exit {
        let (calls, queue) = Calls::new(self.scheduler);
        let background = queue.for_each_concurrent(None, |call| call);
        futures::join!(self.make_passes(calls), background).0
    }

    async fn make_passes(mut self, mut calls: Calls<'a>) -> Exit {
        loop {
            let began = self.clock.now();
            match self.pass(&mut calls).await {
                Ok(()) => {}
                Err(PassError::Exit(exit)) => return exit,
                Err(PassError::Unknown(error)) => {
                    tracing::warn!(%error, "the pass was cut short");
                    self.absences.reset();
                }
            }
            let took = Duration::between(began, self.clock.now());
            tracing::debug!(millis = took.as_millis(), "passed");
            // A slow scheduler is left alone for as long as its view took, so that we don't add to
            // its overload, but never for so long that the views go stale.
            let pause = (self.poll_interval - took).max(self.view_took).min(LONGEST_POLL);
            self.clock.sleep(pause).await;
        }
    }

    /// Reads the table and then the scheduler, publishes the report, and takes each node one step.
    async fn pass(&mut self, calls: &mut Calls<'a>) -> Result<(), PassError> {
        self.reporter.ensure_sole_agent().await?;
        let executor = Executor { table: self.table, clock: self.clock };
        // Calls are collected before the view is taken, so the view shows all that they did.
        for id in calls.collect() {
            (self.cache, self.needs_wake) = (None, true);
            executor.undo_leaving(&id).await?;
        }
        for event in self.scheduler.take_events() {
            self.table.write_history(event).await;
        }
        let mut cache =
            TableCache::refresh(self.cache.take(), self.table, self.clock.now()).await?;
        let TableCache { applied, nodes, .. } = &cache;
        let config = &applied.config;
        if config.scheduler != self.scheduler_settings {
            return Err(PassError::Exit(Exit::SchedulerChanged));
        }
        self.poll_interval = config.agent.poll_interval;

        let now = self.clock.now();
        let prepared = self.preparation.keep_up(applied, self.table, self.scheduler, calls, now);
        let mut problems: Vec<_> = prepared.await.err().map(|it| it.0).into_iter().collect();
        problems.extend(self.preparation.problem.clone());
        if let Some(pools) = &self.preparation.pools {
            self.inquiry.ask_if_due(pools, self.scheduler, calls, now);
        }

        let viewed_at = self.clock.now();
        let mut view = self.observe(config, nodes, &problems).await?;
        // An adapter takes the host of a damaged node for one of the admin's own, whose room may
        // count for every queue.
        view.other_hosts.retain(|host| cache.damaged.iter().all(|item| item.key.id != host.name));
        report::mark_faults(&mut view, config, nodes);
        let departed = view.departed.clone();
        problems.extend(view.problems.iter().cloned());
        let spent_budgets = self.account_for(&mut view, &cache, viewed_at).await?;
        let (last, is_unbroken) = self.reporter.last_report(viewed_at);
        if !is_unbroken {
            self.absences.reset();
        }
        let mut report = report::next_report(last, is_unbroken, view, nodes, viewed_at);
        report.busy_hosts_stay_open = self.scheduler.close_may_end_jobs();
        report.spent_budgets = spent_budgets;

        let mut steps = self.next_steps(&cache, &report, &departed, viewed_at, &mut problems);
        let in_flight = calls.hosts_in_flight();
        steps.retain(|(node, step)| !in_flight.contains(node.id()) || step.records_join(node));
        // The report is published before any node is marked as joined. The planner counts a node as
        // on its way until then, and by the report afterwards, so the other order would leave it
        // uncounted for a moment and have another machine launched.
        let is_published = self.publish_if_due(&report, &steps, &cache, viewed_at).await?;
        steps.retain(|(node, step)| is_published || !step.records_join(node));
        limit_writes(&mut steps);
        self.needs_wake |= is_published && steps.iter().any(|(node, step)| step.changes(node));
        let (mut batches, written) = executor.record_steps(config, steps, &mut problems).await;
        for stray in self.strays.dead(&report, &cache.node_ids().collect(), viewed_at) {
            batches.entry(Verb::Evict).or_default().push(Member::stray(stray));
        }
        calls.send(batches);
        let pools_are_current = self.preparation.is_current(applied);
        self.chores.keep_up(&cache, pools_are_current, self.scheduler, calls, viewed_at);

        self.accounting.store_if_due(self.table).await;
        problems.extend(calls.problems().chain(self.chores.problem.clone()));
        problems.extend(self.accounting.problem.clone());
        self.reporter.write_heartbeat(problems).await?;
        self.wake_scale_if_due(cache.deadline).await?;
        // The agent's own writes don't raise the change counter, so it keeps the cache up itself.
        if let Some(written) = written {
            cache.replace_nodes(written);
            self.cache = Some(cache);
        }
        Ok(())
    }

    /// Publishes the report unless `pacing` holds it back, and returns whether it did.
    async fn publish_if_due(
        &mut self,
        report: &Report,
        steps: &[(&Read<Node>, Step)],
        cache: &TableCache,
        viewed_at: Timestamp,
    ) -> Result<bool, Unknown> {
        let of_steps =
            steps.iter().filter(|(node, step)| step.changes(node)).map(|(node, step)| {
                match step.membership {
                    // If the last stored report showed a removed host as open, the next agent
                    // would take its absence for a loss.
                    Membership::Leaving | Membership::Left => Urgency::AtOnce,
                    _ if step.records_join(node) => Urgency::Urgent,
                    _ => Urgency::Routine,
                }
            });
        // Whenever `scale` is woken it gets the latest view, or it might release a node that has
        // since taken a job.
        let is_woken = self.needs_wake || is_due(cache.deadline, self.clock.now());
        let urgency = pacing::urgency(self.reporter.published(), report, &cache.waiting);
        let urgency = of_steps.chain(urgency).chain(is_woken.then_some(Urgency::AtOnce)).max();
        if urgency.is_some_and(|it| !self.pacing.allows(it, cache.nodes.len(), viewed_at)) {
            self.reporter.hold_back(report.clone(), viewed_at);
            return Ok(false);
        }
        self.needs_wake |= self.reporter.publish(report, viewed_at).await?;
        Ok(true)
    }

    /// Takes a view of the scheduler. A failure goes into the heartbeat, so that operators can tell
    /// a scheduler that is down from an agent that is.
    async fn observe(
        &mut self,
        config: &Config,
        nodes: &[Read<Node>],
        problems: &[String],
    ) -> Result<View, Unknown> {
        let members: Vec<_> = nodes.iter().map(|node| Member::of(node, config)).collect();
        let began = self.clock.now();
        let view = self.scheduler.observe(&members).await;
        self.view_took = Duration::between(began, self.clock.now());
        // By now, what this pass asked about the head has mostly been answered.
        if let Some(head) = self.inquiry.collect() {
            self.needs_wake |= self.reporter.note_head(head);
        }
        if let Err(error) = &view {
            let problem = format!("can't read the scheduler: {error}");
            self.reporter.write_heartbeat([&[problem], problems].concat()).await?;
        }
        view
    }

    /// Counts what the view costs, and takes the jobs whose budgets are spent out of its demand.
    /// Returns those budgets.
    async fn account_for(
        &mut self,
        view: &mut View,
        cache: &TableCache,
        viewed_at: Timestamp,
    ) -> Result<Vec<SpentBudget>, Unknown> {
        let (prices, last_view) =
            ((cache, &self.preparation.catalogues[..]), self.reporter.last_view());
        self.accounting.count(self.table, prices, view, last_view, viewed_at).await?;
        let balances = self.accounting.balances(self.table, &cache.applied.config.budgets).await?;
        let spent = accounting::hold_back(view, &balances);
        self.scheduler.note_balances(balances);
        Ok(spent)
    }

    /// Gathers the facts about each node, and has `membership` decide its step. A node that has
    /// long waited for its address is added to `problems`.
    fn next_steps<'n>(
        &mut self,
        cache: &'n TableCache,
        report: &Report,
        departed: &BTreeSet<NodeId>,
        viewed_at: Timestamp,
        problems: &mut Vec<String>,
    ) -> Vec<(&'n Read<Node>, Step)> {
        let (config, nodes) = (&cache.applied.config, &cache.nodes);
        self.absences.update(nodes, report, self.clock.now());
        let style = self.scheduler.manner();
        let address_taken = membership::waiting_for_address(
            nodes.iter().map(|node| &**node),
            cache.damaged.iter().filter_map(|item| item.damage.address),
        );
        let names_hosts_by_address = self.scheduler.names_hosts_by_address();
        let close_may_end_jobs = self.scheduler.close_may_end_jobs();
        // A view that lacks every host that it should have says nothing of a new host either.
        let is_blank =
            !report.hosts.is_empty() && report.hosts.values().all(|it| it.host.is_none());
        let steps = nodes.iter().map(|node| {
            let is_new = node.joined_at.is_none()
                && node.boot_error.is_none()
                && node.machine.state == State::Running;
            let facts = Facts {
                style,
                host: report.host(node.id()),
                close_may_end_jobs,
                is_unknown: report.hosts.get(node.id()).is_some_and(|seen| seen.host.is_none())
                    || is_new && is_blank,
                absent_for: self.absences.length(node.id(), viewed_at),
                departed: departed.contains(node.id()),
                unhealthy_timeout: config.unhealthy_timeout(&node.machine.pool),
                address_taken: names_hosts_by_address && address_taken.contains(&node.id()),
            };
            if facts.address_taken && is_new && node.state_since + ADDRESS_PATIENCE <= viewed_at {
                let cause = "an earlier node with the same address has yet to leave the scheduler";
                problems.push(format!("can't open {}: {cause}", node.id()));
            }
            (node, membership::next_step(node, &facts))
        });
        steps.collect()
    }

    /// Wakes `scale` if something has changed, or if the plan's deadline has come. Without that it
    /// would act only at its next scheduled run, up to a minute later.
    async fn wake_scale_if_due(&mut self, deadline: Option<Timestamp>) -> Result<(), Unknown> {
        self.needs_wake |= is_due(deadline, self.clock.now());
        if self.needs_wake {
            self.table.0.wake().await?;
            self.needs_wake = false;
        }
        Ok(())
    }
}

/// Whether the plan's deadline has just come. One that is long past means that `scale` is down or
/// that our clock is wrong, and waking it on every pass would help with neither.
fn is_due(deadline: Option<Timestamp>, now: Timestamp) -> bool {
    deadline.is_some_and(|time| (time..time + STALE).contains(&now))
}

/// Leaves for later passes the steps beyond [`MAX_STEPS`]. Those that keep new jobs off a host which
/// the cloud is about to take come first, and then those of the nodes that are furthest on.
fn limit_writes(steps: &mut Vec<(&Read<Node>, Step)>) {
    let writes = steps.iter().filter(|(node, step)| step.changes(node)).count();
    if writes > MAX_STEPS {
        steps.sort_by_key(|(node, step)| {
            (step.changes(node), node.notice.is_none(), Reverse(step.membership))
        });
        steps.truncate(steps.len() - (writes - MAX_STEPS));
    }
}
