//! Says what machines there are for a request, and what they cost, whatever stands in their way now.

use super::{Market, Rank, choice::ranking_price};
use crate::{plan::scale_out::request::Request, units::Dollars};

/// What new machines for a request cost, in dollars an hour.
pub(in crate::plan::scale_out) struct Rates {
    /// The cheapest that holds one unit.
    least: f64,
    /// The lowest price of each unit, on a machine that they fill.
    per_unit: f64,
}

impl Rates {
    /// About what machines for so many units cost.
    pub(in crate::plan::scale_out) fn for_units(&self, units: u32) -> f64 {
        self.least.max(self.per_unit * f64::from(units))
    }
}

impl Market<'_> {
    /// The rank, the price and the number of units of each machine that would do, best rank first.
    fn machines_for(&self, request: &Request<'_>) -> impl Iterator<Item = (Rank, Dollars, u32)> {
        self.choices.iter().filter_map(move |choice| {
            let holds = Some(self.units_in(choice, request)).filter(|holds| *holds > 0)?;
            Some((choice.rank, choice.listings_for(request).map(ranking_price).min()?, holds))
        })
    }

    /// The rank and the price of the best machines for one whole job, or `None` if none would do.
    pub(in crate::plan::scale_out) fn best_for(
        &self,
        request: &Request<'_>,
    ) -> Option<(Rank, Dollars)> {
        let machines = self.machines_for(request);
        machines.map(|(rank, price, holds)| (rank, price * request.ranks.div_ceil(holds))).min()
    }

    /// The most units that one machine holds.
    pub(in crate::plan::scale_out) fn most_units(&self, request: &Request<'_>) -> u32 {
        self.machines_for(request).map(|(.., holds)| holds).max().unwrap_or(0)
    }

    /// The rates of the machines that have the best rank, or `None` if no machine would do.
    pub(in crate::plan::scale_out) fn rates(&self, request: &Request<'_>) -> Option<Rates> {
        let mut machines = self.machines_for(request).peekable();
        let (best, ..) = *machines.peek()?;
        let rates = machines.take_while(|(rank, ..)| *rank == best).map(|(_, price, holds)| {
            Rates { least: price.into(), per_unit: f64::from(price) / f64::from(holds) }
        });
        rates.reduce(|a, b| Rates {
            least: a.least.min(b.least),
            per_unit: a.per_unit.min(b.per_unit),
        })
    }
}
