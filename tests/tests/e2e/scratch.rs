//! A pool's `scratch` and `boot_commands`, with loop devices for a machine's local disks.

use std::{fs::File, process::Command};

use anyhow::{Result, ensure};
use headcount_core::model::State;
use headcount_local_cloud::{Cluster, Job, Kind};
use tempfile::NamedTempFile;

use crate::on;

/// A loop device on a sparse file. Dropping it frees both.
struct Disk {
    device: String,
    _file: NamedTempFile,
}

impl Disk {
    fn of_gb(gb: u64) -> Result<Self> {
        let file = NamedTempFile::new()?;
        File::set_len(file.as_file(), gb * 1_000_000_000)?;
        let device = printed(Command::new("losetup").args(["--find", "--show"]).arg(file.path()))?;
        Ok(Self { device, _file: file })
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.device]).status();
    }
}

fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

on!(each_boot_gets_an_empty_disk_that_slurm_knows_the_size_of: slurm = Slurm);
/// Only the dearer type has a local disk, and the job asks for more than a root disk has.
async fn each_boot_gets_an_empty_disk_that_slurm_knows_the_size_of(kind: Kind) -> Result<()> {
    let disk = Disk::of_gb(100)?;
    let cluster = Cluster::start(kind, "cpu: {max_nodes: 1}").await?;
    cluster.head.run("configure TmpFS=/run/scratch").await?;
    let pool = format!(
        "cpu: {{max_nodes: 1, on_idle: stop, idle_timeout: 1s, scratch: /run/scratch, \
         env: {{LOCAL_DISKS: {}}}, aws: {{instance_types: [c5.xlarge, c5d.xlarge]}}, \
         setup_commands: ['echo setup >>/etc/order'], \
         boot_commands: ['echo boot >>/etc/order', 'touch /run/scratch/booted']}}",
        disk.device
    );
    cluster.apply(&pool).await?;
    let script = "echo $(findmnt -no SOURCE /run/scratch; stat -c %a /run/scratch; ls /run/scratch; cat /etc/order) >>ran; touch /run/scratch/old";
    let submit = format!("sbatch --tmp=80G --wrap '{script}'");
    cluster.until("the job to be taken", async || cluster.head.run(&submit).await.is_ok()).await?;
    cluster.until("the node to stop", async || cluster.in_state(State::Stopped).len() == 1).await?;
    cluster.head.run(&submit).await?;
    cluster.until_lines("ran", 2).await?;

    let line = |commands| format!("{} 1777 booted lost+found {commands}", disk.device);
    assert_eq!(cluster.head.lines("ran"), ["setup boot", "setup boot boot"].map(line));
    assert_eq!(cluster.json("nodes").await?[0]["instance_type"], "c5d.xlarge");
    assert_eq!(cluster.launched(), 1);
    Ok(())
}

on!(free_disks_are_striped_and_mounted_ones_are_never_formatted: slurm = Slurm);
/// Not every kernel can stripe, so `mdadm` is a function here, whose array is its first disk.
async fn free_disks_are_striped_and_mounted_ones_are_never_formatted(_: Kind) -> Result<()> {
    let disks = [Disk::of_gb(1)?, Disk::of_gb(1)?, Disk::of_gb(1)?];
    let ours = include_str!("../../../shared/core/src/boot/scratch.sh").replace("/dev/md/", "md/");
    let script = r#"
        step() { :; }; install_mdadm() { :; }; local_disks() { echo "$disks"; }
        mdadm() { echo "$*"; ln -s "${*: -2:1}" "$2"; }
        mkdir md image && mkfs.ext4 -q "$1" && mount "$1" image && touch image/kept
        disks=$* && scratch_at "$PWD/a" && scratch_at "$PWD/a" && findmnt -no SOURCE a
        disks=$1 && scratch_at "$PWD/b" && findmnt -no SOURCE b
        disks='' && scratch_at "$PWD/c" && stat -c %a a b c && ls image/kept"#;
    let (folder, [a, b, c]) = (tempfile::tempdir()?, disks.each_ref().map(|it| &it.device));
    let script = format!("set -euo pipefail\n{ours}\n{}", script.replace(" && ", "\n"));
    let mut bash = Command::new("unshare");
    bash.args(["--mount", "bash", "-c", &script, "bash", a, b, c]).current_dir(folder.path());
    let expected = format!(
        "--create md/scratch --run --level=0 --raid-devices=2 {b} {c}\n{b}\n{a}[/scratch]\n\
         1777\n1777\n1777\nimage/kept"
    );
    assert_eq!(printed(&mut bash)?, expected);
    Ok(())
}

on!(a_job_that_asks_for_disk_runs_on_the_local_disk: htcondor = HtCondor);
async fn a_job_that_asks_for_disk_runs_on_the_local_disk(kind: Kind) -> Result<()> {
    let disk = Disk::of_gb(100)?;
    let pool = format!(
        "cpu: {{max_nodes: 1, scratch: /run/scratch, env: {{LOCAL_DISKS: {}}}, \
         aws: {{instance_types: [c5.xlarge, c5d.xlarge]}}}}",
        disk.device
    );
    let cluster = Cluster::start(kind, &pool).await?;
    let job = r"printf '%s\n' '#!/bin/sh' 'findmnt -no SOURCE -T .' >where.sh
        submit request_disk=70G should_transfer_files=YES output=ran where.sh";
    cluster.head.run(job).await?;
    cluster.until_lines("ran", 1).await?;
    assert!(cluster.head.lines("ran")[0].starts_with(&disk.device));
    assert_eq!(cluster.json("nodes").await?[0]["instance_type"], "c5d.xlarge");
    Ok(())
}

on!(boot_commands_do_not_run_again_when_only_the_daemon_restarts: slurm = Slurm);
/// The job crashes its node's daemon. If the command ran again it would fail, and keep the daemon down.
async fn boot_commands_do_not_run_again_when_only_the_daemon_restarts(kind: Kind) -> Result<()> {
    let cluster =
        Cluster::start(kind, "cpu: {max_nodes: 1, boot_commands: ['mkdir /run/once']}").await?;
    let script = "old=$(pgrep -x slurmd); kill -KILL $old; \
                  until pgrep -x slurmd | grep -qvx $old; do sleep 0.2; done; echo >>restarted";
    cluster.head.submit(Job::new(script)).await?;
    cluster.until_lines("restarted", 1).await
}
