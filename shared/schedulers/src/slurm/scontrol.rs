//! Calls to `scontrol`, Slurm's administration command, that read its nodes and settings or change
//! a batch of nodes.

use std::sync::Arc;

use headcount_core::ports::Unknown;

use super::{
    Slurm,
    conf::Conf,
    nodes::{self, SlurmNode},
    policy::Policy,
};
use crate::support::lock;

/// The most names in one command. They form a single argument, whose length the kernel limits.
pub(super) const MAX_NAMES: usize = 2000;

impl Slurm {
    /// Lists Slurm's nodes. `flag` is `--details` to include the generic resources in use, or
    /// `--future` to include placeholders, which are otherwise hidden.
    pub(super) async fn list_nodes(&self, flag: &str) -> Result<Vec<SlurmNode>, Unknown> {
        nodes::parse(&self.shell.run(&["scontrol", "--all", flag, "show", "nodes"]).await?)
    }

    /// The settings that bear on jobs. They are cached, and `ask_again` refreshes them.
    pub(super) async fn policy(&self, ask_again: bool) -> Result<Arc<Policy>, Unknown> {
        let known = || lock(&self.policy);
        if let Some(policy) = known().clone().filter(|_| !ask_again) {
            return Ok(policy);
        }
        let [conf, partitions] = self.settings().await?;
        let policy = Policy::new(&Conf::of_cluster(&conf), &Conf::of_partitions(&partitions));
        Ok(known().insert(Arc::new(policy)).clone())
    }

    /// What Slurm prints of its own settings, and of its partitions'.
    pub(super) async fn settings(&self) -> Result<[String; 2], Unknown> {
        let conf = self.shell.run(&["scontrol", "show", "config"]).await?;
        Ok([conf, self.show("partitions").await?])
    }

    /// Lists things of one kind, such as `licenses`, with a line for each.
    pub(super) async fn show(&self, kind: &str) -> Result<String, Unknown> {
        self.shell.run(&["scontrol", "--all", "-o", "show", kind]).await
    }

    /// Runs `scontrol VERB nodename=… SETTINGS…`, or nothing if there are no names.
    ///
    /// Slurm acts on each name that it can, even when it fails for others. So every chunk of names
    /// is sent, and an error does not mean that nothing changed.
    pub(super) async fn scontrol(
        &self,
        verb: &str,
        names: &[&str],
        settings: &[&str],
    ) -> Result<(), Unknown> {
        let mut result = Ok(());
        for names in names.chunks(MAX_NAMES) {
            let names = format!("nodename={}", names.join(","));
            let done = self.shell.run(&[&["scontrol", verb, &names], settings].concat()).await;
            result = result.and(done.map(drop));
        }
        result
    }
}
