use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{InstanceType, Subnet, Zone};

/// A pool's `gcp` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gcp {
    /// The id of the project that machines are made in.
    pub project: String,
    /// Such as `us-central1-a`.
    pub zones: Vec<Zone>,
    /// Such as `e2-standard-4`.
    pub instance_types: Vec<InstanceType>,
    /// The path of an image or an image family.
    pub image: String,
    /// Names in the project, or paths such as `projects/HOST/regions/REGION/subnetworks/NAME`.
    pub subnets: Vec<Subnet>,
    /// The email of the account that nodes run as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    /// For firewall rules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network_tags: Vec<String>,
    /// GPUs to attach to an N1 machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    accelerator: Option<Accelerator>,
    /// Without it, the image's own size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_size_gib: Option<u16>,
    /// Whether nodes get an external address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub public_ip: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Accelerator {
    /// Such as `nvidia-tesla-t4`.
    #[serde(rename = "type", default)]
    pub kind: String,
    /// Zero means none.
    #[serde(default = "one")]
    pub count: u8,
}

fn one() -> u8 {
    1
}

impl Gcp {
    pub fn accelerator(&self) -> Option<&Accelerator> {
        self.accelerator.as_ref().filter(|accelerator| accelerator.count > 0)
    }

    /// The subnets that serve a zone: those in its region, and those named without one.
    pub fn subnets_in(&self, zone: &Zone) -> impl Iterator<Item = &Subnet> {
        let in_region = format!("regions/{}/", Self::region_of(zone));
        self.subnets
            .iter()
            .filter(move |it| !it.as_str().contains('/') || it.as_str().contains(&in_region))
    }

    pub fn region_of(zone: &Zone) -> &str {
        zone.as_str().rsplit_once('-').map_or("", |(region, _)| region)
    }

    pub(super) fn fixed_at_launch(&self) -> Self {
        let accelerator = self.accelerator().cloned();
        Self { zones: vec![], instance_types: vec![], accelerator, ..self.clone() }
    }
}

/// How the functions get into GCP: workload identity federation, from their AWS roles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GcpAccess {
    /// `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER`.
    pub provider: String,
}
