//! Makes the table match the cloud, on the schedule, and writes the metrics that alarms watch.

use headcount_core::table::Table;
use headcount_functions::{Clients, metrics};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let clients = &Clients::from_env().await?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<IgnoredAny>| async move {
        let invocation = clients.invocation(&event.context);
        let nodes = Table(&clients.store).all().await?;
        let swept = invocation.reconcile(&nodes).await;
        let gauges = invocation.gauges(&nodes).await?;
        println!(
            "{}",
            metrics::line(&clients.cluster, &gauges, swept.is_ok(), invocation.clock.now())
        );
        swept.map_err(Error::from)
    }))
    .await
}
