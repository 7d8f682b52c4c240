//! Ads: this reads them as HTCondor's tools print them in JSON, and writes them in the ClassAd language.
//! It finds the attributes that an expression refers to, and leaves its evaluation to HTCondor.

use std::collections::{BTreeMap, BTreeSet};

use headcount_core::{
    ports::Unknown,
    units::{Amount, join},
};
use serde_json::Value;

/// How the JSON of an expression starts. Only the needless `\` tells it from a string, and a JSON
/// parser would drop that.
const EXPRESSION_IN_JSON: &str = r#""\/Expr("#;
/// What we put in its place. No string of HTCondor's can hold a NUL.
const MARK_IN_JSON: &str = r#""\u0000"#;
const MARK: char = '\0';
const EXPRESSION_END: &str = ")/";

/// The words in an expression that name no attribute.
const KEYWORDS: [&str; 11] = [
    "true",
    "false",
    "undefined",
    "error",
    "is",
    "isnt",
    "my",
    "target",
    "self",
    "parent",
    "currenttime",
];

/// Attributes' names, in lower case, since HTCondor ignores case in them.
pub(super) type Names = BTreeSet<String>;

/// Some of the attributes of a job, a slot or a daemon, by their names in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Ad(BTreeMap<String, Value>);

/// A name in an expression.
struct Reference {
    name: String,
    /// Whether it follows a dot, as in `TARGET.Memory`. If not, it may be in either ad of a match.
    is_scoped: bool,
}

impl Ad {
    /// Parses the output of a tool's `-json`. It fails if that is not a whole list, but not for what
    /// is in one ad.
    pub(super) fn parse_all(text: &str) -> Result<Vec<serde_json::Result<Self>>, Unknown> {
        let text = text.trim().replace(EXPRESSION_IN_JSON, MARK_IN_JSON);
        if !text.is_empty() && !text.ends_with(']') {
            return Err(Unknown("HTCondor did not print a whole list of ads".to_owned()));
        }
        // Only the braces of a whole ad start a line.
        let rows = text.split_inclusive("\n}").filter_map(|row| Some(&row[row.find("\n{")?..]));
        let parse = |row| {
            let attributes: BTreeMap<String, Value> = serde_json::from_str(row)?;
            Ok(Self(attributes.into_iter().map(|(name, it)| (name.to_lowercase(), it)).collect()))
        };
        Ok(rows.map(parse).collect())
    }

    /// Writes it in the ClassAd language. HTCondor 23 reads only the first of a list of ads in JSON.
    pub(super) fn to_classad(&self) -> String {
        write_ad(&self.0)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// The attribute, if it is a plain string.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str().filter(|text| !text.starts_with(MARK))
    }

    /// The attribute, as it would be written in a submit file.
    pub(super) fn written(&self, name: &str) -> String {
        write(self.get(name).unwrap_or(&Value::Null))
    }

    /// Where its daemon listens, in a form that no tool takes for an option.
    pub(super) fn address(&self) -> Option<&str> {
        self.text("myaddress").filter(|address| address.starts_with('<'))
    }

    /// The attribute, if it is a plain whole number that fits.
    pub(super) fn number<T: TryFrom<i64>>(&self, name: &str) -> Option<T> {
        self.get(name)?.as_i64()?.try_into().ok()
    }

    /// The attribute, if it is a plain number from zero up.
    pub(super) fn amount(&self, name: &str) -> Option<Amount> {
        self.get(name)?.as_f64()?.try_into().ok()
    }

    pub(super) fn is(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_lowercase(), value.into());
    }

    pub(super) fn set_expression(&mut self, name: &str, expression: &str) {
        self.set(name, format!("{MARK}{expression}{EXPRESSION_END}"));
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// All the attributes that its expressions refer to, in this ad or another.
    pub(super) fn references(&self) -> Names {
        self.0.values().flat_map(references_in).map(|it| it.name).collect()
    }

    /// Those that they refer to without saying in which ad.
    pub(super) fn unscoped_references(&self) -> Names {
        let all = self.0.values().flat_map(references_in);
        all.filter(|it| !it.is_scoped).map(|it| it.name).collect()
    }

    /// Returns just these attributes, and those that they depend on.
    pub(super) fn only<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut kept, mut wanted) =
            (Self::default(), names.into_iter().map(str::to_owned).collect::<Vec<_>>());
        while let Some(name) = wanted.pop() {
            if let Some(value) = self.get(&name).filter(|_| kept.get(&name).is_none()) {
                wanted.extend(references_in(value).into_iter().map(|it| it.name));
                kept.0.insert(name, value.clone());
            }
        }
        kept
    }
}

fn write_ad<'a>(attributes: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let each =
        attributes.into_iter().map(|(name, it)| format!("{} = {}", quoted(name, '\''), write(it)));
    format!("[{}]", join(each, "; "))
}

fn write(value: &Value) -> String {
    match value {
        Value::Null => "undefined".to_owned(),
        Value::String(text) => expression_in(text).map_or_else(|| quoted(text, '"'), str::to_owned),
        Value::Array(items) => format!("{{{}}}", join(items.iter().map(write), ", ")),
        Value::Object(ad) => write_ad(ad),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn quoted(text: &str, quote: char) -> String {
    let escaped = text.chars().map(|c| match c {
        _ if c == quote || c == '\\' || c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("{quote}{}{quote}", join(escaped, ""))
}

fn expression_in(text: &str) -> Option<&str> {
    text.strip_prefix(MARK)?.strip_suffix(EXPRESSION_END)
}

fn references_in(value: &Value) -> Vec<Reference> {
    match value {
        Value::String(text) => expression_in(text).map(scan).unwrap_or_default(),
        Value::Array(items) => items.iter().flat_map(references_in).collect(),
        Value::Object(ad) => ad.values().flat_map(references_in).collect(),
        _ => vec![],
    }
}

/// Finds the names in an expression, leaving out those of functions and the words in strings.
fn scan(expression: &str) -> Vec<Reference> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut found, mut rest, mut is_scoped) = (vec![], expression, false);
    while let Some(first) = rest.chars().next() {
        let length = if first == '"' {
            let mut is_escaped = false;
            let end = rest[1..].find(|c| {
                let is_end = c == '"' && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                is_end
            });
            end.map_or(rest.len(), |at| at + 2)
        } else {
            rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()).max(first.len_utf8())
        };
        let token;
        (token, rest) = rest.split_at(length);
        if (first.is_ascii_alphabetic() || first == '_') && !rest.starts_with('(') {
            let name = token.to_lowercase();
            found.extend((!KEYWORDS.contains(&&*name)).then_some(Reference { name, is_scoped }));
        }
        is_scoped = first == '.';
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = r#"[
{
  "Odd": "/Expr(Junk)/ é\"\\",
  "Requirements": "\/Expr(Site == \"a \\\"b\" && isUndefined(TARGET.Bad) && Need > 1.5e3)\/",
  "Need": "\/Expr(Base + 1)\/",
  "Base": 2,
  "Unused": 3
}
,
{
  "Broken": nan
}
]
"#;

    #[test]
    fn a_bad_ad_spoils_no_other_and_a_cut_listing_is_refused() {
        let ads = Ad::parse_all(LISTING).unwrap();
        assert_eq!(ads.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false]);
        assert!(Ad::parse_all(&LISTING[..90]).is_err());
        assert!(Ad::parse_all("").unwrap().is_empty());
    }

    #[test]
    fn a_string_that_looks_like_an_expression_stays_a_string() {
        let ad = Ad::parse_all(LISTING).unwrap().remove(0).unwrap();
        assert_eq!((ad.text("odd"), ad.text("need")), (Some("/Expr(Junk)/ é\"\\"), None));
        let written = ad.only(["odd", "need"]).to_classad();
        assert_eq!(written, r#"['base' = 2; 'need' = Base + 1; 'odd' = "/Expr(Junk)/ é\042\134"]"#);
    }

    #[test]
    fn references_are_followed() {
        let ad = Ad::parse_all(LISTING).unwrap().remove(0).unwrap().only(["requirements"]);
        assert_eq!(ad.0.keys().collect::<Vec<_>>(), ["base", "need", "requirements"]);
        assert_eq!(Vec::from_iter(ad.references()), ["bad", "base", "need", "site"]);
        assert_eq!(Vec::from_iter(ad.unscoped_references()), ["base", "need", "site"]);
    }
}
