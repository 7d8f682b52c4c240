//! Translates the `cluster.yaml` of Ray's autoscaler, for its AWS, GCP and Azure providers.
//!
//! That file defines *node types*, each of which is a kind of machine. One type is for the head,
//! and the rest are for workers. This takes the parsed file and returns the sections of a cluster
//! file, with a pool for each worker type.

mod aws;
mod azure;
mod docker;
mod gcp;
mod provider;
mod resources;
mod setup;
mod start;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use self::{provider::Provider, setup::Setup};
use super::{
    names,
    notes::Notes,
    secrets::Secrets,
    values::{
        MISSING, as_count, as_text, count, duration, overlay, take, take_flag, take_if, take_text,
        take_word,
    },
    variables::Variables,
};

/// The keys that are for the head, or for the way that Ray reached its nodes.
const NEEDLESS: [&str; 14] = [
    "auth.ssh_private_key",
    "auth.ssh_proxy_command",
    "auth.ssh_public_key",
    "docker.head_image",
    "docker.head_run_options",
    "file_mounts_sync_continuously",
    "head_node",
    "head_setup_commands",
    "head_start_ray_commands",
    "provider.aws_credentials",
    "provider.gcp_credentials",
    "provider.use_internal_ips",
    "rsync_exclude",
    "rsync_filter",
];

/// Returns the new file's sections, and removes from `old` each key that it translates.
pub(super) fn translate(old: &mut Value, cluster: &str, notes: &mut Notes) -> Result<Value> {
    let provider = Provider::take(old, cluster, notes)?;
    let types = old.get("available_node_types");
    ensure!(types.is_none_or(Value::is_object), "its `available_node_types` is not a block");
    notes.discard(old, &NEEDLESS);
    // Nodes are always given a token.
    take_word(old, "auth_mode", "token");
    warn_of_files(old, notes);
    let mut max_nodes = count(&take(old, "max_workers"));
    if max_nodes.is_null() {
        notes.defaulted("max_workers: 2, for the whole cluster");
        max_nodes = 2.into();
    }
    let stops = take_flag(old, "provider.cache_stopped_nodes").unwrap_or_else(|| {
        notes.defaulted(format!("provider.cache_stopped_nodes: {}", provider.stops_idle_nodes));
        provider.stops_idle_nodes
    });
    let defaults = json!({
        // Ray's default is the same as ours.
        "idle_timeout": duration(&take(old, "idle_timeout_minutes"), 60.0),
        "on_idle": stops.then_some("stop"),
        provider.key: provider.pool_defaults,
    });

    let setup = Setup::take(old, &provider, notes);
    let mut secrets = Secrets::under(provider.secrets_folder.clone());
    let mut pools = Map::new();
    let names = names::pools(&worker_types(old, &provider, notes), provider.key != "gcp", notes)?;
    for (old_name, name) in names {
        let node_type = &mut old["available_node_types"][&old_name];
        let mut pool = limits(node_type, &max_nodes, notes);
        let mut absent = Value::Null;
        let config = node_type.get_mut("node_config").unwrap_or(&mut absent);
        overlay(&mut pool, (provider.machines)(config, &old_name, notes));

        let mut variables = Variables::new(&mut secrets, notes);
        variables.set_secret("RAY_AUTH_TOKEN", ("RAY_AUTH_TOKEN", ""), "the head's token");
        let (keys, mut offer) = setup.translate(node_type, &old_name, &mut variables);
        overlay(&mut pool, keys);
        overlay(&mut pool, variables.into_keys());

        offer.take_from(node_type);
        if name != old_name {
            offer.keep_node_group(&old_name, notes);
        }
        overlay(&mut pool, offer.into_keys(&old_name, notes));
        pools.insert(name, pool);
    }
    Ok(json!({
        "scheduler": {"kind": "ray", "address": MISSING},
        "max_nodes": max_nodes,
        "clouds": {provider.key: provider.access},
        "defaults": defaults,
        "pools": pools,
    }))
}

/// Returns the names of the types that Ray would launch workers of. If the file has no types, it is
/// given the one that Ray would have used.
fn worker_types(old: &mut Value, provider: &Provider, notes: &mut Notes) -> Vec<String> {
    let head = take_text(old, "head_node_type");
    if let Some(head) = head.as_ref().filter(|it| old["available_node_types"][it].is_null()) {
        notes.warn(format!("The head's type `{head}` is not defined, so every type gets a pool."));
    }
    let head = head.unwrap_or_else(|| provider.head_type.to_owned());
    if !old["available_node_types"].is_object() {
        // Before Ray had node types, this key described the only kind of worker.
        let legacy =
            take_if(old, "worker_nodes", |it| it.as_object().filter(|it| !it.is_empty()).cloned());
        old["available_node_types"] = if let Some(mut config) = legacy {
            json!({"ray-legacy-worker-node-type": {
                "resources": config.remove("resources"),
                "min_workers": take(old, "min_workers"),
                "node_config": config,
            }})
        } else {
            notes.defaulted("available_node_types: one small type of spot worker");
            provider.default_types.clone()
        };
    }
    let Some(types) = old["available_node_types"].as_object_mut() else { return vec![] };
    // headcount doesn't launch the head, but Ray may launch workers of the head's type too.
    if types
        .get(&head)
        .is_some_and(|it| it["max_workers"].is_null() || as_count(&it["max_workers"]) == Some(0))
    {
        types.remove(&head);
        notes.needless(format!("available_node_types.{head}"));
    }
    types.keys().cloned().collect()
}

/// How many nodes a type has, and for how long. With no limit of its own, it gets the cluster's.
fn limits(node_type: &mut Value, cluster_max_nodes: &Value, notes: &mut Notes) -> Value {
    let max_nodes = count(&take(node_type, "max_workers"));
    let priority = take_if(node_type, "priority", |it| as_text(it)?.parse::<i32>().ok());
    if priority.is_some_and(|it| it != 0) {
        notes.warn("`priority` only broke ties in Ray. It now comes before fit and price.");
    }
    json!({
        "min_nodes": count(&take(node_type, "min_workers")),
        "max_nodes": if max_nodes.is_null() { cluster_max_nodes } else { &max_nodes },
        "idle_timeout": duration(&take(node_type, "idle_timeout_s"), 1.0),
        "priority": priority,
    })
}

fn warn_of_files(old: &Value, notes: &mut Notes) {
    for key in ["file_mounts", "cluster_synced_files"] {
        if !old[key].is_null() && old[key] != json!({}) && old[key] != json!([]) {
            notes.warn(format!(
                "The files in `{key}` are not copied to nodes, so a command that reads one will \
                 fail. Put them in the image or on one of the pool's `mounts`."
            ));
        }
    }
}
