//! The [`Store`] on DynamoDB and SQS, and the system's clock.

mod item;

use async_trait::async_trait;
use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_dynamodb::{
    error::{ProvideErrorMetadata, SdkError},
    operation::transact_write_items::TransactWriteItemsError,
    types::{AttributeValue, Delete, Put, TransactWriteItem},
};
use headcount_core::{
    ports::{Clock, Commit, Item, Key, Kind, Store, Unknown, Version, Write},
    units::{ClusterName, Duration},
};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::item::Attributes;

/// AWS's usual chain, with timeouts short enough that a hung call leaves time for a retry.
pub fn aws_config() -> aws_config::ConfigLoader {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::seconds(3).into())
        .operation_attempt_timeout(Duration::seconds(10).into());
    aws_config::from_env().timeout_config(timeouts.build()).retry_config(RetryConfig::standard())
}

pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        // Finer than this only clutters the table.
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration.into()).await;
    }
}

pub struct DynamoStore {
    dynamodb: aws_sdk_dynamodb::Client,
    sqs: aws_sdk_sqs::Client,
    table: String,
    wake_url: OnceCell<String>,
}

impl DynamoStore {
    pub fn new(aws: &SdkConfig, cluster: &ClusterName) -> Self {
        Self {
            dynamodb: aws_sdk_dynamodb::Client::new(aws),
            sqs: aws_sdk_sqs::Client::new(aws),
            table: cluster.qualified(),
            wake_url: OnceCell::new(),
        }
    }

    /// Hands a message of the events queue back at once. A poison one then uses up its deliveries
    /// in seconds rather than minutes.
    pub async fn return_event(&self, receipt: &str) -> Result<(), Unknown> {
        let url = self.queue_url("events").await?;
        let call = self.sqs.change_message_visibility().queue_url(url).receipt_handle(receipt);
        let reply = call.visibility_timeout(0).send().await;
        reply.map(drop).map_err(|error| self.failure("returning a message", &error))
    }

    /// About how many messages the two dead-letter queues hold.
    pub async fn dead_letters(&self) -> Result<u64, Unknown> {
        let (name, mut total) =
            (aws_sdk_sqs::types::QueueAttributeName::ApproximateNumberOfMessages, 0);
        for suffix in ["events-dlq", "wake-dlq"] {
            let call = self.sqs.get_queue_attributes().queue_url(self.queue_url(suffix).await?);
            let reply = call
                .attribute_names(name.clone())
                .send()
                .await
                .map_err(|error| self.failure("counting dead letters", &error))?;
            total +=
                reply.attributes.and_then(|all| all.get(&name)?.parse::<u64>().ok()).unwrap_or(0);
        }
        Ok(total)
    }

    async fn queue_url(&self, suffix: &str) -> Result<String, Unknown> {
        let reply =
            self.sqs.get_queue_url().queue_name(format!("{}-{suffix}", self.table)).send().await;
        let reply = reply.map_err(|error| self.failure("finding a queue", &error))?;
        Ok(reply.queue_url.unwrap_or_default())
    }

    fn failure<E, R>(&self, doing: &str, error: &SdkError<E, R>) -> Unknown
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
        R: std::fmt::Debug,
    {
        match (error.code(), error.message()) {
            (Some("ResourceNotFoundException"), _) => Unknown(format!(
                "there is no table {}; check the cluster's name and the region, or deploy the stack",
                self.table
            )),
            (Some(code), message) => Unknown(format!("{doing}: {code}: {}", message.unwrap_or(""))),
            (None, _) => Unknown::because(doing, error),
        }
    }

    /// A transaction costs double, so a lone write goes without.
    async fn write_one(&self, write: &Write, version: &Version) -> Result<bool, Unknown> {
        let (condition, values) = condition(write, version);
        let lost = |code: Option<&str>| {
            matches!(code, Some("ConditionalCheckFailedException" | "TransactionConflictException"))
        };
        macro_rules! send {
            ($call:expr) => {{
                let call = $call.table_name(&self.table).condition_expression(condition);
                match call.set_expression_attribute_values(Some(values)).send().await {
                    Ok(_) => Ok(true),
                    Err(error) if lost(error.code()) => Ok(false),
                    Err(error) => Err(self.failure("writing to the table", &error)),
                }
            }};
        }
        match write {
            Write::Put { record, .. } => {
                send!(self.dynamodb.put_item().set_item(Some(item::encode(record, version)?)))
            }
            Write::Delete { key, .. } => {
                send!(self.dynamodb.delete_item().set_key(Some(item::key(key))))
            }
        }
    }

    async fn write_all(&self, writes: &[Write], version: &Version) -> Result<bool, Unknown> {
        let mut call = self.dynamodb.transact_write_items().client_request_token(&*version.0);
        for write in writes {
            let (condition, values) = condition(write, version);
            macro_rules! build {
                ($action:expr) => {
                    ($action.table_name(&self.table).condition_expression(condition))
                        .set_expression_attribute_values(Some(values))
                        .build()
                        .map_err(|error| Unknown::because("building a transaction", &error))?
                };
            }
            let action = TransactWriteItem::builder();
            let action = match write {
                Write::Put { record, .. } => action
                    .put(build!(Put::builder().set_item(Some(item::encode(record, version)?)))),
                Write::Delete { key, .. } => {
                    action.delete(build!(Delete::builder().set_key(Some(item::key(key)))))
                }
            };
            call = call.transact_items(action.build());
        }
        match call.send().await {
            Ok(_) => Ok(true),
            Err(error) if error.as_service_error().is_some_and(is_conflict) => Ok(false),
            Err(error) => Err(self.failure("committing to the table", &error)),
        }
    }
}

/// A put also accepts its own version, which is what the SDK's retry finds after a lost reply.
fn condition(write: &Write, version: &Version) -> (&'static str, Attributes) {
    let value =
        |name: &str, version: &Version| (name.to_owned(), AttributeValue::S(version.0.to_string()));
    match write {
        Write::Put { expect: None, .. } => {
            ("attribute_not_exists(pk) OR version = :own", [value(":own", version)].into())
        }
        Write::Put { expect: Some(read), .. } => {
            ("version IN (:read, :own)", [value(":read", read), value(":own", version)].into())
        }
        Write::Delete { expect, .. } => ("version = :read", [value(":read", expect)].into()),
    }
}

fn is_conflict(error: &TransactWriteItemsError) -> bool {
    let TransactWriteItemsError::TransactionCanceledException(cancelled) = error else {
        return false;
    };
    let mut codes = cancelled.cancellation_reasons().iter().filter_map(|reason| reason.code());
    codes.any(|code| matches!(code, "ConditionalCheckFailed" | "TransactionConflict"))
}

#[async_trait]
impl Store for DynamoStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>, Unknown> {
        let call = self.dynamodb.get_item().table_name(&self.table).set_key(Some(item::key(key)));
        let reply = call.consistent_read(true).send().await;
        let reply = reply.map_err(|error| self.failure("reading the table", &error))?;
        reply.item.map(|attributes| item::decode(key.kind, attributes)).transpose()
    }

    async fn list(&self, kind: Kind, from: &str) -> Result<Vec<Item>, Unknown> {
        let text = |text: &str| AttributeValue::S(text.to_owned());
        let query = self.dynamodb.query().table_name(&self.table).consistent_read(true);
        let query = query.expression_attribute_values(":kind", text(&kind.to_string()));
        let query = match from {
            "" => query.key_condition_expression("pk = :kind"),
            _ => query
                .key_condition_expression("pk = :kind AND sk >= :from")
                .expression_attribute_values(":from", text(from)),
        };
        let mut stream = query.into_paginator().items().send();
        let mut items = vec![];
        while let Some(attributes) = stream.next().await {
            let attributes =
                attributes.map_err(|error| self.failure("reading the table", &error))?;
            items.push(item::decode(kind, attributes)?);
        }
        Ok(items)
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<Commit, Unknown> {
        let version = Version(uuid::Uuid::new_v4().simple().to_string().into());
        let written = match &writes[..] {
            [write] => self.write_one(write, &version).await?,
            writes => self.write_all(writes, &version).await?,
        };
        Ok(if written { Commit::Done(version) } else { Commit::Conflict })
    }

    async fn wake(&self) -> Result<(), Unknown> {
        let url = self.wake_url.get_or_try_init(|| self.queue_url("wake")).await?;
        let reply = self.sqs.send_message().queue_url(url).message_body("{}").send().await;
        reply.map(drop).map_err(|error| self.failure("waking scale", &error))
    }
}
