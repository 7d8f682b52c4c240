//! Names what a job lacks, when no machine could ever hold it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::{Amount, Resources, printable};

/// A resource of which no machine has as much as a job needs on one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// The resource's name.
    pub resource: String,
    /// How much of it the job needs.
    pub needed: Amount,
    /// The most that any machine has.
    pub most: Amount,
    /// If none has any, a resource that some have and whose name is nearly the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub similar: Option<String>,
}

impl Shortfall {
    /// Finds what machines of these sizes lack for `each`, and prefers a resource that they lack
    /// altogether. It is `None` if each amount can be had, even if no one machine has them all.
    pub fn of(each: &Resources, sizes: &[&Resources]) -> Option<Self> {
        let amounts = each.iter().filter_map(|(name, needed)| {
            Some((name, needed, sizes.iter().map(|size| size.get(name)).max()?))
        });
        let short = amounts.filter(|(_, needed, most)| most < needed);
        let (name, needed, most) = short.min_by_key(|(.., most)| *most > Amount::ZERO)?;
        let is_similar = |other: &&str| {
            strsim::osa_distance(&other.to_lowercase(), &name.to_lowercase())
                <= name.len().min(8) / 4
        };
        let mut names = sizes.iter().flat_map(|size| size.named()).map(|(name, _)| name);
        let similar = names.find(is_similar).filter(|_| most == Amount::ZERO);
        Some(Self { resource: name.to_owned(), needed, most, similar: similar.map(str::to_owned) })
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { needed, most, .. } = *self;
        // A job chooses the names that it asks for.
        let name = printable(&self.resource);
        if most > Amount::ZERO {
            let start = "no instance type in its pools is large enough";
            return write!(f, "{start}: it needs {name}={needed}, and the most is {most}");
        }
        write!(f, "none of its pools has the resource `{name}`")?;
        self.similar.iter().try_for_each(|it| write!(f, ", but there is `{}`", printable(it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_the_resource_that_is_missing_or_too_small() {
        let parse = |json: &str| serde_json::from_str::<Resources>(json).unwrap();
        let sizes = [r#"{"cpus": 4, "licence": 1}"#, r#"{"cpus": 2, "gpus": 1}"#].map(parse);
        let says = |json| Shortfall::of(&parse(json), &sizes.each_ref()).map(|it| it.to_string());
        assert!(says(r#"{"cpus": 8}"#).unwrap().ends_with("needs cpus=8, and the most is 4"));
        let misspelt = says(r#"{"cpus": 8, "License": 1}"#).unwrap();
        assert!(misspelt.ends_with("the resource `License`, but there is `licence`"));
        assert!(says(r#"{"tpu": 1}"#).unwrap().ends_with("has the resource `tpu`"));
        assert_eq!(says(r#"{"cpus": 4, "gpus": 1}"#), None);
    }
}
