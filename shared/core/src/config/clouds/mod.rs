//! The list of clouds. This is the one file in this crate, beside the pool's own field, that names
//! them all.
//!
//! Each cloud's folder has its block of a pool, that block's checks, and `cloud.sh`, which is its
//! part of the boot script. The code that calls a cloud's API is in a crate of its own.

mod aws;
mod azure;
mod block;
mod gcp;
mod type_patterns;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use self::block::Cloud;
use self::block::CloudBlock;
pub use self::{
    aws::{Aws, Efa, RootVolume},
    azure::{Azure, AzureAccess},
    gcp::{Gcp, GcpAccess},
    type_patterns::Matches,
};
use super::checker::Checker;
use crate::units::{Duration, InstanceType, Subnet, Zone};

/// Every cloud, in the order that messages list them.
pub(super) const CLOUDS: [&Cloud; 3] = [&aws::CLOUD, &gcp::CLOUD, &azure::CLOUD];

/// A pool's one cloud block, which says what machines the pool launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Machines {
    Aws(Arc<Aws>),
    Gcp(Arc<Gcp>),
    Azure(Arc<Azure>),
}

/// The part of a cloud whose machines one listing covers. Several pools may share a site.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "cloud", rename_all = "lowercase")]
pub enum Site {
    /// The stack's own account and region.
    #[default]
    Aws,
    /// One project, in all its zones.
    Gcp { project: String },
    /// One resource group. Azure ignores letter case in these names, so they are in lower case.
    Azure { subscription_id: String, resource_group: String },
}

/// The `clouds` block: how the functions sign in to the clouds other than AWS. It holds no keys,
/// since those clouds are set up to trust the functions' AWS roles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// How to sign in to GCP. It is needed if any pool has a `gcp` block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gcp: Option<GcpAccess>,
    /// How to sign in to Azure. It is needed if any pool has an `azure` block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub azure: Option<AzureAccess>,
}

impl Machines {
    /// The block, behind the trait that every cloud implements.
    pub(super) fn block(&self) -> &dyn CloudBlock {
        match self {
            Self::Aws(aws) => &**aws,
            Self::Gcp(gcp) => &**gcp,
            Self::Azure(azure) => &**azure,
        }
    }

    /// The part of the boot script that finds out a machine's zone and capacity type.
    pub(crate) fn locate_script(&self) -> &'static str {
        self.block().cloud().locate_script
    }

    /// A shell command that prints the device of each of a machine's local disks.
    pub(crate) fn local_disks(&self) -> &'static str {
        self.block().cloud().local_disks
    }

    /// Where these machines are launched and listed.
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

    /// The same block with only the settings that can't change without a new machine. A pool's
    /// revision is a hash of this.
    pub(crate) fn fixed_at_launch(&self) -> Self {
        match self {
            Self::Aws(aws) => Self::Aws(aws.fixed_at_launch().into()),
            Self::Gcp(gcp) => Self::Gcp(gcp.fixed_at_launch().into()),
            Self::Azure(azure) => Self::Azure(azure.fixed_at_launch().into()),
        }
    }

    /// The same block with what its aliases were last found to stand for. Only AWS has aliases that
    /// we resolve: an image kept in SSM, and a launch template's default version.
    pub(crate) fn resolved(self, image: &str, launch_template: Option<&str>) -> Self {
        match self {
            Self::Aws(aws) => Self::Aws(aws.resolved(image, launch_template).into()),
            other => other,
        }
    }

    /// The instance types that the pool lists, some of which may be patterns.
    pub fn instance_types(&self) -> &[InstanceType] {
        self.block().instance_types()
    }

    /// The subnets that the pool may launch into.
    pub fn subnets(&self) -> &[Subnet] {
        self.block().subnets()
    }

    /// The image that the pool's machines boot, as the cluster file gives it.
    pub fn image(&self) -> &str {
        self.block().image()
    }

    /// The size of the root disk, unless it is left to the image.
    pub(crate) fn disk_gib(&self) -> Option<u16> {
        self.block().disk_gib()
    }

    /// Whether the pool may have a machine in this zone.
    pub(crate) fn has_zone(&self, zone: &Zone) -> bool {
        self.block().has_zone(zone)
    }

    /// The most machines that one launch may ask for.
    pub(crate) fn most_per_launch(&self) -> u32 {
        self.block().cloud().most_per_launch
    }

    /// The cloud's part of the boot script.
    pub(crate) fn boot_script(&self) -> &'static str {
        self.block().cloud().boot_script
    }
}

impl Site {
    /// Whether the cloud tells us when a machine changes. The other sites are polled.
    pub fn sends_events(&self) -> bool {
        *self == Self::Aws
    }

    /// Whether it is the site that an item means if it names none.
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// How long a spot machine has, from the warning that it is being taken back.
    pub fn spot_warning(&self) -> Duration {
        Duration::seconds(if matches!(self, Self::Azure { .. }) { 30 } else { 120 })
    }

    /// Whether a machine is still billed while it is being stopped or deleted.
    pub(crate) fn bills_until_gone(&self) -> bool {
        *self != Self::Aws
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

    /// Has each cloud check its own part of the `clouds` block, if that is given.
    pub(super) fn check(&self, block: &mut Checker<'_>) {
        if let Some(gcp) = &self.gcp {
            gcp.check(&mut block.under(&[gcp::CLOUD.key]));
        }
        if let Some(azure) = &self.azure {
            azure.check(&mut block.under(&[azure::CLOUD.key]));
        }
    }

    /// Returns what to add to the cluster file, if these settings give no way into a site.
    pub fn lack_for(&self, site: &Site) -> Option<&'static str> {
        match site {
            Site::Aws => None,
            Site::Gcp { .. } => self.gcp.is_none().then_some(GcpAccess::EXAMPLE),
            Site::Azure { .. } => self.azure.is_none().then_some(AzureAccess::EXAMPLE),
        }
    }
}
