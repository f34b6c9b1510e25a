"""Becoming a hosted relay's peer by each kind of address, and by restoring a backup."""

from urllib.parse import quote

import pytest

from buzznode.errors import BuzzError
from buzznode.nostr import nip49
from tests.support.node import on_request, reply, running_node
from tests.sync.files.test_devices import restored
from tests.sync.hosted.scene import HostedNode


@pytest.mark.parametrize("form", ["invite", "app link", "https", "wss"])
async def test_peer_add_recognises_it_and_adds_it_once(scene, buzz, form):
    buzz.say(scene.grace, scene.general, "hello")
    url = {
        "invite": buzz.invite(),
        "app link": f"buzz://join?relay={quote(buzz.origin, safe='')}&code={buzz.invite().split('/')[-1]}",
        "https": buzz.origin + "/",
        "wss": buzz.origin.replace("http", "ws"),
    }[form]
    async with running_node(scene.folder / "ada", scene.ada, serve=False) as node:
        if form in ("https", "wss"):
            with pytest.raises(BuzzError, match="you are not a member"):
                await node.call("peer.add", url=url)
            assert not await node.call("peer.list") and len(list(node.services.communities)) == 1
            buzz.enrol(scene.ada.pubkey, "member")
        for is_new in (True, False):
            peer = await node.call("peer.add", url=url)
            assert (peer["kind"], peer["joined"], peer["problem"]) == ("hosted", is_new, "")
        assert len(await node.call("peer.list")) == 1
        assert await HostedNode(node.services, node.folder).texts() == ["hello"]


async def test_a_restored_replica_beside_its_original_sends_and_answers_nothing_twice(
    scene, buzz, later, monkeypatch
):
    monkeypatch.setattr(nip49, "COST", 4)
    async with scene.node(serve=True) as node:
        agent = await node.add_agent("Echo", on_request("ping", reply("pong")), respond_to="anyone")
        await node.sync()
        await node.call("peer.pause")
        unsent = await node.send("once")
        later(7200)
        async with restored(node, scene.folder / "copy") as opened:
            copy = HostedNode(opened.services, opened.folder)
            await copy.sync()
            assert buzz.texts() == [] and copy.delivery(unsent)[0] == "refused"
            for each in (node, copy):
                await each.call("peer.pause", paused=False)
                await each.sync()
            assert copy.delivery(unsent)[0] == "sent"

            later(2)
            mention = buzz.say(scene.grace, scene.general, "ping", ["p", agent.pubkey])
            await node.wake_in(mention, "answered")
            later(2)
            await copy.send("from the copy")
            for each in (node, copy, node):
                await each.sync()
                await each.runner.catch_up(each.community)
            expected = ["once", "ping", "pong", "from the copy"]
            assert await node.texts() == await copy.texts() == expected
            assert sorted(buzz.texts()) == sorted(expected) and len(node.prompts("Echo")) == 1
