//! ClearML's API: logging in, and the replies that we read.

use std::{sync::Mutex, time::Duration};

use headcount_core::ports::Unknown;
use jiff::Timestamp;
use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Shell, lock};

const TIMEOUT: Duration = Duration::from_secs(15);
pub(super) const PAGE_SIZE: usize = 500;

#[derive(Deserialize)]
pub(super) struct Queue {
    pub(super) id: String,
    pub(super) name: String,
    #[serde(default)]
    pub(super) entries: Vec<Entry>,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    pub(super) task: String,
}

#[derive(Deserialize)]
pub(super) struct Worker {
    pub(super) id: String,
    pub(super) task: Option<Named>,
    #[serde(default)]
    pub(super) queues: Vec<Named>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) id: String,
    /// A deleted queue has none.
    pub(super) name: Option<String>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(super) struct Task {
    pub(super) id: String,
    pub(super) status: String,
    pub(super) status_reason: String,
    pub(super) status_message: String,
    pub(super) status_changed: Option<Timestamp>,
    pub(super) last_worker: Option<String>,
    pub(super) last_worker_report: Option<Timestamp>,
    pub(super) execution: Execution,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
pub(super) struct Execution {
    pub(super) queue: Option<String>,
}

enum Failure {
    LoggedOut,
    Other(Unknown),
}

pub(super) struct Api {
    client: Client,
    address: String,
    keys: [String; 2],
    token: Mutex<Option<String>>,
}

impl Api {
    pub(super) fn new(address: &str, shell: &Shell) -> Result<Self, Unknown> {
        let file = shell.file("CLEARML_CONFIG_FILE", "clearml.conf").unwrap_or_default();
        let key = |variable, name| {
            let advice = || {
                Unknown(format!(
                    "ClearML's {name} is missing; set {variable}, or put it in ~/clearml.conf"
                ))
            };
            shell.variable(variable).or_else(|| setting(&file, name)).ok_or_else(advice)
        };
        let client = Client::builder().timeout(TIMEOUT).build();
        Ok(Self {
            keys: [
                key("CLEARML_API_ACCESS_KEY", "access_key")?,
                key("CLEARML_API_SECRET_KEY", "secret_key")?,
            ],
            client: client.map_err(|error| Unknown::because("making a client", &error))?,
            address: address.trim_end_matches('/').to_owned(),
            token: Mutex::new(None),
        })
    }

    fn request(&self, endpoint: &str) -> RequestBuilder {
        self.client.post(format!("{}/{endpoint}", self.address))
    }

    /// The reply's `data`.
    pub(super) async fn call(&self, endpoint: &str, body: Value) -> Result<Value, Unknown> {
        let send = |token| send(endpoint, self.request(endpoint).bearer_auth(token).json(&body));
        let token = lock(&self.token).clone();
        let result = match token {
            Some(token) => send(token).await,
            None => Err(Failure::LoggedOut),
        };
        let result = match result {
            Err(Failure::LoggedOut) => async { send(self.log_in().await?).await }.await,
            result => result,
        };
        result.map_err(|failure| match failure {
            Failure::LoggedOut => {
                Unknown("ClearML refuses the agent's access_key and secret_key".into())
            }
            Failure::Other(error) => error,
        })
    }

    async fn log_in(&self) -> Result<String, Failure> {
        let request = self.request("auth.login").basic_auth(&self.keys[0], Some(&self.keys[1]));
        let data = send("auth.login", request.json(&json!({}))).await?;
        let token = data["token"].as_str().ok_or(Failure::LoggedOut)?;
        Ok(lock(&self.token).insert(token.to_owned()).clone())
    }

    /// `SERVICE.get_all`.
    pub(super) async fn get_all<T: DeserializeOwned>(
        &self,
        service: &str,
        body: Value,
    ) -> Result<Vec<T>, Unknown> {
        let mut data = self.call(&format!("{service}.get_all"), body).await?;
        let list = data.get_mut(service).map(Value::take).unwrap_or_default();
        serde_json::from_value(list)
            .map_err(|error| Unknown::because(&format!("reading ClearML's {service}"), &error))
    }

    /// The tasks with this status that changed last, up to so many pages.
    pub(super) async fn tasks(&self, status: &str, pages: usize) -> Result<Vec<Task>, Unknown> {
        const FIELDS: [&str; 8] = [
            "id",
            "status",
            "status_reason",
            "status_message",
            "status_changed",
            "last_worker",
            "last_worker_report",
            "execution.queue",
        ];
        let mut tasks = vec![];
        for page in 0..pages {
            let query = json!({"status": [status], "only_fields": FIELDS, "order_by": ["-status_changed"], "page": page, "page_size": PAGE_SIZE, "search_hidden": true});
            tasks.extend(self.get_all::<Task>("tasks", query).await?);
            if tasks.len() < (page + 1) * PAGE_SIZE {
                break;
            }
        }
        Ok(tasks)
    }
}

async fn send(endpoint: &str, request: RequestBuilder) -> Result<Value, Failure> {
    let failed = |error: reqwest::Error| {
        Failure::Other(Unknown::because(&format!("calling {endpoint}"), &error))
    };
    let reply = request.send().await.map_err(failed)?;
    let status = reply.status();
    if status == reqwest::StatusCode::UNAUTHORIZED {
        return Err(Failure::LoggedOut);
    }
    let mut body: Value = reply.json().await.map_err(failed)?;
    match body.get_mut("data").filter(|_| status.is_success()) {
        Some(data) => Ok(data.take()),
        None => Err(Failure::Other(Unknown(format!(
            "{endpoint} failed ({status}): {}",
            body["meta"]["result_msg"]
        )))),
    }
}

/// One quoted or bare value from `clearml.conf`, where these two names stand nowhere else.
fn setting(file: &str, name: &str) -> Option<String> {
    let is_comment = |line: &&str| line.trim_start().starts_with(['#', '/']);
    file.lines().filter(|line| !is_comment(line)).find_map(|line| {
        let value = line.split_once(name)?.1.trim_start_matches(['"', ' ', '\t']);
        let value = value.strip_prefix(['=', ':'])?.trim_start();
        let value = match value.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split([',', '}', ' ']).next(),
        };
        value.filter(|value| !value.is_empty()).map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::setting;

    #[test]
    fn reads_credentials_as_clearml_writes_them() {
        let files = [
            r#"api { credentials {"access_key": "AB1", "secret_key": "x,y}z"} }"#,
            "# access_key = old\r\napi {\r\n credentials {\r\n  access_key = AB1\r\n  \"secret_key\" = \"x,y}z\"\r\n }\r\n}",
        ];
        for file in files {
            assert_eq!(
                [setting(file, "access_key"), setting(file, "secret_key")],
                [Some("AB1".into()), Some("x,y}z".into())]
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_panics(text in r#"["=: é,]{0,6}\PC{0,9}"#) {
            let value = setting(&format!("key{text}"), "key");
            prop_assert!(value.is_none_or(|value| text.contains(&value)));
        }
    }
}
