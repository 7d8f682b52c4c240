//! Takes values out of the old file, and converts them for the new.
//!
//! Both files are held as JSON values, in which null means that there is no value. An importer may
//! put nulls into the new file freely, since they are removed before it is written.

use serde_json::{Map, Value};

/// The placeholder for a value that the old file doesn't have, or that can't be read. `validate`
/// lists each place that has it.
pub(super) const MISSING: &str = "FILL IN";

/// Reads text such as `team=otters, use=training`.
pub(super) fn as_pairs(text: &str) -> Option<Map<String, Value>> {
    let pairs = text.split(',').map(|pair| pair.split_once('='));
    pairs.map(|it| it.map(|(key, value)| (key.trim().to_owned(), value.trim().into()))).collect()
}

/// Removes the value at a path such as `disks.0.boot`, if `read` can make something of it. A value
/// that it can't read stays, and so is listed as not carried over.
pub(super) fn take_if<T>(
    old: &mut Value,
    path: &str,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Option<T> {
    let (pointer, key) = match path.rsplit_once('.') {
        Some((parents, key)) => (format!("/{}", parents.replace('.', "/")), key),
        None => (String::new(), path),
    };
    let parent = old.pointer_mut(&pointer)?.as_object_mut()?;
    let value = read(parent.get(key).filter(|it| *it != "")?)?;
    parent.remove(key);
    Some(value)
}

/// Removes the value at a path and returns it. It returns null if there is no such value, or if the
/// value is an empty string.
pub(super) fn take(old: &mut Value, path: &str) -> Value {
    take_if(old, path, |it| Some(it.clone())).unwrap_or_default()
}

/// Removes a single value, as text.
pub(super) fn take_text(old: &mut Value, path: &str) -> Option<String> {
    take_if(old, path, as_text)
}

/// Removes a list of single values, or a lone one, as text.
pub(super) fn take_texts(old: &mut Value, path: &str) -> Option<Vec<String>> {
    take_if(old, path, |value| match value {
        Value::Array(items) => items.iter().filter(|it| !it.is_null()).map(as_text).collect(),
        one => Some(vec![as_text(one)?]),
    })
}

/// Removes a boolean, in any of the ways that people write one.
pub(super) fn take_flag(old: &mut Value, path: &str) -> Option<bool> {
    take_if(old, path, as_flag)
}

/// Removes the value at a path if it is this word, in any letter case, and says whether it was.
pub(super) fn take_word(old: &mut Value, path: &str, word: &str) -> bool {
    take_if(old, path, |it| as_text(it)?.eq_ignore_ascii_case(word).then_some(())).is_some()
}

/// Removes the values at two paths that are alternatives, and returns the first that is set.
pub(super) fn take_either(old: &mut Value, first: &str, second: &str) -> Option<String> {
    let (first, second) = (take_text(old, first), take_text(old, second));
    first.or(second)
}

/// The items of the list at a key, to take values out of. A lone block is a list of one.
pub(super) fn items_mut<'a>(old: &'a mut Value, key: &str) -> &'a mut [Value] {
    match old.get_mut(key) {
        Some(Value::Array(items)) => items,
        Some(one @ Value::Object(_)) => std::slice::from_mut(one),
        _ => &mut [],
    }
}

/// Returns the value, or the placeholder if there is none.
pub(super) fn or_missing(value: impl Into<Value>) -> Value {
    Some(value.into()).filter(|it| !it.is_null()).unwrap_or_else(|| MISSING.into())
}

pub(super) fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(super) fn as_flag(value: &Value) -> Option<bool> {
    match as_text(value)?.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Reads a number from 0 up, which may be in quotes. Python lets underscores group its digits.
pub(super) fn as_number(value: &Value) -> Option<f64> {
    let number: f64 = as_text(value)?.trim().replace('_', "").parse().ok()?;
    (0.0..=1e15).contains(&number).then_some(number)
}

/// Reads a whole number from 0 up.
pub(super) fn as_count(value: &Value) -> Option<u64> {
    as_number(value)?.to_string().parse().ok()
}

/// Converts a whole number. One that can't be read becomes the placeholder, and never a guess.
pub(super) fn count(value: &Value) -> Value {
    if value.is_null() { Value::Null } else { or_missing(as_count(value)) }
}

/// Converts a number of units, each of so many seconds, to a duration such as `450s` or `15m`.
pub(super) fn duration(value: &Value, unit: f64) -> Value {
    match as_number(value).and_then(|it| as_count(&(it * unit).round().into())) {
        Some(seconds) if seconds > 0 && seconds % 60 == 0 => format!("{}m", seconds / 60).into(),
        Some(seconds) => format!("{seconds}s").into(),
        None if value.is_null() => Value::Null,
        None => MISSING.into(),
    }
}

/// Sets in `base` whatever `over` sets. Blocks are merged key by key.
pub(super) fn overlay(base: &mut Value, over: Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}
