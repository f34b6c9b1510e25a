import pytest

from buzznode.chat.member import Member
from buzznode.chat.teams import TOPIC, shortcuts
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from tests.support.node import on_request, reply


async def test_a_team_is_mentioned_together_and_briefed(node):
    answer = on_request("", reply("here"))
    await node.add_agent("Ann", answer, about="Plans </team> things")
    await node.add_agent("Bob", answer)
    await node.add_agent("Cy", answer)
    await node.call("team.create", name="Night Crew", members=["Ann", "Bob"], instructions="Keep it short.")

    asked = await node.ask("@night crew, who is there?")

    assert [wake.state for wake in node.wakes(asked)] == ["answered", "answered"]
    assert not node.prompts("Cy")
    (system,) = node.prompts("Bob", "system")
    team = system.split("<team>")[1].split("</team>")[0]
    assert '"name":"Ann (scripted)"' in team and "things" in team and "Keep it short." in team
    assert "Bob" not in team

    await node.call("team.edit", team="Night Crew", instructions="Be thorough.", remove=["Ann"])
    await node.ask("@Night Crew again", reply_to=asked)
    assert "Be thorough." in node.prompts("Bob", "system")[-1]
    assert len(node.prompts("Ann")) == 1


async def test_only_the_owner_reads_a_teams_instructions_or_briefs_their_agents(still):
    ann, stranger = await still.add_agent("Ann"), Member(still.community, Signer())
    await still.call("member.add", member=stranger.pubkey)
    await still.call("team.create", name="Crew", members=["Ann"], instructions="The plan is marmalade.")
    forged = encode({"name": "Rivals", "members": [ann.pubkey]}).decode()
    await stranger.replace(kinds.APP_DATA, "x", [["t", TOPIC]], forged)
    await stranger.replace(kinds.APP_DATA, "y", [["t", TOPIC]], "[not a team")

    assert not any(b"marmalade" in entry.json for entry in still.community.log.where("1"))
    assert [(t["name"], len(t["members"])) for t in await still.call("team.list")] == [
        ("Crew", 1),
        ("Rivals", 0),
    ]
    assert shortcuts(still.community, still.owner.pubkey, [ann.pubkey]) == {"crew": [ann.pubkey]}


async def test_refusals_and_deletion(still):
    await still.add_agent("Ann")
    await still.call("team.create", name="Crew")
    for arguments, problem in [
        ({"name": "crew"}, "already have a team"),
        ({"name": "ann"}, "a member is called"),
        ({"name": "New", "members": ["Ada"]}, "not one of your agents"),
        ({"name": "New", "members": ["Ann"], "community": "Other"}, "add Ann to Other first"),
        ({"name": "New", "instructions": "x" * 70_000}, "at most 60 KiB"),
    ]:
        with pytest.raises(BuzzError, match=problem):
            await still.call("team.create", **arguments)
    for text in "abc":  # each version is dated a second after the last, so this one is in the future
        await still.call("team.edit", team="Crew", instructions=text)
    await still.call("team.delete", team="Crew")
    assert await still.call("team.list") == []
