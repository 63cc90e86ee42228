//! A JSON object that is parsed one level deep. Its values stay as raw text.
//!
//! A value is decoded only when it is asked for, so a huge tool result costs one scan. A field of an unexpected type
//! counts as absent, so that a change in a CLI's next version cannot make the rest of a line unreadable.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Default)]
pub struct Fields<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Fields<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    fn raw(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(name, _)| unquoted(name.get()) == Some(key)).map(|(_, value)| value.get())
    }

    /// A string that is only compared, such as a `type`. Its escapes are not decoded. It is empty if absent.
    pub fn word(&self, key: &str) -> &'a str {
        self.raw(key).and_then(unquoted).unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        decode(self.raw(key)?)
    }

    pub fn texts(&self, key: &str) -> impl Iterator<Item = Cow<'a, str>> {
        self.items(key).filter_map(decode)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.raw(key) == Some("true")
    }

    /// A number that is not negative, quoted or not.
    pub fn number(&self, key: &str) -> Option<f64> {
        let raw = self.raw(key)?;
        unquoted(raw).unwrap_or(raw).parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
    }

    pub fn integer(&self, key: &str) -> Option<i64> {
        self.raw(key)?.parse().ok()
    }

    /// The sum of the numbers under these keys. An absent one counts as 0.
    pub fn sum(&self, keys: &[&str]) -> u64 {
        keys.iter().filter_map(|key| self.number(key)).sum::<f64>() as u64
    }

    /// A nested object. It is empty if absent.
    pub fn object(&self, key: &str) -> Self {
        self.raw(key).and_then(Self::parse).unwrap_or_default()
    }

    /// The objects in a list.
    pub fn list(&self, key: &str) -> impl Iterator<Item = Self> {
        self.items(key).filter_map(Self::parse)
    }

    /// The values of this object that are objects themselves.
    pub fn objects(&self) -> impl Iterator<Item = Self> {
        self.0.iter().filter_map(|(_, value)| Self::parse(value.get()))
    }

    pub fn first_text(&self) -> Option<Cow<'a, str>> {
        self.0.iter().find_map(|(_, value)| decode(value.get()))
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &'a str> {
        let items: Option<Vec<&'a RawValue>> = self.raw(key).and_then(|raw| serde_json::from_str(raw).ok());
        items.into_iter().flatten().map(RawValue::get)
    }
}

fn unquoted(raw: &str) -> Option<&str> {
    raw.strip_prefix('"')?.strip_suffix('"')
}

fn decode(raw: &str) -> Option<Cow<'_, str>> {
    let inner = unquoted(raw)?;
    if !inner.contains('\\') {
        return Some(Cow::Borrowed(inner));
    }
    // A JavaScript CLI that cuts a text inside an emoji writes half a surrogate pair. serde accepts that only as bytes.
    serde_json::Deserializer::from_str(raw).deserialize_bytes(LossyString).ok().map(Cow::Owned)
}

struct LossyString;

impl Visitor<'_> for LossyString {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::with_capacity(12)))
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
