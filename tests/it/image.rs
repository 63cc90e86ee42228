//! Building, pulling and choosing the worker image. No test reaches a registry or touches the default tag.

use crate::support::*;

/// An engine on which `name` is missing until it is built or pulled, and then is the test image.
fn engine_without(p: &Project, name: &'static str) -> EngineProxy {
    let engine = EngineProxy::new(p);
    let mut arrived = false;
    engine.rule(move |line| {
        if line.contains("/build?") || line.contains("/images/create") {
            arrived = true;
            return Some((200, json!({"stream": "Step 1/9 : \u{1b}[1mFROM base\n", "status": "Pull complete"})));
        }
        if line.contains(&format!("/images/{name}/")) && !arrived {
            return Some((404, json!({"message": "No such image"})));
        }
        *line = line.replace(name, TEST_IMAGE);
        None
    });
    engine
}

/// Shows the test image under the default name, as if it had been built by hand or by ralphd.
pub fn engine_with_default_image(p: &Project, labels: Value) -> EngineProxy {
    let engine = EngineProxy::new(p);
    let image = json!({"Id": docker(&["inspect", "--format", "{{.Id}}", TEST_IMAGE]), "Config": {"Labels": labels}});
    engine.rule(move |line| line.contains("/images/ralph-worker:latest/").then(|| (200, image.clone())));
    p.unset("container.image");
    engine
}

fn write_dockerfile(p: &Project, steps: &str) -> SmallImage {
    let base = SmallImage::new(p);
    p.drop_file("Dockerfile", base.dockerfile(steps));
    base
}

#[test]
fn the_default_image_has_its_tools_for_any_user() {
    let script =
        "set -e; mkdir \"$HOME\"; for tool in git node python3 cc make rg jq claude codex; do $tool --version; done";
    let options = ["--user", "4321:4321", "--env", "HOME=/tmp/worker", "--network", "none"];
    let versions = docker(&[&["run", "--rm"], &options[..], &[TEST_IMAGE, "sh", "-c", script]].concat());
    assert_mentions(&versions, &["Claude Code", "codex-cli", "ripgrep"]);
}

#[test]
fn a_missing_default_image_is_built() {
    let p = Project::in_containers();
    p.unset("container.image");
    let engine = engine_without(&p, "ralph-worker:latest");
    p.once().exits(0).says(&["Building the image ralph-worker:latest", "Step 1/9 : FROM base"]);
    assert_eq!((engine.requests("t=ralph-worker%3Alatest").len(), engine.requests("/images/create").len()), (1, 0));
}

#[test]
fn another_missing_image_is_pulled_at_one_tag() {
    let p = Project::in_containers();
    p.set("container.image", "registry.invalid:5000/team/worker");
    let engine = engine_without(&p, "registry.invalid:5000/team/worker");
    p.prd("a", 1);
    p.once().exits(0).says(&["Pulling", "Pull complete"]);
    assert_eq!((engine.requests("worker%3Alatest").len(), engine.requests("/build").len()), (1, 0));
    p.assert_landed(&["a"]);
}

#[test]
fn a_failed_pull_stops_the_start_and_says_what_to_do() {
    let p = Project::in_containers();
    p.set("container.image", "registry.invalid/typo:1");
    let engine = EngineProxy::new(&p);
    engine.rule(|line| line.contains("/images/create").then(|| (200, json!({"errorDetail": {"message": "denied"}}))));
    p.prd("a", 1);
    p.once().exits(2).says(&["denied", "container.image", "docker pull registry.invalid/typo:1"]);
    p.set("container.image", "two words");
    p.once().exits(2).says(&["not an image name"]);
    p.assert_state("a", "ready");
}

#[test]
fn a_projects_dockerfile_gets_its_own_tag_and_is_rebuilt_when_it_changes() {
    let p = Project::in_containers();
    let engine = engine_with_default_image(&p, json!({"ralphd.source": "built-in"}));
    let _base = write_dockerfile(&p, "COPY edition /edition");
    p.agent("record editions \"$(cat /edition)\"; finish_story");
    for (slug, edition) in [("a", "one"), ("b", "one"), ("c", "two")] {
        p.drop_file("edition", edition);
        p.prd(slug, 1);
        p.once().exits(0);
    }
    assert_eq!(p.records("editions"), ["one", "one", "two"]);
    assert_eq!((engine.requests("/build").len(), engine.requests("t=ralph-worker-repo%3A").len()), (2, 2));
}

#[test]
fn an_image_that_was_built_by_hand_is_used_as_it_is() {
    let p = Project::in_containers();
    let engine = engine_with_default_image(&p, json!({}));
    p.drop_file("Dockerfile", "FROM scratch\nRUN false\n");
    p.once().exits(0);
    assert_eq!(engine.requests("/build"), [""; 0]);
}

#[test]
fn a_build_takes_arguments_and_leaves_the_queue_out_of_its_context() {
    let p = Project::in_containers();
    let tag = format!("ralphd-it-context:{}", std::process::id());
    let _base =
        write_dockerfile(&p, "ARG WORD\nCOPY . /context\nRUN echo \"said $WORD\" $(find /context -type f | sort)");
    for name in ["tools/kept", "tools/secret", "worktrees/w0/big", "prd-a.json", "ralph.log"] {
        p.drop_file(name, "x");
    }
    p.drop_file(".dockerignore", "tools/secret\n*.toml\n.*ignore\n");
    let run = p.run(&["image", "build", "--tag", &tag, "--build-arg", "WORD=a=b"]).exits(0);
    assert_mentions(&run.stderr, &["said a=b /context/Dockerfile /context/tools/kept\n"]);
    assert_eq!(run.stdout, format!("{tag}\n"));
}

#[test]
fn a_failed_build_shows_its_output() {
    let p = Project::in_containers();
    let _base = write_dockerfile(&p, "RUN echo no such $((40 + 2)) >&2; exit 3");
    p.run(&["image", "build"]).exits(2).says(&["no such 42", "could not build", "code: 3"]);
}

#[test]
fn the_flags_shape_the_built_in_image() {
    let p = Project::in_containers();
    let engine = engine_without(&p, "mine:1");
    let flags = ["--browser", "--no-cache", "--tag", "mine:1", "--agent", "pi", "--agent", "codex", "--base", "own"];
    p.run(&[&["image", "build"], &flags[..]].concat()).exits(0).says(&["container.image", "browser Dockerfile"]);
    let request = engine.requests("/build").concat();
    assert_mentions(&request, &["nocache=true", "t=mine%3A1", "claude+codex+pi", "%22own%22"]);
    p.run(&["image", "build", "--agent", "command"]).exits(2);
    p.run(&["image", "build", "--build-arg", "NO_VALUE"]).exits(2).says(&["NAME=VALUE"]);
}

#[test]
fn an_image_for_another_platform_gets_a_base_of_its_own() {
    let p = Project::in_containers();
    p.drop_file("Dockerfile", "FROM ralph-worker:latest\nARG TARGETARCH\n");
    let engine = engine_without(&p, "far-worker");
    engine.rule(|line| {
        let is_build = line.contains("/build?");
        (is_build || line.contains("/images/"))
            .then(|| (200, json!({"stream": "Done\n", "Id": "sha256:0", "Architecture": "s390x"})))
    });
    p.run(&["image", "build", "--platform", "linux/s390x"]).exits(2).says(&["--tag"]);
    p.run(&["image", "build", "--platform", "s390x", "--tag", "far-worker"]).exits(2).says(&["linux/amd64"]);
    p.run(&["image", "build", "--platform", "linux/s390x", "--tag", "far-worker"]).exits(0);
    let builds = engine.requests("platform=linux%2Fs390x");
    assert_mentions(&builds[0], &["t=ralph-worker%3Alinux-s390x"]);
    assert_mentions(&builds[1], &["t=far-worker", "TARGETARCH%22%3A%22s390x"]);
    let other = p.run(&["image", "build", "--platform", "linux/riscv64", "--tag", "far-worker"]);
    other.exits(2).says(&["for s390x and not for riscv64", "docker pull --platform linux/riscv64"]);
}
