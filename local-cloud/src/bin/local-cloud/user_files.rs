//! Writes the files through which a person uses a running local cloud, and says how to use them.
//!
//! `env` points a shell at the cloud. With a scheduler there are also `cluster.yaml`, a cluster
//! file for its head, and `on-head`, a script that runs a command there.

use std::{ffi::OsStr, fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result};
use headcount_local_cloud::{Head, Kind, LocalCloud, MiniStack};

/// The idle timeout is short, so that one can watch the nodes go.
const POOLS: &str = "cpu: {max_nodes: 4, idle_timeout: 30s}";

/// Writes the files into `folder`. `pid_file` is locked for as long as the cloud runs.
pub(crate) fn write(folder: &Path, cloud: &LocalCloud, pid_file: &Path) -> Result<()> {
    if let Some(head) = &cloud.head {
        fs::write(folder.join("cluster.yaml"), head.cluster_file(POOLS))?;
        fs::write(folder.join("on-head"), on_head(head, pid_file)?)?;
        fs::set_permissions(folder.join("on-head"), fs::Permissions::from_mode(0o755))?;
    }
    // `up` takes this file to mean that all is ready, so it comes last, and whole.
    fs::write(folder.join("env.new"), env(&cloud.aws)?)?;
    Ok(fs::rename(folder.join("env.new"), folder.join("env"))?)
}

/// Returns what to type next, for a cloud whose files are in `folder`.
pub(crate) fn next_steps(folder: &Path, scheduler: Option<Kind>) -> String {
    let folder = quote(folder).unwrap_or_default();
    let Some(kind) = scheduler else {
        return format!("To use it in this shell:\n\n    . {folder}/env\n");
    };
    let allow = if kind == Kind::Command { " --allow-command" } else { "" };
    let wait = kind.check_prepared().map_or_else(String::new, |check| {
        format!("until {folder}/on-head '{check}'; do sleep 1; done\n    ")
    });
    let submit = kind.submit_by_hand();
    format!(
        "To run a job on it from this shell:

    . {folder}/env
    headcount apply --yes {folder}/cluster.yaml
    {folder}/on-head headcount agent{allow} --lock-file agent.lock >{folder}/agent.log 2>&1 &
    printf '#!/bin/sh\\nhostname >>ran\\n' >{folder}/work/job.sh
    {wait}{folder}/on-head {submit} job.sh
    headcount status --watch

The job writes to {folder}/work/ran. `make down`, or `local-cloud down --folder {folder}`, ends everything.
"
    )
}

/// Shell that points the AWS clients at the local cloud, and away from any real account.
fn env(aws: &MiniStack) -> Result<String> {
    let mut lines = vec!["unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN".to_owned()];
    for (name, value) in &aws.env {
        lines.push(format!("export {name}={}", quote(value)?));
    }
    lines.push(format!("export PATH={}:\"$PATH\"\n", quote(MiniStack::path())?));
    Ok(lines.join("\n"))
}

/// A script that runs its arguments on the head, with the environment that the tests have there.
fn on_head(head: &Head, pid_file: &Path) -> Result<String> {
    // Entering a machine takes a second process, `nsenter`, which passes on no signal. `setpriv`
    // has the command told when that is killed, so that `kill $!` ends a command in the background.
    let shell: &[_] =
        if head.is_machine() { &["setpriv", "--pdeathsig", "TERM", "bash"] } else { &["bash"] };
    let mut command = head.command(shell[0]);
    let command = command.args(&shell[1..]).arg("-c").as_std();

    let mut variables = vec![];
    for (name, value) in command.get_envs() {
        variables.push(format!("{}={}", name.display(), quote(value.unwrap_or_default())?));
    }
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words = words.map(quote).collect::<Result<Vec<_>>>()?.join(" ");
    let (variables, pid_file) = (variables.join(" \\\n    "), quote(pid_file)?);
    let prelude = quote(head.prelude()?)?;
    Ok(format!(
        r#"#!/bin/sh
# Runs its arguments as a shell command on the local head, in the folder that all nodes share.
[ $# -gt 0 ] || {{ echo "usage: $0 COMMAND..." >&2; exit 2; }}
# Once the cloud has ended, the process id below may be anybody's.
! flock --shared --nonblock {pid_file} true || {{ echo "the local cloud is not up" >&2; exit 2; }}
prelude={prelude}
exec env -i TERM="${{TERM:-dumb}}" \
    {variables} \
    {words} "$prelude; $*" on-head
"#
    ))
}

/// Quotes text so that a shell reads it as one word.
fn quote(text: impl AsRef<OsStr>) -> Result<String> {
    let text = text.as_ref().to_str().context("a path is not UTF-8")?;
    Ok(shlex::try_quote(text).context("a path holds a NUL")?.into_owned())
}
