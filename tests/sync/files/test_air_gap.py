"""The story of docs/air-gap.md, by the command line, and what a late arrival does to a conversation."""

import time

import pytest

from buzznode.agents.holds import HELD_EMOJI
from buzznode.chat import posting
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.web import unread
from tests.support.node import NodeProcess, on_request, recorded, reply
from tests.sync.files.team import carry, me, team


@pytest.mark.slow
def test_a_mention_crosses_and_its_answer_crosses_back(tmp_path):
    there, back = tmp_path / "for-bob.db", tmp_path / "for-ada.db"
    with NodeProcess(tmp_path / "ada") as ada, NodeProcess(tmp_path / "bob") as bob:
        ada.run("init", "--name", "Ada")
        ada.add_agent("scout", on_request("look", reply("found it")))
        npub = bob.json("init", "--name", "Bob")["npub"]
        ada.start()
        bob.start()
        ada.run("member", "add", npub, "--allow", "scout")
        ada.run("db", "export", there, "--for", npub)
        assert "buzznode community use Ada" in bob.run("db", "import", there).stdout
        bob.run("community", "use", "Ada")

        question = bob.json("send", "general", "@scout look at the logs")["id"]
        bob.run("db", "export", back, "--for", "Ada")
        ada.run("db", "import", back)
        [wake] = ada.json("wakes")
        assert (wake["state"], recorded(ada.folder, "scout")) == ("held", [])
        ada.run("wakes", "release", wake["id"])
        ada.run("send", "general", "@scout look again", "--reply-to", question, "--wait")
        ada.run("db", "export", there, "--for", "Bob")
        bob.run("db", "import", there)
        thread = bob.json_lines("read", "general", "--thread", question)
        assert any(["w", question] in event["tags"] and event["content"] == "found it" for event in thread)

        prompts = recorded(ada.folder, "scout")
        for node in (ada, bob):
            before = node.json("status")
            for file in (there, back):
                report = node.json("db", "import", file)
                assert (report["community"], report["new"], report["waiting"], report["refused"]) == (
                    "Ada",
                    0,
                    0,
                    0,
                )
            assert node.json("status") == before
        assert recorded(ada.folder, "scout") == prompts
        assert "Sound" in bob.run("db", "check").stdout


async def test_the_sender_sees_that_a_mention_is_held(tmp_path):
    async with team(tmp_path, "Ada", "Bob", serve=True) as (ada, bob):
        await ada.add_agent("scout", on_request("look", reply()))
        await carry(ada, bob)
        question = await bob.send("@scout look")
        for node in (bob, ada, bob):
            await node.call("db.exchange", folder=str(tmp_path))
        [pause] = await me(bob).read(Filter(kinds=[kinds.REACTION], tags={"e": [question]}))
        assert (pause.event.content, ada.prompts("scout")) == (HELD_EMOJI, [])


async def test_a_late_arrival_reaches_the_agents_next_prompt(tmp_path):
    async with team(tmp_path, "Ada", "Bob", serve=True) as (ada, bob):
        await ada.add_agent("scout", on_request("look", reply()))
        root = await ada.ask("@scout look")
        await carry(ada, bob)
        await bob.send("the disk is full", reply_to=root)
        await ada.ask("@scout look again", reply_to=root)
        await carry(bob, ada)
        for _ in range(2):
            await ada.ask("@scout look once more", reply_to=root)
        assert ["the disk is full" in prompt for prompt in ada.prompts("scout")] == [
            False,
            False,
            True,
            False,
        ]


async def test_replies_sort_after_their_parents_when_a_clock_is_behind(tmp_path, monkeypatch):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        root = await ada.send("question")
        detail = await ada.send("detail", reply_to=root)
        await carry(ada, bob)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time: now() - 3600)
            patch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
            await posting.send(me(bob), me(bob).channel("general"), "answer", root=root, parent=detail)
        await carry(bob, ada)
        for node in (ada, bob):
            assert await node.texts(thread=root) == ["question", "detail", "answer"]
            assert await node.texts() == ["question", "detail", "answer"]


async def test_a_flat_thread_keeps_its_order_across_three_clocks(tmp_path, monkeypatch):
    async with team(tmp_path, "Ada", "Bob", "Cy") as (ada, bob, cy):
        turns = [(ada, 0), (bob, 3600), (cy, 7200), (bob, 3600), (bob, 3600), (ada, 0), (cy, 7200)]
        last = root = await ada.send("question")
        for number, (node, behind) in enumerate(turns):
            with monkeypatch.context() as patch:
                patch.setattr(time, "time", lambda now=time.time, behind=behind: now() - behind)
                patch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
                last = await node.send(str(number), reply_to=last)
            for other in {ada, bob, cy} - {node}:
                await carry(node, other)
        for node in (ada, bob, cy):
            assert await node.texts(thread=root) == await node.texts() == ["question", *"0123456"]


async def test_a_late_arrival_is_unread(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await me(bob).publish(kinds.MESSAGE, [["h", bob.general]], "earlier", int(time.time()) - 600)
        await ada.send("later")
        await ada.call("unread.clear", channel="general")
        await carry(bob, ada)
        assert (await unread.tallies(ada.services.db, me(ada)))[ada.general].unread == 1


@pytest.mark.parametrize("change", ["member.remove", "channel.edit"])
async def test_shutting_someone_out_hides_nothing_that_was_seen_of_a_clock_that_is_ahead(
    tmp_path, monkeypatch, change
):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):

        async def write(text, ahead):
            with monkeypatch.context() as patch:
                patch.setattr(time, "time", lambda now=time.time: now() + ahead)
                patch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
                await bob.send(text)
            await carry(bob, ada)

        await write("before", 3600)
        await write("to outlast a removal", 30 * 86400)
        shut_out = (
            {"member": "Bob"}
            if change == "member.remove"
            else {"channel": "general", "visibility": "private"}
        )
        await ada.call(change, **shut_out)
        await write("after", 3660)
        assert await ada.texts() == ["before"]
