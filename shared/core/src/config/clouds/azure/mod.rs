//! Azure in the cluster file: a pool's `azure` block, `clouds.azure`, and their checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::block::{Cloud, CloudBlock, SecretStore};
use crate::{
    config::{
        checker::{Checker, USE_A_WORD, is_word},
        mistake::Mistake,
    },
    units::{InstanceType, Subnet},
};

/// What is true of every pool on Azure.
pub(super) const CLOUD: Cloud = Cloud {
    key: "azure",
    name: "Azure",
    boot_script: include_str!("cloud.sh"),
    locate_script: include_str!("locate.sh"),
    secret_stores: &[SecretStore { prefix: "keyvault", form: "VAULT/NAME", needs_slash: true }],
    // Azure takes a call for each machine, and one invocation must have time for them all.
    most_per_launch: 100,
};

/// A pool's `azure` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Azure {
    /// The id of the subscription that machines are made in.
    pub subscription_id: String,
    /// The resource group that machines are made in, which must already exist.
    pub resource_group: String,
    /// The region to launch into, such as `westeurope`.
    pub location: String,
    /// The VM sizes to choose from, such as `Standard_D4s_v5`. There can be at most 60.
    pub instance_types: Vec<InstanceType>,
    /// The image to boot, as a resource id or as `PUBLISHER:OFFER:SKU:VERSION`.
    pub image: String,
    /// The resource ids of the subnets to launch into.
    pub subnets: Vec<Subnet>,
    /// The resource id of a user-assigned identity, with which nodes fetch their secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// The SSH public key of the user `azureuser`. Azure makes no Linux machine without one.
    pub ssh_public_key: String,
    /// The boot disk's size in GiB. Without it, the disk is the size of the image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_size_gib: Option<u16>,
}

impl Azure {
    /// The block as a pool's revision covers it. Types are left out, so that adding one retires no
    /// node.
    pub(super) fn fixed_at_launch(&self) -> Self {
        Self { instance_types: vec![], ..self.clone() }
    }
}

impl CloudBlock for Azure {
    fn cloud(&self) -> &'static Cloud {
        &CLOUD
    }

    fn instance_types(&self) -> &[InstanceType] {
        &self.instance_types
    }

    fn subnets(&self) -> &[Subnet] {
        &self.subnets
    }

    fn disk_gib(&self) -> Option<u16> {
        self.disk_size_gib
    }

    fn image(&self) -> &str {
        &self.image
    }

    fn check(&self, block: &mut Checker<'_>) {
        let (cause, fix) = ("this is not a subscription's id", "copy it from `az account show`");
        block.require(is_uuid(&self.subscription_id), &["subscription_id"], cause, fix);
        let cause = "this is not a group's name";
        block.require(is_word(&self.resource_group), &["resource_group"], cause, USE_A_WORD);
        let (cause, fix) = ("this is not a location", "write one such as westeurope");
        block.require(is_word(&self.location), &["location"], cause, fix);
        let advice = ("a VM size", "write one such as Standard_D4s_v5");
        block.each("instance_types", &self.instance_types, is_word, advice);

        let fix = "write its whole resource id, from /subscriptions/ on";
        block.each("subnets", &self.subnets, is_resource_id, ("a subnet's id", fix));
        let is_identity = self.identity.as_deref().is_none_or(is_resource_id);
        block.require(is_identity, &["identity"], "this is not an identity's id", fix);

        let is_image = is_resource_id(&self.image) || self.image.split(':').count() == 4;
        let fix = "write a resource id, or PUBLISHER:OFFER:SKU:VERSION";
        block.require(is_image, &["image"], "this is not an image", fix);

        if !self.ssh_public_key.starts_with("ssh-") {
            let cause = "`ssh_public_key` is not a public key";
            let mistake = Mistake::new(cause, "paste the one line of a .pub file");
            // It may be the private key.
            block.report(&["ssh_public_key"], mistake.hiding_the_line());
        }
    }
}

/// The `clouds.azure` block. The functions sign in as an Entra application, whose federated
/// credential trusts their AWS roles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AzureAccess {
    /// The id of your Entra tenant.
    pub tenant_id: String,
    /// The id of the application that the functions sign in as.
    pub client_id: String,
}

impl AzureAccess {
    /// What a message tells the user to add, when this block is missing.
    pub(super) const EXAMPLE: &str = "clouds: {azure: {tenant_id: …, client_id: …}}";

    /// Checks the form of the block's keys. Only the cloud can say whether they work.
    pub(super) fn check(&self, block: &mut Checker<'_>) {
        for (key, id) in [("tenant_id", &self.tenant_id), ("client_id", &self.client_id)] {
            let cause = format!("`{key}` is not a UUID");
            block.require(is_uuid(id), &[key], &cause, "copy it from Entra");
        }
    }
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

fn is_resource_id(text: &str) -> bool {
    text.starts_with("/subscriptions/")
}
