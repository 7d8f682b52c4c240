//! What the tests of several schedulers' adapters have in common.

use anyhow::Result;
use headcount_core::{
    model::HostState,
    ports::{Member, Verb, View},
    units::join,
};
use headcount_local_cloud::{Rig, wait_for};

/// Describes the demand in a view on one line, in the form that the cases expect.
pub(crate) fn demand(view: &View) -> String {
    let jobs = view.jobs.iter().map(|job| match job.shape.ranks {
        1 => format!("{} of {}", job.count, job.shape),
        _ => format!("{} of {} {:?}", job.count, job.shape, job.shape.spread),
    });
    let jobs =
        jobs.chain(view.floor.iter().map(|job| format!("room for {} of {}", job.count, job.shape)));
    join(
        jobs.chain(view.blocked.iter().map(|(why, count)| format!("{count} blocked: {why}"))),
        "; ",
    )
}

/// Runs each case, which is a job's options and the demand that they should give. It runs the shell
/// in `submit` with the options in place of `OPTIONS`, waits for that demand, and runs `cancel`. It
/// fails at the end, with every case that was wrong.
pub(crate) async fn check(
    rig: &Rig,
    submit: &str,
    cancel: &str,
    cases: &[(&str, &str)],
) -> Result<()> {
    let mut wrong = vec![];
    for (options, expected) in cases {
        // Otherwise what is left of one case could pass for the next.
        let is_clear =
            async || demand(&rig.scheduler.observe(&[]).await.ok()?).is_empty().then_some(());
        wait_for(&format!("no demand before `{options}`"), 60, is_clear).await?;
        rig.head.run(&submit.replace("OPTIONS", options)).await?;
        let mut seen = String::new();
        let settles = wait_for("the demand", 60, async || {
            seen =
                rig.scheduler.observe(&[]).await.map_or_else(|error| error.0, |view| demand(&view));
            (seen == *expected).then_some(())
        });
        if settles.await.is_err() {
            wrong.push(format!("{options}: {seen}"));
        }
        rig.head.run(cancel).await?;
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

/// Launches a machine in `pool` and opens its host, as the agent would. It returns once the host
/// can take jobs, with the node in an array because the adapter takes slices.
pub(crate) async fn join_node(rig: &Rig, pool: &str) -> Result<[Member; 1]> {
    let node = [rig.launch(pool)];
    let is_open = async || {
        rig.scheduler.apply(Verb::Open, &node).await;
        let host = rig.scheduler.observe(&node).await.ok()?.hosts.remove(&node[0].id)?;
        (host.state == HostState::Open && host.healthy).then_some(())
    };
    wait_for("a node to join", 120, is_open).await?;
    Ok(node)
}
