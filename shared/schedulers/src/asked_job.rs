//! The job that `headcount why` asks a batch scheduler about. It takes the id that a person
//! typed, and says which copies in a row of the scheduler's listing that id means.
//!
//! The id is only ever compared with the listing. It is never passed to a command.

use std::ops::Range;

use crate::task_list::task_position;

/// A whole job, or some tasks of an array. The default is no job at all.
#[derive(Clone, Copy, Default)]
pub(crate) struct AskedJob<'a> {
    job: Option<&'a str>,
    /// One task's number, or a list of tasks.
    tasks: Option<&'a str>,
}

impl<'a> AskedJob<'a> {
    /// Reads `JOB`, or `JOB` and its tasks with `separator` between them. People copy an array's id
    /// from `squeue`, which prints it as `12_[3-9%2]`.
    pub(crate) fn parse(id: &'a str, separator: char) -> Self {
        let Some((job, tasks)) = id.split_once(separator) else {
            return Self { job: Some(id), tasks: None };
        };
        Self { job: Some(job), tasks: tasks.trim_matches(['[', ']']).split('%').next() }
    }

    /// Whether no job is asked about, as in an ordinary view.
    pub(crate) fn is_none(self) -> bool {
        self.job.is_none()
    }

    /// Returns the positions, among a row's copies, of those that were asked about. `tasks` is the
    /// row's list of tasks, which is empty unless it is of an array.
    pub(crate) fn copies_in(self, job: &str, tasks: &str) -> Range<u32> {
        match self.tasks {
            _ if self.job != Some(job) => 0..0,
            None => 0..u32::MAX,
            Some(asked) if asked == tasks && !tasks.is_empty() => 0..u32::MAX,
            Some(asked) => {
                let position = asked.parse().ok().and_then(|task| task_position(tasks, task));
                position.map_or(0..0, |at| at..at.saturating_add(1))
            }
        }
    }
}
