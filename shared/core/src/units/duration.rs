//! Lengths of time, read from and printed as text such as `5m`, and added to timestamps.

use std::{
    fmt,
    ops::{Add, Mul, Sub},
    str::FromStr,
};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::serde_as_text;

/// A length of time, never negative, written as people do: `90s`, `5 min`, `1h30m`, `7d`.
///
/// Arithmetic saturates, so no stored time can cause a panic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration {
    millis: u64,
}

impl Duration {
    /// No time at all.
    pub const ZERO: Self = Self::millis(0);

    /// This many milliseconds, which is the finest unit that is kept.
    pub const fn millis(millis: u64) -> Self {
        Self { millis }
    }

    /// This many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self::millis(seconds.saturating_mul(1000))
    }

    /// This many minutes.
    pub const fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes.saturating_mul(60))
    }

    /// This many hours.
    pub const fn hours(hours: u64) -> Self {
        Self::minutes(hours.saturating_mul(60))
    }

    /// The time from `from` to `to`, or zero if `to` is the earlier one.
    pub fn between(from: Timestamp, to: Timestamp) -> Self {
        Self::millis(to.duration_since(from).as_millis().try_into().unwrap_or(0))
    }

    /// The length in milliseconds.
    pub const fn as_millis(self) -> u64 {
        self.millis
    }

    /// Rounds down to at most two units, such as `3h20m`, for a message.
    pub fn rough(self) -> Self {
        let step = match self.millis / 1000 {
            0..3600 => Self::seconds(1),
            3600..86_400 => Self::minutes(1),
            _ => Self::hours(1),
        };
        Self::millis(self.millis - self.millis % step.millis)
    }

    /// The length in seconds, with any fraction.
    pub(crate) fn as_seconds(self) -> f64 {
        std::time::Duration::from(self).as_secs_f64()
    }

    fn signed(self) -> SignedDuration {
        SignedDuration::from_millis(self.millis.try_into().unwrap_or(i64::MAX))
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.millis)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.checked_add(duration.signed()).unwrap_or(Self::MAX)
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        self.checked_sub(duration.signed()).unwrap_or(Self::MIN)
    }
}

impl Sub for Duration {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::millis(self.millis.saturating_sub(other.millis))
    }
}

impl Mul<u32> for Duration {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self::millis(self.millis.saturating_mul(times.into()))
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Any other bare number is refused, since its unit would be a guess.
        if text == "0" {
            return Ok(Self::ZERO);
        }
        let span = text.trim().to_lowercase().parse::<Span>().ok();
        if span.is_some_and(|span| span.get_months() != 0 || span.get_years() != 0) {
            return Err(format!("`{text}` has no fixed length; write it in days, such as 90d"));
        }
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| duration.as_millis().try_into().ok())
            .map(Self::millis)
            .ok_or_else(|| {
                format!("`{text}` is not a duration; write a number and a unit: 30s, 5m, 2h or 7d")
            })
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(&str, u64); 5] =
            [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
        if self.millis == 0 {
            return f.write_str("0s");
        }
        let mut left = self.millis;
        for (unit, size) in UNITS {
            if left >= size {
                write!(f, "{}{unit}", left / size)?;
                left %= size;
            }
        }
        Ok(())
    }
}

serde_as_text!(Duration);

/// A timeout that can be turned off: a duration, or `never`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Limit {
    /// It runs out after this long.
    After(Duration),
    /// It never runs out.
    #[default]
    Never,
}

impl Limit {
    /// When the limit runs out, counted from `start`. For `Never` that is the latest time there is.
    pub fn end(self, start: Timestamp) -> Timestamp {
        match self {
            Self::After(duration) => start + duration,
            Self::Never => Timestamp::MAX,
        }
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self::Never);
        }
        text.parse().map(Self::After).map_err(|advice| format!("{advice}, or write never"))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(duration) => duration.fmt(f),
            Self::Never => f.write_str("never"),
        }
    }
}

serde_as_text!(Limit);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_what_people_write() {
        for (text, seconds) in [("90s", 90), ("5 min", 300), ("1H30M", 5400), ("7d", 604_800)] {
            assert_eq!(text.parse(), Ok(Duration::seconds(seconds)));
        }
    }

    #[test]
    fn refuses_bare_numbers_negatives_and_months() {
        for text in ["300", "-5m", "5m ago", "1 month", ""] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn reads_what_it_prints(millis in 0..10_000_000_000_u64) {
            let duration = Duration::millis(millis);
            prop_assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }
}
