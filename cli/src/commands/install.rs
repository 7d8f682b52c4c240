//! `agent install`: the systemd unit.

use std::path::Path;

use anyhow::{Context, Result};
use headcount_core::units::join;

use crate::{args::AgentArgs, cluster::Cluster, output::say};

const UNIT: &str = include_str!("../../../infra/headcount-agent.service");

pub(super) fn write_unit(
    cluster: &Cluster,
    profile: Option<&str>,
    args: &AgentArgs,
    folder: &Path,
) -> Result<()> {
    let program = std::env::current_exe()?.display().to_string();
    let lock_file = args
        .lock_file
        .as_deref()
        .map(std::path::absolute)
        .transpose()?
        .map(|it| it.display().to_string());
    let mut words =
        vec![&program, "agent", "--cluster", cluster.name.as_str(), "--region", &cluster.region];
    words.extend(profile.into_iter().flat_map(|profile| ["--profile", profile]));
    words.extend(lock_file.iter().flat_map(|path| ["--lock-file", path]));
    words.extend(args.allow_command.then_some("--allow-command"));
    words.extend(args.observe_only.then_some("--observe-only"));

    // The scheduler's commands are wherever this shell finds them.
    let path = format!("PATH={}", std::env::var("PATH").unwrap_or_default());
    let command = join(words.into_iter().map(quote), " ").replace('$', "$$");
    let unit = UNIT.replace("@PATH@", &quote(&path)).replace("@COMMAND@", &command);
    let name = format!("{}.service", cluster.name.qualified());
    let file = folder.join(&name);
    std::fs::write(&file, unit)
        .with_context(|| format!("can't write {}; use sudo, or --unit-dir", file.display()))?;
    say(format!(
        "Wrote {}. To start the agent, now and on every boot:\n\n    systemctl daemon-reload && systemctl enable --now {name}",
        file.display()
    ))
}

fn quote(word: &str) -> String {
    format!(
        "\"{}\"",
        word.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
    )
}
