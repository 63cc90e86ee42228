//! The ids that stories have in their titles, and the words by which one story names another.

use std::collections::HashMap;

use super::label;
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::parsed::{ParsedPrd, ParsedStory, StoryNames};
use crate::prd::words;

/// Several boxes may cite the same ticket, which is then part of their titles and not an id. Two headings with the
/// same id are still an error.
pub fn move_repeated_ids_to_titles(stories: &mut [ParsedStory], text: &str) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for parsed in stories.iter() {
        *uses.entry(parsed.story.id.clone()).or_default() += 1;
    }
    for ParsedStory { story, offset, .. } in stories {
        let is_heading = text[*offset..].starts_with('#');
        if !story.id.is_empty() && uses[&story.id] > 1 && !is_heading {
            story.title = format!("{} {}", story.id, story.title);
            story.id.clear();
        }
    }
}

/// Turns the free text of each `Depends on:` into ids. A part that names no story is only advice for the agent.
pub fn resolve(prd: &mut ParsedPrd) {
    let names = story_names(&prd.stories);
    for ParsedStory { story, offset, .. } in &mut prd.stories {
        let mut lists = std::mem::take(&mut story.depends_on);
        // What follows "None" is a remark, as in "None (parallel with 18, 19)".
        lists.retain(|list| !list.to_lowercase().starts_with("none ("));
        let written = lists.join(",").replace(" and ", ",");
        for mention in written.split([',', ';', '&']).map(str::trim).filter(|mention| !words::is_nothing(mention)) {
            let cited = label::of(mention).id_or_number();
            let id = names.id_of(&name_key(mention)).or_else(|| names.id_of(&name_key(cited?)));
            match id {
                Some(id) if id != story.id => story.depends_on.push(id.to_owned()),
                None if cited.is_some() => {
                    let cause = format!("the prerequisite {} names no single story, and is ignored", quoted(mention));
                    prd.warnings.push(Diagnostic::at(*offset, cause, "use the id or number of a story in this file"));
                }
                _ => {}
            }
        }
    }
}

/// A story is known by its id, its title and its number. If no story has a number, its position counts as one.
fn story_names(stories: &[ParsedStory]) -> StoryNames {
    let has_numbers = stories.iter().any(|parsed| parsed.alias.is_some() || parsed.story.id.starts_with('#'));
    let mut names = StoryNames::default();
    for (index, ParsedStory { story, alias, .. }) in stories.iter().enumerate() {
        let number = if has_numbers { alias.clone() } else { Some((index + 1).to_string()) };
        for name in [&story.id, &story.title].into_iter().chain(&number) {
            names.insert(name_key(name), &story.id);
        }
    }
    names
}

fn name_key(name: &str) -> String {
    name.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase()
}
