//! How much scratch space each pool's nodes have, which is what `--tmp` asks about.
//!
//! Slurm measures one folder on every node, its `TmpFS`. That is on a machine's local disks if the
//! pool's `scratch` names it, and otherwise on the root disk.

use std::path::Path;

use headcount_core::{config::USUAL_DISK_GIB, model::PoolType, ports::PoolShapes};

use super::policy::Policy;

/// The pools, and the folder that Slurm measures on their nodes.
#[derive(Clone, Copy)]
pub(super) struct Scratch<'a> {
    folder: Option<&'a Path>,
    pools: &'a [PoolShapes],
}

impl<'a> Scratch<'a> {
    pub(super) fn new(policy: &'a Policy, pools: &'a [PoolShapes]) -> Self {
        Self { folder: policy.scratch_folder.as_deref().map(Path::new), pools }
    }

    fn is_mounted_by(self, pool: &PoolShapes) -> bool {
        pool.scratch.as_ref().is_some_and(|path| Some(Path::new(path)) == self.folder)
    }

    /// The MiB on a node of this pool that has so many MiB of local disks.
    fn mib(self, pool: &PoolShapes, local: Option<u64>) -> u64 {
        let root = u64::from(pool.disk_gib.unwrap_or(USUAL_DISK_GIB)) * 1024;
        let is_made_by_others = || {
            self.folder != Some(Path::new("/tmp"))
                && self.pools.iter().any(|it| self.is_mounted_by(it))
        };
        let disk = if self.is_mounted_by(pool) {
            local.unwrap_or(root)
        } else if is_made_by_others() {
            0
        } else {
            root
        };
        // A file system is smaller than its disk.
        disk * 9 / 10
    }

    /// The most that any of a pool's types has, which its placeholders have too.
    pub(super) fn most_mib(self, pool: &PoolShapes) -> u64 {
        let sizes = pool.types.values().map(|local| self.mib(pool, *local));
        sizes.max().unwrap_or_else(|| self.mib(pool, None))
    }

    /// The types that have less than this, in the pools where others have enough.
    pub(super) fn types_under(self, mib: u64) -> impl Iterator<Item = PoolType> {
        let pools = self.pools.iter().filter(move |pool| mib > 0 && self.most_mib(pool) >= mib);
        pools.flat_map(move |pool| {
            let small = pool.types.iter().filter(move |(_, local)| self.mib(pool, **local) < mib);
            small.map(|(name, _)| PoolType { pool: pool.id.clone(), instance_type: name.clone() })
        })
    }
}
