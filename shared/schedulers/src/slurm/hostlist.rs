//! Reads Slurm's short form for a list of nodes, in which `a,b[08-10]` is `a,b08,b09,b10`.

/// The most names that are read from one list. No cluster has more nodes.
const MOST_NAMES: usize = 65_536;

/// Splits a list into its items, each of which may still have brackets.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let items = list.split(move |c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ',' && !in_brackets
    });
    items.filter(|item| !item.is_empty())
}

/// Every name in a list.
pub(super) fn names(list: &str) -> impl Iterator<Item = String> {
    items(list).flat_map(expand).take(MOST_NAMES)
}

fn expand(item: &str) -> Vec<String> {
    let brackets =
        item.split_once('[').and_then(|(start, rest)| Some((start, rest.split_once(']')?)));
    let Some((start, (ranges, end))) = brackets else { return vec![item.to_owned()] };
    let ends = expand(end);
    let numbers = ranges.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len().min(20);
        Some((first.parse::<u64>().ok()?..=last.parse().ok()?).map(move |n| format!("{n:0width$}")))
    });
    let names = numbers
        .flatten()
        .flat_map(|number| ends.iter().map(move |end| format!("{start}{number}{end}")));
    if ends.is_empty() { vec![] } else { names.take(MOST_NAMES).collect() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_is_expanded_with_its_zeros() {
        let names = |list| super::names(list).collect::<Vec<_>>().join(" ");
        assert_eq!(
            names("a,i-0c[08-10,7],r[1-2]n[3,4]"),
            "a i-0c08 i-0c09 i-0c10 i-0c7 r1n3 r1n4 r2n3 r2n4"
        );
        assert_eq!(names(""), "");
        assert_eq!(super::names("n[0-99999999999]").count(), super::MOST_NAMES);
    }
}
