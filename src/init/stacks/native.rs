//! Projects that CMake, Meson, Autotools or plain make builds.

use std::sync::LazyLock;

use regex::Regex;

use super::{adopt_surroundings, command_line};
use crate::init::files::Folder;
use crate::init::recipe::Recipe;
use crate::init::sources::{Sources, make_targets};

/// A project may have a tracked folder named `build`.
const BUILD_FOLDER: &str = ".build";
const TEST_TARGETS: [&str; 3] = ["test", "tests", "check"];
/// Programs that Makefiles use and the default image lacks. Each is also the name of its Debian package.
const MAKE_TOOLS: [&str; 8] =
    ["bison", "clang", "clang-format", "clang-tidy", "cppcheck", "flex", "shellcheck", "valgrind"];

/// A CMake option such as `FOO_BUILD_TESTS`.
static TEST_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)option\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_\w*TEST(?:S|ING)?|\w+_TESTS?)\s")
        .expect("the pattern is valid")
});

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let makefile = folder.find(&["GNUmakefile", "makefile", "Makefile"]);
    let text = makefile.map(|name| folder.text(name)).unwrap_or_default();
    let make_has_tests = make_targets(&text).iter().any(|target| TEST_TARGETS.contains(target));
    let cmake_has_tests = || {
        let mut lists = folder.names().filter(|name| name.ends_with("CMakeLists.txt"));
        lists.any(|name| {
            ["enable_testing", "include(ctest"].iter().any(|call| folder.text(name).to_lowercase().contains(call))
        })
    };
    if folder.has("CMakeLists.txt") && (cmake_has_tests() || !make_has_tests) {
        cmake(folder, sources, cmake_has_tests(), recipe);
    } else if folder.has("meson.build") && !make_has_tests {
        recipe.add_stack("meson");
        recipe.image.add_debian("meson", "meson.build");
        recipe.keep_in(folder, BUILD_FOLDER);
        let configure = format!("test -e {BUILD_FOLDER}/build.ninja || meson setup {BUILD_FOLDER}");
        recipe.add_setup(folder, &configure, "meson.build", &["meson.build"]);
        recipe.add_fast(folder, &format!("meson test -C {BUILD_FOLDER} --print-errorlogs"), "meson.build");
    } else if let Some(name) = makefile {
        make(folder, sources, name, recipe);
    } else if folder.has("configure.ac") {
        recipe.add_stack("autotools");
        for package in ["autoconf", "automake", "libtool"] {
            recipe.image.add_debian(package, "configure.ac");
        }
        recipe.add_fast(folder, "autoreconf --install && ./configure && make check", "configure.ac");
    }
}

fn cmake(folder: Folder<'_>, sources: &Sources, has_tests: bool, recipe: &mut Recipe) {
    let file = "CMakeLists.txt";
    recipe.add_stack("cmake");
    recipe.image.add_debian("cmake", file);
    recipe.keep_in(folder, BUILD_FOLDER);
    let text = folder.text(file);
    let options = TEST_OPTION.captures_iter(&text).map(|option| option[1].to_owned());
    let is_special = |name: &str| {
        ["CUDA", "FUZZ", "BENCH", "DISABLE", "SKIP", "NO_"].iter().any(|word| name.to_uppercase().contains(word))
    };
    let flags: Vec<String> = options.filter(|name| !is_special(name)).map(|name| format!("-D{name}=ON")).collect();
    let configure = command_line(&format!("cmake -S . -B {BUILD_FOLDER}"), &flags);
    recipe.add_fast(folder, &format!("{configure} && cmake --build {BUILD_FOLDER} --parallel 4"), file);
    if has_tests {
        recipe.add_fast(folder, &format!("ctest --test-dir {BUILD_FOLDER} --output-on-failure --no-tests=error"), file);
    }
    if let Some(found) = sources.find(folder, &["cmake"]).next() {
        adopt_surroundings(&found, recipe);
    }
}

fn make(folder: Folder<'_>, sources: &Sources, file: &str, recipe: &mut Recipe) {
    recipe.add_stack("make");
    let text = folder.text(file);
    let targets = make_targets(&text);
    for choices in [&["build", "all"][..], &["lint"], &TEST_TARGETS] {
        let Some(target) = choices.iter().find(|target| targets.contains(target)) else { continue };
        let command = format!("make {target}");
        match sources.find(folder, &["make"]).find(|found| found.args.iter().any(|word| word == target)) {
            Some(found) => {
                recipe.add_fast(folder, &command, &found.step.source);
                adopt_surroundings(&found, recipe);
            }
            None if *target == "lint" && sources.has_ci => {
                recipe.add_optional(folder, &command, &format!("{file} has this, but CI does not run it"));
            }
            None => recipe.add_fast(folder, &command, file),
        }
    }
    if text.contains("javac") {
        super::java::add_jdk(folder, sources, file, recipe);
    }
    for tool in MAKE_TOOLS {
        if let Some(found) = sources.find(folder, &[tool]).next() {
            recipe.image.add_debian(tool, &found.step.source);
        }
    }
}
