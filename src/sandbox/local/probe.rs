//! Checks at start-up that commands can run, so that a problem is not first found by a PRD.

use std::fs;

use anyhow::{Result, bail};

use super::LocalRuntime;
use super::mounts::{Recurse, same_path_mount};
use crate::error::Problem;
use crate::files;
use crate::git::Oid;
use crate::process::CommandSpec;
use crate::sandbox::runner::{RunLocation, how_to_install, run_for_output};

/// Higher than any real slot, so that a probe after a reload collides with no job.
const PROBE_SLOT: usize = 999;

/// The exit codes of [`SCRIPT`].
const NO_PROGRAM: i32 = 42;
const NO_GIT: i32 = 43;
const NO_BASH: i32 = 44;
const CANNOT_START: i32 = 45;

/// `$1` is a commit in the object store `$2`. `$3` is the agent's program, or empty.
const SCRIPT: &str = r#"set -e
[ -z "$3" ] || command -v "$3" >/dev/null || exit 42
command -v git >/dev/null || exit 43
[ "$3" != claude ] || command -v bash >/dev/null || exit 44
case $(command -v "${3:-sh}") in /opt/agents/*) "$3" --version >/dev/null || exit 45 ;; esac
git init -q .
printf '%s\n' "$2" > .git/objects/info/alternates
git cat-file -e "$1^{tree}"
git -c user.name=probe -c user.email=probe@localhost -c commit.gpgsign=false commit -q --allow-empty -m probe"#;

pub fn probe_host(program: Option<&str>) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if let Some(name) = program
        && !std::env::split_paths(&path).any(|dir| dir.join(name).is_file())
    {
        bail!(Problem::new(format!("the agent's program `{name}` is not on PATH"), "install it, or set agent.command"));
    }
    Ok(())
}

pub async fn probe_container(runtime: &LocalRuntime, commit: Oid, program: Option<&str>) -> Result<()> {
    for entry in fs::read_dir(runtime.layout.worktrees()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(".probe") {
            files::remove_any(&entry.path())?;
        }
    }
    // The name is new each time, because some engines go on showing a folder that was made again as the old one.
    let directory = runtime.layout.worktrees().join(format!(".probe-{:08x}", fastrand::u32(..)));
    fs::create_dir_all(&directory)?;
    runtime.chown_tree(&directory, Recurse::Always)?;
    let mut mounts = runtime.repository_mounts()?;
    mounts.push(same_path_mount(&directory, false));
    let location = RunLocation { slot: PROBE_SLOT, directory: directory.clone(), mounts };

    let objects = runtime.repo.common_dir().join("objects").to_string_lossy().into_owned();
    let program = program.unwrap_or_default();
    let result = run_for_output(&*runtime.runner, &location, probe_command(commit, &objects, program)).await;
    let is_shared = directory.join(".git/HEAD").exists();
    let is_disk_full = files::disk_is_full(&directory);
    files::remove_any(&directory)?;
    let (exit, output) = result?;
    match exit.code {
        0 if is_shared => Ok(()),
        0 => bail!(Problem::new(
            format!("the engine does not share {} with its containers", runtime.layout.root().display()),
            "add it to the engine's file sharing"
        )),
        NO_PROGRAM => {
            bail!(Problem::new(format!("the agent's program `{program}` is not in the image"), how_to_install(program)))
        }
        NO_GIT => bail!(Problem::new("the image has no git, so agents cannot commit", "install it in the image")),
        NO_BASH => bail!(Problem::new(
            "the image has no bash, which Claude Code needs to run commands",
            "install it in the image"
        )),
        CANNOT_START => bail!(Problem::new(
            format!("`{program}` cannot start in the image: {}", output.trim()),
            "use an image with glibc, such as one that is based on Debian, or install the agent in the image"
        )),
        _ if is_disk_full => {
            bail!(Problem::new(format!("the disk that contains {} is full", directory.display()), "free some space"))
        }
        _ => bail!(Problem::new(
            format!("a container cannot commit here: {}", output.trim()),
            format!("the image needs sh and git, and its user must be able to read {objects}")
        )),
    }
}

fn probe_command(commit: Oid, objects: &str, program: &str) -> CommandSpec {
    let env = [
        ("HOME", "/tmp"),
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("GIT_CONFIG_VALUE_0", "*"),
    ];
    CommandSpec {
        env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        ..CommandSpec::offline(&["sh", "-c", SCRIPT, "probe", &commit.to_string(), objects, program])
    }
}
