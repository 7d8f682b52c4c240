use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de};

use super::{Aws, Azure, Gcp, Machines, Schedule};
use crate::units::{
    Dollars, Duration, InstanceType, Limit, Resources, display_as_stored, serde_as_text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// Slurm partitions, or Grid Engine or ClearML queues. Required, except on Ray.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<String>,
    /// What jobs can ask for by name. On Ray, labels: `KEY=VALUE`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// Amounts that each node has, beside or in place of `cpus`, `memory_mib` and `gpus`.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub resources: Resources,
    /// Higher is tried first, whatever the price.
    #[serde(default)]
    pub priority: i32,

    /// The most nodes that the pool may have.
    pub max_nodes: u32,
    /// Kept whether or not there is work.
    #[serde(default)]
    pub min_nodes: u32,
    /// Kept idle, beside those that work.
    #[serde(default)]
    pub spare_nodes: u32,
    /// Other values for those two, by the clock. The first that applies wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<Schedule>,

    /// How long a node with no job is kept: a duration, `auto` or `never`.
    #[serde(default = "five_minutes")]
    pub idle_timeout: IdleTimeout,
    /// How long a node may take to join.
    #[serde(default = "minutes::<15>")]
    pub boot_timeout: Duration,
    /// How long a node may be unreachable before it is ended, with its jobs.
    #[serde(default = "minutes::<10>")]
    pub unhealthy_timeout: Duration,
    /// The age at which a node is retired.
    #[serde(default)]
    pub expire_after: Limit,

    /// `spot`, `on-demand`, or both in order of preference.
    #[serde(default = "on_demand")]
    pub capacity_type: Vec<CapacityType>,
    /// How long the first capacity type must be refused before the second is tried.
    #[serde(default)]
    pub fallback_after: Duration,

    /// `terminate`, or `stop` to keep the disk for a faster start.
    #[serde(default)]
    pub on_idle: OnIdle,
    /// Without it, `max_nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_stopped_nodes: Option<u32>,
    /// How long a stopped node is kept.
    #[serde(default = "a_week")]
    pub stopped_timeout: Limit,

    /// Dollars, or dollars by instance type, in place of the cloud's prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<Prices>,
    /// In dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<Dollars>,
    /// In dollars, by the UTC calendar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_month: Option<Dollars>,

    /// Mounted on every boot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// Variables that a node fetches on every boot: references, never values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Secret>,
    /// Variables for a node's commands and its daemon.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Run as root on the first boot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_commands: Vec<String>,
    /// Run on every boot, in place of the built-in join.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub start_commands: Vec<String>,

    /// Machines on EC2. A pool has exactly one of this and the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aws: Option<Arc<Aws>>,
    /// Machines on Compute Engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gcp: Option<Arc<Gcp>>,
    /// Machines on Azure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) azure: Option<Arc<Azure>>,
}

fn minutes<const N: u64>() -> Duration {
    Duration::minutes(N)
}

fn five_minutes() -> IdleTimeout {
    IdleTimeout::Fixed(Limit::After(Duration::minutes(5)))
}

fn a_week() -> Limit {
    Limit::After(Duration::hours(7 * 24))
}

fn on_demand() -> Vec<CapacityType> {
    vec![CapacityType::OnDemand]
}

impl Pool {
    /// A checked pool has exactly one.
    pub fn machines(&self) -> Machines {
        let other =
            self.gcp.clone().map(Machines::Gcp).or_else(|| self.azure.clone().map(Machines::Azure));
        other.unwrap_or_else(|| Machines::Aws(self.aws.clone().unwrap_or_default()))
    }

    pub fn min_nodes_at(&self, now: Timestamp) -> u32 {
        self.scheduled(now, |schedule| schedule.min_nodes).unwrap_or(self.min_nodes)
    }

    pub fn spare_nodes_at(&self, now: Timestamp) -> u32 {
        self.scheduled(now, |schedule| schedule.spare_nodes).unwrap_or(self.spare_nodes)
    }

    fn scheduled(&self, now: Timestamp, floor: fn(&Schedule) -> Option<u32>) -> Option<u32> {
        self.schedules.iter().filter(|schedule| schedule.covers(now)).find_map(floor)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    Spot,
    OnDemand,
}

display_as_stored!(CapacityType);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleTimeout {
    /// Learnt from the pool's own arrivals and boots.
    Auto,
    Fixed(Limit),
}

impl FromStr for IdleTimeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse().map(Self::Fixed).map_err(|advice| format!("{advice} or auto"))
    }
}

impl fmt::Display for IdleTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(limit) => limit.fmt(f),
        }
    }
}

serde_as_text!(IdleTimeout);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnIdle {
    #[default]
    Terminate,
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// Such as `10.0.0.5:/home`.
    pub source: String,
    /// Where it goes.
    pub path: String,
    /// For `mount -t`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// For `mount -o`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<String>,
}

/// Where a node fetches a secret from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub(crate) store: &'static str,
    pub(crate) name: String,
}

impl Secret {
    /// Each with the cloud whose nodes can read it.
    const STORES: [(&str, &str); 4] =
        [("ssm", "aws"), ("secretsmanager", "aws"), ("gcp", "gcp"), ("keyvault", "azure")];

    pub(super) fn suits(&self, cloud: &str) -> bool {
        Self::STORES.contains(&(self.store, cloud))
    }

    pub(super) const FORMS: &str = "write ssm:/PARAMETER or secretsmanager:NAME on AWS, gcp:PROJECT/NAME on GCP, or keyvault:VAULT/NAME on Azure";
}

impl FromStr for Secret {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (store, name) = text.split_once(':').unwrap_or_default();
        match Self::STORES.into_iter().find(|(known, _)| *known == store) {
            Some((store, cloud)) if !name.is_empty() && (cloud == "aws" || name.contains('/')) => {
                Ok(Self { store, name: name.to_owned() })
            }
            // The text is left out, since it may well be the secret itself.
            _ => Err(format!("a secret must be a reference, never a value; {}", Self::FORMS)),
        }
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.store, self.name)
    }
}

serde_as_text!(Secret);

/// What a pool's machines cost an hour, in place of the cloud's list prices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Prices {
    Flat(Dollars),
    ByType(BTreeMap<InstanceType, Dollars>),
}

impl Prices {
    pub fn of(&self, instance_type: &InstanceType) -> Option<Dollars> {
        match self {
            Self::Flat(price) => Some(*price),
            Self::ByType(prices) => prices.get(instance_type).copied(),
        }
    }
}

// By hand, because `untagged` would say only that no variant matched.
impl<'de> Deserialize<'de> for Prices {
    fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Prices;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("dollars such as 0.17, or a map from instance type to dollars")
            }

            fn visit_f64<E: de::Error>(self, dollars: f64) -> Result<Prices, E> {
                dollars.try_into().map(Prices::Flat).map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, dollars: u64) -> Result<Prices, E> {
                self.visit_str(&dollars.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Prices, E> {
                let not_a_number = |_| E::invalid_value(de::Unexpected::Str(text), &Self);
                self.visit_f64(text.parse().map_err(not_a_number)?)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Prices, A::Error> {
                Deserialize::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(Prices::ByType)
            }
        }

        input.deserialize_any(Visitor)
    }
}
