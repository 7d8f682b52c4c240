//! What the table holds. The serde forms here are the stored format.

mod catalogue;
mod checkup;
mod demand;
mod forecast;
mod history;
mod launch;
mod ledger;
mod machine;
mod node;
mod orders;
mod reason;
mod report;
mod stamp;
mod wait;

pub use catalogue::{Catalogue, Listing, Offer, Stock};
pub use checkup::{Checkup, Finding};
pub use demand::{Demand, Job, Shape, Spread};
pub use forecast::Forecast;
pub(crate) use forecast::{Omen, Width};
pub use history::Event;
pub use launch::{Blueprint, Launch, Outcome, Refusal, Shortage, Source};
pub use ledger::{
    Backoff, BootRecord, Cooldown, End, Ending, Ledger, Meter, Silence, Spending, Stall,
};
pub use machine::{Boot, Machine, State};
pub use node::{Intent, Membership, Node, Notice, NoticeKind, Request, Status};
pub use orders::{Applied, Fleet};
pub use reason::Reason;
pub use report::{Heartbeat, Host, HostState, OtherHost, Report, Sighting};
pub use stamp::Stamp;
pub use wait::{Cap, Need, Wait, Waiting};
