//! Handles the events queue. Only the messages that failed come back.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use headcount_functions::{Clients, message};
use lambda_runtime::{Error, LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let clients = &Clients::from_env().await?;
    lambda_runtime::run(service_fn(
        |event| async move { Ok::<_, Error>(handle(clients, event).await) },
    ))
    .await
}

async fn handle(clients: &Clients, event: LambdaEvent<SqsEvent>) -> SqsBatchResponse {
    let invocation = clients.invocation(&event.context);
    let messages = &event.payload.records;
    let read = |body: &Option<String>| {
        message::hints(body.as_deref().unwrap_or(""), invocation.clock.now())
    };
    let parsed: Vec<_> = messages.iter().map(|message| read(&message.body)).collect();
    let hints: Vec<_> = parsed.iter().flatten().flatten().cloned().collect();
    let failures = invocation.track(&hints).await;

    let mut response = SqsBatchResponse::default();
    for (message, parsed) in messages.iter().zip(parsed) {
        let id = message.message_id.clone().unwrap_or_default();
        match parsed {
            Ok(hints) => {
                let Some(error) = hints.iter().find_map(|hint| failures.get(&hint.node)) else {
                    continue;
                };
                tracing::warn!(id, %error, "the message will come again");
            }
            Err(error) => {
                tracing::error!(id, %error, "the message is bound for the dead-letter queue");
                if let Some(receipt) = &message.receipt_handle
                    && let Err(error) = clients.store.return_event(receipt).await
                {
                    tracing::warn!(id, %error, "it will get there later");
                }
            }
        }
        response.add_failure(id);
    }
    response
}
