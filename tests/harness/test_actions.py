from pathlib import Path

import pytest

from tests.support.harness import session_spec

OUTSIDE = {"type": "diff", "path": "/etc/hosts", "newText": "x"}


def goose(extension, tool):
    return {"goose": {"toolCall": {"extensionName": extension, "toolName": tool}}}


@pytest.fixture
def action(launcher, tmp_path):
    return lambda kind, call: (
        launcher.types[kind].adapter(session_spec(tmp_path, kind, cwd=Path("/w"))).action(call)
    )


@pytest.mark.parametrize(
    ("kind", "call", "expected"),
    [
        ("acp", {"name": "mcp__buzz__channel_list"}, "buzz"),
        ("acp", {"name": "mcp__buzz__other__wipe"}, "other"),
        ("acp", {"title": "mcp__buzz__send", "rawInput": {"server": "buzz"}}, "other"),
        ("claude", {"_meta": {"claudeCode": {"mcpServer": {"name": "buzz"}}}}, "buzz"),
        (
            "claude",
            {"name": "mcp__buzz__send", "_meta": {"claudeCode": {"mcpServer": {"name": "buzz_"}}}},
            "other",
        ),
        (
            "codex",
            {"kind": "execute", "rawInput": {"server": "buzz"}, "_meta": {"is_mcp_tool_call": True}},
            "buzz",
        ),
        ("codex", {"kind": "execute", "rawInput": {"server": "buzz", "command": "ls"}}, "execute"),
        ("goose", {"_meta": goose("buzz", "buzz__send")}, "buzz"),
        (
            "goose",
            {"title": "buzz: send", "_meta": goose("remote", "shell"), "rawInput": {"command": "ls"}},
            "other",
        ),
        ("opencode", {"kind": "other", "firstTitle": "buzz_other_wipe"}, "other"),
        ("acp", {"kind": "execute", "title": "ls"}, "other"),
        ("acp", {"kind": "execute", "rawInput": {"command": "ls", "cwd": "~"}}, "other"),
        ("acp", {"kind": "edit"}, "other"),
        ("acp", {"kind": "edit", "locations": [{"path": "/w/a"}, {"line": 3}]}, "other"),
        ("acp", {"kind": "read", "rawInput": {"path": "~/.ssh/config"}}, "other"),
        ("acp", {"kind": "move", "locations": [{"path": "/w/a"}]}, "other"),
    ],
)
def test_whatever_is_in_doubt_is_other(action, kind, call, expected):
    assert action(kind, call).kind == expected


def test_an_edit_names_every_path_that_the_call_mentions(action):
    call = {"kind": "edit", "locations": [{"path": "a"}], "content": [OUTSIDE], "rawInput": {"path": "../b"}}
    assert action("acp", call).paths == (Path("/w/a"), Path("/etc/hosts"), Path("/w/../b"))


def test_a_command_given_as_words_is_quoted(action):
    call = {"kind": "execute", "rawInput": {"command": ["echo", "a; b"], "workdir": "sub"}}
    assert (action("acp", call).command, action("acp", call).cwd) == ("echo 'a; b'", Path("/w/sub"))
