//! YAML as a tree that remembers where each value stood.
//!
//! Folding `defaults` into the pools happens on this tree, so one set of types describes the file,
//! and a mistake still points at the line that it was written on.

mod read;

use std::{fmt, ops::Range};

use serde::{Deserialize, de};
use serde_saphyr::{Location, Spanned, UserMessageFormatter};

use super::{MAX_FILE_BYTES, Machines, mistake::Mistake};

const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Tree {
    value: Value,
    /// In bytes. For a block under a key, this is the key.
    span: Range<usize>,
}

#[derive(Clone, Debug)]
enum Value {
    Null,
    /// As written: `1.10` and `no` are text until a field asks for something else.
    Scalar(String),
    List(Vec<Tree>),
    Map(Vec<(Tree, Tree)>),
}

pub(super) fn decode(bytes: &[u8]) -> Result<&str, Mistake> {
    if bytes.len() > MAX_FILE_BYTES {
        let cause = format!("the file is larger than {} KiB", MAX_FILE_BYTES / 1024);
        return Err(Mistake::new(cause, "move long scripts into the image or onto a mount"));
    }
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| Mistake::new("the file is not UTF-8 text", "save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

impl Tree {
    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_nodes: 100_000 },
            with_snippet: false,
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        };
        match serde_saphyr::from_str_with_options(text, options) {
            Ok(root) => Ok(Self::from_parsed(root, text)),
            Err(error) => {
                let cause = error.render_with_formatter(&UserMessageFormatter);
                let fix = "check the indentation (spaces, not tabs), brackets and quotes here";
                let mistake = Mistake::new(format!("this is not valid YAML: {cause}"), fix);
                Err(mistake.at(&error.location().map_or(0..0, |location| place(&location, text))))
            }
        }
    }

    fn from_parsed(parsed: Spanned<Parsed>, text: &str) -> Self {
        let span = bytes_of(&parsed.defined);
        let tree = |parsed| Self::from_parsed(parsed, text);
        let value = match parsed.value {
            Parsed::Null => Value::Null,
            Parsed::Text(text) => Value::Scalar(text),
            Parsed::Typed => Value::Scalar(text.get(span.clone()).unwrap_or_default().to_owned()),
            Parsed::List(items) => Value::List(items.into_iter().map(tree).collect()),
            Parsed::Map(entries) => Value::Map(
                (entries.into_iter().map(|(key, value)| (tree(key), tree(value))))
                    .map(|(key, value)| match value.value {
                        Value::Scalar(_) => (key, value),
                        _ => (key.clone(), Self { span: key.span, ..value }),
                    })
                    .collect(),
            ),
        };
        Self { value, span }
    }

    pub(super) fn read<T: de::DeserializeOwned>(&self) -> Result<T, Mistake> {
        self.placing(T::deserialize(self))
    }

    /// Where the value at `path` stands, or else the nearest block around it.
    pub(super) fn span_of(&self, path: &[&str]) -> &Range<usize> {
        let Some((step, rest)) = path.split_first() else { return &self.span };
        let child = match &self.value {
            Value::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            _ => self.entry(step).map(|(_, value)| value),
        };
        child.map_or(&self.span, |child| child.span_of(rest))
    }

    /// Gives each pool whatever it lacks from `defaults`.
    pub(super) fn fold_defaults(&mut self) -> Result<(), Mistake> {
        let Some((_, defaults)) = self.entry("defaults").cloned() else { return Ok(()) };
        if let Value::Scalar(_) | Value::List(_) = defaults.value {
            let mistake = Mistake::new("`defaults` is not a block", "put pool keys under it");
            return Err(mistake.at(&defaults.span));
        }
        for (_, pool) in self.child_mut("pools").into_iter().flat_map(Self::entries_mut) {
            // A pool that names its cloud takes nothing of the others'.
            let is_other_cloud =
                |key: &str| Machines::KEYS.contains(&key) && pool.entry(key).is_none();
            let mut defaults = defaults.clone();
            if let Value::Map(entries) = &mut defaults.value
                && !Machines::KEYS.into_iter().all(is_other_cloud)
            {
                entries.retain(|(key, _)| !key.text().is_some_and(is_other_cloud));
            }
            pool.inherit(&defaults);
        }
        Ok(())
    }

    /// For a tag, which serde matches letter for letter.
    pub(super) fn lower_case(&mut self, block: &str, key: &str) {
        if let Some(Self { value: Value::Scalar(text), .. }) =
            self.child_mut(block).and_then(|it| it.child_mut(key))
        {
            text.make_ascii_lowercase();
        }
    }

    /// Maps merge key by key. A pool's own list or scalar replaces the default whole.
    fn inherit(&mut self, defaults: &Self) {
        let Value::Map(inherited) = &defaults.value else { return };
        if let Value::Null = self.value {
            self.value = Value::Map(vec![]);
        }
        let Value::Map(own) = &mut self.value else { return };
        for (key, default) in inherited {
            match own.iter_mut().find(|(own_key, _)| own_key.text() == key.text()) {
                Some((_, value)) => value.inherit(default),
                None => own.push((key.clone(), default.clone())),
            }
        }
    }

    fn text(&self) -> Option<&str> {
        if let Value::Scalar(text) = &self.value { Some(text) } else { None }
    }

    fn entry(&self, name: &str) -> Option<&(Self, Self)> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|(key, _)| key.text() == Some(name))
    }

    fn entries_mut(&mut self) -> &mut [(Self, Self)] {
        if let Value::Map(entries) = &mut self.value { entries } else { &mut [] }
    }

    fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        let mut entries = self.entries_mut().iter_mut();
        entries.find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
    }

    /// Places a mistake that came from reading this value.
    fn placing<T>(&self, result: Result<T, Mistake>) -> Result<T, Mistake> {
        result.map_err(|mistake| {
            let entry = mistake.key.as_deref().and_then(|key| self.entry(key));
            mistake.at(entry.map_or(&self.span, |(key, _)| &key.span))
        })
    }
}

fn bytes_of(location: &Location) -> Range<usize> {
    let number = |n: Option<u64>| n.and_then(|n| usize::try_from(n).ok()).unwrap_or(0);
    let start = number(location.span().byte_offset());
    start..start + number(location.span().byte_len())
}

/// The scanner's errors have a line, but no offset.
fn place(location: &Location, text: &str) -> Range<usize> {
    if location.span().byte_offset().is_some() {
        return bytes_of(location);
    }
    let earlier = usize::try_from(location.line()).unwrap_or(1).saturating_sub(1);
    text.split_inclusive('\n').take(earlier).map(str::len).sum()..text.len()
}

/// A value as the YAML parser hands it over.
enum Parsed {
    Null,
    Text(String),
    /// A number or a boolean, whose spelling is lost but for its span.
    Typed,
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<Parsed>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! visit_typed {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E>(self, _: $type) -> Result<Parsed, E> {
            Ok(Parsed::Typed)
        }
    )+};
}

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a block")
    }

    visit_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    visit_typed!(visit_i128: i128, visit_u128: u128);

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_none<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut seq: A) -> Result<Parsed, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Parsed, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Parsed::Map)
    }
}
