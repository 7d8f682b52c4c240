//! Ray's provider for AWS, whose `node_config` has the form of EC2's `RunInstances` request.

use serde_json::{Value, json};

use super::{
    super::{ec2, notes::Notes, values::take_text},
    provider::Provider,
};

pub(super) fn provider(old: &mut Value, cluster: &str, notes: &mut Notes) -> Provider {
    ec2::warn_of_region(take_text(old, "provider.region"), notes);
    if let Some(zones) = take_text(old, "provider.availability_zone") {
        notes.warn(format!("A pool names subnets and not zones. List only subnets in {zones}."));
    }
    Provider {
        key: "aws",
        pool_defaults: Value::Null,
        access: Value::Null,
        secrets_folder: format!("ssm:/headcount/{cluster}"),
        machines,
        user: |user, _| user,
        stops_idle_nodes: true,
        head_type: "ray.head.default",
        default_types: json!({"ray.worker.default": {"node_config": {
            "InstanceType": "m5.large",
            "InstanceMarketOptions": {"MarketType": "spot"},
        }}}),
        python_folder: Some("$HOME/anaconda3/envs/tensorflow2_p310/bin"),
    }
}

fn machines(config: &mut Value, name: &str, notes: &mut Notes) -> Value {
    let mut block = ec2::block(config, name, notes);
    if block["image"].is_null() {
        notes.warn("Where `aws.image` is missing, Ray chose AWS's Deep Learning AMI for Ubuntu.");
    }
    if block["security_groups"].is_null() && block["launch_template"].is_null() {
        notes.warn(
            "Ray made a security group for its nodes. A pool with no `aws.security_groups` gets \
             the VPC's default group, so name one that lets nodes and the head reach each other.",
        );
    }
    ec2::complete(&mut block, notes);
    json!({"aws": block, "capacity_type": ec2::take_spot(config).then_some("spot")})
}
