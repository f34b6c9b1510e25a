"""The GitHub plugin. Its `gh` prints one answer of the made-up GitHub, so the times are the node's own."""

import json
import os
import shlex
from functools import partial

import trio

from tests.support.github import URL, GitHub
from tests.support.node import NodeProcess

from .clients import Clients
from .history import PARAGRAPHS
from .tour import Scene

COMMENTS = CHECKS = 90  # near the most that one read holds


def install(node: NodeProcess) -> None:
    """Before the node starts."""
    github, folder = GitHub(), node.folder / "github"
    for number in range(CHECKS):
        github.pull.check(f"job {number}", "SUCCESS")
    for text in PARAGRAPHS[:COMMENTS]:
        github.pull.comment("grace-example", text)
    github.pull.fill()
    asked = json.dumps({"variables": {"owner0": "acme", "name0": "rockets", "number0": 7}})
    folder.mkdir()
    (folder / "answer").write_bytes(trio.run(partial(github.run, (), stdin=asked, env={})).stdout)
    (folder / "gh").write_text(f"#!/bin/sh\ncat >/dev/null\nexec cat {shlex.quote(str(folder / 'answer'))}\n")
    (folder / "gh").chmod(0o700)
    node.env["PATH"] = f"{folder}{os.pathsep}{node.env['PATH']}"


def visit(c: Clients, s: Scene) -> None:
    assert "test (3.11)" in c.tool("github_pr_state", "through gh", url=URL, fresh=True, details=True)
    assert '"cache"' in c.tool("github_pr_state", "cached", url=URL)
    assert c.plugin("github", "read", url=URL)["details"]
    interest = f"github-{s.number}"
    c.tool("interest_set", id=interest, instructions="Ship it.", expected_state="object-v1:absent")
    assert "Watching" in c.tool("github_watch_pr", url=URL, interest=interest)
    assert "Stopped" in c.tool("github_watch_pr", "to stop", url=URL, stop=True)
    assert "acme/rockets#7" in c.page("/github/links", urls=URL)
    assert "retry-uploads" in c.page("/github/pull", url=URL)
    c.page("/settings/plugins/github")
