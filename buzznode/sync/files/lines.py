"""History as JSON Lines, one event to a line, as other Nostr tools write it."""

import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from buzznode.community.limits import MAX_EVENT_BYTES
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_sound, parse_event
from buzznode.sync.files.disk import file_errors
from buzznode.sync.files.source import Source, batched

MAX_PROBLEMS = 100
MAX_LINE_BYTES = 8 * MAX_EVENT_BYTES  # another tool may escape every character
_MAX_COMMANDS = 200_000
_SURVEYED_KINDS = kinds.CONTROL | {kinds.CHANNEL_METADATA}
#: A file that begins with this many bad lines and no event is something else.
_PATIENCE_LINES = 1000


class Survey(msgspec.Struct):
    """What an admin needs before vouching for history from elsewhere. None of it is verified."""

    latest: dict[str, int] = {}  # by author: the last date that is not in the future
    posters: dict[str, set[str]] = {}  # by channel
    commands: list[Event] = []
    metadata: dict[str, Event] = {}  # by channel: the other relay's own description


def is_lines(head: bytes) -> bool:
    return head.startswith(b'{"id":"')


def write_lines(path: Path, pages: Iterable[list[bytes]]) -> None:
    with path.open("wb") as file:
        for page in pages:
            file.writelines(json + b"\n" for json in page)


class Lines(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.survey = Survey()
        self._bad: dict[int, str] = {}
        self._foundings: dict[str, Event] = {}
        self._named: set[str] = set()
        self._look_through()
        if not self.total:
            first = "".join(self.problems({})[:1])
            raise BuzzError(
                f"{path} is neither a buzznode export nor JSON Lines of Nostr events in UTF-8"
                f" ({first or 'it is empty'})"
            )
        if len(found := self._foundings.keys() or self._named) > 1:
            raise BuzzError(f"{path} mixes {len(found)} communities: import each from a file of its own")
        self.community = next(iter(found), None)
        self.founding = self._foundings.get(self.community or "")

    def _look_through(self) -> None:
        latest, posters, now = self.survey.latest, self.survey.posters, int(time.time())
        for number, line in self._lines():
            try:
                event = _parsed(line)
            except Refused as refusal:
                self.unreadable += 1
                if len(self._bad) < MAX_PROBLEMS:
                    self._bad[number] = str(refusal)
                is_binary = len(line) > MAX_LINE_BYTES and not line.startswith(b"{")  # as a disk image is
                if not self.total and (is_binary or self.unreadable == _PATIENCE_LINES):
                    return
                continue
            self.total += 1
            if event.kind in _SURVEYED_KINDS:
                self._note(event)
            elif channel := event.tag("h"):
                posters.setdefault(channel, set()).add(event.pubkey)
            if latest.get(event.pubkey, -1) < event.created_at <= now and event.kind not in kinds.LOCAL_ONLY:
                latest[event.pubkey] = event.created_at

    def _note(self, event: Event) -> None:
        if event.kind == kinds.FOUNDING:
            self._foundings[event.id] = event
        elif event.kind == kinds.ORDER_RECORD:
            self._named.update(event.values("community")[:1])
        elif event.kind == kinds.CHANNEL_METADATA:
            channel = event.tag("d") or ""
            if event.created_at >= self.survey.metadata.get(channel, event).created_at:
                self.survey.metadata[channel] = event
        elif not (self._foundings or self._named):
            self.survey.commands.append(event)
            if len(self.survey.commands) > _MAX_COMMANDS:
                raise BuzzError(
                    f"{self.path} has over {_MAX_COMMANDS:,} commands, which is too many to adopt"
                )

    def batches(self) -> Iterator[list[Event]]:
        return batched(self._events())

    def _events(self) -> Iterator[tuple[Event, int]]:
        for _, line in self._lines():
            try:
                yield _parsed(line), len(line)
            except Refused:
                continue

    def problems(self, refused: dict[str, str]) -> list[str]:
        found = dict(self._bad)
        for number, line in self._lines() if refused else ():
            try:
                event = _parsed(line)
            except Refused:
                continue
            reason = refused.get(event.id)
            # A sound line may have the id of a forged one.
            if reason and (not reason.endswith(("signature", "its content")) or not is_sound(event)):
                found[number] = reason
        return [f"line {number}: {found[number]}" for number in sorted(found)[:MAX_PROBLEMS]]

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        with file_errors("read", self.path), self.path.open("rb", buffering=1 << 20) as file:
            read_line = partial(file.readline, MAX_LINE_BYTES + len(BOM_UTF8 + b"\r\n"))
            for number, line in enumerate(iter(read_line, b""), 1):
                rest = line
                if line[0] != ord("{"):  # files that are joined end to end each bring their mark
                    line = line.removeprefix(BOM_UTF8)
                if line and not line.isspace():
                    yield number, line
                while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
                    rest = read_line()


def _parsed(line: bytes) -> Event:
    if len(line) > MAX_LINE_BYTES and len(line.removesuffix(b"\n").removesuffix(b"\r")) > MAX_LINE_BYTES:
        raise Refused(f"invalid: the line is over {MAX_LINE_BYTES >> 20} MiB")
    return parse_event(line)
