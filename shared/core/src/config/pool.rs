use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de};

use super::{Aws, Azure, Gcp, Machines, Schedule};
use crate::units::{
    Dollars, Duration, InstanceType, Limit, Resources, display_as_stored, serde_as_text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub resources: Resources,
    /// Higher is tried first.
    #[serde(default)]
    pub priority: i32,

    pub max_nodes: u32,
    #[serde(default)]
    pub min_nodes: u32,
    #[serde(default)]
    pub spare_nodes: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<Schedule>,

    #[serde(default = "five_minutes")]
    pub idle_timeout: Limit,
    #[serde(default = "minutes::<15>")]
    pub boot_timeout: Duration,
    #[serde(default = "minutes::<10>")]
    pub unhealthy_timeout: Duration,
    #[serde(default)]
    pub expire_after: Limit,

    /// In order of preference.
    #[serde(default = "on_demand")]
    pub capacity_type: Vec<CapacityType>,
    #[serde(default)]
    pub fallback_after: Duration,

    #[serde(default)]
    pub on_idle: OnIdle,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_stopped_nodes: Option<u32>,
    #[serde(default = "a_week")]
    pub stopped_timeout: Limit,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<Prices>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<Dollars>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_per_month: Option<Dollars>,

    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Secret>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_commands: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub start_commands: Vec<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub aws: Option<Arc<Aws>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gcp: Option<Arc<Gcp>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) azure: Option<Arc<Azure>>,
}

fn minutes<const N: u64>() -> Duration {
    Duration::minutes(N)
}

fn five_minutes() -> Limit {
    Limit::After(Duration::minutes(5))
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    Spot,
    OnDemand,
}

display_as_stored!(CapacityType);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnIdle {
    #[default]
    Terminate,
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub source: String,
    pub path: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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
