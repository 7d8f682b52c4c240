use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    civil::{Time, Weekday},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::serde_as_text;

/// A weekly window, by the wall clock, in which a pool has other floors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// The days on which the window opens, such as `mon-fri`. Without it, every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    days: Vec<Days>,
    /// Such as `08:00`.
    from: WallTime,
    /// At or before `from`, this is a time on the next day.
    to: WallTime,
    /// Such as `Europe/Berlin`.
    timezone: Place,
    /// In the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_nodes: Option<u32>,
    /// In the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare_nodes: Option<u32>,
}

impl Schedule {
    pub(crate) fn covers(&self, now: Timestamp) -> bool {
        let local = self.timezone.0.to_datetime(now);
        let (time, today) = (local.time(), local.weekday());
        let opens_on = |day| self.days.is_empty() || self.days.iter().any(|d| d.include(day));
        if self.from.0 < self.to.0 {
            opens_on(today) && (self.from.0..self.to.0).contains(&time)
        } else {
            opens_on(today) && time >= self.from.0 || opens_on(today.previous()) && time < self.to.0
        }
    }
}

/// `mon`, or a range such as `mon-fri`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Days(Weekday, Weekday);

const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

fn week() -> impl Iterator<Item = (Weekday, &'static str)> {
    Weekday::Monday.cycle_forward().zip(DAY_NAMES)
}

impl Days {
    fn include(self, day: Weekday) -> bool {
        day.since(self.0) <= self.1.since(self.0)
    }
}

impl FromStr for Days {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = |word: &str| {
            let word = word.trim().to_lowercase();
            let found = week().find(|(_, name)| word.len() >= 3 && name.starts_with(&word));
            found.map(|(day, _)| day).ok_or_else(|| {
                format!("`{text}` is not a day; write one such as mon, or a range such as mon-fri")
            })
        };
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Ok(Self(day(first)?, day(last)?))
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |day| week().find(|(d, _)| *d == day).map_or("", |(_, name)| &name[..3]);
        if self.0 == self.1 {
            f.write_str(name(self.0))
        } else {
            write!(f, "{}-{}", name(self.0), name(self.1))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct WallTime(Time);

impl FromStr for WallTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Time::strptime("%H:%M", if text == "24:00" { "00:00" } else { text })
            .map(Self)
            .map_err(|_| format!("`{text}` is not a time of day; write one such as 08:00 or 20:30"))
    }
}

impl fmt::Display for WallTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0.hour(), self.0.minute())
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Place(TimeZone);

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        TimeZone::get(text).map(Self).map_err(|_| {
            format!("`{text}` is not a time zone; write one such as Europe/Berlin or UTC")
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

serde_as_text!(Days);
serde_as_text!(WallTime);
serde_as_text!(Place);

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(yaml: &str, instant: &str) -> bool {
        serde_saphyr::from_str::<Schedule>(yaml).unwrap().covers(instant.parse().unwrap())
    }

    #[test]
    fn follows_the_wall_clock_across_daylight_saving() {
        let office = "{days: [mon-fri], from: '08:00', to: '20:00', timezone: America/New_York}";
        assert!(!covers(office, "2027-03-12T12:59:00Z"), "Friday, 07:59 EST");
        assert!(covers(office, "2027-03-12T13:00:00Z"), "Friday, 08:00 EST");
        assert!(!covers(office, "2027-03-14T15:00:00Z"), "Sunday");
        assert!(covers(office, "2027-03-15T12:00:00Z"), "Monday, 08:00 EDT");
        assert!(!covers(office, "2027-03-16T00:00:00Z"), "Monday, 20:00 EDT");
    }

    #[test]
    fn a_night_belongs_to_the_day_it_starts_on() {
        let night = "{days: [sun], from: '22:00', to: '06:00', timezone: UTC}";
        assert!(!covers(night, "2027-03-14T05:00:00Z"), "Sunday morning");
        assert!(covers(night, "2027-03-15T05:00:00Z"), "Monday morning");
    }
}
