//! Classifies the errors of model providers.
//!
//! Pass only a CLI's own messages here. Text from the model or from a tool may merely mention such an error.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::Outcome;
use crate::text;

pub const RATE_LIMITED: Outcome = Outcome::RateLimited { until: None };

/// Whole messages of the CLIs, matched from the start of a line.
const MESSAGES: &[(Outcome, &str)] = &[
    (
        RATE_LIMITED,
        "you['’]?(ve| have) (hit|reached|exceeded) your [^.]{0,30}limit|you['’]re out of (extra )?usage\
         |(claude( ai| code)? )?(usage|session|weekly|opus weekly|sonnet weekly|[0-9]+-hour) limit (reached|exceeded)\
         |(rate )?limit (reached|exceeded) *($|[·∙.,|(-])|api error: (429|rate limit|request rejected [(]429)",
    ),
    (
        Outcome::Auth,
        "invalid api key *($|[·∙.-])|not logged in *($|[·∙.-])|please run /login|failed to authenticate *($|[:.])\
         |api error: 401|oauth (token|session) (has )?(expired|revoked|been revoked)|no api key found\
         |your (access token could not be refreshed|refresh token (was|has) already)\
         |(failed to refresh token|token refresh failed)|refresh token (was|has) already",
    ),
    (
        Outcome::Billing,
        "(your )?credit balance is too low|quota exceeded[.] check your plan|you['’]?(ve| have)? hit your spend cap\
         |to use codex with your chatgpt plan",
    ),
    (Outcome::Overloaded, "api error: (repeated )?5[0-9][0-9]"),
    (Outcome::Network, "api error: (connection|unable to connect|request timed out)"),
    (Outcome::ContextOverflow, "prompt is too long *($|[·∙:.])"),
];

/// Phrases that may appear anywhere in an error. They are tried before its HTTP status, which several causes share.
const PRECISE: &[(Outcome, &str)] = &[
    (
        Outcome::ContextOverflow,
        "prompt is too long|input is too long|context_length_exceeded|context window|maximum context length\
         |ContextOverflow|input_too_large|request_too_large",
    ),
    (RATE_LIMITED, "usage.limit"),
    (
        Outcome::Billing,
        "credit balance|insufficient.(quota|credits?|balance|funds)|quota exceeded[.] check|out of credits\
         |exceeded your current quota|payment required|billing_error|hit your spend cap\
         |to use codex with your chatgpt plan",
    ),
    (
        Outcome::Certificate,
        "self.signed certificate|unable to (get local issuer|verify the first) certificate|invalid peer certificate\
         |certificate.verif(y|ication).failed",
    ),
    (
        Outcome::BadModel,
        "model.?not.?found|(unknown|invalid|unsupported) model|issue with the selected model|not_found_error.*model\
         |model.{0,80} (does not exist|is not supported)",
    ),
];

/// Phrases for an error whose HTTP status does not show the cause.
const GENERAL: &[(Outcome, &str)] = &[
    (RATE_LIMITED, "rate.?limit|too many requests|resource.exhausted"),
    (
        Outcome::Auth,
        "unauthorized|authentication.(error|failed)|ProviderAuthError|(invalid|incorrect|missing|no) (x-)?api.key\
         |api key is missing|missing environment variable|not logged in|refresh.token|(token|session) (has |is )?expired",
    ),
    (Outcome::Overloaded, "overloaded|at capacity|high demand|internal server error|service unavailable|bad gateway"),
    (
        Outcome::Network,
        "connection (failed|refused|reset|error|closed)|ECONN(REFUSED|RESET)|ENOTFOUND|ETIMEDOUT|EAI_AGAIN\
         |fetch failed|request timed out|error sending request|stream disconnected|(unable to|cannot) connect\
         |socket hang up|waiting for network",
    ),
];

/// Rows of an outcome and the pattern that means it. The first row that matches wins.
struct OutcomeMatcher {
    rows: &'static [(Outcome, &'static str)],
    patterns: RegexSet,
}

impl OutcomeMatcher {
    fn new(prefix: &str, rows: &'static [(Outcome, &'static str)]) -> Self {
        let patterns = rows.iter().map(|(_, pattern)| format!("(?i){prefix}({pattern})"));
        Self { rows, patterns: RegexSet::new(patterns).expect("the patterns are fixed") }
    }

    fn find(&self, message: &str) -> Option<Outcome> {
        let row = self.patterns.matches(&text::shorten(message, 4000)).iter().next()?;
        let (outcome, _) = &self.rows[row];
        Some(outcome.clone())
    }
}

/// The cause in a line that is one of the CLIs' well-known messages. A line that only mentions one has none.
pub fn known_message(line: &str) -> Option<Outcome> {
    static MATCHER: LazyLock<OutcomeMatcher> = LazyLock::new(|| OutcomeMatcher::new("^[ ⎿■✗⚠]*(error: *)?", MESSAGES));
    MATCHER.find(line)
}

/// The cause in a line of stderr, if that line reports an error at all.
pub fn in_log_line(line: &str) -> Option<Outcome> {
    static REPORTS_ERROR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?i:[a-z ]{0,30}(error|fatal))[:\] ]|(^|[ =\[])ERROR[ :\]]").expect("fixed"));
    if REPORTS_ERROR.is_match(line) { classify(None, line) } else { None }
}

/// The cause of an error that a CLI reported. `status` is the HTTP status, if the CLI gave it in a field of its own.
pub fn classify(status: Option<f64>, error: &str) -> Option<Outcome> {
    static MATCHERS: LazyLock<[OutcomeMatcher; 2]> =
        LazyLock::new(|| [PRECISE, GENERAL].map(|rows| OutcomeMatcher::new("", rows)));
    let [precise, general] = &*MATCHERS;
    let by_status = || classify_status(status.map(|status| status as u16).or_else(|| status_in(error))?);
    precise.find(error).or_else(by_status).or_else(|| known_message(error)).or_else(|| general.find(error))
}

fn classify_status(status: u16) -> Option<Outcome> {
    match status {
        401 | 403 => Some(Outcome::Auth),
        402 => Some(Outcome::Billing),
        408 => Some(Outcome::Network),
        413 => Some(Outcome::ContextOverflow),
        429 => Some(RATE_LIMITED),
        500..=599 => Some(Outcome::Overloaded),
        _ => None,
    }
}

fn status_in(error: &str) -> Option<u16> {
    static STATUS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?i)(?:^|status:? |error: |http )([45][0-9][0-9])(?:$|[ :.,)])").expect("fixed"));
    STATUS.captures(error)?[1].parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_counts_and_a_mention_of_one_does_not() {
        for (line, outcome) in [
            ("You've hit your limit · resets 5pm (Europe/Vilnius)", Some(RATE_LIMITED)),
            ("Claude AI usage limit reached|1798207200", Some(RATE_LIMITED)),
            ("5-hour limit reached ∙ resets 3am", Some(RATE_LIMITED)),
            ("ERROR: You’ve hit your usage limit. Try again later.", Some(RATE_LIMITED)),
            ("Failed to authenticate: OAuth session expired", Some(Outcome::Auth)),
            ("Invalid API key · Please run /login", Some(Outcome::Auth)),
            (
                "Your access token could not be refreshed because your refresh token was already used.",
                Some(Outcome::Auth),
            ),
            ("Credit balance is too low", Some(Outcome::Billing)),
            ("Added the banner \"You've hit your limit\".", None),
            ("Rate limit exceeded errors are now retried.", None),
            ("Invalid API key errors now return 401.", None),
            ("Not logged in users see the form.", None),
        ] {
            assert_eq!(known_message(line), outcome, "{line}");
        }
    }

    #[test]
    fn errors_of_the_account_and_of_the_certificate_are_known() {
        for (error, outcome) in [
            ("You hit your spend cap set in your workspace. Increase your spend cap to continue.", Outcome::Billing),
            (
                "To use Codex with your ChatGPT plan, upgrade to Plus: https://chatgpt.com/explore/plus.",
                Outcome::Billing,
            ),
            ("API Error: Unable to connect to API: Self-signed certificate detected", Outcome::Certificate),
            ("error sending request: invalid peer certificate: UnknownIssuer", Outcome::Certificate),
        ] {
            assert_eq!(classify(None, error), Some(outcome), "{error}");
        }
    }

    #[test]
    fn words_decide_where_a_status_is_shared() {
        assert_eq!(classify(Some(429.0), "insufficient_quota"), Some(Outcome::Billing));
        assert_eq!(classify(Some(429.0), "slow down"), Some(RATE_LIMITED));
        assert_eq!(classify(Some(400.0), "API Error: 400 tool_use ids must be unique"), None);
        assert_eq!(in_log_line("Error: 503 upstream"), Some(Outcome::Overloaded));
        assert_eq!(in_log_line("Story: show an error when the rate limit is hit"), None);
    }
}
