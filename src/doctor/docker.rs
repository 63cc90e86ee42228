//! Checks the container engine, its memory and the image.

use super::{Findings, Subject, gigabytes};
use crate::sandbox::image::{self, ImagePlan};
use crate::sandbox::runner::Engine;

/// Returns whether the engine has the image, or `None` if an error ended the checks.
pub(super) async fn examine(subject: &Subject, findings: &mut Findings) -> Option<bool> {
    let Subject { config, layout, .. } = subject;
    let engine = findings.require("engine", Engine::find().await, "start Docker or Podman, or use --no-docker")?;
    findings.ok("engine", &engine.describe());

    if let Some(memory) = engine.memory() {
        let workers = config.workers;
        let per_worker = config.container.memory;
        let text = format!("{workers} × {per_worker} of the engine's {}", gigabytes(memory.into()));
        let fix = "lower workers or container.memory, or give the engine more memory";
        if u128::from(per_worker.0) * workers as u128 <= memory.into() {
            findings.ok("memory", &text);
        } else {
            findings.warning("memory", &format!("busy slots can run out of memory: {text}"), fix);
        }
    }

    let plan = image::plan(&engine, config, &layout.ralph()).await;
    let consequence = "so nothing was tested in a container";
    match findings.require("image", plan, "run `ralphd image build`")? {
        ImagePlan::Use(image) => {
            findings.ok("image", &image);
            return Some(true);
        }
        ImagePlan::Pull(image) => findings.problem(
            "image",
            &format!("{image} is not on the engine, {consequence}"),
            &format!("run `docker pull {image}` (the daemon also tries this), or fix container.image"),
        ),
        ImagePlan::Build(image) => findings.problem(
            "image",
            &format!("{image} is missing or out of date, {consequence}"),
            "run `ralphd image build`, or let the daemon build it when it starts",
        ),
    }
    Some(false)
}
