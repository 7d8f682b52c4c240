//! The data that the table holds, and that the planner, the agent and the handlers exchange.
//!
//! Three writers each keep their own account, and the rest of the crate works to make them agree:
//!
//! - The cloud's account is a [`Machine`] inside each [`Node`], and a [`Catalogue`] for each pool.
//! - The scheduler's account is the agent's [`Report`]: its [`Host`]s and the waiting [`Demand`].
//! - What we want is each node's [`Intent`], the [`Launch`]es and the [`PlanState`].
//!
//! A *machine* is the cloud's virtual machine, a *node* is our record of it, and a *host* is the
//! scheduler's view of it. A *pool* is a group of nodes with the same settings in the cluster file.
//!
//! The serde forms of these types are the stored format. Renaming a field or a variant would make
//! the items of a running cluster unreadable.

mod boot_log;
mod call_failure;
mod catalogue;
mod change_counter;
mod checkup;
mod console;
mod costs;
mod demand;
mod forecast;
mod head_info;
mod history;
mod last_run;
mod launch;
mod machine;
mod node;
mod notice;
mod operator;
mod placement;
mod plan_state;
mod question;
mod reason;
mod report;
mod reservation;
mod running_job;
mod scarcity;
mod secret_state;
mod shortage;
mod shortfall;
mod spending;
mod spent_budget;
mod stall;
mod turn;
mod wait;

pub use boot_log::BootLog;
pub use call_failure::CallFailure;
pub use catalogue::{Catalogue, Listing, Offer, Stock};
pub use change_counter::ChangeCounter;
pub use checkup::{Checkup, Finding};
pub use costs::{
    Charge, Charges, CostPage, DayCosts, JOBS_KEPT_FOR, JobsPage, OpenCosts, PastSpending, Purpose,
    Rate, TOTALS_KEPT_FOR, TotalsPage,
};
pub use demand::{Demand, Job, Shape, Spread};
pub use forecast::Forecast;
pub(crate) use forecast::{ArrivalRate, JobSize};
pub use head_info::HeadInfo;
pub use history::Event;
pub use last_run::{Function, LastRun};
pub use launch::{Blueprint, Launch, Outcome, Source};
pub use machine::{Boot, Machine, State};
pub use node::{Impairment, Intent, Membership, Node, Request, Status};
pub use notice::{Notice, NoticeKind};
pub use operator::{Applied, Fleet};
pub use placement::{Layouts, OfferGroup, Placement};
pub use plan_state::{Apply, Backoff, BootRecord, Cooldown, End, Ending, PlanState, Silence};
pub use question::{JobPart, JobState, Question, Reply};
pub use reason::Reason;
pub use report::{Heartbeat, Hold, Host, HostState, OtherHost, Report, Sighting};
pub use reservation::{Reservation, Reservations};
pub(crate) use running_job::short_name;
pub use running_job::{Holding, JobEnd, Payer, RunningJob};
pub use scarcity::Scarcity;
pub use secret_state::SecretState;
pub use shortage::{Refusal, Shortage};
pub use shortfall::Shortfall;
pub use spending::{Meter, Spending};
pub use spent_budget::{BudgetKind, SpentBudget};
pub use stall::{PoolType, RuledOut, Stall};
pub use turn::Turn;
pub use wait::{Cap, Lack, Need, Wait, Waiting};

pub use crate::deprecated::model::*;
