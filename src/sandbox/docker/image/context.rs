//! The files that an image is built from. They are either embedded in the binary or the project's own.

use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::machine::{CERTIFICATES_IN_CONTEXT, with_certificates};
use crate::error::Unavailable;
use crate::{files, network, text};

macro_rules! embedded {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../../worker-image/", $name)))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = embedded!["install-agents.sh", "install-browser.sh", "install-tools.sh", "mcp.json"];

/// The queue and the daemon's own files. No image needs them, and some are huge.
const NEVER_SENT: [&str; 10] = [
    "worktrees",
    "state",
    "runs",
    "archive",
    "ralph.log*",
    ".ralph.pid",
    "prd-*",
    "progress-*",
    "*.failure.txt",
    "*.merge-conflict.txt",
];

type Archive = tar::Builder<Vec<u8>>;

pub struct BuildContext {
    /// An archive with the file `Dockerfile` at its top.
    pub tar: Vec<u8>,
    /// The text of the Dockerfile.
    pub instructions: String,
    /// Completes "Building the image from ...".
    pub origin: &'static str,
}

impl BuildContext {
    pub fn built_in(browser: bool) -> Result<Self, Unavailable> {
        let (instructions, origin) = if browser {
            (include_str!("../../../../worker-image/browser.Dockerfile"), "the built-in browser Dockerfile")
        } else {
            (include_str!("../../../../worker-image/Dockerfile"), "the built-in Dockerfile")
        };
        let add_files = |archive: &mut Archive| {
            BUILT_IN.iter().try_for_each(|(name, content)| append(archive, name, content.as_bytes()))
        };
        Self::pack(instructions, origin, add_files)
            .map_err(|error| Unavailable::new(format!("cannot pack the built-in image's files: {error}")))
    }

    fn pack(
        instructions: &str,
        origin: &'static str,
        add_files: impl FnOnce(&mut Archive) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut archive = Archive::new(Vec::new());
        let certificates = network::certificate_files();
        append(&mut archive, "Dockerfile", with_certificates(instructions, &certificates).as_bytes())?;
        for file in certificates {
            append(&mut archive, &format!("{CERTIFICATES_IN_CONTEXT}/{}", file.name), &file.contents)?;
        }
        add_files(&mut archive)?;
        Ok(Self { tar: archive.into_inner()?, instructions: instructions.to_owned(), origin })
    }
}

fn append(archive: &mut Archive, name: &str, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, name, content)
}

/// A project's `.ralph/Dockerfile`, whose build context is `.ralph/`.
pub struct ProjectDockerfile {
    pub tag: String,
    /// A digest of the Dockerfile and the files that it names.
    pub digest: String,
    folder: PathBuf,
    dockerfile: String,
    origin: &'static str,
    /// The files and folders of the build context, relative to `folder` and sorted by name.
    entries: Vec<PathBuf>,
}

impl ProjectDockerfile {
    pub fn read(ralph_dir: &Path) -> Result<Option<Self>, Unavailable> {
        let read = || {
            let Some(bytes) = files::if_exists(std::fs::read(ralph_dir.join("Dockerfile")))? else { return Ok(None) };
            let dockerfile = text::decode(&bytes).text.into_owned();
            let folder = ralph_dir.canonicalize()?;
            let entries = context_entries(&folder)?;
            let mut digests = vec![text::digest([&bytes])];
            for entry in entries.iter().filter(|entry| is_named_in(&dockerfile, entry)) {
                if folder.join(entry).is_file() {
                    let content = std::fs::read(folder.join(entry))?;
                    digests.push(text::digest([entry.as_os_str().as_encoded_bytes(), &content]));
                }
            }
            Ok(Some(Self {
                tag: tag_for(&folder),
                digest: text::digest(digests),
                folder,
                dockerfile,
                origin: ".ralph/Dockerfile",
                entries,
            }))
        };
        read().map_err(|error| read_error(ralph_dir, &error))
    }

    /// A Dockerfile that is not saved yet. It gets none of the project's files.
    pub fn draft(ralph_dir: &Path, text: &str) -> Self {
        Self {
            tag: format!("{}-draft", tag_for(ralph_dir)),
            digest: text::digest([text]),
            folder: ralph_dir.to_owned(),
            dockerfile: text.to_owned(),
            origin: "a draft of the Dockerfile",
            entries: Vec::new(),
        }
    }

    /// Whether the Dockerfile starts from the default image, by name or through a build argument's default.
    pub fn extends_default(&self) -> bool {
        self.dockerfile.lines().any(|line| default_image_in(line).is_some())
    }

    /// Puts `image` in the place of the default image.
    pub fn start_from(&mut self, image: &str) {
        let replace =
            |line: &str| default_image_in(line).map_or_else(|| line.to_owned(), |old| line.replacen(old, image, 1));
        self.dockerfile = self.dockerfile.split_inclusive('\n').map(replace).collect();
    }

    pub fn context(&self) -> Result<BuildContext, Unavailable> {
        let add_files = |archive: &mut Archive| {
            archive.follow_symlinks(false);
            let mut entries = self.entries.iter().filter(|entry| *entry != Path::new("Dockerfile"));
            entries.try_for_each(|entry| archive.append_path_with_name(self.folder.join(entry), entry))
        };
        BuildContext::pack(&self.dockerfile, self.origin, add_files).map_err(|error| read_error(&self.folder, &error))
    }
}

/// The name of the default image as a `FROM` or `ARG` line writes it.
fn default_image_in(line: &str) -> Option<&str> {
    let mut words = line.trim().split([' ', '\t', '=', '"', '\'']).filter(|word| !word.is_empty());
    words.next().filter(|first| first.eq_ignore_ascii_case("FROM") || first.eq_ignore_ascii_case("ARG"))?;
    words.find(|word| super::is_default(word))
}

fn read_error(folder: &Path, error: &io::Error) -> Unavailable {
    Unavailable::new(format!("cannot read the image's files in {}: {error}", folder.display()))
}

/// `ralph-worker-<project>:<digest of its path>`, so that no two checkouts share a tag.
fn tag_for(ralph_dir: &Path) -> String {
    let project = ralph_dir.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().to_lowercase();
    let words = project.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.take(4).map(|word| &word[..word.len().min(24)]).collect::<Vec<_>>().join("-");
    if name.is_empty() {
        name = "project".into();
    }
    format!("ralph-worker-{name}:{}", &text::digest([ralph_dir.as_os_str().as_encoded_bytes()])[..10])
}

/// Whether a `COPY` or `ADD` line could take this file. An edit to config.toml should not rebuild the image.
fn is_named_in(dockerfile: &str, entry: &Path) -> bool {
    let top = entry.iter().next().unwrap_or_default().to_string_lossy();
    dockerfile.replace("\\\r\n", " ").replace("\\\n", " ").lines().any(|line| {
        let mut words = line.split([' ', '\t', '[', ']', ',', '"']).filter(|word| !word.is_empty());
        let copies =
            words.next().is_some_and(|first| ["COPY", "ADD"].iter().any(|verb| first.eq_ignore_ascii_case(verb)));
        // The last word is the destination.
        words.next_back();
        copies
            && (line.contains(&*top)
                || words.any(|source| matches!(source, "." | "./") || source.contains(['*', '?', '$'])))
    })
}

fn context_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let excluded = exclude_patterns(folder)?;
    let root = folder.to_owned();
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
        let relative = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        let kind = entry.file_type().filter(|kind| kind.is_file() || kind.is_dir() || kind.is_symlink());
        kind.is_some_and(|kind| !excluded.matched(relative, kind.is_dir()).is_ignore())
    });
    let relative = |entry: ignore::DirEntry| entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_owned();
    walk.build().skip(1).map(|entry| entry.map(relative).map_err(io::Error::other)).collect()
}

/// The patterns of `.dockerignore` and [`NEVER_SENT`]. Unlike git's, Docker's patterns all start at the top.
fn exclude_patterns(folder: &Path) -> io::Result<Gitignore> {
    let dockerignore = files::if_exists(std::fs::read_to_string(folder.join(".dockerignore")))?.unwrap_or_default();
    let mut patterns = GitignoreBuilder::new("");
    let lines = dockerignore.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    for line in lines.chain(NEVER_SENT) {
        let (negation, pattern) = line.strip_prefix('!').map_or(("", line), |pattern| ("!", pattern));
        let anchored = format!("{negation}/{}", pattern.trim_start_matches("./").trim_matches('/'));
        patterns.add_line(None, &anchored).map_err(|error| io::Error::other(format!(".dockerignore: {error}")))?;
    }
    patterns.build().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_name_gives_a_valid_tag() {
        assert!(tag_for(Path::new("/src/My App_2/.ralph")).starts_with("ralph-worker-my-app-2:"));
        assert!(tag_for(Path::new("/src/日本語/.ralph")).starts_with("ralph-worker-project:"));
        assert_ne!(tag_for(Path::new("/a/app/.ralph")), tag_for(Path::new("/b/app/.ralph")));
    }

    #[test]
    fn only_files_that_can_be_copied_count_as_the_source() {
        let dockerfile = "FROM x\nRUN cat config.toml\nCOPY --chown=1 \\\n tools/a.sh .\n";
        assert!(is_named_in(dockerfile, Path::new("tools/a.sh")));
        assert!(!is_named_in(dockerfile, Path::new("config.toml")));
        assert!(is_named_in("FROM x\ncopy . /opt", Path::new("config.toml")));
    }
}
