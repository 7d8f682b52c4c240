//! Translates Ray's `docker` section into a pool's `container`.

use serde_json::{Value, json};

use super::super::{
    shell::{Script, Word},
    values::{MISSING, take, take_flag, take_text, take_texts},
    variables::Variables,
};

const ORIGIN: &str = "docker's run options";

/// The section, as it is for one node type or for all.
#[derive(Default)]
pub(super) struct Docker {
    image: Option<String>,
    worker_image: Option<String>,
    options: Vec<String>,
    worker_options: Vec<String>,
    uses_podman: bool,
}

impl Docker {
    /// Takes the section out of the file or a node type. A key that it lacks comes from `base`.
    pub(super) fn take(old: &mut Value, base: &Self) -> Self {
        // A new machine always pulls the image, and the container's name is fixed.
        take(old, "docker.pull_before_run");
        take(old, "docker.container_name");
        Self {
            image: take_text(old, "docker.image").or_else(|| base.image.clone()),
            worker_image: take_text(old, "docker.worker_image")
                .or_else(|| base.worker_image.clone()),
            options: take_texts(old, "docker.run_options").unwrap_or_else(|| base.options.clone()),
            worker_options: take_texts(old, "docker.worker_run_options")
                .unwrap_or_else(|| base.worker_options.clone()),
            uses_podman: take_flag(old, "docker.use_podman").unwrap_or(base.uses_podman),
        }
    }

    /// The program that Ray ran the container with.
    pub(super) fn engine(&self) -> &'static str {
        if self.uses_podman { "podman" } else { "docker" }
    }

    /// Returns the `container` block, if there is an image. `home` is the user's home folder.
    pub(super) fn translate(&self, home: &str, variables: &mut Variables<'_>) -> Option<Value> {
        let image = self.worker_image.as_ref().or(self.image.as_ref())?;
        if self.uses_podman {
            variables
                .notes
                .warn("Root now runs the container, with Podman only if there is no Docker.");
        }
        // Ray joined the options with spaces, and had a shell split them.
        let line = [&self.options[..], &self.worker_options].concat().join(" ");
        let words = Script::parse(&line).commands.into_iter().flat_map(|it| it.words);
        let mut words = words.map(|word| argument(word, home));
        let mut options = vec![];
        while let Some(word) = words.next() {
            let (flag, value) = match word.as_deref().and_then(|it| it.split_once('=')) {
                Some((flag @ ("--env" | "--name"), value)) => (flag, Some(Some(value.to_owned()))),
                _ => (word.as_deref().unwrap_or_default(), None),
            };
            match flag {
                // The container has our name, and is used again after a stop.
                "--rm" => {}
                "--name" => drop(value.or_else(|| words.next())),
                "-e" | "--env" => {
                    let setting = value.or_else(|| words.next()).flatten();
                    let setting = setting.map(|it| without_secret(it, variables));
                    options.push(checked(setting.map(|it| format!("--env={it}")), variables));
                }
                _ => options.push(checked(word, variables)),
            }
        }
        Some(json!({"image": image, "run_options": options}))
    }
}

/// A word's value, if it needs no shell for anything but the home folder.
fn argument(word: Word<'_>, home: &str) -> Option<String> {
    word.literal().or_else(|| {
        let text = word.text.replace("${HOME}", home).replace("$HOME/", &format!("{home}/"));
        let text = text.strip_prefix("~/").map_or(text.clone(), |path| format!("{home}/{path}"));
        Script::parse(&text).commands.first()?.words.first()?.literal()
    })
}

/// Turns `NAME=secret` into `NAME`, which has Docker pass on the node's own variable.
fn without_secret(setting: String, variables: &mut Variables<'_>) -> String {
    match setting.split_once('=') {
        Some((name, value)) if variables.is_secret(name, value) => {
            variables.set(name, value, ORIGIN);
            name.to_owned()
        }
        _ => setting,
    }
}

/// Returns the option, or the placeholder if it can't be written down.
fn checked(option: Option<String>, variables: &mut Variables<'_>) -> String {
    let cause = match option {
        Some(option) if !variables.is_secret("", &option) => return option,
        Some(_) => "held a secret",
        None => "needed a shell",
    };
    variables.notes.warn(format!(
        "One of {ORIGIN} {cause}, so `container.run_options` has a gap. No shell reads that list, \
         but the container gets all of the pool's `env` and `secrets`."
    ));
    MISSING.to_owned()
}
