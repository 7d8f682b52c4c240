//! Translates the commands that Ray ran on a new worker, and says who runs them and where.
//!
//! Ray ran each in a login shell of its own, as `ssh_user`. `initialization_commands` ran on the
//! host, and the others in the container if there was one.

use serde_json::{Value, json};

use super::{
    super::{
        notes::Notes,
        shell::{Command, Script, quoted},
        values::{take_text, take_texts},
        variables::Variables,
    },
    docker::Docker,
    provider::Provider,
    resources::Offer,
    start::{self, Start},
};

/// What makes a setup command's shell judge it by its last status alone, as Ray's did.
const GO_ON: &str = "set +e +o pipefail; ";

/// What the file says for all node types.
pub(super) struct Setup {
    user: String,
    initialization: Vec<String>,
    /// `setup_commands`, unless they are Ray's default.
    common: Option<Vec<String>>,
    /// What stands in for Ray's default.
    default: Option<String>,
    for_workers: Vec<String>,
    start: Vec<String>,
    docker: Docker,
}

impl Setup {
    pub(super) fn take(old: &mut Value, provider: &Provider, notes: &mut Notes) -> Self {
        let user = take_text(old, "auth.ssh_user").unwrap_or_else(|| {
            notes.defaulted("auth.ssh_user: ubuntu");
            "ubuntu".to_owned()
        });
        let start = take_texts(old, start::KEY).unwrap_or_else(|| {
            notes.defaulted(format!("{}: {}", start::KEY, start::DEFAULT));
            vec![start::DEFAULT.to_owned()]
        });
        let default = provider.python_folder.map(|folder| {
            let export = format!("export PATH=\"{folder}:$PATH\"");
            format!("[ ! -d \"{folder}\" ] || {}", add_to_profile(&export))
        });
        Self {
            user: (provider.user)(user, notes),
            initialization: take_texts(old, "initialization_commands").unwrap_or_default(),
            common: take_texts(old, "setup_commands"),
            default,
            for_workers: take_texts(old, "worker_setup_commands").unwrap_or_default(),
            start,
            docker: Docker::take(old, &Docker::default()),
        }
    }

    /// Returns the pool's keys for the type with this name, and what `ray start` had it offer.
    pub(super) fn translate(
        &self,
        node_type: &mut Value,
        name: &str,
        variables: &mut Variables<'_>,
    ) -> (Value, Offer) {
        let docker = Docker::take(node_type, &self.docker);
        let home =
            if self.user == "root" { "/root".to_owned() } else { format!("/home/{}", self.user) };
        let mut container = docker.translate(&home, variables);
        // A type's own list replaces the file's, even if it is empty.
        let initialization = take_texts(node_type, "initialization_commands");
        let initialization = initialization.as_ref().unwrap_or(&self.initialization);
        let mut on_host = converted(initialization, "initialization_commands", variables);
        let mut setup = self.setup_commands(node_type, name, variables);
        let Start { flags, offer, setup_commands } = Start::read(&self.start, variables);
        setup.extend(setup_commands);

        if let Some(container) = &mut container {
            // Ray ran these on the host too, knowing them by their first letters.
            let is_for_host =
                |it: &String| it.trim_start_matches(GO_ON).starts_with(docker.engine());
            let (for_host, inside): (Vec<_>, Vec<_>) = setup.into_iter().partition(is_for_host);
            if !for_host.is_empty() {
                variables.notes.warn(
                    "Setup commands that call Docker still run on the host, but now before the \
                     container starts. One that needs the container, as `docker exec` does, would fail \
                     every boot: move what it runs to `container.setup_commands`.",
                );
            }
            on_host.extend(for_host);
            container["setup_commands"] = inside.into();
            // Root pulls the image, and would not find the user's login.
            if on_host.iter().any(|command| signs_user_in(command)) {
                variables.set("DOCKER_CONFIG", &format!("{home}/.docker"), "docker");
            }
        } else {
            on_host.extend(setup);
        }
        let keys = json!({
            "run_as": self.user,
            "setup_commands": on_host,
            "container": container,
            "worker_flags": flags,
        });
        (keys, offer)
    }

    fn setup_commands(
        &self,
        node_type: &mut Value,
        name: &str,
        variables: &mut Variables<'_>,
    ) -> Vec<String> {
        const KEY: &str = "worker_setup_commands";
        // Ray joins the file's two lists first, so a type's own list replaces them both.
        if let Some(own) = take_texts(node_type, KEY) {
            if self.common.as_ref().is_some_and(|it| !it.is_empty()) {
                variables.notes.warn(format!(
                    "`{name}` has its own `{KEY}`, so, as in Ray, it doesn't run `setup_commands`."
                ));
            }
            return converted(&own, KEY, variables);
        }
        let mut commands = if let Some(common) = &self.common {
            converted(common, "setup_commands", variables)
        } else {
            variables.notes.warn(
                "Ray's default `setup_commands` install its nightly build. A node without Ray now \
                 installs the head's version, apart from the image's Python packages.",
            );
            if self.default.is_some() {
                variables.notes.defaulted("setup_commands: the image's conda goes on the PATH");
            }
            self.default.iter().cloned().collect()
        };
        commands.extend(converted(&self.for_workers, KEY, variables));
        commands
    }
}

/// Whether a command signs the user, and not root, in to a registry of images.
fn signs_user_in(command: &str) -> bool {
    let logins = ["docker login", "configure-docker", "acr login"];
    logins.iter().any(|it| command.contains(it)) && !command.contains("sudo docker login")
}

fn converted(commands: &[String], origin: &str, variables: &mut Variables<'_>) -> Vec<String> {
    let commands = commands.iter().filter(|it| !it.trim().is_empty());
    commands.map(|command| convert(command, origin, variables)).collect()
}

/// Returns a setup command that does what this one did in Ray, and holds no secret.
pub(super) fn convert(command: &str, origin: &str, variables: &mut Variables<'_>) -> String {
    let command = command.trim();
    let has_steps = command.replace("||", "").contains([';', '|', '\n']);
    // A file that is sourced has steps of its own.
    let may_differ =
        has_steps || Script::parse(command).commands.iter().any(Command::sets_variables);
    format!("{}{}", if may_differ { GO_ON } else { "" }, variables.hide_in_script(command, origin))
}

/// Returns a setup command that has every later shell, the worker's included, run this line.
pub(super) fn add_to_profile(line: &str) -> String {
    // `shlex` is always right, but breaks a line that has `$` into pieces that are hard to read.
    let word = if line.contains('\'') { quoted(line) } else { format!("'{line}'") };
    format!("echo {word} >> ~/.bashrc")
}
