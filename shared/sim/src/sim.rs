//! Runs headcount's components in a simulated world, starting the handlers as Lambda would and the
//! agent as systemd would. It takes a cluster file, a kind of scheduler and a seed. A test then
//! lets time pass and acts as the operator, and gets back the first promise that is broken.
//!
//! Everything runs on one thread, and the clock moves only when no task can make progress. That is
//! what makes a run repeatable.

use std::{
    cell::Cell,
    pin::pin,
    rc::Rc,
    sync::MutexGuard,
    task::{Context, Poll, Waker},
};

use futures::{executor::LocalPool, task::LocalSpawnExt};
use headcount_core::{
    config::Config,
    handlers::operator,
    model::{Fleet, Request},
    plan::Snapshot,
    ports::Clock,
    problems::{self, Problem},
    table::Table,
    timing::INVOCATION_TIMEOUT,
    units::{Duration, NodeId},
};
use jiff::Timestamp;

use crate::{
    faulty_port::{Caller, FaultyPort},
    head::Dialect,
    process::{invoke, supervise_agent, track},
    violation::Violation,
    world::{Trigger, World},
};

/// How long `teardown` may run, as in the template.
const TEARDOWN_TIMEOUT: Duration = Duration::minutes(15);

/// One simulated cluster: a [`World`], and the components that run in it.
pub struct Sim {
    /// The operator's port. Each component gets a copy on which faults apply.
    port: FaultyPort,
    /// The agent, and the invocations that are in progress.
    tasks: LocalPool,
    /// Whether handlers and the agent are started. If not, only the world itself moves.
    runs_components: bool,
}

impl Sim {
    /// Makes a cluster with its file applied, its agent started, and `scale` and `reconcile` set to
    /// run every minute. The seed decides every random choice that the world makes.
    pub fn new(config: Config, dialect: Dialect, seed: u64) -> Self {
        let mut sim = Self::bare(config.clone(), dialect, seed);
        sim.runs_components = true;
        sim.apply(config);
        let mut world = sim.world();
        world.triggers.push(Trigger::Agent);
        world.every(Duration::minutes(1), |world| {
            // EventBridge keeps a schedule only to the minute, so the two may run in either order.
            for trigger in [Trigger::Scale, Trigger::Reconcile] {
                let delay = world.random_delay(0..=10);
                world.later(delay, |world| world.triggers.push(trigger));
            }
        });
        drop(world);
        sim
    }

    /// Makes a world in which none of headcount runs, for the contract suites.
    pub fn bare(config: Config, dialect: Dialect, seed: u64) -> Self {
        let port = FaultyPort::new(World::new(config, dialect, seed));
        Self { port, tasks: LocalPool::new(), runs_components: false }
    }

    /// Locks the world, to inspect or change it. Drop the guard before calling any other method,
    /// which would otherwise deadlock.
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.port.world()
    }

    /// Returns the operator's port to the world. Its calls are instant, and no fault is injected
    /// into them.
    pub fn link(&self) -> FaultyPort {
        self.port.clone()
    }

    /// Lets this much time pass, or stops at the first broken promise.
    pub fn run(&mut self, time: Duration) -> Result<(), Violation> {
        let end = self.world().now + time;
        while self.step(end) {
            self.world().check_promises()?;
        }
        self.world().check_promises()
    }

    /// Lets time pass until the future is done, and returns its output.
    pub fn finish<F: Future>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future);
        loop {
            if let Poll::Ready(output) =
                future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return output;
            }
            self.step(Timestamp::MAX);
        }
    }

    /// Starts whatever has been triggered, runs every task as far as it can go, and then moves on
    /// to the world's next action. Returns false once nothing is left to do before `limit`.
    fn step(&mut self, limit: Timestamp) -> bool {
        let triggers = std::mem::take(&mut self.world().triggers);
        for trigger in triggers.into_iter().filter(|_| self.runs_components) {
            self.start(&trigger);
        }
        self.tasks.run_until_stalled();
        let mut world = self.world();
        !world.triggers.is_empty() || world.advance(limit)
    }

    /// Spawns the component that a trigger asks for.
    fn start(&self, trigger: &Trigger) {
        let port = self.port.for_caller(Caller::Function);
        let tasks = self.tasks.spawner();
        let spawned = match trigger {
            Trigger::Scale if self.world().scale_is_off => Ok(()),
            Trigger::Scale => tasks.spawn_local(async move {
                invoke(&port, INVOCATION_TIMEOUT, async |it| it.scale().await).await;
            }),
            Trigger::Reconcile => tasks.spawn_local(async move {
                invoke(&port, INVOCATION_TIMEOUT, async |it| {
                    it.reconcile(&Table(it.store).all().await?).await
                })
                .await;
            }),
            Trigger::Track => tasks.spawn_local(track(port)),
            Trigger::Agent => tasks.spawn_local(supervise_agent(port.for_caller(Caller::Agent))),
        };
        spawned.expect("the pool outlives its spawner");
    }

    /// Deletes the stack, running `teardown` again until it succeeds. Ten more minutes then pass,
    /// so that the checker would see a machine that appears late.
    pub fn tear_down(&mut self) -> Result<(), Violation> {
        self.world().note_teardown_started();
        let (port, done) = (self.port.for_caller(Caller::Function), Rc::new(Cell::new(false)));
        let succeeded = done.clone();
        let attempts = async move {
            while invoke(&port, TEARDOWN_TIMEOUT, async |it| it.teardown().await).await
                != Some(Ok(()))
            {}
            port.world().note_teardown_done();
            succeeded.set(true);
        };
        self.tasks.spawner().spawn_local(attempts).expect("the pool outlives its spawner");
        while !done.get() {
            self.run(Duration::minutes(1))?;
        }
        self.run(Duration::minutes(10))
    }

    /// Replaces the cluster file, as `headcount apply` does.
    pub fn apply(&mut self, config: Config) {
        self.world().apply_config(config.clone());
        let port = self.link();
        let applied = self.finish(async {
            operator::apply(Table(&port), config, Table(&port).only().await?.as_ref(), port.now())
                .await
        });
        applied.expect("nobody else applies");
    }

    /// Stops or starts the fleet, as `headcount stop` and `headcount start` do.
    pub fn set_fleet(&mut self, fleet: Fleet) {
        self.world().note_fleet(fleet);
        let port = self.link();
        self.finish(operator::set_fleet(Table(&port), fleet, port.now()))
            .expect("an operator's calls never fail");
    }

    /// Protects or retires a node as an operator would, or with `None` takes the request back.
    pub fn request(
        &mut self,
        id: &NodeId,
        request: Option<Request>,
    ) -> Result<(), operator::Refused> {
        let port = self.link();
        self.finish(operator::request(Table(&port), id, request, port.now()))?;
        self.world().note_request(id, request);
        Ok(())
    }

    /// Returns the problems that `headcount status` would show now.
    pub fn problems(&mut self) -> Vec<Problem> {
        let now = self.world().now;
        problems::find(&self.snapshot(), now)
    }

    /// Reads the table as the planner would get it.
    pub fn snapshot(&mut self) -> Snapshot {
        let port = self.link();
        self.finish(Table(&port).snapshot()).ok().flatten().expect("a cluster file is applied")
    }
}
