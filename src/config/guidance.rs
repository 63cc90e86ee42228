//! Changes `loop.guidance` in the project's config, and nothing else there.

use std::fs;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use toml_edit::{Decor, DocumentMut, Item, TableLike, Value};

use crate::layout::Layout;
use crate::{files, text};

const KEY: &str = "guidance";

/// Sets the guidance, or with `None` removes it.
pub fn save(layout: &Layout, guidance: Option<&str>) -> Result<()> {
    // If the config is a symbolic link, it must stay one.
    let path = layout.config_file().canonicalize().unwrap_or_else(|_| layout.config_file());
    let shown = layout.show(&path);
    // The edit is repeated if someone else saves the file in the meantime.
    loop {
        let old = files::if_exists(fs::read(&path)).with_context(|| format!("cannot read {shown}"))?;
        let old_bytes = old.as_deref().unwrap_or_default();
        let new = edit(old_bytes, guidance).with_context(|| format!("cannot edit {shown}"))?;
        if new == old_bytes {
            return Ok(());
        }
        let result = match &old {
            Some(old) => files::replace_if_unchanged(&path, old, &new),
            None => files::create_durably(&path, &new).map(|()| true),
        };
        let is_written = result.with_context(|| format!("cannot write {shown}"))?;
        if is_written {
            return Ok(());
        }
    }
}

/// The file's new bytes. It keeps its encoding and its line ends.
fn edit(bytes: &[u8], guidance: Option<&str>) -> Result<Vec<u8>> {
    let decoded = text::decode(bytes);
    if decoded.is_damaged {
        bail!("it is not UTF-8 text");
    }
    let mut edited = edit_toml(&decoded.text, guidance)?;
    if decoded.text.contains("\r\n") {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(match Encoding::for_bom(bytes) {
        Some((encoding, _)) => text::encode(&format!("\u{feff}{edited}"), encoding),
        None => edited.into_bytes(),
    })
}

fn edit_toml(source: &str, guidance: Option<&str>) -> Result<String> {
    let mut document: DocumentMut = source.parse()?;
    let table_name = key_as_written(document.as_table(), "loop");
    if !document.contains_key(&table_name) {
        return Ok(match guidance {
            Some(guidance) => append_loop_table(source, guidance),
            None => source.to_owned(),
        });
    }
    let table = document[&table_name].as_table_like_mut().context("`loop` is not a table")?;
    let key = key_as_written(table, KEY);
    let key_has_comment = table.key(&key).is_some_and(|key| has_comment(key.leaf_decor()));
    // Removing a key would remove its comments too, so a key with comments gets an empty string instead.
    if let Some(value) = table.get_mut(&key).and_then(Item::as_value_mut)
        && (guidance.is_some() || key_has_comment || has_comment(value.decor()))
    {
        let decor = value.decor().clone();
        *value = Value::from(guidance.unwrap_or_default());
        *value.decor_mut() = decor;
    } else if let Some(guidance) = guidance {
        table.insert(&key, toml_edit::value(guidance));
    } else {
        table.remove(&key);
    }
    Ok(document.to_string())
}

/// Appends the table as text, because `toml_edit` would move comments at the end of the file below a new table.
fn append_loop_table(source: &str, guidance: &str) -> String {
    let gap = match source.chars().next_back() {
        None => "",
        Some('\n') => "\n",
        Some(_) => "\n\n",
    };
    format!("{source}{gap}[loop]\n{KEY} = {}\n", Value::from(guidance))
}

/// The key `name` in the letter case that the file uses for it.
fn key_as_written(table: &dyn TableLike, name: &str) -> String {
    table.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned()
}

fn has_comment(decor: &Decor) -> bool {
    let mut sides = [decor.prefix(), decor.suffix()].into_iter().flatten();
    sides.any(|side| side.as_str().is_some_and(|text| text.contains('#')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_the_table_keeps_its_comments() {
        for text in [
            "",
            "# only this",
            "[loop] # steering\n# why\nguidance = 'old' # note\nrules = []\n# end\n",
            "\u{feff}# top\r\nloop.rules = []\r\n[checks]\r\n",
            "loop = { rules = [] } # inline\n",
        ] {
            let guidance = "say \"no\"\n[checks] \\ '''";
            let set = edit(text.as_bytes(), Some(guidance)).unwrap();
            let cleared = edit(&set, None).unwrap();
            for (bytes, expected) in [(set, guidance), (cleared, "")] {
                let edited = String::from_utf8(bytes).unwrap();
                let table: toml::Table = edited.parse().unwrap();
                let found = table["loop"].get(KEY).and_then(toml::Value::as_str).unwrap_or_default();
                assert_eq!(found.replace("\r\n", "\n"), expected);
                assert_eq!(edited.matches('#').count(), text.matches('#').count(), "{edited}");
                assert_eq!(edited.starts_with('\u{feff}'), text.starts_with('\u{feff}'));
            }
        }
    }

    #[test]
    fn a_file_in_utf16_stays_in_utf16() {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let file = |text: &str| -> Vec<u8> { text.encode_utf16().flat_map(to_bytes).collect() };
            let edited = edit(&file("\u{feff}[loop]\n"), Some("é")).unwrap();
            assert_eq!(edited, file("\u{feff}[loop]\nguidance = \"é\"\n"));
        }
    }
}
