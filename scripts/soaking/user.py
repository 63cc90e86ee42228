"""What a person does in the checkout while ralphd works. A command may fail on one of ralphd's locks."""

import time
from collections.abc import Callable

from .project import UNCOMMITTED, Project

MAX_GATE_CHECKS = 4


def pause(project: Project) -> None:
    time.sleep(project.rng.uniform(0.2, 1.2))


def insist(project: Project, *argv: str) -> None:
    """Tries a command again until ralphd is out of its way."""
    for _ in range(50):
        if project.run(*argv).returncode == 0:
            return
        time.sleep(0.1)
    project.output(*argv)


def commit_file(project: Project, name: str) -> None:
    script = 'git add "$0" && git commit -qm "Change $0" -- "$0" && git log -1 --format=%H -- "$0"'
    result = project.run("sh", "-c", script, name)
    if result.returncode == 0:
        project.user_commits.append(result.stdout.strip())


def commit(project: Project) -> None:
    with (project.repo / "theirs").open("a") as file:
        file.write("One more line.\n")
    commit_file(project, "theirs")


def switch_branch(project: Project) -> None:
    if project.run("git", "switch", "-q", "old").returncode == 0:
        pause(project)
        insist(project, "git", "switch", "-q", "main")
        return
    # Git changes the files before it locks HEAD, so a switch can fail halfway.
    is_old_config_staged = "git diff --cached --quiet old -- .ralph/config.toml"
    if project.run("sh", "-c", is_old_config_staged).returncode == 0:
        pause(project)
        insist(project, "git", "read-tree", "-m", "-u", "old", "HEAD")


def stash(project: Project) -> None:
    project.run("git", "stash", "-u")
    pause(project)
    if not project.output("git", "stash", "list"):
        return
    # Git stores the entry before it resets the files, so a stash can fail halfway.
    if (project.repo / "mine").read_text() == UNCOMMITTED:
        insist(project, "git", "checkout", "-q", "--", "mine")
    insist(project, "git", "stash", "pop")


def clean(project: Project) -> None:
    project.run("git", "clean", "-fd", "-e", "theirs")


def collect_garbage(project: Project) -> None:
    project.run("git", "gc", "--prune=now")


def add_check(project: Project) -> None:
    text = project.config.read_text()
    count = text.count("gate.sh")
    if count < MAX_GATE_CHECKS:
        check = f"sh {project.shared}/gate.sh {count}"
        project.config.write_text(text.removesuffix("]\n") + f', "{check}"]\n')
    commit_file(project, ".ralph/config.toml")


def save_config_halfway(project: Project) -> None:
    text = project.config.read_text()
    cuts = [0, text.index("checks.fast"), text.index("checks.always"), len(text) - 5]
    project.config.write_text(text[: project.rng.choice(cuts)])
    pause(project)
    project.config.write_text(text)


ACTIONS: list[Callable[[Project], None]] = [
    commit,
    switch_branch,
    stash,
    clean,
    collect_garbage,
    add_check,
    save_config_halfway,
]
