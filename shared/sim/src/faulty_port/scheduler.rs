//! The simulated scheduler as the agent reaches it. This takes the calls of the `Scheduler` port,
//! passes them to the world's head, and returns its views and the hosts for which a command failed.

use async_trait::async_trait;
use headcount_core::{
    ports::{Failures, Member, RemovalStyle, Scheduler, Unknown, Verb, VerbError, View},
    units::Duration,
};

use super::FaultyPort;
use crate::{
    head::{Dialect, VerbFault},
    rates::Rates,
};

fn failure_rate(rates: &Rates) -> f64 {
    rates.failed_scheduler_calls
}

#[async_trait]
impl Scheduler for FaultyPort {
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown> {
        let members = members.to_vec();
        // Hosts and jobs are read in two calls, as on a real scheduler, so a job can start between
        // them.
        let hosts = self
            .call(failure_rate, move |world| {
                world.note_view();
                world.reach_head().map(|()| world.view_hosts(&members))
            })
            .await?;
        let jobs =
            self.call(|_| 0.0, |world| world.reach_head().map(|()| world.view_jobs())).await?;
        Ok(View { jobs, ..hosts })
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError> {
        let batch = members.to_vec();
        let (fault, delay) = {
            let world = &mut *self.world();
            world.head.commands_in_flight += 1;
            let fault = members.iter().filter_map(|it| world.head.fault_of(verb, &it.id)).max();
            let delay = match fault {
                Some(VerbFault::Hangs) => world.random_delay(60..=120),
                Some(VerbFault::Slow) => world.random_delay(0..=50),
                Some(VerbFault::DoesNothing) | None => Duration::ZERO,
            };
            (fault, delay)
        };
        let result = self.call_after(
            delay,
            |_| 0.0,
            move |world| {
                world.head.commands_in_flight -= 1;
                if fault == Some(VerbFault::Hangs) {
                    return Err(Unknown("it did not finish".into()));
                }
                world.reach_head()?;
                if matches!(verb, Verb::Close | Verb::Remove) {
                    world.maybe_submit_racing_job();
                }
                // A real command can succeed for some of its hosts and fail for the others.
                let results = batch.iter().map(|member| {
                    let failed = world.chance(failure_rate(&world.rates));
                    let result = if failed {
                        Err(Unknown("timed out".into()).into())
                    } else {
                        world.apply_verb(verb, member)
                    };
                    Some((member.id.clone(), result.err()?))
                });
                Ok(results.flatten().collect())
            },
        );
        result.await.unwrap_or_else(|error| {
            members.iter().map(|it| (it.id.clone(), error.clone().into())).collect()
        })
    }

    fn manner(&self) -> RemovalStyle {
        self.world().head.dialect.manner()
    }

    fn names_hosts_by_address(&self) -> bool {
        matches!(self.world().head.dialect, Dialect::Slurm | Dialect::GridEngine)
    }

    fn close_may_end_jobs(&self) -> bool {
        self.world().head.dialect == Dialect::Ray
    }
}
