//! Learns how much memory each instance type really gives to jobs, from its idle hosts.
//!
//! The kernel keeps some of what the cloud advertises. Without this, a job that asks for all the
//! advertised memory would be given one machine after another that it can't start on.
//!
//! A figure holds only for the revision that it was learnt under. Another image or another
//! `resources` may give more, and no machine would ever be launched to show that.

use std::collections::BTreeMap;

use crate::{
    plan::input::Context,
    units::{Amount, Digest, InstanceType, PoolId, Resources},
};

/// The memory, in MiB, that an idle host of each pool and type has been seen to offer.
pub(in crate::plan) type UsableMemory = BTreeMap<PoolId, BTreeMap<InstanceType, Amount>>;

/// Returns each pool's revision, or its last known one while its image is being looked up.
pub(super) fn revisions(cx: &Context<'_>) -> BTreeMap<PoolId, Digest> {
    let revisions = cx.pools.iter().filter_map(|(&id, pool)| {
        let revision = pool.revision.as_ref().or(cx.before.memory_learnt_under.get(id))?;
        Some((id.clone(), revision.clone()))
    });
    revisions.collect()
}

/// Returns the figures to store. A type that has no idle host keeps the last plan's figure.
pub(super) fn update(cx: &Context<'_>, revisions: &BTreeMap<PoolId, Digest>) -> UsableMemory {
    // The most of any host is taken, since one may be slow to take back a finished job's memory.
    let mut seen = BTreeMap::<_, Amount>::new();
    for node in cx.nodes.iter().filter(|node| node.can_stay()) {
        let revision = node.machine.revision.as_ref();
        if let Some(host) = node.host()
            && revision.is_none_or(|own| revisions.get(node.pool) == Some(own))
            && host.healthy
            && !host.busy
            && host.free.memory_mib > Amount::ZERO
        {
            let most = seen.entry((node.pool, &node.machine.offer.instance_type));
            let most = most.or_default();
            *most = host.free.memory_mib.max(*most);
        }
    }
    let mut usable = cx.before.usable_memory_mib.clone();
    usable.retain(|pool, _| cx.before.memory_learnt_under.get(pool) == revisions.get(pool));
    for ((pool, instance_type), memory) in seen {
        usable.entry(pool.clone()).or_default().insert(instance_type.clone(), memory);
    }
    usable.retain(|pool, _| cx.pools.contains_key(pool));
    usable
}

/// Returns what jobs can use of a machine of this advertised size.
pub(in crate::plan) fn usable_size(
    cx: &Context<'_>,
    learnt: &UsableMemory,
    pool: &PoolId,
    instance_type: &InstanceType,
    advertised: &Resources,
) -> Resources {
    let seen = learnt.get(pool).and_then(|by_type| by_type.get(instance_type));
    cx.config.usable_size(pool, advertised, seen.copied())
}
