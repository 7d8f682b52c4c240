//! The [`Cloud`] on Amazon EC2.

mod base;
mod batch;
mod check;
mod describe;
mod error;
mod fleet;
mod prices;
mod stock;
mod template;

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ec2::types::{Filter, ResourceType, Tag};
use base64::prelude::{BASE64_STANDARD, Engine};
use headcount_core::{
    config::{Aws, Machines, Pool},
    model::{End, Finding, Launch, Machine, Source, Stock},
    ports::{Cloud, Failures, Progress, Scope, Unknown},
    units::{ClusterName, Digest, NodeId},
};

use crate::error::Error;

const CLUSTER_TAG: &str = "headcount-cluster";
const POOL_TAG: &str = "headcount-pool";
const LAUNCH_TAG: &str = "headcount-launch";
const REVISION_TAG: &str = "headcount-revision";

pub struct Ec2 {
    client: aws_sdk_ec2::Client,
    /// For the clients that only a catalogue needs, which are built then.
    aws: SdkConfig,
    cluster: ClusterName,
    /// For pools that name no instance profile of their own.
    default_profile: String,
}

impl Ec2 {
    pub fn new(aws: &SdkConfig, cluster: ClusterName, default_profile: String) -> Self {
        Self { client: aws_sdk_ec2::Client::new(aws), aws: aws.clone(), cluster, default_profile }
    }

    fn ours(&self) -> Filter {
        filter(&format!("tag:{CLUSTER_TAG}"), [&self.cluster])
    }
}

fn block(machines: &Machines) -> Result<&Aws, Error> {
    if let Machines::Aws(aws) = machines {
        Ok(aws)
    } else {
        Err(Error::settings("the pool is not on AWS".into()))
    }
}

fn filter(name: &str, values: impl IntoIterator<Item: ToString>) -> Filter {
    Filter::builder().name(name).set_values(Some(texts(values))).build()
}

fn texts(values: impl IntoIterator<Item: ToString>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

fn tag_value<'a>(tags: &'a [Tag], key: &str) -> Option<&'a str> {
    tags.iter().find(|tag| tag.key() == Some(key))?.value()
}

fn tagging<'a>(
    resource: ResourceType,
    tags: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> aws_sdk_ec2::types::TagSpecification {
    let tags = tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    let specification = aws_sdk_ec2::types::TagSpecification::builder().resource_type(resource);
    specification.set_tags(Some(tags.collect())).build()
}

#[async_trait]
impl Cloud for Ec2 {
    async fn stock(&self, pool: &Pool) -> Result<Stock, Unknown> {
        Ok(self.look_up_stock(pool).await?)
    }

    async fn describe(&self, scope: Scope<'_>) -> Result<Vec<Machine>, Unknown> {
        Ok(self.machines(scope).await?)
    }

    async fn launch(&self, launch: &Launch) -> Result<Progress, Unknown> {
        let launched = match &launch.source {
            Source::New { offers, count, whole, blueprint } => {
                let aws = block(&blueprint.machines)?;
                self.create_fleet(&fleet::Order {
                    launch,
                    offers,
                    count: *count,
                    whole: *whole,
                    blueprint,
                    aws,
                })
                .await
            }
            Source::Restart { nodes } => {
                self.start(&launch.pool, &nodes.keys().cloned().collect::<Vec<_>>()).await
            }
        };
        launched.map(Progress::Done)
    }

    async fn end(&self, how: End, nodes: &[NodeId]) -> Failures {
        let failures = batch::isolating(nodes, |ids| async move {
            let ids = Some(texts(ids));
            match how {
                End::Stop => drop(self.client.stop_instances().set_instance_ids(ids).send().await?),
                End::Terminate => {
                    drop(self.client.terminate_instances().set_instance_ids(ids).send().await?);
                }
            }
            Ok(())
        });
        failures.await.into_iter().map(|(id, error)| (id, error.into())).collect()
    }

    async fn check(&self, pool: &Pool, stock: &Stock, launch: &Launch) -> Vec<Finding> {
        self.findings(pool, stock, launch).await
    }

    async fn console(&self, node: &NodeId) -> Result<String, Unknown> {
        let reply = self.client.get_console_output().instance_id(node.as_str()).send().await;
        let encoded = reply.map_err(Error::from)?.output.unwrap_or_default();
        let bytes = BASE64_STANDARD.decode(encoded.trim()).unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    async fn tidy(&self, keep: &BTreeSet<Digest>) -> Result<(), Unknown> {
        Ok(self.delete_templates(keep).await?)
    }
}
