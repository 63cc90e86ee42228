//! The end of the run file that a PRD has written to last.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::Serialize;

use crate::files;
use crate::text::plain;

const MAX_BYTES: u64 = 64 << 10;

#[derive(Default, Serialize)]
pub struct Output {
    file: Option<String>,
    text: String,
}

/// `folder` is the PRD's folder in `runs/`.
pub fn latest(folder: &Path) -> io::Result<Output> {
    let paths = files::if_exists(fs::read_dir(folder))?.into_iter().flatten().flatten().map(|item| item.path());
    let texts = paths.filter(|path| path.extension().is_some_and(|extension| extension == "txt"));
    let Some((_, path)) = texts.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max() else {
        return Ok(Output::default());
    };
    let mut file = File::open(&path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
    Ok(Output { file: name, text: plain(&String::from_utf8_lossy(&bytes)).into_owned() })
}
