//! The columns that we ask of `squeue`, Slurm's listing of jobs. It gives the format to ask for,
//! and splits each line of the answer into a [`Row`].
//!
//! `squeue --json` is not used: it is fifty times the size, and its schema differs between
//! versions.

use headcount_core::{
    model::{JobEnd, Payer},
    units::{Amount, Duration},
};
use jiff::Timestamp;

/// Declares [`Row`], its parser and the format from one list, so that their order always agrees.
macro_rules! columns {
    ($($(#[$doc:meta])* $field:ident: $name:literal,)+) => {
        /// One line of `squeue`: a job, or all the waiting tasks of an array. A column that has no
        /// value is empty.
        #[derive(Default)]
        pub(super) struct Row<'a> {
            $($(#[$doc])* pub(super) $field: &'a str,)+
        }

        /// The argument of `squeue -O`, which ends each column with `|` and pads none.
        pub(super) fn format() -> String {
            [$(concat!($name, ":|")),+].join(",")
        }

        impl<'a> Row<'a> {
            /// Splits a line into its columns, or returns `None` if some are missing.
            pub(super) fn parse(line: &'a str) -> Option<Self> {
                let mut cells = line.strip_suffix('|')?.splitn([$($name),+].len(), '|');
                let mut next = || cells.next().map(blank_if_unset);
                Some(Self { $($field: next()?,)+ })
            }
        }
    };
}

columns! {
    /// The job's id. All the tasks of an array share it.
    array_id: "ArrayJobID",
    /// An array's task numbers, followed by `%` and its throttle if it has one: `1-49:2%5`.
    array_tasks: "ArrayTaskID",
    /// A waiting job is `PENDING`.
    state: "State",
    /// The queues that it was submitted to, any of which may run it.
    partitions: "Partition",
    /// The most nodes that it will take (`-N 2-4`), or else Slurm's estimate of how many it needs.
    max_nodes: "MaxNodes",
    /// The CPUs of the whole job.
    cpus: "NumCPUs",
    /// How many processes the job runs (`-n`). These are not the tasks of an array.
    tasks: "NumTasks",
    /// The fewest CPUs that it needs on each node.
    cpus_per_node: "MinCpus",
    /// The memory for each node or for each CPU. The column doesn't say which.
    min_memory: "MinMemory",
    /// The whole job's request, such as `cpu=4,mem=2G,node=1`. TRES, for trackable resources, is
    /// Slurm's word for everything that it counts.
    totals: "tres-alloc",
    /// GPUs and other generic resources on each node (`--gres`).
    gres_per_node: "tres-per-node",
    /// Generic resources for the whole job (`--gpus`).
    gres_per_job: "tres-per-job",
    /// Generic resources for each process (`--gpus-per-task`).
    gres_per_task: "tres-per-task",
    /// The CPUs for each GPU (`--cpus-per-gpu`).
    cpus_per_gres: "cpus-per-tres",
    /// Where `exclusive` is empty, this is `NO` for a job that wants its nodes to itself
    /// (`--exclusive`). Otherwise it is `NO` for ordinary jobs too.
    oversubscribe: "OverSubscribe",
    /// This is `NODE` for such a job. 26.05 has the column, and 24.11 leaves it empty, with
    /// a complaint that doesn't fail the command.
    exclusive: "Exclusive",
    /// When it may first start, in seconds since the epoch. A held or dependent job has none.
    eligible_at: "EligibleTime",
    /// How many times it has been requeued.
    restarts: "RestartCnt",
    /// The nodes that it insists on (`--nodelist`).
    named_nodes: "ReqNodes",
    /// The reservation that it must run in: nodes that an admin has set aside for a time.
    reservation: "Reservation",
    /// An id that no other row has. A task of an array gets one of its own when it starts.
    own_id: "JobID",
    /// The nodes that it runs on, such as `a,b[1-3]`.
    nodes: "NodeList",
    /// The most processes on one node, socket and core (`--ntasks-per-node` and so on).
    tasks_per_node: "NTPerNode",
    tasks_per_socket: "NTPerSocket",
    tasks_per_core: "NTPerCore",
    /// The fewest sockets that a node must have (`--sockets-per-node`).
    sockets: "Sockets",
    /// The fewest cores that a socket must have (`--cores-per-socket`).
    cores: "Cores",
    /// The threads that it uses of each core (`--threads-per-core`, `--hint=nomultithread`).
    threads: "Threads",
    /// The scratch disk that a node must have (`--tmp`).
    scratch: "MinTmpDisk",
    /// Generic resources on each socket (`--gpus-per-socket`).
    gres_per_socket: "tres-per-socket",
    /// The memory for each GPU (`--mem-per-gpu`).
    memory_per_gres: "mem-per-tres",
    /// The nodes that it may not have (`--exclude`).
    excluded_nodes: "ExcNodes",
    /// The id that all the components of a heterogeneous job share.
    het_id: "HetJobID",
    /// How long it may run, as `DAYS-HOURS:MINUTES:SECONDS` or the end of that.
    time_limit: "TimeLimit",
    /// When it started, in seconds since the epoch. For a waiting job this is only an estimate.
    started_at: "StartTime",
    /// Who submitted it, and what it is counted against.
    user: "UserName",
    user_id: "UserID",
    account: "Account",
    qos: "QOS",
    /// Why it waits.
    reason: "Reason",
    /// The licences that it takes.
    licences: "Licenses",
    /// Its `--constraint`. This must be the last column, since it may hold a `|`.
    features: "Feature",
}

impl Row<'_> {
    /// When it may first start, if it has such a time.
    pub(super) fn eligible_time(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.eligible_at.parse().ok()?).ok()
    }

    /// When a job that has started reaches its time limit, if it has one.
    pub(super) fn end(&self) -> Option<JobEnd> {
        let start = Timestamp::from_second(self.started_at.parse().ok()?).ok()?;
        Some(JobEnd::after(start, Duration::seconds(self.seconds()?)))
    }

    /// Whose it is.
    pub(super) fn payer(&self) -> Payer {
        Payer::new(self.user, self.account)
    }

    /// Whether it wants its nodes to itself.
    pub(super) fn is_exclusive(&self) -> bool {
        if self.exclusive.is_empty() {
            matches!(self.oversubscribe, "NO" | "TOPO")
        } else {
            matches!(self.exclusive, "NODE" | "TOPO")
        }
    }

    /// Whether it shares its nodes only with its user's other jobs (`--exclusive=user`).
    pub(super) fn is_exclusive_to_user(&self) -> bool {
        self.oversubscribe == "USER" || self.exclusive == "USER"
    }

    /// Whether it keeps its nodes while it does not run. Slurm may show such a node as idle.
    pub(super) fn is_suspended(&self) -> bool {
        matches!(self.state, "SUSPENDED" | "STOPPED")
    }

    /// One figure of the whole job's request, such as `cpu` or `gres/gpu`. Memory is in MiB.
    pub(super) fn total(&self, name: &str) -> Option<u64> {
        let mut pairs = self.totals.split(',').filter_map(|pair| pair.split_once('='));
        parse_mib(pairs.find(|(key, _)| *key == name)?.1)
    }

    /// How long it may run, in seconds, or `None` if it has no limit.
    pub(super) fn seconds(&self) -> Option<u64> {
        parse_seconds(self.time_limit)
    }

    /// How long Slurm expects it to run, which is a year if it has no limit.
    pub(super) fn planned_seconds(&self) -> u64 {
        self.seconds().unwrap_or(365 * 86_400)
    }
}

/// Parses `DAYS-HOURS:MINUTES:SECONDS`, or the end of that.
pub(super) fn parse_seconds(text: &str) -> Option<u64> {
    let (days, time) = text.split_once('-').unwrap_or(("0", text));
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let within_day = time.splitn(3, ':').try_fold(0, |sum, part| Some(sum * 60 + number(part)?))?;
    Some(number(days)? * 86_400 + within_day)
}

fn blank_if_unset(cell: &str) -> &str {
    if matches!(cell, "(null)" | "N/A") { "" } else { cell }
}

/// Parses a size such as `500M` or `1.5G` into MiB, which is also the unit of a bare number.
pub(super) fn parse_mib(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let scale = match &text[digits.len()..] {
        "K" => 1.0 / 1024.0,
        "" | "M" => 1.0,
        "G" => 1024.0,
        "T" => 1024.0 * 1024.0,
        _ => return None,
    };
    Some(Amount::try_from(digits.parse::<f64>().ok()? * scale).ok()?.floor())
}
