//! A pool's `container` block, and its checks. `container.sh` runs the container.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{checker::Checker, schedulers::block::check_arguments};

/// A container that Ray's worker runs in, with Docker or else Podman.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Container {
    /// The image, such as `rayproject/ray:2.61.0-py311`. It must have bash.
    pub image: String,
    /// More arguments for `docker run`. Each item is one argument, and no shell reads it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub run_options: Vec<String>,
    /// Shell commands that run once in the new container, in a login shell, before Ray starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_commands: Vec<String>,
}

impl Container {
    pub(super) fn check(&self, block: &mut Checker<'_>) {
        let is_image = self.image.starts_with(|c: char| c.is_ascii_alphanumeric())
            && self.image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
        let fix = "write one such as rayproject/ray:2.61.0, and put any options in `run_options`";
        block.require(is_image, &["image"], "this is not the name of a container image", fix);

        check_arguments("run_options", &self.run_options, block);
        for (index, option) in self.run_options.iter().enumerate() {
            let is_name = option.split('=').next() == Some("--name");
            let cause = "the container's name is always `headcount`";
            block.require(!is_name, &["run_options", &index.to_string()], cause, "remove it");
        }
    }
}
