//! Checks Slurm's settings against what the pools need. It takes the settings and the pools, and
//! returns a finding for `doctor` about each that is missing or wrong, with the line that mends it.
//!
//! A later line of `slurm.conf` replaces an earlier one, so a line for a list repeats what the list
//! has already.

use std::{collections::BTreeSet, path::Path};

use headcount_core::{
    config::slurm,
    model::Finding,
    ports::PoolShapes,
    units::{Resources, join},
};

use self::{
    Need::{Advised, Required},
    Want::{Is, Lists, Prompt},
};
use super::{conf::Conf, placeholders};

/// The settings that are the same for every cluster, each with what goes wrong without it.
#[rustfmt::skip]
const FIXED: &[(Need, &str, Want, &str)] = &[
    (Required, "SelectType", Is("select/cons_tres"), "nodes can't add themselves"),
    (Advised, "SlurmctldParameters", Lists("enable_configless"), "a node can join only if its image has slurm.conf"),
    (Advised, "ReturnToService", Is("2"), "a node that reboots stays down until the agent resumes it"),
    (Advised, "SchedulerParameters", Prompt("batch_sched_delay=0,sched_interval=1,bf_interval=1"), "a new node can stand idle for half a minute"),
];

/// The longest interval that counts as [`Want::Prompt`].
const PROMPT_SECONDS: u64 = 5;
/// The `DefMemPerCPU` of the example, which is advised unless a pool's machines have less.
const USUAL_MIB_PER_CPU: u64 = 1000;
/// The most that Slurm accepts for `MaxNodeCount`.
const MOST_NODES: u64 = 65536;

/// Whether `doctor` fails without a setting, or a working cluster may rightly lack it.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Advised,
}

/// What a setting should be.
#[derive(Clone, Copy)]
enum Want<'a> {
    /// This value, on one of its lines if it may have several.
    Is(&'a str),
    /// A list with these items among its own.
    Lists(&'a str),
    /// A list with these intervals, or with others that are short too.
    Prompt(&'a str),
}

/// What the checks look at.
pub(super) struct Site<'a> {
    pub(super) conf: &'a Conf<'a>,
    pub(super) partitions: &'a [Conf<'a>],
    pub(super) pools: &'a [PoolShapes],
    /// How many of Slurm's nodes are neither ours nor our placeholders.
    pub(super) other_nodes: u64,
}

impl Site<'_> {
    /// Returns a finding for each setting that is missing or wrong.
    pub(super) fn check(&self) -> Vec<Finding> {
        let fixed = FIXED.iter().map(|&(need, key, want, harm)| self.expect(need, key, want, harm));
        let fitted = [
            self.memory_is_counted(),
            self.default_memory(),
            self.gres_types(),
            self.max_node_count(),
            self.tree_width(),
            self.power_saving(),
            self.scratch_folder(),
        ];
        fixed.chain(fitted).flatten().chain(self.missing_partitions()).collect()
    }

    fn expect(&self, need: Need, key: &str, want: Want<'_>, harm: &str) -> Option<Finding> {
        Some(self.finding(need, key, &self.mended(key, want)?, harm))
    }

    /// The value that a setting should get, or `None` if it is right as it is.
    fn mended(&self, key: &str, want: Want<'_>) -> Option<String> {
        let mut items = self.conf.items(key);
        match want {
            Is(value) if self.conf.has(key, value) => {}
            Is(value) => items = vec![value],
            Lists(wanted) => items.extend(wanted.split(',').filter(|it| !self.conf.has(key, it))),
            Prompt(intervals) => {
                for interval in intervals.split(',') {
                    let name = interval.trim_end_matches(char::is_numeric);
                    let seconds = items.iter().find_map(|it| it.strip_prefix(name)?.parse().ok());
                    if seconds.is_none_or(|seconds: u64| seconds > PROMPT_SECONDS) {
                        items.retain(|it| !it.starts_with(name));
                        items.push(interval);
                    }
                }
            }
        }
        (items != self.conf.items(key)).then(|| items.join(","))
    }

    /// Says what a setting is, what `harm` that does, and to give it `value`.
    fn finding(&self, need: Need, key: &str, value: &str, harm: &str) -> Finding {
        let now = self.conf.items(key).join(",");
        let detail = format!("it is {}, so {harm}", if now.is_empty() { "not set" } else { &now });
        let finding = Finding::of(key, Err(detail), &edit(&format!("set `{key}={value}`")));
        if need == Required { finding } else { finding.into_advice() }
    }

    /// The partitions that any pool serves. A pool that names none serves them all.
    fn served_partitions(&self) -> impl Iterator<Item = &Conf<'_>> {
        self.partitions.iter().filter(|partition| {
            let mut queues = self.pools.iter().map(|pool| &pool.queues);
            queues.any(|all| all.is_empty() || all.iter().any(|it| it == name_of(partition)))
        })
    }

    fn sizes(&self) -> impl Iterator<Item = &Resources> {
        self.pools.iter().flat_map(|pool| &pool.sizes)
    }

    /// The site's choice of CPUs, cores or sockets is kept.
    fn memory_is_counted(&self) -> Option<Finding> {
        const KEY: &str = "SelectTypeParameters";
        if self.conf.counts_memory() == Some(true) {
            return None;
        }
        let mut items = self.conf.items(KEY);
        let unit = items.iter().position(|it| matches!(*it, "CR_CPU" | "CR_CORE" | "CR_SOCKET"));
        let unit = format!("{}_Memory", unit.map_or("CR_CPU", |index| items.remove(index)));
        items.insert(0, &unit);
        let harm = "jobs share a node whatever memory they ask for";
        Some(self.finding(Advised, KEY, &items.join(","), harm))
    }

    fn default_memory(&self) -> Option<Finding> {
        let has_default = |conf: &Conf<'_>| {
            ["DefMemPerCPU", "DefMemPerNode"].iter().any(|key| conf.number(key) > Some(0))
        };
        if self.conf.counts_memory() != Some(true) || has_default(self.conf) {
            return None;
        }
        let lacking = self.served_partitions().filter(|partition| {
            let gives_whole_nodes =
                partition.has("OverSubscribe", "EXCLUSIVE") || partition.has("Exclusive", "NODE");
            let has_gpu_default =
                partition.get("JobDefaults").is_some_and(|it| it.contains("DefMemPerGPU"));
            let is_moot = gives_whole_nodes || partition.counts_memory() == Some(false);
            !(has_default(partition) || has_gpu_default || is_moot)
        });
        let names = join(lacking.map(name_of).chain(self.missing_queues()), " or ");
        // The kernel keeps some of a machine's memory, so a tenth is left over.
        let mib_per_cpu = self.sizes().filter_map(|size| {
            (size.memory_mib.floor().saturating_mul(9) / 10).checked_div(size.cpus.floor())
        });
        let mib = mib_per_cpu.fold(USUAL_MIB_PER_CPU, u64::min).max(1);
        // A plugin may give each job its memory as it is submitted.
        let need = if self.conf.get("JobSubmitPlugins").is_some() { Advised } else { Required };
        let harm = format!("a job in {names} that asks for no memory takes a whole node's");
        (!names.is_empty()).then(|| self.finding(need, "DefMemPerCPU", &mib.to_string(), &harm))
    }

    fn gres_types(&self) -> Option<Finding> {
        let lists: Vec<_> = self.sizes().map(slurm::gres).collect();
        let entries = lists.iter().flat_map(|list| list.split(','));
        let types: BTreeSet<_> = entries.filter_map(|it| Some(it.split_once(':')?.0)).collect();
        let types = Some(join(types, ",")).filter(|it| !it.is_empty())?;
        let harm = format!("Slurm doesn't know all of the pools' resources ({types})");
        self.expect(Required, "GresTypes", Lists(&types), &harm)
    }

    /// Slurm measures one folder on all nodes, and drains a node that claims more than is there.
    fn scratch_folder(&self) -> Option<Finding> {
        let folders = || self.pools.iter().filter_map(|pool| pool.scratch.as_deref());
        let measured = self.conf.get("TmpFS").map(Path::new);
        let first =
            folders().next().filter(|_| folders().all(|it| Some(Path::new(it)) != measured))?;
        Some(self.finding(Advised, "TmpFS", first, "--tmp knows nothing of the pools' local disks"))
    }

    /// How many nodes our pools can have at once: with the largest full, and with all of them full.
    /// The cluster's own `max_nodes` may keep them from reaching the second.
    fn peak_nodes(&self) -> [u64; 2] {
        let limits = || self.pools.iter().map(|pool| u64::from(pool.max_nodes));
        [limits().max().unwrap_or(0), limits().sum()]
    }

    fn max_node_count(&self) -> Option<Finding> {
        const KEY: &str = "MaxNodeCount";
        let standing = self.other_nodes + placeholders::count(self.pools);
        let [least, enough] = self.peak_nodes().map(|nodes| (standing + nodes).min(MOST_NODES));
        // Without the placeholders that have a topology, only jobs that ask about cores are refused.
        let enough = (enough + placeholders::count(self.pools)).min(MOST_NODES);
        let count = self.conf.number(KEY).unwrap_or(0);
        let need = if count < least { Required } else { Advised };
        let harm = "Slurm has no room for all of the pools' nodes and placeholders";
        (count < enough).then(|| self.finding(need, KEY, &enough.to_string(), harm))
    }

    /// Past `TreeWidth` nodes, Slurm has them pass messages on to each other. Before 23.11 a node
    /// looks for the next in `slurm.conf`, which doesn't list ours.
    fn tree_width(&self) -> Option<Finding> {
        const KEY: &str = "TreeWidth";
        let mut version = self.conf.version()?.split('.').map(|part| part.parse::<u32>().ok());
        if (version.next()??, version.next()??) >= (23, 11) {
            return None;
        }
        let [least, enough] = self.peak_nodes().map(|nodes| self.other_nodes + nodes);
        let width = self.conf.number(KEY)?;
        let need = if width < least { Required } else { Advised };
        let harm = "this version of Slurm can't reach more nodes than that at once";
        (width < enough).then(|| self.finding(need, KEY, "65533", harm))
    }

    /// Slurm would take our idle nodes for powered down, and give them no more jobs.
    fn power_saving(&self) -> Option<Finding> {
        const STATES: &str = "SuspendExcStates";
        self.conf.get("SuspendProgram")?;
        // 22.05 has no such setting, and its `SuspendExcParts` misses the nodes that join later.
        let can_exclude = self.conf.knows(STATES);
        let suspending = self.served_partitions().filter(|partition| {
            let decider =
                if partition.get("SuspendTime").is_some() { partition } else { self.conf };
            let is_excluded = can_exclude && self.conf.has("SuspendExcParts", name_of(partition));
            decider.number("SuspendTime").is_some() && !is_excluded
        });
        let names = Some(join(suspending.map(name_of), " and ")).filter(|it| !it.is_empty())?;
        let change = if can_exclude {
            format!("set `{STATES}={}`", self.mended(STATES, Lists("DYNAMIC_NORM"))?)
        } else {
            format!("set `SuspendTime=INFINITE` on the line of {names}")
        };
        let detail = format!("Slurm's power saving would suspend the pools' idle nodes in {names}");
        Some(Finding::of("SuspendTime", Err(detail), &edit(&change)))
    }

    /// The pools' queues for which Slurm has no partition.
    fn missing_queues(&self) -> BTreeSet<&str> {
        let queues = self.pools.iter().flat_map(|pool| &pool.queues).map(String::as_str);
        queues.filter(|queue| self.partitions.iter().all(|it| name_of(it) != *queue)).collect()
    }

    /// If a partition exists and lacks a pool, the placeholders show it.
    fn missing_partitions(&self) -> impl Iterator<Item = Finding> {
        self.missing_queues().into_iter().map(|queue| {
            let serving = self.pools.iter().filter(|pool| pool.queues.iter().any(|it| it == queue));
            let ids = serving.map(|pool| &pool.id);
            let sets = join(ids.clone().map(|id| format!("`NodeSet={id} Feature={id}`")), ", ");
            let change =
                format!("have {sets} and `PartitionName={queue} Nodes={}`", join(ids, ","));
            let detail = format!("there is no partition {queue}");
            Finding::of("PartitionName", Err(detail), &edit(&change))
        })
    }
}

fn name_of<'a>(partition: &Conf<'a>) -> &'a str {
    partition.get("PartitionName").unwrap_or_default()
}

fn edit(change: &str) -> String {
    format!("in slurm.conf, {change}, and restart slurmctld")
}

#[cfg(test)]
mod tests {
    use headcount_core::units::Amount;

    use super::*;

    /// The example's settings, as `scontrol` prints them.
    const RIGHT: &str = "SLURM_VERSION = 24.11.5
        SelectType = select/cons_tres
        SelectTypeParameters = CR_CPU_MEMORY
        SlurmctldParameters = enable_configless
        SchedulerParameters = batch_sched_delay=0,sched_interval=1,bf_interval=1
        DefMemPerCPU = 1000
        GresTypes = gpu
        MaxNodeCount = 1024
        ReturnToService = 2
        TreeWidth = 65533";
    const NO_DEFAULT: &str = "DefMemPerCPU = UNLIMITED";
    const SAVING: &str = "SuspendProgram = /bin/true; SuspendTime = 600 sec";

    fn pool(id: &str, max_nodes: u32, resources: &[(&str, u64)]) -> PoolShapes {
        let size = resources.iter().map(|&(name, amount)| (name, Amount::whole(amount))).collect();
        let (queues, sizes) = (vec!["batch".into()], vec![size]);
        PoolShapes {
            id: id.into(),
            queues,
            features: vec![],
            max_nodes,
            sizes,
            threads_per_core: 2,
            disk_gib: None,
            offers: [].into(),
            has_start_commands: false,
            gpus_per_worker: None,
            max_requeues: 0,
            machine_features: [].into(),
            type_sizes: [].into(),
            scratch: None,
            types: [].into(),
            reservations: vec![],
        }
    }

    /// The quoted lines of each finding, after a `?` if they are only advice. `changes` override
    /// the right settings, and `batch` is the line of that partition.
    fn lines_for(pools: &[PoolShapes], changes: &str, batch: &str) -> String {
        let conf = format!("{}\n{RIGHT}", changes.replace(';', "\n"));
        let partitions = format!("PartitionName=theirs SuspendTime=9\nPartitionName={batch}");
        let (conf, partitions) = (&Conf::of_cluster(&conf), &Conf::of_partitions(&partitions));
        let findings = Site { conf, partitions, pools, other_nodes: 3 }.check();
        let lines = findings.into_iter().map(|it| {
            let (mark, text) = it.fix.map_or_else(|| ("?", it.advice.unwrap()), |fix| ("", fix));
            format!("{mark}{}", join(text.split('`').skip(1).step_by(2), " + "))
        });
        join(lines, "; ")
    }

    fn lines(changes: &str, batch: &str) -> String {
        let size = [("cpus", 4), ("memory_mib", 8192)];
        let pools = [pool("a", 10, &size), pool("b", 5, &size)];
        lines_for(&pools, changes, &format!("batch {batch}"))
    }

    #[test]
    fn a_line_keeps_what_the_site_has_chosen() {
        for (changes, expected) in [
            ("", ""),
            ("SelectType = select/linear", "SelectType=select/cons_tres"),
            ("SlurmctldParameters = a,b=1", "?SlurmctldParameters=a,b=1,enable_configless"),
            (
                "SelectTypeParameters = CR_CORE,CR_LLN",
                "?SelectTypeParameters=CR_CORE_Memory,CR_LLN",
            ),
            (
                "SchedulerParameters = sched_interval=-1,bf_continue,bf_interval=2",
                "?SchedulerParameters=bf_continue,bf_interval=2,batch_sched_delay=0,sched_interval=1",
            ),
        ] {
            assert_eq!(lines(changes, ""), expected);
        }
    }

    #[test]
    fn a_default_for_memory_is_needed_only_where_a_job_would_take_it_all() {
        assert_eq!(lines("DefMemPerCPU = 0", ""), "DefMemPerCPU=1000");
        assert_eq!(lines(NO_DEFAULT, "DefMemPerNode=UNLIMITED"), "DefMemPerCPU=1000");
        for batch in [
            "DefMemPerCPU=200",
            "DefMemPerNode=300",
            "JobDefaults=DefMemPerGPU=100",
            "OverSubscribe=EXCLUSIVE",
            "Exclusive=NODE",
            "SelectTypeParameters=CR_CORE",
        ] {
            assert_eq!(lines(NO_DEFAULT, batch), "", "{batch}");
        }
        let with = |change| lines(&format!("{NO_DEFAULT}; {change}"), "");
        assert_eq!(with("DefMemPerNode = 300"), "");
        assert_eq!(with("JobSubmitPlugins = lua"), "?DefMemPerCPU=1000");
        assert_eq!(with("SelectTypeParameters = CR_CPU"), "?SelectTypeParameters=CR_CPU_Memory");
        let small = [pool("a", 1, &[("cpus", 2), ("memory_mib", 1000)])];
        assert_eq!(lines_for(&small, NO_DEFAULT, "batch"), "DefMemPerCPU=450");
    }

    #[test]
    fn the_pools_decide_the_resources_the_room_and_the_partitions() {
        assert_eq!(lines("GresTypes = (null)", ""), "");
        let pools = [pool("a", 1, &[("gpus", 1), ("gpus:t4", 1), ("fpga", 2)])];
        assert_eq!(lines_for(&pools, "GresTypes = mps", "batch"), "GresTypes=mps,fpga,gpu");
        assert_eq!(
            lines_for(&pools, "GresTypes = gpu,fpga", "other"),
            "NodeSet=a Feature=a + PartitionName=batch Nodes=a"
        );
        let room = [27, 28, 48].map(|count| lines(&format!("MaxNodeCount = {count}"), ""));
        assert_eq!(room, ["MaxNodeCount=48", "?MaxNodeCount=48", ""]);
    }

    #[test]
    fn only_an_old_slurm_with_many_nodes_needs_a_wide_tree() {
        let with =
            |version, width| lines(&format!("SLURM_VERSION = {version}; TreeWidth = {width}"), "");
        assert_eq!(with("23.02.7", 12), "TreeWidth=65533");
        assert_eq!([with("22.05.8", 50), with("23.11.0", 12), with("new", 12)], ["", "", ""]);
    }

    #[test]
    fn power_saving_must_spare_our_nodes() {
        let with = |change| lines(&format!("{SAVING}; {change}"), "SuspendTime=GLOBAL");
        assert_eq!(with("SuspendExcStates = DOWN"), "SuspendExcStates=DOWN,DYNAMIC_NORM");
        assert_eq!(with("SuspendExcStates = dynamic_norm"), "");
        assert_eq!(with("SuspendExcStates = (null); SuspendExcParts = batch"), "");
        assert_eq!(with("SuspendExcParts = batch"), "SuspendTime=INFINITE");
        assert_eq!(lines(SAVING, "SuspendTime=INFINITE"), "");
        let off = "SuspendProgram = /bin/true; SuspendTime = INFINITE";
        assert_eq!([lines(off, ""), lines(off, "SuspendTime=9")], ["", "SuspendTime=INFINITE"]);
    }
}
