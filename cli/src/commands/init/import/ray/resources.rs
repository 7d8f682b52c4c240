//! Translates the resources and the labels by which Ray's tasks choose their nodes.

use serde_json::{Map, Value, json};

use super::super::{
    notes::Notes,
    values::{MISSING, as_count, as_number, as_text, or_missing, take_if},
};

/// The label that holds the name of a node's type.
const NODE_GROUP: &str = "ray.io/node-group";

/// What a node offers, under Ray's names.
#[derive(Default)]
pub(super) struct Offer {
    pub(super) resources: Map<String, Value>,
    pub(super) labels: Map<String, Value>,
}

impl Offer {
    /// Adds a node type's own figures, which Ray put before the flags of `ray start`.
    pub(super) fn take_from(&mut self, node_type: &mut Value) {
        let mut block =
            |key| take_if(node_type, key, |it| it.as_object().cloned()).unwrap_or_default();
        self.resources.extend(block("resources"));
        self.labels.extend(block("labels"));
    }

    /// Labels the nodes with their type's old name, so that selectors go on finding them.
    pub(super) fn keep_node_group(&mut self, name: &str, notes: &mut Notes) {
        let is_label = name.len() < 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if is_label {
            self.labels.entry(NODE_GROUP).or_insert_with(|| name.into());
        } else {
            notes.warn(format!(
                "`{name}` can't be a label, so select its nodes by the pool's name."
            ));
        }
    }

    /// Returns the keys `resources` and `features`. `name` is the node type's.
    pub(super) fn into_keys(self, name: &str, notes: &mut Notes) -> Value {
        let mut resources = Map::new();
        for (theirs, amount) in &self.resources {
            let number = as_number(amount);
            let (ours, number) = match theirs.as_str() {
                "CPU" => ("cpus", number),
                "GPU" => ("gpus", number),
                "memory" => {
                    ("memory_mib", number.map(|bytes| (bytes / f64::from(1 << 20)).floor()))
                }
                "cpus" | "gpus" | "memory_mib" => {
                    notes.warn(format!(
                        "`{name}` loses its own resource `{theirs}`, as that name is taken."
                    ));
                    continue;
                }
                own => (own, number),
            };
            let whole = number.and_then(|it| as_count(&it.into()));
            if whole == Some(0) && ours != theirs {
                notes.warn(format!(
                    "`{name}` has `{theirs}: 0`, which a pool can't say. Its nodes will offer all \
                     that their instance type has."
                ));
            } else {
                resources
                    .insert(ours.to_owned(), whole.map_or_else(|| or_missing(number), Value::from));
            }
        }
        let feature =
            |(key, value)| as_text(value).map_or(MISSING.to_owned(), |it| format!("{key}={it}"));
        let features: Vec<_> = self.labels.iter().map(feature).collect();
        json!({"resources": resources, "features": features})
    }
}
