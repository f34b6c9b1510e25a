"""Targets for what comes sealed, zipped or with a checksum.

A fuzzer cannot make those, so its input is what is inside, as JSON or as changes to a sound file's bytes.
"""

import io
import json
import shutil
import tarfile
from contextlib import closing, contextmanager, suppress
from functools import cache, wraps
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zipfile import ZipFile

import apsw
import msgspec
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from buzznode.agents.sharing.packs.contents import Contents, File
from buzznode.agents.sharing.packs.resolution import resolve
from buzznode.custody.signer import Signer
from buzznode.custody.unlock import open_vault
from buzznode.errors import BuzzError
from buzznode.harness import install
from buzznode.home import Home
from buzznode.node import open_node
from buzznode.nostr import kinds, nip49
from buzznode.nostr.event import encode
from buzznode.sync.files import archive, bundle, exchange
from buzznode.sync.files.restoring import restore
from buzznode.sync.mailbox import parts
from buzznode.sync.mailbox.inbox import Inbox
from buzznode.sync.mailbox.link import MailboxOptions
from buzznode.sync.mailbox.wraps import wrap
from tests.faults.make_fixtures import PASSPHRASE
from tests.faults.targets import target
from tests.support.node import LocalNode

_FIXTURES = Path(__file__).with_name("format-1")
_PACK = Path(__file__).parents[1] / "life" / "samples" / "duo-pack"
_NOTES = "ab5aa97074c454a0632057e704220d9a6678fbf773a0a5806fc09b8173b07309"  # the SHA-256 of "notes"
_serials = count(1)
_remembering_scrypt = patch.object(nip49, "decrypt", cache(nip49.decrypt))


def sealing(build):
    """For a function that packs the input's JSON. Input too wrong even to be packed is passed over."""

    @wraps(build)
    def seal(world, data):
        tags = [["h", world.node.general]]
        event = encode(world.member.sign(kinds.MESSAGE, tags, f"{next(_serials)} /media/{_NOTES}"))
        for name, value in ((b'"$e"', event), (b'"$f"', encode(world.community.founding))):
            data = data.replace(name, value)
        data = data.replace(b"$i", world.community.id.encode()).replace(b'"$n"', b"%d" % next(_serials))
        with suppress(
            ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, apsw.Error
        ):
            return build(world, json.loads(world.filled(data)))

    return seal


def _bytes(value):
    return value.encode() if isinstance(value, str) else json.dumps(value).encode()


_HEADING = {"community": "$i", "node": "$m", "to": "", "serial": "$n", "follows": 0, "acknowledges": 1}
_HEADING |= {"written_at": 1}


@sealing
def _bundle(world, inside):
    (heading, *frames), key, once, to = inside, bytes(32), Signer(), world.node.owner.pubkey
    envelope = json.dumps({"heading": heading, "key": msgspec.to_builtins(key)})
    signed = world.member.sign(bundle._ENVELOPE_KIND, [["p", to]], envelope)
    file = f"buzznode bundle 1\n{once.pubkey} {once.encrypt(to, encode(signed).decode())}\n".encode()
    for number, (kind, *lines) in enumerate(frames):
        plain = _bytes(kind) + b"\n".join(map(_bytes, lines))
        frame = ChaCha20Poly1305(key).encrypt(number.to_bytes(12), plain, None)
        file += len(frame).to_bytes(4) + frame
    return file


@target(
    [_HEADING, ["E", "$f", "$e"], ["E", "$e"], ["M", [_NOTES, ["$p"]]], ["C", "no"], ["C", "tes"], ["Z"]],
    b"buzznode bundle 1\n" + Signer().pubkey.encode() + b" AgAA\n\0\0\0\1x",
)
async def bundles(world, data):
    (stick := world.node.folder / "stick").mkdir(exist_ok=True)
    (stick / f"input{exchange.SUFFIX}").write_bytes(_bundle(world, data) or data)
    await world.node.call("db.exchange", folder=str(stick))


@sealing
def _wraps(world, inside):
    packed = []
    for part in inside:
        if isinstance(piece := part.get("data"), dict):
            piece |= {"file": _bytes(piece["file"])} if "file" in piece else {}
            part["data"] = parts.pack(piece)
        packed.append(
            wrap(world.member, world.community.id, world.node.owner.pubkey, parts.encode_part(part))
        )
    return packed


_PART = {"heading": _HEADING, "letter": "$n", "asks": True, "lost": 0, "ends_piece": True}


@target(
    [
        _PART | {"place": 0, "data": {"file": "notes", "holders": ["$p"]}},
        _PART | {"place": 1, "is_last": True, "data": {"events": ["$f", "$e"]}},
    ],
    parts.pack(parts.Piece(file=b"notes")),
)
async def mailbox_letters(world, data):
    parts.decode_part(data)
    parts.unpack(data)
    sync, community = world.node.services.sync, world.community
    links = sync.links(community) or [
        await sync.add(community, "mailbox", "ws://127.0.0.1:1", MailboxOptions())
    ]
    inbox = Inbox(links[0].mailbox, "", lambda sent, received: None)  # nothing is served, so nothing connects
    await inbox.gather(_wraps(world, data) or [])
    await inbox.open_letters()
    await links[0].remarks()


@sealing
def _export(world, tables):
    with closing(apsw.Connection(":memory:")) as db:
        db.pragma("application_id", archive.APPLICATION_ID)
        db.pragma("user_version", archive.VERSION)
        db.execute(";".join(archive._TABLES))
        db.execute("INSERT INTO about VALUES (?, ?, '')", tables["about"])
        db.executemany("INSERT INTO events VALUES (CAST(? AS TEXT))", [[_bytes(e)] for e in tables["events"]])
        db.executemany(
            "INSERT INTO media VALUES (?, ?, ?)", [(a, json.dumps(b), c) for a, b, c in tables["media"]]
        )
        db.executemany("INSERT INTO chunks VALUES (?)", [[_bytes(chunk)] for chunk in tables["chunks"]])
        db.execute("UPDATE about SET digest = ?", [archive._digest(db)])
        return db.serialize("main")


@target({"about": ["$i", 1], "events": ["$f", "$e"], "media": [[_NOTES, ["$p"], 2]], "chunks": ["no", "tes"]})
async def exports(world, data):
    file = _export(world, data) or _changed((_FIXTURES / "export.db").read_bytes(), data)
    await world.node.call("db.import", path=str(world.file(file)))


def _changed(sound, changes):
    """Each four bytes of `changes` name a place and its new value. Most of a database is unused zeros."""
    data, used = bytearray(sound), _used_places(sound)
    for at in range(0, min(len(changes), 64) - 3, 4):
        data[used[int.from_bytes(changes[at : at + 3]) % len(used)]] = changes[at + 3]
    return bytes(data)


@cache
def _used_places(data):
    return [at for at in range(len(data)) if any(data[max(at - 1, 0) : at + 2])]


@contextmanager
def _scratch_home(world):
    with TemporaryDirectory(dir=world.node.folder) as folder, _remembering_scrypt:
        yield Home(Path(folder, "home"))


def _opened(home):
    return open_node(home, lambda header: open_vault(header, PASSPHRASE))


@target(b"z", b"n", b"c", b"z\0\0\6\1")
async def backups(world, data):
    """The first byte says whether the zip itself is changed, its node.db, or its community's file."""
    which, changes = "znc".find(chr(data[0])) if data else 0, data[1:]
    which = data[0] % 3 if which < 0 else which
    file = io.BytesIO()
    with ZipFile(_FIXTURES / "backup.zip") as sound, ZipFile(file, "w") as changed:
        for number, name in enumerate(sound.namelist()):
            changed.writestr(name, _changed(sound.read(name), changes * (0 < which == number)))
    with _scratch_home(world) as home:
        zipped = file.getvalue() if which else _changed((_FIXTURES / "backup.zip").read_bytes(), changes)
        await restore(world.file(zipped), home, PASSPHRASE)
        async with _opened(home) as services:
            await LocalNode(services, home.path).call("node.status")


@target(b"", b"\0\0\0\1", b"\0\x60\0\xff\0\x70\0\0")
async def damaged_communities(world, data):
    """Here not even a refusal may come out: the node opens, and a repair leaves the file sound."""
    with _scratch_home(world) as home, ZipFile(_FIXTURES / "home.zip") as sound:
        sound.extractall(home.path)
        (file,) = home.communities.glob("*.db")
        file.write_bytes(_changed(file.read_bytes(), data))
        try:
            async with _opened(home) as services:
                node = LocalNode(services, home.path)
                await node.call("node.status")
                if faults := (await node.call("repair.run", check=True, allow_reopening=True))["faults"]:
                    assert "upgrade buzznode" in faults[0]["text"], faults
                else:
                    await node.call("audit.check")
        except BuzzError as error:
            raise AssertionError(error) from error


@sealing
def _pack_files(world, inside):
    return {name: File(_bytes(content), False) for name, content in [*inside]}


@target(
    [
        [path.relative_to(_PACK).as_posix(), json.loads(text) if path.suffix == ".json" else text]
        for path in sorted(_PACK.rglob("*.*"))
        if path.is_file() and (text := path.read_text())
    ]
    + [
        [".mcp.json", {"mcpServers": {"a": {"command": "a", "args": ["${X}"], "env": {"A": "b"}}}}],
        ["skills/a/SKILL.md", "---\nname: a\ndescription: b\n---\nc"],
    ]
)
async def packs(world, data):
    """As one that travels with an agent arrives, with names that no folder has vetted."""
    files = _pack_files(world, data) or {}
    if not all(isinstance(name, str) and name.encode(errors="replace").decode() == name for name in files):
        return
    contents, folder = Contents(files), world.node.folder / "pack"
    # Before the copy, so that a finding writes nowhere.
    assert all(not name.startswith("/") and ".." not in name.split("/") for name in files)
    encode(resolve(contents))
    shutil.rmtree(folder, ignore_errors=True)
    contents.copy_to(folder)


def _tar(mode):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as tar:
        link = tarfile.TarInfo("bin/" + "x" * 120)
        link.type, link.linkname = tarfile.SYMTYPE, "../package.json"
        tar.addfile(tarfile.TarInfo("package.json"))
        tar.addfile(link)
    return file.getvalue()


@target(*map(_tar, ("w", "w:gz", "w:xz", "w:bz2")))
async def adapter_archives(world, data):
    with TemporaryDirectory(dir=world.node.folder) as folder, suppress(OSError):  # which `install` names
        install._unpack(world.file(data), Path(folder))
