//! Parses the settings that Slurm's controller runs with, from `scontrol show config` and
//! `scontrol -o show partitions`. Those are `slurm.conf` as last read, with its defaults filled in.

/// The settings of the whole cluster, or of one partition.
pub(super) struct Conf<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Conf<'a> {
    /// Parses lines such as `TreeWidth = 16`.
    pub(super) fn of_cluster(output: &'a str) -> Self {
        let pairs = output.lines().filter_map(|line| line.split_once('='));
        Self(pairs.map(|(key, value)| (key.trim(), value.trim())).collect())
    }

    /// Parses a line of `Key=value` pairs for each partition.
    pub(super) fn of_partitions(output: &'a str) -> Vec<Self> {
        Self::of_records(output, "PartitionName")
    }

    /// Parses each line of `Key=value` pairs that starts with this key.
    pub(super) fn of_records(output: &'a str, first_key: &str) -> Vec<Self> {
        let lines = output.lines().filter(|line| line.split('=').next() == Some(first_key));
        let pairs = |line: &'a str| line.split(' ').filter_map(|it| it.split_once('=')).collect();
        lines.map(|line| Self(pairs(line))).collect()
    }

    /// Whether this version of Slurm has the setting at all.
    pub(super) fn knows(&self, key: &str) -> bool {
        self.0.iter().any(|(it, _)| *it == key)
    }

    /// A setting's value, or `None` if it has any of Slurm's words for no value.
    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.0.iter().find(|(it, _)| *it == key)?;
        (!matches!(*value, "" | "(null)" | "NONE" | "UNLIMITED" | "GLOBAL")).then_some(value)
    }

    /// The number that a setting's value starts with, as in `600 sec`.
    pub(super) fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.split(' ').next()?.parse().ok()
    }

    /// The items of a setting that is a list. One that may have several lines is printed with
    /// numbers, as `Prolog[0]`.
    pub(super) fn items(&self, key: &str) -> Vec<&'a str> {
        let numbered = (0..self.0.len()).map_while(|index| self.get(&format!("{key}[{index}]")));
        self.get(key).into_iter().flat_map(|list| list.split(',')).chain(numbered).collect()
    }

    /// Whether a list has this item. Slurm ignores case, and prints some lists in capitals.
    pub(super) fn has(&self, key: &str, item: &str) -> bool {
        self.items(key).iter().any(|it| it.eq_ignore_ascii_case(item))
    }

    /// The controller's version, such as `24.11.5`.
    pub(super) fn version(&self) -> Option<&'a str> {
        self.get("SLURM_VERSION")
    }

    /// Whether jobs are allocated memory as well as CPUs, or `None` if these settings don't say.
    pub(super) fn counts_memory(&self) -> Option<bool> {
        self.get("SelectTypeParameters").map(|value| value.contains("MEMORY"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_in_each_form_that_slurm_prints() {
        let conf = Conf::of_cluster("A = x,y=1\nB[0] = /x\nB[1] = /y\nBs = z\nC = (null)\njunk");
        let lists = ["A", "B", "C", "D"].map(|key| conf.items(key).join(" "));
        assert_eq!(lists, ["x y=1", "/x /y", "", ""]);
    }
}
