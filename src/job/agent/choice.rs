//! Which agent and model work on a stage of a PRD.

use crate::agent::{self, AgentPreference, Choice, Host};
use crate::config::{Config, Stage};
use crate::prd::{Prd, Story};
use crate::workflow::JobKind;

pub fn choose(config: &Config, host: &Host, stage: Stage, prd: &Prd, story: Option<&Story>) -> Choice {
    let of_prd = AgentPreference { agent: prd.agent, model: prd.model.as_deref() };
    let of_story = story.map(|story| AgentPreference { agent: story.agent, model: story.model.as_deref() });
    let of_story = of_story.unwrap_or_default();
    let review_model = config.agent.models.get(&Stage::Review).map(String::as_str);

    // A reviewer's own settings come first. Without them, a story is reviewed by the agent that wrote it.
    let (weaker, stronger) = if stage == Stage::Review {
        let author = AgentPreference { agent: of_story.agent.or(of_prd.agent), model: of_story.model.or(of_prd.model) };
        (author, AgentPreference { agent: config.r#loop.review_agent, model: review_model })
    } else {
        (of_prd, of_story)
    };

    // The daemon's `--model` does not replace the one that a workflow's command gave, or the reviewer's.
    let workflow_has_model = prd.model.is_some() && JobKind::of(prd).workflow().is_some();
    let reviewer_has_model = stage == Stage::Review && review_model.is_some();
    if workflow_has_model || reviewer_has_model {
        let unforced = Config { forced_model: None, ..Config::clone(config) };
        return agent::choose(&unforced, host, stage, weaker, stronger);
    }
    agent::choose(config, host, stage, weaker, stronger)
}
