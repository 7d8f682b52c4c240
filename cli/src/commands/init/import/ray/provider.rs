//! What differs between Ray's providers. Each cloud's own module fills it in.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{
    super::{notes::Notes, values::take_text},
    aws, azure, gcp,
};

/// What Ray's `provider` section becomes, and Ray's defaults for that provider.
pub(super) struct Provider {
    /// The key of the cloud's block in a pool.
    pub(super) key: &'static str,
    /// The settings in that block that all pools share.
    pub(super) pool_defaults: Value,
    /// The cloud's entry under `clouds`, which says how the functions sign in. AWS needs none.
    pub(super) access: Value,
    /// What the references start with, in the cloud's own secret store.
    pub(super) secrets_folder: String,
    /// Turns the `node_config` of the type with this name into the cloud's block and
    /// `capacity_type`. Ray hands that section to the cloud, so each cloud has its own form.
    pub(super) machines: fn(&mut Value, &str, &mut Notes) -> Value,
    /// The user who takes the place of this `ssh_user`.
    pub(super) user: fn(String, &mut Notes) -> String,

    /// The default of `cache_stopped_nodes`.
    pub(super) stops_idle_nodes: bool,
    /// The default of `head_node_type`.
    pub(super) head_type: &'static str,
    /// The default of `available_node_types`, less the head's.
    pub(super) default_types: Value,
    /// The folder that the default `setup_commands` put on the path, if the image has it.
    pub(super) python_folder: Option<&'static str>,
}

impl Provider {
    pub(super) fn take(old: &mut Value, cluster: &str, notes: &mut Notes) -> Result<Self> {
        Ok(match take_text(old, "provider.type").unwrap_or_default().to_lowercase().as_str() {
            "aws" => aws::provider(old, cluster, notes),
            "gcp" => gcp::provider(old),
            "azure" => azure::provider(old, notes),
            _ => bail!("its `provider.type` is not aws, gcp or azure"),
        })
    }
}
