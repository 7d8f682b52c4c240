//! The writes behind an operator's commands, such as `apply`, `stop`, `protect` and `retire`.
//!
//! Each function takes the table and stores what was asked for, adds that to the history, and tells
//! the agent and `scale`. They do the work, so no function here calls a cloud or a scheduler.

use jiff::Timestamp;

use crate::{
    config::Config,
    model::{Applied, Event, Fleet, Heartbeat, Intent, Node, Request},
    ports::Unknown,
    table::{Read, Table},
    units::NodeId,
};

/// Why an operator's command was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    /// The stored cluster file is no longer the one that the new file was compared with.
    #[error("someone else applied a cluster file meanwhile; run the command again to compare")]
    Overtaken,
    /// The cluster file uses this key, at which the running agent would stop.
    #[error("the agent is too old to read `{0}`; upgrade it on the head, and then apply this file")]
    AgentTooOld(&'static str),
    /// The table has no node with this id.
    #[error("{0} is not a node of this cluster; `headcount nodes` lists them")]
    NoSuchNode(NodeId),
    /// The node can't be protected, because it is already leaving, evicted or dead.
    #[error("{0} is already past the point where it can be kept")]
    TooLate(NodeId),
    /// The node can't be retired while it is protected.
    #[error("{0} is protected; run `headcount unprotect {0}` first")]
    Protected(NodeId),
    /// The table could not be read or written, and the command may or may not have taken effect.
    #[error(transparent)]
    Unknown(#[from] Unknown),
}

/// Stores a cluster file in place of `over`, the one that the operator saw it compared with. It is
/// refused if that has changed, so that nobody undoes another's `apply` without seeing it.
pub async fn apply(
    table: Table<'_>,
    config: Config,
    over: Option<&Read<Applied>>,
    now: Timestamp,
) -> Result<(), Refused> {
    if config.key_unknown_to(1).is_some()
        && let Some(heartbeat) = table.only::<Heartbeat>().await?
        && let Some(key) = config.key_unknown_to(heartbeat.reads_format.unwrap_or(1))
    {
        return Err(Refused::AgentTooOld(key));
    }
    table.replace(over, Applied { config, applied_at: now }).await?.ok_or(Refused::Overtaken)?;
    record_and_notify(
        table,
        Event::new(now, "cluster", "applied", "an operator applied a cluster file"),
    )
    .await;
    Ok(())
}

/// Stops or starts the whole fleet.
pub async fn set_fleet(table: Table<'_>, fleet: Fleet, now: Timestamp) -> Result<(), Unknown> {
    table.update(table.only().await?, |_| Some(fleet)).await?;
    let what = if fleet == Fleet::Running { "started" } else { "stopped" };
    record_and_notify(table, Event::new(now, "cluster", what, "by an operator")).await;
    Ok(())
}

/// Stores a request to protect or retire a node. `None` lifts a protection, and never undoes a
/// request to retire.
pub async fn request(
    table: Table<'_>,
    id: &NodeId,
    request: Option<Request>,
    now: Timestamp,
) -> Result<(), Refused> {
    let check = |node: &Node| match request {
        Some(Request::Protect) if !can_be_kept(node) => Err(Refused::TooLate(id.clone())),
        Some(Request::Retire | Request::ForceRetire) if node.is_protected() => {
            Err(Refused::Protected(id.clone()))
        }
        _ => Ok(()),
    };
    let read = || async {
        table.get::<Node>(id.as_str()).await?.ok_or_else(|| Refused::NoSuchNode(id.clone()))
    };
    let merge = |node: Option<&Node>| {
        let applies = |node: &Node| request.is_some() || node.is_protected();
        let node = node.filter(|node| check(node).is_ok() && applies(node))?;
        Some(Node { request, ..node.clone() })
    };
    if table.update(Some(read().await?), merge).await?.is_none() {
        // Nothing was written: either the request is refused, or it was already in effect.
        return check(&*read().await?);
    }
    let what = match request {
        Some(Request::Protect) => "protected",
        Some(Request::Retire) => "retired",
        Some(Request::ForceRetire) => "retired by force",
        None => "unprotected",
    };
    record_and_notify(table, Event::new(now, id.as_str(), what, "by an operator")).await;
    Ok(())
}

/// Whether a protection could still save the node. A stopped node can be kept too, although it is
/// not alive.
fn can_be_kept(node: &Node) -> bool {
    let evicted = matches!(node.intent, Intent::Evict(_));
    let stopped = node.machine.state.is_stopping_or_stopped();
    !evicted && !node.termination_ordered && (node.can_stay() || stopped)
}

/// Adds the command to the history, and tells the agent and `scale` to act on it.
async fn record_and_notify(table: Table<'_>, event: Event) {
    table.write_history(event).await;
    table.notify_agent_and_scale().await;
}
