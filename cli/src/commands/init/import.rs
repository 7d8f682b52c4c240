//! Reading another autoscaler's file. Each key is taken out as it is carried over, so whatever is
//! left at the end is what was not.

use anyhow::{Result, bail, ensure};
use headcount_core::{
    config::MAX_FILE_BYTES,
    units::{ClusterName, join},
};
use serde_json::{Map, Value, json};

use super::{clearml, ray};

/// Stands for a value that the old file doesn't have. No rule of the cluster file accepts it.
pub(super) const MISSING: &str = "FILL IN";

/// Takes out the value at a dotted path, or else gives null.
pub(super) fn take(old: &mut Value, path: &str) -> Value {
    let (parents, key) = path
        .rsplit_once('.')
        .map_or((String::new(), path), |(it, key)| (format!("/{}", it.replace('.', "/")), key));
    let taken =
        old.pointer_mut(&parents).and_then(Value::as_object_mut).and_then(|map| map.remove(key));
    taken.filter(|value| *value != "").unwrap_or_default()
}

pub(super) fn or_missing(value: Value) -> Value {
    if value.is_null() { MISSING.into() } else { value }
}

pub(super) fn list(value: Value) -> Vec<Value> {
    match value {
        Value::Null => vec![],
        Value::Array(items) => items,
        one => vec![one],
    }
}

pub(super) fn minutes(value: &Value) -> Value {
    value.as_f64().map(|minutes| format!("{:.0}s", minutes * 60.0)).into()
}

/// With only what a name of ours may have.
pub(super) fn tame(name: &str) -> String {
    name.to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(32)
        .collect()
}

/// The cluster file, and what to tell its owner.
pub(in crate::commands) fn carry_over(
    bytes: &[u8],
    cluster: Option<&ClusterName>,
) -> Result<(String, String)> {
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than {} KiB", MAX_FILE_BYTES / 1024);
    // A snippet of a file that holds secrets might show them.
    let options = serde_saphyr::options! { with_snippet: false };
    let mut old: Value = serde_saphyr::from_str_with_options(
        str::from_utf8(bytes)?.trim_start_matches('\u{feff}'),
        options,
    )?;
    let own_name = take(&mut old, "cluster_name").as_str().map(tame);
    let name = cluster.map(ToString::to_string).or(own_name).unwrap_or_else(|| "main".to_owned());
    let new = if old["available_node_types"].is_object() {
        ray::translate(&mut old, &name)?
    } else if old["configurations"]["resource_configurations"].is_object() {
        clearml::translate(&mut old, &name)
    } else {
        bail!(
            "it has neither Ray's `available_node_types` nor ClearML's `configurations.resource_configurations`"
        );
    };

    let mut new = without_blanks(new).unwrap_or_default();
    let mut text = format!("version: 1\ncluster: {}\n", json!(name));
    for key in ["scheduler", "max_nodes", "clouds", "defaults", "pools"] {
        if let Some(value) = Some(take(&mut new, key)).filter(|it| !it.is_null()) {
            text += &serde_saphyr::to_string(&json!({key: value}))?;
        }
    }
    let mut notes = vec![];
    let references: std::collections::BTreeSet<_> = text
        .split_whitespace()
        .filter(|word| {
            ["ssm:/", "gcp:", "keyvault:"].iter().any(|it| {
                word.trim_matches('"').strip_prefix(it).is_some_and(|rest| !rest.is_empty())
            })
        })
        .collect();
    if !references.is_empty() {
        notes.push(format!(
            "Secrets are references now. Store their values at:\n  {}",
            join(references, "\n  ")
        ));
    }
    let mut left = vec![];
    leaves(&without_blanks(old).unwrap_or_default(), "", &mut left);
    if !left.is_empty() {
        text = format!("{text}\n# Not carried over:\n#   {}\n", left.join("\n#   "));
        notes.push(format!("Not carried over:\n  {}", left.join("\n  ")));
    }
    Ok((text, notes.join("\n\n")))
}

fn without_blanks(value: Value) -> Option<Value> {
    match value {
        Value::Object(map) => {
            let kept: Map<_, _> =
                map.into_iter().filter_map(|(key, it)| Some((key, without_blanks(it)?))).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Array(items) => {
            let kept: Vec<_> = items.into_iter().filter_map(without_blanks).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Null => None,
        _ => Some(value).filter(|it| *it != ""),
    }
}

/// Their paths only, since a value may be a secret.
fn leaves(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => map
            .iter()
            .for_each(|(key, it)| leaves(it, &format!("{path}.{}", key.escape_debug()), found)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for item in items {
                leaves(item, &format!("{path}[]"), found);
            }
        }
        Value::Null => {}
        _ => found.push(path.trim_start_matches('.').to_owned()),
    }
}
