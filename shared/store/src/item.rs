//! The table's format: converts a record to DynamoDB attributes, and back. It makes no calls.
//!
//! A record is stored in one of three ways, by its size:
//!
//! - A small record has an attribute for each field, so that people can read it in AWS's console.
//! - A larger one is gzipped JSON, in the single attribute `gzip`.
//! - If that is still too large for one item, the gzipped bytes are split into chunks. Each chunk
//!   is an item of its own, and the attribute `parts` says how many there are.
//!
//! Every item also has its key (`pk` and `sk`), the `format` and the `version`.

use std::{collections::HashMap, io::Write as _, sync::Arc};

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use headcount_core::ports::{Damaged, Item, Key, Kind, MAX_CHUNKS, Record, Unknown, Version};
use serde_json::Value;

/// One DynamoDB item, or its key, as the SDK represents it.
pub(crate) type Attributes = HashMap<String, AttributeValue>;

/// The number of the table's format. A build refuses an item with a higher number than its own, so
/// raise this only for a change that an older headcount would misread.
const FORMAT: usize = 1;
/// A record whose JSON is longer than this is gzipped, since writes are billed by the kilobyte.
const MAX_PLAIN_BYTES: usize = 32 * 1024;
/// The same for a launch, which holds a whole boot script. One commit has up to 49 of those, and
/// what they take of a transaction's 4 MB is lost to the plan.
const MAX_PLAIN_LAUNCH_BYTES: usize = 16 * 1024;
/// The same for the report, which is written far more often than any other item.
const MAX_PLAIN_REPORT_BYTES: usize = 2 * 1024;
/// DynamoDB limits an item to 400 KB, and this leaves room for the other attributes.
const MAX_CHUNK_BYTES: usize = 380 * 1024;

type AnyError = Box<dyn std::error::Error>;

/// Returns an item's primary key. The partition key `pk` is the kind, and the sort key `sk` the id.
pub(crate) fn key(key: &Key) -> Attributes {
    let attribute = |name: &str, text| (name.to_owned(), AttributeValue::S(text));
    [attribute("pk", key.kind.to_string()), attribute("sk", key.id.clone())].into()
}

/// Returns the items that store a record: just one, or its chunks in order.
pub(crate) fn encode(record: &Record, version: &Version) -> Result<Vec<Attributes>, Unknown> {
    let mut items =
        encode_body(record).map_err(|error| Unknown::because("encoding an item", &*error))?;
    let (record_key, chunks) = (record.key(), items.len());
    if chunks > MAX_CHUNKS {
        return Err(Unknown(format!("the {} item is too large for DynamoDB", record_key.kind)));
    }
    for (index, item) in items.iter_mut().enumerate() {
        item.extend(key(&chunk_key(&record_key, index)));
        let mut set = |name: &str, value| item.insert(name.to_owned(), value);
        set("format", AttributeValue::N(FORMAT.to_string()));
        set("version", AttributeValue::S(version.0.to_string()));
        if chunks > 1 {
            set("parts", AttributeValue::N(chunks.to_string()));
        }
        if let Some(time) = record.expires_at() {
            // The table's time-to-live setting deletes the item at some point after this time.
            set("expires_at", AttributeValue::N(time.as_second().to_string()));
        }
        if let Record::Node(node) = record {
            // These two are only for people who browse the table. Nothing reads them back.
            set("status", AttributeValue::S(node.status().to_string()));
            set("reason", AttributeValue::S(node.reason()));
        }
    }
    Ok(items)
}

/// Returns the attributes that hold the record's own data, with one map for each chunk.
fn encode_body(record: &Record) -> Result<Vec<Attributes>, AnyError> {
    let json = serde_json::to_vec(record)?;
    let most = match record.kind() {
        Kind::Launch => MAX_PLAIN_LAUNCH_BYTES,
        Kind::Report => MAX_PLAIN_REPORT_BYTES,
        _ => MAX_PLAIN_BYTES,
    };
    if json.len() <= most {
        let fields: Value = serde_json::from_slice(&json)?;
        return Ok(vec![serde_dynamo::to_item(fields)?]);
    }
    let mut gzip = GzEncoder::new(vec![], Compression::default());
    gzip.write_all(&json)?;
    // A listing would return each chunk as if it were a record. So only a kind with a single
    // record, which is read by its key and never listed, may be split.
    let size = if record.key().id == Key::ONLY { MAX_CHUNK_BYTES } else { usize::MAX };
    let chunk = |bytes: &[u8]| [("gzip".to_owned(), AttributeValue::B(Blob::new(bytes)))].into();
    Ok(gzip.finish()?.chunks(size).map(chunk).collect())
}

/// Returns the key of a chunk. The first has the record's own key, so a reader needn't know in
/// advance whether the record is split. The ids of the others end in `#1`, `#2` and so on.
pub(crate) fn chunk_key(record_key: &Key, index: usize) -> Key {
    let Key { kind, id } = record_key;
    Key { kind: *kind, id: if index == 0 { id.clone() } else { format!("{id}#{index}") } }
}

/// Returns how many chunks a record has, given its first item.
pub(crate) fn chunk_count(first: &Attributes) -> usize {
    number(first, "parts").unwrap_or(1).min(MAX_CHUNKS)
}

fn number(item: &Attributes, name: &str) -> Option<usize> {
    item.get(name)?.as_n().ok()?.parse().ok()
}

/// Reads a record from its first item. If it was split, `rest` holds the other chunks in order, and
/// the caller must have checked that they have the same version as the first.
///
/// An item that can't be read is returned as [`Record::Damaged`]. The only error is for one in a
/// newer format, since a build that can't read the table must not act on the rest of it.
pub(crate) fn decode(kind: Kind, item: Attributes, rest: &[Attributes]) -> Result<Item, Unknown> {
    let text = |name| item.get(name).and_then(|value| value.as_s().ok()).map_or("", String::as_str);
    let key = Key { kind, id: text("sk").to_owned() };
    if number(&item, "format") > Some(FORMAT) {
        let why = "a newer headcount wrote it, so upgrade this one";
        return Err(Unknown(format!("reading the {kind} item {}: {why}", key.id)));
    }
    let version = Version(text("version").into());
    let damaged = |why: String, fields: &Value| {
        Record::Damaged(key.clone(), Arc::new(Damaged::new(why, fields)))
    };
    let record = if item.contains_key("gzip") {
        unzip(kind, [&item].into_iter().chain(rest))
            .unwrap_or_else(|error| damaged(error.to_string(), &Value::Null))
    } else {
        match serde_dynamo::from_item::<_, Value>(item) {
            Ok(fields) => Record::read(kind, &fields)
                .unwrap_or_else(|error| damaged(error.to_string(), &fields)),
            Err(error) => damaged(error.to_string(), &Value::Null),
        }
    };
    Ok(Item { version, record })
}

/// Reads a record from its gzipped chunks. Gzip's checksum shows if any is missing or edited.
fn unzip<'a>(kind: Kind, chunks: impl Iterator<Item = &'a Attributes>) -> Result<Record, AnyError> {
    let chunks = chunks.filter_map(|chunk| chunk.get("gzip")?.as_b().ok());
    let gzip = chunks.map(Blob::as_ref).collect::<Vec<_>>().concat();
    let json = std::io::read_to_string(GzDecoder::new(&*gzip))?;
    Ok(Record::read(kind, &mut serde_json::Deserializer::from_str(&json))?)
}
