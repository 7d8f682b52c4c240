//! Finds the values that `headcount init --from` has left for the user to fill in.

use std::collections::BTreeMap;

use super::tree::{Tree, Value};
use crate::config::mistake::Mistake;

/// What the importers write for a value that they can't work out.
const PLACEHOLDER: &str = "FILL IN";
/// `defaults` is looked at in the pools that inherit it. Any text may be meant under the others.
const PASSED_OVER: [&str; 3] = ["defaults", "env", "tags"];

impl Tree {
    /// A mistake for each placeholder, in the order of the file. `defaults` must be folded in.
    pub(in crate::config) fn placeholders(&self) -> Vec<Mistake> {
        // One place in the file may have been copied into every pool.
        let mut by_place = BTreeMap::new();
        for (key, value) in self.entries().filter(|(key, _)| !PASSED_OVER.contains(key)) {
            value.find_placeholders(key, &mut by_place);
        }
        by_place.into_values().collect()
    }

    fn find_placeholders(&self, key: &str, found: &mut BTreeMap<usize, Mistake>) {
        match &self.value {
            Value::Scalar(text) if is_placeholder(text) => {
                found.entry(self.span.start).or_insert_with(|| {
                    let cause = format!("`{key}` has not been filled in");
                    let fix = format!("write your own value in place of {PLACEHOLDER}");
                    Mistake::new(cause, fix).at(&self.span)
                });
            }
            Value::List(items) => items.iter().for_each(|it| it.find_placeholders(key, found)),
            _ => {
                // A pool may have any name.
                let is_read = |name: &str| key == "pools" || !PASSED_OVER.contains(&name);
                for (name, value) in self.entries().filter(|(name, _)| is_read(name)) {
                    value.find_placeholders(name, found);
                }
            }
        }
    }
}

/// It is a whole value, or the vault or the project in a secret's reference.
fn is_placeholder(text: &str) -> bool {
    let store = text.split_once(':').filter(|(store, _)| store.chars().all(char::is_alphabetic));
    let vault = store.and_then(|(_, name)| name.split_once('/')).map(|(vault, _)| vault);
    vault.unwrap_or(text) == PLACEHOLDER
}
