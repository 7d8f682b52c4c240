//! Translates the text that the old autoscaler added to `clearml.conf`, which is in HOCON.

use serde_json::Value;

use super::super::{shell::Quoting, values::take_text, variables::Variables};

/// Returns the pool's `clearml_conf`, if there is any text for it.
pub(super) fn translate(old: &mut Value, variables: &mut Variables<'_>) -> Option<String> {
    // The second is the key's name from before ClearML was called so.
    let texts = ["extra_clearml_conf", "extra_trains_conf"].into_iter().filter_map(|key| {
        let text = take_text(old, &format!("configurations.{key}"))?;
        let (text, was_expanded) = unescaped(&text);
        if was_expanded {
            variables.notes.warn(format!(
                "A shell expanded the `$` or the backticks in {key}, and none reads \
                 `clearml_conf`. Only ${{NAME}} works there, outside quotes, for a name in `env` \
                 or `secrets`."
            ));
        }
        // HOCON expands nothing inside quotes, but joins the pieces that stand side by side.
        Some(variables.hide(&text, &quoting(&text), key, |quoting, variable| match quoting {
            Quoting::Double => format!("\"{variable}\""),
            _ => variable.to_owned(),
        }))
    });
    Some(texts.collect::<Vec<_>>().join("\n")).filter(|text| !text.trim().is_empty())
}

/// The old autoscaler wrote the text through a here-document. This returns what that made of its
/// backslashes, and whether the shell had anything to expand.
fn unescaped(text: &str) -> (String, bool) {
    let (mut plain, mut was_expanded) = (String::new(), false);
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match characters.next_if(|next| c == '\\' && "\\$`\n".contains(*next)) {
            Some('\n') => {}
            Some(escaped) => plain.push(escaped),
            None => {
                was_expanded |= c == '$' || c == '`';
                plain.push(c);
            }
        }
    }
    (plain, was_expanded)
}

/// How each byte is quoted. Neither a string nor a comment goes on past its line.
fn quoting(text: &str) -> Vec<Quoting> {
    let mut all = vec![];
    for line in text.split_inclusive('\n') {
        let (mut quoting, mut is_escaped) = (Quoting::Bare, false);
        for (at, c) in line.char_indices() {
            all.resize(all.len() + c.len_utf8(), if c == '\n' { Quoting::Bare } else { quoting });
            let starts_comment =
                c == '#' || (line[at..].starts_with("//") && !line[..at].ends_with(':'));
            quoting = match quoting {
                Quoting::Bare if c == '"' => Quoting::Double,
                Quoting::Bare if starts_comment => Quoting::Comment,
                Quoting::Double if c == '"' && !is_escaped => Quoting::Bare,
                same => same,
            };
            is_escaped = c == '\\' && !is_escaped;
        }
    }
    all
}
