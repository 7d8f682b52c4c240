//! What a machine has and what a job needs: CPUs, memory, GPUs and anything else with a name.
//!
//! Both are [`Resources`], and the planner's main question of them is how many of one fit in
//! another.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{join, printable};

/// A quantity of one resource. Jobs may ask for a fraction, such as a tenth of a GPU, so it is
/// exact to a ten-thousandth: with floats, three tenths would not hold three such jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(u64);

impl Amount {
    /// None of the resource.
    pub const ZERO: Self = Self(0);
    /// How many stored steps make one unit.
    const SCALE: u64 = 10_000;

    /// This many whole units.
    pub const fn whole(units: u64) -> Self {
        Self(units.saturating_mul(Self::SCALE))
    }

    /// The number of whole units, with any fraction dropped.
    pub const fn floor(self) -> u64 {
        self.0 / Self::SCALE
    }

    /// The sum, which saturates.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or zero if `other` is the larger.
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The product, which saturates.
    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    /// One of `parts` equal shares, rounded down so that they never add up to more.
    pub fn split(self, parts: u64) -> Self {
        Self(self.0 / parts.max(1))
    }

    /// How many of `each` fit in this, or `u32::MAX` if `each` is zero.
    pub fn holds(self, each: Self) -> u32 {
        self.0.checked_div(each.0).and_then(|count| count.try_into().ok()).unwrap_or(u32::MAX)
    }

    #[expect(clippy::cast_precision_loss, reason = "exact far beyond any machine's size")]
    fn as_f64(self) -> f64 {
        self.0 as f64 / Self::SCALE as f64
    }
}

impl TryFrom<f64> for Amount {
    type Error = String;

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "range is checked")]
    fn try_from(units: f64) -> Result<Self, String> {
        if (0.0..=1e15).contains(&units) {
            // The tiniest request still takes some room, or a node would hold any number of them.
            Ok(Self(((units * 1e4).round() as u64).max((units > 0.0).into())))
        } else {
            Err(format!("{units} is not an amount; write a number from 0 up"))
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_multiple_of(Self::SCALE) {
            serializer.serialize_u64(self.floor())
        } else {
            serializer.serialize_f64(self.as_f64())
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_f64().fmt(f)
    }
}

/// The resource that stands for the disk that jobs work on, where a scheduler counts it.
pub const DISK: &str = "disk_mib";

/// Named amounts: what a machine has, or a job needs. Stored as a map with the zeros left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    /// CPUs, as the scheduler counts them.
    pub cpus: Amount,
    /// Memory, in MiB.
    pub memory_mib: Amount,
    /// GPUs of all models together.
    pub gpus: Amount,
    /// GPUs by model (`gpus:a100`), and resources that the user has named. It never holds a zero,
    /// so that equal resources always compare and hash as equal.
    named: BTreeMap<String, Amount>,
}

impl Resources {
    /// Whole amounts of the three common resources, and nothing else.
    pub fn new(cpus: u64, memory_mib: u64, gpus: u64) -> Self {
        let [cpus, memory_mib, gpus] = [cpus, memory_mib, gpus].map(Amount::whole);
        Self { cpus, memory_mib, gpus, named: BTreeMap::new() }
    }

    /// The amount of the resource with this name, which is zero if there is none.
    pub fn get(&self, name: &str) -> Amount {
        match name {
            "cpus" => self.cpus,
            "memory_mib" => self.memory_mib,
            "gpus" => self.gpus,
            _ => self.named.get(name).copied().unwrap_or_default(),
        }
    }

    /// Replaces the amount of the resource with this name.
    pub fn set(&mut self, name: &str, amount: Amount) {
        match name {
            "cpus" => self.cpus = amount,
            "memory_mib" => self.memory_mib = amount,
            "gpus" => self.gpus = amount,
            _ if amount == Amount::ZERO => drop(self.named.remove(name)),
            _ => drop(self.named.insert(name.to_owned(), amount)),
        }
    }

    /// Everything but CPUs, memory and the total of GPUs.
    pub fn named(&self) -> impl Iterator<Item = (&str, Amount)> {
        self.named.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    /// The model of its GPUs, such as `t4`, if that is known.
    pub fn gpu_model(&self) -> Option<&str> {
        self.named().filter_map(|(name, _)| name.strip_prefix("gpus:")).last()
    }

    /// Keeps the total of GPUs, and drops their count by model.
    pub(crate) fn forget_gpu_model(&mut self) {
        self.named.retain(|name, _| !name.starts_with("gpus:"));
    }

    /// Every amount that isn't zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Amount)> {
        let common = [("cpus", self.cpus), ("memory_mib", self.memory_mib), ("gpus", self.gpus)];
        common.into_iter().filter(|(_, amount)| *amount > Amount::ZERO).chain(self.named())
    }

    /// Whether every amount is zero.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether there is any amount of GPU, even a fraction of one.
    pub fn has_gpus(&self) -> bool {
        self.gpus > Amount::ZERO
    }

    /// How many of `each` fit in this. The scarcest resource decides, and the answer is `u32::MAX`
    /// if `each` is empty.
    pub fn holds(&self, each: &Self) -> u32 {
        let common = (self.cpus.holds(each.cpus))
            .min(self.memory_mib.holds(each.memory_mib))
            .min(self.gpus.holds(each.gpus));
        each.named().fold(common, |least, (name, amount)| least.min(self.get(name).holds(amount)))
    }

    /// The fraction of a machine that this takes, by whichever of CPUs, memory and GPUs it takes
    /// most of. It is at most 1.
    pub fn share_of(&self, machine: &Self) -> f64 {
        let pairs = [
            (self.cpus, machine.cpus),
            (self.memory_mib, machine.memory_mib),
            (self.gpus, machine.gpus),
        ];
        let known = pairs.into_iter().filter(|(_, whole)| *whole > Amount::ZERO);
        known.map(|(part, whole)| part.as_f64() / whole.as_f64()).fold(0.0, f64::max).min(1.0)
    }

    /// Every amount multiplied by `count`.
    pub fn times(&self, count: u32) -> Self {
        self.iter().map(|(name, amount)| (name, amount.times(count))).collect()
    }

    /// Adds each of the other's amounts to its own.
    pub fn add(&mut self, more: &Self) {
        for (name, amount) in more.iter() {
            self.set(name, self.get(name).plus(amount));
        }
    }

    /// Takes away `count` of `each`, stopping at zero.
    pub fn take(&mut self, each: &Self, count: u32) {
        for (name, amount) in each.iter() {
            self.set(name, self.get(name).minus(amount.times(count)));
        }
    }
}

impl<Name: AsRef<str>> Extend<(Name, Amount)> for Resources {
    fn extend<I: IntoIterator<Item = (Name, Amount)>>(&mut self, amounts: I) {
        for (name, amount) in amounts {
            self.set(name.as_ref(), amount);
        }
    }
}

impl<Name: AsRef<str>> FromIterator<(Name, Amount)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Amount)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        resources.extend(amounts);
        resources
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.iter().collect::<BTreeMap<_, _>>().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::<String, Amount>::deserialize(input)?.into_iter().collect())
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A job chooses the names that it asks for.
        let amounts = self.iter().map(|(name, amount)| format!("{}={amount}", printable(name)));
        f.write_str(&join(amounts, " "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Resources {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn fractions_add_up_exactly() {
        assert_eq!(parse(r#"{"gpus": 0.3}"#).holds(&parse(r#"{"gpus": 0.1}"#)), 3);
    }

    #[test]
    fn the_scarcest_resource_decides() {
        let node = parse(r#"{"cpus": 8, "memory_mib": 1000, "fpga": 2}"#);
        assert_eq!(node.holds(&parse(r#"{"cpus": 1, "memory_mib": 300}"#)), 3);
        assert_eq!(node.holds(&parse(r#"{"cpus": 1, "fpga": 1}"#)), 2);
        assert_eq!(node.holds(&parse(r#"{"cpus": 1, "tpu": 1}"#)), 0);
    }
}
