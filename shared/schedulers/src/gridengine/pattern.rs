//! Matches names against Grid Engine's *expressions*, such as `!head&ip-*`. An expression joins
//! shell patterns with `!`, `&`, `|` and brackets.

use std::iter::Peekable;

use glob::Pattern;

/// How deeply an expression may nest. It is a user's text, and must not use up the stack.
const MAX_DEPTH: u32 = 64;
const OPERATORS: [char; 5] = ['!', '&', '|', '(', ')'];

/// Whether `name` satisfies the expression. One that is malformed matches nothing.
pub(super) fn matches(expression: &str, name: &str) -> bool {
    // Most are plain names, and this is called for each host.
    if !expression.contains(OPERATORS) && !expression.contains(['*', '?', '[', ' ']) {
        return expression == name;
    }
    let tokens = expression.split_inclusive(OPERATORS).flat_map(|piece| {
        let pattern = piece.trim_end_matches(OPERATORS);
        [pattern.trim(), &piece[pattern.len()..]]
    });
    let mut parser = Parser { tokens: tokens.filter(|it| !it.is_empty()).peekable(), name };
    parser.any(0).is_some_and(|is_match| is_match && parser.tokens.next().is_none())
}

/// Like [`matches`], for a host's name. Its case doesn't count, and its domain may be left out.
pub(super) fn matches_host(expression: &str, host: &str) -> bool {
    let host = if expression.contains('.') { host } else { crate::support::short_hostname(host) };
    matches(&expression.to_lowercase(), &host.to_lowercase())
}

struct Parser<'a, Tokens: Iterator<Item = &'a str>> {
    tokens: Peekable<Tokens>,
    name: &'a str,
}

impl<'a, Tokens: Iterator<Item = &'a str>> Parser<'a, Tokens> {
    fn any(&mut self, depth: u32) -> Option<bool> {
        let mut is_match = self.all(depth)?;
        while self.tokens.next_if_eq(&"|").is_some() {
            is_match |= self.all(depth)?;
        }
        Some(is_match)
    }

    fn all(&mut self, depth: u32) -> Option<bool> {
        let mut is_match = self.one(depth)?;
        while self.tokens.next_if_eq(&"&").is_some() {
            is_match &= self.one(depth)?;
        }
        Some(is_match)
    }

    fn one(&mut self, depth: u32) -> Option<bool> {
        match self.tokens.next().filter(|_| depth < MAX_DEPTH)? {
            "!" => Some(!self.one(depth + 1)?),
            "(" => self.any(depth + 1).filter(|_| self.tokens.next() == Some(")")),
            "&" | "|" | ")" => None,
            pattern => Some(Pattern::new(pattern).ok()?.matches(self.name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_operators_and_wildcards() {
        for expression in ["n1", "!head", "n[0-3]&!n2", "a|n?", "!(a|b) & *", "a&b|n1"] {
            assert!(matches(expression, "n1"), "{expression}");
        }
        let deep = "(".repeat(100_000);
        for expression in ["", "n", "!n*", "n1&n2", "(n1", "n1)", "n1|", "[", &deep] {
            assert!(!matches(expression, "n1"), "{expression}");
        }
        assert!(matches_host("N1", "n1.lab") && matches_host("*.lab", "n1.lab"));
    }
}
