//! Parses Grid Engine's *complexes*, the named attributes that hosts offer and jobs ask for. It
//! takes the table that `qconf -sc` prints, and says what each complex means for the choice of a
//! machine.
//!
//! Each site defines its own, so a request such as `-l gpu=2` can't be read without that table. A
//! *consumable* complex is one that running jobs use up.

use headcount_core::units::{Amount, Resources, join};

use super::{pattern, settings};

/// The standard complexes by which a job can ask for a host's memory.
const MEMORY: [&str; 5] = ["h_vmem", "s_vmem", "mem_free", "virtual_free", "mem_total"];

/// What a complex stands for in our terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// The number of job slots, which we count as CPUs.
    Slots,
    /// One of the complexes in [`MEMORY`].
    Memory,
    /// A consumable with one of the usual names for GPUs.
    Gpus,
    /// Any other consumable. It is a licence if it is counted for the whole cluster, and otherwise
    /// a host's resource of that name.
    Counted,
    /// A job that asks for it gets its hosts to itself.
    Exclusive,
    /// A boolean, which a host either has or lacks.
    Feature,
    /// A limit or a description, such as a run time.
    Other,
}

/// The definition of one complex.
#[derive(Debug)]
pub(super) struct Complex {
    pub(super) name: String,
    pub(super) meaning: Meaning,
    /// Whether running jobs use it up.
    pub(super) consumable: bool,
    /// Whether a job uses the amount once, rather than once for each of its slots.
    pub(super) per_job: bool,
    /// How much of a consumable is used by a job that doesn't ask for it.
    pub(super) default: String,
    /// Whether only a job that asks for it may run where it is defined.
    pub(super) is_forced: bool,
    /// Its type, such as `MEMORY`.
    kind: String,
    /// How a request must compare with a value, such as `<=`.
    relation: String,
}

/// All of the cluster's complexes.
#[derive(Debug)]
pub(super) struct Complexes {
    pub(super) all: Vec<Complex>,
    /// The table as `qconf -sc` printed it. Adding a complex means sending the whole table back.
    pub(super) text: String,
}

impl Complexes {
    /// Parses the table, whose columns are name, shortcut, type, relation, requestable, consumable,
    /// default and urgency. A line that is too short is skipped.
    pub(super) fn parse(text: &str) -> Self {
        let all = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
            let cells: Vec<_> = line.split_whitespace().collect();
            let [name, _, kind, relation, requestable, consumable, default, ..] = cells[..] else {
                return None;
            };
            let (per_job, consumable) = (consumable == "JOB", consumable != "NO");
            let meaning = match name {
                "slots" => Meaning::Slots,
                _ if relation == "EXCL" => Meaning::Exclusive,
                // Unless they are consumable, these cap the job's memory and reserve none on the
                // host.
                "h_vmem" | "s_vmem" if !consumable => Meaning::Other,
                _ if MEMORY.contains(&name) => Meaning::Memory,
                "gpu" | "gpus" | "ngpus" if consumable => Meaning::Gpus,
                _ if consumable => Meaning::Counted,
                // `rerun` is a built-in boolean that describes a queue, and not a machine.
                _ if kind == "BOOL" && name != "rerun" => Meaning::Feature,
                _ => Meaning::Other,
            };
            let (name, default) = (name.to_owned(), default.to_owned());
            Some(Complex {
                name,
                meaning,
                consumable,
                per_job,
                default,
                is_forced: requestable == "FORCED",
                kind: kind.to_owned(),
                relation: relation.to_owned(),
            })
        });
        Self { all: all.collect(), text: text.to_owned() }
    }

    /// Finds a complex by its full name.
    pub(super) fn get(&self, name: &str) -> Option<&Complex> {
        self.all.iter().find(|complex| complex.name == name)
    }

    /// The values that we give a host of this size and with these features, each as `NAME=VALUE`.
    pub(super) fn values_for(&self, size: &Resources, features: &[String]) -> Vec<String> {
        let values = self.all.iter().filter_map(|complex| match complex.resource() {
            Some(resource) => {
                // The daemon reports the free memory, but `qsub -w e` goes only by a set value.
                let is_set = complex.consumable || complex.name.ends_with("_free");
                let amount = Some(size.get(resource)).filter(|it| is_set && *it > Amount::ZERO);
                amount.map(|amount| complex.assignment(amount))
            }
            None => (complex.meaning == Meaning::Exclusive
                || complex.meaning == Meaning::Feature && features.contains(&complex.name))
            .then(|| format!("{}=true", complex.name)),
        });
        values.collect()
    }

    /// Lists the complexes whose values we need from each host, as the argument of `qhost -F`.
    pub(super) fn names_to_query(&self, id_complex: &str) -> String {
        let wanted = self.all.iter().filter(|it| it.consumable || it.meaning == Meaning::Feature);
        // The id is asked for even if this table lacks it. It may have been defined since, and a
        // host that was listed without it would be taken for someone else's.
        join(wanted.map(|complex| complex.name.as_str()).chain([id_complex]), ",")
    }
}

impl Complex {
    /// Our name for the resource that it counts, if it counts one.
    pub(super) fn resource(&self) -> Option<&str> {
        match self.meaning {
            Meaning::Slots => Some("cpus"),
            Meaning::Memory => Some("memory_mib"),
            Meaning::Gpus => Some("gpus"),
            Meaning::Counted => Some(&self.name),
            _ => None,
        }
    }

    /// Whether jobs use up amounts of it.
    pub(super) fn is_counted(&self) -> bool {
        self.consumable && self.meaning != Meaning::Exclusive
    }

    /// Parses one of its values. A size comes out in MiB, and a negative value as zero.
    pub(super) fn parse_amount(&self, text: &str) -> Option<Amount> {
        if self.kind == "MEMORY" {
            parse_mib(text)
        } else {
            Amount::try_from(parse_number(text)?.max(0.0)).ok()
        }
    }

    /// Parses one of its values as Grid Engine compares them: a size in bytes, a time in seconds.
    pub(super) fn number(&self, text: &str) -> Option<f64> {
        match self.kind.as_str() {
            _ if text.eq_ignore_ascii_case("infinity") => Some(f64::INFINITY),
            "BOOL" => Some(is_true(text).into()),
            "TIME" => {
                Some(u32::try_from(settings::seconds(text)?).map_or(f64::INFINITY, f64::from))
            }
            _ => parse_number(text),
        }
    }

    /// Whether a queue's or a host's `value` satisfies a job's `request`. If either can't be read,
    /// the job has the benefit of the doubt.
    pub(super) fn is_met(&self, request: &str, value: &str) -> bool {
        let is_match = match self.kind.as_str() {
            "CSTRING" | "HOST" => pattern::matches(&request.to_lowercase(), &value.to_lowercase()),
            "STRING" | "RESTRING" => pattern::matches(request, value),
            _ => {
                let Some((request, value)) = self.number(request).zip(self.number(value)) else {
                    return true;
                };
                let order = request.total_cmp(&value);
                match self.relation.as_str() {
                    "<=" => return order.is_le(),
                    "<" => return order.is_lt(),
                    ">=" => return order.is_ge(),
                    ">" => return order.is_gt(),
                    _ => order.is_eq(),
                }
            }
        };
        is_match != (self.relation == "!=")
    }

    /// Formats `NAME=VALUE` for a host's definition. For a size, `amount` is in MiB.
    pub(super) fn assignment(&self, amount: Amount) -> String {
        format!("{}={amount}{}", self.name, if self.kind == "MEMORY" { "M" } else { "" })
    }
}

/// Parses a size in bytes, such as `2G`, into whole MiB.
pub(super) fn parse_mib(text: &str) -> Option<Amount> {
    Amount::try_from((parse_number(text)?.max(0.0) / 1_048_576.0).floor()).ok()
}

/// Parses a number with an optional suffix. Capital suffixes are powers of 1024, and small ones are
/// powers of 1000.
fn parse_number(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[digits.len()..];
    let mut powers = ["", "k", "m", "g", "t"].iter().zip(0..);
    let (_, power) = powers.find(|(unit, _)| suffix.eq_ignore_ascii_case(unit))?;
    let base: f64 = if suffix.chars().all(char::is_uppercase) { 1024.0 } else { 1000.0 };
    Some(digits.parse::<f64>().ok()? * base.powi(power))
}

/// Whether a boolean's value is true. Grid Engine writes it either as a word or as a number.
pub(super) fn is_true(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.parse::<f64>().is_ok_and(|number| number > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_case_of_a_suffix_matters() {
        assert_eq!(parse_mib("2G"), Some(Amount::whole(2048)));
        assert_eq!(parse_mib("2g"), Some(Amount::whole(1907)));
        assert_eq!(parse_mib("-1.5G"), Some(Amount::ZERO));
        assert_eq!(parse_mib("infinity"), None);
    }
}
