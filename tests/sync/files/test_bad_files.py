import json
import random
import re
import time
from contextlib import closing
from hashlib import sha256

import apsw
import pytest
from msgspec.structs import replace

from buzznode.community.checkers import open_checkers
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode, serialize
from buzznode.sync.files import archive, importing, lines
from tests.support.node import running_node
from tests.sync.files.team import counts, export, fingerprint, me, take, team


def altered(path, sql):
    with closing(apsw.Connection(str(path))) as db:
        db.execute(sql)
    return path


async def test_a_bad_database_is_refused_by_name_and_changes_nothing(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob), running_node(tmp_path / "c", serve=False) as cy:
        for n in range(20):
            await ada.send(f"message {n} " + "x" * 500)
        good = (await export(ada)).read_bytes()

        def saved(name, data=good):
            (tmp_path / name).write_bytes(data)
            return tmp_path / name

        cases = [
            *((saved(f"cut{size}", good[:size]), "cut short") for size in (7, 99, 4096, len(good) - 1)),
            (saved("flipped", good.replace(b"message 19", b"massage 19")), "damaged"),
            (saved("zeroed", good[:-8192] + bytes(4096) + good[-4096:]), "damaged"),
            (altered(saved("lost row"), "DELETE FROM events WHERE rowid = 9"), "damaged"),
            (altered(saved("view"), "DROP TABLE events; CREATE VIEW events AS SELECT 1 json"), "damaged"),
            (altered(saved("newer"), "PRAGMA user_version = 2"), "upgrade buzznode"),
            (altered(tmp_path / "unrelated", "CREATE TABLE t (x)"), "not a buzznode export"),
            (saved("node", ada.services.home.database.read_bytes()[:60] + b"\0" * 8 + b"BzNo" * 9), "home"),
            (saved("empty", b""), "it is empty"),
            (saved("noise", random.Random(1).randbytes(9000)), "neither"),
            (saved("utf-16", encode(ada.community.founding).decode().encode("utf-16")), "UTF-8"),
            (tmp_path / "absent", "No such file"),
            (tmp_path, "folder"),
        ]
        for node in (bob, cy):
            before = fingerprint(node)
            for path, cause in cases:
                with pytest.raises(BuzzError, match=f"{re.escape(str(path))}.*{cause}"):
                    await take(node, path)
            assert fingerprint(node) == before


async def test_any_changed_byte_is_refused_or_makes_no_difference(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        path, rng = await export(ada), random.Random(1)
        good, before = path.read_bytes(), fingerprint(bob)
        clean, refused = await take(bob, path), 0
        for at in [*range(16, 112), *rng.sample([at for at, byte in enumerate(good) if byte], 150)]:
            path.write_bytes(good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :])
            try:
                assert await take(bob, path) == clean
            except BuzzError as error:
                refused += str(path) in str(error)
                assert str(path) in str(error)
        assert refused > 140
        assert fingerprint(bob) == before


async def test_a_forgery_with_a_good_checksum_is_caught_by_its_signature(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob), running_node(tmp_path / "c", serve=False) as cy:
        await ada.send("pay 10")
        await ada.send("thanks")
        events = (await export(ada, jsonl=True)).read_bytes().splitlines()
        forged = [line.replace(b"pay 10", b"pay 99") for line in events]
        archive.write_archive(tmp_path / "forged", ada.community.id, [forged], [])
        report = await take(bob, tmp_path / "forged")
        assert report["refused_for"] == {"invalid: event id does not match its content": 1}
        assert await bob.texts() == ["thanks"]

        archive.write_archive(
            tmp_path / "renamed", ada.community.id, [[events[0].replace(b"Ada", b"Eve")]], []
        )
        with pytest.raises(BuzzError, match="founding event is refused"):
            await take(cy, tmp_path / "renamed")
        assert len(fingerprint(cy)) == 1


async def test_bad_lines_are_reported_by_number_and_the_rest_is_taken(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        one, two = (me(ada).sign(kinds.MESSAGE, [["h", ada.general]], text) for text in ("one", "twö"))
        orphan = me(ada).sign(kinds.MESSAGE, [["h", "11111111-1111-4111-8111-111111111111"]])
        content = [
            b"\xef\xbb\xbf" + encode(ada.community.founding),
            b"",
            b"not json",
            encode(one).replace(one.sig.encode(), two.sig.encode()),
            encode(one),
            b'{"id": "short"}',
            b"x" * (lines.MAX_LINE_BYTES * 2 + 5),
            b"  " + json.dumps(json.loads(encode(two)) | {"seen_on": []}, sort_keys=True).encode(),
            encode(orphan),
            encode(two)[:-9],
        ]
        (tmp_path / "mixed").write_bytes(b"\r\n".join(content))
        report = await take(bob, tmp_path / "mixed")
        assert counts(report) == (2, 1, 1, 5)
        assert [problem.split(":")[0] for problem in report["problems"]] == [
            f"line {n}" for n in (3, 4, 6, 7, 10)
        ]
        assert report["problems"][1] == "line 4: invalid: bad signature"
        assert report["waiting_for"] == {"its channel is not here": 1}
        assert sorted(await bob.texts()) == ["one", "twö"]


async def test_child_processes_refuse_exactly_what_the_node_would(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "MANY_EVENTS", 1)
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        good, other = (me(ada).sign(kinds.MESSAGE, [["h", ada.general]], text) for text in ("good", "other"))
        off_curve = replace(other, pubkey="f" * 64)
        digest = sha256(serialize(off_curve.pubkey, other.created_at, other.kind, other.tags, other.content))
        forged = [
            replace(other, sig=good.sig),
            replace(other, content="changed"),
            replace(other, sig=other.sig.upper()),
            replace(other, id=other.id.upper()),
            replace(other, sig="z" * 128),
            replace(other, sig=other.sig[:-2] + "  "),
            replace(off_curve, id=digest.hexdigest()),
        ]
        with open_checkers() as checkers:
            assert list(checkers.sound([good, *forged, other])) == [1, *[0] * len(forged), 1]
        (tmp_path / "file").write_bytes(b"\n".join(map(encode, [ada.community.founding, *forged, good])))
        assert counts(await take(bob, tmp_path / "file")) == (1, 1, 0, len(forged))
        assert await bob.texts() == ["good"]


async def test_lines_of_another_community_never_merge(tmp_path):
    async with (
        running_node(tmp_path / "a", serve=False) as ada,
        running_node(tmp_path / "b", serve=False) as bob,
    ):
        theirs, ours = [(await export(node, jsonl=True)).read_bytes() for node in (ada, bob)]
        before = fingerprint(bob)
        for data, cause in ((theirs + ours, "mixes 2"), (theirs.partition(b"\n")[2], "lacks its founding")):
            (tmp_path / "file").write_bytes(data)
            with pytest.raises(BuzzError, match=cause):
                await take(bob, tmp_path / "file")
        assert fingerprint(bob) == before


async def test_a_clock_that_is_ahead_draws_a_warning(tmp_path, monkeypatch):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        assert not (await take(bob, await export(ada)))["warnings"]
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time: now() + 3 * 3600)
            patch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
            quiet = await export(ada)
            await ada.send("from the future")
            busy = await export(ada)
        assert "written 3 hours ahead" in (await take(bob, quiet))["warnings"][0]
        assert "Ada's events are dated up to 3 hours ahead" in (await take(bob, busy))["warnings"][0]
        assert await bob.texts() == ["from the future"]


@pytest.mark.parametrize("kind", [kinds.MESSAGE, kinds.NOTE])
async def test_so_do_events_that_wait(tmp_path, kind):
    async with running_node(tmp_path, serve=False) as node:
        event = Signer().sign(kind, [["h", node.general], ["d", "x"]], "x", int(time.time()) + 3 * 3600 + 60)
        (tmp_path / "file").write_bytes(encode(node.community.founding) + b"\n" + encode(event))

        report = await take(node, tmp_path / "file")

        assert report["waiting"] == 1 and "dated up to 3 hours ahead" in report["warnings"][0]
