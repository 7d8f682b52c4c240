use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::serde_as_text;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )+};
}

ids! {
    /// The cloud's instance id. Addresses and host names are reused; this never is.
    NodeId,
    PoolId,
    LaunchId,
    InstanceType,
    Zone,
    Subnet,
    /// A short hash that tells whether two values are the same.
    Digest,
}

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        let json = serde_json::to_vec(value).expect("our types have text keys");
        let hash = Sha256::digest(json).iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        format!("{hash:016x}").into()
    }
}

/// The name that a stack's table, queues, functions and tags are derived from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterName(String);

impl ClusterName {
    /// Leaves room for our prefix and suffixes in the 64 characters of a function's name.
    const MAX_LEN: usize = 32;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The table's name, the stem of every other resource's, and our mark in a scheduler.
    pub fn qualified(&self) -> String {
        format!("headcount-{self}")
    }
}

impl FromStr for ClusterName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if (1..=Self::MAX_LEN).contains(&text.len()) && text.chars().all(allowed) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "`{text}` is not a cluster name; use up to {} lower-case letters, digits and hyphens",
            Self::MAX_LEN
        ))
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(ClusterName);
