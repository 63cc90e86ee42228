//! Values that are written as text: durations, sizes, mounts.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::hosts::{HOST_HINT, HostPattern};
use crate::error::Problem;

const SPAN_HINT: &str = "write it like \"30s\", \"15m\" or \"2h\"";
const SIZE_HINT: &str = "write it like \"512m\" or \"5g\"";
const MOUNT_HINT: &str = "write it like \"~/data:/data\" or \"~/data:/data:ro\"";

/// The problem that one of these types reported through serde, which carries an error only as text.
pub(super) fn problem_from_serde(message: &str) -> Option<Problem> {
    [SPAN_HINT, SIZE_HINT, MOUNT_HINT, HOST_HINT].into_iter().find_map(|hint| {
        let cause = message.strip_suffix(hint)?.strip_suffix("; ")?;
        Some(Problem::new(cause, hint))
    })
}

/// A length of time such as `"90s"` or `"1h 30m"`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Span {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);
        let parsed = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text.trim()).ok(),
        };
        parsed
            .filter(|time| *time <= TEN_YEARS)
            .map(Self)
            .ok_or_else(|| Problem::new(format!("`{text}` is not a duration"), SPAN_HINT))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A size as Docker reads it: `"5g"` is 5 × 1024³ bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// Each unit, with its size as a power of two.
const UNITS: [(&str, u32); 4] = [("t", 40), ("g", 30), ("m", 20), ("k", 10)];

impl FromStr for Size {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let lower = text.trim().to_lowercase();
        let bare = lower.trim_end_matches('b').trim_end_matches('i');
        let (number, shift) =
            UNITS.iter().find_map(|(unit, shift)| Some((bare.strip_suffix(unit)?, *shift))).unwrap_or((bare, 0));
        match number.trim().parse::<f64>().map(|n| n * (1u64 << shift) as f64) {
            Ok(bytes) if (0.0..i64::MAX as f64).contains(&bytes) => Ok(Self(bytes as u64)),
            _ => Err(Problem::new(format!("`{text}` is not a size"), SIZE_HINT)),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, shift)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((unit, shift)) => write!(f, "{}{unit}", self.0 >> shift),
            None => write!(f, "{}", self.0),
        }
    }
}

/// `"host:container[:ro]"`. The host side may start with `~/`, or be relative to the repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub host: PathBuf,
    pub container: PathBuf,
    pub read_only: bool,
}

impl Mount {
    /// This mount, with its host side as an absolute path without links.
    pub fn resolve(&self, repository: &Path) -> anyhow::Result<Self> {
        let in_home = self.host.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let host = in_home.unwrap_or_else(|| repository.join(&self.host));
        let host = host.canonicalize().with_context(|| format!("container.mounts lists {}", host.display()))?;
        Ok(Self { host, ..self.clone() })
    }
}

impl FromStr for Mount {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match text.split(':').collect::<Vec<_>>()[..] {
            [host, container, ref mode @ ..]
                if !host.is_empty() && container.starts_with('/') && matches!(mode, [] | ["ro" | "rw"]) =>
            {
                Ok(Self { host: host.into(), container: container.into(), read_only: mode == ["ro"] })
            }
            _ => Err(Problem::new(format!("`{text}` is not a mount"), MOUNT_HINT)),
        }
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = if self.read_only { ":ro" } else { "" };
        write!(f, "{}:{}{mode}", self.host.display(), self.container.display())
    }
}

/// Reads a string, or a number as the text that spells it.
struct StringOrNumber;

impl Visitor<'_> for StringOrNumber {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<String, E> {
        Ok(value.to_owned())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<String, E> {
        Ok(value.to_string())
    }
}

/// Implements serde's traits and the schema through `Display` and `FromStr`.
macro_rules! written_as_text {
    ($($name:ident: $types:tt),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(StringOrNumber)?.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": $types })
            }
        }
    )*};
}

written_as_text!(Span: ["string", "number"], Size: ["string", "number"], Mount: "string", HostPattern: "string");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_as_in_docker() {
        assert_eq!("5g".parse(), Ok(Size(5 << 30)));
        assert_eq!("1.5 GiB".parse(), Ok(Size(3 << 29)));
        assert_eq!("512MB".parse::<Size>().unwrap().to_string(), "512m");
        assert!("-1g".parse::<Size>().is_err());
    }

    #[test]
    fn a_bare_number_is_seconds() {
        assert_eq!("5".parse(), Ok(Span::secs(5)));
        assert_eq!("1h 30m".parse(), Ok(Span::secs(5400)));
        assert!("-1".parse::<Span>().is_err());
    }
}
