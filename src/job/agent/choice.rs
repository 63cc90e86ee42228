//! Which agent and model work on a stage of a PRD.

use crate::agent::{self, AgentPreference, Choice, Host};
use crate::config::{AgentRole, Config, Stage};
use crate::prd::{Prd, Story};
use crate::state::Attempt;
use crate::workflow::JobKind;

/// The agent for the next run, if no provider is paused.
pub fn choose(
    config: &Config,
    host: &Host,
    stage: Stage,
    prd: &Prd,
    story: Option<&Story>,
    attempt: &Attempt,
) -> Choice {
    let red_runs = attempt.red_runs(stage, story.map(|story| story.id.as_str()));
    let is_due = config.agent.escalate.as_ref().is_some_and(|escalate| red_runs >= escalate.after);
    let stronger = || Choice::all(config, host).into_iter().find(|choice| choice.role == AgentRole::Escalation);
    is_due.then(stronger).flatten().unwrap_or_else(|| first_choice(config, host, stage, prd, story))
}

/// `provider`, followed by the providers that can stand in for it.
pub fn with_fallbacks(config: &Config, host: &Host, provider: String) -> Vec<String> {
    [provider].into_iter().chain(Choice::fallbacks(config, host).map(|choice| choice.provider)).collect()
}

fn first_choice(config: &Config, host: &Host, stage: Stage, prd: &Prd, story: Option<&Story>) -> Choice {
    let of_prd = AgentPreference { agent: prd.agent, model: prd.model.as_deref() };
    let of_story = story.map(|story| AgentPreference { agent: story.agent, model: story.model.as_deref() });
    let of_story = of_story.unwrap_or_default();
    let is_judge = matches!(stage, Stage::Review | Stage::Audit);
    let judge_model = config.agent.models.get(&stage).filter(|_| is_judge).map(String::as_str);

    // The own settings of a reviewer or an auditor come first. Without them, it is the agent that wrote the work.
    let (weaker, stronger) = if is_judge {
        let author = AgentPreference { agent: of_story.agent.or(of_prd.agent), model: of_story.model.or(of_prd.model) };
        let agent = config.r#loop.review_agent.filter(|_| stage == Stage::Review);
        (author, AgentPreference { agent, model: judge_model })
    } else {
        (of_prd, of_story)
    };

    // The daemon's `--model` does not replace the one that a workflow's command gave, or a judge's.
    let workflow_has_model = prd.model.is_some() && JobKind::of(prd).workflow().is_some();
    if workflow_has_model || judge_model.is_some() {
        let unforced = Config { forced_model: None, ..Config::clone(config) };
        return agent::choose(&unforced, host, stage, weaker, stronger);
    }
    agent::choose(config, host, stage, weaker, stronger)
}
