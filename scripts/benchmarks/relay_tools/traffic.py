"""Made-up chat traffic, and what each query over it must return."""

import hashlib
import itertools
import random
import time
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from coincurve import PrivateKey

CHANNELS, AUTHORS = 50, 20
SPAN_S = 180  # the corpus is dated over this many seconds before the start
WINDOW = 1000  # events awaiting an OK during ingest

Json = dict[str, Any]


class Event(NamedTuple):
    id: str
    body: Json
    frame: bytes
    parent: str | None  # must be acknowledged before this event is sent


class Signer:
    def __init__(self, secret: bytes) -> None:
        self.key = PrivateKey(secret)
        self.pubkey = self.key.public_key_xonly.format().hex()

    def sign(self, kind: int, tags: list[list[str]], content: str = "", at: int = 0) -> Event:
        at = at or int(time.time())
        digest = hashlib.sha256(orjson.dumps([0, self.pubkey, at, kind, tags, content])).digest()
        sig = self.key.sign_schnorr(digest, bytes(32)).hex()
        body = {"id": digest.hex(), "pubkey": self.pubkey, "created_at": at, "kind": kind}
        body |= {"tags": tags, "content": content, "sig": sig}
        parent = next((tag[1] for tag in tags if tag[0] == "e"), None)
        return Event(digest.hex(), body, orjson.dumps(["EVENT", body]), parent)


class Corpus:
    """Chat traffic fixed by the seed, apart from its timestamps (and so its ids)."""

    def __init__(self, seed: int, count: int, owner_key: bytes | None, stored: Path | None) -> None:
        self.rng = rng = random.Random(seed)
        self.authors = [Signer(rng.randbytes(32)) for _ in range(AUTHORS)]
        default_owner = rng.randbytes(32)
        self.owner = Signer(owner_key or default_owner)
        self.channels = [str(uuid.UUID(bytes=rng.randbytes(16), version=4)) for _ in range(CHANNELS)]
        self.needles = ["zq" + "".join(rng.choices("bcfhjkmpvwx", k=6)) for _ in range(50)]
        syllables = [c + v for c in "bdfgklmnprstv" for v in "aeiou"]
        self.words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(8000)]
        self.words[30:35] = ["\n", '"ok"', "café", "🐝", "`a\\b`"]
        self.weights = list(itertools.accumulate(1 / (i + 3) for i in range(len(self.words))))
        self.start = int(time.time()) - SPAN_S - 1
        self.events: list[Event] = []
        self.index: dict[str, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
        self.oldest = self.start
        if stored:
            self._recall(stored)
        self._generate(count)

    def _recall(self, stored: Path) -> None:
        with stored.open("rb") as lines:
            for body in map(orjson.loads, lines):
                if body["kind"] == 9:
                    self._note(Event(body["id"], body, b"", None))
                    self.oldest = min(self.oldest, body["created_at"])

    def _note(self, message: Event) -> None:
        for tag in message.body["tags"]:
            self.index["#" + tag[0]][tag[1]].append(message)
        if message.body["content"].startswith("zq"):
            self.index["search"][message.body["content"].partition(" ")[0]].append(message)

    def text(self) -> str:
        """40 B to 8 KB: log-normal around 140 B, with 3% long pastes and agent answers."""
        rng = self.rng
        size = rng.uniform(1000, 8000) if rng.random() < 0.03 else rng.lognormvariate(4.95, 0.8)
        size = int(min(max(size, 44), 8000))
        words = rng.choices(self.words, cum_weights=self.weights, k=size // 4 + 10)
        return " ".join(words).encode()[:size].decode(errors="ignore")

    def _generate(self, count: int) -> None:
        rng, lag = self.rng, min(2 * WINDOW, count // 10)
        popularity = list(itertools.accumulate(1 / (i + 1) for i in range(CHANNELS)))
        roots: list[Event] = []
        reacted: set[tuple[str, str]] = set()
        for i in range(count):
            author, roll, at = rng.choice(self.authors), rng.random(), self.start + i * SPAN_S // count
            # Targets lie `lag` events back, so that waiting for their OK rarely drains the window.
            old = self.events[i - lag] if i >= lag else None
            if old and not old.parent and rng.random() < 0.03:
                roots.append(old)
            target = rng.choice(roots[-20:]) if roots else None
            if old and roll < 0.15 and old.body["kind"] == 9 and (old.id, author.pubkey) not in reacted:
                reacted.add((old.id, author.pubkey))
                self.events.append(
                    author.sign(7, [old.body["tags"][0], ["e", old.id]], rng.choice("+👍🎉"), at)
                )
                continue
            if target and roll > 0.70:
                tags = [target.body["tags"][0], ["e", target.id, "", "reply"]]
            else:
                tags = [["h", rng.choices(self.channels, cum_weights=popularity)[0]]]
            if rng.random() < 0.2:
                tags += [["p", a.pubkey] for a in rng.sample(self.authors, rng.randint(1, 2))]
            needle = rng.choice(self.needles) if rng.random() < 0.05 else ""
            event = author.sign(9, tags, f"{needle} {self.text()}" if needle else self.text(), at)
            self.events.append(event)
            self._note(event)

    def setup(self) -> tuple[list[Event], list[Event]]:
        """The owner's events that create the channels, then those that add the authors."""
        sign = self.owner.sign
        created, added = [], []
        for i, channel in enumerate(self.channels):
            tags = [
                ["h", channel],
                ["name", f"bench-{channel[:8]}"],
                ["visibility", "open" if i % 5 else "private"],
            ]
            created.append(sign(9007, tags, at=self.start - 2))
            added += [sign(9000, [["h", channel], ["p", a.pubkey]], at=self.start - 1) for a in self.authors]
        return created, added
