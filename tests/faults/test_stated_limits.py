"""Each limit that the docs state, with their number: input at it is taken, and one more is refused.

tests/relay has those that NIP-11 states.
"""

import inspect
import json
import shutil
import struct
import tarfile
import zlib
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest

from buzznode.agents.rules import Rule, check_rules
from buzznode.agents.sharing.packs.contents import read_folder
from buzznode.custody.keyfile import read_key_file
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.harness import install
from buzznode.harness.agent_side.tools import text_of
from buzznode.nostr import kinds, nip49
from buzznode.nostr.event import encode
from buzznode.relay.rates import Rates
from buzznode.store.images import checked_size
from buzznode.store.media_types import check_size
from buzznode.store.mp4 import checked_video
from buzznode.web.story import read_story
from tests.support.node import running_node
from tests.support.tools import caller

KIB, MIB = 2**10, 2**20
TESTS = Path(__file__).parents[1]
SAMPLES = TESTS / "life" / "samples"
ABSENT = {"expected_state": "object-v1:absent"}
CASES = []
_numbers = count()


def limit(most, *, name=None):
    """For a function of a `Scene` and a size. It may be async."""

    def register(attempt):
        CASES.append(pytest.param(attempt, most, id=name or attempt.__name__))
        return attempt

    return register


class Scene:
    def __init__(self, node, tool):
        self.node, self.call, self.tool, self.folder = node, node.call, tool, node.folder

    def file(self, data):
        (path := self.folder / "input").write_bytes(data)
        return path

    async def publish(self, kind, tags, content=""):
        await self.node.community.publish(self.node.owner.sign(kind, tags, content))

    async def edit(self, **settings):
        await self.call("agent.edit", agent="Quill", settings=settings)

    async def preview(self, data):
        await self.call("share.preview", path=str(self.file(data)))

    async def attentive(self):
        await self.node.services.plugins.ready()
        await self.call("attention.switch", agent="Quill", on=True)
        await self.tool("interest_set", id=(interest := fresh()), instructions="x", **ABSENT)
        return interest

    async def watch(self, interest, **fields):
        await self.tool("watch_add", interest=interest, id=fresh(), **ABSENT, **fields)


def fresh():
    return f"n{next(_numbers)}"


def text(size):
    """Of so many bytes, and about half as many characters."""
    return "é" * (size // 2) + "x" * (size % 2)


def keys(number):
    return [Signer().pubkey for _ in range(number)]


def snapshot(**definition):
    body = {"format": "buzz-agent-snapshot", "version": 1, "definition": {"name": "Zoe"} | definition}
    return json.dumps(body).encode()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def video(offset_after, offset, layout, *values):
    data = bytearray((TESTS / "relay" / "videos" / "plain.mp4").read_bytes())
    struct.pack_into(layout, data, data.index(offset_after, data.index(b"moov")) + 4 + offset, *values)
    return data


for name, most, attempt in [
    ("message", 64 * KIB, lambda s, n: s.node.send(text(n))),
    ("agents_message", 64 * KIB, lambda s, n: s.tool("send", text=text(n))),
    ("canvas", 256 * KIB, lambda s, n: s.tool("canvas_set", content=text(n), expected=canvas_id(s))),
    ("diff", 60 * KIB, lambda s, n: s.publish(kinds.DIFF, diff_tags(s), text(n))),
    ("name", 128, lambda s, n: s.preview(snapshot(name="é" * n))),
    ("description", 2000, lambda s, n: s.edit(about="é" * n)),
    ("instructions", 64 * KIB, lambda s, n: s.edit(instructions=text(n))),
    ("imported_instructions", 64 * KIB, lambda s, n: s.preview(snapshot(systemPrompt=text(n)))),
    ("agent_json", 5 * MIB, lambda s, n: s.preview(snapshot().ljust(n))),
    ("rules", 100, lambda s, n: s.edit(rules=[{"name": str(number)} for number in range(n)])),
    ("expression_bytes", 4096, lambda s, n: check_rules([Rule("a", filter=f'content == "{text(n - 13)}"')])),
    ("expression_tokens", 256, lambda s, n: check_rules([Rule("a", filter=expression(n))])),
    (
        "team_text",
        60 * KIB,
        lambda s, n: s.call("team.create", name=fresh(), members=[], instructions=text(n)),
    ),
    ("key_file", 4096, lambda s, n: read_key_file(s.file((b"1" * 64).ljust(n)), None)),
    ("image", 50 * MIB, lambda s, n: check_size("image/png", n)),
    ("gif", 10 * MIB, lambda s, n: check_size("image/gif", n)),
    ("video", 500 * MIB, lambda s, n: check_size("video/mp4", n)),
    ("video_seconds", 600, lambda s, n: checked_video(s.file(video(b"mvhd", 12, ">II", 1, n)))),
    ("video_width", 3840, lambda s, n: checked_video(s.file(video(b"avc1", 24, ">HH", n, 2160)))),
    ("video_height", 2160, lambda s, n: checked_video(s.file(video(b"avc1", 24, ">HH", 3840, n)))),
]:
    limit(most, name=name)(attempt)


def canvas_id(scene):
    found = scene.node.community.log.where("kind = ?", kinds.CANVAS)
    return found[-1].event.id if found else "none"


def diff_tags(scene):
    return [["h", scene.node.general], ["repo", "https://hive.example/r"], ["commit", "a" * 40]]


def expression(tokens):
    return "!" * (1 - tokens % 2) + " || ".join(["true"] * ((tokens + 1) // 2))


@limit(512 * KIB)
async def event(scene, size):
    empty = len(encode(scene.node.owner.sign(1, [["zz", ""]])))
    await scene.publish(1, [["zz", "x" * (size - empty)]])


@limit(100)
async def thread_depth(scene, depth):
    root = parent = await scene.node.send("root")
    for _ in range(depth):
        tags = [["h", scene.node.general], ["e", root, "", "root"], ["e", parent, "", "reply"]]
        await scene.node.community.publish(reply := scene.node.owner.sign(kinds.MESSAGE, tags))
        parent = reply.id


@limit(2 * MIB)
def agents_file_tool(scene, size):
    try:
        text_of(scene.file(b"x" * size))
    except ValueError as error:  # which the model is told
        raise BuzzError(error) from None


@limit(2**20)
def scrypt_cost(scene, cost):
    """Whether it would begin, since at the limit it takes a gigabyte."""
    payload = bytes([2, (cost - 1).bit_length()]) + bytes(89)
    with patch("cryptography.hazmat.primitives.kdf.scrypt.Scrypt") as scrypt:
        scrypt().derive.return_value = bytes(32)
        nip49.decrypt(payload, "made up")


@limit(4 * 2**30)
def adapter_archive(scene, size):
    (member := tarfile.TarInfo("large")).size = size
    with scene.file(member.tobuf()).open("ab") as file:
        file.truncate(size + 2048)
    with patch.object(tarfile.TarFile, "extract"):
        install._unpack(Path(file.name), scene.folder)


for name, most, spend in [
    ("frames", 50, lambda rates, *who: rates.frames.spend(*who)),
    ("bridge_calls", 300, lambda rates, *who: rates.http_calls.spend(*who)),
    ("new_agents", 60, lambda rates, *who: rates.new_agents.spend(*who)),
    ("observer_frames", 100, lambda rates, *who: rates.spend_event(*who, kinds.OBSERVER_FRAME)),
    ("agents_events", 120, lambda rates, *who: rates._agent_events.spend(*who)),
]:

    @limit(most, name=f"rate_of_{name}")
    def rate(scene, number, spend=spend):
        rates = Rates()
        for _ in range(number):
            spend(rates, scene.node.community, scene.tool.key)


limit(10_240, name="members_filters")(lambda scene, number: Rates().hold("member", number, 1))
limit(4 * MIB, name="members_filter_bytes")(lambda scene, size: Rates().hold("member", 1, size))


@limit(9)
async def dm_members(scene, number):
    for key in (others := keys(number - 1)):
        await scene.call("member.add", member=key)
    await scene.publish(kinds.DM_OPEN, [["p", key] for key in others])


@limit(32)
async def team_members(scene, number):
    while len(agents := [agent.pubkey for agent in scene.node.runner.agents]) < number:
        await scene.node.add_agent(fresh(), channels=[])
    await scene.call("team.create", name=fresh(), members=agents)


@limit(10 * MIB)
async def agent_card(scene, size):
    card = (SAMPLES / "Anvil.agent.png").read_bytes()
    await scene.preview(card[:-12] + png_chunk(b"paDd", bytes(size - len(card) - 12)) + card[-12:])


@limit(64_000_000)
def pixels(scene, number):
    width, height = -(-number // 8000), 8000
    rows = zlib.compress(bytes(((width + 7) // 8 + 1) * height))
    head = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    checked_size(scene.file(b"\x89PNG\r\n\x1a\n" + head + png_chunk(b"IDAT", rows) + png_chunk(b"IEND", b"")))


@limit(100_000_000)
async def attachment(scene, size):
    with scene.file(b"").open("wb") as file:
        file.truncate(size)
    await scene.node.send("attached", files=[file.name])


@limit(4 * MIB)
async def json_line(scene, size):
    line = encode(scene.node.owner.sign(1, [], fresh()))
    report = await scene.call("db.import", path=str(scene.file(b"{" + line[1:].rjust(size - 1) + b"\r\n")))
    if not report["new"]:
        raise BuzzError(report["problems"][0])


@limit(MIB)
def story(scene, size):
    sample = next((TESTS.parent / "buzznode" / "web" / "story").glob("*.toml")).read_bytes()
    read_story(scene.file(sample.ljust(size)), pauses=False)


def pack_in(scene):
    return shutil.copytree(SAMPLES / "duo-pack", scene.folder / "pack", dirs_exist_ok=True)


@limit(64 * MIB)
def pack_bytes(scene, size):
    with (pack_in(scene) / "padding").open("wb") as file:
        file.truncate(size - sum(p.stat().st_size for p in (scene.folder / "pack").rglob("*") if p.is_file()))
    read_folder(scene.folder / "pack")


@limit(2000)
def pack_files(scene, number):
    pack = pack_in(scene)
    for _ in range(number - len(list(pack.rglob("*")))):
        (pack / fresh()).touch()
    read_folder(pack)


@limit(64 * KIB)
async def plugins_wake(scene, size):
    await scene.node.runner.wake(scene.tool.agent, scene.node.community, source="plugin", text=text(size))


@limit(65_535)
async def memory_entry(scene, size):
    """With its name, as JSON."""
    slug = f"mem/{fresh()}"
    await scene.tool("mem_set", slug=slug, text=text(size - len(encode({"slug": slug, "value": ""}))))


@limit(MIB)
async def attention_in_all(scene, size):
    """As JSON, with their names."""
    await scene.attentive()
    (shelf,) = scene.node.services.attention.book.shelves.values()
    for name in list(shelf.interests):
        await scene.call("attention.remove_interest", agent="Quill", interest=name)
    interests = {f"i{number}": text(16 * KIB) for number in range(63)} | {"last": ""}
    interests["last"] = text(size - len(encode([interests, []])))
    for name, instructions in interests.items():
        await scene.tool("interest_set", id=name, instructions=instructions, **ABSENT)


@limit(16 * KIB)
async def interest_instructions(scene, size):
    await scene.attentive()
    await scene.tool("interest_set", id=fresh(), instructions=text(size), **ABSENT)


@limit(16 * KIB)
async def timer_prompt(scene, size):
    await scene.watch(await scene.attentive(), type="timer", interval_secs=60, prompt=text(size))


@limit(-60)
async def shortest_interval(scene, negated):
    await scene.watch(await scene.attentive(), type="timer", interval_secs=-negated, prompt="x")


@limit(8)
async def questions(scene, number):
    asked = {"questions": {f"q{each}": {"question": "Is it?"} for each in range(number)}}
    await scene.watch(await scene.attentive(), type="event", since="now", channels="all", classifier=asked)


@limit(100)
async def watches(scene, number):
    interest = await scene.attentive()
    for _ in range(number - len(list(scene.node.services.attention.book.watches()))):
        await scene.watch(interest, type="timer", interval_secs=60, prompt="x")


@pytest.mark.slow
@pytest.mark.parametrize(("attempt", "most"), CASES)
async def test_it_is_taken_at_the_limit_and_refused_past_it(tmp_path, attempt, most):
    async def offer(size):
        if inspect.isawaitable(result := attempt(scene, size)):
            await result

    async with running_node(tmp_path, serve=False) as node:
        scene = Scene(node, await caller(node))
        await offer(most)

        with pytest.raises(BuzzError) as refusal:
            await offer(most + 1)

    assert len(str(refusal.value)) < 500
