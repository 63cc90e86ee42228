//! Builds and pulls, with the engine's progress as lines of text.

use std::time::Duration;

use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use futures_util::StreamExt;

use super::Progress;
use crate::error::Unavailable;
use crate::sandbox::runner::Engine;
use crate::text;

/// The engine answers only once it has the whole context, or has reached the registry.
const FIRST_ANSWER: Duration = Duration::from_secs(600);

pub async fn build(
    engine: &Engine,
    options: BuildImageOptions,
    tar: Vec<u8>,
    progress: Progress<'_>,
) -> Result<(), Unavailable> {
    let tag = options.t.clone().unwrap_or_default();
    let client = engine.client().clone().with_timeout(FIRST_ANSWER);
    let mut events = client.build_image(options, None, Some(bollard::body_full(tar.into())));
    let mut lines = Lines { progress, partial: String::new(), step: String::new() };
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                lines.push(event.stream.as_deref().unwrap_or_default());
                lines.layer(event.id, event.status);
            }
            Err(error) => {
                lines.push("\n");
                let Unavailable(trouble) = engine.trouble(&format!("build the image {tag}"), &error);
                let advice = if lines.step.contains(": FROM ") {
                    "; pull the base image yourself, or name another with `ralphd image build --base IMAGE`"
                } else {
                    ""
                };
                return Err(Unavailable::new(format!("{trouble}{advice}")));
            }
        }
    }
    lines.push("\n");
    arrived(engine, &tag).await
}

pub async fn pull(engine: &Engine, image: &str, progress: Progress<'_>) -> Result<(), Unavailable> {
    // With no tag, the engine would pull every tag there is.
    let has_version = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let from_image = Some(if has_version { image.to_owned() } else { format!("{image}:latest") });
    let options = CreateImageOptions { from_image, ..CreateImageOptions::default() };
    let client = engine.client().clone().with_timeout(FIRST_ANSWER);
    let mut events = client.create_image(Some(options), None, None);
    let mut lines = Lines { progress, partial: String::new(), step: String::new() };
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| {
            let Unavailable(trouble) = engine.trouble(&format!("pull the missing image {image}"), &error);
            Unavailable::new(format!(
                "{trouble}; check container.image, run `docker pull {image}` if it needs a login, \
                 or make it with `ralphd image build --tag {image}`"
            ))
        })?;
        lines.layer(event.id, event.status);
    }
    arrived(engine, image).await
}

/// A stream that was cut off ends without an error.
async fn arrived(engine: &Engine, image: &str) -> Result<(), Unavailable> {
    if engine.has_image(image).await? {
        Ok(())
    } else {
        Err(Unavailable::new(format!("the container engine stopped before it had the image {image}; try again")))
    }
}

struct Lines<'a> {
    progress: Progress<'a>,
    partial: String,
    /// The builder's last "Step 2/9 : FROM ..." line.
    step: String,
}

impl Lines<'_> {
    fn push(&mut self, chunk: &str) {
        for piece in chunk.split_inclusive(['\n', '\r']) {
            self.partial.push_str(piece);
            if !piece.ends_with(['\n', '\r']) && self.partial.len() < 4096 {
                continue;
            }
            let line = text::one_line(&std::mem::take(&mut self.partial)).trim().to_owned();
            if !line.is_empty() && !line.starts_with("--->") && !line.starts_with("Removing intermediate container") {
                (self.progress)(&line);
            }
            if line.to_lowercase().starts_with("step ") {
                self.step = line;
            }
        }
    }

    /// Reports a layer's milestones, and not each of its ticks.
    fn layer(&mut self, id: Option<String>, status: Option<String>) {
        const TICKS: [&str; 4] = ["Downloading", "Extracting", "Waiting", "Verifying Checksum"];
        if let Some(status) = status.filter(|status| !TICKS.contains(&status.as_str())) {
            let layer = id.map(|id| format!("{id}: ")).unwrap_or_default();
            (self.progress)(&text::one_line(&format!("{layer}{status}")));
        }
    }
}
