//! Learns how much memory and disk each instance type really gives to jobs, from its idle hosts.
//!
//! The kernel keeps some of the memory that the cloud advertises, and the image fills some of the
//! disk. Without this, a job that asks for nearly all of either would be given one machine after
//! another that it can't start on.
//!
//! A figure holds only for the revision that it was learnt under. Another image or another
//! `resources` may give more, and no machine would ever be launched to show that.

use std::collections::BTreeMap;

use super::unused::has_worked;
use crate::{
    model::Host,
    plan::input::{Context, NodeView},
    units::{Amount, DISK, Digest, InstanceType, PoolId, Resources},
};

/// How many MiB of one resource an idle host of each pool and type has been seen to offer.
type Seen = BTreeMap<PoolId, BTreeMap<InstanceType, Amount>>;

/// What has been learnt of each type's size.
pub(in crate::plan) struct UsableSizes {
    pub(in crate::plan) memory: Seen,
    pub(in crate::plan) disk: Seen,
    /// The revision of each pool that its figures hold for.
    pub(in crate::plan) revisions: BTreeMap<PoolId, Digest>,
}

impl UsableSizes {
    /// Returns what jobs can use of a machine of this advertised size.
    pub(in crate::plan) fn of(
        &self,
        cx: &Context<'_>,
        pool: &PoolId,
        instance_type: &InstanceType,
        advertised: &Resources,
    ) -> Resources {
        let figure = |seen: &Seen| seen.get(pool)?.get(instance_type).copied();
        let mut size = cx.config.usable_size(pool, advertised, figure(&self.memory));
        if let Some(disk) = figure(&self.disk) {
            size.set(DISK, disk.min(size.get(DISK)));
        }
        size
    }
}

/// Returns the figures to store. A type that has no idle host keeps the last plan's.
pub(super) fn update(cx: &Context<'_>) -> UsableSizes {
    // A pool keeps its last known revision while its image is being looked up.
    let revisions = cx.pools.iter().filter_map(|(&id, pool)| {
        let revision = pool.revision.as_ref().or(cx.before.memory_learnt_under.get(id))?;
        Some((id.clone(), revision.clone()))
    });
    let revisions: BTreeMap<_, _> = revisions.collect();
    let idle = cx.nodes.iter().filter_map(|node| {
        let host = node.host().filter(|host| host.healthy && !host.busy && node.can_stay())?;
        let revision = node.machine.revision.as_ref();
        revision.is_none_or(|own| revisions.get(node.pool) == Some(own)).then_some((node, host))
    });
    let idle: Vec<_> = idle.collect();
    let learn = |before: &Seen, free: fn(&NodeView<'_>, &Host) -> Amount| {
        // The most of any host is taken, since one may be slow to take back a finished job's memory.
        let mut seen = BTreeMap::<_, Amount>::new();
        for (node, free) in idle.iter().map(|(node, host)| (node, free(node, host))) {
            if free > Amount::ZERO {
                let most = seen.entry((node.pool, &node.machine.offer.instance_type)).or_default();
                *most = free.max(*most);
            }
        }
        let mut usable = before.clone();
        usable.retain(|pool, _| cx.before.memory_learnt_under.get(pool) == revisions.get(pool));
        for ((pool, instance_type), free) in seen {
            usable.entry(pool.clone()).or_default().insert(instance_type.clone(), free);
        }
        usable.retain(|pool, _| cx.pools.contains_key(pool));
        usable
    };
    UsableSizes {
        memory: learn(&cx.before.usable_memory_mib, |_, host| host.free.memory_mib),
        // Jobs can leave files behind, so only a node that has had none shows what a new one has.
        disk: learn(&cx.before.usable_disk_mib, |node, host| {
            if node.first_boot.is_none() && !has_worked(node) {
                host.free.get(DISK)
            } else {
                Amount::ZERO
            }
        }),
        revisions,
    }
}
