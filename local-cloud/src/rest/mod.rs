//! Endpoints for GCP and Azure, each over a simulated region of its own. As on the real clouds,
//! operations take time and listings come in pages. Every request and reply is kept, so that a test
//! can check it against the vendor's published model of its API.

mod azure;
mod gcp;
mod metadata;
mod reservations;
mod secrets;
mod serial_log;
mod state;

use std::{
    collections::BTreeMap,
    io::{Seek, Write},
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    body::Bytes,
    extract::State as Shared,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use headcount_core::{model::State as Life, units::NodeId};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use self::state::{Exchange, Reply, State, Vm};
use crate::{checkout, tools};

/// The token that signing in to either cloud returns, and that every other call must carry.
const ACCESS_TOKEN: &str = "local-access-token";
/// The token by which STS vouches for a function's AWS role to Azure.
const ROLE_TOKEN: &str = "local-role-token";

/// The cloud that an endpoint stands in for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    /// Google's Compute Engine.
    Gcp,
    /// Azure Resource Manager.
    Azure,
}

/// A handle to a running endpoint. Its clones share the same state.
#[derive(Clone)]
pub struct Endpoint {
    /// The cloud that it stands in for.
    pub vendor: Vendor,
    state: Arc<Mutex<State>>,
}

impl Endpoint {
    /// Starts an endpoint on a free loopback port. It serves for as long as the Tokio runtime
    /// lasts.
    pub async fn start(vendor: Vendor) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let state = State { url: format!("http://{}", listener.local_addr()?), ..State::default() };
        let endpoint = Self { vendor, state: Arc::new(Mutex::new(state)) };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(serve).with_state(endpoint.clone()))
                .into_future(),
        );
        Ok(endpoint)
    }

    /// The URL to use in place of the vendor's own.
    pub fn url(&self) -> String {
        self.state().url.clone()
    }

    /// Checks every request and reply so far against the model in the vendor's Python SDK. We wrote
    /// both the client and this endpoint, so without it they could share a mistake.
    pub fn check_exchanges(&self) -> Result<()> {
        let mut exchanges = tempfile::tempfile()?;
        exchanges.write_all(&serde_json::to_vec(&self.state().exchanges)?)?;
        exchanges.rewind()?;
        let mut python = Command::new(tools().join("models/bin/python"));
        python
            .arg(checkout().join("local-cloud/check_exchanges.py"))
            .arg(format!("{:?}", self.vendor).to_lowercase());
        let output =
            python.stdin(exchanges).output().context("`make test` installs the vendors' models")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Locks the state, having first made every change that is due by now. Unlike on EC2, a deleted
    /// VM is no longer listed at all.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut guard = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let State { region, vms, .. } = &mut *guard;
        region.advance(Timestamp::now());
        region.changes.clear();
        let is_gone =
            |id: &NodeId| region.instances.get(id).is_none_or(|it| it.state() == Life::Gone);
        let gone = vms.iter().filter(|(_, vm)| vm.instance.as_ref().is_some_and(is_gone));
        for name in gone.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            guard.delete(&name);
        }
        guard
    }
}

/// Answers any request: a sign-in, `/_reservations`, a blob, or a call of the vendor's API, which it
/// records.
async fn serve(
    Shared(endpoint): Shared<Endpoint>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let form =
        |bytes: &[u8]| -> BTreeMap<_, _> { form_urlencoded::parse(bytes).into_owned().collect() };
    let state = &mut *endpoint.state();
    if let Some(response) = sign_in(state, uri.path(), &form(&body)) {
        return response;
    }
    if uri.path() == "/_reservations" && method == Method::PUT {
        let result = state.set_reservations(&body);
        return result
            .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
            .into_response();
    }
    if let Some(response) = serial_log::blob(state, &uri, &headers) {
        return response;
    }
    let mut call = Exchange {
        method: method.to_string(),
        path: uri.path().to_owned(),
        query: form(uri.query().unwrap_or("").as_bytes()),
        request: serde_json::from_slice(&body).unwrap_or_default(),
        status: 0,
        reply: Value::Null,
    };
    let is_signed =
        headers.get("authorization").is_some_and(|it| *it == format!("Bearer {ACCESS_TOKEN}"));
    let refusal = state.refusals.iter().find(|(part, _)| call.path.contains(part));
    (call.status, call.reply) = match endpoint.vendor {
        _ if let Some((_, reply)) = refusal => reply.clone(),
        // The price list is public, and is on another host, which must never be sent a token.
        Vendor::Azure if call.path == "/api/retail/prices" && !is_signed => {
            azure::prices(state, &call)
        }
        _ if !is_signed || state.denies_all => {
            (403, json!({"error": {"message": "permission denied"}}))
        }
        _ if let Some(reply) = secrets::answer(state, &call) => reply,
        Vendor::Gcp => gcp::answer(state, &call),
        Vendor::Azure => azure::answer(state, &call, headers.contains_key("if-none-match")),
    };
    let body = if call.reply.is_null() { String::new() } else { call.reply.to_string() };
    let response = (StatusCode::from_u16(call.status).unwrap_or_default(), body).into_response();
    state.exchanges.push(call);
    response
}

/// Answers a request for a token, and returns `None` for any other request.
///
/// headcount keeps no keys for these clouds, and proves its AWS role instead. Google takes a signed
/// AWS request as proof. Azure's Entra takes a token from AWS's STS, which is also issued here.
fn sign_in(state: &State, path: &str, form: &BTreeMap<String, String>) -> Option<Response> {
    let has = |key: &str, part: &str| form.get(key).is_some_and(|value| value.contains(part));
    let is_proven = match path {
        "/" if has("Action", "GetWebIdentityToken")
            && has("Audience.member.1", "api://AzureADTokenExchange")
            && has("SigningAlgorithm", "RS256") =>
        {
            let result = format!(
                "<GetWebIdentityTokenResult><WebIdentityToken>{ROLE_TOKEN}</WebIdentityToken></GetWebIdentityTokenResult>"
            );
            return Some(
                format!("<GetWebIdentityTokenResponse>{result}</GetWebIdentityTokenResponse>")
                    .into_response(),
            );
        }
        "/v1/token" if state.subject.len() > 127 => {
            let why = "The size of mapped attribute google.subject exceeds the 127 bytes limit.";
            let error = json!({"error": "invalid_request", "error_description": why});
            return Some((StatusCode::BAD_REQUEST, axum::Json(error)).into_response());
        }
        "/v1/token" => {
            has("subject_token", "AWS4-HMAC-SHA256")
                && has("audience", "//iam.googleapis.com/projects/")
        }
        _ if path.ends_with("/oauth2/v2.0/token") => has("client_assertion", ROLE_TOKEN),
        _ => return None,
    };
    let token = json!({
        "access_token": ACCESS_TOKEN,
        "token_type": "Bearer",
        "expires_in": 3600,
        "ext_expires_in": 3600,
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
    });
    Some(if is_proven {
        axum::Json(token).into_response()
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    })
}
