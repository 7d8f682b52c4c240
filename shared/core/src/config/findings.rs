//! Collects the mistakes and the warnings that are found in a cluster file, and prints them.

use std::fmt;

use annotate_snippets::Level;

use super::mistake::Mistake;

/// The most mistakes, and the most warnings, that are shown for one file.
const MAX_SHOWN: usize = 20;
/// The most that are shown of a list that is meant to be whole. `init` leaves fewer placeholders.
const MAX_SHOWN_AT_LENGTH: usize = 1000;

/// What has been found so far.
#[derive(Default)]
pub(super) struct Findings {
    /// What the file is refused for.
    pub(super) mistakes: List,
    /// What may not mean what its writer thinks.
    pub(super) warnings: List,
}

/// The first findings of one kind. It keeps one more than is shown, to know that there are more.
pub(super) struct List {
    found: Vec<Mistake>,
    most_shown: usize,
}

impl Default for List {
    fn default() -> Self {
        Self { found: vec![], most_shown: MAX_SHOWN }
    }
}

impl List {
    /// A list for findings that the user wants all at once, to work through.
    pub(super) fn at_length(mut found: Vec<Mistake>) -> Self {
        found.truncate(MAX_SHOWN_AT_LENGTH + 1);
        Self { found, most_shown: MAX_SHOWN_AT_LENGTH }
    }

    /// Adds a finding. It is made only if there is room, since looking up its place takes time.
    pub(super) fn add(&mut self, finding: impl FnOnce() -> Mistake) {
        if self.found.len() <= self.most_shown {
            let finding = finding();
            // A mistake in `defaults` turns up once for every pool.
            if !self.found.contains(&finding) {
                self.found.push(finding);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// The findings as the error for the file at `path`, which holds `text`.
    pub(super) fn into_mistakes(self, path: &str, text: &str) -> Mistakes {
        let shown = self.shown().map(|it| it.render(Level::ERROR, path, text));
        Mistakes(shown.collect::<Vec<_>>().join("\n\n"))
    }

    /// The findings as the warnings for the file at `path`, which holds `text`.
    pub(super) fn into_warnings(self, path: &str, text: &str) -> Vec<Warning> {
        let warning = |it: Mistake| Warning {
            rendered: it.render(Level::WARNING, path, text),
            cause: it.cause(),
        };
        self.shown().map(warning).collect()
    }

    fn shown(mut self) -> impl Iterator<Item = Mistake> {
        if let Some(last) = self.found.get_mut(self.most_shown) {
            *last = Mistake::new("there are more", "correct those above, and check it again");
        }
        self.found.into_iter()
    }
}

impl From<Mistake> for List {
    fn from(mistake: Mistake) -> Self {
        Self { found: vec![mistake], ..Self::default() }
    }
}

/// Everything wrong with a cluster file, each with its line, ready to print.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mistakes(String);

/// A value in a valid cluster file that may not mean what its writer thinks. It is displayed with
/// its line and its fix.
#[derive(Debug)]
pub struct Warning {
    cause: String,
    rendered: String,
}

impl Warning {
    /// What is doubtful, without the place and the fix.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rendered)
    }
}
