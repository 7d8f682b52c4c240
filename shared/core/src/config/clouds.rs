//! What the three clouds' blocks have in common.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Aws, Azure, AzureAccess, Gcp, GcpAccess};
use crate::units::{InstanceType, Subnet};

/// A pool's one cloud block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Machines {
    Aws(Arc<Aws>),
    Gcp(Arc<Gcp>),
    Azure(Arc<Azure>),
}

/// Where machines are listed together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "cloud", rename_all = "lowercase")]
pub enum Site {
    /// The stack's own account and region.
    #[default]
    Aws,
    Gcp {
        project: String,
    },
    Azure {
        subscription_id: String,
        resource_group: String,
    },
}

/// Keyless credentials for the clouds beside AWS.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// Needed by pools with a `gcp` block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gcp: Option<GcpAccess>,
    /// Needed by pools with an `azure` block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub azure: Option<AzureAccess>,
}

impl Machines {
    pub(super) const KEYS: [&str; 3] = ["aws", "gcp", "azure"];

    pub fn site(&self) -> Site {
        match self {
            Self::Aws(_) => Site::Aws,
            Self::Gcp(gcp) => Site::Gcp { project: gcp.project.clone() },
            Self::Azure(azure) => Site::Azure {
                subscription_id: azure.subscription_id.to_lowercase(),
                resource_group: azure.resource_group.to_lowercase(),
            },
        }
    }

    pub fn instance_types(&self) -> &[InstanceType] {
        match self {
            Self::Aws(aws) => &aws.instance_types,
            Self::Gcp(gcp) => &gcp.instance_types,
            Self::Azure(azure) => &azure.instance_types,
        }
    }

    pub fn subnets(&self) -> &[Subnet] {
        match self {
            Self::Aws(aws) => &aws.subnets,
            Self::Gcp(gcp) => &gcp.subnets,
            Self::Azure(azure) => &azure.subnets,
        }
    }

    pub fn image(&self) -> &str {
        match self {
            Self::Aws(aws) => &aws.image,
            Self::Gcp(gcp) => &gcp.image,
            Self::Azure(azure) => &azure.image,
        }
    }

    /// The settings that can't change without a new machine.
    pub(crate) fn fixed_at_launch(&self) -> Self {
        match self {
            Self::Aws(aws) => Self::Aws(aws.fixed_at_launch().into()),
            Self::Gcp(gcp) => Self::Gcp(gcp.fixed_at_launch().into()),
            Self::Azure(azure) => Self::Azure(azure.fixed_at_launch().into()),
        }
    }

    /// EC2 takes this many in an all-or-nothing request, and Azure takes a call for each.
    pub(crate) fn most_per_launch(&self) -> u32 {
        if let Self::Azure(_) = self { 100 } else { 1000 }
    }
}

impl Site {
    /// Whether it tells us of changes. The others are polled.
    pub fn sends_events(&self) -> bool {
        *self == Self::Aws
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aws => f.write_str("AWS"),
            Self::Gcp { project } => write!(f, "GCP project {project}"),
            Self::Azure { resource_group, .. } => {
                write!(f, "Azure resource group {resource_group}")
            }
        }
    }
}

impl Access {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What to add to the cluster file, if a site can't be reached with these.
    pub fn lack_for(&self, site: &Site) -> Option<&'static str> {
        match site {
            Site::Gcp { .. } if self.gcp.is_none() => Some("clouds: {gcp: {provider: …}}"),
            Site::Azure { .. } if self.azure.is_none() => {
                Some("clouds: {azure: {tenant_id: …, client_id: …}}")
            }
            _ => None,
        }
    }
}
