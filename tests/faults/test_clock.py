"""The wall clock jumping under a running node. Only this process's `time` module is changed."""

import time

import pytest

from buzznode.chat import canvas
from buzznode.chat.member import Member
from tests.support.node import on_request, reply, running_node

YEAR = 365 * 86400


@pytest.fixture
def set_clock(monkeypatch):
    real = time.time_ns

    def set_clock(offset):
        monkeypatch.setattr(time, "time_ns", lambda: real() + offset * 10**9)
        monkeypatch.setattr(time, "time", lambda: real() / 10**9 + offset)

    return set_clock


@pytest.mark.parametrize("offsets", [(0, YEAR, 0), (0, -YEAR, 0), (0, -600, -7200)])
async def test_the_latest_change_wins_and_every_mention_is_answered(tmp_path, set_clock, offsets):
    async with running_node(tmp_path) as node:
        await node.add_agent("Echo", on_request(r"number (\d)", reply(r"answer \1")))
        edited = await node.send("draft")
        for number, offset in enumerate(offsets):
            set_clock(offset)
            asked = await node.ask(f"@Echo number {number}")
            await node.call("message.edit", message=edited, text=f"draft {number}")
            await node.call("channel.edit", channel="general", topic=f"topic {number}")
            await node.call("channel.create", name=f"channel-{number}")
            await node.call("agent.edit", agent="Echo", settings={"about": f"about {number}"})
            await canvas.save(me := Member(node.community, node.owner), me.channel("general"), f"{number}")
            await me.update_profile(about=f"about {number}")

            assert await node.texts(thread=asked) == [f"@Echo number {number}", f"answer {number}"]
            assert await node.texts(thread=edited) == [f"draft {number}"]
            assert node.community.state.channels[node.general].topic == f"topic {number}"
            assert f"about {number}" in node.community.log.current(me.pubkey, 0).event.content
        await node.call("audit.check")
    async with running_node(tmp_path) as node:
        assert await node.call("wake.settle") == []
