//! The number of a heading or an item in a series, whatever word stands with it: `Task 3`, `Fase 2`, `M1`, `第一步`.

use std::sync::LazyLock;

use regex::Regex;

use crate::prd::words::fold;
use crate::text::pattern;

#[derive(Clone)]
pub struct Numbering<'a> {
    /// The word before the number, folded. It is empty for a bare number.
    pub word: String,
    /// For example `3`, `2.1` or `B`.
    pub number: &'a str,
    /// The text after the number.
    pub title: &'a str,
}

static NUMBERING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ (?: \[ [A-Z]+ \] )?? [^0-9\pL]*? (?:
            [0-9]{1,2} \.\ + (?<chapter> Phase|Stage|Milestone ) \ (?<nth> [0-9]+ (?:\.[0-9]+)* )
          | (?<bare> [0-9]{1,3} [A-Z]? (?:\.[0-9]+)+ [a-z]? ) \.? (?-u:\b)
          | (?<whole> [0-9]{1,3} [A-Za-z]? ) \\? [.):、\x{FE0F}]
          | \# (?<hash> [0-9]+ )
          | 第? \ ? (?<before> [0-9一二三四五六七八九十]+ ) \ ? (?<after> 阶段|階段|步|周|단계|\.\ ?(?:Phase|Schritt) )
          | (?: [A-Z][a-z]+ \ + (?<second> Phase|Step|Story|Task ) | (?<word> \pL{1,14} ) ) (?: [\ -]* \#?
              (?<number> [0-9]{1,4} [A-Za-z]? (?:[.-][0-9]+)* [a-z]? (?-u:\b) | [一二三四五六七八九十] )
            | \ + (?<letter> [A-Z] [0-9]* (?:\.[0-9]+)* | [IVX]+ ) \**\ ?(?: [:.–—(-] | $ ) )
        )",
    )
});

impl<'a> Numbering<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let found = NUMBERING.captures(text)?;
        let first = |names: &[&str]| names.iter().find_map(|name| found.name(name)).map(|part| part.as_str());
        Some(Self {
            word: fold(first(&["chapter", "word", "second", "after"]).unwrap_or_default()),
            number: first(&["nth", "bare", "whole", "hash", "before", "number", "letter"])?,
            title: &text[found[0].len()..],
        })
    }
}
