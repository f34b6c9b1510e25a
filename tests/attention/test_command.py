"""The command source, with real processes and a scripted agent."""

import json

import psutil
import pytest
import trio

from buzznode.errors import BuzzError
from buzznode.plugins.attention import command
from tests.support.attention import ABSENT, running_rig
from tests.support.node import running_node


def set_up(line, **fields):
    """A scripted agent's rule that makes a command watch."""
    watch = {"provider": "attention/command", "config": {"command": ["sh", "-c", line]}} | fields
    steps = [
        ("interest_set", {"id": "logs", "instructions": "Read them."}),
        ("watch_add", {"interest": "logs", "id": "w", "type": "source"} | watch),
        ("send", {"text": "Watching."}),
    ]
    return {
        "when": "Request: .*begin|<attention-enabled>",
        "steps": [
            {"tool": n, "args": a | ({} if n == "send" else {"expected_state": ABSENT})} for n, a in steps
        ],
    }


@pytest.fixture(autouse=True)
def no_gathering(monkeypatch):
    monkeypatch.setattr(command, "FLUSH_SECONDS", 0)


async def begin(node, line, *, permissions="trusted", **fields):
    await node.add_agent("Scout", set_up(line, **fields), permissions=permissions)
    await node.call("attention.switch", agent="Scout", on=True)
    await node.send("@Scout begin")


async def outputs(node, count):
    def done():
        wakes = [w for w in node.runner.wakes.latest(99) if w.source == "attention" and not w.is_open]
        return len(wakes) >= count and wakes[::-1]

    return [json.loads(wake.text) for wake in await node.until(done)]


def has_watch(node):
    return bool(list(node.services.attention.book.watches()))


async def test_a_command_has_buzz_as_its_agent_until_the_watch_ends(node):
    line = 'buzz send --text "from the command" >&2; sleep 600 & echo "$! $BUZZ_GRANT"; wait'
    await begin(node, line, channel="general")
    (delivery,) = await outputs(node, 1)
    pid, token = delivery["output"].split()
    assert "from the command" in await node.texts()
    assert node.runner.grants.find(token).member.pubkey == node.runner.agents.find("Scout").pubkey
    descendant = psutil.Process(int(pid))

    await node.call("attention.remove", agent="Scout", watch="w")
    gone, _ = await trio.to_thread.run_sync(psutil.wait_procs, [descendant], 30)
    assert (gone, node.runner.grants.find(token)) == ([descendant], None)


async def test_a_failure_is_told_with_the_status_and_stderr_and_no_output_is_lost(rig):
    await rig.edit_agent(permissions="trusted")
    await rig.watch_command("sh", "-c", r"echo trouble >&2; printf 'caf\303\251\377'; exit 3")
    *printed, failure = await outputs(rig, 2)
    assert printed == [{"output": "café\ufffd"}]
    assert failure["output"] == "The command exited with status 3. The end of its stderr:\ntrouble"


async def test_a_command_that_prints_a_lot_is_held_back_and_completes(rig):
    await rig.edit_agent(permissions="trusted")
    await rig.watch_command("seq", "50000")
    await rig.until(lambda: not has_watch(rig))
    pieces = [delivery["output"] for delivery in await outputs(rig, 1)]
    assert "".join(pieces).split() == [str(number) for number in range(1, 50_001)]
    assert max(map(len, pieces)) <= command.FLUSH_CHARACTERS


async def test_a_program_that_cannot_start_is_told(rig):
    await rig.edit_agent(permissions="trusted")
    await rig.watch_command("no-such-program")
    assert "Cannot run no-such-program" in (await outputs(rig, 1))[0]["output"]


async def test_under_ask_a_command_waits_for_the_owner_once(tmp_path):
    ran = tmp_path / "ran"
    line = f"echo >> {ran}; echo hello; sleep 600"
    async with running_node(tmp_path) as node:
        await begin(node, line, permissions="ask")
        await node.until(node.runner.approvals.waiting)
    async with running_node(tmp_path) as node:
        (request,) = await node.until(node.runner.approvals.waiting)
        assert (request.command, request.watch, ran.exists()) == (f"sh -c '{line}'", "w", False)
        await node.call("approval.decide", approval=request.id, allow=True)
        await outputs(node, 1)
    async with running_node(tmp_path) as node:
        await outputs(node, 2)
        assert (ran.read_text(), node.runner.approvals.waiting()) == ("\n\n", [])


async def test_a_changed_command_asks_again_and_a_denied_one_is_disabled(rig):
    await rig.watch_command("sleep", "600")
    await rig.advance(86_400)
    (request,) = await rig.call("approval.list")
    assert (request["state"], (await rig.show("w"))["condition"]) == (
        "pending",
        "It waits for the owner's approval.",
    )
    await rig.call("approval.decide", approval=request["id"], allow=True)

    await rig.change("watch_update", "w", config={"command": ["touch", "made"]})
    (request,) = await rig.call("approval.list")
    await rig.call("approval.decide", approval=request["id"], allow=False)
    await rig.idle()
    assert (await rig.show("w"))["object"]["status"] == "disabled"
    assert ["did not allow" in turn.prompt for turn in rig.turns] == [True]
    assert list(rig.folder.rglob("made")) == []


async def test_withdrawing_trust_stops_a_command_until_it_is_approved(rig):
    await rig.edit_agent(permissions="trusted")
    await rig.watch_command("sh", "-c", "echo $BUZZ_GRANT; sleep 600")
    token = (await outputs(rig, 1))[0]["output"].strip()
    await rig.edit_agent(permissions="ask")
    await rig.idle()
    assert (rig.runner.grants.find(token), len(await rig.call("approval.list"))) == (None, 1)


async def test_enable_and_retry(node):
    await node.add_agent("Scout", set_up("sleep 600"), permissions="trusted")
    asked = await node.ask("@Scout begin")
    (offer,) = await node.call("attention.offers")
    assert (offer["name"], offer["root"], has_watch(node)) == ("Scout (scripted)", asked, False)

    await node.call("attention.accept", offer=offer["id"])
    await node.call("wake.settle")
    assert (has_watch(node), await node.call("attention.offers")) == (True, [])
    assert await node.texts(thread=asked) == ["@Scout begin", "Watching.", "Watching."]
    with pytest.raises(BuzzError, match="no offer"):
        await node.call("attention.accept", offer=offer["id"])


async def test_an_agent_cannot_run_an_approved_command_afresh_without_asking(rig):
    """It may have rewritten the script that the command runs."""
    await rig.watch_command("sleep", "600")
    (request,) = await rig.call("approval.list")
    await rig.call("approval.decide", approval=request["id"], allow=True)
    await rig.idle()
    for action in ("pause", "resume"):
        await rig.call(f"attention.{action}", agent="Scout", watch="w")
        await rig.idle()
    assert await rig.call("approval.list") == []

    await rig.change("watch_enable", "w")
    assert len(await rig.call("approval.list")) == 1


async def test_output_that_was_not_yet_queued_outlasts_a_stop(tmp_path, clock, monkeypatch):
    was_read, announce = trio.Event(), command._Output._announce
    monkeypatch.setattr(command._Output, "_announce", lambda self: (announce(self), was_read.set()))
    async with running_rig(tmp_path, clock) as rig:
        monkeypatch.setattr(command, "FLUSH_SECONDS", 60)
        await rig.edit_agent(permissions="trusted")
        await rig.watch_command("sh", "-c", "[ -e ran ] || { touch ran; echo once; }; sleep 600")
        await was_read.wait()
        assert await rig.history("state") == []
    monkeypatch.setattr(command, "FLUSH_SECONDS", 0)
    for _ in range(2):
        async with running_rig(tmp_path, clock) as rig:
            assert await rig.history("summary") == ["once"]
