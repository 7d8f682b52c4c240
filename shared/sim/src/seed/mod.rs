//! A whole random simulation from one number. This takes a seed, and returns the first promise that
//! the run breaks, if any.
//!
//! The seed picks a scheduler, a cluster file, jobs and faults. In the first phase the faults are
//! on, and the checker makes sure that nothing bad happens. A third of the seeds are calm instead, so
//! that cost and progress can be judged. In the second phase the faults stop, and the cluster must
//! finish every job and shrink to its floors. Some runs delete the stack instead.

mod calm;
mod choice;
mod cluster_file;
mod injected_fault;
mod reserved;

use fastrand::Rng;
use headcount_core::{
    model::{End, Fleet, Membership, Request},
    ports::{self, Verb},
    units::{Duration, NodeId, Resources},
};
use jiff::{SignedDuration, Timestamp};

use self::{choice::pick, cluster_file::ClusterFile, injected_fault::InjectedFault};
use crate::{
    head::{BrokenVerb, Dialect, VerbFault, Work},
    rates::Rates,
    region::Faults,
    sim::Sim,
    violation::{Promise, Violation},
};

/// How long a cluster has to recover once the faults stop. It is more than the longest back-off.
const STEADY_STATE_TIMEOUT: Duration = Duration::hours(5);

/// What the first phase of a run is like.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Faults of every kind come at random.
    Stormy,
    /// Calls go wrong at random, but there is one batch of whole-node jobs and no machine is lost.
    /// Other runs can justify many machines, which would hide one launch too many.
    Exact,
    /// Nothing goes wrong but one lasting fault, so cost and progress can be judged too.
    Calm,
}

/// Runs the simulation that this seed stands for. The same seed always gives the same run.
pub fn run(seed: u64) -> Result<(), Violation> {
    let rng = &mut Rng::with_seed(seed);
    let kind =
        pick(rng, &[Kind::Exact, Kind::Calm, Kind::Calm, Kind::Stormy, Kind::Stormy, Kind::Stormy]);
    let mut file = match kind {
        Kind::Exact => ClusterFile::plain(rng),
        Kind::Calm => pick(rng, &ClusterFile::FOR_CALM)(rng),
        Kind::Stormy => ClusterFile::random(rng),
    };
    let for_reserved = &mut Rng::with_seed(!seed);
    reserved::change_file(&mut file, for_reserved);
    let mut sim = Sim::new(file.config(), pick(rng, &Dialect::ALL), rng.u64(..));
    let now = sim.world().now;
    sim.world().region.reservations =
        reserved::draw(now, kind != Kind::Stormy, for_reserved).into();
    let dialect = sim.world().head.dialect;
    sim.world().log(format!("{dialect:?}, with {file}"));
    if kind == Kind::Calm {
        calm::run(&mut sim, &mut file, rng)?;
    } else {
        run_with_faults(&mut sim, &mut file, kind == Kind::Exact, rng)?;
    }

    // Some runs delete the stack while launches may be under way. `teardown` finds machines by
    // listing them, so listings must be complete, and it needs a fair chance to run to its end.
    if rng.u8(..8) == 0 {
        sim.world().submit(3, &file.work(rng));
        sim.run(Duration::millis(rng.u64(..20_000)))?;
        let mut world = sim.world();
        world.rates.omissions = 0.0;
        world.rates.crashes /= 4.0;
        world.guests.values_mut().for_each(|os| os.hidden_until = Timestamp::MIN);
        drop(world);
        make_all_removable(&sim);
        return sim.tear_down();
    }
    stop_faults(&mut sim, &mut file);
    let unremovable = maybe_make_unremovable(&sim, rng);
    reach_steady_state(&mut sim, unremovable.as_ref())?;
    if unremovable.is_some() {
        make_all_removable(&sim);
        reach_steady_state(&mut sim, None)?;
    }
    check_dying_machines_are_replaced(&mut sim)
}

/// The first phase of a run in which anything may go wrong at any time.
fn run_with_faults(
    sim: &mut Sim,
    file: &mut ClusterFile,
    counts_launches_exactly: bool,
    rng: &mut Rng,
) -> Result<(), Violation> {
    start_faults(sim, rng);
    let mut kinds = InjectedFault::choose_kinds(rng);
    if counts_launches_exactly {
        kinds.clear();
        let mut world = sim.world();
        world.rates =
            Rates { ambushes: 0.0, bad_boots: 0.0, slow_boots: 0.0, ..world.rates.clone() };
        world.submit(rng.u32(1..8), &Work::nodes(1).lasting(Duration::minutes(20)));
    } else if rng.bool() {
        sim.world().add_other_host("workstation", Resources::new(2, 4096, 0));
    }
    for _ in 0..rng.u32(8..40) {
        if !counts_launches_exactly && rng.u8(..3) == 0 {
            sim.world().submit(rng.u32(1..6), &file.work(rng));
        }
        if let Some(fault) = rng.choice(&kinds).filter(|_| rng.bool()) {
            fault.inject(sim, file, rng)?;
        }
        sim.run(Duration::millis(rng.u64(..150_000)))?;
    }
    Ok(())
}

/// Draws the rates of the faults, and how slow and how odd the cloud and the head are in this run.
fn start_faults(sim: &Sim, rng: &mut Rng) {
    let mut world = sim.world();
    world.rates = Rates::random(rng);
    // This is slow, so few runs do it.
    world.encodes_items = rng.u8(..32) == 0;
    world.page_size = pick(rng, &[3, 30, 30]);
    world.boot_time = Duration::seconds(rng.u64(5..180));
    world.head.patience = Duration::seconds(pick(rng, &[10, 60, 300]));
    world.region.faults = Faults {
        boot_seconds: pick(rng, &[1.0, 20.0, 60.0]),
        terminate_seconds: pick(rng, &[1.0, 1.0, 40.0, 600.0]),
        describe_lag_seconds: pick(rng, &[0.0, 0.0, 10.0, 100.0, 290.0]),
        linger_seconds: pick(rng, &[0.0, 900.0]),
        replays_name_nothing: rng.bool(),
        replays_retry_failures: rng.bool(),
        refuse_terminate_while_stopping: rng.bool(),
        starts_fail_late: rng.bool(),
        ..Faults::default()
    };
    let settings = format!("{:?}, {:?}", world.head.dialect, world.rates);
    world.log(settings);
}

/// Ends every fault, and undoes whatever could rightly keep a job waiting or a node up: holds,
/// operators' requests, jobs that never start, tight caps and a stopped fleet.
fn stop_faults(sim: &mut Sim, file: &mut ClusterFile) {
    let ids: Vec<_> = {
        let world = &mut *sim.world();
        world.log("the faults stop".to_owned());
        (world.rates, world.skew, world.agent_is_off) =
            (Rates::default(), SignedDuration::ZERO, false);
        world.region.faults =
            Faults { linger_seconds: world.region.faults.linger_seconds, ..Faults::default() };
        world.broken_images.clear();
        (world.loses_a_cpu, world.scale_is_off) = (false, false);
        world.broken_calls.clear();
        (world.head.down_until, world.head.blank_until) = (Timestamp::MIN, Timestamp::MIN);
        // The operator does as `status` says.
        for key in world.damaged_items().iter().filter(|key| key.kind == ports::Kind::Node) {
            world.delete_item(key);
        }
        world.head.deaf_to.clear();
        world.head.cancel(|job| job.work.stuck);
        world.guests.keys().cloned().collect()
    };
    for id in &ids {
        if sim.world().head.hosts.get(id).is_some_and(|host| host.held) {
            sim.world().hold(id, false);
        }
        // This fails for a machine that is no longer a node, which is no matter.
        let _ = sim.request(id, None);
    }
    make_all_removable(sim);
    file.raise_caps();
    sim.apply(file.config());
    sim.world().cancel_oversized_jobs();
    // Every type has this much memory, whatever its hosts were given under earlier settings.
    sim.world().submit(1, &Work::cpus(1).with("memory_mib", 4096).lasting(Duration::seconds(10)));
    sim.set_fleet(Fleet::Running);
}

/// In some runs, gives one idle node termination protection and perhaps makes the commands for its
/// host fail or hang. The rest of the cluster must recover all the same. Returns that node.
fn maybe_make_unremovable(sim: &Sim, rng: &mut Rng) -> Option<NodeId> {
    let world = &mut *sim.world();
    let idle =
        world.alive().filter(|it| world.head.hosts.get(&it.id).is_some_and(|host| !host.is_busy()));
    let id = idle.map(|it| it.id.clone()).next().filter(|_| rng.u8(..4) == 0)?;
    world.log(format!("{id} can't be removed"));
    match rng.u8(..3) {
        0 => drop(world.head.cursed.insert(id.clone())),
        1 => world.head.broken_verbs.extend([Verb::Close, Verb::Remove].map(|verb| BrokenVerb {
            verb,
            host: Some(id.clone()),
            fault: VerbFault::Hangs,
        })),
        _ => {}
    }
    world.region.instances.get_mut(&id)?.protected = true;
    Some(id)
}

/// Lets commands succeed for every host, and lifts all termination protection.
fn make_all_removable(sim: &Sim) {
    let mut world = sim.world();
    world.head.cursed.clear();
    world.head.broken_verbs.clear();
    world.protects_new_instances = false;
    world.region.instances.values_mut().for_each(|instance| instance.protected = false);
}

/// Lets time pass until the cluster has recovered, apart from the `unremovable` node. It fails if
/// that takes too long, or if a job meanwhile waits with no reason given.
fn reach_steady_state(sim: &mut Sim, unremovable: Option<&NodeId>) -> Result<(), Violation> {
    let limit = sim.world().now + STEADY_STATE_TIMEOUT;
    loop {
        sim.run(Duration::minutes(3))?;
        // A dead host that can't be evicted keeps its jobs, and keeps its address from a new node.
        // That is a documented exception, so the fault ends if the machine dies.
        if unremovable.is_some_and(|id| !sim.world().state_of(id).is_alive()) {
            make_all_removable(sim);
        }
        retire_stranded_workers(sim);
        let world = sim.world();
        if let Some(job) = world.unexplained_wait() {
            return Err(world
                .violation(Promise::EverythingHasAReason, format!("job {job} waits unexplained")));
        }
        match world.why_not_steady(unremovable) {
            None => return Ok(()),
            Some((promise, what)) if world.now > limit => {
                return Err(world.violation(promise, what));
            }
            Some(_) => {}
        }
    }
}

/// Plays the operator who answers the alarm that many nodes are unreachable.
///
/// A ClearML worker that crashes after its gate was deleted can't start again, and still shows its
/// task. A Ray node that was leaving when the head restarted never comes back to say that it has
/// left. If that happens to several at once, headcount suspects the head and evicts none of them.
fn retire_stranded_workers(sim: &mut Sim) {
    let stranded: Vec<_> = {
        let world = sim.world();
        let is_due = world.plan_state().is_some_and(|state| state.mass_unreachable.is_some());
        let is_stranded = |id: &NodeId| match (world.head.dialect, world.head.hosts.get(id)) {
            (Dialect::ClearMl, Some(host)) => host.closed && !host.healthy && host.is_busy(),
            (Dialect::Ray, None) => {
                world.node(id).is_some_and(|it| it.membership == Membership::Leaving)
            }
            _ => false,
        };
        world.alive().map(|it| it.id.clone()).filter(|id| is_due && is_stranded(id)).collect()
    };
    for id in &stranded {
        // This fails for a machine that is no longer a node, which is no matter.
        let _ = sim.request(id, Some(Request::ForceRetire));
    }
}

/// Terminates every node, with each taking an hour to go, and submits a job. The job must get a new
/// machine at once, and not wait on those that are shutting down.
fn check_dying_machines_are_replaced(sim: &mut Sim) -> Result<(), Violation> {
    sim.run(Duration::minutes(10))?;
    // Applying the file again lets a pool that is backing off launch at once.
    let config = sim.world().config.clone();
    sim.apply(config);
    {
        let mut world = sim.world();
        world.region.faults.terminate_seconds = 3600.0;
        let ids: Vec<_> = world
            .instances()
            .filter(|it| world.head.hosts.contains_key(&it.id))
            .map(|it| it.id.clone())
            .collect();
        if ids.is_empty() {
            return Ok(());
        }
        for id in &ids {
            world.kill(id, End::Terminate);
        }
        world.submit(1, &Work::cpus(4));
    }
    // A cloud that sends no events is polled once a minute, and one listing without a machine
    // doesn't prove that it is gone. So it gets longer.
    let is_polled = sim.world().instances().any(|it| !it.is_on_aws());
    sim.run(Duration::seconds(if is_polled { 240 } else { 90 }))?;
    // For so long a job does wait for a place in a reservation.
    let pools = sim.world().config.pools.clone().into_values();
    sim.run(
        pools
            .filter(|it| !it.reservations.is_empty())
            .map(|it| it.fallback_after)
            .max()
            .unwrap_or_default(),
    )?;
    let world = sim.world();
    if world.alive().next().is_none() {
        return Err(world
            .violation(Promise::DyingIsNotCapacity, "a job waits on dying machines".to_owned()));
    }
    Ok(())
}
