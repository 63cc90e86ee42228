//! Lends the agent of the default image to an image that has none, such as a project's devcontainer.
//!
//! The engine fills a new volume from the image that first mounts it. So the default image's `/opt/agents` becomes a
//! volume, and each container of the other image mounts that read-only.

use bollard::query_parameters::RemoveVolumeOptions;

use super::Docker;
use super::image::{self, ProgressCallback};
use super::trial::ImageFacts;
use crate::config::{Config, ContainerConfig, DEFAULT_IMAGE, Program, Tool};
use crate::error::Unavailable;
use crate::sandbox::runner::Runner;
use crate::text;

const AGENTS_FOLDER: &str = "/opt/agents";

/// Checks that the agent `$1` works, and prints the folder of each agent that needs no Node.
const FIND_AGENTS: &str = r#"HOME=/tmp "$1" --version >/dev/null 2>&1 || exit
for name in claude codex; do path=$(command -v "$name") && dirname "$(readlink -f "$path")"; done; true"#;

impl Docker {
    /// Does nothing if the image has the configured agents, or if they cannot be lent.
    pub(in crate::sandbox) async fn lend_agent(
        &mut self,
        config: &Config,
        facts: &ImageFacts,
        progress: ProgressCallback<'_>,
    ) -> Result<(), Unavailable> {
        let can_be_lent =
            |program: &Program| matches!(program.tool, Tool::Claude | Tool::Codex) && program.command.is_empty();
        let mut programs = config.agent.all().into_iter().map(|agent| agent.program).filter(can_be_lent);
        let missing = programs.find(|program| !facts.has_program(program.name()));
        let Some(Program { tool, .. }) = missing.filter(|_| self.image_name != DEFAULT_IMAGE) else { return Ok(()) };
        progress(&format!("The image {} has no {tool}, so ralphd uses the one from {DEFAULT_IMAGE}", self.image_name));
        image::ensure_default(&self.engine, config, progress).await?;
        let settings = ContainerConfig { image: DEFAULT_IMAGE.into(), ..config.container.clone() };
        let mut lender = Self::new(self.engine.clone(), &self.repo_root, &settings).await?;
        // The volume is named after this very image, so no other one that gets the tag may fill it.
        lender.image().has_name = false;
        let volume = format!("ralph-agents-{}", &text::digest([lender.identity()])[..12]);
        lender.template.add_volume(&volume, AGENTS_FOLDER, false);
        let (exit, folders) = lender.run_trial(&["sh", "-c", FIND_AGENTS, "sh", tool.name()]).await?;
        if exit.code != 0 {
            // The volume may be half filled. The engine refuses this while another daemon uses it.
            let _ = self.engine.client().remove_volume(&volume, None::<RemoveVolumeOptions>).await;
            return Err(Unavailable::with_hint(
                format!("{DEFAULT_IMAGE} has no working {tool} either"),
                format!("add it with `ralphd image build --agent {tool}`"),
            ));
        }
        self.template.add_volume(&volume, AGENTS_FOLDER, true);
        let path: Vec<&str> = [facts.path.as_str()].into_iter().chain(folders.lines()).collect();
        self.template.env.push(format!("PATH={}", path.join(":")));
        Ok(())
    }
}
