//! The ads that jobs are matched against: one for each machine that a pool could launch, and one for
//! each machine that is there. Each is as the machine would be with no job on it, since it is the
//! planner that divides the room.

use std::collections::BTreeSet;

use headcount_core::{
    config::{
        CapacityType,
        htcondor::{attributes, free_root_disk_mib},
    },
    ports::PoolShapes,
    units::{Amount, DISK, InstanceType, Resources},
};
use serde_json::{Map, Value, json};

use super::{
    ad::Ad,
    listing::{Listing, dedicated_scheduler},
    slots::{Machine, OPEN, resource_names},
};

/// What every startd on Linux can do, and `condor_submit` may add to a job's requirements.
const ABILITIES: [&str; 11] = [
    "PartitionableSlot",
    "HasFileTransfer",
    "HasPerFileEncryption",
    "HasJobTransferPlugins",
    "HasSelfCheckpointTransfers",
    "HasTransferInputRemaps",
    "HasJobDeferral",
    "HasReconnect",
    "HasIOProxy",
    "HasMPI",
    "HasTDP",
];
const TRANSFER_METHODS: &str = "https,dav,davs,http,data,ftp,file,s3,gs,box,gdrive,onedrive";
/// What a job's `require_gpus` and `gpus_*` commands may ask of a GPU.
const GPU_PROPERTIES: [&str; 5] =
    ["capability", "globalmemorymb", "devicename", "driverversion", "maxsupportedversion"];
/// The newest CUDA that a node's driver is taken to run, until a node shows otherwise.
const CUDA_VERSION: u32 = 13_000;
/// NVIDIA's models, as the clouds name them, each with its compute capability and about how many MiB it
/// reports. Where one name covers two sizes, it has the smaller.
const GPUS: [(&str, f64, u32); 14] = [
    ("k80", 3.7, 11_400),
    ("m60", 5.2, 7600),
    ("p100", 6.0, 16_200),
    ("p4", 6.1, 7600),
    ("v100", 7.0, 16_100),
    ("t4 t4g", 7.5, 14_900),
    ("a100", 8.0, 40_300),
    ("a100-80gb", 8.0, 80_900),
    ("a10 a10g", 8.6, 22_400),
    ("l4", 8.9, 22_400),
    ("l40s", 8.9, 45_300),
    ("h100 h100-80gb h100-mega-80gb", 9.0, 80_900),
    ("h200 h200-141gb", 9.0, 143_000),
    ("b200", 10.0, 182_000),
];

/// A machine that a pool could launch.
pub(super) struct Offered<'a> {
    pub(super) pool: &'a PoolShapes,
    pub(super) instance_type: &'a InstanceType,
    pub(super) capacity_type: CapacityType,
    /// As the planner knows it. With `scratch`, only the ad has the size of its disk.
    pub(super) size: &'a Resources,
    pub(super) ad: Ad,
}

impl Offered<'_> {
    /// Whether that machine was launched as this.
    pub(super) fn describes(&self, machine: &Machine) -> bool {
        ["headcountpool", "headcountmachine", "headcountfeatures"]
            .iter()
            .all(|it| self.ad.get(it) == machine.ad.get(it))
    }
}

/// Lists each type of each pool, bought in each way. `domain` is that of the cluster file.
pub(super) fn offered<'a>(
    pools: &'a [PoolShapes],
    listing: &Listing,
    domain: Option<&str>,
) -> Vec<Offered<'a>> {
    let mut common = Ad::default();
    for name in ABILITIES {
        common.set(name, true);
    }
    common.set("OpSys", "LINUX");
    common.set("HasFileTransferPluginMethods", TRANSFER_METHODS);
    common.set("CondorVersion", listing.schedds.first().map(|it| it.version.as_str()));
    common.set("DedicatedScheduler", dedicated_scheduler(&listing.schedds));
    for name in ["UidDomain", "FileSystemDomain"] {
        common.set(name, domain.unwrap_or(""));
    }
    common.set("Start", true);
    // These let a job rule out machines by name, or ask for an idle one.
    common.set("Name", "slot1@new-node");
    common.set("Machine", "new-node");
    common.set("SlotID", 1);
    common.set("State", "Unclaimed");
    common.set("Activity", "Idle");
    common.set("LoadAvg", 0.0);

    let mut all = vec![];
    for pool in pools {
        let capacity_types: BTreeSet<_> = pool.offers.iter().map(|it| it.capacity_type).collect();
        for (instance_type, size) in &pool.type_sizes {
            let real = with_real_disk(pool, instance_type, size);
            for &capacity_type in &capacity_types {
                let mut ad = common.clone();
                ad.set("Arch", if is_arm(instance_type.as_str()) { "aarch64" } else { "X86_64" });
                describe_gpus(&mut ad, size);
                let features = [instance_type.to_string(), capacity_type.to_string()];
                let features: Vec<_> =
                    features.into_iter().filter(|it| pool.machine_features.contains(it)).collect();
                for (name, value) in attributes(&pool.id, &pool.features, &features) {
                    ad.set(name, value);
                }
                let ad = emptied(ad, &real, &listing.resources);
                all.push(Offered { pool, instance_type, capacity_type, size, ad });
            }
        }
    }
    all
}

/// The ad of a machine that is there, as it is once the agent has opened it.
pub(super) fn of(machine: &Machine, listing: &Listing) -> Ad {
    let mut ad = machine.ad.clone();
    if machine.node.is_some() {
        ad.set(OPEN, true);
        if ad.get("dedicatedscheduler").is_none() {
            ad.set("DedicatedScheduler", dedicated_scheduler(&listing.schedds));
        }
    }
    emptied(ad, &machine.size, &listing.resources)
}

/// Gives an ad the whole of this size as its free room.
fn emptied(mut ad: Ad, size: &Resources, resources: &[String]) -> Ad {
    for (ours, theirs) in resource_names(resources) {
        let amount = size.get(ours).floor() << if ours == DISK { 10 } else { 0 };
        for prefix in ["", "total", "totalslot"] {
            ad.set(&format!("{prefix}{theirs}"), amount);
        }
    }
    let properties = GPU_PROPERTIES
        .iter()
        .filter_map(|name| Some(((*name).to_owned(), ad.get(&format!("gpus_{name}"))?.clone())));
    let gpu = Value::Object(properties.collect::<Map<_, _>>());
    ad.set(
        "AvailableGPUs",
        json!((0..size.gpus.floor().min(64)).map(|_| &gpu).collect::<Vec<_>>()),
    );
    ad
}

/// With `scratch`, jobs run on the type's local disks if it has any, less what formatting takes.
fn with_real_disk(pool: &PoolShapes, instance_type: &InstanceType, size: &Resources) -> Resources {
    let mut size = size.clone();
    if pool.scratch.is_some() {
        let local = pool.types.get(instance_type).copied().flatten().filter(|mib| *mib > 0);
        let mib = local.map_or(free_root_disk_mib(pool.disk_gib), |mib| mib / 10 * 9);
        size.set(DISK, size.get(DISK).min(Amount::whole(mib)));
    }
    size
}

fn describe_gpus(ad: &mut Ad, size: &Resources) {
    if let Some((_, capability, mib)) =
        GPUS.iter().find(|it| it.0.split(' ').any(|name| Some(name) == size.gpu_model()))
    {
        ad.set("GPUs_Capability", *capability);
        ad.set("GPUs_GlobalMemoryMb", *mib);
        ad.set("GPUs_MaxSupportedVersion", CUDA_VERSION);
    }
}

/// Whether an instance type has an Arm processor, by each cloud's rules for names.
fn is_arm(name: &str) -> bool {
    let after_number = |text: &str| -> String {
        let rest = text.trim_start_matches(|c: char| !c.is_ascii_digit());
        rest.chars().filter(char::is_ascii_lowercase).collect()
    };
    if let Some(size) = name.strip_prefix("Standard_") {
        after_number(size.split('_').next().unwrap_or(size)).contains('p')
    } else if let Some((family, _)) = name.split_once('.') {
        family == "a1" || after_number(family).starts_with('g')
    } else {
        ["t2a-", "c4a-", "n4a-", "a4x-"].iter().any(|family| name.starts_with(family))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arm_types_are_told_by_their_names() {
        let arm =
            "c7g.large m6gd.xlarge im4gn.large g5g.xlarge a1.large t2a-standard-4 Standard_D4ps_v5";
        assert!(arm.split(' ').all(is_arm));
        let intel = "g4dn.xlarge c7a.large c7i-flex.large g2-standard-4 t2d-standard-4 Standard_D4s_v5 Standard_NP10s";
        assert!(!intel.split(' ').any(is_arm));
    }
}
