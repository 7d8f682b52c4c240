//! Ray's `cluster.yaml`, for its AWS, GCP and Azure providers.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::import::{MISSING, list, minutes, or_missing, take, tame};

pub(super) fn translate(old: &mut Value, cluster: &str) -> Result<Value> {
    let cloud = take(old, "provider.type").as_str().unwrap_or_default().to_owned();
    let (shared, token, access) = match cloud.as_str() {
        "aws" => (json!({}), format!("ssm:/headcount/{cluster}/ray-auth-token"), Value::Null),
        "gcp" => {
            let project = or_missing(take(old, "provider.project_id"));
            let token = format!("gcp:{}/ray-auth-token", project.as_str().unwrap_or(MISSING));
            take(old, "provider.region");
            (
                json!({"project": project, "zones": [or_missing(take(old, "provider.availability_zone"))]}),
                token,
                json!({"provider": MISSING}),
            )
        }
        "azure" => {
            let mut shared = json!({"subnets": [MISSING], "ssh_public_key": MISSING});
            for key in ["subscription_id", "resource_group", "location"] {
                shared[key] = or_missing(take(old, &format!("provider.{key}")));
            }
            (
                shared,
                "keyvault:VAULT/ray-auth-token".to_owned(),
                json!({"tenant_id": MISSING, "client_id": MISSING}),
            )
        }
        _ => bail!("its `provider.type` is not aws, gcp or azure"),
    };
    // Ray keeps stopped nodes unless it is told not to, except on GCP.
    let stops = take(old, "provider.cache_stopped_nodes").as_bool().unwrap_or(cloud != "gcp");
    let [first, common, for_workers] =
        ["initialization_commands", "setup_commands", "worker_setup_commands"]
            .map(|key| list(take(old, key)));
    let (head, max_nodes) = (take(old, "head_node_type"), take(old, "max_workers"));

    let mut pools = Map::new();
    for (name, kind) in old["available_node_types"]
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(name, _)| head != **name)
    {
        let own = kind
            .get("worker_setup_commands")
            .is_some()
            .then(|| list(take(kind, "worker_setup_commands")));
        let mut pool = pool(kind, &cloud, &max_nodes);
        pool["setup_commands"] =
            [&first[..], &common, own.as_ref().unwrap_or(&for_workers)].concat().into();
        let name = tame(name);
        pools.insert(
            if pools.contains_key(&name) { format!("{name:.28}-{}", pools.len()) } else { name },
            pool,
        );
    }
    let defaults = json!({
        "idle_timeout": minutes(&take(old, "idle_timeout_minutes")),
        "on_idle": stops.then_some("stop"),
        "secrets": {"RAY_AUTH_TOKEN": token},
        &cloud: shared,
    });
    Ok(
        json!({"scheduler": {"kind": "ray", "address": MISSING}, "max_nodes": max_nodes, "clouds": {cloud: access}, "defaults": defaults, "pools": pools}),
    )
}

fn pool(kind: &mut Value, cloud: &str, max_nodes: &Value) -> Value {
    let config = kind.get_mut("node_config");
    let (machines, is_spot) =
        config.map_or((json!({"image": MISSING}), false), |config| match cloud {
            "aws" => aws(config),
            "gcp" => gcp(config),
            _ => azure(config),
        });
    let resources = take(kind, "resources")
        .as_object()
        .cloned()
        .unwrap_or_default()
        .into_iter()
        .map(|(name, amount)| match name.as_str() {
            "CPU" => ("cpus".to_owned(), amount),
            "GPU" => ("gpus".to_owned(), amount),
            "memory" => ("memory_mib".to_owned(), amount.as_u64().map(|bytes| bytes >> 20).into()),
            _ => (name, amount),
        });
    let labels = take(kind, "labels").as_object().cloned().unwrap_or_default().into_iter();
    json!({
        "min_nodes": take(kind, "min_workers"),
        "max_nodes": or_missing(Some(take(kind, "max_workers")).filter(|it| !it.is_null()).unwrap_or(max_nodes.clone())),
        "idle_timeout": take(kind, "idle_timeout_s").as_f64().map(|seconds| format!("{seconds:.0}s")),
        "capacity_type": is_spot.then_some("spot"),
        "resources": resources.collect::<Map<_, _>>(),
        "features": labels.map(|(key, value)| format!("{key}={}", value.as_str().map_or(value.to_string(), str::to_owned))).collect::<Vec<_>>(),
        cloud: machines,
    })
}

fn aws(config: &mut Value) -> (Value, bool) {
    let subnets = [list(take(config, "SubnetIds")), list(take(config, "SubnetId"))].concat();
    let profile = [take(config, "IamInstanceProfile.Arn"), take(config, "IamInstanceProfile.Name")]
        .into_iter()
        .find(|it| !it.is_null());
    let template = [
        take(config, "LaunchTemplate.LaunchTemplateId"),
        take(config, "LaunchTemplate.LaunchTemplateName"),
    ]
    .into_iter()
    .find(|it| !it.is_null());
    let mut disk = |key| take(config, &format!("BlockDeviceMappings.0.Ebs.{key}"));
    let root_volume = json!({"size_gib": disk("VolumeSize"), "type": disk("VolumeType"), "encrypted": disk("Encrypted"), "kms_key": disk("KmsKeyId")});
    let tags = list(take(config, "TagSpecifications.0.Tags"))
        .into_iter()
        .filter_map(|tag| Some((tag["Key"].as_str()?.to_owned(), tag["Value"].clone())));
    let machines = json!({
        "instance_types": [or_missing(take(config, "InstanceType"))],
        "image": or_missing(take(config, "ImageId")),
        "subnets": if subnets.is_empty() { vec![MISSING.into()] } else { subnets },
        "security_groups": take(config, "SecurityGroupIds"),
        "key_name": take(config, "KeyName"),
        "instance_profile": profile,
        "launch_template": template,
        "placement_group": take(config, "Placement.GroupName"),
        "root_volume": root_volume,
        "tags": tags.collect::<Map<_, _>>(),
    });
    (machines, take(config, "InstanceMarketOptions.MarketType") == "spot")
}

fn gcp(config: &mut Value) -> (Value, bool) {
    let accelerator = take(config, "guestAccelerators.0.acceleratorType");
    let machines = json!({
        "instance_types": [or_missing(take(config, "machineType"))],
        "image": or_missing(take(config, "disks.0.initializeParams.sourceImage")),
        "disk_size_gib": take(config, "disks.0.initializeParams.diskSizeGb"),
        "subnets": [take(config, "networkInterfaces.0.subnetwork").as_str().unwrap_or("default")],
        "service_account": take(config, "serviceAccounts.0.email"),
        "network_tags": take(config, "tags.items"),
        "accelerator": {"type": accelerator.as_str().and_then(|path| path.rsplit('/').next()), "count": take(config, "guestAccelerators.0.acceleratorCount")},
    });
    let marks =
        ["scheduling.0.preemptible", "scheduling.preemptible", "scheduling.provisioningModel"]
            .map(|key| take(config, key));
    (machines, marks.iter().any(|mark| *mark == true || *mark == "SPOT"))
}

fn azure(config: &mut Value) -> (Value, bool) {
    let mut parameter = |key: &str| take(config, &format!("azure_arm_parameters.{key}"));
    let parts = ["imagePublisher", "imageOffer", "imageSku", "imageVersion"]
        .map(|key| parameter(key).as_str().map(str::to_owned));
    let image = parts
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .map_or_else(|| or_missing(parameter("imageId")), |parts| parts.join(":").into());
    let machines = json!({"instance_types": [or_missing(parameter("vmSize"))], "image": image, "disk_size_gib": parameter("osDiskSize")});
    (machines, parameter("priority") == "Spot")
}
