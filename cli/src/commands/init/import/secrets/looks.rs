//! Judges whether a name or a value looks like a secret's.
//!
//! It leans to yes. A wrong yes costs the user one more value to store, while a wrong no puts a
//! secret into the table and into user data.

/// What a secret's name ends in.
const ENDINGS: [&str; 11] = [
    "secret",
    "password",
    "passwd",
    "passphrase",
    "token",
    "apikey",
    "accesskey",
    "accountkey",
    "secretkey",
    "privatekey",
    "credentials",
];
/// How well-known services start their tokens.
const PREFIXES: &str = "hf_ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- sk- sk_live_ xoxb- xoxp- \
                        AKIA ASIA AIza eyJ dckr_pat_ pypi-Ag tskey- nvapi- wandb_v1_";

/// Whether a variable, a flag or a key of this name holds a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(['_', '-', '.']).filter(|it| !it.is_empty()).collect();
    match words[..] {
        // These turn something on, or say where a secret is.
        []
        | ["nopasswd"]
        | ["no" | "use" | "with" | "ask", ..]
        | [.., "file" | "path" | "dir" | "id" | "name" | "arn" | "mode" | "stdin" | "type"]
        | [.., "public" | "pub" | "recv" | "apt" | "gpg", "key"] => false,
        [.., "pass" | "sig" | "signature" | "webhook"]
        | [.., _, "key" | "pwd" | "pat" | "auth" | "dsn"]
        | [.., "webhook", "url"] => true,
        [.., last] => {
            ENDINGS.iter().any(|it| last.ends_with(it) || words.contains(it))
                || words.windows(2).any(|pair| pair == ["api", "key"])
        }
    }
}

/// Whether a value is no secret, even under a secret's name.
pub(super) fn is_harmless(name: &str, value: &str) -> bool {
    let is_switch = ["", "true", "false", "yes", "no", "on", "off", "none", "null", "0", "1"]
        .contains(&value.to_lowercase().as_str());
    let is_small_number = value.parse::<u16>().is_ok() && !name.to_lowercase().contains("pass");
    // One of AWS's secret keys in 64 starts with a slash.
    let is_path = ["/", "~/", "./"].iter().any(|it| value.starts_with(it)) && !is_base64_key(value);
    is_switch || is_small_number || is_path
}

/// Whether a word is a secret, whatever it is called.
pub(super) fn is_token(word: &str) -> bool {
    let has_prefix = PREFIXES.split(' ').any(|it| word.starts_with(it));
    let is_unlike_a_name = word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    (has_prefix && is_unlike_a_name && word.len() >= 20)
        || runs.any(|run| run.len() >= 24 && is_mixed(run))
}

/// Whether text is one of AWS's secret keys, or other base64 that can be told from a path.
pub(super) fn is_base64_key(text: &str) -> bool {
    let has_marks = text.len() >= 32 && (text.contains('+') || text.ends_with('='));
    (text.len() == 40 || has_marks) && is_mixed(text) && !text.contains(['.', '_', '-'])
}

fn is_mixed(text: &str) -> bool {
    [char::is_ascii_digit, char::is_ascii_lowercase, char::is_ascii_uppercase]
        .iter()
        .all(|is_kind| text.chars().any(|c| is_kind(&c)))
}
