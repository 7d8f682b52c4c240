//! A record as DynamoDB attributes: plain, unless it is large.

use std::{collections::HashMap, io::Write as _};

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use headcount_core::ports::{Item, Key, Kind, Record, Unknown, Version};

pub(crate) type Attributes = HashMap<String, AttributeValue>;

/// Raised only by a change that an older headcount would misread.
const FORMAT: u32 = 1;
/// Every write is billed by the kilobyte.
const MAX_PLAIN_BYTES: usize = 32 * 1024;

type Failure = Box<dyn std::error::Error>;

pub(crate) fn key(key: &Key) -> Attributes {
    let attribute = |name: &str, text| (name.to_owned(), AttributeValue::S(text));
    [attribute("pk", key.kind.to_string()), attribute("sk", key.id.clone())].into()
}

pub(crate) fn encode(record: &Record, version: &Version) -> Result<Attributes, Unknown> {
    let mut item = body(record).map_err(|error| Unknown::because("encoding an item", &*error))?;
    item.extend(key(&record.key()));
    let mut set = |name: &str, value| item.insert(name.to_owned(), value);
    set("format", AttributeValue::N(FORMAT.to_string()));
    set("version", AttributeValue::S(version.0.to_string()));
    if let Some(time) = record.expires_at() {
        set("expires_at", AttributeValue::N(time.as_second().to_string()));
    }
    if let Record::Node(node) = record {
        // For people who read the table. Nothing reads them back.
        set("status", AttributeValue::S(node.status().to_string()));
        set("reason", AttributeValue::S(node.reason()));
    }
    Ok(item)
}

fn body(record: &Record) -> Result<Attributes, Failure> {
    let json = serde_json::to_vec(record)?;
    if json.len() <= MAX_PLAIN_BYTES {
        return Ok(serde_dynamo::to_item(serde_json::from_slice::<serde_json::Value>(&json)?)?);
    }
    let mut gzip = GzEncoder::new(vec![], Compression::default());
    gzip.write_all(&json)?;
    Ok([("gzip".to_owned(), AttributeValue::B(Blob::new(gzip.finish()?)))].into())
}

pub(crate) fn decode(kind: Kind, item: Attributes) -> Result<Item, Unknown> {
    let id = item.get("sk").and_then(|id| id.as_s().ok()).cloned().unwrap_or_default();
    read(kind, item)
        .map_err(|error| Unknown::because(&format!("reading the {kind} item {id}"), &*error))
}

fn read(kind: Kind, mut item: Attributes) -> Result<Item, Failure> {
    let format = item.get("format").and_then(|number| number.as_n().ok()?.parse::<u32>().ok());
    if format.ok_or("it has no format")? > FORMAT {
        return Err("a newer headcount wrote it, so upgrade this one".into());
    }
    let Some(AttributeValue::S(version)) = item.remove("version") else {
        return Err("it has no version".into());
    };
    let json = match item.remove("gzip") {
        Some(AttributeValue::B(gzip)) => {
            serde_json::from_str(&std::io::read_to_string(GzDecoder::new(gzip.as_ref()))?)?
        }
        _ => serde_dynamo::from_item(item)?,
    };
    Ok(Item { version: Version(version.into()), record: Record::from_json(kind, json)? })
}
