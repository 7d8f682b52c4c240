//! The commands by which an operator overrides scaling: `retire`, `protect` and `unprotect` for
//! single nodes, and `stop` and `start` for the fleet, which is all the cluster's nodes.
//!
//! Each one records the request in the table and prints what will happen. It is the `scale`
//! function and the agent that carry the request out.

use anyhow::{Result, bail};
use headcount_core::{
    handlers::operator,
    model::{Applied, Fleet, Launch, Node, Request, State},
    ports::{Clock, Kind},
    problems,
    units::{Duration, count, plural, printable_lines},
};

use crate::{args::Nodes, cluster::Cluster, describe, node_lookup, output};

/// Records `request` on each of the named nodes, where `None` lifts a node's protection. A node
/// that refuses doesn't hold up the others, but the command fails at the end.
pub(super) async fn request(
    cluster: &Cluster,
    named: &Nodes,
    request: Option<Request>,
) -> Result<()> {
    let (nodes, damaged) = cluster.table().all_and_damaged::<Node>().await?;
    named.names.iter().try_for_each(|name| node_lookup::refuse_damaged(damaged.iter(), name))?;
    // Every name is looked up before anything is written, so that a mistyped one changes nothing.
    let ids = named.names.iter().map(|name| node_lookup::find(&nodes, name).map(Node::id));
    let ids = ids.collect::<Result<Vec<_>>>()?;
    if matches!(request, Some(Request::Retire | Request::ForceRetire)) {
        check_who_acts(cluster, request == Some(Request::ForceRetire)).await?;
    }
    let mut refused = 0;
    for id in ids {
        match operator::request(cluster.table(), id, request, cluster.now()).await {
            Ok(()) => output::print(match request {
                Some(Request::Retire) => format!("{id} will go once its jobs have ended."),
                Some(Request::ForceRetire) => format!("{id} will be terminated now."),
                Some(Request::Protect) => format!("{id} is protected."),
                None => format!("{id} is no longer protected."),
            })?,
            Err(error) => {
                output::note(printable_lines(error));
                refused += 1;
            }
        }
    }
    if refused > 0 {
        bail!("{} left unchanged", plural(refused, "node"));
    }
    Ok(())
}

/// Stops or resumes scaling. With `wait`, it returns only once the nodes have gone.
pub(super) async fn set(cluster: &Cluster, fleet: Fleet, wait: bool) -> Result<()> {
    check_who_acts(cluster, fleet == Fleet::Stopped { force: true }).await?;
    operator::set_fleet(cluster.table(), fleet, cluster.now()).await?;
    output::print(match fleet {
        Fleet::Running => "Scaling has resumed.",
        Fleet::Stopped { force: false } => {
            "Nothing more is launched, and each node goes once its jobs have ended."
        }
        Fleet::Stopped { force: true } => {
            "Nothing more is launched, and the nodes are being terminated."
        }
    })?;
    if wait {
        wait_until_empty(cluster).await?;
    } else if fleet == (Fleet::Stopped { force: false }) {
        output::note(
            "Only the agent can let a node go, so turning the head off now leaves nodes billed. \
             `headcount stop --wait` returns when that is safe.",
        );
    }
    Ok(())
}

/// Makes sure that the command doesn't promise what nothing will carry out. It fails if the cluster
/// file has been lost, and warns of a silent component. An order by `force` needs no agent.
async fn check_who_acts(cluster: &Cluster, force: bool) -> Result<()> {
    if cluster.table().only::<Applied>().await?.is_none() {
        return match cluster.describe_lost_file().await? {
            Some(loss) => bail!("{loss}; run `headcount apply FILE`, and then this command again"),
            None => Ok(()),
        };
    }
    let (snapshot, now) = (cluster.snapshot().await?, cluster.now());
    let mut silent = problems::with_functions(&snapshot, now);
    if !force && snapshot.nodes.iter().any(|node| node.machine.state.is_alive()) {
        silent.extend(problems::with_agent(&snapshot, now));
    }
    for problem in silent {
        let what = printable_lines(problem.with_age(now));
        output::note(format!("warning: this may have to wait, since {what}"));
    }
    for item in snapshot.damaged(Kind::Node) {
        output::note(format!("warning: {}", describe::damaged_node(item)));
    }
    Ok(())
}

/// Polls until no launch is in progress and every node is terminating or gone. Protected nodes are
/// not waited for, since they never go.
async fn wait_until_empty(cluster: &Cluster) -> Result<()> {
    let mut last_reported = None;
    loop {
        // The pause comes first, because a pass of `scale` that began before the stop may still
        // commit a launch.
        cluster.store.clock().sleep(Duration::seconds(2)).await;
        // Launches are read before nodes. A launch is deleted only once its instances have nodes,
        // so in this order no machine can fall between the two reads.
        let launches = cluster.table().all::<Launch>().await?;
        let (mut nodes, damaged) = cluster.table().all_and_damaged::<Node>().await?;
        nodes.retain(|node| node.machine.state < State::Terminating);
        let protected = count(nodes.iter().filter(|node| node.is_protected()).count());
        let left = count(nodes.len()) - protected;
        if left == 0 && launches.is_empty() {
            if !damaged.is_empty() {
                let nodes = plural(count(damaged.len()), "node");
                bail!("{nodes} with a damaged item may still be running; see `headcount status`");
            }
            return output::print(match protected {
                0 => "No node is left.".to_owned(),
                _ => format!("Left: {}.", plural(protected, "protected node")),
            });
        }
        if last_reported.replace(left) != Some(left) {
            output::note(format!(
                "Waiting for {}; `headcount status` says why.",
                plural(left, "node")
            ));
        }
    }
}
