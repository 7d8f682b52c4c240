//! Calls to one adapter overlap, because the agent's verbs run beside each other and its views.

use anyhow::Result;
use headcount_core::{model::HostState, ports::Verb};
use headcount_local_cloud::{Kind, Rig};
use headcount_sim::contract::{apply_verb, patiently};
use headcount_store::SystemClock;

use crate::{on, support::join_node};

on!(calls_for_different_hosts_undo_none_of_each_other: slurm = Slurm, old_slurm = OldSlurm, grid_engine = GridEngine, command = Command);
/// Grid Engine keeps the closes of all hosts in one object, which a reopening reads and writes
/// back.
async fn calls_for_different_hosts_undo_none_of_each_other(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 3}").await?;
    let (a, b, c) =
        tokio::try_join!(join_node(&rig, "cpu"), join_node(&rig, "cpu"), join_node(&rig, "cpu"))?;
    let nodes = [a, b, c].concat();
    let (scheduler, nodes) = (&rig.scheduler, &nodes);
    let is_slurm = matches!(kind, Kind::Slurm | Kind::OldSlurm);
    // No host waits for another, so in time each step of a close meets each step of a reopening.
    let flip = async |index: usize, last: Verb| {
        let node = &nodes[index];
        for verb in [Verb::Close, Verb::Open].repeat(30).into_iter().chain([last]) {
            apply_verb(&**scheduler, &SystemClock, verb, node).await;
            let view = patiently(&SystemClock, async || scheduler.observe(nodes).await).await;
            assert!(view.problems.is_empty(), "{view:?}");
            let expected = match verb {
                Verb::Open => Some(HostState::Open),
                Verb::Close => Some(HostState::Closed),
                Verb::Remove | Verb::Evict => None,
            };
            // Slurm asks a resumed node to register again. If the answer comes after the node was
            // deleted, it is listed again, closed.
            let is_back =
                |state: &HostState| is_slurm && expected.is_none() && *state == HostState::Closed;
            let state = view.hosts.get(&node.id).map(|host| host.state).filter(|it| !is_back(it));
            assert_eq!(state, expected, "{verb}");
        }
    };
    tokio::join!(flip(0, Verb::Evict), flip(1, Verb::Remove), flip(2, Verb::Close));
    Ok(())
}

on!(a_view_waits_for_no_verb: command = Command);
/// `flock` stands for a verb that has the toy scheduler's lock, and keeps it until the view is
/// over.
async fn a_view_waits_for_no_verb(kind: Kind) -> Result<()> {
    let rig = Rig::start(kind, "cpu: {max_nodes: 1}").await?;
    let [node] = join_node(&rig, "cpu").await?;
    let view = rig.head.run("flock toy.lock timeout 60 toy_scheduler.py toy.json observe").await?;
    assert!(view.contains(node.id.as_str()), "{view}");
    Ok(())
}
