//! Builds and pulls images, and reports the engine's progress as lines of text.

use std::time::Duration;

use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use futures_util::StreamExt;

use super::ProgressCallback;
use crate::error::{Problem, Unavailable};
use crate::sandbox::runner::Engine;
use crate::text;

/// The engine answers only once it has the whole context, or has reached the registry.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

pub async fn build(
    engine: &Engine,
    options: BuildImageOptions,
    tar: Vec<u8>,
    progress: ProgressCallback<'_>,
) -> Result<(), Unavailable> {
    let tag = options.t.clone().unwrap_or_default();
    let platform = options.platform.clone();
    let client = engine.client().clone().with_timeout(FIRST_ANSWER_TIMEOUT);
    let mut events = client.build_image(options, None, Some(bollard::body_full(tar.into())));
    let mut lines = ProgressLines::new(progress);
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                lines.push(event.stream.as_deref().unwrap_or_default());
                lines.push_layer_status(event.id, event.status);
            }
            Err(error) => {
                lines.push("\n");
                let Unavailable(mut problem) = engine.request_error(&format!("build the image {tag}"), &error);
                if lines.step.contains(": FROM ") {
                    let hint = "pull the base image yourself, or name another with `ralphd image build --base IMAGE`";
                    problem.hint = Some(hint.to_owned());
                }
                return Err(Unavailable(problem));
            }
        }
    }
    lines.push("\n");
    require_image(engine, &tag).await?;
    require_platform(engine, &tag, &platform).await
}

/// An engine may build on a base that it has already, even if that is for another platform. `platform` may be empty.
async fn require_platform(engine: &Engine, image: &str, platform: &str) -> Result<(), Unavailable> {
    let Some(wanted) = platform.split('/').nth(1) else { return Ok(()) };
    match engine.image(image).await?.and_then(|image| image.architecture) {
        Some(found) if found != wanted => Err(Unavailable::with_hint(
            format!(
                "the engine built {image} for {found} and not for {wanted}, because it has the base image for {found}"
            ),
            format!("run `docker pull --platform {platform}` with the base image, and build again"),
        )),
        _ => Ok(()),
    }
}

pub async fn pull(engine: &Engine, image: &str, progress: ProgressCallback<'_>) -> Result<(), Unavailable> {
    // With no tag, the engine would pull every tag there is.
    let has_version = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let from_image = Some(if has_version { image.to_owned() } else { format!("{image}:latest") });
    let options = CreateImageOptions { from_image, ..CreateImageOptions::default() };
    let client = engine.client().clone().with_timeout(FIRST_ANSWER_TIMEOUT);
    let mut events = client.create_image(Some(options), None, None);
    let mut lines = ProgressLines::new(progress);
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| {
            let Unavailable(problem) = engine.request_error(&format!("pull the missing image {image}"), &error);
            let hint = format!(
                "check container.image, run `docker pull {image}` if it needs a login, \
                 or make it with `ralphd image build --tag {image}`"
            );
            Unavailable(Problem::new(problem.cause, hint))
        })?;
        lines.push_layer_status(event.id, event.status);
    }
    require_image(engine, image).await
}

/// Checks that the image exists. A stream of events that was cut off ends without an error.
async fn require_image(engine: &Engine, image: &str) -> Result<(), Unavailable> {
    if engine.has_image(image).await? {
        Ok(())
    } else {
        Err(Unavailable::with_hint(
            format!("the container engine stopped before it had the image {image}"),
            "try again",
        ))
    }
}

/// Turns the engine's events into lines of progress.
struct ProgressLines<'a> {
    progress: ProgressCallback<'a>,
    /// The start of a line whose end has not come yet.
    partial: String,
    /// The builder's last "Step 2/9 : FROM ..." line.
    step: String,
}

impl<'a> ProgressLines<'a> {
    fn new(progress: ProgressCallback<'a>) -> Self {
        Self { progress, partial: String::new(), step: String::new() }
    }

    fn push(&mut self, chunk: &str) {
        for piece in chunk.split_inclusive(['\n', '\r']) {
            self.partial.push_str(piece);
            if !piece.ends_with(['\n', '\r']) && self.partial.len() < 4096 {
                continue;
            }
            let line = text::one_line(&self.partial).trim().to_owned();
            self.partial.clear();
            if !line.is_empty() && !line.starts_with("--->") && !line.starts_with("Removing intermediate container") {
                (self.progress)(&line);
            }
            if line.to_lowercase().starts_with("step ") {
                self.step = line;
            }
        }
    }

    /// Reports a layer's status, unless it is one that the engine repeats many times.
    fn push_layer_status(&mut self, id: Option<String>, status: Option<String>) {
        const REPEATED: [&str; 4] = ["Downloading", "Extracting", "Waiting", "Verifying Checksum"];
        if let Some(status) = status.filter(|status| !REPEATED.contains(&status.as_str())) {
            let layer = id.map(|id| format!("{id}: ")).unwrap_or_default();
            (self.progress)(&text::one_line(&format!("{layer}{status}")));
        }
    }
}
