//! Finds where the secrets are in a command, or in a configuration file's text.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::{
    super::shell::Quoting,
    looks::{is_base64_key, is_harmless, is_secret_name, is_token},
};

/// The programs and flags that take a secret from a pipe.
const READ_A_SECRET: [&str; 3] = ["--password-stdin", "--with-token", "chpasswd"];

/// A secret in a text.
pub(in super::super) struct Found {
    pub(in super::super) span: Range<usize>,
    /// What the text calls it, or else what kind of secret it is.
    pub(in super::super) name: String,
}

/// Returns the secrets in order. `quoting` has an item for each byte, and `known` has the name of
/// each value that has turned out to be a secret elsewhere.
pub(super) fn find(
    text: &str,
    quoting: &[Quoting],
    known: &BTreeMap<String, String>,
) -> Vec<Found> {
    let mut search = Search { text, quoting, known, previous: "", earlier: BTreeSet::new() };
    let (mut found, mut at) = (vec![], 0);
    while let Some(span) = next_word(text, at) {
        if text[at..span.start].replace("\\\n", "").contains([';', '|', '&', '\n']) {
            search.earlier.clear();
        }
        let secret = search.at_word(&span).filter(|it| !it.span.is_empty());
        at = secret.as_ref().map_or(span.end, |it| it.span.end);
        // A public key looks as random as a private one.
        if search.previous.starts_with("ssh-") && text[span.start..].starts_with("AAAA") {
            at = text[at..].find([' ', '\n', '"', '\'']).map_or(text.len(), |it| at + it);
        } else {
            found.extend(secret);
        }
        search.previous = &text[span];
        search.earlier.insert(search.previous);
    }
    found
}

/// The next run of the characters that names and tokens are made of. The `n` of `\n` is not one.
fn next_word(text: &str, from: usize) -> Option<Range<usize>> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let mut rest = text[from..].char_indices().map(|(at, c)| (from + at, c));
    let (start, _) = rest.find(|(at, c)| is_part(*c) && !text[..*at].ends_with('\\'))?;
    Some(start..rest.find(|(_, c)| !is_part(*c)).map_or(text.len(), |(at, _)| at))
}

struct Search<'a> {
    text: &'a str,
    quoting: &'a [Quoting],
    known: &'a BTreeMap<String, String>,
    previous: &'a str,
    /// The words so far of the present command.
    earlier: BTreeSet<&'a str>,
}

impl Search<'_> {
    /// The secret that this word is, or that it announces.
    fn at_word(&self, span: &Range<usize>) -> Option<Found> {
        let word = &self.text[span.clone()];
        let named = |name: &str, span| Found { span, name: name.to_owned() };
        let itself =
            || self.known.get(word).map(String::as_str).or(is_token(word).then_some("token"));
        (self.in_url(span.end).map(|it| named("url_password", it)))
            .or_else(|| self.private_key(span).map(|it| named("private_key", it)))
            .or_else(|| self.assigned(span).map(|it| named(word, it)))
            .or_else(|| self.argument(span).map(|(name, it)| named(name, it)))
            .or_else(|| self.base64_key(span.start).map(|(name, it)| named(name, it)))
            .or_else(|| itself().map(|name| named(name, span.clone())))
    }

    /// The password in `://user:password@host`, or the token in `://token@host`.
    fn in_url(&self, scheme_end: usize) -> Option<Range<usize>> {
        let rest = self.text[scheme_end..].strip_prefix("://")?;
        let authority = rest.split(|c: char| c.is_whitespace() || "/\"'".contains(c)).next()?;
        let (login, _) = authority.rsplit_once('@')?;
        // `${NAME:-default}` has a colon of its own.
        let secret = match login.rsplit_once(':').filter(|_| !login.ends_with('}')) {
            Some((user, _)) if user.len() >= 20 => login,
            Some((_, password)) => password,
            None if login.len() >= 16 => login,
            None => return None,
        };
        let end = scheme_end + "://".len() + login.len();
        (!secret.is_empty() && !secret.starts_with('$')).then_some(end - secret.len()..end)
    }

    /// A key that has `/` or `+` in it, and so is more than one word. It comes with a name.
    fn base64_key(&self, word_start: usize) -> Option<(&str, Range<usize>)> {
        let rest = Some(&self.text[word_start..])
            .filter(|_| !self.text[..word_start].ends_with(['/', '+']))?;
        let after =
            rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "/+".contains(c));
        let after = after.trim_start_matches('=');
        let key = &rest[..rest.len() - after.len()];
        // Otherwise it is only the start of a word, or the name in `name=value`.
        let is_whole = !after.starts_with(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let name = self.known.get(key).map(String::as_str).or(is_base64_key(key).then_some("key"));
        Some((name.filter(|_| is_whole)?, word_start..word_start + key.len()))
    }

    fn private_key(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let mut pieces = self.text[span.start..].strip_prefix("-----BEGIN")?.split("-----");
        let (title, body, end) = (pieces.next()?, pieces.next()?, pieces.next()?);
        let length = "-----BEGIN".len() + title.len() + body.len() + end.len() + 3 * "-----".len();
        let span = span.start..span.start + length;
        (title.contains("PRIVATE KEY") && self.text.get(span.clone()).is_some()).then_some(span)
    }

    /// The value in `name=value`, `name: value`, `"name": "value"` or `${name:-value}`.
    fn assigned(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let (before, name) = (&self.text[..span.start], &self.text[span.clone()]);
        if !is_secret_name(name) || before.ends_with('$') {
            return None;
        }
        let after = &self.text[span.end..];
        let spaced = after.trim_start_matches(['\\', '"', '\'', ' ']);
        let value = if before.ends_with("${") {
            after.strip_prefix(":-").or(after.strip_prefix(":="))?
        } else if let Some(value) = spaced.strip_prefix('=') {
            // To a shell, `NAME= word` sets nothing.
            let is_shell = spaced == after && !name.contains(char::is_lowercase);
            if is_shell { value } else { value.trim_start_matches(' ') }
        } else {
            // A path or an ARN may have such a word before a colon.
            spaced
                .strip_prefix(':')
                .filter(|_| !before.ends_with([':', '/']))?
                .trim_start_matches(' ')
        };
        let start = self.text.len() - value.len();
        self.whole_quotation(span.start, start)
            .or_else(|| self.value(start))
            .filter(|it| self.is_secret(name, it))
    }

    /// A secret that is an argument of its own, and a name for it.
    fn argument(&self, span: &Range<usize>) -> Option<(&str, Range<usize>)> {
        let (word, after) = (&self.text[span.clone()], &self.text[span.end..]);
        let follows = |words: &[&str]| words.iter().any(|it| self.earlier.contains(it));
        if word.len() > 2 && word.starts_with("-p") && follows(&["mysql", "mysqldump"]) {
            let password = self.value(span.start + 2).filter(|it| self.is_secret("password", it));
            return Some(("password", password?));
        }
        let argument = after.strip_prefix(' ')?.trim_start_matches([' ', '\\', '\n']);
        let start = self.text.len() - argument.len();
        let name = match word {
            _ if argument.starts_with('-') => return None,
            "-p" if follows(&["login", "sshpass"]) && !follows(&["ssh", "scp"]) => "password",
            "password" if follows(&["machine", "login"]) => "password",
            "login" | "--relogin" if follows(&["wandb"]) => "wandb_key",
            "-u" | "--user" if follows(&["curl"]) => {
                let login = self.value(start)?;
                let password = login.start + self.text[login.clone()].find(':')? + 1;
                // The quote that closes the whole login is no part of the password.
                let is_quoted = self.quoting.get(password) != self.quoting.get(login.start);
                let span = password..(login.end - usize::from(is_quoted)).max(password);
                return self.is_secret("password", &span).then_some(("password", span));
            }
            "echo" | "-n" if word == "echo" || self.previous == "echo" => {
                self.value(start).filter(|it| self.is_piped_to_a_login(it.end))?;
                "password"
            }
            _ if word == "Bearer" || self.previous == "Authorization" => "token",
            _ if word.starts_with("--") || matches!(self.previous, "set" | "config") => {
                Some(word).filter(|it| is_secret_name(it))?
            }
            _ => return None,
        };
        self.value(start).filter(|it| self.is_secret(name, it)).map(|it| (name, it))
    }

    fn is_piped_to_a_login(&self, from: usize) -> bool {
        let reader = self.text[from..].trim_start().strip_prefix('|');
        let reader = reader.and_then(|it| it.split([';', '&', '|', '\n']).next());
        reader.is_some_and(|reader| READ_A_SECRET.iter().any(|it| reader.contains(it)))
    }

    /// Whether a value is written out, and is not fetched from elsewhere or plainly harmless.
    fn is_secret(&self, name: &str, span: &Range<usize>) -> bool {
        let Some(written) = self.text.get(span.clone()) else { return false };
        let is_computed = written.trim_start_matches(['"', '\\']).starts_with(['$', '`']);
        !is_computed
            && !written.starts_with(['{', '[', '=', '%'])
            && !is_harmless(name, written.trim_matches(['"', '\'']))
    }

    /// The value in `"NAME=two words"`, where the quotes hold nothing but the one setting.
    fn whole_quotation(&self, name_start: usize, start: usize) -> Option<Range<usize>> {
        let quote = self.text[..name_start].chars().next_back().filter(|c| "\"'".contains(*c))?;
        let length = self.text[start..].find([quote, '=', '"', '\'', '\\', '\n'])?;
        let is_whole = self.quoting[name_start - 1] == Quoting::Bare
            && self.quoting.get(name_start..=start)?.iter().all(|it| *it != Quoting::Bare)
            && self.text[start + length..].starts_with(quote);
        is_whole.then_some(start..start + length)
    }

    /// The value that starts here. Outside quotes, that is a whole word with any quotes in it.
    fn value(&self, start: usize) -> Option<Range<usize>> {
        let (outer, rest) = (*self.quoting.get(start)?, &self.text[start..]);
        let closes =
            |quote| matches!((outer, quote), (Quoting::Single, "'") | (Quoting::Double, "\""));
        let quote = ["\\\"", "\"", "'"].into_iter().find(|it| rest.starts_with(it) && !closes(it));
        if let Some(quote) = quote.filter(|_| outer != Quoting::Bare) {
            let inner = start + quote.len();
            return Some(inner..inner + self.text[inner..].find(quote)?);
        }
        let is_end = |(at, c): &(usize, char)| {
            let after = &rest[at + c.len_utf8()..];
            match c {
                _ if outer == Quoting::Bare && self.quoting[start + at] != outer => false,
                _ if outer == Quoting::Bare && rest[..*at].ends_with('\\') => false,
                '"' | '\'' => outer != Quoting::Bare,
                '\\' => outer != Quoting::Bare && after.starts_with(['n', '"']),
                // These may be in a password, or may lead to the next setting.
                ',' => after
                    .split([' ', '\n', ','])
                    .next()
                    .is_none_or(|it| it.is_empty() || it.contains(['=', ':'])),
                '}' | ']' => !after.starts_with(char::is_alphanumeric),
                _ => c.is_whitespace() || ";&|()<>`".contains(*c),
            }
        };
        Some(start..start + rest.char_indices().find(is_end).map_or(rest.len(), |(at, _)| at))
    }
}
