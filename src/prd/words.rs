//! The words that task files use for done, open and urgent.

/// A key or a word without its letter case, width and separators, so that `depends_on` equals `dependsOn`.
pub(super) fn fold(word: &str) -> String {
    let to_half_width = |c| if ('！'..='～').contains(&c) { char::from((c as u32 - 0xFEE0) as u8) } else { c };
    word.chars().map(to_half_width).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether `folded` is one of the space-separated `words`.
pub(super) fn is_one_of(folded: &str, words: &str) -> bool {
    words.split(' ').any(|word| word == folded)
}

const DONE: &str = "done completed complete passed passes passing pass finished closed resolved implemented \
    merged shipped verified fixed delivered accepted success succeeded true yes y on x 1";
const OPEN: &str = "open pending todo new ready backlog planned queued draft notstarted unstarted notdone incomplete \
    notcomplete notcompleted notimplemented inprogress active doing started wip working running ongoing current next \
    partial partiallycomplete partiallydone review inreview needsreview readyforreview testing blocked waiting onhold \
    paused deferred failed failing fail error reopened proposed approved specready assigned notyetstarted readyfordev \
    readyfordevelopment false no n off 0";
const DROPPED: &str = "skipped skip cancelled canceled dropped wontdo wontfix abandoned obsolete superseded descoped \
    outofscope notplanned duplicate removed";
pub(super) const TICKS: [char; 4] = ['✅', '✓', '✔', '☑'];

/// Labels that may only tell what users wish for, in a plan whose work is its boxes.
pub(super) const STORY_LABELS: &str = "us userstory story";

/// Whether `folded` is the word of a label like `Task 3` or `US-1`.
pub(super) fn is_task_label(folded: &str) -> bool {
    folded == "task" || is_one_of(folded, STORY_LABELS)
}

/// Whether a status means done. `None` for one that could mean either, such as `archived`.
pub(super) fn is_done(status: &str) -> Option<bool> {
    match fold(status).as_str() {
        "" => Some(status.contains(TICKS)),
        // Folding removes the sign of `-1`.
        "1" if status.trim() != "1" => None,
        word if is_one_of(word, DONE) => Some(true),
        word if is_one_of(word, OPEN) => Some(false),
        _ => None,
    }
}

/// Whether a status says that the story is not to be worked on.
pub(super) fn is_dropped(status: &str) -> bool {
    is_one_of(&fold(status), DROPPED)
}

/// The done word that replaces the word `open`, in the same letter case. It is `default` if `open` has no opposite.
pub(super) fn done_word(open: &str, default: &str) -> String {
    let word = match fold(open).as_str() {
        "false" => "true",
        "no" => "yes",
        "n" => "y",
        "off" => "on",
        "0" => "1",
        "failing" => "passing",
        _ => default,
    };
    let mut letters = open.chars().filter(|c| c.is_alphabetic());
    let starts_upper = letters.next().is_some_and(char::is_uppercase);
    let rest_is_upper = letters.all(char::is_uppercase);
    if !starts_upper {
        word.to_owned()
    } else if rest_is_upper {
        word.to_uppercase()
    } else {
        word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
    }
}

/// Reads `2`, `1.5`, `P0`, `high` or `Must have` as a number. The most urgent priority has the lowest number.
pub(super) fn priority(written: &str) -> Option<f64> {
    const RANKS: [&str; 5] = [
        "critical highest urgent blocker veryhigh",
        "high must musthave major important",
        "medium med normal moderate should shouldhave",
        "low could couldhave minor nicetohave",
        "lowest verylow trivial optional",
    ];
    let first = written.split_whitespace().find(|word| word.contains(char::is_alphanumeric))?;
    let number = first.trim_matches(['*', '`', ':']).trim_start_matches(['p', 'P', '#']).parse::<f64>().ok();
    let rank = |word: &str| RANKS.iter().position(|rank| is_one_of(&fold(word), rank)).map(|rank| rank as f64);
    // Adding zero turns -0 into 0, so that both sort as equal.
    number.filter(|n| n.is_finite()).map(|n| n + 0.0).or_else(|| rank(written)).or_else(|| rank(first))
}

/// Whether `written` is a way to say "none", as in an empty list of prerequisites.
pub(super) fn is_nothing(written: &str) -> bool {
    matches!(fold(written).as_str(), "" | "none" | "na" | "null" | "nothing")
}
