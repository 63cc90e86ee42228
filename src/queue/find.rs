//! Finds the PRD that a name on the command line means.

use anyhow::{Result, bail};

use super::archive::{self, Archived};
use super::dependencies::DependencyName;
use super::{Entry, Queue, State, objective};
use crate::error::Problem;
use crate::text::{closest, one_line, shell_word, some_of};

/// The ways in which a name can match a PRD, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    /// The path of a folder in the archive. Two days may each have a folder of one name.
    Path,
    FileName,
    Slug,
    /// The PRD's file name in another state, since a file name goes out of date with each change of state.
    OtherFileName,
    SlugIgnoringCase,
    Objective,
    /// Any other spelling that `dependsOn` accepts. Only [`find_draft`] tries this.
    DependencyName,
    Substring,
}

impl Match {
    /// The best way in which `name` matches the PRD with this slug and file name.
    fn of(name: &str, slug: &str, file_name: &str) -> Option<Self> {
        let base_name = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name);
        let lower_slug = slug.to_lowercase();
        let lower_name = name.to_lowercase();
        let ways = [
            (Self::FileName, file_name == base_name),
            (Self::Slug, slug == name),
            (Self::OtherFileName, Entry::parse(base_name).is_some_and(|entry| entry.slug() == slug)),
            (Self::SlugIgnoringCase, lower_slug == lower_name),
            (Self::Objective, objective(&lower_slug) == lower_name),
            (Self::Substring, !name.is_empty() && lower_slug.contains(&lower_name)),
        ];
        ways.into_iter().find_map(|(way, holds)| holds.then_some(way))
    }
}

/// A PRD in the queue or in the archive.
#[derive(Clone, Debug)]
pub enum Found {
    Queued(Entry),
    Archived(Archived),
}

impl Found {
    pub fn slug(&self) -> &str {
        match self {
            Self::Queued(entry) => entry.slug(),
            Self::Archived(archived) => &archived.slug,
        }
    }

    /// The name of its file or folder, which tells it from other PRDs with the same slug.
    fn file_name(&self) -> String {
        match self {
            Self::Queued(entry) => entry.file_name.clone(),
            Self::Archived(archived) => archived.folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    fn match_for(&self, name: &str) -> Option<Match> {
        match self {
            Self::Archived(archived) if name.contains('/') && archived.folder.ends_with(name) => Some(Match::Path),
            _ => Match::of(name, self.slug(), &self.file_name()),
        }
    }
}

impl Queue {
    /// The queued PRD with that file name or slug, else with that objective, else with `name` in its slug.
    pub fn find(&self, name: &str) -> Result<Entry> {
        let queued: Vec<Found> = self.scan()?.into_iter().map(Found::Queued).collect();
        if !queued.iter().any(|found| found.match_for(name).is_some()) {
            let archived = self.archived()?;
            if let Some(done) = archived.iter().rfind(|found| found.match_for(name).is_some()) {
                let slug = one_line(done.slug());
                let hint = format!("see it with `ralphd show {}`", shell_word(&slug));
                bail!(Problem::new(format!("{slug} is done and archived"), hint));
            }
        }
        match best_match(name, &queued)? {
            Found::Queued(entry) => Ok(entry),
            Found::Archived(archived) => bail!("{} is archived", one_line(&archived.slug)),
        }
    }

    /// Like [`Queue::find`], but searches the archive too. Of two that match equally well, the queued one wins.
    pub fn find_anywhere(&self, name: &str) -> Result<Found> {
        let queued = self.scan()?.into_iter().map(Found::Queued);
        let all: Vec<Found> = queued.chain(self.archived()?).collect();
        best_match(name, &all)
    }

    fn archived(&self) -> Result<Vec<Found>> {
        Ok(archive::list(&self.layout)?.into_iter().map(Found::Archived).collect())
    }
}

fn best_match(name: &str, all: &[Found]) -> Result<Found> {
    let rank = |found: &Found| Some((found.match_for(name)?, matches!(found, Found::Archived(_))));
    let Some(best) = all.iter().filter_map(rank).min() else { bail!(unknown_name(name, all)) };
    let (_, are_archived) = best;
    let mut matches: Vec<&Found> = all.iter().filter(|found| rank(found) == Some(best)).collect();
    let have_same_slug = matches.iter().all(|found| found.slug() == matches[0].slug());
    // Of several PRDs with the same slug, people mean the running one, or the one that was archived last.
    let is_running = |found: &&Found| matches!(found, Found::Queued(entry) if entry.state == State::Running);
    if have_same_slug && matches.iter().any(is_running) {
        matches.retain(is_running);
    } else if have_same_slug && are_archived {
        matches.drain(..matches.len() - 1);
    }
    if let [only] = matches[..] {
        return Ok(only.clone());
    }
    let label = |found: &&Found| if have_same_slug { found.file_name() } else { found.slug().to_owned() };
    let labels: Vec<String> = matches.iter().map(label).collect();
    let cause = format!("{name:?} matches {} PRDs: {}", labels.len(), one_line(&some_of(&labels, 10)));
    bail!(Problem::new(cause, "type more of the name"))
}

fn unknown_name(name: &str, all: &[Found]) -> Problem {
    let slugs: Vec<&str> = all.iter().map(Found::slug).collect();
    let hint = match closest(name, slugs.iter().map(|slug| objective(slug))) {
        Some(near) => format!("did you mean {near}?"),
        None if slugs.is_empty() => "the queue is empty".to_owned(),
        None => format!("the PRDs are {}", some_of(&slugs, 10)),
    };
    Problem::new(format!("no PRD is named {name:?}"), one_line(&hint))
}

/// The draft among `entries` that `name` means. It accepts what [`Queue::find`] or `dependsOn` accepts.
pub fn find_draft<'a>(entries: &'a [Entry], name: &str) -> Result<&'a Entry> {
    let name = name.rsplit('/').next().unwrap_or_default();
    let dependency_name = DependencyName::new(name);
    let rank = |entry: &Entry| {
        let as_dependency = dependency_name.matches(entry.slug()).then_some(Match::DependencyName);
        [Match::of(name, entry.slug(), &entry.file_name), as_dependency].into_iter().flatten().min()
    };
    let drafts: Vec<&Entry> = entries.iter().filter(|entry| entry.state == State::Draft).collect();
    let best = drafts.iter().filter_map(|draft| rank(draft)).min();
    // The whole name of another PRD is never taken for a part of a draft's name.
    if matches!(best, None | Some(Match::Substring))
        && let Some(other) = entries.iter().find(|entry| dependency_name.matches(entry.slug()))
    {
        bail!("`{name}` is not a draft: it is {}", other.state);
    }
    if drafts.is_empty() {
        bail!(Problem::new("there is no draft", "create one with `ralphd add --draft FILE`"));
    }
    if best.is_none() {
        bail!(Problem::new(format!("no draft is called `{name}`"), format!("the drafts are {}", file_names(&drafts))));
    }
    let matches: Vec<&Entry> = drafts.into_iter().filter(|draft| rank(draft) == best).collect();
    match matches[..] {
        [only] => Ok(only),
        _ => bail!(Problem::new(format!("`{name}` could be any of {}", file_names(&matches)), "give the file name")),
    }
}

fn file_names(entries: &[&Entry]) -> String {
    let names: Vec<_> = entries.iter().map(|entry| one_line(&entry.file_name)).collect();
    some_of(&names, 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(name: &str) -> Result<String, String> {
        let queued = [
            "prd-2026-01-02-030405-login.json",
            "prd-2026-01-02-030406-login-page~failed.json",
            "prd-Search.md",
            "prd-twin.json",
            "prd-twin~failed.json",
        ];
        let queued = queued.into_iter().filter_map(Entry::parse).map(Found::Queued);
        let archived = [("sea", "prd-sea~done"), ("sea", "prd-sea~done-2"), ("Search", "prd-Search~done")]
            .map(|(slug, folder)| Found::Archived(Archived { slug: slug.into(), folder: folder.into() }));
        let all: Vec<Found> = queued.chain(archived).collect();
        best_match(name, &all).map(|found| found.file_name()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_closest_match_wins() {
        for (name, file) in [
            ("LOGIN", "prd-2026-01-02-030405-login.json"),
            ("page", "prd-2026-01-02-030406-login-page~failed.json"),
            (".ralph/prd-Search~running.md", "prd-Search.md"),
            ("search", "prd-Search.md"),
            ("sea", "prd-sea~done-2"),
            ("prd-twin~failed.json", "prd-twin~failed.json"),
        ] {
            assert_eq!(find(name).as_deref(), Ok(file));
        }
    }

    #[test]
    fn an_ambiguous_name_lists_the_candidates() {
        for (name, hint) in [
            ("log", "2026-01-02-030405-login, 2026-01-02-030406-login-page"),
            ("twin", "prd-twin.json, prd-twin~failed.json"),
            ("lgoin", "did you mean login?"),
            ("", "the PRDs are 2026"),
        ] {
            assert!(find(name).is_err_and(|error| error.contains(hint)), "{:?}", find(name));
        }
    }
}
