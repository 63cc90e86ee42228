//! Projects that Maven or Gradle builds.

use super::adopt_surroundings;
use crate::init::files::Folder;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::Sources;
use crate::init::sources::versions::{self, Toolchain};

const JAVA: Toolchain = Toolchain { names: &["java"], files: &[".java-version"] };
/// The releases with long-term support. conda-forge lacks several of the others.
const RELEASES: [u32; 5] = [8, 11, 17, 21, 25];
/// Gradle and many plugins do not run on the newest release.
const USUAL_RELEASE: &str = "21";

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let run_by_ci = |programs: [&'static [&'static str]; 2]| {
        programs.into_iter().find_map(|program| sources.find(folder, program).next())
    };
    let maven_step = run_by_ci([&["mvn"], &["mvnw"]]);
    let gradle_step = run_by_ci([&["gradle"], &["gradlew"]]);
    let gradle_file = folder.find(&["build.gradle.kts", "build.gradle"]);
    let uses_maven = folder.has("pom.xml") && (maven_step.is_some() || gradle_step.is_none() || gradle_file.is_none());
    let manifest = folder.join(if uses_maven { "pom.xml" } else { gradle_file.unwrap_or_default() });

    let usual = Sourced::new(USUAL_RELEASE, format!("{manifest}, which names no version"));
    let mut tested = JAVA.tested(sources).into_iter().map(nearest_release);
    let version = JAVA
        .pinned(folder)
        .map(nearest_release)
        .or_else(|| tested.clone().find(|release| release.value == USUAL_RELEASE))
        .or_else(|| tested.next_back());
    recipe.image.add_conda("openjdk", version.or(Some(usual)), &manifest);
    recipe.image.env.insert("JAVA_HOME", "/opt/toolchain/lib/jvm");
    let (tool, wrapper, arguments, cache, step) = if uses_maven {
        ("maven", "mvnw", "--batch-mode test", "~/.m2", maven_step)
    } else {
        ("gradle", "gradlew", "--no-daemon test", "~/.gradle", gradle_step)
    };
    recipe.add_stack(tool);
    recipe.add_cache(cache);
    let program = if folder.has(wrapper) {
        format!("./{wrapper}")
    } else {
        recipe.image.add_conda(tool, None, &manifest);
        wrapper.trim_end_matches('w').to_owned()
    };
    recipe.add_fast(
        folder,
        &format!("{program} {arguments}"),
        step.as_ref().map_or(&manifest, |found| &found.step.source),
    );
    if let Some(found) = step {
        adopt_surroundings(&found, recipe);
    }
}

fn nearest_release(version: Sourced) -> Sourced {
    // Java 8 is also written 1.8.
    let major = versions::parts(&version.value).into_iter().find(|part| *part != 1).unwrap_or_default();
    Sourced { value: RELEASES.into_iter().find(|release| *release >= major).unwrap_or(major).to_string(), ..version }
}
