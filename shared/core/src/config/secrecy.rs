//! Judges which text of a cluster file may be a secret, so that no message repeats it.
//!
//! It goes by the text alone, since the file may not parse and `secrets` may be misspelt or
//! misplaced. A wrong guess only costs a message its quoted line.

/// Whether the values under this key may be secrets, which people put under `env` by mistake.
pub(super) fn is_secret_block(key: &str) -> bool {
    key == "secrets" || key == "env" || key == "clearml_conf"
}

/// Whether the line that holds the byte at `offset` may hold a secret, either by its own words or
/// by the block that it is in.
pub(super) fn is_secret_line(text: &str, offset: usize) -> bool {
    let mut lines = lines_back_from(text, offset);
    let line = lines.next().unwrap_or_default();
    let mut depth = depth_of(line);
    let mut parents = lines.filter(|line| has_content(line)).filter(|line| {
        let is_parent = depth_of(line) < depth;
        depth = depth.min(depth_of(line));
        is_parent
    });
    names_a_block(line) || secret_start(line).is_some() || parents.any(names_a_block)
}

/// Whether the line before the one at `offset` may hold a secret. In a file that doesn't parse, a
/// line's own indentation may be what is wrong.
pub(super) fn follows_secret_line(text: &str, offset: usize) -> bool {
    let before = lines_back_from(text, offset).skip(1).find(|line| has_content(line));
    before.is_some_and(|line| is_secret_line(text, line.as_ptr().addr() - text.as_ptr().addr()))
}

/// Takes a message that quotes the file between backticks, and cuts the quotation where a secret
/// may start.
pub(super) fn masked(message: &str) -> String {
    let masked = message.split_once('`').and_then(|(before, rest)| {
        let (quoted, after) = rest.rsplit_once('`')?;
        Some(format!("{before}`{}…`{after}", &quoted[..secret_start(quoted)?]))
    });
    masked.unwrap_or_else(|| message.to_owned())
}

/// The whole line at `offset`, and then each earlier one.
fn lines_back_from(text: &str, offset: usize) -> impl Iterator<Item = &str> {
    let end = text.get(offset..).and_then(|rest| rest.find('\n'));
    text[..end.map_or(text.len(), |end| offset + end)].rsplit('\n')
}

fn has_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// A list's dash counts as indentation, since the list may start in the same column as its key.
fn depth_of(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '-']).len()
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn names_a_block(line: &str) -> bool {
    line.split(|c| !is_name_char(c)).any(|word| is_secret_block(word) || is_like_secrets(word))
}

fn is_like_secrets(word: &str) -> bool {
    word.len() < 10 && strsim::osa_distance(&word.to_ascii_lowercase(), "secrets") <= 2
}

/// Finds the value in text such as `API_KEY=value`, `password: value` or `http://user:value@host`.
fn secret_start(text: &str) -> Option<usize> {
    let mut end = 0;
    let assigned = text.split_inclusive(|c| !is_name_char(c)).find_map(|piece| {
        end += piece.len();
        let name = piece.strip_suffix(['=', ':', ' '])?;
        let lower = name.to_ascii_lowercase();
        let is_telling = ["secret", "passw", "token"].iter().any(|word| lower.contains(word));
        let is_variable = lower != name && name.to_ascii_uppercase() == name;
        let is_assigned = !piece.ends_with(' ') && (is_telling || is_variable);
        (is_assigned || is_like_secrets(name)).then_some(end)
    });
    let in_url = text.find("://").map(|at| at + 3).filter(|at| text[*at..].contains(['@', '?']));
    assigned.into_iter().chain(in_url).min()
}
