"""A soak's scratch repository, with its scripted agent, its checks and its PRDs."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

VERBS = Path(__file__).parents[2] / "tests/it/support/verbs.sh"
# How often each kind of PRD is drawn. The last three must end as ~failed, and the rest must land.
KINDS = {
    "plain": 40,
    "loose": 10,
    "colliding": 8,
    "dependent": 6,
    "fixable": 8,
    "throttled": 6,
    "stalling": 2,
    "littering": 6,
    "stale": 6,
    "recasing": 6,
    "red": 5,
    "crashing": 5,
    "malformed": 4,
}
MUST_FAIL = ("red", "crashing", "malformed")
NETWORK = """network.mode = "allowlist"
services.cache = { image = "ralphd-test-services:latest", ready = "redis-cli ping" }
"""
UNCOMMITTED = "The user's edit, never committed.\n"

AGENT = """
begin_call
is resolve && { sed '/^[<=>|]\\{7\\}/d' shared > resolved && mv resolved shared; exit; }
is fix && { rm -f "$RALPH_SLUG.fixable"; exit; }
case $RALPH_SLUG in
*-loose) work && mark; exit ;;
*-colliding) echo "$RALPH_SLUG" >> shared ;;
# After a power cut no file can be read, and that says nothing about the order.
*-dependent) test -e "$(jq -r '.dependsOn[0]' "$RALPH_PRD")-S1.txt" ||
    { cat "$RALPH_PRD" > /dev/null && record violations "$RALPH_SLUG began too early"; } ;;
*-fixable) echo > "$RALPH_SLUG.fixable" ;;
*-throttled) first "$RALPH_SLUG" && exit 75 ;;
*-stalling) first "$RALPH_SLUG" && hang ;;
*-littering) detach 'sleep 600' ;;
# Once, it takes away a source that the last build has already copied.
*-stale) echo | tee "$RALPH_SLUG.lib" > "$RALPH_SLUG.needs"; is S2 && first "$RALPH_SLUG" && rm "$RALPH_SLUG.lib" ;;
*-recasing) git ls-files --error-unmatch "Name-$RALPH_SLUG" && { git mv "Name-$RALPH_SLUG" "name-$RALPH_SLUG" || exit 1; } ;;
*-red) echo > broken ;;
*-crashing) work; exit 1 ;;
esac
work && record written "$RALPH_SLUG-$RALPH_STORY.txt" && commit && mark
"""
BUILD = """
test ! -e broken && mkdir -p out && cp ./*.lib out/ || exit 1
for file in ./*.needs; do test -e "out/${file%.needs}.lib" || exit 1; done
"""
GATE = """
! ls ./*.fixable 2>/dev/null || exit 1
tree=$(git rev-parse 'HEAD^{tree}') && record green "$tree $1"
"""
CONFIG = """
workers = 4
runtime = "{runtime}"
agent = {{ tool = "command", command = ["sh", "{shared}/agent.sh"] }}
container = {{ image = "ralphd-test:latest", mounts = ["{shared}:{shared}"] }}
setup.commands = ["echo > from-setup"]
merge = {{ target = "main", resolve_attempts = 40 }}
limits = {{ idle = "{idle}", iterations = 8, result_grace = "300ms", retry_delays = ["100ms", "200ms"] }}
checks.fast = ["sh {shared}/build.sh"]
"""
FIRST_COMMITS = """
git init -qb main; echo out/ > .gitignore; touch shared mine base.lib base.needs
git add .; git commit -qm Start; git branch old
# Two spellings of one folder, which a disk that ignores case shows as one.
for path in Docs/a docs/b; do git update-index --add --cacheinfo "100644,$(git rev-parse :shared),$path"; done
git commit -qm Docs; git checkout -q -- .
"""


class Project:
    def __init__(
        self, root: Path, rng: random.Random, containers: bool, allowlist: bool
    ) -> None:
        self.root = root
        self.rng = rng
        self.containers = containers
        self.allowlist = allowlist
        self.repo = root / "disk/repo"
        self.shared = root / "shared"
        self.ralph = self.repo / ".ralph"
        self.config = self.ralph / "config.toml"
        inherited = {"PATH", "DOCKER_HOST"} & os.environ.keys()
        self.env = {name: os.environ[name] for name in inherited} | {
            "HOME": str(root),
            "GIT_CONFIG_NOSYSTEM": "1",
            "SCRATCH_PROJECT": str(root),
        }
        self.stories: dict[str, int] = {}
        self.user_commits: list[str] = []

    def run(
        self, *argv: str, cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv,
            cwd=cwd or self.repo,
            env=self.env,
            text=True,
            capture_output=True,
            check=False,
        )

    def output(self, *argv: str, cwd: Path | None = None) -> str:
        result = self.run(*argv, cwd=cwd)
        if result.returncode != 0:
            said = result.stdout + result.stderr
            sys.exit(f"{' '.join(argv)} failed in {self.repo}:\n{said}")
        return result.stdout

    def config_text(self, gate_checks: int, is_slow: bool = False) -> str:
        """Each of the gate's checks has a number, which it records with the tree that it passed on."""
        runtime = "docker" if self.containers else "host"
        text = CONFIG.format(
            runtime=runtime, shared=self.shared, idle="30s" if is_slow else "10s"
        )
        if self.allowlist:
            text = NETWORK + text
        always = [f"sh {self.shared}/gate.sh {n}" for n in range(gate_checks)]
        return f"{text}checks.always = {json.dumps(always)}\n"

    def prepare(self, count: int, is_slow: bool) -> None:
        self.ralph.mkdir(parents=True)
        for folder in (self.shared, self.shared / "prompts"):
            folder.mkdir()
            folder.chmod(0o777)
        for name, body in (("agent", AGENT), ("build", BUILD), ("gate", GATE)):
            script = f"SHARED='{self.shared}'\n{VERBS.read_text()}{body}"
            (self.shared / f"{name}.sh").write_text(script)
        (self.root / ".gitconfig").write_text(
            "[user]\nname = Soak\nemail = soak@example.com\n[gc]\nauto = 0\n"
        )
        # The branch `old` keeps this first config, which lacks the gate's checks.
        self.config.write_text(self.config_text(0, is_slow))
        self.output("sh", "-ec", FIRST_COMMITS)
        self.config.write_text(self.config_text(1, is_slow))
        for number in range(count):
            self.queue_prd(number)
        self.output("git", "add", "--", ".ralph/config.toml", ":!.ralph/prd-*", ".")
        self.output("git", "commit", "-qm", "Add the gate's checks")
        (self.repo / "mine").write_text(UNCOMMITTED)

    def queue_prd(self, number: int) -> None:
        earlier = [slug for slug in self.stories if slug.endswith("-plain")]
        kind = self.rng.choices(list(KINDS), list(KINDS.values()))[0]
        if not earlier:
            kind = "plain"
        slug = f"{number:03}-{kind}"
        self.stories[slug] = 2 if kind == "stale" else self.rng.randint(1, 3)
        if kind == "recasing":
            (self.repo / f"Name-{slug}").write_text(f"{slug}\n")
        stories = [
            {"id": f"S{n + 1}", "title": "Work", "passes": False}
            for n in range(self.stories[slug])
        ]
        depends_on = [self.rng.choice(earlier)] if kind == "dependent" else []
        text = json.dumps({"dependsOn": depends_on, "userStories": stories})
        if kind == "malformed":
            text = text[:-9]
        (self.ralph / f"prd-{slug}.json").write_text(text)

    def processes(self) -> list[int]:
        """The ids of this soak's daemons and their descendants, found by a variable that they inherit."""
        flags = "-axEww" if sys.platform == "darwin" else "axeww"
        listing = subprocess.check_output(["ps", flags, "-o", "pid=,command="])
        marker = f"SCRATCH_PROJECT={self.root}".encode()
        lines = map(bytes.split, listing.splitlines())
        return [int(words[0]) for words in lines if marker in words]

    def containers_left(self) -> list[str]:
        if not self.containers:
            return []
        label = f"label=ralphd.repo={self.repo}"
        return self.output(
            "docker", "ps", "-aq", "--filter", label, cwd=self.root
        ).split()

    def records(self, name: str) -> list[str]:
        path = self.shared / name
        return path.read_text().splitlines() if path.exists() else []
