//! A custom resource whose deletion terminates the cluster's instances.

use aws_lambda_events::cloudformation::CloudFormationCustomResourceRequest as Request;
use headcount_core::ports::Unknown;
use headcount_functions::Clients;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let clients = &Clients::from_env().await?;
    lambda_runtime::run(service_fn(|event| handle(clients, event))).await
}

async fn handle(clients: &Clients, event: LambdaEvent<Request>) -> Result<(), Error> {
    let result = match event.payload {
        Request::Delete(_) => clients.invocation(&event.context).teardown().await,
        _ => Ok(()),
    };
    let (url, stack, request, resource) = match event.payload {
        Request::Create(it) => {
            (it.response_url, it.stack_id, it.request_id, it.logical_resource_id)
        }
        Request::Update(it) => {
            (it.response_url, it.stack_id, it.request_id, it.logical_resource_id)
        }
        Request::Delete(it) => {
            (it.response_url, it.stack_id, it.request_id, it.logical_resource_id)
        }
        _ => return Err("CloudFormation sent a request of an unknown type".into()),
    };
    let reply = json!({
        "Status": if result.is_ok() { "SUCCESS" } else { "FAILED" },
        "Reason": result.err().map(|Unknown(why)| why.chars().take(2000).collect::<String>()).unwrap_or_default(),
        // Never changes: with a new id, an update would end in a deletion of the old one.
        "PhysicalResourceId": "instances",
        "StackId": stack,
        "RequestId": request,
        "LogicalResourceId": resource,
    });
    // The address is signed, so it stays out of errors.
    let sent = reqwest::Client::new().put(url).body(reply.to_string()).send().await;
    sent.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
    Ok(())
}
