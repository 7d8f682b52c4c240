//! Finds the commands in a shell script, and how each byte of it is quoted.
//!
//! The importers change a script in place, so they need positions and operators, which `shlex`
//! doesn't give. This is no whole parser: a caller acts only on a command that is plain, and leaves
//! the rest of the text as it is.

use std::ops::Range;

/// The words that open a compound command, those that go on with one, and those that close one.
const OPENERS: [&str; 7] = ["if", "for", "while", "until", "case", "select", "{"];
const JOINERS: [&str; 5] = ["then", "elif", "else", "do", "!"];
const CLOSERS: [&str; 4] = ["fi", "done", "esac", "}"];
const OPERATORS: [&str; 8] = ["&&", "||", ";", "\n", "|", "&", "(", ")"];

/// How the shell reads a byte. An opening quote is outside its quotes, and a closing one is inside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quoting {
    Bare,
    Double,
    Single,
    /// In a here-document, where variables are expanded.
    Document,
    /// In a here-document whose delimiter is quoted, where nothing is.
    FixedDocument,
    Comment,
}

/// A script, taken apart.
pub(super) struct Script<'a> {
    pub(super) commands: Vec<Command<'a>>,
    /// One for each byte.
    pub(super) quoting: Vec<Quoting>,
}

/// A simple command.
pub(super) struct Command<'a> {
    pub(super) span: Range<usize>,
    /// Its words, without any keyword such as `then`.
    pub(super) words: Vec<Word<'a>>,
    /// Whether it is inside an `if`, a loop, a function or a subshell.
    pub(super) is_nested: bool,
    /// Whether it takes its input, or its turn, from the command before it.
    is_chained: bool,
    /// The operator that ends it, which is empty at the end of the script.
    pub(super) ending: &'static str,
}

/// A word of a command, as it was written.
#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    /// Whether a shell has to work out its value.
    expands: bool,
    pub(super) redirects: bool,
}

impl<'a> Word<'a> {
    /// Its value, if that is known without a shell.
    pub(super) fn literal(&self) -> Option<String> {
        let words = shlex::split(self.text).filter(|_| !self.expands && !self.redirects)?;
        <[_; 1]>::try_from(words).ok().map(|[word]| word)
    }

    /// The variable that it sets, if it has the form `NAME=…`.
    pub(super) fn assigned_name(&self) -> Option<&'a str> {
        let name = self.text.split_once('=')?.0.trim_end_matches('+');
        is_variable(name).then_some(name)
    }

    /// The variable that it sets and the value, if that is known without a shell.
    pub(super) fn literal_assignment(&self) -> Option<(String, String)> {
        let literal = self.literal()?;
        let (name, value) = literal.split_once('=').filter(|(name, _)| is_variable(name))?;
        Some((name.to_owned(), value.to_owned()))
    }
}

impl<'a> Command<'a> {
    /// Its words from the program's name on. Any before that set variables.
    pub(super) fn call(&self) -> Vec<&'a str> {
        let words = self.words.iter().skip_while(|word| word.assigned_name().is_some());
        words.map(|word| word.text).collect()
    }

    /// Whether it always runs, and in the script's own shell.
    pub(super) fn stands_alone(&self) -> bool {
        !self.is_nested && !self.is_chained && matches!(self.ending, "" | ";" | "\n")
    }

    /// The variables and their values, if it is an `export` that needs no shell.
    pub(super) fn literal_exports(&self) -> Option<Vec<(String, String)>> {
        let (program, assignments) = self.words.split_first()?;
        let exports = assignments.iter().map(Word::literal_assignment);
        (program.text == "export" && !assignments.is_empty()).then(|| exports.collect())?
    }

    /// Whether it may change the variables of the shell that it runs in.
    pub(super) fn sets_variables(&self) -> bool {
        match self.call()[..] {
            [] => !self.words.is_empty(),
            ["export" | "declare" | "source" | "." | "eval", ..]
            | ["conda" | "mamba" | "micromamba" | "pyenv", "activate" | "shell", ..]
            | ["module" | "spack", "load", ..]
            | ["nvm", "use", ..] => true,
            _ => false,
        }
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Puts text in quotes, so that a shell takes it as one word.
pub(super) fn quoted(text: &str) -> String {
    // A NUL is let through, for the cluster file's check to refuse.
    shlex::Quoter::new().allow_nul(true).join([text]).unwrap_or_default()
}

impl<'a> Script<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let mut reader = Reader { text, ..Reader::default() };
        while reader.at() < text.len() {
            reader.read_piece();
        }
        reader.end_command("");
        Self { commands: reader.commands, quoting: reader.quoting }
    }
}

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    commands: Vec<Command<'a>>,
    /// It grows as the text is read, so its length is also the position.
    quoting: Vec<Quoting>,
    /// The words of the present command, each with its start.
    words: Vec<(usize, Word<'a>)>,
    /// The keywords and parentheses that are open.
    blocks: Vec<&'a str>,
    is_chained: bool,
    /// The here-documents that start on the next line, each with its delimiter.
    documents: Vec<(&'a str, Quoting)>,
}

impl<'a> Reader<'a> {
    fn at(&self) -> usize {
        self.quoting.len()
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.at()..).unwrap_or_default()
    }

    /// Moves on by whole characters.
    fn skip(&mut self, characters: usize, quoting: Quoting) {
        let bytes: usize = self.rest().chars().take(characters).map(char::len_utf8).sum();
        self.quoting.resize(self.at() + bytes, quoting);
    }

    fn operator(&self) -> Option<&'static str> {
        let is_redirection = self.rest().starts_with("&>")
            || (self.rest().starts_with('&') && self.text[..self.at()].ends_with(['<', '>']));
        OPERATORS.into_iter().find(|it| self.rest().starts_with(it) && !is_redirection)
    }

    fn read_piece(&mut self) {
        let rest = self.rest();
        if rest.starts_with([' ', '\t']) {
            self.skip(1, Quoting::Bare);
        } else if rest.starts_with("\\\n") {
            self.skip(2, Quoting::Bare);
        } else if rest.starts_with('#') {
            self.skip(rest.chars().take_while(|c| *c != '\n').count(), Quoting::Comment);
        } else if let Some(operator) = self.operator() {
            self.end_command(operator);
            self.skip(operator.len(), Quoting::Bare);
            match operator {
                "\n" => self.read_documents(),
                "(" => self.blocks.push("("),
                // A pattern in a `case` has only the closing one.
                ")" => drop(self.blocks.pop_if(|it| *it == "(")),
                _ => {}
            }
        } else {
            self.read_word();
        }
    }

    fn read_word(&mut self) {
        let start = self.at();
        let (mut expands, mut redirects) = (false, false);
        // What would close each of the quotes and substitutions that are open.
        let mut open = vec![];
        while let Some(c) = self.rest().chars().next() {
            if open.is_empty() && (c == ' ' || c == '\t' || self.operator().is_some()) {
                break;
            }
            let quoting = match open.last() {
                Some('\'') => Quoting::Single,
                Some('"') => Quoting::Double,
                _ => Quoting::Bare,
            };
            let is_bare = quoting == Quoting::Bare;
            let mut length = 1;
            match c {
                _ if open.last() == Some(&c) => drop(open.pop()),
                _ if quoting == Quoting::Single => {}
                '\\' => length = 2,
                '$' if self.rest().starts_with("$(") => {
                    open.push(')');
                    (expands, length) = (true, 2);
                }
                '`' => {
                    open.push(c);
                    expands = true;
                }
                '$' => expands = true,
                '~' if is_bare => expands = true,
                '"' | '\'' if is_bare => open.push(c),
                '(' if is_bare => open.push(')'),
                '<' | '>' if is_bare => {
                    redirects = true;
                    length = self.note_document();
                }
                _ => {}
            }
            self.skip(length, quoting);
            if c == '\n' && is_bare {
                self.read_documents();
            }
        }
        self.words.push((start, Word { text: &self.text[start..self.at()], expands, redirects }));
    }

    /// At a redirection, notes any here-document that it starts. Returns the operator's length.
    fn note_document(&mut self) -> usize {
        let Some(after) = self.rest().strip_prefix("<<") else { return 1 };
        if after.starts_with('<') {
            return 3;
        }
        let after = after.trim_start_matches(['-', ' ']);
        let name = after.trim_start_matches(['\'', '"', '\\']);
        let quoting = if name == after { Quoting::Document } else { Quoting::FixedDocument };
        // A number here is a shift, in arithmetic.
        if name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            let mut pieces = name.split(|c: char| c.is_whitespace() || "'\";&|<>)".contains(c));
            self.documents.extend(pieces.next().map(|delimiter| (delimiter, quoting)));
        }
        2
    }

    fn read_documents(&mut self) {
        for (delimiter, quoting) in std::mem::take(&mut self.documents) {
            for line in self.rest().split_inclusive('\n') {
                self.skip(line.chars().count(), quoting);
                if line.trim_matches(['\t', '\n']) == delimiter {
                    break;
                }
            }
        }
    }

    fn end_command(&mut self, ending: &'static str) {
        let words = std::mem::take(&mut self.words);
        let chains = matches!(ending, "&&" | "||" | "|");
        let (Some((start, first)), Some((last_start, last))) = (words.first(), words.last()) else {
            // A chain goes on over a line break.
            self.is_chained |= chains;
            return;
        };
        let was_nested = !self.blocks.is_empty();
        // `function NAME` is passed over like a keyword, to get at the brace after it.
        let mut keywords = if first.text == "function" { 2 } else { 0 };
        while let Some((_, word)) = words.get(keywords) {
            if OPENERS.contains(&word.text) {
                self.blocks.push(word.text);
            } else if CLOSERS.contains(&word.text) {
                self.blocks.pop();
            } else if !JOINERS.contains(&word.text) {
                break;
            }
            keywords += 1;
        }
        self.commands.push(Command {
            span: *start..last_start + last.text.len(),
            words: words.iter().skip(keywords).map(|(_, word)| *word).collect(),
            is_nested: was_nested || keywords > 0,
            is_chained: std::mem::replace(&mut self.is_chained, chains),
            ending,
        });
    }
}
