import json
from datetime import datetime
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from buzznode.cli.main import buzznode
from buzznode.home import Home
from buzznode.store import audit
from buzznode.web.api import Call, perform
from tests.community.scene import scene_in
from tests.community.test_live_rules import SEALED


async def acts(scene, asker, member, **bounds):
    found = []

    async def emit(item):
        found.append(item)

    communities = SimpleNamespace(find=lambda name: scene.community)
    home = Home(scene.community.log.db.path.parent)
    node = SimpleNamespace(home=home, owner=scene.signers[asker], communities=communities)
    await perform(Call(node, None, emit), "audit.member", {"member": scene[member], **bounds})
    return found


@pytest.mark.parametrize("who", ["admin", "agent"])
async def test_deleted_and_hidden_events_are_listed_without_their_text(
    tmp_path, wall_clock, monkeypatch, who
):
    monkeypatch.setattr(audit, "_PAGE", 2)
    async with scene_in(tmp_path) as scene:
        wall_clock.advance(10)
        start = wall_clock.now
        posted = [await scene.do(who, 9, "h=lobby", text) for text in ("kept", "regretted", "rude")]
        await scene.do(who, 5, f"e={posted[1]}")
        await scene.do("creator", 9005, f"h=lobby e={posted[2]}")
        await scene.do(who, 9002, "h=lobby topic=bees")
        wall_clock.advance()
        await scene.do(who, 9, "h=lobby", "later")
        found = await acts(scene, "founder", who, since=start, until=start)
    assert [(act["action"], act["state"], act["detail"], bool(act["event"])) for act in found] == [
        ("message", "shown", "kept", True),
        ("message", "deleted", "", False),
        ("message", "hidden", "", False),
        ("deletion", "shown", posted[1][:12], True),
        ("channel edit", "shown", "topic=bees", True),
    ]


async def test_nothing_is_revealed_of_what_the_owner_may_not_read(tmp_path):
    async with scene_in(tmp_path) as scene:
        await scene.do("member", 9, "h=plans", "secret")
        await scene.do("member", 5, "e=post")
        await scene.do("member", 9002, "h=plans topic=secret")
        await scene.do("member", 41010, "p=admin")
        await scene.do("member", 5, f"e={await scene.do('member', 30300, 'd=reminder')}")
        await scene.do("agent", 30174, "d=nothing p=member", SEALED)
        assert [act["kind"] for act in await acts(scene, "founder", "member")] == [45001, 5]
        assert [act["kind"] for act in await acts(scene, "founder", "agent")] == [0]
        assert [act["kind"] for act in await acts(scene, "member", "agent")] == [0, 9, 30174]
        assert 47001 not in [act["kind"] for act in await acts(scene, "member", "founder")]


async def test_a_deleted_channel_stays_in_the_audit(tmp_path):
    async with scene_in(tmp_path) as scene:
        await scene.do("creator", 9008, "h=lobby")
        (act,) = await acts(scene, "founder", "member")
        assert (act["channel_name"], act["state"], act["event"]) == ("lobby", "hidden", None)
        assert (await acts(scene, "founder", "creator"))[-1]["action"] == "channel delete"


def test_the_command_takes_whole_days(tmp_path, wall_clock):
    def run(*arguments):
        environment = {"BUZZNODE_HOME": str(tmp_path), "BUZZNODE_PASSPHRASE": "made up"}
        return CliRunner().invoke(buzznode, arguments, env=environment)

    day = datetime.fromtimestamp(wall_clock.now).date().isoformat()
    run("init", "--name", "Ada")
    assert "channel create  #general" in run("audit", "Ada", "--since", day, "--until", day).stdout
    lines = run("audit", "Ada", "--json").stdout.splitlines()
    assert [json.loads(line)["action"] for line in lines] == ["founding", "profile", "channel create"]
    assert run("audit", "Ada", "--until", "2020-01-01T12:00").stdout == "Nothing found.\n"
    assert "write it as" in run("audit", "Ada", "--since", "yesterday").stderr
