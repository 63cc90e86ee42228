//! The error that carries a hint, and the test for errors that waiting can fix.

use std::fmt;
use std::io::{self, ErrorKind};

use nix::errno::Errno;

/// What went wrong, and what the user can do about it. As one line it reads "cause; hint".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    /// One line.
    pub cause: String,
    pub hint: Option<String>,
    /// A program's output that shows the cause. The one-line form leaves it out.
    pub output: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: Some(hint.into()), output: String::new() }
    }

    pub fn without_hint(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: None, output: String::new() }
    }

    #[must_use]
    pub fn with_output(self, output: impl Into<String>) -> Self {
        Self { output: output.into(), ..self }
    }

    /// Puts `context` in front of the cause, as `anyhow` does.
    #[must_use]
    pub fn with_context(self, context: impl fmt::Display) -> Self {
        Self { cause: format!("{context}: {}", self.cause), ..self }
    }

    /// The whole chain of `error` as one problem, with the hint of the problem in that chain.
    /// Its one-line form is the same as `{error:#}`.
    pub fn from_error(error: &anyhow::Error) -> Self {
        let inner = error.downcast_ref::<Self>().or_else(|| Some(&error.downcast_ref::<Unavailable>()?.0));
        let mut links: Vec<String> = error.chain().map(ToString::to_string).collect();
        // A problem that was added as context cannot be downcast link by link, so its text finds it.
        if let Some(Self { cause, hint: Some(hint), output }) = inner
            && let Some(position) = links.iter().position(|link| *link == format!("{cause}; {hint}"))
        {
            let mut rest = links.split_off(position);
            links.push(cause.clone());
            rest[0].clone_from(hint);
            return Self::new(links.join(": "), rest.join(": ")).with_output(output);
        }
        Self::without_hint(links.join(": "))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}; {hint}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Problem {}

/// A problem of the machine, the container engine or the network. It is never a PRD's fault, so a
/// job that meets one waits and repeats its step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub Problem);

impl Unavailable {
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Problem::without_hint(cause))
    }

    pub fn with_hint(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Problem::new(cause, hint))
    }
}

/// The system errors that mean that the machine is short of writable disk space, memory, open files or processes.
const SHORTAGES: [Errno; 7] =
    [Errno::ENOSPC, Errno::EDQUOT, Errno::EROFS, Errno::EMFILE, Errno::ENFILE, Errno::ENOMEM, Errno::EAGAIN];

/// Whether the machine is at fault and not the PRD, so that waiting may help. Only types decide this.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<Unavailable>()
            || cause.downcast_ref::<io::Error>().is_some_and(is_shortage)
            || cause.downcast_ref::<Errno>().is_some_and(|errno| SHORTAGES.contains(errno))
    })
}

/// Whether `error` means that the machine is short of a resource.
pub fn is_shortage(error: &io::Error) -> bool {
    if let Some(code) = error.raw_os_error() {
        return SHORTAGES.contains(&Errno::from_raw(code));
    }
    // A library that adds a path to an error, as tempfile does, keeps the number only in its text.
    let text = error.to_string();
    SHORTAGES.iter().any(|errno| text.starts_with(&io::Error::from(*errno).to_string()))
        || matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::OutOfMemory)
}

/// The error for a local tool, such as git, that reports system errors only as text. It is
/// [`Unavailable`] if `message` names a shortage. Call this where the tool's output is read.
pub fn from_tool_message(message: String) -> anyhow::Error {
    const SHORTAGE_TEXTS: [&str; 7] = [
        "No space left on device",
        "Out of diskspace",
        "Read-only file system",
        "quota exceeded",
        "Too many open files",
        "Cannot allocate memory",
        "Resource temporarily unavailable",
    ];
    if SHORTAGE_TEXTS.iter().any(|text| message.contains(text)) {
        Unavailable::new(message).into()
    } else {
        anyhow::Error::msg(message)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_hint_is_found_anywhere_in_a_chain_and_the_text_stays_the_same() {
        let problem = || Problem::new("no image; really", "build it");
        let cases = [
            (anyhow!(problem()).context("cannot start"), "cannot start: no image; really", "build it"),
            (anyhow!(Unavailable(problem())), "no image; really", "build it"),
            (anyhow!("404").context(problem()), "no image; really", "build it: 404"),
        ];
        for (error, cause, hint) in cases {
            let found = Problem::from_error(&error);
            assert_eq!(found, Problem::new(cause, hint));
            assert_eq!(found.to_string(), format!("{error:#}"));
        }
    }

    #[test]
    fn a_semicolon_alone_makes_no_hint() {
        assert_eq!(Problem::from_error(&anyhow!("`a; b` failed")), Problem::without_hint("`a; b` failed"));
    }

    #[test]
    fn types_decide_what_is_transient_and_words_do_not() {
        let system = |errno: Errno| anyhow!(io::Error::from(errno)).context("cannot write");
        assert!(is_transient(&system(Errno::ENOSPC)));
        assert!(is_transient(&system(Errno::EMFILE)));
        assert!(!is_transient(&system(Errno::EACCES)));
        assert!(is_transient(&from_tool_message("git add failed: No space left on device".into())));
        assert!(!is_transient(&from_tool_message("git add failed: bad object".into())));
        assert!(!is_transient(&anyhow!("gh failed: quota exceeded")));
    }

    #[test]
    fn a_shortage_is_still_one_after_a_library_has_added_a_path() {
        let with_path = |errno: Errno| {
            let error = io::Error::from(errno);
            io::Error::new(error.kind(), format!("{error} at path \"/a\""))
        };
        assert!(SHORTAGES.iter().all(|errno| is_shortage(&with_path(*errno))));
        assert!(!is_shortage(&with_path(Errno::EACCES)));
    }
}
