//! `validate` and `apply`: check a cluster file, and make it the one that the cluster follows.
//!
//! `validate` takes a path and works offline. `apply` takes a file that has passed the same checks,
//! shows what it would change, asks, and stores it in the table, where every component reads it.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Result, bail};
use headcount_core::{
    config::Config,
    handlers::operator,
    model::{Applied, Node, Reason, Status},
    plan::{Snapshot, unwanted_nodes},
    units::{count, join, plural},
};
use jiff::Timestamp;
use similar::TextDiff;

use crate::{args::Format, cluster::Cluster, cluster_file, output};

/// Checks a file and says that it is valid. With `--json` it prints the parsed file instead.
pub(super) fn validate(path: &Path, format: Format) -> Result<()> {
    output::print_as(format, &cluster_file::read(path)?, |config| {
        let pools = plural(count(config.pools.len()), "pool");
        format!("{} is valid: cluster {}, {pools}", path.display(), config.cluster)
    })
}

/// Shows how `config` differs from the stored file, asks unless `yes` is set, and stores it. The
/// write fails if someone else applied a file meanwhile, since the diff shown would then be wrong.
pub(super) async fn run(cluster: &Cluster, config: &Config, yes: bool) -> Result<()> {
    check_cloud_access(cluster, config).await?;
    let stored = cluster.table().only::<Applied>().await?;
    let old = stored.as_ref().map(|it| it.config.to_yaml()).unwrap_or_default();
    let new = config.to_yaml();
    if old == new {
        // The file is stored anyway, because an apply makes pools that were backing off try again.
        // That is how an operator retries after fixing something outside the file, such as a quota.
        output::print("The cluster file is unchanged.")?;
    } else {
        output::print(TextDiff::from_lines(&old, &new).unified_diff().header("stored", "new"))?;
        if stored.is_some()
            && let Some(snapshot) = cluster.table().snapshot().await?
        {
            let retirements = describe_retirements(snapshot, config, cluster.now());
            output::print(format!("\n{retirements}"))?;
        }
        if !yes {
            confirm(cluster)?;
        }
    }
    operator::apply(cluster.table(), config.clone(), stored.as_ref(), cluster.now()).await?;
    output::print(format!("Applied to cluster {}.", cluster.name))
}

/// Refuses a file that lacks the `clouds` entry for a cloud where the cluster has a pool or a node.
/// Nodes count even if the file drops their pool, because the functions could not terminate them
/// without that entry.
async fn check_cloud_access(cluster: &Cluster, config: &Config) -> Result<()> {
    let nodes = cluster.table().all::<Node>().await?;
    let node_sites = nodes
        .iter()
        .filter(|node| node.status() != Status::Gone)
        .map(|node| node.machine.site.clone());
    for site in config.pools.values().map(|pool| pool.machines().site()).chain(node_sites) {
        if let Some(missing) = config.clouds.lack_for(&site) {
            bail!("the cluster has a pool or nodes in {site}, and no way in; add `{missing}`");
        }
    }
    Ok(())
}

/// Says how many nodes `config` would retire, by pool and reason. A diff alone doesn't show that
/// one changed line, such as a new image, replaces every node of a pool.
pub(super) fn describe_retirements(snapshot: Snapshot, config: &Config, now: Timestamp) -> String {
    let snapshot = snapshot.with_config(config.clone(), now);
    let mut counts = BTreeMap::<_, u32>::new();
    for (node, reason) in unwanted_nodes(&snapshot, now) {
        let at_once = if reason == Reason::AgentSilent
            || reason == Reason::Unhealthy
                && snapshot
                    .report
                    .hosts
                    .get(node.id())
                    .is_some_and(|it| it.unreachable_since.is_some())
        {
            " (at once, with any jobs)"
        } else {
            ""
        };
        *counts.entry((&node.machine.pool, format!("{reason}{at_once}"))).or_default() += 1;
    }
    if counts.is_empty() {
        return "No running node is retired by this.".to_owned();
    }
    let lines = counts
        .iter()
        .map(|((pool, why), nodes)| format!("  {} in {pool}: {why}", plural(*nodes, "node")));
    format!("These will be retired as their jobs end:\n{}", join(lines, "\n"))
}

/// Asks on the terminal, and returns an error unless the answer is yes.
fn confirm(cluster: &Cluster) -> Result<()> {
    if !io::stdin().is_terminal() {
        bail!("nothing was stored, since there is no terminal to ask on; pass --yes");
    }
    eprint!("Apply this to cluster {}? [y/N] ", cluster.name);
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was stored");
    }
    Ok(())
}
