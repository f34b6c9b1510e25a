"""What other nodes and a hosted relay see of teams, pictures, the catalog and a deletion."""

import base64
from io import BytesIO

import pytest
from PIL import Image

from buzznode.agents.life.pictures import picture_of
from buzznode.chat.teams import shortcuts
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from tests.support.hosted_buzz import hosted_buzz
from tests.support.peers import sync, team_in
from tests.sync.hosted.scene import Scene


async def test_a_members_node_follows_an_agent_from_its_sharing_to_its_deletion(tmp_path):
    async def names(operation):
        return [each.get("name") or each["offer"]["definition"]["name"] for each in await bea.call(operation)]

    async with team_in(tmp_path) as nodes:
        ada = await nodes.node("Ada")
        bea = await nodes.member(ada, "Bea", serve=False)
        key = (await ada.call("agent.add", settings={"name": "Ann", "type": "claude"}))["pubkey"]
        Image.new("RGB", (9, 9), "teal").save(photo := BytesIO(), "PNG")
        await ada.call("picture.set", agent="Ann", data=base64.b64encode(photo.getvalue()).decode())
        await ada.call("team.create", name="Crew", members=["Ann"], instructions="Be brief.")
        await ada.call("catalog.share", agent="Ann")
        card = await ada.call("share.send", agent="Ann", channel="general")
        await sync(bea)
        assert shortcuts(bea.community, bea.owner.pubkey, [key]) == {"crew": [key]}
        assert await names("catalog.list") == ["Ann"]
        assert picture_of(bea.community, key).dim == "9x9"
        assert (await bea.call("share.preview", message=card["id"]))["definition"]["name"] == "Ann"

        await ada.call("life.delete", agent="Ann")
        await sync(bea)
        assert await names("catalog.list") == []
        assert key in bea.community.state.archived
        assert key not in bea.community.state.channels[bea.general].members


async def test_the_key_waits_for_a_hosted_relay_to_confirm(tmp_path):
    async with hosted_buzz() as buzz, (scene := Scene(buzz, tmp_path)).node() as node:
        key = (await node.add_agent("Ann")).pubkey
        await node.call("catalog.share", agent="Ann")
        await node.sync()
        assert key in buzz.channels[scene.general]["members"] and buzz.stored(kinds.AGENT_RECORD)

        buzz.go_offline()
        for _ in range(2):  # by the second try, the first step is already done here
            with pytest.raises(BuzzError, match="keeps its key"):
                await node.call("life.delete", agent="Ann")

        buzz.online = True
        await node.call("life.delete", agent="Ann")
        assert not list(node.runner.agents)
        assert key not in buzz.channels[scene.general]["members"] and not buzz.stored(kinds.AGENT_RECORD)
        assert not any(["shared", "true"] in event["tags"] for event in buzz.stored(kinds.PERSONA))
