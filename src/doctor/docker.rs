//! The container engine, its memory and the image.

use super::{Findings, Subject, gigabytes};
use crate::sandbox::image::{self, Plan};
use crate::sandbox::runner::Engine;

/// Returns whether the image is there.
pub(super) async fn examine(subject: &Subject, found: &mut Findings) -> Option<bool> {
    let Subject { config, layout, .. } = subject;
    let engine = found.require("engine", Engine::find().await, "start Docker or Podman, or use --no-docker")?;
    found.ok("engine", &engine.describe());

    if let Some(memory) = engine.memory() {
        let (workers, each) = (config.workers, config.container.memory);
        let text = format!("{workers} × {each} of the engine's {}", gigabytes(memory.into()));
        let fix = "lower workers or container.memory, or give the engine more memory";
        match u128::from(each.0) * workers as u128 <= memory.into() {
            true => found.ok("memory", &text),
            false => found.warning("memory", &format!("busy slots can run out of memory: {text}"), fix),
        }
    }

    let plan = image::plan(&engine, config, &layout.ralph()).await;
    let unseen = "so nothing was tried in a container";
    match found.require("image", plan, "run `ralphd image build`")? {
        Plan::Use(image) => {
            found.ok("image", &image);
            return Some(true);
        }
        Plan::Pull(image) => found.problem(
            "image",
            &format!("{image} is not on the engine, {unseen}"),
            &format!("run `docker pull {image}`, which the daemon would try too, or correct container.image"),
        ),
        Plan::Build(image) => found.problem(
            "image",
            &format!("{image} is missing or out of date, {unseen}"),
            "run `ralphd image build`, which the daemon would otherwise do as it starts",
        ),
    }
    Some(false)
}
