//! Writes the two items that belong to the agent alone: the report and the heartbeat.
//!
//! It takes each pass's report and problems, and writes only what has changed or is due. Every
//! write expects the version of the last, so a second agent is noticed as soon as either writes.

use jiff::Timestamp;

use super::error::{Exit, PassError};
use crate::{
    model::{HeadInfo, Heartbeat, Report},
    ports::{Clock, Unknown},
    table::{Read, Table},
    timing::{HEARTBEAT, STALE, is_recent},
    units::Duration,
};

/// How often a report that has not changed is read back.
const CHECK_EVERY: Duration = Duration::minutes(1);
/// The most problems in a heartbeat, which stays small even if every node has one.
const MAX_PROBLEMS: usize = 10;
/// The length that each problem is cut to.
const MAX_PROBLEM_CHARS: usize = 500;

/// The writer of one agent's report and heartbeat.
pub(super) struct Reporter<'a> {
    name: String,
    table: Table<'a>,
    clock: &'a dyn Clock,
    /// What the table holds. It is taken out for each write and put back on success, so after a
    /// failed write it is `None`, and the next pass reads the items again.
    stored: Option<StoredItems>,
    /// The scheduler's last answer about the head. Until there is one, the last agent's is kept.
    head: Option<HeadInfo>,
}

/// The two items as we last read or wrote them.
struct StoredItems {
    heartbeat: Read<Heartbeat>,
    report: Option<Read<Report>>,
    /// When the table was last known to hold that report.
    checked_at: Timestamp,
    /// When the report was last known to be true. The stored heartbeat may not say so yet.
    viewed_at: Option<Timestamp>,
    /// A later report that is being held back, with the time of its view.
    unpublished: Option<(Report, Timestamp)>,
}

impl<'a> Reporter<'a> {
    /// Makes the reporter of the agent with this name. It reads nothing until the first pass.
    pub(super) fn new(name: String, table: Table<'a>, clock: &'a dyn Clock) -> Self {
        Self { name, table, clock, stored: None, head: None }
    }

    /// Makes sure that no other agent is at work, and puts our name in the heartbeat if need be. A
    /// pass must call this before it touches the scheduler.
    pub(super) async fn ensure_sole_agent(&mut self) -> Result<(), PassError> {
        let now = self.clock.now();
        // No other agent takes over while our heartbeat is recent, as it will be for a while yet.
        // After a long pause one may have, so the heartbeat is read again.
        let stays_recent = |stored: &StoredItems| is_recent(stored.heartbeat.at, now + HEARTBEAT);
        if self.stored.as_ref().is_some_and(stays_recent) {
            return Ok(());
        }
        let found = self.table.only::<Heartbeat>().await?;
        if let Some(rival) = &found
            && rival.agent != self.name
            && is_recent(rival.at, now)
        {
            return Err(PassError::Exit(Exit::Rival(rival.agent.clone())));
        }
        // The last agent's view is carried over, so that a quick restart resets no idle timers.
        let (viewed_at, watching_since) =
            found.as_ref().map(|it| (it.viewed_at, it.watching_since)).unwrap_or_default();
        let heartbeat = Heartbeat {
            agent: self.name.clone(),
            at: now,
            viewed_at,
            watching_since,
            problems: vec![],
            problems_since: vec![],
            head: found.as_ref().and_then(|it| it.head.clone()),
            reads_format: Some(Heartbeat::READS_FORMAT),
        };
        let heartbeat =
            self.table.replace(found.as_ref(), heartbeat).await?.ok_or_else(write_conflict)?;
        let report = self.table.only::<Report>().await?;
        // The last agent may have died between its two writes, leaving a heartbeat that speaks of
        // an earlier run of views than the report does.
        let is_same_run = report.as_ref().is_some_and(|it| it.watching_since == watching_since);
        let viewed_at = viewed_at.filter(|_| is_same_run);
        self.stored =
            Some(StoredItems { heartbeat, report, checked_at: now, viewed_at, unpublished: None });
        Ok(())
    }

    /// When the last view was taken, by this agent or the one before it.
    pub(super) fn last_view(&self) -> Option<Timestamp> {
        self.stored.as_ref()?.heartbeat.viewed_at
    }

    /// The last report, and whether there has been no gap in the views since, nor a jump in the
    /// clock.
    pub(super) fn last_report(&self, now: Timestamp) -> (Option<&Report>, bool) {
        let Some(stored) = &self.stored else { return (None, false) };
        let (report, viewed_at) = match &stored.unpublished {
            Some((report, viewed_at)) => (Some(report), Some(*viewed_at)),
            None => (stored.report.as_deref(), stored.viewed_at),
        };
        (report, viewed_at.is_some_and(|last| (last..=last + STALE).contains(&now)))
    }

    /// The report that the table holds.
    pub(super) fn published(&self) -> Option<&Report> {
        self.stored.as_ref()?.report.as_deref()
    }

    /// Keeps a report for the next to carry on from, without writing it. The heartbeat goes on
    /// speaking of the published one.
    pub(super) fn hold_back(&mut self, report: Report, viewed_at: Timestamp) {
        if let Some(stored) = &mut self.stored {
            stored.unpublished = Some((report, viewed_at));
        }
    }

    /// Writes the report if it differs from the stored one, and returns whether it did. Either way,
    /// the next heartbeat will say that the report was true at `viewed_at`.
    pub(super) async fn publish(
        &mut self,
        report: &Report,
        viewed_at: Timestamp,
    ) -> Result<bool, Unknown> {
        let mut stored = self.stored.take().ok_or_else(write_conflict)?;
        // A report that stays the same is never written, so nothing else would show that its item
        // has been deleted or edited.
        if !(stored.checked_at..stored.checked_at + CHECK_EVERY).contains(&viewed_at) {
            (stored.report, stored.checked_at) = (self.table.only().await?, viewed_at);
        }
        let changed = stored.report.as_deref() != Some(report);
        if changed {
            let written = self.table.replace(stored.report.as_ref(), report.clone()).await?;
            stored.report = Some(written.ok_or_else(write_conflict)?);
            stored.checked_at = viewed_at;
        }
        (stored.viewed_at, stored.unpublished) = (Some(viewed_at), None);
        self.stored = Some(stored);
        Ok(changed)
    }

    /// Takes the scheduler's answer for the next heartbeat, and returns whether it is news.
    pub(super) fn note_head(&mut self, head: HeadInfo) -> bool {
        let is_news = self.head.take().unwrap_or_default() != head;
        self.head = Some(head);
        is_news
    }

    /// Writes the heartbeat if it is due or has something new to say. Each problem is logged when
    /// it first appears, rather than on every pass.
    pub(super) async fn write_heartbeat(
        &mut self,
        mut problems: Vec<String>,
    ) -> Result<(), Unknown> {
        problems.truncate(MAX_PROBLEMS);
        for problem in &mut problems {
            *problem = problem.chars().take(MAX_PROBLEM_CHARS).collect();
        }
        let mut stored = self.stored.take().ok_or_else(write_conflict)?;
        let (last, now) = (&stored.heartbeat, self.clock.now());
        let is_fresh = |time: Timestamp| (time..time + HEARTBEAT).contains(&now);
        let watching_since = stored.report.as_ref().map(|it| it.watching_since).unwrap_or_default();
        // A newer view of the same run is not worth a write while the one on record is fresh.
        let confirms_report = last.watching_since == watching_since
            && (last.viewed_at == stored.viewed_at || last.viewed_at.is_some_and(is_fresh));
        let head = self.head.clone().or_else(|| last.head.clone());
        let head = head.filter(|it| *it != HeadInfo::default());
        if !is_fresh(last.at) || !confirms_report || last.problems != problems || last.head != head
        {
            for problem in problems.iter().filter(|problem| !last.problems.contains(problem)) {
                tracing::warn!("{problem}");
            }
            let earlier = || last.problems.iter().zip(&last.problems_since);
            let since =
                |problem| earlier().find(|(it, _)| *it == problem).map_or(now, |(_, at)| *at);
            let problems_since = problems.iter().map(since).collect();
            let next = Heartbeat {
                agent: self.name.clone(),
                at: now,
                viewed_at: stored.viewed_at,
                watching_since,
                problems,
                problems_since,
                head,
                reads_format: Some(Heartbeat::READS_FORMAT),
            };
            stored.heartbeat =
                self.table.replace(Some(last), next).await?.ok_or_else(write_conflict)?;
        }
        self.stored = Some(stored);
        Ok(())
    }
}

/// The error that ends a pass when an item is not as we left it. The next pass finds out whether
/// another agent has taken over.
fn write_conflict() -> Unknown {
    Unknown("someone else wrote the agent's report or heartbeat".to_owned())
}
