//! Keeps the old file's secrets out of the new one, which is stored and goes into user data.
//!
//! Each secret gets a reference in the cloud's secret store.

mod find;
mod looks;

use std::collections::BTreeMap;

use self::{find::Found, looks::is_secret_name};
use super::shell::{Quoting, Script};

/// A shorter value is too likely to turn up elsewhere by chance.
const LEAST_KNOWN_LENGTH: usize = 6;

/// The secrets of the whole file.
pub(super) struct Secrets {
    /// What each reference starts with, such as `ssm:/headcount/main`.
    folder: String,
    /// For each name, the values that it has had, each with its number.
    numbers: BTreeMap<String, BTreeMap<String, usize>>,
    /// The name of each value, to know it again where it has none.
    known: BTreeMap<String, String>,
}

impl Secrets {
    pub(super) fn under(folder: String) -> Self {
        Self { folder, numbers: BTreeMap::new(), known: BTreeMap::new() }
    }

    /// Returns a name that is this secret's alone, and its reference.
    pub(super) fn add(&mut self, name: &str, value: &str) -> (String, String) {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut name = words.collect::<Vec<_>>().join("_").to_uppercase();
        let value = value.trim_matches(['"', '\'']);
        if value.len() >= LEAST_KNOWN_LENGTH {
            self.known.entry(value.to_owned()).or_insert_with(|| name.clone());
        }
        let values = self.numbers.entry(name.clone()).or_default();
        // A value that the old file was not expected to have is that same secret, if it turns up.
        let next = if value.is_empty() || values.contains_key("") { 1 } else { values.len() + 1 };
        if let number @ 2.. = *values.entry(value.to_owned()).or_insert(next) {
            name = format!("{name}_{number}");
        }
        let reference = format!("{}/{}", self.folder, name.to_lowercase().replace('_', "-"));
        (name, reference)
    }

    /// The secrets in a text, in order. `quoting` has an item for each of its bytes.
    pub(super) fn parts_of(&self, text: &str, quoting: &[Quoting]) -> Vec<Found> {
        find::find(text, quoting, &self.known)
    }

    /// Whether a value of this name is a secret, or holds one.
    pub(super) fn is_secret(&self, name: &str, value: &str) -> bool {
        (is_secret_name(name) && !looks::is_harmless(name, value))
            || !self.parts_of(value, &Script::parse(value).quoting).is_empty()
    }
}
