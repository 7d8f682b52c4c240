//! Plans and acts, on a wake-up or on the schedule. What the event holds doesn't matter.

use headcount_functions::Clients;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let clients = &Clients::from_env().await?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<IgnoredAny>| async move {
        clients.invocation(&event.context).scale().await.map_err(Error::from)
    }))
    .await
}
