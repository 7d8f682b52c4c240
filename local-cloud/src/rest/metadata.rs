//! Stands in for the metadata services and the secret stores of GCP and Azure, so that those
//! clouds' boot scripts can run.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use headcount_core::config::CapacityType;
use serde_json::json;
use tokio::net::TcpListener;
use wildmatch::WildMatch;

const GOOGLE: (&str, &str) = ("metadata-flavor", "Google");
const AZURE: (&str, &str) = ("metadata", "true");
const BEARER: (&str, &str) = ("authorization", "Bearer node-token");

/// Answers as either cloud would for one VM. The secrets that the tests name have the value `secret`.
pub(crate) fn metadata_routes(
    name: &str,
    size: &str,
    address: Ipv4Addr,
    (zone, capacity_type): (&str, CapacityType),
    secret: &str,
) -> Router {
    let if_spot =
        |yes: &str, no: &str| if capacity_type == CapacityType::Spot { yes } else { no }.to_owned();
    let token = json!({"access_token": "node-token"}).to_string();
    let payload = json!({"payload": {"data": BASE64_STANDARD.encode(secret)}}).to_string();
    // Each path, the header that a request for it must have, and its answer.
    let answers = [
        ("/computeMetadata/v1/instance/name", GOOGLE, name.to_owned()),
        (
            "/computeMetadata/v1/instance/machine-type",
            GOOGLE,
            format!("projects/1/machineTypes/{size}"),
        ),
        ("/computeMetadata/v1/instance/network-interfaces/0/ip", GOOGLE, address.to_string()),
        ("/computeMetadata/v1/instance/service-accounts/default/token", GOOGLE, token.clone()),
        ("/computeMetadata/v1/instance/zone", GOOGLE, format!("projects/1/zones/{zone}")),
        ("/computeMetadata/v1/instance/scheduling/preemptible", GOOGLE, if_spot("TRUE", "FALSE")),
        ("/metadata/instance/compute/location", AZURE, zone.to_owned()),
        ("/metadata/instance/compute/priority", AZURE, if_spot("Spot", "")),
        ("/v1/projects/my-project/secrets/munge/versions/latest:access", BEARER, payload),
        ("/metadata/instance/compute/name", AZURE, name.to_owned()),
        ("/metadata/instance/compute/vmSize", AZURE, size.to_owned()),
        (
            "/metadata/instance/network/interface/0/ipv4/ipAddress/0/privateIpAddress",
            AZURE,
            address.to_string(),
        ),
        ("/metadata/identity/oauth2/token", AZURE, token),
        ("/secrets/*", BEARER, json!({"value": secret}).to_string()),
    ];
    Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        let (_, (name, value), answer) = answers
            .into_iter()
            .find(|(path, ..)| WildMatch::new(path).matches(uri.path()))
            .ok_or(StatusCode::NOT_FOUND)?;
        headers
            .get(name)
            .filter(|given| *given == value)
            .map(|_| answer)
            .ok_or(StatusCode::FORBIDDEN)
    })
}

/// Serves a made-up VM's answers on a free loopback port for as long as the Tokio runtime lasts,
/// and returns its address.
pub async fn serve_metadata() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let routes = metadata_routes(
        "hc-1",
        "small",
        Ipv4Addr::new(10, 0, 0, 9),
        ("north-a", CapacityType::Spot),
        "hunter2",
    );
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}
