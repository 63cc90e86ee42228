#!/usr/bin/env python3
"""The part of GitHub's API that ralphd uses, on a Unix socket, for running the real gh offline.

Usage: mock_github.py FOLDER. It listens on FOLDER/socket, and prints a line once it does.

FOLDER holds its whole state, so a test reads and changes it as files:

  N.json     issue N, with its "labels" (names), "comments" and "events"
  pulls.json the pull requests, as GraphQL lists them
  pull-N.json  what else pull request N has: "reviews", "comments" (on lines), "conversation",
             and by commit "check_runs" and "statuses"
  log-N      the log of job N
  people.json  each login's permission
  origin     a link to the bare repository that has the branches
  requests   a line for each request: "METHOD path status"
  refuse     {"match": "GET /repos", "status": 403, "headers": {...}, "times": 1}
  stall      while it exists, no request is answered

Pages hold two items, whatever is asked for.
"""

import json
import socketserver
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

FOLDER = Path(sys.argv[1])
TOKEN = "token dummy-token-of-the-mock-github"
REPO = "/repos/acme/shop"
ISSUES = f"{REPO}/issues"
FIRST_PULL = 50
PAGE = 2
TURN = threading.Lock()

Answer = tuple[int, dict[str, str], Any]


def load(name: str) -> Any:
    path = FOLDER / name
    return json.loads(path.read_text()) if path.exists() else None


def save(name: str, value: Any) -> None:
    draft = FOLDER / "server.draft"
    draft.write_text(json.dumps(value))
    draft.rename(FOLDER / name)


def page_of(items: list[Any], path: str, query: dict[str, str]) -> Answer:
    page = int(query.get("page", "1"))
    headers = {}
    if page * PAGE < len(items):
        path = path.replace("/repos/acme/shop", "/repositories/1")
        headers["Link"] = (
            f'<https://api.github.com{path}?{urlencode({**query, "page": page + 1})}>; rel="next"'
        )
    return 200, headers, items[(page - 1) * PAGE : page * PAGE]


def graphql(body: Any) -> Answer:
    pulls = load("pulls.json") or []
    if "createPullRequest" in body["query"]:
        new = body["variables"]["input"]
        owner, _, branch = new["headRefName"].rpartition(":")
        pull = {
            "url": f"https://github.com/acme/shop/pull/{FIRST_PULL + len(pulls)}",
            "state": "OPEN",
            "headRefOid": "",
            "headRefName": branch,
            "baseRefName": new["baseRefName"],
            "headRepositoryOwner": {"login": owner or "acme"},
            "isCrossRepository": bool(owner),
            "title": new["title"],
            "body": new["body"],
            "mergeCommit": None,
        }
        save("pulls.json", [*pulls, pull])
        return (
            200,
            {},
            {
                "data": {
                    "createPullRequest": {
                        "pullRequest": {"id": "PR_1", "url": pull["url"]}
                    }
                }
            },
        )
    repository: dict[str, Any] = {
        "id": "R_1",
        "name": "shop",
        "owner": {"login": "acme"},
        "viewerPermission": "WRITE",
    }
    if "pullRequests" in body["query"]:
        branch = body["variables"].get("headBranch")
        nodes = [it for it in pulls if it.get("headRefName", branch) == branch]
        repository = {"pullRequests": {"nodes": nodes}}
    return (
        200,
        {},
        {
            "data": {
                "repo_000" if "repo_000" in body["query"] else "repository": repository
            }
        },
    )


def git(*args: str) -> subprocess.CompletedProcess[str]:
    argv = ["git", "-C", str(FOLDER / "origin"), *args]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def pull_state(pull: dict[str, Any]) -> dict[str, Any]:
    sides = {}
    for side in ["head", "base"]:
        branch = pull[f"{side}RefName"]
        tip = git("rev-parse", "--verify", branch).stdout.strip()
        sides[side] = {"ref": branch, "sha": tip or "0" * 40}
    merge = git("merge-tree", "--write-tree", *(it["sha"] for it in sides.values()))
    return {
        "state": "open" if pull["state"] == "OPEN" else "closed",
        "merged": pull["state"] == "MERGED",
        "merge_commit_sha": (pull["mergeCommit"] or {}).get("oid"),
        "mergeable": merge.returncode == 0,
        **sides,
    }


def about_pulls(
    method: str, path: str, query: dict[str, str], body: Any
) -> Answer | None:
    pulls = load("pulls.json") or []
    extras = [load(f"pull-{FIRST_PULL + n}.json") or {} for n in range(len(pulls))]
    match path.removeprefix(f"{REPO}/").split("/"):
        case ["collaborators", login, "permission"]:
            return (
                200,
                {},
                {"permission": (load("people.json") or {}).get(login, "read")},
            )
        case ["actions", "jobs", job, "logs"]:
            return 302, {"Location": f"https://api.github.com{REPO}/storage/{job}"}, ""
        case ["storage", job]:
            return 200, {}, (FOLDER / f"log-{job}").read_text()
        case ["commits", commit, kind]:
            field = "statuses" if kind == "status" else "check_runs"
            found = [it for one in extras for it in one.get(field, {}).get(commit, [])]
            _, _, page = page_of(found, path, query)
            return 200, {}, {"total_count": len(found), field: page}
        case ["pulls" | "issues" as kind, number, *part] if int(number) >= FIRST_PULL:
            index = int(number) - FIRST_PULL
            if method == "PATCH":
                pulls[index]["baseRefName"] = body["base"]
                save("pulls.json", pulls)
            if not part:
                return 200, {}, pull_state(pulls[index])
            items = extras[index].setdefault(
                "conversation" if kind == "issues" else part[0], []
            )
            if method == "POST":
                own = {"user": {"login": "owner"}, "author_association": "OWNER"}
                items.append({**body, **own, "id": 7000 + len(items)})
                save(f"pull-{number}.json", extras[index])
            return page_of(items, path, query)
    return None


def answer(method: str, target: str, body: Any) -> Answer:
    path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
    refusal = load("refuse")
    if refusal and refusal["times"] > 0 and refusal["match"] in f"{method} {target}":
        save("refuse", {**refusal, "times": refusal["times"] - 1})
        return (
            refusal["status"],
            refusal.get("headers", {}),
            {"message": "Refused by the test"},
        )
    if path == "/graphql":
        return graphql(body)
    if found := about_pulls(method, path, query, body):
        return found
    if path == ISSUES:
        issues = sorted(
            (load(file.name) for file in FOLDER.glob("[0-9]*.json")),
            key=lambda issue: issue["number"],
        )
        wanted = [
            it
            for it in issues
            if it["state"] == query["state"] and query["labels"] in it["labels"]
        ]
        return page_of(
            [{**it, "comments": len(it["comments"])} for it in wanted], path, query
        )
    number, _, part = path.removeprefix(f"{ISSUES}/").partition("/")
    issue = load(f"{number}.json") if number.isdigit() else None
    if issue is None:
        return 404, {}, {"message": "Not Found"}
    if method == "GET":
        return page_of(issue[part], path, query)
    if part == "comments":
        issue["comments"].append(
            {**body, "user": {"login": "owner"}, "author_association": "OWNER"}
        )
    else:
        issue.update(body)
    save(f"{number}.json", issue)
    return 200, {}, {}


class Handler(BaseHTTPRequestHandler):
    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", "0")))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def serve(self) -> None:
        body = json.loads(self.read_body() or "null")
        while (FOLDER / "stall").exists():
            time.sleep(0.05)
        with TURN:
            if self.headers.get("Authorization") == TOKEN:
                status, headers, value = answer(
                    self.command, self.path.removeprefix("/api/v3"), body
                )
            else:
                status, headers, value = 401, {}, {"message": "Bad credentials"}
            with (FOLDER / "requests").open("a") as log:
                log.write(f"{self.command} {self.path} {status}\n")
        is_text = isinstance(value, str)
        content = (value if is_text else json.dumps(value)).encode()
        self.send_response(status)
        for name, text in {
            **headers,
            "Content-Type": "text/plain" if is_text else "application/json",
            "Content-Length": str(len(content)),
        }.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, format: str, *args: Any) -> None:
        """The requests file is the log."""


if __name__ == "__main__":
    with socketserver.ThreadingUnixStreamServer(
        str(FOLDER / "socket"), Handler
    ) as server:
        print("listening", flush=True)
        server.serve_forever()
