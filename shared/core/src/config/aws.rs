use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::{InstanceType, Subnet};

/// A pool's `aws` block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Aws {
    pub instance_types: Vec<InstanceType>,
    pub subnets: Vec<Subnet>,
    /// An AMI id, or `resolve:ssm:PARAMETER`.
    pub image: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// A name or an ARN. Without it, nodes get the stack's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_profile: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_volume: Option<RootVolume>,
    /// Without it, the subnet decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_ip: Option<bool>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub efa: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads_per_core: Option<u8>,
    /// The id or name of the user's launch template, whose default version is the base of ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RootVolume {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_gib: Option<u16>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms_key: Option<String>,
}

impl Aws {
    pub(super) fn fixed_at_launch(&self) -> Self {
        Self { instance_types: vec![], subnets: vec![], tags: BTreeMap::new(), ..self.clone() }
    }
}
