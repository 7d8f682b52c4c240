//! Writing for people and for programs.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use comfy_table::{Table, presets};
use headcount_core::units::Duration;
use jiff::Timestamp;
use serde::Serialize;

use crate::args::Format;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Colours reach only a terminal. Unlike `println!`, this doesn't panic when the reader has gone.
pub(crate) fn say(text: impl Display) -> Result<()> {
    Ok(writeln!(anstream::stdout(), "{}", text.to_string().trim_end())?)
}

pub(crate) fn show<T: Serialize>(
    format: Format,
    value: &T,
    for_people: impl Fn(&T) -> String,
) -> Result<()> {
    say(if format.json { serde_json::to_string_pretty(value)? } else { for_people(value) })
}

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// `3m20s ago`, or `in 3m20s`.
pub(crate) fn relative(time: Timestamp, now: Timestamp) -> String {
    if time > now {
        format!("in {}", Duration::between(now, time).rough())
    } else {
        format!("{} ago", Duration::between(time, now).rough())
    }
}
