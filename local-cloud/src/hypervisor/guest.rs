//! Describes a running instance of any of the three clouds, as the hypervisor needs to know it.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use headcount_core::{config::CapacityType, model::State, units::NodeId};
use headcount_replay::catalogue::MachineType;
use headcount_sim::region::Instance;

use crate::{Image, ec2, rest};

/// The tag that gives an EC2 instance another IAM role than the nodes'. Its value is the role's
/// name in its template.
pub(crate) const ROLE_TAG: &str = "role";

/// What a machine is made from.
#[derive(Clone)]
pub(super) struct Guest {
    /// What headcount knows it by: its instance id on EC2, and otherwise its name.
    pub(super) id: NodeId,
    /// The cloud, or `None` for EC2.
    pub(super) vendor: Option<rest::Vendor>,
    pub(super) hostname: String,
    pub(super) address: Ipv4Addr,
    pub(super) machine: &'static MachineType,
    pub(super) capacity_type: CapacityType,
    pub(super) zone: &'static str,
    /// The image, if it is one that really boots.
    pub(super) image: Option<Image>,
    pub(super) role: String,
    /// The user data as a script.
    pub(super) script: Arc<str>,
    /// The user data as it was sent, which may be gzip.
    pub(super) user_data: Arc<[u8]>,
}

impl Guest {
    /// The EC2 instance with this id, if there is one.
    pub(super) fn on_ec2(state: &ec2::State, id: &NodeId) -> Option<Self> {
        let user_data = state.user_data_as_sent(id)?;
        Some(Self { user_data, ..Self::of(state.region.instances.get(id)?) })
    }

    /// Every VM that is running on GCP or Azure.
    pub(super) fn running_on(endpoint: &rest::Endpoint) -> BTreeMap<NodeId, Self> {
        let state = endpoint.state();
        let guests = state.vms.iter().filter_map(|(name, vm)| {
            let instance = state.instance(name).filter(|it| it.state() == State::Running)?;
            let script = match endpoint.vendor {
                rest::Vendor::Gcp => vm.body["metadata"]["items"][0]["value"].as_str()?.into(),
                rest::Vendor::Azure => {
                    let data = vm.body["properties"]["osProfile"]["customData"].as_str()?;
                    String::from_utf8(BASE64_STANDARD.decode(data).ok()?).ok()?.into()
                }
            };
            let (id, hostname) = (NodeId::from(name.as_str()), name.clone());
            let vendor = Some(endpoint.vendor);
            Some((id.clone(), Self { id, vendor, hostname, script, ..Self::of(instance) }))
        });
        guests.collect()
    }

    fn of(instance: &Instance) -> Self {
        Self {
            id: instance.id.clone(),
            vendor: None,
            hostname: instance.hostname(),
            address: instance.address,
            machine: instance.machine,
            capacity_type: instance.capacity_type,
            zone: instance.subnet.zone,
            image: Image::with_id(&instance.image),
            role: instance.tag(ROLE_TAG).unwrap_or("NodeRole").to_owned(),
            script: instance.user_data.clone(),
            user_data: Arc::default(),
        }
    }
}
