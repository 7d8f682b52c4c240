//! Names and quantities that both the cluster file and the model are made of.

mod duration;
mod ids;
mod money;
mod resources;

pub use duration::{Duration, Limit};
pub use ids::{ClusterName, Digest, InstanceType, LaunchId, NodeId, PoolId, Subnet, Zone};
pub use money::Dollars;
pub use resources::{Amount, Resources};

/// A length as a count of nodes or jobs, which are far fewer than `u32::MAX`.
pub fn count(len: usize) -> u32 {
    u32::try_from(len).unwrap_or(u32::MAX)
}

/// `1 node`, `2 nodes`.
pub fn plural(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The items as text, with `separator` between them.
pub fn join(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Serializes a type as the text of its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        $crate::units::schema_as!($type: String);

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Gives a type the JSON Schema of the plain one that it is written as.
macro_rules! schema_as {
    ($type:ty: $plain:ty) => {
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                <$plain>::json_schema(generator)
            }
        }
    };
}
pub(crate) use schema_as;

schema_as!(Dollars: f64);
schema_as!(Resources: std::collections::BTreeMap<String, f64>);
schema_as!(InstanceType: String);
schema_as!(PoolId: String);
schema_as!(Subnet: String);
schema_as!(Zone: String);

/// Displays a fieldless enum as the word that it is stored as.
macro_rules! display_as_stored {
    ($($type:ty),+) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}
pub(crate) use display_as_stored;
