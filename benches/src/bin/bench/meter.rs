//! A proxy in front of MiniStack that counts the calls to DynamoDB and SQS, and the units in which
//! DynamoDB would bill them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use headcount_core::units::count;
use serde::Serialize;
use serde_json::Value;
use tokio::net::TcpListener;

/// What has gone through the proxy.
#[derive(Default, Serialize)]
pub(crate) struct Counts {
    /// The number of calls of each action.
    pub(crate) calls: BTreeMap<String, u32>,
    /// How many node items were written or deleted.
    pub(crate) node_writes: u32,
    /// How many plans were committed, and how many lost to another.
    pub(crate) commits: [u32; 2],
    /// DynamoDB bills a unit for each 4 KB that one call reads.
    pub(crate) read_units: u32,
    /// DynamoDB bills a unit for each 1 KB of an item that is written, and two in a transaction.
    pub(crate) write_units: u32,
}

impl Counts {
    /// How often `scale` has been woken.
    pub(crate) fn wakes(&self) -> u32 {
        self.calls.get("SendMessage").copied().unwrap_or(0)
    }
}

/// A handle to a running proxy.
#[derive(Clone)]
pub(crate) struct Meter {
    /// The endpoint to give to the program that is measured.
    pub(crate) url: String,
    upstream: String,
    client: reqwest::Client,
    counts: Arc<Mutex<Counts>>,
}

impl Meter {
    /// Starts a proxy for the MiniStack at `port`. It serves for as long as the Tokio runtime
    /// lasts.
    pub(crate) async fn start(port: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let meter = Self {
            url: format!("http://{}", listener.local_addr()?),
            upstream: format!("http://127.0.0.1:{port}"),
            client: reqwest::Client::builder().no_proxy().build()?,
            counts: Arc::default(),
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(forward).with_state(meter.clone()))
                .into_future(),
        );
        Ok(meter)
    }

    /// Returns the counts, and starts again from zero.
    pub(crate) fn take(&self) -> Counts {
        std::mem::take(&mut self.counts())
    }

    /// The counts so far.
    pub(crate) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn forward(
    State(meter): State<Meter>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Bytes), StatusCode> {
    let target = headers.get("x-amz-target").and_then(|value| value.to_str().ok()).unwrap_or("");
    let action = target.rsplit('.').next().unwrap_or(target).to_owned();
    let reply = meter.client.post(&meter.upstream).headers(headers).body(body.clone()).send().await;
    let reply = reply.map_err(|_| StatusCode::BAD_GATEWAY)?;
    let (status, reply) =
        (reply.status(), reply.bytes().await.map_err(|_| StatusCode::BAD_GATEWAY)?);

    let parse = |bytes: &Bytes| serde_json::from_slice::<Value>(bytes).unwrap_or_default();
    let read = matches!(action.as_str(), "GetItem" | "Query").then(|| bytes_read(&parse(&reply)));
    let request = parse(&body);
    let (writes, times): (Vec<_>, _) = match (action.as_str(), request["TransactItems"].as_array())
    {
        ("PutItem" | "DeleteItem", _) => (vec![&request], 1),
        (_, Some(all)) => {
            (all.iter().map(|it| it.get("Put").unwrap_or(&it["Delete"])).collect(), 2)
        }
        _ => (vec![], 0),
    };

    let mut counts = meter.counts();
    counts.read_units += read.map_or(0, |bytes| count(bytes.div_ceil(4096).max(1)));
    for item in writes.into_iter().map(|write| write.get("Item").unwrap_or(&write["Key"])) {
        counts.write_units += count(item_size(item).div_ceil(1024)) * times;
        counts.node_writes += u32::from(item["pk"]["S"] == "node");
        counts.commits[usize::from(!status.is_success())] += u32::from(item["pk"]["S"] == "plan");
    }
    *counts.calls.entry(action).or_default() += 1;
    Ok((status, reply))
}

fn bytes_read(reply: &Value) -> usize {
    reply["Items"].as_array().into_iter().flatten().chain(reply.get("Item")).map(item_size).sum()
}

/// An item's size in bytes, by the rules in DynamoDB's developer guide.
fn item_size(item: &Value) -> usize {
    item.as_object().into_iter().flatten().map(|(name, value)| name.len() + value_size(value)).sum()
}

fn value_size(typed: &Value) -> usize {
    let Some((kind, value)) = typed.as_object().and_then(|it| it.iter().next()) else { return 0 };
    match (kind.as_str(), value) {
        ("N", Value::String(digits)) => digits.len().div_ceil(2) + 1,
        ("B", Value::String(base64)) => base64.len() * 3 / 4,
        (_, Value::String(text)) => text.len(),
        (_, Value::Array(list)) => 3 + list.len() + list.iter().map(value_size).sum::<usize>(),
        (_, Value::Object(map)) => 3 + map.len() + item_size(value),
        _ => 1,
    }
}
