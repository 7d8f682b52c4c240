//! EC2's instance metadata service, from which cloud-init and the boot script learn what they are
//! running on.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::{get, put},
};
use serde_json::json;

use super::guest::Guest;
use crate::{MiniStack, names::REGION};

const TOKEN: &str = "local-token";

/// Serves one instance's metadata. As in version 2 of the service, `latest` needs a token.
/// cloud-init asks for one only on hardware that it knows for EC2's, so its dated paths don't.
pub(super) fn routes(guest: &Guest, aws: Arc<MiniStack>) -> Router {
    let facts = BTreeMap::from([
        ("", "instance-id\nlocal-hostname".to_owned()),
        ("instance-id", guest.id.to_string()),
        ("instance-type", guest.machine.name.to_owned()),
        ("local-hostname", format!("{}.ec2.internal", guest.hostname)),
        ("local-ipv4", guest.address.to_string()),
        ("instance-life-cycle", guest.capacity_type.to_string()),
        ("placement/availability-zone", guest.zone.to_owned()),
        ("placement/region", REGION.to_owned()),
        ("iam/security-credentials/", guest.role.clone()),
    ]);
    let token = async |headers: HeaderMap| {
        headers
            .contains_key("x-aws-ec2-metadata-token-ttl-seconds")
            .then_some(TOKEN)
            .ok_or(StatusCode::BAD_REQUEST)
    };
    let Guest { role, user_data, .. } = guest.clone();
    let answer = async move |Path((version, path)): Path<(String, String)>, headers: HeaderMap| {
        let has_token = headers.get("x-aws-ec2-metadata-token").is_some_and(|it| it == TOKEN);
        if !has_token && version != "2009-04-04" {
            return Err(StatusCode::UNAUTHORIZED);
        }
        match path.split_once('/').unwrap_or((&path, "")) {
            ("user-data", "") => Ok(user_data.to_vec()),
            ("meta-data", name) if name == format!("iam/security-credentials/{role}") => {
                let [key, secret, token] =
                    aws.keys_of_role(&role).await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
                let keys = json!({"AccessKeyId": key, "SecretAccessKey": secret, "Token": token});
                Ok(keys.to_string().into())
            }
            ("meta-data", name) => {
                facts.get(name).cloned().map(Vec::from).ok_or(StatusCode::NOT_FOUND)
            }
            _ => Err(StatusCode::NOT_FOUND),
        }
    };
    Router::new().route("/latest/api/token", put(token)).route("/{version}/{*path}", get(answer))
}
