//! Sorts waiting jobs into those that a new machine would let run and those that it would not. The
//! Slurm, Grid Engine and HTCondor adapters feed it their jobs, and it returns the job half of a
//! [`View`].
//!
//! It applies the limits that more machines don't lift. A *licence* is a token that is counted for
//! the whole cluster, such as a seat for commercial software. An *array* is one submission that
//! stands for many like tasks, and its *throttle* is the most of them that may run at once. Without
//! these limits, we would launch machines for jobs that can't start.
//!
//! It also notes what became of the copies that `headcount why` asks about, so that its answer is
//! the view's own.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use headcount_core::{
    cost::Balances,
    model::{Job, JobPart, JobState, Payer},
    ports::View,
    units::Resources,
};

use crate::{
    bad_rows,
    deferrals::{self, KnownBalances},
};

/// The waiting jobs that have been sorted so far. They must be added in order of priority, because
/// the earlier ones get the free licences.
#[derive(Default)]
pub(crate) struct WaitingJobs {
    runnable: Vec<Job>,
    /// How many jobs no machine would help, by the reason that `status` shows.
    blocked: BTreeMap<String, u32>,
    /// The licences that neither a running job nor a job in `runnable` takes.
    free_licences: Resources,
    /// What `status` says of the jobs that wait for one, if the scheduler has its own word for them.
    licence_reason: Option<&'static str>,
    /// A job whose budget is spent gets no nodes, so it takes nothing from the jobs behind it.
    balances: Arc<Balances>,
    problems: Vec<String>,
    /// Where the copies that were asked about stand.
    asked_parts: Vec<JobPart>,
}

/// Something that lets only so many more copies of a job start, however many machines there are.
pub(crate) struct Limit {
    pub(crate) most: u32,
    /// What `status` says of the other copies.
    pub(crate) reason: String,
}

impl Limit {
    /// The limit of an array whose throttle lets so many more tasks start.
    pub(crate) fn of_array(most: u32) -> Self {
        Self { most, reason: "its array's limit".into() }
    }
}

impl WaitingJobs {
    /// Starts with no jobs, and with the licences that the scheduler says are free.
    pub(crate) fn new(free_licences: Resources, balances: KnownBalances) -> Self {
        Self { free_licences, balances: balances.unwrap_or_default(), ..Self::default() }
    }

    /// Gives the free licences, for a scheduler that calls them something else.
    pub(crate) fn set_licences(&mut self, free: Resources, reason: &'static str) {
        (self.free_licences, self.licence_reason) = (free, Some(reason));
    }

    /// Records that a row's `count` jobs wait for something other than a machine. Here and below,
    /// `asked` has the positions of those of them that were asked about.
    pub(crate) fn block(&mut self, reason: &str, count: u32, asked: &Range<u32>) {
        self.block_copies(reason, 0..count, asked);
    }

    fn block_copies(&mut self, reason: &str, copies: Range<u32>, asked: &Range<u32>) {
        if !copies.is_empty() {
            let jobs = self.blocked.entry(reason.to_owned()).or_default();
            *jobs = jobs.saturating_add(copies.end - copies.start);
            self.note(copies, asked, |_| JobState::Held { reason: reason.to_owned() });
        }
    }

    /// What to say of this payer's jobs that wait for their begin time, if that is for a budget.
    pub(crate) fn deferral_reason(&self, payer: &Payer) -> Option<String> {
        deferrals::cause(&self.balances, payer).map(|budget| budget.to_string())
    }

    /// Records that a row could not be read. It counts as `count` blocked jobs.
    pub(crate) fn skip(&mut self, subject: &str, error: &str, count: u32, asked: &Range<u32>) {
        bad_rows::report(&mut self.problems, subject, error);
        self.block(bad_rows::UNREADABLE, count, asked);
    }

    /// Notes where some of a row's copies stand, if any of them was asked about.
    pub(crate) fn note(
        &mut self,
        copies: Range<u32>,
        asked: &Range<u32>,
        state: impl FnOnce(&Self) -> JobState,
    ) {
        let count = copies.end.min(asked.end).saturating_sub(copies.start.max(asked.start));
        if count > 0 {
            self.asked_parts.push(JobPart::new(count, state(self)));
        }
    }

    /// Counts as many copies of a job as runnable as the limits and the free licences allow, and
    /// the rest as blocked. Each copy takes `licences`. Returns how many copies count against
    /// the limits.
    pub(crate) fn admit(
        &mut self,
        job: Job,
        limits: impl IntoIterator<Item = Limit>,
        licences: &Resources,
        asked: &Range<u32>,
    ) -> u32 {
        let reason = self.licence_reason.unwrap_or("licences").into();
        let for_licences = Limit { most: self.free_licences.holds(licences), reason };
        let mut over = vec![];
        let mut count = job.count;
        for Limit { most, reason } in limits.into_iter().chain([for_licences]) {
            over.push((reason, most..count));
            count = count.min(most);
        }
        let gets_nodes = self.balances.spent_budget(&job.payer).is_none();
        let counted = if gets_nodes { count } else { 0 };
        self.free_licences.take(licences, counted);
        let noted = self.asked_parts.len();
        self.note(0..count, asked, |jobs| {
            let alike = jobs.runnable.iter().filter(|it| it.shape == job.shape);
            let ahead = alike.map(|it| it.count).fold(asked.start, u32::saturating_add);
            JobState::Waiting { shape: job.shape.clone(), ahead: Some(ahead) }
        });
        for part in &mut self.asked_parts[noted..] {
            part.payer.clone_from(&job.payer);
        }
        for (reason, copies) in over.into_iter().rev() {
            self.block_copies(&reason, copies, asked);
        }
        self.runnable.extend((count > 0).then_some(Job { count, ..job }));
        counted
    }

    /// Gives the scheduler's own words to the waiting copies that were asked about, and have none.
    pub(crate) fn explain(&mut self, words: &str) {
        let waits = |part: &&mut JobPart| matches!(part.state, JobState::Waiting { .. });
        for part in self.asked_parts.iter_mut().filter(waits) {
            part.explanation.get_or_insert_with(|| words.to_owned());
        }
    }

    /// Adds the jobs to a view that already has the hosts.
    pub(crate) fn into_view(self, mut hosts: View) -> View {
        hosts.problems.extend(self.problems);
        View { jobs: self.runnable, blocked: self.blocked, ..hosts }
    }

    /// Returns where the copies that were asked about stand.
    pub(crate) fn into_asked_parts(self) -> Vec<JobPart> {
        self.asked_parts
    }
}

#[cfg(test)]
mod tests {
    use headcount_core::{model::Shape, units::Amount};

    use super::*;

    #[test]
    fn a_job_whose_budget_is_spent_leaves_the_licence_to_the_next() {
        let licence: Resources = [("solver", Amount::whole(1))].into_iter().collect();
        let budgets = serde_json::from_str(r#"{"users": {"spender": 0}}"#).unwrap();
        let mut jobs = WaitingJobs::new(licence.clone(), Some(Balances::unspent(budgets).into()));
        for user in ["spender", "second", "third"] {
            let job = Job::new(user.to_owned(), 1, Shape::of(Resources::new(1, 0, 0)));
            jobs.admit(Job { payer: Payer::new(user, ""), ..job }, [], &licence, &(0..0));
        }
        assert_eq!(
            jobs.runnable.iter().map(|job| &job.id).collect::<Vec<_>>(),
            ["spender", "second"]
        );
    }
}
