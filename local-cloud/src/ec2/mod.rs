//! An EC2 endpoint that any SDK can call, over the simulated region of `headcount_sim`. It also
//! answers for AWS's price list and quotas, and records every call for tests to check.
//!
//! MiniStack has an EC2 of its own, but that lacks what headcount depends on: idempotency tokens,
//! pages, states that take time, events, and real sizes and prices.

mod access;
mod catalogue;
mod console;
mod devices;
mod instances;
mod launch;
mod network;
mod placement_groups;
mod prices;
mod query;
mod reservations;
mod state;
mod templates;
mod user_data;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::State as Shared,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{post, put},
};
use headcount_core::model::End;
use headcount_sim::region::Refused;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;

pub(crate) use self::instances::state_name;
use self::query::{Xml, xml};
pub use self::{
    devices::Device,
    placement_groups::PlacementGroup,
    query::Query,
    state::{Access, Call, State, Template},
};

/// A handle to a running endpoint. Its clones share the same state.
#[derive(Clone)]
pub struct Endpoint {
    /// Its port on 127.0.0.1.
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Endpoint {
    /// Starts an endpoint on a free loopback port. It serves for as long as the Tokio runtime
    /// lasts.
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let endpoint = Self { port: listener.local_addr()?.port(), state: Arc::default() };
        let routes = Router::new()
            .route("/", post(serve))
            .route("/_faults", put(set_faults))
            .route("/_reservations", put(set_reservations));
        tokio::spawn(axum::serve(listener, routes.with_state(endpoint.clone())).into_future());
        Ok(endpoint)
    }

    /// The URL to give to an SDK.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Locks the state, having first made every change of an instance that is due by now.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        state.region.advance(Timestamp::now());
        state
    }
}

/// Answers `PUT /_faults`, whose JSON body replaces all the faults in force.
async fn set_faults(Shared(endpoint): Shared<Endpoint>, body: Bytes) -> Response {
    replace(&mut endpoint.state().region.faults, &body)
}

/// Answers `PUT /_reservations`, whose JSON body replaces all the account's reservations.
async fn set_reservations(Shared(endpoint): Shared<Endpoint>, body: Bytes) -> Response {
    replace(&mut endpoint.state().region.reservations, &body)
}

fn replace<T: DeserializeOwned>(value: &mut T, json: &[u8]) -> Response {
    match serde_json::from_slice(json) {
        Ok(new) => {
            *value = new;
            "{}".into_response()
        }
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}

/// Answers any AWS call. The price list and the quotas speak JSON and name their action in a
/// header, whereas EC2 takes a form and returns XML.
async fn serve(Shared(endpoint): Shared<Endpoint>, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    // Each Lambda function gives its name to the SDK, which adds it to this header.
    let function = header("x-amz-user-agent").split(' ').find_map(|word| word.strip_prefix("app/"));
    if header("x-amz-target") == "ServiceQuotasV20190624.GetServiceQuota" {
        // AWS states the quota in vCPUs. The fault counts instances, taken to have four each.
        let quota = endpoint
            .state()
            .region
            .faults
            .on_demand_quota
            .map_or(100_000, |instances| instances * 4);
        return serde_json::json!({"Quota": {"Value": quota}}).to_string().into_response();
    }
    let is_pricing = header("x-amz-target") == "AWSPriceListService.GetProducts";
    let query = Query(
        form_urlencoded::parse(if is_pricing { b"Action=GetProducts" } else { &body })
            .into_owned()
            .collect(),
    );
    let action = query.get("Action").unwrap_or("").to_owned();

    let mut state = endpoint.state();
    let accesses = access::needed(&state, &action, &query);
    let call = Call {
        function: function.map(str::to_owned),
        at: Instant::now(),
        action: action.clone(),
        query: query.clone(),
        accesses,
    };
    state.calls.push(call);
    if is_pricing {
        return prices::products(&mut state, &body);
    }
    let (status, body) = match dispatch(&mut state, &action, &query) {
        Ok(Xml(inner)) => {
            let body = Xml(xml().text("requestId", "local").0 + &inner);
            (StatusCode::OK, xml().child(&format!("{action}Response"), &body))
        }
        Err(Refused(code, message)) => {
            let is_server_error = code.starts_with("Internal")
                || matches!(code, "InsufficientInstanceCapacity" | "RequestLimitExceeded");
            let error = xml().child("Error", &xml().text("Code", code).text("Message", message));
            let body =
                xml().child("Response", &xml().child("Errors", &error).text("RequestID", "local"));
            (
                if is_server_error {
                    StatusCode::INTERNAL_SERVER_ERROR
                } else {
                    StatusCode::BAD_REQUEST
                },
                body,
            )
        }
    };
    (status, [(header::CONTENT_TYPE, "text/xml")], body.0).into_response()
}

/// Runs an EC2 action. A dry run changes nothing, and EC2 reports its success as an error.
fn dispatch(state: &mut State, action: &str, query: &Query) -> Result<Xml, Refused> {
    let handler = match action {
        "CreateFleet" => launch::create_fleet,
        "RunInstances" => launch::run_instances,
        "DescribeInstances" => instances::describe,
        "DescribeInstanceStatus" => instances::status_checks,
        "StartInstances" => {
            |state: &mut State, query: &Query| instances::change(state, query, None)
        }
        "StopInstances" => {
            |state: &mut State, query: &Query| instances::change(state, query, Some(End::Stop))
        }
        "TerminateInstances" => {
            |state: &mut State, query: &Query| instances::change(state, query, Some(End::Terminate))
        }
        "GetConsoleOutput" => console::output,
        "CreateLaunchTemplate" => templates::create,
        "DescribeLaunchTemplates" => templates::describe,
        "DescribeLaunchTemplateVersions" => templates::versions,
        "DeleteLaunchTemplate" => templates::delete,
        "CreatePlacementGroup" => placement_groups::create,
        "DescribePlacementGroups" => placement_groups::describe,
        "DeletePlacementGroup" => placement_groups::delete,
        "DescribeCapacityReservations" => reservations::describe,
        "GetGroupsForCapacityReservation" => reservations::groups,
        "DescribeSecurityGroups" => network::security_groups,
        "DescribeVolumes" => devices::loose_volumes,
        "DescribeImages" => catalogue::images,
        "DescribeSubnets" => catalogue::subnets,
        "DescribeInstanceTypes" => catalogue::types,
        "DescribeInstanceTypeOfferings" => catalogue::offerings,
        "DescribeSpotPriceHistory" => catalogue::spot_prices,
        _ => {
            return Err(Refused(
                "InvalidAction",
                format!("the local cloud has no action {action}"),
            ));
        }
    };
    if query.get("DryRun") == Some("true") {
        // A fleet's dry run never gets as far as the instances that it would launch.
        if action == "RunInstances" {
            launch::check_run_instances(state, query)?;
        }
        return Err(Refused(
            "DryRunOperation",
            "Request would have succeeded, but DryRun flag is set".into(),
        ));
    }
    handler(state, query)
}
