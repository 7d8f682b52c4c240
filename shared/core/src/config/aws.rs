use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{InstanceType, Subnet};

/// A pool's `aws` block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Aws {
    /// Up to 60.
    pub instance_types: Vec<InstanceType>,
    /// Their ids.
    pub subnets: Vec<Subnet>,
    /// An AMI id, or `resolve:ssm:PARAMETER`.
    pub image: String,
    /// Their ids. Without them, the VPC's default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// A name or an ARN. Without it, nodes get the stack's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_profile: Option<String>,
    /// An EC2 key pair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_name: Option<String>,
    /// Without it, the image's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_volume: Option<RootVolume>,
    /// Without it, the subnet decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_ip: Option<bool>,
    /// For instances and their volumes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    /// The name of one that you have made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group: Option<String>,
    /// Whether the first network card is an Elastic Fabric Adapter.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub efa: bool,
    /// With 1, a node has one CPU for each core.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads_per_core: Option<u8>,
    /// The id or name of the user's launch template, whose default version is the base of ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RootVolume {
    /// No less than the image's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_gib: Option<u16>,
    /// Such as `gp3`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Without it, the account's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    /// It must be in the stack's `KmsKeyArns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms_key: Option<String>,
}

impl Aws {
    pub(super) fn fixed_at_launch(&self) -> Self {
        Self { instance_types: vec![], subnets: vec![], tags: BTreeMap::new(), ..self.clone() }
    }
}
