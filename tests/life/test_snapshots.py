import base64
import json
import unicodedata
from io import BytesIO

import pytest
from PIL import Image

from buzznode.agents.memory import Memory
from buzznode.agents.sharing.definition import Definition
from buzznode.agents.sharing.snapshot import read_snapshot, with_manifest
from buzznode.agents.sharing.text_rules import check_visible, screen
from buzznode.errors import BuzzError


def snapshot(**definition):
    body = {"format": "buzz-agent-snapshot", "version": 1, "definition": {"name": "Zoë", **definition}}
    return json.dumps(body, ensure_ascii=False, indent=1).encode(errors="surrogatepass")


def png():
    Image.new("RGB", (4, 4)).save(out := BytesIO(), "PNG")
    return out.getvalue()


async def exported(node, agent, format):
    return base64.b64decode((await node.call("share.export", agent=agent, format=format))["data"])


@pytest.mark.parametrize(("file", "format"), [("Quill.agent.json", "png"), ("Anvil.agent.png", "json")])
async def test_the_samples_import_and_come_back_the_same(still, samples, file, format):
    offer = await still.call("share.preview", path=str(samples / file))
    assert not list(still.runner.agents)
    (first,) = await still.call("share.import", offers=[offer])
    assert (first["name"], first["type"]) == (file[:5], offer["definition"]["runtime"])
    assert first["instructions"].startswith("You ") and first["channels"] == ["general"]
    assert (first["respond_to"], first["allowlist"], first["permissions"]) == ("owner-only", [], "ask")
    member = still.runner.agents.member(still.runner.agents.get(first["pubkey"]), still.community)
    assert Memory(member, still.owner.pubkey).entries() == {}
    assert ("memory" in offer["left_behind"]) == (file == "Quill.agent.json")

    again = await still.call("share.preview", data=await exported(still, first["name"], format))
    assert again["definition"] == offer["definition"]
    (second,) = await still.call("share.import", offers=[again], choices={"name": "Copy"})
    assert {key for key in first if first[key] != second[key]} <= {
        *("name", "display_name", "pubkey", "npub", "workspace", "about")
    }
    assert second["pubkey"] != first["pubkey"]


async def test_an_export_holds_the_allowlist_and_nothing_else(still, tmp_path):
    settings = {"name": "Ann", "type": "local", "instructions": "Be brief.", "workspace": str(tmp_path)}
    settings |= {"model": "/models/private.gguf", "options": {"base_url": "http://127.0.0.1:9/v1"}}
    added = await still.call("agent.add", settings=settings, api_key="made-up-key")
    member = still.runner.agents.member(still.runner.agents.get(added["pubkey"]), still.community)
    await Memory(member, still.owner.pubkey).put("core", "marmalade")
    await member.update_profile(picture="https://example.org/a.png?token=1")

    with Image.open(BytesIO(await exported(still, "Ann", "png"))) as card:
        assert (card.size, list(card.info)) == ((820, 1230), ["buzz_agent_snapshot"])
        in_card = base64.b64decode(card.info["buzz_agent_snapshot"])
    assert in_card == await exported(still, "Ann", "json")
    assert json.loads(in_card) == {
        "format": "buzz-agent-snapshot",
        "version": 1,
        "definition": {"name": "Ann", "systemPrompt": "Be brief.", "runtime": "local"},
        "profile": {"displayName": "Ann"},
        "memory": {"level": "none", "entries": []},
    }


async def test_a_card_sent_into_a_chat_imports_from_there(still, samples):
    await still.call("agent.add", settings={"name": "Ann", "type": "goose", "instructions": "Be brief."})
    sent = await still.call("share.send", agent="Ann", channel="general")
    assert (await still.call("share.preview", message=sent["id"]))["definition"][
        "instructions"
    ] == "Be brief."
    attached = await still.send("", files=[str(samples / "Anvil.agent.png")])
    assert (await still.call("share.preview", message=attached))["definition"]["name"] == "Anvil"


async def test_one_bad_offer_creates_nothing(still):
    good = {"definition": {"name": "Ann", "runtime": "claude"}}
    for bad, problem in [
        ({"name": "ann", "runtime": "codex"}, "is taken"),
        ({"name": "Bob", "runtime": "scripted"}, "choose one with --type"),
        ({"name": "Bob", "runtime": "pi"}, "--permissions trusted"),
        ({"name": "Bob", "runtime": "codex", "instructions": "a\u202eb"}, "U\\+202E"),
    ]:
        with pytest.raises(BuzzError, match=problem):
            await still.call("share.import", offers=[good, {"definition": bad}])
    assert not list(still.runner.agents)


CLEAN = snapshot(systemPrompt="Café\nau lait", runtime="claude")


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n") + b"\r\n",
        CLEAN.replace(b"\\n", b"\\r\\n").replace(b"lait", b"lait\\n"),
        unicodedata.normalize("NFD", CLEAN.decode()).encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_agent(saved):
    assert saved != CLEAN
    assert read_snapshot(saved) == read_snapshot(CLEAN)


CARD = with_manifest(png(), Definition(name="Ann"))
BAD_FILES = {
    "too large": lambda: CLEAN + b" " * 5 * 2**20,
    "limit is 10 MiB": lambda: CARD + b" " * 10 * 2**20,
    "not JSON": lambda: CLEAN[:-9],
    "damaged, or not": lambda: b"[" * 100_000,
    "not UTF-8": lambda: CLEAN.decode().encode("utf-16"),
    "cut short": lambda: CARD[:-20],
    "checksum": lambda: CARD.replace(b"ewog", b"ewoh"),
    "no agent in it": png,
    "locked": lambda: b'{"format": "buzz-agent-snapshot-encrypted", "version": 1}',
    "reads version 1": lambda: CLEAN.replace(b": 1", b": 2"),
    "not an agent file": lambda: b"[]",
    "systemPrompt": lambda: snapshot(systemPrompt=3),
    "longer than 64 KiB": lambda: snapshot(systemPrompt="é" * 33_000),
    "1 to 128": lambda: snapshot(name=" "),
    "U\\+D800": lambda: CLEAN.replace(b"lait", b"\\ud800"),
}


@pytest.mark.parametrize("problem", BAD_FILES)
def test_a_bad_file_is_refused_by_its_cause(problem):
    with pytest.raises(BuzzError, match=problem):
        read_snapshot(BAD_FILES[problem]())


def test_only_emoji_may_hold_invisible_characters():
    check_visible("it", "👩🏽‍💻 ⚠️ 1️⃣ ❤️‍🔥 👨‍👩‍👧 🏳️‍🌈\n\tgo")
    for text in [
        "a\u200db",
        "a\ufe0f",
        "👩\u200d",
        "\u200d👩",
        "⚠\ufe0f\ufe0f",
        "a\rb",
        "\xad",
        "\U000e0041",
    ]:
        with pytest.raises(BuzzError, match="invisible"):
            check_visible("it", text)


def test_credentials_are_screened_and_never_quoted():
    screen("it", "Keep the task-list-in-good-order-always. Never post a password or an nsec1 key.")
    secrets = ["-----BEGIN RSA PRIVATE KEY-----", "sk-" + "x" * 16, "NSEC1" + "q" * 58, "ghp_" + "x" * 36]
    for text in [*secrets, "API_KEY = xxxxxxxx", '"password": "xxxxxxxx"']:
        with pytest.raises(BuzzError, match=r"^line 2 of it looks like [a-zA-Z ]+; take it out"):
            screen("it", f"Use this.\n{text}")


@pytest.mark.slow
def test_from_the_command_line(node_process, samples, tmp_path):
    node_process.run("init", "--name", "Ada")
    folder = tmp_path / "mes agents à moi"
    folder.mkdir()
    for name in ("Quill.agent.json", "Anvil.agent.png"):
        (folder / name.upper()).write_bytes((samples / name).read_bytes())

    unconfirmed = node_process.run("agent", "import", folder, status=1)
    assert "| You write specs" in unconfirmed.stdout and "--yes" in unconfirmed.stderr
    assert [a["name"] for a in node_process.json("agent", "import", folder, "--yes")] == ["Anvil", "Quill"]

    node_process.run("agent", "export", "Quill", folder / "Copy.AGENT.JSON")
    assert json.loads((folder / "Copy.AGENT.JSON").read_bytes())["definition"]["provider"] == "example"
