//! Finds text that was meant as part of a value, and that YAML takes as markup.
//!
//! It goes by the file's tokens, since the tree has lost the markup.

use std::collections::BTreeSet;

use serde_saphyr::granit_parser::{ScalarStyle, Scanner, Span, StrInput, Token, TokenType};

use crate::config::{findings::Findings, mistake::Mistake};

type Placed<'a> = (Span, TokenType<'a>);

/// Looks through a file that is valid YAML.
pub(in crate::config) fn doubt_markup(text: &str, findings: &mut Findings) {
    let tokens = Scanner::new(StrInput::new(text)).map_while(Result::ok);
    let tokens: Vec<_> = tokens.map(Token::into_parts).collect();
    find_dropped_text(&tokens, findings);
    find_split_values(&tokens, findings);
    find_joined_commands(&tokens, findings);
}

/// A `!` starts a tag and an `&` starts an anchor, but both may also start a shell command.
fn find_dropped_text(tokens: &[Placed<'_>], findings: &mut Findings) {
    let aliases: BTreeSet<_> = (tokens.iter())
        .filter_map(
            |(_, it)| if let TokenType::Alias { name, .. } = it { Some(name) } else { None },
        )
        .collect();
    for [(span, token), (_, next)] in tokens.array_windows() {
        let finding = |cause: &str| {
            let fix = "put the whole value in quotes to keep it, or else remove it";
            Mistake::new(cause, fix).at(&span.byte_range().unwrap_or_default())
        };
        match token {
            // YAML's own tags, such as `!!str`, mean what they say.
            TokenType::Tag { handle, suffix, .. }
                if handle != "!!" && !suffix.starts_with("tag:yaml.org,") =>
            {
                let is_negation =
                    suffix == "!" && matches!(next, TokenType::FlowSequenceStart { .. });
                let list = if stands_apart(next) && !is_negation {
                    &mut findings.warnings
                } else {
                    &mut findings.mistakes
                };
                list.add(|| {
                    finding("YAML takes a word that starts with `!` as a tag, and drops it")
                });
            }
            TokenType::Anchor { name, .. } if !aliases.contains(name) && !stands_apart(next) => {
                let cause = "YAML takes a word that starts with `&` as an anchor, and drops it";
                findings.warnings.add(|| finding(cause));
            }
            _ => {}
        }
    }
}

/// Between braces or brackets a comma ends a value, even in `16,384` or `rw,hard`.
fn find_split_values(tokens: &[Placed<'_>], findings: &mut Findings) {
    for [(_, before), (left_span, left), (comma, between), (right_span, right)] in
        tokens.array_windows()
    {
        let (Some(left), Some(right)) = (unquoted(left), unquoted(right)) else { continue };
        let is_tight = left_span.end.index() + 1 == right_span.start.index();
        if !is_tight || !matches!(between, TokenType::FlowEntry { .. }) {
            continue;
        }
        let finding = |cause: &str, fix: &str| {
            Mistake::new(cause, fix).at(&comma.byte_range().unwrap_or_default())
        };
        if matches!(before, TokenType::Value { .. }) {
            let cause = "between braces, a comma ends the value";
            let fix = "leave the comma out of a number, or put text in quotes";
            findings.mistakes.add(|| finding(cause, fix));
        } else if left.contains(' ') || right.contains(' ') {
            let cause = "between brackets, a comma splits this in two";
            let fix = "put it in quotes to keep it whole, or else write a space after the comma";
            findings.warnings.add(|| finding(cause, fix));
        }
    }
}

/// A list whose dashes were forgotten is one value, with its lines joined by spaces.
fn find_joined_commands(tokens: &[Placed<'_>], findings: &mut Findings) {
    for [(_, key), (_, colon), (span, value)] in tokens.array_windows() {
        if matches!(unquoted(key), Some("setup_commands" | "start_commands" | "boot_commands"))
            && matches!(colon, TokenType::Value { .. })
            && unquoted(value).is_some()
            && span.start.line() < span.end.line()
        {
            let cause = "these lines are joined into one command";
            let fix = "start each command with `- `";
            let at = span.byte_range().unwrap_or_default();
            findings.warnings.add(|| Mistake::new(cause, fix).at(&at));
        }
    }
}

fn unquoted<'a>(token: &'a TokenType<'_>) -> Option<&'a str> {
    match token {
        TokenType::Scalar { style: ScalarStyle::Plain { .. }, value, .. } => Some(value),
        _ => None,
    }
}

/// Whether a value starts here in a way which shows that the markup before it is no part of it.
fn stands_apart(token: &TokenType<'_>) -> bool {
    match token {
        TokenType::Scalar { style, .. } => !matches!(style, ScalarStyle::Plain { .. }),
        TokenType::BlockMappingStart { .. }
        | TokenType::BlockSequenceStart { .. }
        | TokenType::BlockEntry { .. }
        | TokenType::FlowMappingStart { .. }
        | TokenType::FlowSequenceStart { .. } => true,
        _ => false,
    }
}
