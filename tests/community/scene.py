"""A small community with one of each sort of member and channel."""

import json
from contextlib import asynccontextmanager
from itertools import count

from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from tests.support.community import create_channel, enrol, publish, scratch_community


class Scene(dict):
    """Names for keys, channels and events, which stand for them in tags."""

    def __init__(self, community):
        self.community = community
        self.signers = {"founder": community.owner}
        self._nonces = count()

    def __missing__(self, text):
        return self.signers[text].pubkey if text in self.signers else text

    def sign(self, author, kind, tags="", content="", at=None):
        """`tags` reads like `h=lobby e=post,,reply`."""
        parsed = [tag.replace("=", ",", 1).split(",") for tag in tags.split()]
        for tag in parsed:
            if tag[0] in ("h", "e", "p", "d", "agent", "replaced-by"):
                tag[1] = self[tag[1]]
        return self.signers[author].sign(kind, [*parsed, ["n", str(next(self._nonces))]], content, at)

    async def do(self, *event):
        signed = self.sign(*event)
        await self.community.publish(signed)
        return signed.id

    async def answer(self, *event):
        """The OK's message, with `no` in front if it is a refusal."""
        try:
            return await self.community.publish(self.sign(*event))
        except Refused as refusal:
            return f"no {refusal}"

    async def dm(self, *request):
        response = json.loads((await self.answer(*request)).removeprefix("response:"))
        return response["channel_id"], response["created"]

    def since(self, seq, kind):
        return [entry.event for entry in self.community.log.where("seq > ? AND kind = ?", seq, kind)]


@asynccontextmanager
async def scene_in(folder):
    async with scratch_community(folder) as community:
        scene = Scene(community)
        people = scene.signers
        people["boss"] = await enrol(community, "admin")
        for name in ("creator", "admin", "member", "guest", "outsider"):
            people[name] = await enrol(community)
        people |= {"agent": Signer(), "stranger": Signer()}
        await publish(community, people["agent"], 0, [people["member"].attest(scene["agent"])], "{}")
        roles = [["p", scene[name], name] for name in ("admin", "member", "guest")] + [
            ["p", scene["agent"], "bot"]
        ]
        for name, visibility, tags in (
            ("lobby", "open", []),
            ("plans", "private", []),
            ("news", "open", [["join_role", "guest"]]),
            ("old", "open", [["archived", "true"]]),
        ):
            scene[name] = await create_channel(
                community, people["creator"], name, visibility=visibility, tags=roles + tags
            )
        scene["post"] = await scene.do("member", kinds.MESSAGE, "h=plans", "a post")
        scene["reply"] = await scene.do("agent", kinds.MESSAGE, "h=plans e=post,,reply", "a reply")
        scene["question"] = await scene.do("member", kinds.FORUM_POST, "h=lobby", "a question")
        scene["nothing"], scene["nowhere"] = "e" * 64, "00000000-0000-4000-8000-000000000000"
        yield scene
