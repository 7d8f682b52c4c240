//! What the GCP and Azure clouds share: JSON over HTTP, and errors sorted by what to do about them.

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use headcount_core::{
    config::CapacityType,
    model::{Launch, Machine, Offer, Refusal, Shortage},
    ports::{Failures, Launched, Scope, Unknown},
    units::NodeId,
};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;

pub const CLUSTER_TAG: &str = "headcount-cluster";
pub const POOL_TAG: &str = "headcount-pool";
pub const LAUNCH_TAG: &str = "headcount-launch";
pub const REVISION_TAG: &str = "headcount-revision";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    OtherTypeOrZone,
    OtherSubnet,
    RaiseQuota,
    /// Nothing was done, and the same will do in a moment.
    Pause,
    /// It may have been done.
    LookAgain,
    MendSettings,
    /// The thing is not there, which for a deletion is success.
    NotFound,
    /// The thing is there already, which for a replay is success.
    Exists,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub remedy: Remedy,
    pub message: String,
}

impl Error {
    pub fn settings(message: String) -> Self {
        Self { remedy: Remedy::MendSettings, message }
    }

    /// What a launch of this offer should leave alone for a while.
    pub fn refusal(&self, launch: &Launch, offer: &Offer) -> Refusal {
        let pool = launch.pool.clone();
        let shortage = match self.remedy {
            Remedy::OtherTypeOrZone => Shortage::sold_out(offer),
            Remedy::OtherSubnet => Shortage::SubnetFull { subnet: offer.subnet.clone() },
            Remedy::RaiseQuota => Shortage::quota(offer),
            Remedy::Pause | Remedy::LookAgain => Shortage::Throttled { pool },
            _ => Shortage::Rejected { pool, capacity_type: offer.capacity_type },
        };
        Refusal { shortage, message: self.message.clone() }
    }
}

impl From<Error> for Unknown {
    fn from(error: Error) -> Self {
        Self(error.message)
    }
}

pub fn client() -> Result<Client, Unknown> {
    let client =
        Client::builder().connect_timeout(Duration::from_secs(3)).timeout(Duration::from_secs(10));
    client.build().map_err(|error| Unknown::because("making a client", &error))
}

/// Gets a token, in less time than the vendors' libraries would take to give up.
pub async fn signing_in<T, E: std::error::Error>(
    cloud: &str,
    token: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    let doing = format!("signing in to {cloud}");
    match tokio::time::timeout(Duration::from_secs(5), token).await {
        Ok(result) => result.map_err(|error| Error::settings(Unknown::because(&doing, &error).0)),
        Err(_) => Err(Error::settings(format!("{doing} takes too long"))),
    }
}

/// `classify` gives the remedy for an error's body, where that says more than its status.
pub async fn send(
    request: RequestBuilder,
    classify: fn(&Value) -> Option<Remedy>,
) -> Result<Value, Error> {
    let failed = |error: reqwest::Error| {
        // A request that never left is a plain no, so that another cloud can be tried at once.
        let remedy = if error.is_connect() { Remedy::MendSettings } else { Remedy::LookAgain };
        Error { remedy, message: Unknown::because("calling the cloud", &error).0 }
    };
    let reply = request.send().await.map_err(failed)?;
    let status = reply.status();
    let bytes = reply.bytes().await.map_err(failed)?;
    let body = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&bytes) };
    let body: Value = match body {
        Ok(body) if status.is_success() => return Ok(body),
        body => body.unwrap_or_default(),
    };
    let remedy = classify(&body["error"]).unwrap_or(match status {
        StatusCode::NOT_FOUND => Remedy::NotFound,
        StatusCode::PRECONDITION_FAILED => Remedy::Exists,
        StatusCode::TOO_MANY_REQUESTS => Remedy::Pause,
        _ if status.is_client_error() => Remedy::MendSettings,
        _ => Remedy::LookAgain,
    });
    Err(Error { remedy, message: format!("{status}: {}", text(&body["error"]["message"])) })
}

/// Counts one kind of error as success.
pub fn excusing(remedy: Remedy, result: Result<Value, Error>) -> Result<(), Error> {
    result.map(drop).or_else(|error| if error.remedy == remedy { Ok(()) } else { Err(error) })
}

/// Neither cloud has a batch for anything but launches.
pub async fn for_each<'a, F: Future<Output = Result<(), Error>>>(
    ids: &'a [NodeId],
    call: impl Fn(&'a NodeId) -> F,
) -> Failures<Error> {
    const AT_ONCE: usize = 32;
    let calls = ids.iter().map(|id| call(id).map(|result| Some((id.clone(), result.err()?))));
    let results: Vec<_> = stream::iter(calls.collect::<Vec<_>>()).buffered(AT_ONCE).collect().await;
    results.into_iter().flatten().collect()
}

/// The outcome of starting stopped machines, unless one of them may or may not have started.
pub fn started(ids: &[NodeId], failures: &Failures<Error>) -> Result<Launched, Unknown> {
    let refusals = failures.iter().map(|(id, error)| match error.remedy {
        Remedy::LookAgain => Err(Unknown::from(error.clone())),
        _ => Ok(Refusal {
            shortage: Shortage::WontStart { node: id.clone() },
            message: error.message.clone(),
        }),
    });
    let nodes = ids.iter().filter(|id| !failures.contains_key(id)).cloned().collect();
    Ok(Launched { nodes, refusals: refusals.collect::<Result<_, _>>()? })
}

/// Neither cloud can list by a set of names.
pub fn narrow(mut machines: Vec<Machine>, scope: Scope<'_>) -> Vec<Machine> {
    match scope {
        Scope::All => {}
        Scope::Launch(id) => machines.retain(|machine| machine.launch == *id),
        Scope::Nodes(ids) => {
            let ids: std::collections::BTreeSet<_> = ids.iter().collect();
            machines.retain(|machine| ids.contains(&machine.id));
        }
    }
    machines
}

pub fn capacity_type(is_spot: bool) -> CapacityType {
    if is_spot { CapacityType::Spot } else { CapacityType::OnDemand }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The name at the end of a resource's path.
pub fn last_segment(path: &Value) -> &str {
    text(path).rsplit('/').next().unwrap_or_default()
}
