//! Checks the settings that decide how soon Grid Engine starts a job, and where. It takes the
//! output of `qconf -ssconf` and the cell's default options, and returns advice for `doctor`.

use headcount_core::model::Finding;

/// The longest wait for a run of the scheduler that gets no advice.
const PROMPT_SECONDS: u64 = 5;

/// Each setting, with the value that `headcount init` advises, and who waits without it.
const ADVISED: [(&str, &str, &str); 2] = [
    ("schedule_interval", "0:0:5", "a new node can stand idle for that long"),
    ("flush_submit_sec", "1", "a new job can wait for seconds beside an idle node"),
];

/// Returns advice for each setting that is slow or, at zero, turned off.
pub(super) fn check(output: &str) -> Vec<Finding> {
    let findings = ADVISED.iter().filter_map(|(key, advised, harm)| {
        let value = output.lines().find_map(|line| line.strip_prefix(key))?.trim();
        if (1..=PROMPT_SECONDS).contains(&seconds(value)?) {
            return None;
        }
        let fix = format!("set `{key} {advised}` with `qconf -msconf`");
        let finding = Finding::of(*key, Err(format!("it is {value}, so {harm}")), &fix);
        Some(finding.into_advice())
    });
    findings.chain(check_order(output)).collect()
}

/// Returns advice unless the scheduler fills the host with the fewest free slots first.
fn check_order(output: &str) -> Option<Finding> {
    let value = output.lines().find_map(|line| line.strip_prefix("load_formula"))?.trim();
    let harm =
        format!("it is {value}, so jobs are spread over the nodes, and fewer of those fall idle");
    let fix = "set `load_formula slots` with `qconf -msconf`";
    (value != "slots").then(|| Finding::of("load_formula", Err(harm), fix).into_advice())
}

/// Returns advice unless the default options in `file` let an interactive job wait for a node. If
/// they don't, Grid Engine deletes the job within a second, before the agent has seen it.
pub(super) fn check_defaults(defaults: &str, file: &str) -> Option<Finding> {
    let lines = defaults.lines().filter_map(|line| line.split('#').next());
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let waits = words.windows(2).any(|pair| pair[0] == "-now" && pair[1].starts_with('n'));
    let harm = "a plain `qrsh` or `qlogin` fails when no node is free, and launches none";
    let fix = format!("add the line `-now n` to {file}, or tell users to type `qrsh -now n`");
    (!waits).then(|| Finding::of("sge_request", Err(harm.to_owned()), &fix).into_advice())
}

/// Parses seconds, or `HOURS:MINUTES:SECONDS` in which any part may be empty.
pub(super) fn seconds(time: &str) -> Option<u64> {
    time.split(':').try_fold(0_u64, |total, part| {
        let part = if part.is_empty() { 0 } else { part.parse().ok()? };
        total.checked_mul(60)?.checked_add(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_setting_gets_advice() {
        let advised = |interval, flush| -> Vec<_> {
            let output = format!("schedule_interval   {interval}\nflush_submit_sec   {flush}\n");
            check(&output).into_iter().map(|finding| finding.check).collect()
        };
        assert_eq!(advised("0:0:15", "0"), ["schedule_interval", "flush_submit_sec"]);
        assert_eq!(advised(":1:", "1"), ["schedule_interval"]);
        assert!(advised("00:00:05", "1").is_empty() && advised("soon", "-").is_empty());
    }

    #[test]
    fn an_order_that_spreads_jobs_gets_advice() {
        let advice = |formula| check(&format!("load_formula   {formula}\n")).len();
        assert_eq!([advice("np_load_avg"), advice("slots")], [1, 0]);
    }

    #[test]
    fn defaults_that_let_qrsh_fail_get_advice() {
        assert!(check_defaults("-cwd\n# -now n\n", "file").is_some());
        assert!(check_defaults("-cwd  -now no\r\n", "file").is_none());
    }
}
