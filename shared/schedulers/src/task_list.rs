//! Reads the list of an array's tasks, such as `3,5-11:2`, as the batch schedulers print it.

/// Returns the first task, the step and the count of each range in an array's list, or `None` for
/// one that is malformed. For example, `3,5-11:2` means task 3, then every second task from 5 to
/// 11.
fn task_ranges(list: &str) -> impl Iterator<Item = Option<(u32, u32, u32)>> {
    list.split(',').map(|range| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, step]: [u32; 3] =
            [first.parse().ok()?, last.parse().ok()?, step.parse().ok()?];
        Some((first, step, last.checked_sub(first)?.checked_div(step)?.checked_add(1)?))
    })
}

/// Returns the first task number and the count of tasks in an array's list, or `None` if the list
/// is malformed.
pub(crate) fn parse_task_ranges(list: &str) -> Option<(u32, u32)> {
    let mut ranges = task_ranges(list);
    let (first, _, count) = ranges.next()??;
    Some((first, ranges.try_fold(count, |count, range| count.checked_add(range?.2))?))
}

/// Returns how many tasks come before `task` in an array's list, or `None` if it isn't there.
pub(crate) fn task_position(list: &str, task: u32) -> Option<u32> {
    let mut before = 0_u32;
    for range in task_ranges(list) {
        let (first, step, count) = range?;
        let offset = task.checked_sub(first).filter(|offset| offset.is_multiple_of(step));
        if let Some(index) = offset.map(|offset| offset / step).filter(|index| *index < count) {
            return before.checked_add(index);
        }
        before = before.checked_add(count)?;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_the_tasks_of_a_list() {
        assert_eq!(parse_task_ranges("3,5-11:2"), Some((3, 5)));
        assert_eq!(parse_task_ranges("1-400"), Some((1, 400)));
        for broken in ["", "1-9:0", "9-1", "1,2,...", "0-4294967295"] {
            assert_eq!(parse_task_ranges(broken), None, "{broken}");
        }
    }

    #[test]
    fn finds_a_task_in_a_list() {
        let positions = [2, 3, 5, 6, 11, 13].map(|task| task_position("3,5-11:2", task));
        assert_eq!(positions, [None, Some(0), Some(1), None, Some(4), None]);
    }
}
