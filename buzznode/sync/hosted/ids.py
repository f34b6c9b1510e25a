"""The id map. An event that is signed again gets a new id, and a DM gets the id that the relay draws.

The log keeps the ids that things were first given here, so a thread, a wake or a session never changes its
name. References are translated as they cross, in either direction.
"""

from collections.abc import Callable, Collection, Mapping

from buzznode.nostr.event import Event, Tag, encode
from buzznode.nostr.threads import ANSWERS_TAG
from buzznode.store.database import Connection, Database

#: On a copy: the id and the date of the event that was signed again.
ORIGINAL_TAG = "original"
_REFERENCES = frozenset({"e", "E", "q", "h", "expected-revision", ANSWERS_TAG})


def references(event: Event) -> list[str]:
    return [tag[1] for tag in event.tags if tag[0] in _REFERENCES and len(tag) > 1]


def translated(tags: list[Tag], translate: Callable[[str, str], str]) -> list[Tag]:
    """`translate` is given each reference's tag name and value."""
    return [
        [tag[0], translate(tag[0], tag[1]), *tag[2:]] if tag[0] in _REFERENCES and len(tag) > 1 else tag
        for tag in tags
    ]


def local_ids(db: Database, remote: Collection[str]) -> dict[str, str]:
    """For those that go by another id here."""
    sql = "SELECT remote, local FROM json_each(?) JOIN hosted_ids ON remote = value"
    return dict(db.rows(sql, encode(list(remote)).decode()))


def remote_channel(db: Database, channel: str) -> str:
    return db.value("SELECT remote FROM hosted_ids WHERE local = ?", channel) or channel


def bind_channel(db: Connection, local: str, remote: str) -> None:
    """A DM that the relay has lost is opened under the same id here, and a new one there."""
    db.execute("DELETE FROM hosted_ids WHERE local = ?", (local,))
    remember(db, {remote: local})


def remember(db: Connection, aliases: Mapping[str, str]) -> None:
    """From remote ids to local ones."""
    db.executemany("INSERT OR IGNORE INTO hosted_ids VALUES (?, ?)", list(aliases.items()))
