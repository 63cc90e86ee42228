//! Decodes a task file, and writes edits back in the file's own encoding.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::error::{Diagnostic, PrdError};
use crate::text;

#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn replace(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, text: text.into() }
    }

    pub fn insert(offset: usize, text: impl Into<String>) -> Self {
        Self::replace(offset..offset, text)
    }
}

#[derive(Debug)]
pub(super) struct Source {
    text: String,
    encoding: &'static Encoding,
    bom: Vec<u8>,
}

impl Source {
    pub fn decode(file_name: &str, bytes: &[u8]) -> Result<Self, PrdError> {
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((guess_encoding(bytes), 0));
        let (bom, content) = bytes.split_at(bom_length);
        let (text, is_damaged) = encoding.decode_without_bom_handling(content);
        if let Some(offset) = text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
            let cause = format!("this is not {} text", encoding.name());
            return Err(Diagnostic::at(offset, cause, "save the file as UTF-8").locate(file_name, &text));
        }
        Ok(Self { text: text.into_owned(), encoding, bom: bom.to_vec() })
    }

    /// The text for the parsers. A lone `\r` becomes `\n`, so all offsets stay the same.
    pub fn normalized_text(&self) -> String {
        let mut normalized = String::with_capacity(self.text.len());
        let mut chars = self.text.chars().peekable();
        while let Some(c) = chars.next() {
            normalized.push(if c == '\r' && chars.peek() != Some(&'\n') { '\n' } else { c });
        }
        normalized
    }

    /// The file with these edits, in its own encoding and with its own line ends.
    pub fn edited(&self, mut edits: Vec<&Edit>) -> Vec<u8> {
        let newline = ["\r\n", "\n", "\r"].into_iter().find(|end| self.text.contains(end)).unwrap_or("\n");
        edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        let mut edited = String::with_capacity(self.text.len());
        let mut position = 0;
        for edit in edits {
            // An edit that overlaps the one before it is skipped.
            let Some(unchanged) = self.text.get(position..edit.range.start) else { continue };
            edited.push_str(unchanged);
            edited.push_str(&edit.text.replace('\n', newline));
            position = edit.range.end;
        }
        edited.push_str(self.text.get(position..).unwrap_or_default());
        [self.bom.as_slice(), &text::encode(&edited, self.encoding)].concat()
    }
}

/// The encoding of a file without a byte order mark. In UTF-16, an ASCII character has one zero byte.
fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// Each line with its offset, without its line end.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next_start, line| {
        let start = *next_start;
        *next_start += line.len();
        Some((start, line.trim_end_matches(['\r', '\n'])))
    })
}

/// The range `keep` of `text`. Everything before it is replaced by blanks, so that offsets and line numbers stay valid.
pub(super) fn padded_slice(text: &str, keep: Range<usize>) -> String {
    let blank = text.bytes().take(keep.start).map(|byte| if byte == b'\n' { '\n' } else { ' ' });
    blank.chain(text[keep].chars()).collect()
}
