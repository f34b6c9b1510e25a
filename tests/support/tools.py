"""An agent's tools, called as one of its conversations would call them, with no agent process."""

import io
import json

import pytest

from buzznode.agents.grants import Grant
from buzznode.agents.places import place_of
from buzznode.chat.member import Member
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError


class Caller:
    def __init__(self, node, agent, channel, root=None):
        self.node, self.agent, self.key = node, agent, agent.pubkey
        self.member = node.runner.agents.member(agent, node.community)
        self.workspace = node.folder / f"{agent.config.name}-workspace"
        self.workspace.mkdir(exist_ok=True)
        place = place_of(agent, node.community, channel, root, "")
        self.grant = Grant(self.member, place, self.workspace, node.runner.wakes)

    def at(self, channel, root=None):
        return Caller(self.node, self.agent, channel, root)

    async def content(self, tool, /, **arguments):
        return await self.node.services.toolbox.call(self.grant, tool, arguments)

    async def __call__(self, tool, /, **arguments):
        return (await self.content(tool, **arguments))[0]["text"]

    async def refused(self, tool, why, /, **arguments):
        with pytest.raises(BuzzError, match=why) as raised:
            await self(tool, **arguments)
        return str(raised.value)

    async def post(self, tool="send", /, **arguments):
        """The event that it sent."""
        return self.node.community.log.get((await self(tool, **arguments)).split()[1]).event

    async def pages(self, tool, /, **arguments):
        """Each page's lines, following `More:`."""
        pages = []
        while True:
            lines = (await self(tool, **arguments)).split("\n")
            if not lines[-1].startswith("More: "):
                return [*pages, lines]
            pages.append(lines[:-1])
            arguments = json.loads(lines[-1].removeprefix("More: "))


async def caller(node, name="Quill", **settings):
    """A stopped agent at the top of `general`, so that mentions of it start no process."""
    return Caller(node, await node.add_agent(name, stopped=True, **settings), node.general)


async def person(node, name):
    """Another member of the community, in `general`."""
    member = Member(node.community, Signer())
    await node.call("member.add", member=member.pubkey)
    await member.update_profile(display_name=name)
    await node.call("channel.add", channel="general", member=member.pubkey)
    return member


def png(size=(4, 4)):
    from PIL import Image

    Image.new("RGB", size, "teal").save(out := io.BytesIO(), "PNG")
    return out.getvalue()


@pytest.fixture
async def quill(node):
    return await caller(node)
