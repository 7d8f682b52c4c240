//! The conditions that alarms watch.

use serde::Serialize;

use super::Invocation;
use crate::{
    model::{Applied, Cap, Fleet, Heartbeat, Ledger, Shortage, Wait},
    plan::is_recent,
    ports::Unknown,
};

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a metric of its own")]
pub struct Gauges {
    pub agent_silent: bool,
    pub launches_failing: bool,
    pub mass_unreachable: bool,
    pub cost_cap_reached: bool,
}

impl Invocation<'_> {
    pub async fn gauges(self) -> Result<Gauges, Unknown> {
        let table = self.table();
        let (Some(applied), Some(ledger)) =
            (table.only::<Applied>().await?, table.only::<Ledger>().await?)
        else {
            return Ok(Gauges::default());
        };
        let viewed_at = table.only::<Heartbeat>().await?.and_then(|heartbeat| heartbeat.viewed_at);
        let stopped = table.only::<Fleet>().await?.is_some_and(|fleet| *fleet != Fleet::Running);
        let now = self.clock.now();

        let spending = ledger.spending.at(now);
        let is_off_on_purpose = stopped && spending.total().per_hour == crate::units::Dollars::ZERO;
        let waits = || ledger.waiting.iter().map(|waiting| &waiting.why);
        let is_rejected =
            ledger.cooldowns.iter().any(|it| matches!(it.shortage, Shortage::Rejected { .. }));
        Ok(Gauges {
            agent_silent: !viewed_at.is_some_and(|at| is_recent(at, now)) && !is_off_on_purpose,
            launches_failing: is_rejected
                || waits()
                    .any(|why| matches!(why, Wait::BootsFailing { .. } | Wait::NoCatalogue { .. })),
            mass_unreachable: ledger.mass_unreachable.is_some(),
            cost_cap_reached: spending.spent_budgets(&applied.config).next().is_some()
                || waits()
                    .any(|why| matches!(why, Wait::Capped { cap: Cap::MaxCostPerHour { .. } })),
        })
    }
}
