//! What `init` learns from a project's own files.

use crate::init::{project, settings};
use crate::support::*;

const WORKFLOW: &str = ".github/workflows/ci.yml";

struct Written {
    settings: Value,
    config: String,
    dockerfile: String,
    said: String,
}

fn init(files: &[(&str, &str)]) -> Written {
    let p = project(files);
    let said = p.run(&["init"]).exits(0).output();
    let dockerfile = if p.exists(".ralph/Dockerfile") { p.read(".ralph/Dockerfile") } else { String::new() };
    Written { settings: settings(&p), config: p.read(".ralph/config.toml"), dockerfile, said }
}

/// A workflow with one job. Each step is a line of YAML.
fn workflow(steps: &[&str]) -> String {
    let steps: String = steps.iter().map(|step| format!("      - {step}\n")).collect();
    format!("on: [push]\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n{steps}")
}

#[test]
fn the_lock_file_picks_the_package_manager_and_the_image_gets_it() {
    let package = r#"{"scripts": {"dev": "x", "lint": "x", "build": "x", "test": "x", "test:e2e": "x"}}"#;
    for (lock, tool, install) in [
        ("package-lock.json", "npm", "npm ci"),
        ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
        ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ] {
        let Written { settings, dockerfile, .. } = init(&[("package.json", package), (lock, "")]);
        assert_eq!(dockerfile.contains(&format!("CONDA_PACKAGES=\"{tool}\"")), tool != "npm");
        assert_eq!(settings["setup"]["commands"], json!([{"run": install, "inputs": ["package.json", lock]}]));
        assert_eq!(settings["setup"]["keep"][0], "node_modules");
        assert_eq!(settings["checks"]["fast"], json!(["build", "lint", "test"].map(|it| format!("{tool} run {it}"))));
        assert_eq!(settings["checks"]["full"], json!([format!("{tool} run test:e2e")]));
    }
}

#[test]
fn a_browser_suite_is_slow_and_a_script_that_fixes_is_no_check() {
    let package = r#"{"scripts": {"lint": "npm run es", "es": "eslint --fix .", "test": "playwright test"}}"#;
    let written = init(&[("package.json", package), (".nvmrc", "v20.11.0\n")]);
    assert_eq!(written.settings["checks"]["fast"], json!([]));
    assert_eq!(written.settings["checks"]["full"], json!(["npm run test"]));
    assert_mentions(&written.config, &["changes files", "#   \"npm run lint\""]);
    assert_mentions(&written.dockerfile, &["nodejs=20, for .nvmrc"]);
}

#[test]
fn what_a_script_calls_is_read_too() {
    let package = r#"{"scripts": {"build": "tsc", "postbuild": "gh-pages -d dist", "lint": "run-s lint:*",
        "lint:js": "standard --fix", "test": "jest -u", "typecheck": "tsc"}}"#;
    assert_eq!(init(&[("package.json", package)]).settings["checks"]["fast"], json!(["npm run typecheck"]));
}

#[test]
fn a_workflow_is_read_as_people_write_it() {
    let ci = workflow(&[
        "{uses: actions/setup-python@v5, with: {python-version: 3.10}}",
        "run: sudo apt-get install -t backports libpq-dev",
        "run: pip install ruff==0.5.0 pytest && ruff check --fix .",
        "{run: pytest --snapshot-update unit, env: {DB: 'postgres://me@db.example.com/app'}}",
        "run: pytest integration",
    ]);
    let written = init(&[("setup.py", ""), (WORKFLOW, &ci)]);
    let fast = ["ruff check --no-fix .", "pytest unit"].map(|check| format!(".venv/bin/python -m {check}"));
    assert_eq!(written.settings["checks"]["fast"], json!(fast));
    assert_eq!(written.settings["env"], json!({}));
    assert_mentions(&written.config, &["#   \".venv/bin/python -m pytest integration\""]);
    assert_mentions(&written.dockerfile, &["=\"python=3.10\"", "=\"libpq-dev\""]);
}

#[test]
fn stacks_add_up() {
    let pyproject = "[project]\nname = 'x'\n[dependency-groups]\ndev = ['pytest']\n[tool.ruff]\n";
    let files =
        [("go.mod", ""), ("pyproject.toml", pyproject), ("uv.lock", ""), ("test_x.py", ""), ("Makefile", "test:")];
    let Written { settings, dockerfile, .. } = init(&files);
    assert_mentions(&dockerfile, &["PYPI_PROGRAMS=\"uv\"", "CONDA_PACKAGES=\"go-nocgo\""]);
    assert_eq!(settings["setup"]["commands"][0]["run"], "uv sync --frozen --group dev && uv pip install ruff");
    let ruff = ".venv/bin/python -m ruff check --no-fix .";
    assert_eq!(
        settings["checks"]["fast"],
        json!([ruff, ".venv/bin/python -m pytest", "go vet ./...", "go test ./..."])
    );
}

#[test]
fn ci_gives_the_command_its_variables_its_packages_and_its_version() {
    let ci = "on: [pull_request]\nenv: {FORCE_COLOR: 1, TZ: UTC}\njobs:
  windows: {runs-on: windows-latest, steps: [{run: go test -tags windows ./...}]}
  test:
    runs-on: ${{ matrix.os }}
    services: {redis: {image: redis}}
    strategy: {matrix: {go: ['1.21', '1.22.x']}}
    steps:
      - {uses: actions/setup-go@v5, with: {go-version: '${{ matrix.go }}'}}
      - run: sudo apt-get update && sudo apt-get install -y libvips-dev
      - {run: make test, env: {KEY: '${{ secrets.KEY }}', MODE: test}}\n";
    let makefile = "test: build\n\t@go test -race -tags ${TAGS} ./...\n";
    for line_end in ["\n", "\r\n"] {
        let written = init(&[("go.mod", "go 1.20\n"), (WORKFLOW, &ci.replace('\n', line_end)), ("Makefile", makefile)]);
        assert_eq!(written.settings["checks"]["fast"], json!(["go test -race ./..."]));
        assert_eq!(written.settings["env"], json!({"MODE": "test", "TZ": "UTC"}));
        assert_mentions(&written.config, &["# From Makefile.\n  \"go test"]);
        assert_mentions(&written.dockerfile, &["\"libvips-dev\"", "go-nocgo=1.22, for .github/workflows/ci.yml"]);
        assert_eq!(written.settings["services"]["redis"]["ready"], "redis-cli -p 6379 ping");
        assert_eq!(
            [&written.settings["network"]["mode"], &written.settings["network"]["allow"][0]],
            ["allowlist", "@go"]
        );
    }
}

#[test]
fn a_version_file_wins_over_ci() {
    let ci = workflow(&["{uses: actions/setup-python@v5, with: {python-version: '3.9'}}", "run: pytest"]);
    let devcontainer = r#"{ // A comment.
        "features": {"ghcr.io/devcontainers/features/python:1": {"version": "3.13"}}}"#;
    for file in [
        (".python-version", "3.13.1\n"),
        (".tool-versions", "nodejs 20\npython 3.13.1\n"),
        ("mise.toml", "[tools]\npython = { version = '3.13' }\n"),
        (".devcontainer/devcontainer.json", devcontainer),
    ] {
        let written = init(&[("setup.py", ""), (WORKFLOW, &ci), file]);
        assert_mentions(&written.dockerfile, &[&format!("python=3.13, for {}", file.0)]);
    }
}

#[test]
fn tox_names_the_tests_and_only_a_pinned_linter_is_a_check() {
    let tox = "[testenv]\ndeps =\n    -r{toxinidir}/needs.txt\n    py27: mock\nsetenv = MODE = test\n\
        commands = pytest --cov=app {posargs:tests}\n\n[testenv:typing]\ndeps = mypy\ncommands = mypy app\n";
    let hooks = "repos:\n- repo: x\n  rev: v0.6.9\n  hooks: [{id: ruff, args: [--fix]}]\n";
    let written = init(&[("setup.py", ""), ("needs.txt", ""), ("tox.ini", tox), (".pre-commit-config.yaml", hooks)]);
    let install = "python3 -m venv .venv && .venv/bin/pip install -e . -r needs.txt pytest pytest-cov 'ruff==0.6.9'";
    assert_eq!(written.settings["setup"]["commands"][0]["run"], install);
    let fast = ["ruff check --no-fix .", "pytest --cov=app tests"].map(|check| format!(".venv/bin/python -m {check}"));
    assert_eq!(written.settings["checks"]["fast"], json!(fast));
    assert_eq!(written.settings["env"], json!({"MODE": "test"}));
    assert_mentions(&written.config, &["without a pinned version", "mypy app"]);
    assert_eq!(written.dockerfile, "");
}

#[test]
fn a_dependency_is_no_newer_than_ci_tests_it() {
    let ci = "on: [push]\njobs:\n  test:\n    strategy: {matrix: {client: [9, 10.2, 5], web: ['4.*'], extra: [1]}}\n    \
        steps:\n      - run: pip install redis==${{ matrix.client }} 'flask==${{matrix.web}}' torch==${{ matrix.extra }}\n";
    let pyproject = "[build-system]\n[project]\ndependencies = ['Redis>=3', 'flask']\n";
    let written = init(&[("pyproject.toml", pyproject), ("tox.ini", "[testenv]\ncommands = pytest\n"), (WORKFLOW, ci)]);
    let install = "python3 -m venv .venv && .venv/bin/pip install -e . pytest 'redis<=10.2'";
    assert_eq!(written.settings["setup"]["commands"][0]["run"], install);
}

#[test]
fn hooks_and_lock_files_are_as_strict_as_in_ci() {
    let hooks = "repos:\n- {repo: x, rev: v0.6.9, hooks: [{id: ruff-format}]}\n";
    for (steps, flag, checks) in [
        (&["run: uv run pytest"][..], "--frozen", 1),
        (&["run: uv run --locked pytest", "uses: pre-commit/action@v3"], "--locked", 2),
    ] {
        let ci = workflow(steps);
        let files = [("pyproject.toml", ""), ("uv.lock", ""), (WORKFLOW, &ci), (".pre-commit-config.yaml", hooks)];
        let settings = init(&files).settings;
        assert_mentions(&settings["setup"]["commands"].to_string(), &[flag]);
        assert_eq!(settings["checks"]["fast"].as_array().unwrap().len(), checks);
    }
}

#[test]
fn the_tests_of_a_submodule_are_left_out() {
    let files = [("setup.py", ""), ("test_a.py", ""), (".gitmodules", "[submodule \"s\"]\n\tpath = suite\n")];
    assert_eq!(init(&files).settings["checks"]["fast"], json!([".venv/bin/python -m pytest --ignore suite"]));
}

#[test]
fn each_other_stack_gets_its_tests_and_its_tools() {
    let cmake = "option(APP_BUILD_TESTS \"Tests\" OFF)\nenable_testing()\n";
    let poetry = "[tool.poetry.group.test.dependencies]\npytest = '*'\n";
    for (files, check, tool) in [
        (&[("pom.xml", ""), (".java-version", "1.8")][..], "mvn --batch-mode test", "openjdk=8 maven"),
        (&[("build.gradle.kts", ""), ("gradlew", "")], "./gradlew --no-daemon test", "openjdk=21"),
        (&[("Gemfile", ""), ("spec/a_spec.rb", ""), (".ruby-version", "3.3.5")], "bundle exec rspec", "ruby=3.3"),
        (&[("Cargo.toml", ""), ("rust-toolchain.toml", "toolchain.channel = '1.80.1'")], "cargo test", "rust=1.80"),
        (&[("CMakeLists.txt", cmake)], "-DAPP_BUILD_TESTS=ON", "cmake"),
        (&[("meson.build", "")], "meson test", "meson"),
        (&[("pyproject.toml", poetry), ("test_a.py", "")], "-m pytest", "poetry"),
    ] {
        let written = init(files);
        assert_mentions(&written.settings["checks"]["fast"].to_string(), &[check]);
        assert_mentions(&written.dockerfile, &[tool]);
    }
}

#[test]
fn a_make_target_that_ci_does_not_run_is_only_suggested() {
    let makefile = "test:\n\ttrue\nlint:\n\tclang-tidy a.c\n";
    let with_ci = init(&[("Makefile", makefile), (".travis.yml", "script:\n  - make test\n")]);
    assert_eq!(with_ci.settings["checks"]["fast"], json!(["make test"]));
    let without_ci = init(&[("Makefile", makefile)]);
    assert_eq!(without_ci.settings["checks"]["fast"], json!(["make lint", "make test"]));
    assert_mentions(&without_ci.dockerfile, &["clang-tidy"]);
}

#[test]
fn each_project_of_a_monorepo_is_checked_in_its_folder() {
    let package = r#"{"scripts": {"test": "x"}}"#;
    let files = [("apps/my web/package.json", package), ("api/go.mod", ""), ("examples/a/package.json", package)];
    let fast = ["cd 'apps/my web' && npm run test", "cd api && go vet ./...", "cd api && go test ./..."];
    assert_eq!(init(&files).settings["checks"]["fast"], json!(fast));

    let workspace = [("package.json", r#"{"workspaces": ["packages/*"]}"#), ("packages/a/package.json", package)];
    assert_eq!(init(&workspace).settings["checks"]["fast"], json!(["npm run --workspaces --if-present test"]));
}

#[test]
fn a_devcontainer_gives_its_variables_and_nothing_that_reaches_the_machine() {
    let devcontainer = r#"{"image": "example/dev:1", "containerEnv": {"MODE": "dev", "KEY": "${localEnv:KEY}"},
        "mounts": ["/:/host"], "initializeCommand": "touch ran"}"#;
    let written = init(&[("Makefile", "test:\n"), (".devcontainer.json", devcontainer)]);
    assert_eq!(written.settings["env"], json!({"MODE": "dev"}));
    assert_mentions(&written.config, &["# image = \"example/dev:1\""]);
    assert!(!written.config.contains("/host") && !written.config.contains("touch ran"));
}

/// The name and the image of each service.
fn services(written: &Written) -> Vec<String> {
    let all = written.settings["services"].as_object().unwrap().iter();
    all.map(|(name, service)| format!("{name} {}", service["image"].as_str().unwrap())).collect()
}

#[test]
fn each_kind_of_ci_gives_its_services() {
    let github = "on: [push]\njobs:\n  test:\n    strategy: {matrix: {pg: [17, 16], include: [{redis: 8}]}}
    services: {Main_DB: {image: 'postgres:${{ matrix.pg }}-alpine', env: {POSTGRES_PASSWORD: pw}, ports: ['5433:5432']}}
    steps: [{uses: some/redis-github-action@1, with: {redis-version: '${{ matrix.redis }}'}}]\n";
    let written = init(&[(WORKFLOW, github), ("compose.yml", "services: {other: {image: mysql}}")]);
    assert_eq!(services(&written), ["main_db postgres:17-alpine", "redis redis:8"]);
    assert_eq!(written.settings["services"]["main_db"]["env"], json!({"POSTGRES_PASSWORD": "pw"}));
    assert_mentions(&written.said, &["port 5433"]);

    let gitlab = "services: [{name: 'mysql:8', alias: db}, 'docker:dind']\nvariables: {MYSQL_DATABASE: shop, TZ: UTC}\ntest: {script: [make]}";
    let written = init(&[(".gitlab-ci.yml", gitlab)]);
    assert_eq!(services(&written), ["db mysql:8"]);
    assert_eq!(
        written.settings["services"]["db"]["env"],
        json!({"MYSQL_DATABASE": "shop", "MYSQL_ALLOW_EMPTY_PASSWORD": "yes"})
    );
    assert_eq!(services(&init(&[(".travis.yml", "services: postgresql\nscript: make")])), ["postgres postgres"]);
}

#[test]
fn a_compose_file_gives_its_databases_and_no_password_from_dotenv() {
    let compose = "services:
  app: {build: ., image: redis-shop}
  proxy: {image: traefik}
  admin: {image: mongo-express}
  db:
    image: postgres:${PG_VERSION:-16}
    environment: ['POSTGRES_DB=${NAME?missing}', 'POSTGRES_PASSWORD=${DB_PASSWORD}']
  cache: {image: redis, command: redis-server --save ''}
  queue: {image: redis}\n";
    for text in [compose.to_owned(), format!("\u{feff}{}", compose.replace('\n', "\r\n"))] {
        let written = init(&[("docker-compose.yml", &text), (".env", "NAME=\"shop\"\nDB_PASSWORD=hunter2\n")]);
        assert_eq!(services(&written), ["cache redis", "db postgres:16"]);
        assert_eq!(
            written.settings["services"]["db"]["env"],
            json!({"POSTGRES_DB": "shop", "POSTGRES_HOST_AUTH_METHOD": "trust"})
        );
        assert_eq!(written.settings["services"]["cache"]["command"], json!(["redis-server", "--save", ""]));
        assert_mentions(&written.said, &["queue", "another service uses its port"]);
    }
}

#[test]
fn a_compose_file_is_read_as_people_write_it_and_what_is_left_out_is_named() {
    let compose = "services:
  backup: {image: someone/postgres-backup-local}
  cache: {image: 'localhost:5000/redis:7', command: redis-server --port 6380}
  queue: {image: redis}
  db:
    image: postgres:$PG
    env_file: [db.env]
    environment: {POSTGRES_USER: $DB_USER, PIN: 0123, POSTGRES_PASSWORD_FILE: /run/secrets/db}
    volumes: ['./sql:/docker-entrypoint-initdb.d']\n";
    let written = init(&[
        ("compose.test.yml", "services: {db: {ports: ['5432']}}"),
        ("compose.yml", compose),
        (".env", "export PG=15\nDB_USER=app # the user\n"),
        ("db.env", "POSTGRES_DB = 'shop'\nPOSTGRES_PASSWORD=hunter2\n"),
    ]);
    assert_eq!(services(&written), ["cache localhost:5000/redis:7", "db postgres:15", "queue redis"]);
    assert_eq!(written.settings["services"]["cache"]["ready"], "redis-cli -p 6380 ping");
    assert_eq!(
        written.settings["services"]["db"]["env"],
        json!({"POSTGRES_DB": "shop", "POSTGRES_USER": "app", "PIN": "0123", "POSTGRES_HOST_AUTH_METHOD": "trust"})
    );
    assert_mentions(&written.said, &["also starts backup", "without its scripts in initdb.d"]);
    assert_mentions(&init(&[("compose.yml", "services:\n  a: [\n")]).said, &["compose.yml cannot be read", "line"]);
}

#[test]
fn a_service_of_an_unknown_kind_gets_its_health_check_from_ci() {
    let ci = "on: [push]\njobs:\n  test:\n    steps: []
    services: {search: {image: some/search, options: '-e MODE=single --health-cmd=\"curl -f localhost:9200\"'}}\n";
    let search = &init(&[(WORKFLOW, ci)]).settings["services"]["search"];
    assert_eq!((&search["ready"], &search["env"]), (&json!("curl -f localhost:9200"), &json!({"MODE": "single"})));
}

#[test]
fn the_jdk_can_compile_the_projects_language_level() {
    for (file, text, release) in [
        ("pom.xml", "<version>1.4</version><source>1.5</source>", 8),
        ("pom.xml", "<maven.compiler.release>11</maven.compiler.release>", 21),
        ("build.gradle", "languageVersion = JavaLanguageVersion.of(24)\n", 25),
        ("build.xml", "<javac source=\"1.6\"/><target name=\"test\"/>", 8),
        ("Makefile", "test:\n\tjavac Main.java\n", 21),
    ] {
        let written = init(&[(file, text)]);
        assert_mentions(&written.dockerfile, &[&format!("openjdk={release}, for {file}")]);
        assert_mentions(written.settings["checks"]["fast"][0].as_str().unwrap(), &["test"]);
    }
}

#[test]
fn a_rakefile_alone_makes_a_ruby_project_and_other_installs_are_named() {
    assert_eq!(init(&[("Rakefile", ""), ("test/test_a.rb", "")]).settings["checks"]["fast"], json!(["rake test"]));
    let ci = workflow(&["run: pip install pandas", "run: go test ./..."]);
    assert_mentions(&init(&[("go.mod", "go 1.20\n"), (WORKFLOW, &ci)]).said, &["also runs `pip install pandas`"]);
}
