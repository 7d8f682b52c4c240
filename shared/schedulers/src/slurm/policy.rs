//! The settings of the controller and its partitions that change how a waiting job is read. They
//! seldom change, so they are fetched once a minute and not in each pass.

use std::collections::BTreeMap;

use super::conf::Conf;

/// What the controller's settings say about jobs.
#[derive(Debug, Default)]
pub(super) struct Policy {
    /// Whether Slurm allocates memory to jobs. If it doesn't, jobs share a node whatever memory
    /// they ask for, so memory must not decide what we launch.
    pub(super) counts_memory: bool,
    /// Whether the limits in the accounting database hold jobs back.
    pub(super) enforces_limits: bool,
    /// The most nodes that Slurm holds, placeholders included.
    pub(super) max_node_count: u64,
    default_memory_per_cpu: Option<u64>,
    partitions: BTreeMap<String, Partition>,
}

#[derive(Debug)]
struct Partition {
    qos: Option<String>,
    default_memory_per_cpu: Option<u64>,
    max_cpus_per_node: Option<u32>,
}

impl Policy {
    pub(super) fn new(conf: &Conf<'_>, partitions: &[Conf<'_>]) -> Self {
        let partitions = partitions.iter().filter_map(|it| {
            let partition = Partition {
                qos: it.get("QoS").filter(|name| *name != "N/A").map(str::to_owned),
                default_memory_per_cpu: it.number("DefMemPerCPU"),
                max_cpus_per_node: it.get("MaxCPUsPerNode").and_then(|most| most.parse().ok()),
            };
            Some((it.get("PartitionName")?.to_owned(), partition))
        });
        Self {
            counts_memory: conf.counts_memory() == Some(true),
            enforces_limits: conf.has("AccountingStorageEnforce", "limits"),
            max_node_count: conf.number("MaxNodeCount").unwrap_or(0),
            default_memory_per_cpu: conf.number("DefMemPerCPU"),
            partitions: partitions.collect(),
        }
    }

    /// The QOS whose limits cover all the jobs in this partition.
    pub(super) fn qos_of(&self, partition: &str) -> Option<&str> {
        self.partitions.get(partition)?.qos.as_deref()
    }

    /// The MiB for each CPU that a job in this partition gets if it asks for no memory.
    pub(super) fn default_memory_per_cpu(&self, partition: &str) -> Option<u64> {
        let own = self.partitions.get(partition).and_then(|it| it.default_memory_per_cpu);
        own.or(self.default_memory_per_cpu)
    }

    /// The most CPUs of one node that this partition's jobs may have.
    pub(super) fn max_cpus_per_node(&self, partition: &str) -> Option<u32> {
        self.partitions.get(partition)?.max_cpus_per_node
    }
}
