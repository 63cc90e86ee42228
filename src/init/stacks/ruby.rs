//! Projects with a `Gemfile`, or with only a `Rakefile`.

use super::{adopt_surroundings, command_line, has_flag, unpinned};
use crate::init::files::Folder;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::Sources;
use crate::init::sources::versions::{self, Toolchain};

const RUBY: Toolchain = Toolchain { names: &["ruby"], files: &[".ruby-version"] };

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let manifest = folder.join(if folder.has("Gemfile") { "Gemfile" } else { "Rakefile" });
    let has_specs = folder.names().any(|name| name.starts_with("spec/") && name.ends_with("_spec.rb"));
    let has_tests = folder.names().any(|name| name.starts_with("test/") && name.ends_with(".rb"));
    // Without tests, the Gemfile is for a tool such as a site generator.
    if !has_specs && !has_tests {
        return;
    }
    recipe.image.add_conda("ruby", RUBY.version(folder, sources).map(|version| versions::cut(version, 2)), &manifest);
    if !folder.has("Gemfile") {
        recipe.add_stack("rake");
        recipe.add_fast(folder, if has_tests { "rake test" } else { "rake spec" }, &manifest);
        return;
    }
    recipe.add_stack("bundler");
    // This Ruby builds native gems only with the compilers that built it.
    for compiler in ["c-compiler", "cxx-compiler"] {
        recipe.image.conda.push(Sourced::new(compiler, "native gems"));
    }
    let install = "bundle config set --local path vendor/bundle && bundle install";
    recipe.add_setup(folder, install, &manifest, &["Gemfile", "Gemfile.lock", "*.gemspec"]);
    recipe.keep_in(folder, "vendor/bundle");
    recipe.keep_in(folder, ".bundle");

    if let Some(found) = sources.find(folder, &["rubocop"]).next() {
        if folder.has("Gemfile.lock") {
            recipe.add_fast(folder, "bundle exec rubocop", &found.step.source);
        } else {
            recipe.add_optional(folder, "bundle exec rubocop", &unpinned(&found.step.source));
        }
    }
    let rspec = sources.find(folder, &["rspec"]).next().map(|found| ("bundle exec rspec", found));
    let mut tasks = sources.find(folder, &["rake"]);
    let rake = tasks.find(|found| has_flag(found.args, &["test", "spec"])).map(|found| ("bundle exec rake", found));
    match rspec.or(rake) {
        Some((program, found)) => {
            recipe.add_fast(folder, &command_line(program, found.args), &found.step.source);
            adopt_surroundings(&found, recipe);
        }
        None if has_specs => recipe.add_fast(folder, "bundle exec rspec", "the folder spec"),
        None => recipe.add_fast(folder, "bundle exec rake test", "the folder test"),
    }
}
