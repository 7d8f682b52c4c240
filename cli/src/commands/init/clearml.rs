//! The configuration of ClearML's AWS autoscaler.

use serde_json::{Map, Value, json};

use super::import::{MISSING, list, minutes, or_missing, take, tame};

pub(super) fn translate(old: &mut Value, cluster: &str) -> Value {
    // A queue has a list of `[resource, most]`, in order of preference.
    let mut uses = vec![];
    for (queue, entries) in take(old, "configurations.queues").as_object().into_iter().flatten() {
        uses.extend(
            list(entries.clone())
                .into_iter()
                .zip(0_i32..)
                .map(|(entry, place)| (queue.clone(), entry, place)),
        );
    }
    let mut pools = Map::new();
    for (name, resource) in
        old["configurations"]["resource_configurations"].as_object_mut().into_iter().flatten()
    {
        let own: Vec<_> = uses.iter().filter(|(_, entry, _)| entry[0] == **name).collect();
        if own.is_empty() {
            continue;
        }
        let groups = take(resource, "security_group_ids");
        let pool = json!({
            "queues": own.iter().map(|(queue, ..)| queue).collect::<Vec<_>>(),
            "max_nodes": own.iter().filter_map(|(_, entry, _)| entry[1].as_u64()).fold(0, u64::saturating_add),
            "priority": own.iter().map(|(.., place)| -place).max().filter(|priority| *priority != 0),
            "capacity_type": (take(resource, "is_spot") == true).then_some("spot"),
            "aws": {
                "instance_types": [or_missing(take(resource, "instance_type"))],
                "image": or_missing(take(resource, "ami_id")),
                "subnets": [or_missing(take(resource, "subnet_id"))],
                "security_groups": groups.as_str().map_or(groups.clone(), |text| text.split(',').map(str::trim).collect()),
                "key_name": take(resource, "key_name"),
                "root_volume": {"size_gib": take(resource, "ebs_volume_size"), "type": take(resource, "ebs_volume_type")},
            },
        });
        let name = tame(name);
        pools.insert(
            if pools.contains_key(&name) { format!("{name:.28}-{}", pools.len()) } else { name },
            pool,
        );
    }

    let script = take(old, "configurations.extra_vm_bash_script");
    let mut setting = |key: &str| take(old, &format!("hyper_params.{key}"));
    let reference = |name: &str| format!("ssm:/headcount/{cluster}/{name}");
    let profile = [setting("iam_arn"), setting("iam_name")].into_iter().find(|it| !it.is_null());
    let defaults = json!({
        "idle_timeout": minutes(&setting("max_idle_time_min")),
        "boot_timeout": minutes(&setting("max_spin_up_time_min")),
        "env": {"CLEARML_DOCKER_IMAGE": setting("default_docker_image"), "CLEARML_AGENT_GIT_USER": setting("git_user")},
        "secrets": {
            "CLEARML_API_ACCESS_KEY": reference("clearml-api-access-key"),
            "CLEARML_API_SECRET_KEY": reference("clearml-api-secret-key"),
            "CLEARML_AGENT_GIT_PASS": (!setting("git_pass").is_null()).then(|| reference("git-pass")),
        },
        "setup_commands": [script],
        "aws": {"instance_profile": profile},
    });
    json!({"scheduler": {"kind": "clearml", "address": MISSING}, "defaults": defaults, "pools": pools})
}
