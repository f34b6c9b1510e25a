import base64
import sys
from io import BytesIO

import apsw
import pytest
from PIL import Image

from buzznode.agents.life.departure import Departure
from buzznode.agents.life.pictures import picture_of
from buzznode.agents.memory import Memory
from buzznode.chat import channels
from buzznode.chat.directory import directory_of
from buzznode.chat.member import Member
from buzznode.community.community import founding_event
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.nip19 import npub
from buzznode.web.api import Call, perform
from tests.support.node import NodeProcess, on_request, running_node

IN_A_COMMUNITY = ["channels", "teams", "catalog", "archived", "record", "left"]
STEPS = ["stopped", *IN_A_COMMUNITY, *IN_A_COMMUNITY, "sessions", "key"]


async def settle_in(node):
    """An agent with something for every step to undo, in two communities."""
    await node.services.communities.add(founding_event(node.owner, "Other"))
    agent = await node.add_agent("Ann")
    await node.call("life.join", agent="Ann", community="Other")
    for community in node.services.communities:
        await channels.create(node.runner.agents.member(agent, community), "hers", visibility="private")
        await node.call("team.create", name="Crew", members=["Ann"], community=community.id)
        await node.call("catalog.share", agent="Ann", community=community.id)
    return agent.pubkey


def traces(node, key):
    found = set()
    for community in node.services.communities:
        listing = community.log.current(node.owner.pubkey, kinds.PERSONA, key)
        present = {
            "channels": any(key in channel.members for channel in community.state.channels.values()),
            "teams": any(key in team.members for team in node.services.teams.own(community)),
            "catalog": listing and listing.event.tag("shared"),
            "archived": key not in community.state.archived,
            "record": community.log.current(node.owner.pubkey, kinds.AGENT_RECORD, key),
        }
        found |= {(community.name, what) for what, is_there in present.items() if is_there}
    return found


def has_key(node, key):
    return bool(node.services.db.value("SELECT 1 FROM keys WHERE pubkey = ?", key))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("done", range(1, len(STEPS)))
async def test_delete_cut_short_after_any_step_keeps_the_key_and_finishes_later(tmp_path, done):
    steps = []

    async def emit(item):
        steps.append(item["step"])
        if len(steps) == done:
            raise Killed

    async with running_node(tmp_path, serve=False) as node:
        key = await settle_in(node)
        assert len(traces(node, key)) == 10
        with pytest.raises(Killed):
            await perform(Call(node.services, None, emit), "life.delete", {"agent": "Ann"})
    assert steps == STEPS[:done]

    async with running_node(tmp_path, serve=False) as node:
        assert has_key(node, key)
        assert len(traces(node, key)) == 10 - sum(step in IN_A_COMMUNITY[:-1] for step in steps)
        assert [agent["status"] for agent in await node.call("agent.list")] == ["deleting"]
        with pytest.raises(BuzzError, match="is being deleted"):
            await node.call("agent.edit", agent="Ann", settings={"stopped": False})
        await node.call("life.delete", agent="Ann")
        assert (traces(node, key), has_key(node, key), list(node.runner.agents)) == (set(), False, [])


_DIES_AFTER_A_NEW_STEP = """
import os, pathlib, signal
from buzznode.cli import main
from buzznode.cli.commands.agent import life
seen = pathlib.Path("steps")
def tell(item):
    if (line := f"{item}\\n") not in seen.read_text():
        seen.write_text(seen.read_text() + line)
        os.kill(os.getpid(), signal.SIGKILL)
life._tell = tell
main.main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
@pytest.mark.slow
def test_delete_killed_after_each_step_in_turn(node_process, tmp_path):
    node_process.run("init", "--name", "Ada")
    key = node_process.add_agent("Ann")["pubkey"]
    (tmp_path / "steps").touch()
    doomed = NodeProcess(tmp_path, command=(sys.executable, "-c", _DIES_AFTER_A_NEW_STEP))
    for step in ["stopped", *IN_A_COMMUNITY, "sessions", "key"]:
        doomed.run("agent", "delete", "Ann", "--yes", status=-9)
        assert f"'{step}'" in (tmp_path / "steps").read_text().splitlines()[-1]
        with apsw.Connection(str(node_process.home / "node.db")) as db:
            assert bool(db.execute("SELECT 1 FROM keys WHERE pubkey = ?", (key,)).fetchall()) == (
                step != "key"
            )
        db.close()
    assert node_process.json("agent", "list") == []


async def test_delete_ends_a_running_turn_and_removes_its_sessions(node):
    await node.add_agent("Ann", on_request("", {"sleep": 600}))
    await node.send("@Ann take your time")
    await node.until(lambda: any(turn.can_steer for turn in node.runner.lanes.turns.values()))
    assert list(node.services.home.sessions.iterdir())
    await node.call("life.delete", agent="Ann")
    assert not node.runner.lanes.turns
    assert not list(node.services.home.sessions.iterdir())


async def test_a_community_out_of_reach_holds_the_key_until_it_is_forgotten(still):
    async def confirm(community, since):
        if community is still.other:
            raise BuzzError("no route")

    async def report(step, community):
        pass

    key = (await still.add_agent("Ann")).pubkey
    await still.call("life.join", agent="Ann", community="Other")
    with pytest.raises(BuzzError, match="not leaving Other"):
        await still.call("life.forget", agent="Ann", community="Other")
    departure = Departure(still.runner, still.services.teams, confirm, report)
    with pytest.raises(BuzzError, match=r"keeps its key\. It could not leave Other: no route"):
        await departure.delete(still.runner.agents.get(key), still.community)
    assert has_key(still, key)
    assert ("Ada", "channels") in traces(still, key)

    await still.call("life.forget", agent="Ann", community="Other")
    await departure.delete(still.runner.agents.get(key), still.community)
    assert not has_key(still, key)
    assert {community for community, _ in traces(still, key)} == {"Other"}


async def test_an_agent_that_is_added_back_meanwhile_keeps_its_key(still):
    async def emit(item):
        if item["step"] == "teams":
            await channels.add_member(owner, owner.channel("general"), key)

    key, owner = (await still.add_agent("Ann")).pubkey, Member(still.community, still.owner)
    with pytest.raises(BuzzError, match="still a member of general"):
        await perform(Call(still.services, None, emit), "life.delete", {"agent": "Ann"})
    assert has_key(still, key)


async def test_leaving_and_joining_again_keeps_the_key_picture_and_memory(still):
    agent, photo = await still.add_agent("Ann"), BytesIO()
    Image.new("RGB", (2000, 1000), "teal").save(photo, "JPEG", comment="taken at home")
    await still.call("picture.set", agent="Ann", data=base64.b64encode(photo.getvalue()).decode())
    with pytest.raises(BuzzError, match="last community"):
        await still.call("life.leave", agent="Ann")

    await still.call("life.join", agent="Ann", community="Other")
    here, there = (picture_of(community, agent.pubkey) for community in (still.community, still.other))
    assert (here.sha256, here.dim) == (there.sha256, "768x768") and here.path != there.path
    memory = Memory(still.runner.agents.member(agent, still.other), still.owner.pubkey)
    await memory.put("core", "marmalade")
    await still.call("agent.edit", agent="Ann", settings={"name": "Anna"})

    await still.call("life.leave", agent="Anna", community="Other")
    assert {community for community, _ in traces(still, agent.pubkey)} == {"Ada"}
    back = await still.call("life.join", agent="Anna", community="Other")
    assert (back["status"], back["archived"], memory.get("core")) == ("idle", False, "marmalade")


async def test_archive_hides_and_stops_until_it_is_undone(still):
    await still.add_agent("Ann")
    for archived, status in [(True, "stopped"), (False, "idle")]:
        await still.call("life.archive", agent="Ann", archived=archived)
        shown = await still.call("agent.show", agent="Ann")
        assert (shown["archived"], shown["status"], shown["channels"]) == (archived, status, ["general"])


async def test_namesakes_get_a_suffix_and_the_archived_are_hidden_from_all_but_themselves(still):
    async def names():
        return [member["name"] for member in await still.call("member.list") if not member["archived"]]

    added = await still.call("agent.add", settings={"name": "Ada", "type": "claude"})
    assert await names() == [f"Ada · {npub(key)[-4:]}" for key in (still.owner.pubkey, added["pubkey"])]
    await still.call("life.archive", agent="Ada")
    assert await names() == ["Ada"]
    directory = directory_of(still.community)
    assert directory.choosable(viewer=still.owner.pubkey) == [still.owner.pubkey]
    assert added["pubkey"] in directory.choosable(viewer=added["pubkey"])


async def test_a_change_of_type_is_previewed(still):
    settings = {"name": "Ann", "type": "local", "model": "small", "instructions": "Be brief."}
    before = await still.call("agent.add", settings=settings, api_key="made-up")
    plan = await still.call("life.retype", agent="Ann", type="codex")
    assert {"model small", "its API key"} <= set(plan["lost"]) and "instructions" in plan["carried"]
    assert await still.call("agent.show", agent="Ann") == before
    with pytest.raises(BuzzError, match="trusted"):
        await still.call("life.retype", agent="Ann", type="pi", apply=True)

    await still.call("life.retype", agent="Ann", type="codex", apply=True)
    after = still.runner.agents.get(before["pubkey"])
    assert (after.config.type, after.config.model, after.config.instructions) == ("codex", "", "Be brief.")
    assert not still.runner.agents.api_key(after)
