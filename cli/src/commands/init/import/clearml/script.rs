//! Translates `extra_vm_bash_script`.
//!
//! The old autoscaler ran it as root, went on after any failure, and then started the worker in the
//! same shell. A setup command stops at its first failure, and has a shell of its own.

use std::collections::BTreeMap;

use headcount_core::units::join;
use serde_json::{Value, json};

use super::super::{
    notes::Notes,
    shell::{Command, Script},
    variables::Variables,
};

const ORIGIN: &str = "extra_vm_bash_script";

/// The old autoscaler installed these first. Scripts count on its `apt-get update`, and tasks count
/// on the compiler.
const PACKAGES: &str = "apt-get update || true
apt-get install -y build-essential git python3-dev python3-pip || true";

const GO_ON: &str = "set +e +o pipefail\n";

/// These go around a script that sets variables. What it has changed is added to `~/.bashrc`, which
/// the worker's login shell reads. That shell has aliases too, which the script never had.
const BEFORE: &str = r#"unalias -a
headcount_exports() {
    local name
    for name in $(compgen -e); do printf 'export %s=%q\n' "$name" "${!name}"; done
}
HEADCOUNT_EXPORTS=$(headcount_exports) HEADCOUNT_PROFILE=~/.bashrc
"#;
const AFTER: &str = r#"set +eu
unset IFS
echo >>"$HEADCOUNT_PROFILE"
headcount_exports | grep -vxF -e "$HEADCOUNT_EXPORTS" |
    grep -vE '^export (OLDPWD|PWD|_)=' >>"$HEADCOUNT_PROFILE"
"#;

/// Returns the keys `setup_commands` and `run_as`, and sets the variables that need no shell.
pub(super) fn translate(script: &str, variables: &mut Variables<'_>) -> Value {
    variables.notes.defaulted("installing build-essential, git, python3-dev and python3-pip");
    let rest = without_literal_exports(script, variables);
    let commands = Script::parse(&rest).commands;
    if commands.is_empty() {
        return json!({"setup_commands": [PACKAGES]});
    }
    for command in &commands {
        warn_of_change(command, variables.notes);
    }
    let sets_variables = commands.iter().any(Command::sets_variables);
    let (before, after) = if sets_variables { (BEFORE, AFTER) } else { ("", "") };
    let rest = variables.hide_in_script(rest.trim_matches('\n'), ORIGIN);
    // The blank line ends a last line that has a stray backslash.
    let script = format!("{GO_ON}{before}{rest}\n\n{after}true\n");
    json!({"setup_commands": [PACKAGES, script], "run_as": sets_variables.then_some("root")})
}

/// Moves to the pool's variables each `export` that always runs, needs no shell, and has the only
/// word on its variables. Returns the rest of the script.
fn without_literal_exports(script: &str, variables: &mut Variables<'_>) -> String {
    let mentions = count_mentions(script);
    let is_only_set_once = |(name, _): &(String, String)| mentions.get(name.as_str()) == Some(&1);
    let (mut rest, mut done) = (String::new(), 0);
    let (mut has_run_something, mut moved_up) = (false, vec![]);
    for command in Script::parse(script).commands {
        let exports = command.literal_exports().filter(|_| command.stands_alone());
        let Some(exports) = exports.filter(|it| it.iter().all(is_only_set_once)) else {
            has_run_something |= command.call().first() != Some(&"set");
            continue;
        };
        for (name, value) in exports {
            variables.set(&name, &value, ORIGIN);
            moved_up.extend(has_run_something.then_some(name));
        }
        rest += &script[done..command.span.start];
        let after = script[command.span.end..].trim_start_matches([' ', '\t']);
        // After another command on its line, the line break is still needed.
        let is_line = rest.is_empty() || rest.ends_with('\n');
        let after = after.strip_prefix(|c| c == ';' || (c == '\n' && is_line)).unwrap_or(after);
        done = script.len() - after.len();
    }
    if !moved_up.is_empty() {
        variables.notes.warn(format!(
            "All of {ORIGIN} now sees what it used to export only partway through: {}.",
            join(moved_up, ", ")
        ));
    }
    rest + &script[done..]
}

/// How often each name stands in the script, other than to read a variable.
fn count_mentions(script: &str) -> BTreeMap<&str, usize> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut counts, mut start) = (BTreeMap::new(), 0);
    for piece in script.split_inclusive(|c| !is_name(c)) {
        if !script[..start].ends_with('$') && !script[..start].ends_with("${") {
            *counts.entry(piece.trim_end_matches(|c| !is_name(c))).or_default() += 1;
        }
        start += piece.len();
    }
    counts
}

/// Reports a command that no longer does what it did.
fn warn_of_change(command: &Command<'_>, notes: &mut Notes) {
    let call = command.call();
    let is_worker = |it: &&str| it.ends_with("clearml-agent") || *it == "clearml_agent";
    let warning = match call[..] {
        _ if call.iter().any(is_worker) && call.contains(&"daemon") => {
            "starts a worker, which headcount would not know of. Remove that; for a worker on each \
             GPU, set `gpus_per_worker`."
                .to_owned()
        }
        [program @ ("ulimit" | "umask" | "unset"), ..] => {
            format!("runs `{program}`, which no longer reaches the worker or its tasks.")
        }
        ["pip" | "pip3" | "python", ..] | ["python3", "-m", "pip", ..] => {
            "runs Python or pip. Those were the worker's own virtual environment, and are now the \
             image's, which may lack them or refuse to install."
                .to_owned()
        }
        _ => return,
    };
    notes.warn(format!("{ORIGIN} {warning}"));
}
