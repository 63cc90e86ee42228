//! Finds the time at which a usage limit ends in a CLI's message.

use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Messages round their times. A time that passed less than this long ago means "about now", and not "tomorrow".
const ROUNDING_MARGIN: SignedDuration = SignedDuration::from_mins(10);

struct TimePatterns {
    /// `limit reached|1798207200`
    epoch: Regex,
    /// `resets at 2026-12-25T15:00:00Z`
    timestamp: Regex,
    /// `try again in 2 hours 3 minutes`
    wait: Regex,
    /// One part of a wait, such as `2 hours`.
    amount: Regex,
    /// `resets Jan 2 at 2pm (UTC)`
    clock: Regex,
}

static PATTERNS: LazyLock<TimePatterns> = LazyLock::new(|| {
    let regex = |pattern: &str| Regex::new(&format!("(?i){pattern}")).expect("the patterns are fixed");
    let lead = "(?:resets?|again|until|retry|regain access)(?: at| on)? ";
    TimePatterns {
        epoch: regex(r#"(?:\||resets_?at"?: ?)([0-9]{10,13})"#),
        timestamp: regex(&format!("{lead}([0-9]{{4}}-[0-9-]{{5}}T[0-9:.]+(?:Z|[+-][0-9:]{{5}}))")),
        wait: regex("(?:resets?|again|retry) (?:in|after) ~?((?:[0-9.]+ ?[a-z]+,? ?(?:and )?)+)"),
        amount: regex("([0-9.]+) ?(ms|[dhms])"),
        clock: regex(&format!(
            "{lead}(?:(?<month>[a-z]{{3}})[a-z]* (?<day>[0-9]{{1,2}})(?:st|nd|rd|th)?,? \
             (?:(?<year>[0-9]{{4}}),? )?(?:at )?|(?<date>[0-9]{{4}}-[0-9-]{{5}}),? (?:at )?)?\
             (?<hour>[0-9]{{1,2}})(?::(?<minute>[0-9]{{2}}))? ?(?<half>[ap]m)?(?: [(](?<zone>[^)]+)[)]| (?<utc>UTC))?"
        )),
    }
});

/// The reset time in `message`, if it gives one after `now`. A time that names no zone is read in `zone`.
pub fn reset_time(message: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let epoch = || from_epoch(PATTERNS.epoch.captures(message)?[1].parse().ok()?);
    let timestamp = || PATTERNS.timestamp.captures(message)?[1].parse().ok();
    let wait = || now.checked_add(parse_wait(&PATTERNS.wait.captures(message)?[1])?).ok();
    let clock = || next_clock_time(&PATTERNS.clock.captures(message)?, now, zone);
    epoch().or_else(timestamp).or_else(wait).or_else(clock).filter(|time| *time > now)
}

/// Reads a Unix time in seconds or in milliseconds.
pub fn from_epoch(number: f64) -> Option<Timestamp> {
    let seconds = if number > 1e11 { number / 1000.0 } else { number };
    Timestamp::from_second(seconds as i64).ok()
}

fn parse_wait(text: &str) -> Option<SignedDuration> {
    let seconds = PATTERNS.amount.captures_iter(text).map(|part| {
        let unit = match part[2].to_lowercase().as_str() {
            "d" => 86_400.0,
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        Some(part[1].parse::<f64>().ok()? * unit)
    });
    SignedDuration::try_from_secs_f64(seconds.sum::<Option<f64>>()?).ok()
}

/// The next moment that has the time of day in `found`, and its date if it has one.
fn next_clock_time(found: &Captures, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let time = time_of_day(found)?;
    let zone = match found.name("zone").or(found.name("utc")) {
        Some(name) => TimeZone::get(name.as_str()).ok()?,
        None => zone.clone(),
    };
    let earliest = now.checked_sub(ROUNDING_MARGIN).ok()?;
    let today = zone.to_datetime(earliest).date();
    let dates = possible_dates(found, today)?.into_iter().flatten();
    let mut times = dates.filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok());
    times.find(|time| *time > earliest)
}

fn time_of_day(found: &Captures) -> Option<Time> {
    let hour: i8 = number(found, "hour")?;
    let minute = number(found, "minute");
    let hour = match found.name("half") {
        Some(half) if half.as_str().eq_ignore_ascii_case("pm") => hour % 12 + 12,
        Some(_) => hour % 12,
        None if minute.is_some() => hour,
        // A bare number, as in "try again 3 times", is not a time.
        None => return None,
    };
    Time::new(hour, minute.unwrap_or(0), 0, 0).ok()
}

/// The dates that `found` can mean, earliest first.
fn possible_dates(found: &Captures, today: Date) -> Option<[Option<Date>; 2]> {
    if let Some(date) = found.name("date") {
        return Some([date.as_str().parse().ok(), None]);
    }
    let Some(month) = found.name("month") else { return Some([Some(today), today.tomorrow().ok()]) };
    let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(month.as_str()))? as i8 + 1;
    let day = number(found, "day")?;
    let in_year = |year| Date::new(year, month, day).ok();
    if let Some(year) = number(found, "year") {
        return Some([in_year(year), None]);
    }
    // A limit lasts a month at most, so it can end next year only from December to January.
    let next_year = if today.month() == 12 && month == 1 { in_year(today.year() + 1) } else { None };
    Some([in_year(today.year()), next_year])
}

fn number<T: FromStr>(found: &Captures, group: &str) -> Option<T> {
    found.name(group)?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_the_time_is_read() {
        let now = "2026-12-25T11:03:00Z".parse().unwrap();
        for (message, expected) in [
            ("You've hit your limit · resets 5pm (Europe/Vilnius)", Some("2026-12-25T15:00:00Z")),
            ("resets 12:30am (America/New_York)", Some("2026-12-26T05:30:00Z")),
            ("Your limit will reset at 12pm.", Some("2026-12-25T12:00:00Z")),
            ("resets 09:15 UTC", Some("2026-12-26T09:15:00Z")),
            ("resets Jan 2 at 2pm (UTC)", Some("2027-01-02T14:00:00Z")),
            ("try again at Dec 28th, 2026 2:00 PM.", Some("2026-12-28T14:00:00Z")),
            ("Try again in 1 day 2 hours 3 minutes.", Some("2026-12-26T13:06:00Z")),
            ("Please try again in 20s", Some("2026-12-25T11:03:20Z")),
            ("Claude AI usage limit reached|1798207200", Some("2026-12-25T14:00:00Z")),
            ("resets at 2026-12-25T15:00:00+01:00", Some("2026-12-25T14:00:00Z")),
            ("You will regain access on 2027-01-01 at 00:00 UTC.", Some("2027-01-01T00:00:00Z")),
            ("resets 11am (UTC)", None),
            ("resets Dec 20, 2pm (UTC)", None),
            ("resets 5pm (Nowhere/Land)", None),
            ("resets 99:99", None),
            ("try again 3 times", None),
        ] {
            let found = reset_time(message, now, &TimeZone::UTC).map(|time| time.to_string());
            assert_eq!(found.as_deref(), expected, "{message}");
        }
    }
}
