//! Names the cluster and its pools. An old name is kept if it is valid, and any change is reported.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use headcount_core::config::MAX_POOLS;

use super::notes::Notes;

const MAX_LENGTH: usize = 32;

/// A cluster's name has only lower-case letters, digits and hyphens.
pub(super) fn cluster(old: &str, notes: &mut Notes) -> String {
    let name = fitted(&old.to_lowercase(), |c| c.is_ascii_alphanumeric());
    if name != old {
        notes.warn(format!("The cluster `{old}` is now `{name}`. Deploy the stack by that name."));
    }
    name
}

/// Returns the pool's name for each of the old names. GCP takes no capitals.
pub(super) fn pools(
    old_names: &[String],
    takes_capitals: bool,
    notes: &mut Notes,
) -> Result<BTreeMap<String, String>> {
    ensure!(
        old_names.len() <= MAX_POOLS,
        "it has {} kinds of worker, and a cluster has at most {MAX_POOLS} pools; remove some",
        old_names.len()
    );
    if old_names.is_empty() {
        notes.warn("The old file launches no workers, so the new one has no pools. Add one.");
    }
    let valid_form = |old: &str| {
        let old = if takes_capitals { old.to_owned() } else { old.to_lowercase() };
        let old = old.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
        fitted(if old.is_empty() { "pool" } else { old }, |c| c.is_ascii_alphanumeric() || c == '_')
    };
    // A name that has to change must not take one that can stay.
    let mut taken: BTreeSet<_> =
        old_names.iter().filter(|old| valid_form(old) == **old).cloned().collect();
    let mut names = BTreeMap::new();
    for old in old_names {
        let mut name = valid_form(old);
        if name != *old {
            let (stem, mut number) = (name.clone(), 1);
            while !taken.insert(name.clone()) {
                number += 1;
                name = format!("{stem:.28}-{number}");
            }
            notes.warn(format!("`{old}` can't be a pool's name, so its pool is `{name}`."));
        }
        names.insert(old.clone(), name);
    }
    Ok(names)
}

fn fitted(name: &str, is_allowed: fn(char) -> bool) -> String {
    name.chars().map(|c| if is_allowed(c) { c } else { '-' }).take(MAX_LENGTH).collect()
}
