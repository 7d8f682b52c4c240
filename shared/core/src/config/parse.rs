//! From the bytes of a cluster file to a checked [`Config`], or to the mistakes that are in it.

use super::{
    check::{check, count_pools},
    clouds::CLOUDS,
    cluster::Config,
    findings::{Findings, List, Mistakes, Warning},
    yaml::{self, Tree},
};
use crate::units::PoolId;

impl Config {
    /// Reads and checks a cluster file. `path` is only used to name it in messages.
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Mistakes> {
        Self::parse_with_warnings(path, bytes).map(|(config, _)| config)
    }

    /// Does as [`Config::parse`] does, and also returns a warning for each doubtful value.
    pub fn parse_with_warnings(path: &str, bytes: &[u8]) -> Result<(Self, Vec<Warning>), Mistakes> {
        let text = yaml::decode(bytes).map_err(|one| List::from(one).into_mistakes(path, ""))?;
        let (config, warnings) =
            Self::from_text(text).map_err(|all| all.into_mistakes(path, text))?;
        Ok((config, warnings.into_warnings(path, text)))
    }

    fn from_text(text: &str) -> Result<(Self, List), List> {
        let mut tree = Tree::parse(text)?;
        let mut findings = Findings::default();
        yaml::doubt_markup(text, &mut findings);
        // What is left of such a value would only lead to messages that miss the cause.
        if !findings.mistakes.is_empty() {
            return Err(findings.mistakes);
        }
        count_pools(&tree)?;
        tree.fold_defaults(&CLOUDS.map(|cloud| cloud.key))?;
        tree.respell();
        // Reading would stop at the first of them, or take one as text.
        let placeholders = tree.placeholders();
        if !placeholders.is_empty() {
            return Err(List::at_length(placeholders));
        }
        let config = tree.read_file::<Self>()?;
        check(&config, &tree, &mut findings);
        let Findings { mistakes, warnings } = findings;
        if mistakes.is_empty() { Ok((config, warnings)) } else { Err(mistakes) }
    }

    /// Finds the pool that comes first in the file that this was read from. `pools` is sorted by
    /// name, so it doesn't remember.
    pub fn first_pool_in(&self, bytes: &[u8]) -> Option<&PoolId> {
        let tree = Tree::parse(yaml::decode(bytes).ok()?).ok()?;
        self.pools.keys().min_by_key(|id| tree.span_of(&["pools", id.as_str()]).start)
    }
}
