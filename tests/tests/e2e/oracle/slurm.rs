//! Slurm as the oracle: requests from the options of `sbatch`, and sites from the manuals of
//! `slurm.conf`, `sacctmgr` and reservations.

use anyhow::Result;
use fastrand::Rng;
use headcount_local_cloud::Kind;

use super::{Disagreement, Oracle, Purchase, consult, pick, pick_some};
use crate::on;

on!(slurm_agrees: slurm = Slurm, old_slurm = OldSlurm);
async fn slurm_agrees(kind: Kind) -> Result<()> {
    consult::<Slurm>(kind).await
}

struct Slurm;

/// Most jobs give some of these. No two options of one group go together.
const SIZES: &[&[&str]] = &[
    &["-N1", "-N2", "-N2", "-N3", "-N1-2", "-N2-3", "-N4", "-N8"],
    &["-n1", "-n2", "-n3", "-n4", "-n6", "-n8", "-n12", "-n16"],
    &["-c1", "-c2", "-c2", "-c3", "-c4", "-c8", "-c9"],
    &[
        "--mem=500",
        "--mem=3G",
        "--mem=4G",
        "--mem=10G",
        "--mem=30G",
        "--mem=32G",
        "--mem=0",
        "--mem-per-cpu=100",
        "--mem-per-cpu=1500",
        "--mem-per-cpu=3G",
        "--mem-per-cpu=6G",
    ],
];

/// Fewer jobs give these.
const DETAILS: &[&[&str]] = &[
    &["--ntasks-per-node=1", "--ntasks-per-node=2", "--ntasks-per-node=4", "--mincpus=4"],
    &[
        "--gres=gpu:1",
        "--gres=gpu:t4:1",
        "--gres=gpu:2",
        "--gres=gpu:a100:1",
        "--gpus=1",
        "--gpus=2",
        "--gpus=t4:1",
        "--gpus-per-node=1",
        "--gpus-per-task=1",
        "--gpus=1 --cpus-per-gpu=2",
        "--gres=gpu:1 --mem-per-gpu=8G",
        "--gpus=2 --ntasks-per-gpu=2",
        "--gpus-per-socket=1 --sockets-per-node=1",
    ],
    &[
        "--threads-per-core=1",
        "--threads-per-core=2",
        "--hint=nomultithread",
        "--hint=compute_bound",
        "--cores-per-socket=2",
        "--cores-per-socket=4",
        "--sockets-per-node=1",
        "--sockets-per-node=2",
        "--ntasks-per-socket=1",
        "--ntasks-per-socket=2",
        "--ntasks-per-core=1",
        "-B 1:2:2",
    ],
    &[
        "-C fast",
        "-C big",
        "-C gpu",
        "-C 'fast|big'",
        "-C 'fast&cpu'",
        "-C '[small|big]'",
        "-C 'fast&big'",
        "-C 'fast*1'",
        "-C slow",
        "--prefer=big",
    ],
    &["-p batch", "-p short", "-p short", "-p short,batch"],
    &["-t 5", "-t 90", "-t 2-0", "-t 90 --time-min=5"],
    &["--exclusive", "--exclusive", "--exclusive=user", "--oversubscribe", "--overcommit"],
];

/// And these are rare.
const RARITIES: &[&[&str]] = &[
    &["--tmp=1G", "--tmp=100T"],
    &["-L solver", "-L solver:2", "-L solver:3"],
    &["--qos=normal", "--qos=high"],
    &["--hold", "--begin=now+1hour", "--deadline=now+3hours", "--nice=10", "--no-requeue"],
    &["-a 7", "-a 1-2%1"],
    &["-m cyclic", "-m block", "-m plane=2", "--spread-job", "--use-min-nodes", "--contiguous"],
];

const SETTINGS: &[&[&str]] = &[
    &[
        "SelectTypeParameters=CR_Core_Memory",
        "SelectTypeParameters=CR_Core",
        "SelectTypeParameters=CR_CPU",
        "SelectTypeParameters=CR_CPU_Memory,CR_LLN",
        "SelectTypeParameters=CR_Core_Memory,CR_ONE_TASK_PER_CORE",
        "SelectTypeParameters=CR_CPU_Memory,CR_Pack_Nodes",
    ],
    &["DefMemPerCPU=500", "DefMemPerCPU=3000"],
    &["MaxMemPerCPU=3000", "MaxMemPerNode=12000"],
    &["EnforcePartLimits=ALL", "EnforcePartLimits=ANY"],
];

const PARTITION_SETTINGS: &[&[&str]] = &[
    &["MaxNodes=1", "MaxNodes=2", "MinNodes=2"],
    &["MaxTime=60", "MaxTime=1-0 DefaultTime=10"],
    &["DefMemPerCPU=2500", "DefMemPerNode=5000", "DefMemPerGPU=6000", "DefCpuPerGPU=2"],
    &["MaxMemPerCPU=2500", "MaxMemPerNode=8000"],
    &["MaxCPUsPerNode=2", "MaxCPUsPerNode=4"],
    &[
        "OverSubscribe=EXCLUSIVE",
        "OverSubscribe=FORCE:2",
        "OverSubscribe=YES:2",
        "ExclusiveUser=YES",
    ],
];

const QOS_LIMITS: &[&[&str]] = &[
    &["GrpTRES=cpu=4", "GrpTRES=mem=8G", "GrpTRES=node=1", "GrpTRES=gres/gpu=1", "GrpJobs=0"],
    &["MaxTRESPerUser=cpu=6", "MaxTRESPerUser=node=2", "MaxTRESPerAccount=cpu=2"],
    &["MaxTRESPerJob=cpu=4", "MaxTRESPerNode=cpu=2", "MinTRESPerJob=cpu=2", "MaxWall=60"],
    &["Flags=DenyOnLimit", "Flags=OverPartQOS", "Flags=PartitionMaxNodes,PartitionTimeLimit"],
];

const ASSOCIATION_LIMITS: &[&[&str]] = &[
    &["GrpTRES=cpu=3", "GrpTRES=node=2", "GrpTRES=gres/gpu=0", "GrpTRESRunMins=cpu=200"],
    &["MaxTRESPerJob=cpu=6", "MaxTRESPerJob=node=1", "MaxJobs=1", "MaxWall=30"],
];

const RESERVATIONS: &[&str] = &[
    "starttime=now+1hour duration=60 flags=maint nodes=ALL",
    "starttime=now+1day duration=60 flags=maint,ignore_jobs nodes=ALL",
    "starttime=now+1hour duration=60 flags=part_nodes partition=short nodes=ALL",
    "starttime=now duration=600 flags=license_only licenses=solver:1",
];

/// Defines `passes COUNT CONDITION`, which returns once the scheduler has begun so many more
/// passes, or else once the condition holds. It makes one each second.
const PASSES: &str = r#"
    begun() { [[ $(sdiag) =~ Total\ cycles:\ *([0-9]+) ]] && echo "${BASH_REMATCH[1]}"; }
    passes() {
        local end=$(($(begun) + $1))
        until sleep 0.5; eval "$2" || (($(begun) >= end)); do :; done
    }"#;

impl Oracle for Slurm {
    const PAGE: &str = "docs/slurm.md";
    const CANCEL: &str = r#"scancel -u root; while [ -n "$(squeue -h)" ]; do sleep 0.1; done"#;
    const REMOVE_PLACEHOLDERS: &str = "
        scontrol delete nodename=$(scontrol -o --future show nodes |
            grep -oP '^NodeName=\\Kheadcount-\\S+' | paste -sd,)
        ! scontrol --future show nodes | grep FUTURE";
    const POOLS: &str = "
        small: {max_nodes: 3, queues: [batch, short], features: [cpu, fast], aws: {instance_types: [c5.large]}}
        big: {max_nodes: 2, features: [cpu], aws: {instance_types: [m5.2xlarge]}}
        gpu: {max_nodes: 2, queues: [batch, short], aws: {instance_types: [g4dn.xlarge]}}";
    const SET_UP: &str =
        "configure 'NodeSet=small Feature=small' 'PartitionName=short Nodes=small,gpu'";
    const REALLY_STARTS: bool = true;

    fn draw_site(rng: &mut Rng) -> String {
        let mut site = vec![];
        let mut partitions =
            ["batch", "short"].map(|it| (it, pick_some(rng, 5, PARTITION_SETTINGS, " ")));
        if rng.u8(..3) == 0 {
            site.push("start_accounting; sacctmgr -iQ add qos high,part".to_owned());
            site.push(
                "sacctmgr -iQ modify user root set qos=normal,high defaultqos=normal".to_owned(),
            );
            let owners = [
                ("qos normal", QOS_LIMITS),
                ("qos high", QOS_LIMITS),
                ("qos part", QOS_LIMITS),
                ("account faculty", ASSOCIATION_LIMITS),
                ("user root", ASSOCIATION_LIMITS),
            ];
            for (owner, limits) in owners {
                let limits = pick_some(rng, 4, limits, " ");
                if !limits.is_empty() {
                    site.push(format!("sacctmgr -iQ modify {owner} set {limits}"));
                }
            }
            partitions[rng.usize(..2)].1 += " QOS=part";
        }
        for (name, settings) in partitions {
            site.push(format!(
                "sed -i '/^PartitionName={name} /s/$/ {settings}/' /etc/slurm/slurm.conf"
            ));
        }
        site.push(format!("configure {}", pick_some(rng, 3, SETTINGS, " ")));
        if rng.u8(..5) == 0 {
            site.push(format!(
                "scontrol create reservation users=root {}",
                pick(rng, RESERVATIONS)
            ));
        }
        site.join("\n")
    }

    fn draw_request(rng: &mut Rng) -> String {
        let components = if rng.u8(..12) == 0 { 2 } else { 1 };
        let component = |_| {
            let options = [(3, SIZES), (6, DETAILS), (16, RARITIES)];
            let options = options.map(|(odds, groups)| pick_some(rng, odds, groups, " "));
            // `sbatch` would take an empty component for the end of its options.
            let options = options.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>();
            if options.is_empty() { "-J plain".to_owned() } else { options.join(" ") }
        };
        (0..components).map(component).collect::<Vec<_>>().join(" : ")
    }

    fn submit(request: &str) -> String {
        format!("printf '#!/bin/sh\\ntouch started\\n' >job; sbatch -Q -o /dev/null {request} job")
    }

    fn await_verdict() -> String {
        format!("{PASSES}; passes 2 '! squeue -h -O Reason,EligibleTime | grep -qE \"^None|N/A\"'")
    }

    /// `sbatch --test-only` overlooks limits and closed nodes, so the job is really submitted. Only
    /// the backfill scheduler starts one that is heterogeneous or has `--time-min` to use.
    fn would_start(request: &str) -> String {
        let (submit, cancel) = (Self::submit(request), Self::CANCEL);
        let passes = if request.contains(" : ") || request.contains("--time-min") { 6 } else { 3 };
        format!(
            r#"{PASSES}
            rm -f started; {submit} || {{ echo no; exit; }}
            passes {passes} '[ -e started ]'
            while [ -n "$(squeue -h -t running)" ]; do sleep 0.2; done
            if [ -e started ]; then echo yes; else echo no; fi
            {cancel}"#
        )
    }

    fn asks_for_topology(request: &str) -> bool {
        ["--threads-per-core=2", "--cores-per-socket", "--ntasks-per-socket=2", "-B "]
            .iter()
            .any(|option| request.contains(option))
    }

    fn listed(
        site: &str,
        request: &str,
        bought: &Purchase,
        found: &Disagreement,
    ) -> Option<&'static str> {
        let asks = |options: &[&str]| options.iter().any(|it| request.contains(it));
        let has = |settings: &[&str]| settings.iter().any(|it| site.contains(it));
        let machines = |purchase: &Purchase| purchase.values().sum::<u32>();
        let count = |option: &str| {
            let words = request.split(' ').filter_map(|word| word.strip_prefix(option));
            words
                .filter_map(|value| value.rsplit('-').next()?.parse::<u32>().ok())
                .max()
                .unwrap_or(1)
        };
        let may_span_nodes = ["-N", "-n", "--gpus="].map(count) != [1; 3] || has(&["MinNodes"]);
        let is_heterogeneous = asks(&[" : "]);
        let gets_more = asks(&["--exclusive", "--mem=0"]) || has(&["=EXCLUSIVE"]);
        let has_size_limit = has(&["TRES=cpu", "=cpu=", "TRES=mem"]);
        match found {
            Disagreement::AcceptedOnlyAtZero if may_span_nodes => {
                Some("too wide for the pools is accepted")
            }
            Disagreement::RefusedInsteadOfWaiting => Some("would have accepted and never started"),
            Disagreement::StartsOn(other)
                if other.len() > 1 && !is_heterogeneous && may_span_nodes =>
            {
                Some("all of one instance type")
            }
            Disagreement::StartsOn(other)
                if !bought.is_empty() && machines(other) > machines(bought) =>
            {
                Some("as few nodes as it can")
            }
            Disagreement::DoesNotStartOnWhatIsBought
                if is_heterogeneous && asks(&["-N1-", "-N2-", "short,batch"]) =>
            {
                Some("places the components one after another")
            }
            Disagreement::DoesNotStartOnWhatIsBought if gets_more && has_size_limit => {
                Some("counts as all that its nodes have")
            }
            Disagreement::DoesNotStartOnWhatIsBought
                if asks(&["short,batch"])
                    && has(&["MinNodes", "MaxNodes", "MaxCPUs", "QOS=part"]) =>
            {
                Some("the loosest of their limits")
            }
            Disagreement::DoesNotStartOnWhatIsBought
                if is_heterogeneous && asks(&["--mem"]) && has(&["MaxMemPerNode"]) =>
            {
                Some("a later component is over")
            }
            _ => None,
        }
    }
}
