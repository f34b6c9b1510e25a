"""A deletion with no `h` tag, on a node that never had its target."""

import pytest

from buzznode.nostr import kinds
from buzznode.sync import plain
from buzznode.sync.direct import exchange
from tests.support.community import publish
from tests.support.peers import history, sync, team_in
from tests.sync.files.team import carry
from tests.sync.network.test_mailbox import pair
from tests.sync.network.test_plain import mirrored


async def delete_without_channel(node, message):
    return (await publish(node.community, node.owner, kinds.DELETION, [["e", message]], age=5)).id


def waiting(node):
    return [row[0] for row in node.community.log.db.rows("SELECT lower(hex(id)) FROM waiting")]


@pytest.mark.parametrize("deleter", ["listens", "dials"])
async def test_it_crosses_a_link_once(tmp_path, monkeypatch, deleter):
    crossed, real = [], exchange.replicate

    async def replicate(community, events, origin):
        crossed.extend(event.id for event in events)
        return await real(community, events, origin)

    monkeypatch.setattr(exchange, "replicate", replicate)
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo", serve=False)
        await sync(bo)
        author, other = (ada, bo) if deleter == "listens" else (bo, ada)
        deletion = await delete_without_channel(author, await author.send("a slip"))
        await sync(bo, bo)
        await ada.call("channel.create", name="more")  # which has each end gather its ids afresh
        await sync(bo, bo)
        assert waiting(other) == [deletion] and crossed.count(deletion) == 1


@pytest.mark.parametrize("middle", ["listens", "dials"])
async def test_it_goes_on_by_link_to_whoever_holds_its_target(tmp_path, middle):
    async with team_in(tmp_path) as team:
        bo = await team.node("Bo")
        ada = await team.member(bo, "Ada", serve=False)
        cy = await team.member(bo, "Cy")
        await sync(ada, cy, ada)
        await cy.call("peer.remove", peer="1")
        slip = await ada.send("a slip")
        await carry(ada, cy)
        deletion = await delete_without_channel(ada, slip)
        await sync(ada)
        assert waiting(bo) == [deletion]

        dialler, listener = (cy, bo) if middle == "listens" else (bo, cy)
        url = f"ws://127.0.0.1:{listener.services.port}/c/{bo.community.id}"
        await dialler.call("peer.add", url=url)
        await sync(dialler)
        assert history(ada) == history(bo) == history(cy) and not waiting(bo)


async def test_by_mailbox_it_is_acknowledged_and_goes_on_to_whoever_holds_its_target(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team)
        cy = await team.member(ada, "Cy", serve=False)
        await sync(ada, cy, ada, bo, cy, bo, ada)
        await cy.call("peer.remove", peer="1")
        slip = await cy.send("a slip")
        await carry(cy, ada)
        deletion = await delete_without_channel(cy, slip)
        await carry(cy, bo)
        assert waiting(bo) == [deletion]
        await sync(ada, bo, ada)
        assert slip not in history(ada) and deletion in history(ada) and not waiting(bo)

        deletion = await delete_without_channel(ada, await ada.send("another"))
        await sync(ada, bo, ada, bo)
        posted = len(relay.events)
        await sync(ada, bo)
        assert waiting(bo) == [deletion] and len(relay.events) == posted


async def test_it_is_fetched_from_a_mirror_once(tmp_path, monkeypatch):
    fetched, real = [], plain.replicate

    async def replicate(community, events, origin):
        fetched.extend(event.id for event in events)
        return await real(community, events, origin)

    async with team_in(tmp_path) as team:
        _, ada, bo = await mirrored(team)
        await ada.call("peer.pause")
        deletion = await delete_without_channel(ada, await ada.send("a slip"))
        await ada.call("message.delete", message=await ada.send("so that another deletion is the latest"))
        await ada.call("sync.once", peer="1")
        await sync(bo)
        monkeypatch.setattr(plain, "replicate", replicate)
        await sync(bo)
        assert waiting(bo) == [deletion] and deletion not in fetched
