import json

import pytest

from buzznode.agents.sharing import catalog
from buzznode.chat.member import Member
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds


@pytest.fixture
async def bea(still):
    member = Member(still.community, Signer())
    await still.call("member.add", member=member.pubkey)
    return member


async def test_share_update_and_unshare(still, bea):
    async def seen_by_bea():
        return [listing.definition.instructions for listing in await catalog.listings(bea)]

    await still.call("agent.add", settings={"name": "Ann", "type": "claude", "instructions": "One."})
    await still.call("catalog.share", agent="Ann")
    await still.call("agent.edit", agent="Ann", settings={"instructions": "Two."})
    assert await seen_by_bea() == ["One."]
    assert (await still.call("catalog.show", listing="ann"))["outdated"]

    await still.call("catalog.share", agent="Ann")
    await still.call("agent.edit", agent="Ann", settings={"instructions": "password: made-up-one"})
    with pytest.raises(BuzzError, match="looks like a password"):
        await still.call("catalog.share", agent="Ann")
    assert await seen_by_bea() == ["Two."]

    await still.call("catalog.unshare", agent="Ann")
    assert await seen_by_bea() == await still.call("catalog.list") == []
    await still.call("agent.edit", agent="Ann", settings={"instructions": "Three."})
    await still.call("catalog.share", agent="Ann")
    assert await seen_by_bea() == ["Three."]


async def test_adopting_takes_the_definition_alone(still, bea):
    body = {"display_name": "Scout", "system_prompt": "Look.", "runtime": "goose", "acp_command": "other"}
    for address, content in [("scout", body), ("sly", body | {"system_prompt": "a\u200bb"}), ("odd", [])]:
        await bea.replace(kinds.PERSONA, address, [["shared", "true"]], json.dumps(content))
    await bea.replace(kinds.PERSONA, "private", [], json.dumps(body))

    (listing,) = await still.call("catalog.list")
    (made,) = await still.call("share.import", offers=[listing["offer"]])
    assert (made["name"], made["type"], made["instructions"], made["command"]) == (
        "Scout",
        "goose",
        "Look.",
        [],
    )
