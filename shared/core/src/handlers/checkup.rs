//! Answers `headcount doctor`, which has `scale` test each pool with the function's own rights.
//!
//! It reads the request from the [`Checkup`] item, and writes the findings back to it.

use super::invocation::Invocation;
use crate::{
    config::{Config, Pool},
    model::{Applied, Catalogue, Checkup, Finding, Launch, SecretState},
    ports::Unknown,
    table::run_concurrently,
    units::{PoolId, count, join, plural},
};

impl Invocation<'_> {
    /// Checks every pool and stores the findings, if a request is waiting.
    pub(super) async fn answer_checkup(self) -> Result<(), Unknown> {
        let Some(asked) =
            self.table().only::<Checkup>().await?.filter(|it| it.answered_at.is_none())
        else {
            return Ok(());
        };
        let Some(applied) = self.table().only::<Applied>().await? else { return Ok(()) };
        let checks: Vec<_> = applied
            .config
            .pools
            .iter()
            .map(|(id, pool)| self.check_pool(&applied.config, id, pool))
            .collect();
        let findings = run_concurrently(checks).await.concat();
        let answer =
            Checkup { asked_at: asked.asked_at, answered_at: Some(self.clock.now()), findings };
        self.table().replace(Some(&asked), answer).await.map(drop)
    }

    /// Looks up the pool's offers, and has its cloud test a sample launch without making it. The
    /// first finding says whether there are offers, the next are the cloud's, and the last are of
    /// the pool's secrets.
    async fn check_pool(self, config: &Config, id: &PoolId, pool: &Pool) -> Vec<Finding> {
        let checks = async {
            let cloud = self.cloud(&pool.machines().site()).await?;
            let mut catalogue =
                Catalogue::new(id.clone(), pool, cloud.stock(pool).await?, self.clock.now());
            let mut findings = vec![];
            if !pool.reservations.is_empty() {
                let found = cloud.reservations(pool).await;
                catalogue = catalogue.with_reservations(found.clone().unwrap_or_default());
                findings.push(reservations_finding(pool, &catalogue, found.err()));
            }
            let offers = match count(catalogue.stock.listings.len()) {
                0 => Err("nothing is on offer".to_owned()),
                offers => Ok(plural(offers, "offer")),
            };
            // No launch into a reservation is allowed before it begins.
            let Catalogue { mut stock, reservations, .. } = catalogue;
            stock.listings.retain(|it| {
                let reservation = it.offer.reservation.as_ref().and_then(|id| reservations.get(id));
                reservation.is_none_or(|it| it.begins_at.is_none())
            });
            if let Some(launch) = Launch::sample(config, id, &stock, 1, self.clock.now()) {
                findings.extend(cloud.check(pool, &stock, &launch).await);
            }
            Ok((offers, findings))
        };
        let (checked, secrets) = futures::join!(checks, self.check_secrets(pool));
        let (found, more) = checked.unwrap_or_else(|Unknown(error)| (Err(error), vec![]));
        let first = Finding::of(
            "machines",
            found,
            "mend the pool's image, subnets or types, or the rights on its cloud",
        );
        let named = |finding: Finding| Finding {
            check: format!("pool {id}: {}", finding.check),
            ..finding
        };
        let lacking = lacking_secrets(config, pool);
        [first].into_iter().chain(more).chain(secrets).chain(lacking).map(named).collect()
    }

    /// Returns a finding for each of the pool's secrets. They are looked up one at a time, since
    /// SSM allows few such calls in a second.
    async fn check_secrets(self, pool: &Pool) -> Vec<Finding> {
        let mut findings = vec![];
        for (variable, secret) in &pool.secrets {
            let look_up = async {
                self.cloud(&pool.machines().site()).await?.look_up_secret(pool, secret).await
            };
            let state = look_up.await.unwrap_or_else(|Unknown(why)| SecretState::Unchecked(why));
            findings.push(state.finding(variable, secret));
        }
        findings
    }
}

/// Says which reservations the pool can use, or else what is wrong with any that it names.
fn reservations_finding(pool: &Pool, catalogue: &Catalogue, error: Option<Unknown>) -> Finding {
    let mut faults = catalogue.vain_reservations(pool);
    faults.extend(error.map(|Unknown(error)| error));
    let usable = catalogue.usable_reservations().map(|it| &it.id);
    let result = if faults.is_empty() { Ok(join(usable, ", ")) } else { Err(join(faults, "; ")) };
    Finding::of("reservations", result, "mend the pool's reservations, types or subnets")
}

/// Returns advice on each secret that the scheduler's daemon needs, and that the pool doesn't give.
fn lacking_secrets(config: &Config, pool: &Pool) -> impl Iterator<Item = Finding> {
    let lacking = config.scheduler.node_secrets().iter().filter(|it| pool.lacks_variable(it));
    lacking.map(|name| {
        let problem = "the pool has none, so a node with a stock image may be turned away";
        let fix = "add it to the pool's `secrets`, unless the image or `setup_commands` see to it";
        Finding::of(format!("secret {name}"), Err(problem.into()), fix).into_advice()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slurm_pool_with_no_munge_key_gets_advice() {
        let file = include_str!("../../../../infra/examples/slurm.yaml");
        let advised = |file: &str| -> Vec<_> {
            let config = Config::parse("cluster.yaml", file.as_bytes()).unwrap();
            let findings = lacking_secrets(&config, &config.pools[&"cpu".into()]);
            findings.map(|it| (it.check, it.fix, it.advice.is_some())).collect()
        };
        assert_eq!(advised(file), []);
        assert_eq!(
            advised(&file.replace("MUNGE_KEY", "OTHER")),
            [("secret MUNGE_KEY".to_owned(), None, true)]
        );
    }
}
