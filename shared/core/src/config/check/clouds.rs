//! The rules of a pool's cloud block.

use super::{Block, WORD, is_word};
use crate::{
    config::{Access, Aws, Azure, Gcp, Machines, Pool, Secret},
    units::{InstanceType, PoolId, Subnet, Zone, count},
};

const MAX_TYPES: usize = 60;

fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(is_word)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

fn is_resource_id(text: &str) -> bool {
    text.starts_with("/subscriptions/")
}

pub(super) fn check_access(access: &Access, block: &mut Block<'_>) {
    if let Some(gcp) = &access.gcp {
        let valid = gcp.provider.starts_with("projects/") && gcp.provider.contains("/providers/");
        let fix =
            "write projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME";
        block.require(valid, &["gcp", "provider"], "this is not an identity provider's name", fix);
    }
    for (key, id) in access
        .azure
        .iter()
        .flat_map(|it| [("tenant_id", &it.tenant_id), ("client_id", &it.client_id)])
    {
        block.require(
            is_uuid(id),
            &["azure", key],
            &format!("`{key}` is not a UUID"),
            "copy it from Entra",
        );
    }
}

pub(super) fn check_pool(id: &PoolId, pool: &Pool, block: &mut Block<'_>) {
    let given = [pool.aws.is_some(), pool.gcp.is_some(), pool.azure.is_some()];
    let mut keys =
        Machines::KEYS.into_iter().zip(given).filter_map(|(key, given)| given.then_some(key));
    let (Some(key), None) = (keys.next(), keys.next()) else {
        return block.require(
            false,
            &[],
            &format!("pool {id} needs exactly one cloud"),
            "give it one of `aws`, `gcp` and `azure`",
        );
    };
    for (name, secret) in &pool.secrets {
        let cause = format!("a node on {key} can't read `{secret}`");
        block.require(secret.suits(key), &["secrets", name], &cause, Secret::FORMS);
    }
    let is_label = key != "gcp" || !id.as_str().contains(char::is_uppercase);
    block.require(is_label, &[], "GCP's labels have no capitals", "name the pool in lower case");

    let (machines, block) = (pool.machines(), &mut block.under(&[key]));
    block.not_empty("instance_types", machines.instance_types());
    block.not_empty("subnets", machines.subnets());
    let cause = format!("a pool can list at most {MAX_TYPES} instance types");
    block.require(
        machines.instance_types().len() <= MAX_TYPES,
        &["instance_types"],
        &cause,
        "drop some",
    );
    match &machines {
        Machines::Aws(aws) => check_aws(aws, block),
        Machines::Gcp(gcp) => check_gcp(gcp, block),
        Machines::Azure(azure) => check_azure(azure, block),
    }
}

fn check_aws(aws: &Aws, block: &mut Block<'_>) {
    /// EC2 takes 50, and five are ours.
    const MAX_TAGS: u32 = 45;

    let is_type = |t: &str| is_word(t) && t.contains('.') && t == t.to_lowercase();
    let advice = ("an instance type", "write one in lower case, such as c5.xlarge");
    block.each(
        "instance_types",
        aws.instance_types.iter().map(InstanceType::as_str),
        is_type,
        advice,
    );

    let advice = ("a subnet id", "write one such as subnet-0a1b2c3d");
    block.each("subnets", aws.subnets.iter().map(Subnet::as_str), |s| is_id(s, "subnet-"), advice);
    let groups = aws.security_groups.iter().map(String::as_str);
    let advice = ("a security group id", "write one such as sg-0a1b2c3d");
    block.each("security_groups", groups, |group| is_id(group, "sg-"), advice);

    let from_ssm = aws.image.strip_prefix("resolve:ssm:").is_some_and(|name| !name.is_empty());
    let fix = "write an AMI id such as ami-0123456789abcdef0, or resolve:ssm:/PARAMETER";
    let cause = format!("`{}` is not an image", aws.image);
    block.require(from_ssm || is_id(&aws.image, "ami-"), &["image"], &cause, fix);

    let valid = matches!(aws.threads_per_core, None | Some(1 | 2));
    block.require(valid, &["threads_per_core"], "a core has one or two threads", "write 1 or 2");

    let cause = format!("a pool can have at most {MAX_TAGS} tags");
    block.require(count(aws.tags.len()) <= MAX_TAGS, &["tags"], &cause, "drop some");
    for (key, value) in &aws.tags {
        let reserved = key.starts_with("headcount-") || key.to_lowercase().starts_with("aws:");
        let fix = "choose one that doesn't start with `headcount-` or `aws:`";
        block.require(!reserved, &["tags", key], &format!("the tag `{key}` is reserved"), fix);
        let fits = (1..=127).contains(&key.chars().count()) && value.chars().count() <= 256;
        let fix = "keep a key to 127 characters and a value to 256";
        block.require(fits, &["tags", key], "EC2 won't take a tag of this length", fix);
    }
}

fn check_gcp(gcp: &Gcp, block: &mut Block<'_>) {
    let is_name = |text: &str| is_word(text) && !text.contains(char::is_uppercase);
    block.require(
        gcp.project.split(':').all(is_name),
        &["project"],
        "this is not a project's id",
        "write its id, not its name",
    );
    let advice = ("a machine type", "write one in lower case, such as e2-standard-4");
    block.each(
        "instance_types",
        gcp.instance_types.iter().map(InstanceType::as_str),
        is_name,
        advice,
    );
    block.not_empty("zones", &gcp.zones);
    let is_zone = |text: &str| is_word(text) && text.matches('-').count() >= 2;
    block.each(
        "zones",
        gcp.zones.iter().map(Zone::as_str),
        is_zone,
        ("a zone", "write one such as us-central1-a"),
    );
    for (index, zone) in gcp.zones.iter().enumerate() {
        let (cause, served) =
            (format!("no subnet is in {zone}'s region"), gcp.subnets_in(zone).next().is_some());
        block.require(served, &["zones", &index.to_string()], &cause, "add one, or drop the zone");
    }
    block.each(
        "network_tags",
        gcp.network_tags.iter().map(String::as_str),
        is_name,
        ("a network tag", "write it in lower case"),
    );
    let fix = "write a path such as projects/debian-cloud/global/images/family/debian-12";
    block.require(gcp.image.contains("images/"), &["image"], "this is not an image's path", fix);

    let Some(accelerator) = gcp.accelerator() else { return };
    let fix = "add `type`, such as nvidia-tesla-t4, or set `count: 0`";
    block.require(is_name(&accelerator.kind), &["accelerator"], "the accelerator has no type", fix);
    for name in &gcp.instance_types {
        let family = name.as_str().split('-').next().unwrap_or_default();
        let (cause, fix) = match family {
            "n1" | "custom" => continue,
            "a2" | "a3" | "a4" | "a4x" | "g2" | "g4" => (
                format!("{name} is in the {family} family, whose GPUs are built in"),
                "remove `accelerator`",
            ),
            _ => (
                format!("{name} is in the {family} family, which takes no accelerator"),
                "remove `accelerator`, or use an n1 type; g2 and a2 types come with GPUs",
            ),
        };
        block.require(false, &["accelerator"], &cause, fix);
    }
}

fn check_azure(azure: &Azure, block: &mut Block<'_>) {
    let fix = "copy it from `az account show`";
    block.require(
        is_uuid(&azure.subscription_id),
        &["subscription_id"],
        "this is not a subscription's id",
        fix,
    );
    block.require(
        is_word(&azure.resource_group),
        &["resource_group"],
        "this is not a group's name",
        WORD,
    );
    block.require(
        is_word(&azure.location),
        &["location"],
        "this is not a location",
        "write one such as westeurope",
    );
    let advice = ("a VM size", "write one such as Standard_D4s_v5");
    block.each(
        "instance_types",
        azure.instance_types.iter().map(InstanceType::as_str),
        is_word,
        advice,
    );
    let fix = "write its whole resource id, from /subscriptions/ on";
    block.each(
        "subnets",
        azure.subnets.iter().map(Subnet::as_str),
        is_resource_id,
        ("a subnet's id", fix),
    );
    block.require(
        azure.identity.as_deref().is_none_or(is_resource_id),
        &["identity"],
        "this is not an identity's id",
        fix,
    );
    let is_image = is_resource_id(&azure.image) || azure.image.split(':').count() == 4;
    block.require(
        is_image,
        &["image"],
        "this is not an image",
        "write a resource id, or PUBLISHER:OFFER:SKU:VERSION",
    );
    // Not shown, in case it is the private key.
    if !azure.ssh_public_key.starts_with("ssh-") {
        let mistake = crate::config::mistake::Mistake::new(
            "`ssh_public_key` is not a public key",
            "paste the one line of a .pub file",
        );
        block.mistakes.push(
            mistake
                .discreet()
                .at(block.tree.span_of(&[&block.path[..], &["ssh_public_key"]].concat())),
        );
    }
}
