//! A record as DynamoDB attributes: plain, unless it is large.

use std::{collections::HashMap, io::Write as _};

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use headcount_core::ports::{Item, Key, Kind, Record, Unknown, Version};

pub(crate) type Attributes = HashMap<String, AttributeValue>;

/// Raised only by a change that an older headcount would misread.
const FORMAT: usize = 1;
/// Every write is billed by the kilobyte.
const MAX_PLAIN_BYTES: usize = 32 * 1024;
/// An item holds 400 KB, and a transaction ten of them.
const MAX_PART_BYTES: usize = 380 * 1024;

type Failure = Box<dyn std::error::Error>;

pub(crate) fn key(key: &Key) -> Attributes {
    let attribute = |name: &str, text| (name.to_owned(), AttributeValue::S(text));
    [attribute("pk", key.kind.to_string()), attribute("sk", key.id.clone())].into()
}

/// The record's item, and then any further parts.
pub(crate) fn encode(record: &Record, version: &Version) -> Result<Vec<Attributes>, Unknown> {
    let mut items =
        bodies(record).map_err(|error| Unknown::because("encoding an item", &*error))?;
    let (whole, parts) = (record.key(), items.len());
    for (part, item) in items.iter_mut().enumerate() {
        item.extend(key(&part_key(&whole, part)));
        let mut set = |name: &str, value| item.insert(name.to_owned(), value);
        set("format", AttributeValue::N(FORMAT.to_string()));
        set("version", AttributeValue::S(version.0.to_string()));
        if parts > 1 {
            set("parts", AttributeValue::N(parts.to_string()));
        }
        if let Some(time) = record.expires_at() {
            set("expires_at", AttributeValue::N(time.as_second().to_string()));
        }
        if let Record::Node(node) = record {
            // For people who read the table. Nothing reads them back.
            set("status", AttributeValue::S(node.status().to_string()));
            set("reason", AttributeValue::S(node.reason()));
        }
    }
    Ok(items)
}

fn bodies(record: &Record) -> Result<Vec<Attributes>, Failure> {
    let json = serde_json::to_vec(record)?;
    if json.len() <= MAX_PLAIN_BYTES {
        return Ok(vec![serde_dynamo::to_item(serde_json::from_slice::<serde_json::Value>(
            &json,
        )?)?]);
    }
    let mut gzip = GzEncoder::new(vec![], Compression::default());
    gzip.write_all(&json)?;
    // Parts would show in a listing, so only a kind that is never listed may have them.
    let size = if record.key().id == Key::ONLY { MAX_PART_BYTES } else { usize::MAX };
    let part = |bytes: &[u8]| [("gzip".to_owned(), AttributeValue::B(Blob::new(bytes)))].into();
    Ok(gzip.finish()?.chunks(size).map(part).collect())
}

pub(crate) fn part_key(whole: &Key, part: usize) -> Key {
    Key {
        kind: whole.kind,
        id: if part == 0 { whole.id.clone() } else { format!("{}#{part}", whole.id) },
    }
}

pub(crate) fn parts(first: &Attributes) -> usize {
    number(first, "parts").unwrap_or(1)
}

fn number(item: &Attributes, name: &str) -> Option<usize> {
    item.get(name)?.as_n().ok()?.parse().ok()
}

/// `rest` are its further parts, of the same version.
pub(crate) fn decode(kind: Kind, item: Attributes, rest: &[Attributes]) -> Result<Item, Unknown> {
    let id = item.get("sk").and_then(|id| id.as_s().ok()).cloned().unwrap_or_default();
    read(kind, item, rest)
        .map_err(|error| Unknown::because(&format!("reading the {kind} item {id}"), &*error))
}

fn read(kind: Kind, mut item: Attributes, rest: &[Attributes]) -> Result<Item, Failure> {
    if number(&item, "format").ok_or("it has no format")? > FORMAT {
        return Err("a newer headcount wrote it, so upgrade this one".into());
    }
    let Some(AttributeValue::S(version)) = item.remove("version") else {
        return Err("it has no version".into());
    };
    let record = if item.contains_key("gzip") {
        let parts =
            [&item].into_iter().chain(rest).filter_map(|part| part.get("gzip")?.as_b().ok());
        let gzip = parts.map(Blob::as_ref).collect::<Vec<_>>().concat();
        let json = std::io::read_to_string(GzDecoder::new(&*gzip))?;
        Record::read(kind, &mut serde_json::Deserializer::from_str(&json))?
    } else {
        Record::read(kind, serde_dynamo::from_item::<_, serde_json::Value>(item)?)?
    };
    Ok(Item { version: Version(version.into()), record })
}
