"""The full-text index, which follows the log."""

import re

from buzznode.store.database import Connection

MAX_TERMS = 32
_TERM = re.compile(r'"([^"]*)"|(\S+)')


def match_expression(text: str, *, prefix: bool = False) -> str:
    """An FTS5 query for every word and "quoted phrase" of the text. Nothing in it acts as an operator."""
    terms = [phrase or word for phrase, word in _TERM.findall(text.replace("\0", " "))]
    quoted = ['"' + term.replace('"', '""') + '"' for term in terms if any(c.isalnum() for c in term)]
    return " ".join(quoted[:MAX_TERMS]) + ("*" if prefix and quoted else "")


def indexed_upto(db: Connection) -> int:
    position: int = db.execute("SELECT seq FROM search_position").get
    return position


def refresh(db: Connection) -> None:
    """Only a query drops what a connection remembers of the index. Stale, that fails an integrity check."""
    db.execute("SELECT rowid FROM search('a') LIMIT 1").fetchall()


def catch_up(db: Connection, most: int = 2**62) -> int:
    """Index what the log has gained, or so many rows of it, and return the new position."""
    start = indexed_upto(db)
    end = min(db.execute("SELECT coalesce(max(seq), 0) FROM events").get, start + most)
    db.execute(
        "INSERT INTO search (rowid, text) SELECT seq, text FROM searchable WHERE seq > ? AND seq <= ?",
        (start, end),
    )
    db.execute("UPDATE search_position SET seq = ?", (end,))
    return int(end)


def forget(db: Connection, seq: int) -> None:
    """Call while the event still has its body, which says what words to remove."""
    db.execute(
        "INSERT INTO search (search, rowid, text) SELECT 'delete', seq, text FROM searchable"
        " WHERE seq = ? AND seq <= (SELECT seq FROM search_position)",
        (seq,),
    )
