//! `ralphd init --assist`: shows what the agent would change, and saves it if the user agrees.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use similar::TextDiff;

use super::confirm;
use crate::cli::signals::Signals;
use crate::cli::{Exit, Project, print_err, print_out, progress};
use crate::config::{self, CheckLevel, Overrides};
use crate::init::assist::{Assistant, Draft};
use crate::job::trial::Trial;
use crate::state::Verified;
use crate::{files, text};

pub async fn run(project: &Project, keeps_without_asking: bool) -> Result<Exit> {
    let Project { repo, layout, .. } = project;
    let config = project.config(&Overrides::default())?;
    let original = read_draft(project)?;
    let signals = Signals::install()?;
    let trial = Trial {
        repo,
        config: &config,
        events: progress::events(),
        show_output: Some(progress::show_output),
        cancel: &signals.shutdown,
    };
    let mut assistant = Assistant { trial, layout, working_image: None };
    let result = assistant.repair(&original).await;
    assistant.remove_image().await;
    if let Some(exit) = signals.exit() {
        return Ok(exit);
    }
    let draft = match result? {
        Ok(draft) => draft,
        Err(problem) => {
            print_err(&format!(
                "The agent found no fix, and your files are unchanged. In its last attempt, {}.",
                problem.cause
            ));
            return Ok(Exit::Failure);
        }
    };
    if draft == original {
        Verified::save(&project.store, &config)?;
        print_out("Setup and the checks pass, so there is nothing to change.");
        return Ok(Exit::Success);
    }

    let patch = diff(".ralph/config.toml", Some(&original.config), Some(&draft.config))
        + &diff(".ralph/Dockerfile", original.dockerfile.as_ref(), draft.dockerfile.as_ref());
    print_out(&format!("Setup and the checks pass with this change:\n\n{}", text::plain(&patch)));
    let removed = config.checks.without(&config::checks_in(draft.config.as_bytes())).commands(CheckLevel::Gate, None);
    for command in removed {
        print_err(&format!(
            "warning: the check `{}` was removed; make sure that the new checks test as much",
            text::one_line(&command)
        ));
    }
    let is_kept = keeps_without_asking || confirm("Keep it?");
    if !is_kept {
        let file = project.store.file("assist.patch");
        files::write_durably(&file, patch.as_bytes())?;
        print_out(&format!(
            "Your files are unchanged. To apply the change later, run: git apply {}",
            layout.show(&file)
        ));
        return Ok(Exit::Failure);
    }
    ensure!(
        read_draft(project)? == original,
        "the files were edited while the agent worked, so its change was not applied"
    );
    if let Some(dockerfile) = &draft.dockerfile {
        files::write_durably(&layout.dockerfile(), dockerfile.as_bytes())?;
    }
    files::write_durably(&layout.config_file(), draft.config.as_bytes())?;
    Verified::save(&project.store, &project.config(&Overrides::default())?)?;
    print_out("The change is saved.");
    Ok(Exit::Success)
}

fn read_draft(project: &Project) -> Result<Draft> {
    let read = |path: &Path| {
        Ok::<_, anyhow::Error>(files::if_exists(fs::read(path))?.map(|bytes| text::decode(&bytes).text.into_owned()))
    };
    Ok(Draft {
        config: read(&project.layout.config_file())?.unwrap_or_default(),
        dockerfile: read(&project.layout.dockerfile())?,
    })
}

fn diff(name: &str, before: Option<&String>, after: Option<&String>) -> String {
    let old_name = before.map_or_else(|| "/dev/null".to_owned(), |_| format!("a/{name}"));
    let changes = TextDiff::from_lines(before.map_or("", String::as_str), after.map_or("", String::as_str));
    changes.unified_diff().header(&old_name, &format!("b/{name}")).to_string()
}
