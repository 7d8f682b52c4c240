//! Translates `worker_start_ray_commands`.
//!
//! A node runs `ray start` itself. So this picks out the flags of the old call, and what came
//! before it: variables that it was given, and other commands.

use serde_json::{Map, Value};

use super::{
    super::{
        shell::{Command, Script, Word},
        values::as_pairs,
        variables::Variables,
    },
    resources::Offer,
    setup::{add_to_profile, convert},
};

pub(super) const KEY: &str = "worker_start_ray_commands";
/// What matters of Ray's default. A firewall may count on this port.
pub(super) const DEFAULT: &str = "ray start --object-manager-port=8076";
/// What Ray's launcher exported before each command, and so what tasks had.
const LAUNCHER_VARIABLES: [(&str, &str); 2] =
    [("OMP_NUM_THREADS", "1"), ("PYTHONWARNINGS", "ignore")];
/// The limit of open files that the boot script's unit has.
const OPEN_FILES: u64 = 131_072;

/// What the commands become.
#[derive(Default)]
pub(super) struct Start {
    pub(super) flags: Vec<String>,
    pub(super) offer: Offer,
    /// Commands to run after the other setup commands.
    pub(super) setup_commands: Vec<String>,
}

impl Start {
    pub(super) fn read(lines: &[String], variables: &mut Variables<'_>) -> Self {
        let mut start = Self::default();
        for (name, value) in LAUNCHER_VARIABLES {
            variables.notes.defaulted(format!("{name}={value}, which Ray set for every command"));
            variables.set(name, value, KEY);
        }
        let scripts: Vec<_> = lines.iter().map(|line| Script::parse(line).commands).collect();
        let call = scripts.iter().enumerate().find_map(|(line, commands)| {
            commands.iter().enumerate().find_map(|(at, it)| Some((line, at, ray_start_in(it)?)))
        });
        let Some((line, at, program)) = call else {
            variables.notes.warn(format!(
                "`{KEY}` has no plain `ray start`, so all of it is lost. A node runs `ray start` \
                 itself, with the pool's `worker_flags`."
            ));
            return start;
        };
        for (text, commands) in lines.iter().zip(&scripts).take(line) {
            if !commands.iter().all(is_built_in) {
                start.run_once(text, variables);
            }
        }
        let commands = &scripts[line];
        start.read_preamble(&lines[line], &commands[..at], variables);
        start.read_program(&commands[at].words[..=program], variables);
        start.read_flags(&commands[at].words[program + 2..], variables);
        if at + 1 < commands.len() || scripts[line + 1..].iter().any(|it| !it.is_empty()) {
            variables.notes.warn(format!("In `{KEY}`, all that comes after `ray start` is lost."));
        }
        start
    }

    fn run_once(&mut self, command: &str, variables: &mut Variables<'_>) {
        variables.notes.warn(format!(
            "In `{KEY}`, the commands before `ray start` are now setup commands, which don't run \
             again when a stopped node is started."
        ));
        self.setup_commands.push(convert(command, KEY, variables));
    }

    /// Reads the commands that came before `ray start` in its own shell.
    fn read_preamble(
        &mut self,
        text: &str,
        commands: &[Command<'_>],
        variables: &mut Variables<'_>,
    ) {
        let is_plain = |it: &Command<'_>| {
            !it.is_nested
                && (matches!(it.ending, ";" | "\n" | "&&") || is_built_in(it))
                && !matches!(it.call()[..], ["[" | "[[" | "test", ..])
                && !text[it.span.clone()].contains("<<")
        };
        if !commands.iter().all(is_plain) {
            return variables.notes.warn(format!(
                "In `{KEY}`, what leads up to `ray start` is too involved to carry over, and is \
                 lost. Set variables in `env`, or have a setup command add them to ~/.bashrc."
            ));
        }
        for command in commands.iter().filter(|it| !is_built_in(it)) {
            let line = &text[command.span.clone()];
            if let Some(exports) = command.literal_exports() {
                for (name, value) in exports {
                    variables.set(&name, &value, KEY);
                }
            } else if command.sets_variables()
                || matches!(command.call()[..], ["cd" | "ulimit" | "umask" | "unset", ..])
            {
                self.add_to_profile(line, variables);
            } else if command.ending == "&&" {
                self.run_once(line, variables);
            } else if !matches!(command.call()[..], ["set", ..]) {
                self.run_once(&format!("{line} || true"), variables);
            }
        }
    }

    fn add_to_profile(&mut self, line: &str, variables: &mut Variables<'_>) {
        if line.contains("RAY_HEAD_IP") {
            variables.notes.warn("RAY_HEAD_IP is no longer set. Write the head's address out.");
        }
        self.setup_commands.push(add_to_profile(&variables.hide_in_script(line, KEY)));
    }

    /// Reads the words up to `ray` itself, such as `NAME=value /opt/env/bin/ray`.
    fn read_program(&mut self, words: &[Word<'_>], variables: &mut Variables<'_>) {
        let Some((program, before)) = words.split_last() else { return };
        for word in before.iter().filter(|it| !matches!(it.text, "env" | "exec" | "nohup")) {
            if let Some((name, value)) = word.literal_assignment() {
                variables.set(&name, &value, KEY);
            } else if word.assigned_name().is_some() {
                self.add_to_profile(&format!("export {}", word.text), variables);
            } else {
                variables.notes.warn(format!(
                    "In `{KEY}`, another program ran `ray start`, and is lost. A node runs the \
                     `ray` that is on the PATH of the user in `run_as`."
                ));
            }
        }
        if let Some(folder) = program.text.strip_suffix("/ray") {
            self.add_to_profile(&format!("export PATH={folder}:$PATH"), variables);
        }
    }

    fn read_flags(&mut self, words: &[Word<'_>], variables: &mut Variables<'_>) {
        let mut words = words.iter().take_while(|it| !it.redirects).peekable();
        while let Some(word) = words.next() {
            let name =
                word.text.trim_start_matches(['"', '\'']).split('=').next().unwrap_or_default();
            let whole =
                match words.next_if(|it| !word.text.contains('=') && !it.text.starts_with('-')) {
                    Some(value) => value.literal().map(|value| format!("{name}={value}")),
                    None => word.literal(),
                };
            let is_kept = match (name, whole) {
                // The node's own call has these.
                ("--address" | "--block" | "--disable-usage-stats", _) => true,
                (_, Some(flag)) if name.starts_with('-') => self.add_flag(flag, variables),
                _ => false,
            };
            if !is_kept {
                let name = if name.starts_with("--") { name } else { "argument" };
                variables.notes.warn(format!(
                    "`ray start` loses its {name}, which needs a shell, holds a secret, or is one \
                     that a node sets for itself."
                ));
            }
        }
    }

    /// Puts a flag where it belongs in the pool. Returns false if it has no place.
    fn add_flag(&mut self, flag: String, variables: &Variables<'_>) -> bool {
        let (name, value) = flag.split_once('=').unwrap_or((&flag, ""));
        let Offer { resources, labels } = &mut self.offer;
        match name {
            "--num-cpus" => drop(resources.insert("CPU".to_owned(), value.into())),
            "--num-gpus" => drop(resources.insert("GPU".to_owned(), value.into())),
            "--memory" | "--object-store-memory" => {
                resources.insert(name[2..].replace('-', "_"), value.into());
            }
            "--resources" => return pairs(value).map(|it| resources.extend(it)).is_some(),
            "--labels" => return pairs(value).map(|it| labels.extend(it)).is_some(),
            "--head" | "--labels-file" | "--autoscaling-config" | "--node-ip-address" => {
                return false;
            }
            _ if variables.is_secret(name, value) => return false,
            _ => self.flags.push(flag),
        }
        true
    }
}

/// Which of a command's words is the `ray` of `ray start`.
fn ray_start_in(command: &Command<'_>) -> Option<usize> {
    let is_call = |[program, verb]: &[Word<'_>; 2]| {
        program.text.rsplit('/').next() == Some("ray") && verb.text == "start"
    };
    command
        .words
        .array_windows()
        .position(is_call)
        .filter(|_| command.call().first() != Some(&"echo"))
}

/// Whether a node does this anyway, or it does nothing.
fn is_built_in(command: &Command<'_>) -> bool {
    match command.call()[..] {
        ["ray", "stop", ..] | ["true"] => true,
        ["ulimit", "-n", files] => files.parse().is_ok_and(|files: u64| files <= OPEN_FILES),
        _ => false,
    }
}

/// Reads a JSON object, or text such as `team=vision,fast=true`.
fn pairs(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(text).ok().or_else(|| as_pairs(text))
}
