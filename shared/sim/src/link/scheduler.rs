use async_trait::async_trait;
use headcount_core::{
    ports::{Failures, Member, Scheduler, Unknown, Verb, View},
    units::Duration,
};

use super::Link;
use crate::{Rates, head::Dialect};

fn failures(rates: &Rates) -> f64 {
    rates.failed_scheduler_calls
}

#[async_trait]
impl Scheduler for Link {
    async fn observe(&self, _members: &[Member]) -> Result<View, Unknown> {
        let hosts =
            self.call(failures, |world| world.reach_head().map(|()| world.view_hosts())).await?;
        let jobs =
            self.call(|_| 0.0, |world| world.reach_head().map(|()| world.view_jobs())).await?;
        Ok(View { jobs, ..hosts })
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures {
        let batch = members.to_vec();
        self.world().head.commands += 1;
        let result = self.call(
            |_| 0.0,
            move |world| {
                world.head.commands -= 1;
                world.reach_head()?;
                if matches!(verb, Verb::Close | Verb::Remove) {
                    world.ambush();
                }
                // A batch can fail for any part of it.
                let results = batch.iter().map(|member| {
                    let failed = world.chance(failures(&world.rates));
                    let result = if failed {
                        Err(Unknown("timed out".into()))
                    } else {
                        world.obey(verb, member)
                    };
                    Some((member.id.clone(), result.err()?))
                });
                Ok(results.flatten().collect())
            },
        );
        result.await.unwrap_or_else(|error| {
            members.iter().map(|it| (it.id.clone(), error.clone())).collect()
        })
    }

    fn proof_time(&self) -> Duration {
        Duration::seconds(if self.world().head.dialect == Dialect::Slurm { 10 } else { 0 })
    }
}
