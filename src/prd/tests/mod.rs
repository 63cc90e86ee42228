mod general;
mod markdown;
mod properties;
mod structured;
mod tables;
mod tools;
mod v1;

use super::Prd;

#[track_caller]
fn read(extension: &str, text: &str) -> Prd {
    Prd::parse(&format!("p.{extension}"), text.as_bytes()).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}

#[track_caller]
fn assert_refused(extension: &str, text: &str, words: &str) {
    let Err(error) = Prd::parse(&format!("p.{extension}"), text.as_bytes()) else { panic!("accepted:\n{text:.300}") };
    assert!(error.to_string().contains(words) && !error.is_io(), "`{words}` is missing from: {error}");
}

fn open_ids(prd: &Prd) -> Vec<String> {
    prd.order().iter().map(|story| story.id.clone()).collect()
}

/// `sample` spells each mark as `«open|done»`. `titles` lists its stories, with `+` before those that are done.
/// Returns the PRD as it is read before the marks.
#[track_caller]
fn assert_shape(extension: &str, sample: &str, titles: &str) -> Prd {
    let marks = regex::Regex::new("«([^|]*)\\|([^»]*)»").unwrap();
    let has_line_breaks = marks.replace_all(sample, "$1").contains('\n');
    let newlines: &[&str] = if has_line_breaks { &["\n", "\r\n"] } else { &["\n"] };
    for newline in newlines {
        let with_marks = |group| marks.replace_all(sample, group).replace('\n', newline);
        let prd = read(extension, &with_marks("$1"));
        let found = prd.stories.iter().map(|story| format!("{}{}", if story.passes { "+" } else { "" }, story.title));
        assert_eq!(found.collect::<Vec<_>>().join(", "), titles, "in:\n{sample}");
        let marked = prd.with_marks(&open_ids(&prd)).unwrap_or_else(|error| panic!("{error} in:\n{sample}"));
        assert_eq!(String::from_utf8(marked).unwrap(), with_marks("$2"));
        assert_eq!(Prd::parse(&format!("p.{extension}"), with_marks("$2").as_bytes()).unwrap().reader, prd.reader);
    }
    read(extension, &marks.replace_all(sample, "$1"))
}
