//! Grid Engine as the oracle: the options of `qsub(1)`, and the settings of `queue_conf(5)`,
//! `complex(5)`, `sge_pe(5)`, `sge_resource_quota(5)` and `sched_conf(5)`.
//!
//! No request is for `num_proc` or `m_core`, since every local machine reports this computer's.

use anyhow::Result;
use fastrand::Rng;
use headcount_local_cloud::Kind;

use super::{Disagreement, Oracle, Purchase, consult, pick, pick_some};
use crate::on;

on!(agrees_with_the_scheduler: grid_engine = GridEngine);
async fn agrees_with_the_scheduler(kind: Kind) -> Result<()> {
    consult::<GridEngine>(kind).await
}

struct GridEngine;

/// What every site has, so that any request can name it, and the functions that settings use.
const COMMON: &str = r#"
small=@headcount-local_small big=@headcount-local_big
complex() { { qconf -sc | grep -v "^$1 "; echo "$*"; } >object; qconf -Mc object; }
quota() { { printf '{\nname %s\nenabled TRUE\n' "$1"; shift; printf 'limit %s\n' "$@"; echo '}'; } >object; qconf -Arqs object; }
queue() { qconf -mattr queue "$2" "$3" ${1//,/ }; }
complex exclusive excl BOOL EXCL YES YES 0 1000
complex solver solver INT '<=' YES YES 0 0
complex scratch scratch MEMORY '<=' YES YES 0 0
complex urgent urgent BOOL == YES NO 0 0
complex site site RESTRING == YES NO NONE 0
for name in alpha beta; do printf 'name %s\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n' $name >object; qconf -Aprj object; done
qconf -au root staff; qconf -au @root admins; qconf -au nobody guests
printf 'group_name @cpus\nhostlist %s\n' "$small $big" >object; qconf -Ahgrp object
printf 'calendar_name never\nyear off\nweek NONE\n' >object; qconf -Acal object
printf '%s\n' 'ckpt_name own' 'interface userdefined' {ckpt,migr,restart,clean}_command' NONE' 'ckpt_dir /run' 'signal NONE' 'when x' >object; qconf -Ackpt object
"#;

const SETTINGS: &[&[&str]] = &[
    &[
        "complex h_vmem h_vmem MEMORY '<=' YES YES 1G 0",
        "complex h_vmem h_vmem MEMORY '<=' YES JOB 1G 0",
        "complex mem_free mf MEMORY '<=' YES YES 0 0",
        "queue batch h_vmem 2G; queue long h_vmem \"[$big=8G]\"",
    ],
    &[
        "queue batch h_rt 1:00:00",
        "queue batch,long h_rt \"[$small=0:30:00]\"",
        "queue batch h_rt 3600; queue long h_rt 12:00:00",
        "queue batch s_rt 0:10:00",
    ],
    &[
        "queue batch complex_values site=cloud",
        "queue long complex_values urgent=true; complex urgent urgent BOOL == FORCED NO 0 0",
        "queue batch complex_values urgent=true",
        "queue batch,long complex_values scratch=10G",
        "queue batch,long complex_values \"[$big=scratch=100G]\"",
    ],
    &[
        "complex gpu gpu INT '<=' FORCED YES 0 0",
        "complex gpu gpu INT '<=' YES JOB 0 0",
        "complex fast fast BOOL == FORCED NO 0 0",
    ],
    &[
        "qconf -mattr exechost complex_values solver=4 global",
        "qconf -mattr exechost complex_values solver=1,site=campus global",
    ],
    &[
        "queue batch user_lists guests",
        "queue batch,long user_lists admins",
        "queue batch,long xuser_lists \"[$small=staff]\"",
        "queue batch,long projects \"[$big=alpha]\"",
        "queue batch xprojects beta",
    ],
    &[
        "qconf -rattr queue pe_list smp batch",
        "qconf -rattr queue pe_list \"[$small=fill]\" batch long",
        "queue batch,long slots \"[$big=3]\"",
        "qconf -rattr queue qtype INTERACTIVE batch",
        "queue long ckpt_list own",
        "queue batch calendar never",
        "queue long calendar \"[$small=never]\"",
    ],
    &[
        "qconf -mattr pe slots 4 smp fill",
        "qconf -rattr pe xuser_lists staff robin",
        "qconf -mattr pe allocation_rule 2 four",
        "qconf -mattr pe urgency_slots max fill robin",
    ],
    &[
        "quota a 'hosts {*} to slots=1'",
        "quota a 'hosts {*} to slots=$num_proc*4'",
        "quota a \"hosts {$small} to slots=1\" 'hosts {*} to slots=4'",
        "quota a 'queues batch hosts {*} to slots=2'",
        "quota a \"hosts $small to slots=0\"",
        "quota a 'hosts @cpus to slots=3'",
        "quota a 'hosts @headcount-local.small to slots=1'",
    ],
    &[
        "quota b 'users {*} to slots=6'",
        "quota b 'users !@staff to slots=0'",
        "quota b 'projects alpha to slots=16' 'projects * to slots=2'",
        "quota b 'projects !* to slots=1'",
        "quota b 'pes {*} to slots=4'",
        "quota b 'users @admins to gpu=1,h_rt=7200'",
    ],
    &["qconf -ssconf | sed 's/^maxujobs .*/maxujobs 1/' >object; qconf -Msconf object"],
];

const OPTIONS: &[&[&str]] = &[
    &["-w e"],
    &[
        "-q batch",
        "-q long",
        "-q 'b*,l*'",
        "-q '*@@cpus'",
        "-q long@@headcount-local_big",
        "-q batch@@headcount-local.big",
        "-q '*@@*_gpu'",
        "-q 'batch@ip-*'",
        "-l q='!batch'",
        "-masterq '*@@headcount-local_big'",
        "-soft -q long -l gpu=1 -hard",
    ],
    &["-l h_rt=600", "-l h_rt=0:45:00", "-l h_rt=8:00:00", "-l h_rt=24::", "-l s_rt=1:00:00"],
    &[
        "-l h_vmem=1G",
        "-l h_vmem=3000m",
        "-l h_vmem=4G",
        "-l mf=2G",
        "-l mf=6G",
        "-l mem_total=20G",
    ],
    &[
        "-l gpu=1",
        "-l gpu=2",
        "-l fast",
        "-l fast=false",
        "-l excl",
        "-l urgent",
        "-l solver=1",
        "-l scratch=4G",
        "-l scratch=40G",
    ],
    &[
        "-l 'h=!head'",
        "-l 'h=ip-*'",
        "-l h=head",
        "-l arch=lx-amd64",
        "-l 'a=sol*'",
        "-l 'site=cl*|campus'",
        "-l site=moon",
        "-ckpt own",
    ],
    &["-P alpha", "-P beta"],
];

impl Oracle for GridEngine {
    const PAGE: &str = "docs/gridengine.md";
    const POOLS: &str = "small: {queues: [batch, long], max_nodes: 3, features: [fast], aws: {instance_types: [c5.large]}}
        big: {queues: [batch, long], max_nodes: 2, aws: {instance_types: [m5.2xlarge]}}
        gpu: {queues: [batch, long], max_nodes: 2, aws: {instance_types: [g4dn.xlarge]}}";
    const CANCEL: &str = "qdel -u root || true; while [ -n \"$(qstat)\" ]; do sleep 0.1; done";
    const REMOVE_PLACEHOLDERS: &str = r#"for group in $(qconf -shgrpl | grep ^@headcount); do
        qconf -dattr hostgroup hostlist "$(qconf -shgrp_resolved $group | xargs -n 1 | grep ^headcount- | xargs)" $group
    done"#;

    fn draw_site(rng: &mut Rng) -> String {
        format!("{COMMON}{}", pick_some(rng, 3, SETTINGS, "\n"))
    }

    fn draw_request(rng: &mut Rng) -> String {
        let environment = pick(rng, &["smp", "fill", "robin", "four", "'f*'", "'*'"]);
        let slots = pick(rng, &["1", "2", "3", "4", "6", "8", "12", "20", "2-8", "6-", "3,8"]);
        let parallel =
            if rng.bool() { format!("-pe {environment} {slots}") } else { String::new() };
        format!("{parallel} {}", pick_some(rng, 4, OPTIONS, " "))
    }

    fn submit(request: &str) -> String {
        format!("qsub -b y -shell n -cwd -o /dev/null -j y {request} touch started")
    }

    /// `-w p` tries the job on the cluster as it is, and doesn't submit it.
    fn would_start(request: &str) -> String {
        let verify = Self::submit(&format!("{request} -w p"));
        format!("if {verify} 2>&1 | grep -q 'verification: found'; then echo yes; else echo no; fi")
    }

    fn listed(
        site: &str,
        request: &str,
        _bought: &Purchase,
        disagreement: &Disagreement,
    ) -> Option<&'static str> {
        match disagreement {
            Disagreement::RefusedOnlyAtZero | Disagreement::RefusedInsteadOfWaiting
                if request.contains("ip-*") =>
            {
                Some("no placeholder has such a name")
            }
            Disagreement::StartsOn(machines) if machines.len() > 1 => {
                Some("needs the machines of several pools together")
            }
            Disagreement::StartsOn(_) if request.contains("@headcount-local.") => {
                Some("takes the dot for the start of a domain")
            }
            Disagreement::DoesNotStartOnWhatIsBought
                if request.contains("site=")
                    && !site.contains("complex_values site=")
                    && !site.contains(",site=") =>
            {
                Some("a value that no queue sets")
            }
            // The smallest machine has 4 GiB.
            Disagreement::StartsOn(_) | Disagreement::RefusedOnlyAtZero
                if request.contains("h_vmem=4G") && site.contains("complex h_vmem") =>
            {
                Some("all of a machine's advertised memory")
            }
            _ => None,
        }
    }
}
