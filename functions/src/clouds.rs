//! A client for each site, made when it is first needed.

use std::sync::{Arc, Mutex, PoisonError};

use aws_config::SdkConfig;
use headcount_azure::Azure;
use headcount_core::{
    config::{Access, Site},
    ports::{Cloud, Clouds, Unknown},
    units::ClusterName,
};
use headcount_ec2::Ec2;
use headcount_gce::Gce;

type Connection = (Site, Access, Arc<dyn Cloud>);

pub(crate) struct RealClouds {
    aws: SdkConfig,
    cluster: ClusterName,
    node_profile: String,
    connections: Mutex<Vec<Connection>>,
}

impl RealClouds {
    pub(crate) fn new(aws: SdkConfig, cluster: ClusterName, node_profile: String) -> Self {
        Self { aws, cluster, node_profile, connections: Mutex::default() }
    }

    fn connect(&self, site: &Site, access: &Access) -> Result<Arc<dyn Cloud>, Unknown> {
        let (cluster, endpoint) = (self.cluster.clone(), |name| std::env::var(name).ok());
        Ok(match (site, &access.gcp, &access.azure) {
            (Site::Aws, ..) => Arc::new(Ec2::new(&self.aws, cluster, self.node_profile.clone())),
            (Site::Gcp { project }, Some(access), _) => Arc::new(Gce::new(
                cluster,
                project,
                access,
                endpoint("HEADCOUNT_ENDPOINT_GCP").as_deref(),
            )?),
            (Site::Azure { subscription_id, resource_group }, _, Some(access)) => {
                let endpoint = endpoint("HEADCOUNT_ENDPOINT_AZURE");
                Arc::new(Azure::new(
                    &self.aws,
                    cluster,
                    [subscription_id, resource_group],
                    access,
                    endpoint.as_deref(),
                )?)
            }
            _ => return Err(Unknown(format!("the cluster file has no `clouds` entry for {site}"))),
        })
    }
}

impl Clouds for RealClouds {
    fn at(&self, site: &Site, access: &Access) -> Result<Arc<dyn Cloud>, Unknown> {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        connections.retain(|(known, old, _)| known != site || old == access);
        if let Some((.., cloud)) = connections.iter().find(|(known, ..)| known == site) {
            return Ok(cloud.clone());
        }
        let cloud = self.connect(site, access)?;
        connections.push((site.clone(), access.clone(), cloud.clone()));
        Ok(cloud)
    }
}
