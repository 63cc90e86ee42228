//! Changes `loop.guidance` in the project's config, and nothing else there.

use std::fs;

use anyhow::{Context, Result, bail};
use toml_edit::{DocumentMut, Item, Value};

use crate::files;
use crate::layout::Layout;

const KEY: &str = "guidance";

/// Sets the guidance, or with `None` removes it.
pub fn save(layout: &Layout, guidance: Option<&str>) -> Result<()> {
    // A config that is a link stays one.
    let path = layout.config_file().canonicalize().unwrap_or_else(|_| layout.config_file());
    let shown = layout.show(&path);
    loop {
        let old = files::if_exists(fs::read(&path)).with_context(|| format!("cannot read {shown}"))?;
        let new = edit(old.as_deref().unwrap_or_default(), guidance).with_context(|| format!("cannot edit {shown}"))?;
        let written = match &old {
            _ if old.as_deref().unwrap_or_default() == new => Ok(true),
            Some(old) => files::replace_if_unchanged(&path, old, &new),
            None => files::create_durably(&path, &new).map(|()| true),
        };
        if written.with_context(|| format!("cannot write {shown}"))? {
            return Ok(());
        }
    }
}

/// The file keeps its encoding and its line ends.
fn edit(bytes: &[u8], guidance: Option<&str>) -> Result<Vec<u8>> {
    let (text, encoding, damaged) = encoding_rs::UTF_8.decode(bytes);
    if damaged {
        bail!("it is not UTF-8 text");
    }
    let mut edited = edit_text(&text, guidance)?;
    if text.contains("\r\n") {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    if encoding_rs::Encoding::for_bom(bytes).is_some() {
        edited.insert(0, '\u{feff}');
    }
    Ok(match encoding.name() {
        "UTF-16LE" => edited.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "UTF-16BE" => edited.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => edited.into_bytes(),
    })
}

fn edit_text(text: &str, guidance: Option<&str>) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let spelled = |table: &dyn toml_edit::TableLike, name: &str| {
        table.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned()
    };
    let name = spelled(document.as_table(), "loop");
    if !document.contains_key(&name) {
        // Appended as text, since comments at the end of the file would move below a new table.
        let gap = if text.is_empty() {
            ""
        } else if text.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        return Ok(guidance.map_or(text.to_owned(), |new| format!("{text}{gap}[loop]\n{KEY} = {}\n", Value::from(new))));
    }
    let table = document[&name].as_table_like_mut().context("`loop` is not a table")?;
    let key = spelled(table, KEY);
    let has_comment = |decor: &toml_edit::Decor| {
        [decor.prefix(), decor.suffix()]
            .into_iter()
            .flatten()
            .any(|raw| raw.as_str().is_some_and(|it| it.contains('#')))
    };
    let is_commented = table.key(&key).is_some_and(|key| has_comment(key.leaf_decor()));
    match (table.get_mut(&key).and_then(Item::as_value_mut), guidance) {
        // Comments hang on the key, so an empty text stands in for a commented one.
        (Some(old), _) if guidance.is_some() || is_commented || has_comment(old.decor()) => {
            let decor = old.decor().clone();
            *old = Value::from(guidance.unwrap_or_default());
            *old.decor_mut() = decor;
        }
        (_, Some(new)) => drop(table.insert(&key, toml_edit::value(new))),
        (_, None) => drop(table.remove(&key)),
    }
    Ok(document.to_string())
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
}
