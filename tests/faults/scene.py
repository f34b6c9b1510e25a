"""Two node processes in one community, every kind of load on them, and a record of what they acknowledged."""

import json
import sqlite3
from collections import Counter
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from http.client import HTTPException
from itertools import count

import trio

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.relay.websocket import connect
from tests.support.node import PATIENCE_SECONDS, NodeProcess, on_request, reply
from tests.support.relay_client import Client
from tests.sync.network.test_public import free_port

#: How a call fails when its node is killed. `Home.address` gives `None` then, hence the last.
CUT_OFF = (OSError, HTTPException, ValueError, BuzzError, AttributeError)
MENTIONS_IN_A_THREAD = 5

_ABSENT = {"expected_state": "object-v1:absent"}
_WATCH = {"type": "event", "since": "now", "channels": ["alerts"], "channel": "alerts", "debounce_secs": 0.1}
_ANSWER = [{"pause": 0.02}, reply(r"answer \1."), {"pause": 0.02}]
_ECHO = [
    # As a model would, when it is told to check first and sees its own answer.
    {"when": r'(?s)"answer (\d+)\.".*<resumed>.*Request: "@\w+ \w+ \1\."', "steps": []},
    on_request(r"work (\d+)", {"write": "work.txt", "text": "x"}, *_ANSWER),
    on_request(r"think (\d+)", *_ANSWER),
]
_SCOUT = [
    {"when": r"(?s)<observed-message .*?alert (\d+)", "steps": [reply(r"seen \1."), {"pause": 0.02}]},
    on_request(
        "watch",
        {"tool": "interest_set", "args": {"id": "alerts", "instructions": "Say so."} | _ABSENT},
        {"tool": "watch_add", "args": {"interest": "alerts", "id": "alerts"} | _WATCH | _ABSENT},
        reply("watching"),
    ),
]


def rows(path, sql):
    """Straight from the file, with another build of SQLite than the node's."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


async def call(node, operation, /, **arguments):
    try:
        return await trio.to_thread.run_sync(partial(node.call, operation, **arguments))
    except AssertionError as error:
        if "item" in error.args[0]:
            raise ConnectionError("the reply ended before its result") from None
        raise


class Scene:
    """Ada's node has the agents. Bo's syncs with it. Cy is a member who uses sockets and files."""

    def __init__(self, folder, ada, bo):
        self.folder, self.ada, self.bo, self.cy = folder, ada, bo, Signer()
        self.ports = {ada: free_port(), bo: 0}
        self.acknowledged = {ada: set(), bo: set()}
        self.mentions, self.alerts, self.done = set(), set(), Counter()
        self._numbers, self._thread, self._file = count(), None, None

    def set_up(self):
        ada, bo = self.ada, self.bo
        ada.run("init", "--name", "Ada")
        bo.run("init", "--name", "Bo")
        self.start(ada)
        self.start(bo)
        ada.add_agent("Echo", *_ECHO)
        ada.add_agent("Scout", *_SCOUT)
        ada.call("member.add", member=self.cy.pubkey)
        ada.call("channel.create", name="alerts")
        ada.call("channel.add", channel="alerts", member="Scout")
        ada.call("attention.switch", agent="Scout", on=True)
        for name in ("Echo", "Scout"):
            ada.call("agent.edit", agent=name, settings={"daily_turns": 1_000_000})
        ada.call("message.send", channel="general", text="@Scout watch", wait=True)
        assert ada.call("attention.list", agent="Scout")[0]["interests"]
        self.channels = {each["name"]: each["id"] for each in ada.call("channel.list")}
        self.community = ada.call("node.status")["community_id"]
        link = ada.call("peer.invite", member=bo.call("node.status")["owner"])["link"]
        bo.call("community.use", name=bo.call("peer.add", url=link)["community"])
        bo.call("sync.once")

    def start(self, node):
        node.start(self.ports[node])

    def file_of(self, node):
        return node.home / "communities" / f"{self.community}.db"

    def stored(self, node):
        return {key for (key,) in rows(self.file_of(node), "SELECT lower(hex(id)) FROM events")}

    @asynccontextmanager
    async def socket(self):
        url = f"ws://127.0.0.1:{self.ports[self.ada]}"
        async with connect(url) as socket:
            client = Client(socket, url, self.cy)
            assert await client.authenticate() == [True, ""]
            yield client

    async def publish(self, client, padding=""):
        text = self._text("note") + padding
        event = await client.post(kinds.MESSAGE, [["h", self.channels["general"]]], text)
        self._note("published", self.ada, event.id)

    async def alert(self, client):
        event = await client.post(kinds.MESSAGE, [["h", self.channels["alerts"]]], self._text("alert"))
        self.alerts.add(event.id)
        self._note("watched", self.ada, event.id)

    async def mention(self, verb, padding=""):
        number = next(self._numbers)
        root = self._thread if len(self.mentions) % MENTIONS_IN_A_THREAD else None
        text = f"@Echo {verb} {number}.{padding}"
        sent = await call(self.ada, "message.send", channel="general", text=text, reply_to=root)
        self._thread = root or sent["event"]["id"]
        self.mentions.add(number)
        self._note("mentions", self.ada, sent["event"]["id"])

    async def write_at_bos(self):
        sent = await call(self.bo, "message.send", channel="general", text=self._text("from Bo"))
        self._note("written at the peer", self.bo, sent["event"]["id"])

    async def sync(self):
        """Reconnect now, so that the pause after a failure does not keep sync out of the load."""
        return all(result["in_step"] for result in await call(self.bo, "sync.once"))

    async def import_file(self, size):
        """One that was cut off is imported again, as its owner would."""
        path, tags = self.folder / "history.jsonl", [["h", self.channels["general"]]]
        if not self._file:
            self._file = [self.cy.sign(kinds.MESSAGE, tags, self._text("old")) for _ in range(size)]
            path.write_bytes(b"\n".join(map(encode, self._file)))
        await call(self.ada, "db.import", path=str(path))
        self._note("imported", self.ada, *(event.id for event in self._file))
        self._file = None

    def check(self, node):
        node.call("audit.check")  # what `db check` calls
        lost = self.acknowledged[node] - self.stored(node)
        assert not lost, f"{node.folder.name} lost {len(lost)} acknowledged events, such as {min(lost)}"

    async def finish(self):
        """Let everything settle, then check that it all happened, and once."""
        with trio.fail_after(PATIENCE_SECONDS):
            while not self.alerts <= self._delivered().keys():  # noqa: ASYNC110 (another process does it)
                await trio.sleep(0.1)
        for wake in await call(self.ada, "wake.settle"):
            assert wake["state"] == "interrupted", wake
            action = "resume" if wake["event"] else "dismiss"  # Scout's script cannot check first
            await call(self.ada, "wake.act", action=action, wakes=[wake["id"]])
            self.done["turns left to the owner"] += 1
        assert await call(self.ada, "wake.settle") == []
        assert await self.sync()
        everything = set.union(*self.acknowledged.values())
        for node in (self.ada, self.bo):
            self.acknowledged[node] = everything
            self.check(node)
        self._check_answers()

    def _check_answers(self):
        said = rows(self.file_of(self.ada), "SELECT CAST(json AS TEXT) ->> 'content' FROM events")
        answers = Counter(text for (text,) in said if text and text.startswith(("answer ", "seen ")))
        twice = [text for text, times in (answers + self._delivered()).items() if times > 1]
        assert not twice, f"answered or delivered twice: {twice}"
        missing = [number for number in self.mentions if f"answer {number}." not in answers]
        assert not missing, f"never answered: {missing}"
        assert any(text.startswith("seen ") for text in answers) or not self.alerts
        self.done["answers"] = len(answers)

    def _delivered(self):
        wakes = [json.loads(wake) for (wake,) in rows(self.ada.home / "node.db", "SELECT json FROM wakes")]
        deliveries = [json.loads(wake["text"]) for wake in wakes if wake["source"] == "attention"]
        return Counter(event["id"] for delivery in deliveries for event in delivery["events"])

    def _text(self, word):
        return f"{word} {next(self._numbers)}"

    def _note(self, what, node, *ids):
        self.acknowledged[node].update(ids)
        self.done[what] += len(ids)


@contextmanager
def watched_node(folder):
    """A node process that must show no traceback, on standard error or in its log."""
    with NodeProcess(folder) as node, (folder / "stderr").open("a") as node.stderr:
        yield node
        node.stop()
    for file in (folder / "stderr", *node.home.glob("node.log*")):
        assert "Traceback" not in file.read_text(), file.read_text()


@contextmanager
def scene_in(folder):
    with watched_node(folder / "ada") as ada, watched_node(folder / "bo") as bo:
        scene = Scene(folder, ada, bo)
        scene.set_up()
        yield scene
