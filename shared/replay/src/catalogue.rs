//! The stock of the stand-in clouds that tests run against. It takes a type's name, and returns its
//! size and price. The sizes and on-demand prices are the real ones in the US, but the spot prices
//! are made up for tests. `headcount simulate` uses the larger table in `bundled` instead.

use headcount_core::{
    config::CapacityType,
    units::{Amount, Dollars, Resources},
};

/// One type of machine that EC2, GCP or Azure sells.
#[derive(Clone, Copy, Debug)]
pub struct MachineType {
    /// The cloud's name for it, such as `c5.xlarge`.
    pub name: &'static str,
    /// Its number of virtual CPUs. Each is a hardware thread, not a whole core.
    pub vcpus: u64,
    /// How many of its virtual CPUs share one core.
    pub threads_per_core: u64,
    /// The advertised memory. A running machine has somewhat less to give to jobs.
    pub memory_mib: u64,
    /// The number of GPUs and their model, if it has any.
    pub gpus: Option<(u64, &'static str)>,
    /// How many local disks it has, and the size of each in GB.
    pub local_disks: Option<(u64, u64)>,
    /// How many network cards it has.
    pub network_cards: u64,
    /// Whether its processor is an Arm one, and not an x86 one.
    pub is_arm: bool,
    /// The on-demand price of one hour.
    dollars: f64,
}

/// Describes a type with no GPU and two threads to a core.
const fn cpu(name: &'static str, vcpus: u64, gib: u64, dollars: f64) -> MachineType {
    MachineType {
        name,
        vcpus,
        threads_per_core: 2,
        memory_mib: gib * 1024,
        gpus: None,
        local_disks: None,
        network_cards: 1,
        is_arm: false,
        dollars,
    }
}

/// Adds GPUs to a type.
const fn gpu(machine: MachineType, count: u64, model: &'static str) -> MachineType {
    MachineType { gpus: Some((count, model)), ..machine }
}

/// Adds local disks to a type.
const fn disks(machine: MachineType, count: u64, gb: u64) -> MachineType {
    MachineType { local_disks: Some((count, gb)), ..machine }
}

/// Every type that the stand-in clouds sell: EC2's first, then GCP's, then Azure's.
pub static TYPES: [MachineType; 41] = [
    cpu("t3.micro", 2, 1, 0.0104),
    cpu("t3.medium", 2, 4, 0.0416),
    cpu("c5.large", 2, 4, 0.085),
    cpu("c5.xlarge", 4, 8, 0.17),
    cpu("c5.2xlarge", 8, 16, 0.34),
    cpu("c5.4xlarge", 16, 32, 0.68),
    cpu("c5.9xlarge", 36, 72, 1.53),
    cpu("c5.metal", 96, 192, 4.08),
    disks(cpu("c5d.xlarge", 4, 8, 0.192), 1, 100),
    disks(cpu("c5d.12xlarge", 48, 96, 2.304), 2, 900),
    cpu("c5n.18xlarge", 72, 192, 3.888),
    MachineType { threads_per_core: 1, ..cpu("c7a.2xlarge", 8, 16, 0.410_56) },
    MachineType { threads_per_core: 1, is_arm: true, ..cpu("c7g.2xlarge", 8, 16, 0.29) },
    cpu("m5.large", 2, 8, 0.096),
    cpu("m5.xlarge", 4, 16, 0.192),
    cpu("m5.2xlarge", 8, 32, 0.384),
    cpu("m5.4xlarge", 16, 64, 0.768),
    cpu("m5.8xlarge", 32, 128, 1.536),
    cpu("r5.large", 2, 16, 0.126),
    cpu("r5.xlarge", 4, 32, 0.252),
    cpu("r5.2xlarge", 8, 64, 0.504),
    disks(gpu(cpu("g4dn.xlarge", 4, 16, 0.526), 1, "T4"), 1, 125),
    disks(gpu(cpu("g4dn.12xlarge", 48, 192, 3.912), 4, "T4"), 1, 900),
    disks(gpu(cpu("g5.xlarge", 4, 16, 1.006), 1, "A10G"), 1, 250),
    disks(gpu(cpu("g5.12xlarge", 48, 192, 5.672), 4, "A10G"), 1, 3800),
    gpu(cpu("g6f.large", 2, 8, 0.202), 1, "L4"),
    gpu(cpu("p3.2xlarge", 8, 61, 3.06), 1, "V100"),
    MachineType {
        network_cards: 32,
        ..disks(gpu(cpu("p5.48xlarge", 192, 2048, 55.04), 8, "H100"), 8, 3800)
    },
    cpu("e2-standard-4", 4, 16, 0.134),
    cpu("e2-standard-8", 8, 32, 0.268),
    cpu("n1-standard-8", 8, 30, 0.38),
    cpu("n2-standard-8", 8, 32, 0.388),
    gpu(cpu("g2-standard-4", 4, 16, 0.707), 1, "L4"),
    cpu("Standard_D4s_v5", 4, 16, 0.192),
    cpu("Standard_D8s_v5", 8, 32, 0.384),
    gpu(cpu("Standard_NC4as_T4_v3", 4, 28, 0.526), 1, "T4"),
    disks(cpu("Standard_D4ds_v5", 4, 16, 0.226), 1, 161),
    disks(cpu("Standard_L8s_v3", 8, 64, 0.696), 1, 1920),
    MachineType { threads_per_core: 1, is_arm: true, ..cpu("Standard_D4ps_v5", 4, 16, 0.154) },
    disks(cpu("c3-standard-4-lssd", 4, 16, 0.243), 1, 403),
    MachineType { threads_per_core: 1, is_arm: true, ..cpu("t2a-standard-4", 4, 16, 0.154) },
];

/// Looks up one of [`TYPES`] by the cloud's name for it.
pub fn machine_type(name: &str) -> Option<&'static MachineType> {
    TYPES.iter().find(|machine| machine.name == name)
}

impl MachineType {
    /// Returns the price of one hour.
    ///
    /// Spot machines are spare capacity that the cloud may take back. They cost about a third of
    /// the on-demand price, and a little more in each later zone, so that one zone is the cheapest.
    pub fn price(&self, capacity_type: CapacityType, zone: &str) -> Dollars {
        let share = match (capacity_type, zone.chars().last()) {
            (CapacityType::OnDemand, _) => 1.0,
            (CapacityType::Reserved, _) => 0.0,
            (CapacityType::Spot, Some('a')) => 0.34,
            (CapacityType::Spot, Some('b')) => 0.36,
            (CapacityType::Spot, _) => 0.38,
        };
        Dollars::try_from(self.dollars * share).unwrap_or_default()
    }

    /// Returns whether it takes an Elastic Fabric Adapter, EC2's fast network for jobs that span
    /// machines. As an approximation, every large type does.
    pub fn has_efa(&self) -> bool {
        self.vcpus >= 48
    }

    /// Returns whether it can be in a cluster placement group, as the burstable types can't.
    pub fn can_be_clustered(&self) -> bool {
        !self.name.starts_with('t')
    }

    /// Returns the resources that it offers to jobs. With a pool's `threads_per_core` set to 1, a
    /// CPU is a whole core. GPUs are listed twice, once under their model, so a job can ask for
    /// either.
    pub fn size(&self, threads_per_core: Option<u8>) -> Resources {
        let threads = if threads_per_core == Some(1) { self.threads_per_core } else { 1 };
        let (gpus, model) = self.gpus.unwrap_or_default();
        let mut size = Resources::new(self.vcpus / threads, self.memory_mib, gpus);
        size.set(&format!("gpus:{}", model.to_lowercase()), Amount::whole(gpus));
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundled;

    #[test]
    fn sizes_and_on_demand_prices_agree_with_the_bundled_table() {
        for machine in &TYPES {
            let name = machine.name;
            let listed = bundled::find(name).expect(name);
            assert_eq!(machine.size(None), listed.size(None), "{name}");
            // The table doesn't have Azure's threads to a core.
            if !name.starts_with("Standard_") {
                assert_eq!(machine.size(Some(1)), listed.size(Some(1)), "{name}");
            }
            assert_eq!(machine.is_arm, listed.is_arm, "{name}");
            let ratio = machine.dollars / f64::from(listed.on_demand);
            assert!((ratio - 1.0).abs() <= 0.01, "{name} costs {ratio} times its list price");
        }
    }
}
