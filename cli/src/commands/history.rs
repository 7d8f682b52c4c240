use anyhow::Result;
use headcount_core::{ports::Clock, units::Duration};
use headcount_store::SystemClock;

use crate::{args::Format, cluster::Cluster, output};

pub(super) async fn list(
    cluster: &Cluster,
    subject: Option<&str>,
    since: Duration,
    format: Format,
) -> Result<()> {
    let start = (SystemClock.now() - since).max(jiff::Timestamp::UNIX_EPOCH);
    let events = cluster.table().history_since(start).await?;
    let events = events.iter().map(|event| &**event);
    let events: Vec<_> =
        events.filter(|event| subject.is_none_or(|it| event.subject == it)).collect();
    output::show(format, &events, |events| {
        if events.is_empty() {
            return format!("Nothing in the last {since}.");
        }
        let cells = events.iter().map(|it| {
            [format!("{:.0}", it.at), it.subject.clone(), it.what.clone(), it.why.clone()]
        });
        output::table(["TIME", "SUBJECT", "WHAT", "WHY"], cells)
    })
}
