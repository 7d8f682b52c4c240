use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{InstanceType, Subnet};

/// A pool's `azure` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Azure {
    /// The subscription's id.
    pub subscription_id: String,
    /// Where machines are made. It must exist.
    pub resource_group: String,
    /// Such as `westeurope`.
    pub location: String,
    /// Such as `Standard_D4s_v5`.
    pub instance_types: Vec<InstanceType>,
    /// A resource id, or `PUBLISHER:OFFER:SKU:VERSION`.
    pub image: String,
    /// Resource ids.
    pub subnets: Vec<Subnet>,
    /// The resource id of a user-assigned identity, with which nodes fetch their secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// For the user `azureuser`. Azure makes no Linux machine without one.
    pub ssh_public_key: String,
    /// Without it, the image's own size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_size_gib: Option<u16>,
}

impl Azure {
    pub(super) fn fixed_at_launch(&self) -> Self {
        Self { instance_types: vec![], ..self.clone() }
    }
}

/// How the functions get into Azure: an application with a federated credential for their roles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AzureAccess {
    /// The Entra tenant's id.
    pub tenant_id: String,
    /// The application's id.
    pub client_id: String,
}
