//! Has overlapping runs of `scale` take turns to plan, so that few plans are made in vain.
//!
//! A turn lasts from the first read to the commit, so a slow cloud holds up no other run. Turns cost
//! two writes each, and are taken only for a while after a commit has been lost. Nothing depends on
//! them for safety, so after any error the run simply goes ahead.

use jiff::Timestamp;

use super::invocation::Invocation;
use crate::{model::Turn, ports::Unknown, table::Read, units::Duration};

/// How long after a lost commit turns are taken.
const TAKEN_FOR: Duration = Duration::minutes(10);
/// A run that has had the turn for this long is taken to have died.
const LONGEST_TURN: Duration = Duration::seconds(10);
const LOOK_EVERY: Duration = Duration::millis(200);

/// Another run has begun its turn since this one began to wait, and so will see all that this would.
pub(super) struct Superseded;

impl Invocation<'_> {
    /// Waits until no other run is planning. Returns the turn if this run took it.
    pub(super) async fn wait_for_turn(self) -> Result<Option<Read<Turn>>, Superseded> {
        self.try_for_turn().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "planning out of turn");
            Ok(None)
        })
    }

    async fn try_for_turn(self) -> Result<Result<Option<Read<Turn>>, Superseded>, Unknown> {
        let is_within = |time: Timestamp, length| {
            (time - LONGEST_TURN..time + length).contains(&self.clock.now())
        };
        // When the turn had been taken, as this run first found it.
        let mut first_found = None;
        while let Some(turn) = self.table().only::<Turn>().await?
            && is_within(turn.last_conflict_at, TAKEN_FOR)
        {
            let taken_at = turn.taken_at.filter(|time| is_within(*time, LONGEST_TURN));
            let is_new = *first_found.get_or_insert(taken_at) != taken_at;
            if taken_at.is_none() {
                let ours = Turn { taken_at: Some(self.clock.now()), ..*turn };
                if let Some(ours) = self.table().replace(Some(&turn), ours).await? {
                    return Ok(Ok(Some(ours)));
                }
            } else if is_new {
                return Ok(Err(Superseded));
            }
            self.clock.sleep(LOOK_EVERY).await;
        }
        Ok(Ok(None))
    }

    /// Gives back the turn if this run has it, and notes a lost commit.
    pub(super) async fn end_turn(self, ours: Option<Read<Turn>>, has_lost: bool) {
        if ours.is_none() && !has_lost {
            return;
        }
        let (now, our_time) = (self.clock.now(), ours.as_ref().and_then(|it| it.taken_at));
        let merge = |turn: Option<&Turn>| {
            let last = turn.map(|it| it.last_conflict_at).filter(|_| !has_lost);
            let taken_at = turn.and_then(|it| it.taken_at).filter(|time| Some(*time) != our_time);
            Some(Turn { last_conflict_at: last.unwrap_or(now), taken_at })
        };
        if let Err(error) = self.table().update(ours, merge).await {
            tracing::warn!(%error, "could not end the turn");
        }
    }
}
