from pathlib import Path

import pytest
from PIL import Image

from buzznode.agents.life.pictures import picture_of
from buzznode.agents.policy import needs_no_approval
from buzznode.agents.sharing.packs.contents import read_folder
from buzznode.agents.sharing.packs.resolution import resolve
from buzznode.errors import BuzzError
from buzznode.harness.contract import Action
from tests.life.packs import MANIFEST, QUILL, change, equip, given, install, write


async def test_the_sample_installs_with_its_precedence_and_triggers(still, pack):
    plan = await install(still, pack, dry_run=True)
    assert (plan["new_channels"], list(still.runner.agents)) == (["design", "build"], [])
    await install(still, pack)

    quill, anvil = await still.call("agent.list")
    assert (quill["type"], quill["model"], quill["channels"]) == (
        "claude",
        "large-1",
        ["build", "design", "general"],
    )
    assert (anvil["type"], anvil["model"], anvil["channels"], anvil["rules"]) == (
        "codex",
        "small-1",
        ["general"],
        [],
    )
    assert "Specs live in PLANS/." in given(still, "Anvil")[1]
    cases = [
        ("a HandOff", "build", 1),
        ("a handoff", "general", 0),
        ("other", "build", 0),
        ("@Duo", "general", 2),
    ]
    for text, channel, woken in cases:
        sent = await still.send(text, channel)
        await still.runner.catch_up(still.community)
        assert len(still.wakes(sent)) == woken, text


async def test_a_setting_is_applied_or_named_as_left_behind(still, pack):
    change(pack, QUILL, "runtime:", "thread_replies: false\nhooks: {on_start: ./go.sh}\nruntime:")
    shown = await still.call("pack.inspect", path=str(pack))
    await install(still, pack, choices={"quill": {"type": "local"}})

    quill, anvil = (" ".join(persona["left_behind"]) for persona in shown["personas"])
    assert ("reply" in quill, "reply" in anvil, "temperature" in anvil) == (True, False, True)
    assert shown["warnings"] == [f"{QUILL}: buzznode never runs a pack's hooks"]
    assert [agent.config.options.get("temperature") for agent in still.runner.agents] == ["0.4", None]


async def test_the_starter_team(still):
    with pytest.raises(BuzzError, match="--type"):
        await install(still, None)
    await install(still, None, choices={"*": {"type": "claude"}, "reviewer": {"type": "codex"}})
    made = [(agent.config.name, agent.config.type) for agent in still.runner.agents]
    assert made == [("Planner", "claude"), ("Builder", "claude"), ("Reviewer", "codex")]
    assert len((await still.call("team.show", team="Crew"))["members"]) == 3


async def test_skills_and_servers_wait_for_acceptance_of_exactly_those_files(still, pack, monkeypatch):
    monkeypatch.setenv("LIFE_A", "mine")
    monkeypatch.setenv("BUZZNODE_X", "the node's")
    equip(pack)
    assert (await install(still, pack))["waiting"]
    assert given(still, "Anvil")[0] == () and "<skills>" not in given(still, "Anvil")[1]

    shown = await still.call("pack.show", pack="Duo")
    await still.call("pack.accept", pack="Duo", digest=shown["pack"]["digest"])
    (server,), sections = given(still, "Anvil")
    folder = Path(shown["folder"])
    assert (server.args, server.env) == ((str(folder / "server.py"),), {"A": "mine", "B": ""})
    assert "On tone." in sections and "On specs." not in sections
    assert given(still, "Quill")[0][0].command == "own" and "On specs." in given(still, "Quill")[1]
    for kind, file, is_free in [
        ("read", "skills/tone/SKILL.md", True),
        ("read", ".mcp.json", False),
        ("edit", "skills/tone/SKILL.md", False),
    ]:
        action = Action(kind=kind, title="", paths=(folder / file,))
        assert needs_no_approval(action, pack, still.services.home) == is_free

    keys = [agent.pubkey for agent in still.runner.agents]
    write(pack, "server.py", "changed")
    assert (folder / "server.py").read_text() == ""
    with pytest.raises(BuzzError, match="changed since"):
        await still.call("pack.install", path=str(pack), digest=shown["pack"]["digest"], accept=True)
    assert (await install(still, pack))["waiting"]
    assert given(still, "Anvil")[0] == () and not folder.exists()
    assert [agent.pubkey for agent in still.runner.agents] == keys
    assert len(await still.call("team.list")) == 1


async def test_a_clash_creates_nothing(still, pack):
    await still.add_agent("Anvil")
    head = still.community.log.head
    with pytest.raises(BuzzError, match="already have an agent called 'Anvil'"):
        await install(still, pack)
    assert (still.community.log.head, await still.call("pack.list")) == (head, [])


def test_a_pack_saved_on_windows_is_the_same(pack):
    equip(pack)
    clean = resolve(read_folder(pack))
    for file in filter(Path.is_file, pack.rglob("*")):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    (pack / QUILL).rename(pack / "agents/quill.persona.MD")
    saved = resolve(read_folder(pack))
    assert (saved.errors, saved.personas, saved.instructions) == ([], clean.personas, clean.instructions)


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        (MANIFEST, '"version"', '"v"', "missing required field `version`"),
        (MANIFEST, "agents/anvil", "../anvil", "outside the pack"),
        (MANIFEST, "agents/anvil", "/anvil", "outside the pack"),
        (MANIFEST, "agents/anvil", "agents/gone", "no such file"),
        (QUILL, "runtime", "run_time", "unknown field `run_time`"),
        (QUILL, "name: quill", "name: anvil", "also named anvil"),
        (QUILL, "name: quill", "name: a b", "$.name"),
        (QUILL, "runtime: claude", "runtime: [", "not YAML"),
        (QUILL, "runtime: claude", "version: &a [1]\nauthor: *a", "alias"),
        (QUILL, "runtime: claude", "skills: [gone]", "no skill 'gone'"),
        (QUILL, "runtime: claude", "mcp_servers: [{name: Buzz, command: x}]", "is not buzz"),
        (QUILL, "---\nname", "name", "must begin with YAML"),
        (QUILL, "You write", "You\u200b write", "U+200B"),
    ],
)
def test_errors_name_the_file_and_the_cause(pack, file, old, new, problem):
    change(pack, file, old, new)
    (error,) = resolve(read_folder(pack)).errors
    assert problem in error


async def test_an_avatar_becomes_the_picture_unless_it_is_damaged(still, pack):
    Image.new("RGB", (9, 9)).save(pack / "good.png")
    (pack / "bad.png").write_bytes((pack / "good.png").read_bytes()[:40])
    change(pack, QUILL, "runtime:", "avatar: ./good.png\nruntime:")
    change(pack, "agents/anvil.persona.md", "runtime:", "avatar: bad.png\nruntime:")
    (warning,) = resolve(read_folder(pack)).warnings
    assert "damaged" in warning
    await install(still, pack)
    assert [bool(picture_of(still.community, agent.pubkey)) for agent in still.runner.agents] == [True, False]


def test_a_link_out_of_the_pack_is_refused(pack):
    (pack / "more").symlink_to(pack.parent)
    with pytest.raises(BuzzError, match="outside the pack"):
        read_folder(pack)


def test_the_validators_status(node_process, pack):
    node_process.run("pack", "validate", pack)
    change(pack, MANIFEST, '"description"', '"blurb"')
    assert "'blurb' is unknown" in node_process.run("pack", "validate", pack, status=2).stdout
    (pack / QUILL).unlink()
    assert f"error: {QUILL}" in node_process.run("pack", "validate", pack, status=1).stdout
