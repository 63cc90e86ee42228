//! Decides whose text may reach an agent. On a public repository, anyone can open an issue or comment on one.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, Issue, Post, User, if_visible};

/// A crowd of commenters must not use up the rate limit.
const MAX_LOOKUPS: usize = 30;

/// Something that happened to an issue.
#[derive(Deserialize)]
pub struct IssueEvent {
    event: String,
    actor: Option<User>,
    label: Option<Label>,
    created_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// Trusts the repository's collaborators, and the logins in `github.trust`.
pub struct Trust<'a> {
    logins: &'a [String],
    /// Whether each person who was asked about may write to the repository.
    may_write: HashMap<String, bool>,
}

impl<'a> Trust<'a> {
    pub fn new(logins: &'a [String]) -> Self {
        Self { logins, may_write: HashMap::new() }
    }

    fn lists(&self, login: &str) -> bool {
        self.logins.iter().any(|name| name == "*" || name.trim_start_matches('@').eq_ignore_ascii_case(login))
    }

    /// Asks for the permission of an author who looks like an outsider. To the token of an app, a private member of
    /// the organisation does.
    pub async fn look_up(&mut self, api: &Api<'_>, post: &Post) -> Result<()> {
        let login = post.author();
        let is_person = post.user.is_some() && login.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if is_person
            && !self.trusts_author(post)
            && !self.may_write.contains_key(login)
            && self.may_write.len() < MAX_LOOKUPS
        {
            let answer: Option<Value> = if_visible(api.get(&format!("collaborators/{login}/permission")).await)?;
            let may_write =
                answer.is_some_and(|answer| answer["permission"] == "admin" || answer["permission"] == "write");
            self.may_write.insert(login.to_owned(), may_write);
        }
        Ok(())
    }

    pub fn trusts_author(&self, post: &Post) -> bool {
        ["OWNER", "MEMBER", "COLLABORATOR"].contains(&post.author_association.as_str())
            || self.lists(post.author())
            || self.may_write.get(post.author()) == Some(&true)
    }

    /// The time at which a maintainer approved an outsider's issue by adding `label`. A label from the
    /// author or a bot does not count: an issue template adds labels in the author's name, and a bot may
    /// add them because the author asks.
    pub fn approval_time(&self, issue: &Issue, events: &[IssueEvent], label: &str) -> Option<Timestamp> {
        let adds_label = |event: &&IssueEvent| {
            event.event == "labeled"
                && event.label.as_ref().is_some_and(|added| added.name.to_lowercase() == label.to_lowercase())
        };
        let last = events.iter().rfind(adds_label)?;
        let actor = last.actor.as_ref()?;
        let is_maintainer = actor.kind != "Bot" && !actor.login.eq_ignore_ascii_case(issue.post.author());
        if is_maintainer || self.lists(&actor.login) { last.created_at } else { None }
    }

    /// A comment is allowed if its author is trusted. The issue's author may be an outsider, whose comments
    /// are allowed if they were last changed before the issue was approved.
    pub fn allows_comment(&self, comment: &Post, issue: &Issue, approved: Option<Timestamp>) -> bool {
        let is_by_issue_author = comment.user.is_some() && comment.author() == issue.post.author();
        let precedes_approval = comment.updated_at.zip(approved).is_some_and(|(updated, approved)| updated < approved);
        self.trusts_author(comment) || (is_by_issue_author && precedes_approval)
    }
}
