"""Looks for a broken promise after a soak. Each function returns what it found."""

import tomllib
from collections import Counter
from typing import NamedTuple

from .project import MUST_FAIL, UNCOMMITTED, Project


class Landing(NamedTuple):
    commit: str
    tree: str
    slug: str


def landings(project: Project) -> list[Landing]:
    log_format = "--format=%H %T %(trailers:key=Ralph-PRD,valueonly,separator=%x2C)"
    log = project.output("git", "log", "--first-parent", log_format, "main")
    return [
        Landing(*words) for words in map(str.split, log.splitlines()) if len(words) > 2
    ]


def landed_trees(project: Project) -> list[str]:
    """Each landed tree passed the checks of its own config at the gate, and passes them in a fresh clone."""
    green = set(project.records("green"))
    clone = project.root / "clone"
    project.output("git", "clone", "-q", "--no-local", ".", str(clone))
    problems = []
    for commit, tree, slug in landings(project):
        script = f"git checkout -q --force {commit} && git clean -qfdx"
        project.output("sh", "-c", script, cwd=clone)
        checks = tomllib.loads((clone / ".ralph/config.toml").read_text())["checks"]
        for number in range(len(checks["always"])):
            if f"{tree} {number}" not in green:
                problems.append(f"{slug} landed without the gate's check {number}")
        for check in checks["fast"] + checks["always"]:
            if project.run("sh", "-c", check, cwd=clone).returncode != 0:
                problems.append(f"{slug} landed, and `{check}` fails in a fresh clone")
    return problems


def prds(project: Project) -> list[str]:
    """Each PRD ended once, as its kind should, and with all of its work."""
    ralph = project.ralph
    written = Counter(project.records("written"))
    times = Counter(landing.slug for landing in landings(project))
    problems = project.records("violations")
    for slug, count in project.stories.items():
        archived = len(list(ralph.glob(f"archive/*/prd-{slug}~done*")))
        queued = [path.name for path in ralph.glob(f"prd-{slug}*")]
        explained = (ralph / f"{slug}.failure.txt").exists()
        if slug.endswith(MUST_FAIL):
            expected = (0, 0, [f"prd-{slug}~failed.json"], True)
        else:
            expected = (1, 1, [], False)
        if (times[slug], archived, queued, explained) != expected:
            problems.append(
                f"{slug}: landed {times[slug]} times, archived {archived} times, queued as {queued}"
            )
        elif archived:
            for path in (project.repo / f"{slug}-S{n + 1}.txt" for n in range(count)):
                lines = path.read_text().splitlines() if path.exists() else []
                if len(lines) < max(1, written[path.name]):
                    problems.append(f"work on {path.name} was lost")
    return problems


def leftovers(project: Project) -> list[str]:
    """The user's own work is whole, and nothing is left behind."""
    history = set(project.output("git", "rev-list", "main").split())
    files = set(project.output("git", "ls-tree", "-r", "--name-only", "main").split())
    recased = {f"name-{slug}" for slug in project.stories if slug.endswith("recasing")}
    fsck = project.run("git", "fsck", "--full", "--no-dangling")
    own_files = [":!mine", ":!theirs", ":!.ralph/config.toml"]
    found = {
        "a person's commits were lost": set(project.user_commits) - history,
        "the user's edit was lost": (project.repo / "mine").read_text() != UNCOMMITTED,
        "files are missing": (recased | {"Docs/a", "docs/b"}) - files,
        "the checkout has changes": project.output(
            "git", "status", "--porcelain", *own_files
        ),
        "junk landed": project.output(
            "git", "ls-files", "from-setup", "broken", "*.fixable", "out"
        ),
        "git fsck complains": fsck.returncode and fsck.stdout + fsck.stderr,
        "locks are left": [
            str(path) for path in (project.repo / ".git").rglob("*.lock")
        ],
        "worktrees are left": project.output("git", "worktree", "list").splitlines()[
            1:
        ],
        "processes are left": project.processes(),
        "containers are left": project.containers_left(),
    }
    return [f"{what}: {details}" for what, details in found.items() if details]
