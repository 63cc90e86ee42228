//! Projects that Maven, Gradle or Ant builds.

use std::sync::LazyLock;

use regex::Regex;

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

/// The language level in a file of Maven, Gradle or Ant, or in the flags of `javac`.
static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
    let places = r#"<(?:maven\.compiler\.)?(?:source|release)>|<java\.version>|sourceCompatibility\s*=\s*(?:JavaVersion\.VERSION_|["'])?|JavaLanguageVersion\.of\(|\ssource="|-source "#;
    Regex::new(&format!(r"({places})\s*(?:1[._])?(\d+)\b[^.]")).expect("the pattern is valid")
});

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let run_by_ci = |programs: [&'static [&'static str]; 2]| {
        programs.into_iter().find_map(|program| sources.find(folder, program).next())
    };
    let maven_step = run_by_ci([&["mvn"], &["mvnw"]]);
    let gradle_step = run_by_ci([&["gradle"], &["gradlew"]]);
    let gradle_file = folder.find(&["build.gradle.kts", "build.gradle"]);
    let uses_maven = folder.has("pom.xml") && (maven_step.is_some() || gradle_step.is_none() || gradle_file.is_none());
    let Some(manifest_name) = (if uses_maven { Some("pom.xml") } else { gradle_file }) else {
        return ant(folder, sources, recipe);
    };
    let manifest = folder.join(manifest_name);
    add_jdk(folder, sources, manifest_name, recipe);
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

fn ant(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let (text, manifest) = (folder.text("build.xml"), folder.join("build.xml"));
    // Other tools have a file of this name too.
    if !text.contains("<javac") {
        return;
    }
    recipe.add_stack("ant");
    add_jdk(folder, sources, "build.xml", recipe);
    recipe.image.add_debian("ant", &manifest);
    recipe.image.add_debian("ant-optional", &manifest);
    let target =
        ["test", "junit", "check"].into_iter().find(|target| text.contains(&format!("<target name=\"{target}\"")));
    recipe.add_fast(folder, &target.map_or("ant".to_owned(), |target| format!("ant {target}")), &manifest);
}

/// `build_file` is in `folder`.
pub fn add_jdk(folder: Folder<'_>, sources: &Sources, build_file: &str, recipe: &mut Recipe) {
    let manifest = folder.join(build_file);
    // The usual release cannot compile for a level below 8, nor for one above its own.
    let level = LEVEL.captures(&folder.text(build_file)).and_then(|found| found[2].parse::<u32>().ok());
    let needed =
        level.filter(|level| !(8..=21).contains(level)).map(|level| Sourced::new(level.to_string(), &manifest));
    let usual = Sourced::new(USUAL_RELEASE, format!("{manifest}, which needs no other version"));
    let mut tested = JAVA.tested(sources).into_iter().map(nearest_release);
    let version = JAVA
        .pinned(folder)
        .map(nearest_release)
        .or_else(|| tested.clone().find(|release| release.value == USUAL_RELEASE))
        .or_else(|| tested.next_back())
        .or_else(|| needed.map(nearest_release))
        .unwrap_or(usual);
    // conda-forge has Java 8 at the top of its folder.
    let home = if version.value == "8" { "/opt/toolchain" } else { "/opt/toolchain/lib/jvm" };
    recipe.image.env.entry("JAVA_HOME").or_insert(home);
    recipe.image.add_conda("openjdk", Some(version), &manifest);
}

fn nearest_release(version: Sourced) -> Sourced {
    // Java 8 is also written 1.8.
    let major = versions::parts(&version.value).into_iter().find(|part| *part != 1).unwrap_or_default();
    Sourced { value: RELEASES.into_iter().find(|release| *release >= major).unwrap_or(major).to_string(), ..version }
}
