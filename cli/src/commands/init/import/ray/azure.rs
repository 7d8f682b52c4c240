//! Ray's provider for Azure, whose `node_config` holds the parameters of a deployment template.

use serde_json::{Value, json};

use super::{
    super::{
        notes::Notes,
        values::{MISSING, count, or_missing, take, take_flag, take_text, take_word},
    },
    provider::Provider,
};

/// The user that headcount has Azure make on each machine.
const ADMINISTRATOR: &str = "azureuser";

pub(super) fn provider(old: &mut Value, notes: &mut Notes) -> Provider {
    if take_flag(old, "provider.use_internal_ips") != Some(true) {
        notes.warn("Nodes no longer get public addresses, so their subnet needs its own way out.");
    }
    let mut setting = |key: &str| take_text(old, &format!("provider.{key}"));
    let subscription = setting("subscription_id");
    // Unless it was given an identity, Ray made one. A node needs one to fetch its secrets.
    let identity = match (&subscription, setting("msi_resource_group"), setting("msi_name")) {
        (Some(subscription), Some(group), Some(name)) => format!(
            "/subscriptions/{subscription}/resourceGroups/{group}\
             /providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}"
        ),
        _ => MISSING.to_owned(),
    };
    let pool_defaults = json!({
        "subscription_id": or_missing(subscription),
        "resource_group": or_missing(setting("resource_group")),
        "location": or_missing(setting("location")),
        "identity": identity,
        "subnets": [MISSING],
        "ssh_public_key": MISSING,
    });
    Provider {
        key: "azure",
        pool_defaults,
        access: json!({"tenant_id": MISSING, "client_id": MISSING}),
        secrets_folder: format!("keyvault:{MISSING}"),
        machines,
        user,
        stops_idle_nodes: true,
        head_type: "ray.head.default",
        default_types: json!({"ray.worker.default": {"node_config": {"azure_arm_parameters": {
            "vmSize": "Standard_D2s_v3",
            "imagePublisher": "microsoft-dsvm",
            "imageOffer": "ubuntu-2204",
            "imageSku": "2204-gen2",
            "imageVersion": "latest",
            "priority": "Spot",
        }}}}),
        python_folder: None,
    }
}

/// Ray had Azure make its user, so no image has that one.
fn user(mut user: String, notes: &mut Notes) -> String {
    if user != ADMINISTRATOR {
        notes.warn(format!(
            "The user that Azure makes is now `{ADMINISTRATOR}`, and not `{user}`. Change any \
             command that names `{user}` or its home folder."
        ));
        ADMINISTRATOR.clone_into(&mut user);
    }
    user
}

fn machines(config: &mut Value, _: &str, _: &mut Notes) -> Value {
    let mut absent = Value::Null;
    let parameters = config.get_mut("azure_arm_parameters").unwrap_or(&mut absent);
    // An image from Azure's marketplace is named by four fields, and any other image by its id.
    let image = take_text(parameters, "imageId").or_else(|| {
        let keys = ["imagePublisher", "imageOffer", "imageSku", "imageVersion"];
        let fields = keys.map(|key| take_text(parameters, key));
        Some(fields.into_iter().collect::<Option<Vec<_>>>()?.join(":"))
    });
    take_word(parameters, "priority", "Regular");
    let is_spot =
        take_word(parameters, "priority", "Spot") || take_word(parameters, "priority", "Low");
    json!({
        "azure": {
            "instance_types": [or_missing(take_text(parameters, "vmSize"))],
            "image": or_missing(image),
            // Zero stands for the image's own size.
            "disk_size_gib": Some(count(&take(parameters, "osDiskSize"))).filter(|it| *it != 0),
        },
        "capacity_type": is_spot.then_some("spot"),
    })
}
