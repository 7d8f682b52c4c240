//! One run from one number: a cluster file, a workload and faults; then calm, and the cluster must
//! come to rest.

mod cluster_file;
mod mischief;

use fastrand::Rng;
use headcount_core::{
    model::{End, Fleet, Request},
    units::{Duration, NodeId, Resources},
};
use jiff::{SignedDuration, Timestamp};

use self::{cluster_file::ClusterFile, mischief::Mischief};
use crate::{
    Promise, Rates, Sim, Violation,
    head::{Dialect, Work},
    region::Faults,
};

/// Longer than the longest back-off.
const TIME_TO_REST: Duration = Duration::hours(5);

pub fn run(seed: u64) -> Result<(), Violation> {
    let rng = &mut Rng::with_seed(seed);
    // With whole-node jobs and no machine lost, even one launch too many shows.
    let is_tight = rng.u8(..6) == 0;
    let mut file = if is_tight { ClusterFile::plain(rng) } else { ClusterFile::random(rng) };
    let mut sim = Sim::new(file.config(), pick(rng, &Dialect::ALL), rng.u64(..));
    unsettle(&sim, rng);

    let mut menu = Mischief::menu(rng);
    if is_tight {
        menu.clear();
        let mut world = sim.world();
        world.rates =
            Rates { ambushes: 0.0, bad_boots: 0.0, slow_boots: 0.0, ..world.rates.clone() };
        world.submit(rng.u32(1..8), &Work::nodes(1).lasting(Duration::minutes(20)));
    } else if rng.bool() {
        sim.world().add_other_host("workstation", Resources::new(2, 4096, 0));
    }
    for _ in 0..rng.u32(8..40) {
        if !is_tight && rng.u8(..3) == 0 {
            sim.world().submit(rng.u32(1..6), &file.work(rng));
        }
        if let Some(mischief) = rng.choice(&menu).filter(|_| rng.bool()) {
            mischief.strike(&mut sim, &mut file, rng)?;
        }
        sim.run(Duration::millis(rng.u64(..150_000)))?;
    }

    if rng.u8(..8) == 0 {
        sim.world().submit(3, &file.work(rng));
        sim.run(Duration::millis(rng.u64(..20_000)))?;
        let mut world = sim.world();
        world.rates.omissions = 0.0;
        world.rates.crashes /= 4.0;
        world.guests.values_mut().for_each(|guest| guest.hidden_until = Timestamp::MIN);
        drop(world);
        return sim.tear_down();
    }
    calm(&mut sim, &mut file);
    let cursed = curse(&sim, rng);
    come_to_rest(&mut sim, cursed.as_ref())?;
    if cursed.is_some() {
        lift_curses(&sim);
        come_to_rest(&mut sim, None)?;
    }
    replace_the_dying(&mut sim)
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn unsettle(sim: &Sim, rng: &mut Rng) {
    let mut world = sim.world();
    world.rates = Rates::random(rng);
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
    let setting = format!("{:?}, {:?}", world.head.dialect, world.rates);
    world.log(setting);
}

fn calm(sim: &mut Sim, file: &mut ClusterFile) {
    let ids: Vec<_> = {
        let world = &mut *sim.world();
        world.log("the faults stop".to_owned());
        (world.rates, world.skew, world.agent_is_off) =
            (Rates::default(), SignedDuration::ZERO, false);
        world.region.faults =
            Faults { linger_seconds: world.region.faults.linger_seconds, ..Faults::default() };
        world.broken_images.clear();
        world.head.down_until = Timestamp::MIN;
        world.head.deaf_to.clear();
        world.head.cancel(|job| job.work.stuck);
        world.guests.keys().cloned().collect()
    };
    for id in &ids {
        if sim.world().head.hosts.get(id).is_some_and(|host| host.held) {
            sim.world().hold(id, false);
        }
        // Those that have gone are no longer nodes.
        let _ = sim.request(id, None);
    }
    lift_curses(sim);
    file.relax();
    sim.apply(file.config());
    sim.set_fleet(Fleet::Running);
}

/// Perhaps makes one node impossible to deal with.
fn curse(sim: &Sim, rng: &mut Rng) -> Option<NodeId> {
    let world = &mut *sim.world();
    let sound =
        world.alive().filter(|it| world.head.hosts.get(&it.id).is_some_and(|host| !host.is_busy()));
    let id = sound.map(|it| it.id.clone()).next().filter(|_| rng.u8(..4) == 0)?;
    world.log(format!("{id} is cursed"));
    world.head.cursed.extend(rng.bool().then(|| id.clone()));
    world.region.instances.get_mut(&id)?.protected = true;
    Some(id)
}

fn lift_curses(sim: &Sim) {
    let mut world = sim.world();
    world.head.cursed.clear();
    world.region.instances.values_mut().for_each(|instance| instance.protected = false);
}

fn come_to_rest(sim: &mut Sim, cursed: Option<&NodeId>) -> Result<(), Violation> {
    let limit = sim.world().now + TIME_TO_REST;
    loop {
        sim.run(Duration::minutes(3))?;
        // A dead host that can't be evicted does keep its jobs and its address from others.
        if cursed.is_some_and(|id| !sim.world().state_of(id).is_alive()) {
            lift_curses(sim);
        }
        answer_the_alarm(sim);
        let world = sim.world();
        if let Some(job) = world.unexplained_wait() {
            return Err(world
                .violation(Promise::EverythingHasAReason, format!("job {job} waits unexplained")));
        }
        match world.unrest(cursed) {
            None => return Ok(()),
            Some((promise, what)) if world.now > limit => {
                return Err(world.violation(promise, what));
            }
            Some(_) => {}
        }
    }
}

/// A ClearML worker that crashes once its gate is deleted stays down. With several at once nothing
/// is evicted, and the alarm asks for an operator.
fn answer_the_alarm(sim: &mut Sim) {
    let stranded: Vec<_> = {
        let world = sim.world();
        let is_due = world.head.dialect == Dialect::ClearMl
            && world.ledger().is_some_and(|ledger| ledger.mass_unreachable.is_some());
        let hosts = world.head.hosts.iter().filter(|(_, it)| it.closed && !it.healthy);
        hosts.filter(|(_, host)| is_due && host.is_busy()).map(|(id, _)| id.clone()).collect()
    };
    for id in &stranded {
        // Those that have gone are no longer nodes.
        let _ = sim.request(id, Some(Request::ForceRetire));
    }
}

/// With every machine taking an hour to die, a new job must get a new one at once.
fn replace_the_dying(sim: &mut Sim) -> Result<(), Violation> {
    sim.run(Duration::minutes(10))?;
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
    // A cloud without events is asked once a minute, and a machine that vanishes is not yet gone.
    let is_polled = sim.world().instances().any(|it| !it.is_on_aws());
    sim.run(Duration::seconds(if is_polled { 240 } else { 90 }))?;
    // Ray can't be told of a death, and keeps a job that it sent there until it notices.
    if sim.world().head.dialect == Dialect::Ray {
        let patience = sim.world().head.patience;
        sim.run(patience)?;
    }
    let world = sim.world();
    if world.alive().next().is_none() {
        return Err(world
            .violation(Promise::DyingIsNotCapacity, "a job waits on dying machines".to_owned()));
    }
    Ok(())
}
