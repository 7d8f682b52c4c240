//! Translates one of ClearML's resources into the keys that describe a pool's machines.

use serde_json::{Value, json};

use super::super::{
    ec2,
    notes::Notes,
    values::{
        MISSING, as_flag, as_pairs, count, overlay, take, take_flag, take_if, take_text,
        take_texts, take_word,
    },
};

/// `name` is the resource's own, and `profile` is the instance profile that all resources have.
pub(super) fn translate(
    resource: &mut Value,
    name: &str,
    profile: Option<&str>,
    notes: &mut Notes,
) -> Value {
    // The groups may be a list, or one string with commas.
    let groups = take_texts(resource, "security_group_ids").unwrap_or_default().join(",");
    let groups: Vec<_> = groups.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    let subnet = take_texts(resource, "subnet_id");
    // The old autoscaler looked at the zone only if it had no subnet.
    if let Some(zone) = take_text(resource, "availability_zone").filter(|_| subnet.is_none()) {
        notes.warn(format!("A pool names subnets and not a zone. Give `{name}` one in {zone}."));
    }
    take_word(resource, "enable_monitoring", "false");
    let mut block = json!({
        "instance_types": take_texts(resource, "instance_type"),
        "image": take_text(resource, "ami_id"),
        "subnets": subnet,
        "security_groups": groups,
        "key_name": take_text(resource, "key_name"),
        "instance_profile": profile,
        "root_volume": root_volume(resource, name, notes),
    });
    let mut capacity_type = match switch(resource, "is_spot", name, notes) {
        Some(is_spot) => is_spot.then_some("spot"),
        None => take_text(resource, "is_spot").map(|_| MISSING),
    };
    // The old autoscaler laid these over its request, and then set the tags.
    if let Some(request) = resource.get_mut("extra_configurations") {
        overlay(&mut block, ec2::block(request, name, notes));
        capacity_type = ec2::take_spot(request).then_some("spot").or(capacity_type);
    }
    overlay(&mut block, json!({"tags": take_if(resource, "tags", |it| as_pairs(it.as_str()?))}));
    ec2::complete(&mut block, notes);
    let is_cpu_only = switch(resource, "cpu_only", name, notes) == Some(true);
    json!({
        "capacity_type": capacity_type,
        "worker_flags": is_cpu_only.then_some(["--cpu-only"]),
        "aws": block,
    })
}

/// Reads a boolean as it is spelt. Python took any text as true, even `"false"`.
fn switch(resource: &mut Value, key: &str, name: &str, notes: &mut Notes) -> Option<bool> {
    let text = resource[key].as_str().map(str::to_lowercase);
    // Without quotes, Python's YAML reads these two as booleans.
    let was_text = text.is_some_and(|it| it != "no" && it != "off");
    if was_text && as_flag(&resource[key]) == Some(false) {
        notes.warn(format!(
            "`{key}` of `{name}` is now false. It is in quotes, so the old autoscaler took it as \
             true."
        ));
    }
    take_flag(resource, key)
}

fn root_volume(resource: &mut Value, name: &str, notes: &mut Notes) -> Value {
    let Some(device) = resource["ebs_device_name"].as_str().filter(|it| !it.is_empty()) else {
        if !count(&resource["ebs_volume_size"]).is_null() {
            notes.warn(format!(
                "`{name}` has no `ebs_device_name`, so the old autoscaler ignored its \
                 `ebs_volume_size`. To have that size, set `aws.root_volume.size_gib`."
            ));
        }
        return Value::Null;
    };
    let has_snapshot = resource["ebs_snapshot_id"].as_str().is_some_and(|it| !it.is_empty());
    if has_snapshot || !ec2::is_root_device(device) {
        ec2::warn_of_data_disk(name, device, notes);
        return Value::Null;
    }
    take(resource, "ebs_device_name");
    let mut setting = |key: &str, default: &str| {
        take_text(resource, key).unwrap_or_else(|| {
            notes.defaulted(format!("{key}: {default}"));
            default.to_owned()
        })
    };
    json!({
        "size_gib": count(&setting("ebs_volume_size", "80").into()),
        "type": setting("ebs_volume_type", "gp3"),
    })
}
