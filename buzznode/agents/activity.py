"""The record of each turn: when it ran, what it used, and a transcript for the owner."""

import time
from typing import Any

import msgspec

from buzznode.agents.changes import Changes
from buzznode.harness.actions import diffs_in
from buzznode.harness.contract import Usage
from buzznode.harness.wire import dig, objects
from buzznode.nostr.event import encode
from buzznode.store.background import log_failure
from buzznode.store.database import Connection, Database, fetch

MAX_ITEM_CHARACTERS = 100_000
MAX_ITEMS = 2000
_CHUNKS = {"agent_message_chunk": "text", "agent_thought_chunk": "thought"}
_TOOL_FIELDS = ("title", "kind", "status", "content", "locations", "rawInput")

#: Has a `type`: `prompt`, `text`, `thought`, `note` or `error` with `text`; `plan` with `entries`; or `tool`
#: with ACP's fields for a tool call, and the `output` that a command printed beside them.
Item = dict[str, Any]


class TurnRecord(msgspec.Struct, kw_only=True, eq=False):
    id: int
    wake: int
    agent: str
    type: str
    community: str
    channel: str | None
    root: str | None
    conversation: str
    started_at: float
    ended_at: float | None = None
    session: str | None = None  # the harness's own id for the conversation
    workspace: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    stop_reason: str | None = None
    doing: str = ""  # the title of its latest tool call


class Transcript:
    """ACP's stream of updates, gathered into items."""

    def __init__(self, record: TurnRecord) -> None:
        self.record = record
        self.items: list[Item] = []
        self.unsaved: set[int] = set()
        self._positions: dict[str, int] = {}  # of items that later updates change

    def add(self, kind: str, text: str) -> None:
        self._put(len(self.items), {"type": kind, "text": text})

    def observe(self, update: dict[str, Any]) -> None:
        kind = str(update.get("sessionUpdate"))
        if kind in _CHUNKS:
            content = update.get("content")
            text = str(content.get("text", "")) if isinstance(content, dict) else ""
            if self.items and self.items[-1]["type"] == _CHUNKS[kind]:
                self._put(len(self.items) - 1, self.items[-1] | {"text": self.items[-1]["text"] + text})
            else:
                self.add(_CHUNKS[kind], text)
        elif kind in ("tool_call", "tool_call_update"):
            fields = {name: update[name] for name in _TOOL_FIELDS if update.get(name) is not None}
            if printed := dig(update, "_meta", "terminal_output_delta", "data"):  # Codex's, in pieces
                fields["output"] = str(printed)
            self._merge(f"tool {update.get('toolCallId')}", {"type": "tool", **fields})
            self.record.doing = str(fields.get("title", self.record.doing))[:200]
        elif kind == "plan":
            self._merge("plan", {"type": "plan", "entries": update.get("entries")})

    def _merge(self, key: str, fields: Item) -> None:
        position = self._positions.setdefault(key, min(len(self.items), MAX_ITEMS))
        before = self.items[position] if position < len(self.items) else {}
        # A result must not erase the change.
        if "content" in fields and diffs_in(before) and not diffs_in(fields):
            fields = fields | {"content": [*diffs_in(before), *objects(fields["content"])]}
        if "output" in fields:
            fields = fields | {"output": before.get("output", "") + fields["output"]}
        self._put(position, before | fields)

    def _put(self, position: int, item: Item) -> None:
        if position >= MAX_ITEMS:
            position = MAX_ITEMS
            item = {"type": "note", "text": "The rest of this turn was too long to keep."}
        self.items[position : position + 1] = [{name: _bounded(value) for name, value in item.items()}]
        self.unsaved.add(position)


def _bounded(value: Any) -> Any:
    if isinstance(value, str):
        return value if len(value) <= MAX_ITEM_CHARACTERS else value[:MAX_ITEM_CHARACTERS] + " […]"
    return value if len(encode(value)) <= MAX_ITEM_CHARACTERS else "[too long to keep]"


def _stored(db: Connection, agent: str, since: float, limit: int) -> list[TurnRecord]:
    sql = "SELECT json FROM turns WHERE agent = ? AND started_at >= ? ORDER BY started_at DESC LIMIT ?"
    return [msgspec.json.decode(json, type=TurnRecord) for (json,) in fetch(db, sql, agent, since, limit)]


class Activity:
    def __init__(self, db: Database, changes: Changes) -> None:
        self._db = db
        self._changes = changes
        self._last_id: int = db.value("SELECT coalesce(max(id), 0) FROM turns")
        self.running: dict[int, Transcript] = {}  # by turn, until its end is on disk

    def begin(self, **facts: Any) -> Transcript:
        self._last_id += 1
        transcript = Transcript(TurnRecord(id=self._last_id, started_at=time.time(), **facts))
        self.running[self._last_id] = transcript
        return transcript

    def save(self, transcript: Transcript) -> None:
        record = transcript.record
        row = (record.id, record.agent, record.started_at, encode(record))
        items = [(record.id, position, encode(transcript.items[position])) for position in transcript.unsaved]
        transcript.unsaved.clear()
        has_ended = record.ended_at is not None

        def store(db: Connection) -> None:
            db.execute(
                "INSERT INTO turns VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET json = excluded.json", row
            )
            db.executemany("INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?)", items)

        def stored(result: None, error: Exception | None) -> None:
            log_failure(result, error)
            if has_ended:
                self.running.pop(record.id, None)

        self._db.submit(store, stored)
        self._changes.notify("activity", record)

    def turns(self, agent: str, *, since: float = 0, limit: int = -1) -> list[TurnRecord]:
        """Newest first."""
        return self._current(self._db.read_nowait(lambda db: _stored(db, agent, since, limit)))

    async def many_turns(self, agent: str, since: float) -> list[TurnRecord]:
        """As `turns`, off the event loop."""
        return self._current(await self._db.read_in_thread(lambda db: _stored(db, agent, since, -1)))

    def _current(self, stored: list[TurnRecord]) -> list[TurnRecord]:
        return [self.running[turn.id].record if turn.id in self.running else turn for turn in stored]

    def transcript(self, turn: int) -> Transcript | None:
        if turn in self.running:
            return self.running[turn]
        if not (record := self._db.value("SELECT json FROM turns WHERE id = ?", turn)):
            return None
        transcript = Transcript(msgspec.json.decode(record, type=TurnRecord))
        rows = self._db.rows("SELECT json FROM transcripts WHERE turn = ? ORDER BY position", turn)
        transcript.items = [msgspec.json.decode(json) for (json,) in rows]
        return transcript
