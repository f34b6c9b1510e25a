"""What a newcomer gets wrong, or meets on a machine that is not like ours."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from buzznode.cli.arguments import command_words
from buzznode.cli.main import buzznode
from buzznode.custody.signer import Signer
from buzznode.nostr import nip19
from tests.support.node import on_request, reply

NPUB = nip19.npub(Signer().pubkey)


def launch(node, *arguments, **pipes):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | pipes
    return subprocess.Popen([*node.command, *arguments], env=node.env, cwd=node.folder, **pipes)


def test_mistakes_get_a_message_and_no_traceback(node_process):
    assert "buzznode init" in node_process.run("status", status=1).stderr
    node_process.run("init")
    node_process.start()
    mistakes = {
        ("init",): "already holds a node",
        ("up",): "`buzznode open`",
        ("send", "nowhere", "hi"): "nowhere",
        ("send", "general", " "): "error: ",
        ("send", "general", "\udcff"): "error: ",
        ("read", "general", "--thread", "abcdef12"): "abcdef12",
        ("read", "general", "--community", "other"): "no community is called 'other'",
        ("agent", "add", "Pi", "--type", "pi"): "--permissions trusted",
        ("agent", "add", "X", "--type", "nonesuch"): "no agent type 'nonesuch'",
        ("agent", "stop", "Nobody"): "no agent called 'Nobody'",
        ("agent", "move", "Nobody"): "then sync or exchange",
        ("member", "add", NPUB[:-1]): "mistyped or cut short",
        ("member", "add", nip19.encode("nsec", bytes(32))): "that is a secret key",
        ("member", "add", NPUB, "--allow", "Nobody"): "no agent called 'Nobody'",
        ("channel", "bind", "general", ".", "--worktree"): "a git repository with a commit",
        ("channel", "delete", "general"): "add --yes",
        ("send", "general", "hi", "--file", "~nobody-here/x"): "No such file",
        ("demo", "--keep", "home/lock/under"): "Not a directory",
    }
    for arguments, words in mistakes.items():
        finished = node_process.run(*arguments, status=1)
        assert (words in finished.stderr, "Traceback" in finished.stderr, finished.stdout) == (
            True,
            False,
            "",
        )
    assert len(node_process.call("member.list")) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["stats"], "Did you mean 'status'"),
        (["-h"], "machine can run, and say how to fix the rest."),
        (["channel", "bind", "general", "nowhere"], "'nowhere' does not exist"),
        (["db", "restore", "nowhere.zip"], "'nowhere.zip' does not exist"),
        (["wakes", "--state", "asleep"], "'asleep' is not one of 'queued'"),
    ],
)
def test_help_that_needs_no_node(arguments, words):
    assert words in " ".join(CliRunner().invoke(buzznode, arguments).output.split())


def test_only_a_commands_files_become_full_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my agent.js").touch()

    assert command_words(f"node 'my agent.js' {'x' * 300}") == [
        "node",
        str(tmp_path / "my agent.js"),
        "x" * 300,
    ]


@pytest.mark.slow
def test_a_mention_that_nobody_will_answer_says_so(node_process):
    node = node_process
    node.run("init")
    node.add_agent("Echo", on_request("", reply("here")))

    assert "the node is not running" in node.run("send", "general", "@Echo hello").stderr
    node.start().settle()
    assert "nothing to wait for" in node.run("send", "general", "hello", "--wait").stderr
    assert "answered" in node.run("wakes", "--all").stdout
    node.add_agent("Other")
    assert "another agent's" in node.run("agent", "activity", "Other", 1, status=1).stderr


@pytest.mark.slow
def test_pipes_as_windows_and_a_full_disk_have_them(node_process):
    node = node_process.start()
    node.env["PYTHONIOENCODING"] = "cp1252"

    launch(node, "send", "general", "-", stdin=subprocess.PIPE).communicate("\ufeff🐝\r\nbuzz\r\n".encode())
    assert node.texts() == ["🐝\nbuzz"]
    assert "🐝" in node.run("read", "general").stdout
    _, said = launch(node, "send", "general", "-", stdin=subprocess.PIPE).communicate(b"caf\xe9")
    assert b"standard input is not UTF-8" in said
    with Path("/dev/full").open("wb") as full:
        _, said = launch(node, "read", "general", stdout=full).communicate()
    assert said == b"error: the disk is full: free some space and try again\n"


@pytest.mark.slow
def test_ctrl_c_is_the_plain_end_of_following(node_process):
    node_process.start().call("message.send", channel="general", text="hello")
    with launch(node_process, "read", "general", "--follow") as following:
        following.stdout.readline()
        following.send_signal(signal.SIGINT)
        assert (following.communicate()[1], following.returncode) == (b"", 0)


@pytest.mark.slow
def test_a_command_of_several_steps_asks_for_the_passphrase_once(node_process):
    node = node_process
    node.run("init")
    node.add_agent("Echo")
    passphrase, seen = node.env.pop("BUZZNODE_PASSPHRASE"), b""
    keyboard, terminal = os.openpty()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)

    with launch(node, "member", "add", NPUB, "--allow", "Echo", start_new_session=True, **pipes) as adding:
        os.close(terminal)
        with suppress(OSError):  # the terminal has closed
            while shown := os.read(keyboard, 1000):
                seen += shown
                if seen.endswith(b": "):
                    os.write(keyboard, f"{passphrase}\n".encode())
    os.close(keyboard)

    assert (adding.returncode, seen.count(b"Passphrase")) == (0, 1)


@pytest.mark.slow
def test_an_exported_key_opens_with_the_passphrase_for_files(node_process):
    owner = node_process.json("init")["owner"]
    node_process.env["BUZZNODE_FILE_PASSPHRASE"] = "another"
    node_process.run("key", "export", "key.txt")

    assert node_process.json("init", "--key-file", "key.txt", "--home", "second")["owner"] == owner


@pytest.mark.slow
def test_signing_in_runs_a_program_that_is_not_on_the_path(node_process):
    node_process.run("init")
    goose = node_process.folder / ".local/bin/goose"
    goose.parent.mkdir(parents=True)
    goose.write_text('#!/bin/sh\nread answer; echo "$1 $answer ${BUZZNODE_PASSPHRASE-no secret}"; exit 3\n')
    goose.chmod(0o755)

    signed = node_process.run("agent", "sign-in", "goose", stdin="typed\n", status=3)

    assert signed.stdout == "configure typed no secret\n"
