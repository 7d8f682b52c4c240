//! Lets as many waiting jobs count as demand as the limits allow. It takes the jobs in order of
//! priority, charges each against the limits, and adds it to the [`WaitingJobs`].

use std::{collections::HashMap, ops::Range};

use headcount_core::model::{Job, Shape};

use super::{limits::Usage, matching::Cell, qstat::Row, shape::Needs};
use crate::waiting::{Limit, WaitingJobs};

/// The copies of one job that a row lists as waiting.
pub(super) struct Copies<'a> {
    pub(super) row: &'a Row,
    pub(super) id: String,
    pub(super) count: u32,
    /// The positions of those that were asked about.
    pub(super) asked: Range<u32>,
    /// How many more its array's throttle lets start.
    pub(super) throttle: u32,
}

/// What is known of the jobs that make the same requests.
pub(super) struct Alike<'a> {
    needs: Needs<'a>,
    /// A job that no pool could hold takes nothing of a limit, or it would block those behind it.
    fits_a_pool: bool,
    /// What they take of limits that they could avoid by running elsewhere. The scheduler chooses
    /// where they run, so this counts against no other job.
    avoidable: Usage,
    /// Their shape, by the positions of the matches that they may still use.
    shapes: HashMap<Vec<usize>, Shape>,
}

impl<'a> Alike<'a> {
    pub(super) fn new(needs: Needs<'a>) -> Self {
        let fits_a_pool = needs.fits_a_pool();
        Self { needs, fits_a_pool, avoidable: Usage::default(), shapes: HashMap::new() }
    }

    /// Adds the copies to `jobs`, and returns how many are runnable. When one queue's or pool's
    /// quota runs out, the remaining copies get a shape that keeps them to the others.
    pub(super) fn admit(
        &mut self,
        copies: Copies<'_>,
        cell: Cell<'_>,
        usage: &mut Usage,
        jobs: &mut WaitingJobs,
    ) -> u32 {
        let Copies { row, id, count: mut left, mut asked, throttle } = copies;
        let needs = &self.needs;
        // Once the throttle or the licences have run out, the quotas no longer matter.
        let (mut runnable, mut counts_quotas) = (0, self.fits_a_pool);
        while left > 0 {
            let rooms: Vec<_> =
                needs.matches.iter().map(|it| usage.room(&self.avoidable, &it.charges)).collect();
            let is_full = |at: &usize| rooms[*at].as_ref().is_some_and(|room| room.most == 0);
            let (full, open): (Vec<_>, Vec<_>) = (0..rooms.len()).partition(is_full);
            let matches: Vec<_> = open.iter().map(|at| &needs.matches[*at]).collect();
            if matches.iter().all(|it| it.target.pool.is_none())
                && let Some(limit) = full.first().and_then(|at| rooms[*at].as_ref())
            {
                jobs.block(&limit.reason, left, &asked);
                break;
            }
            let limits = open.iter().filter_map(|at| rooms[*at].as_ref().filter(|_| counts_quotas));
            let count = limits.map(|room| room.most).fold(left, u32::min);
            let shape =
                self.shapes.entry(open).or_insert_with(|| cell.shape_on(row, needs, &matches));
            let (payer, time_limit) = (row.payer(), row.time_limit());
            let job = Job { id: id.clone(), count, shape: shape.clone(), payer, time_limit };
            let limit = Limit::of_array(throttle - runnable);
            let admitted = jobs.admit(job, [limit], &needs.licences, &asked);
            if counts_quotas {
                let charges = matches.iter().flat_map(|it| &it.charges);
                let (sure, avoidable): (Vec<_>, Vec<_>) = charges
                    .partition(|charge| matches.iter().all(|it| it.charges.contains(charge)));
                usage.take(sure, admitted);
                self.avoidable.take(avoidable, admitted);
            }
            counts_quotas &= admitted == count;
            runnable += admitted;
            left -= count;
            asked = asked.start.saturating_sub(count)..asked.end.saturating_sub(count);
        }
        runnable
    }
}
