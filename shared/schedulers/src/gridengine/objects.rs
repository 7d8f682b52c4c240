//! Parses what `qconf` prints of its objects, such as queues and parallel environments. Each is a
//! run of `KEY VALUE` lines, and one command may print several.

use std::collections::BTreeMap;

/// The settings of one object.
#[derive(Debug, Default)]
pub(super) struct Object(BTreeMap<String, String>);

impl Object {
    /// Parses objects of one kind. Each begins with the same key as the first.
    pub(super) fn parse_all(text: &str) -> Vec<Self> {
        let mut lines = text.lines().filter_map(|line| line.split_once(' ')).peekable();
        let first_key = lines.peek().map(|(key, _)| *key);
        let mut objects = vec![];
        for (key, value) in lines {
            objects.extend((Some(key) == first_key).then(Self::default));
            if let Some(Self(settings)) = objects.last_mut() {
                settings.insert(key.to_owned(), value.trim().to_owned());
            }
        }
        objects
    }

    /// The value of a key, unless it is missing or `NONE`.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.eq_ignore_ascii_case("none"))
    }

    /// The value of a key that names the object.
    pub(super) fn name(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    /// The items of a key whose value is a list.
    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> + Clone {
        self.get(key).unwrap_or("").split([' ', ',']).filter(|item| !item.is_empty())
    }

    /// The value that a queue or a host gives to a complex.
    pub(super) fn complex_value(&self, name: &str) -> Option<&str> {
        self.list("complex_values").find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
    }
}
