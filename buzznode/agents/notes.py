"""Context left for an agent's next turn in a conversation, without waking it."""

from typing import NamedTuple

from buzznode.errors import BuzzError
from buzznode.store.database import Database

MAX_TEXT_BYTES = 64 * 1024
MAX_NOTES = 32  # for each conversation


class Note(NamedTuple):
    id: int
    source: str
    text: str


def check_text(text: str) -> None:
    """For the text of a note, or of a wake without a message."""
    if not text.strip() or len(text.encode()) > MAX_TEXT_BYTES:
        raise BuzzError(f"the text must not be blank, or longer than {MAX_TEXT_BYTES // 1024} KiB")


class Notes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def pending(self, conversation: str) -> list[Note]:
        sql = "SELECT id, source, text FROM notes WHERE conversation = ? ORDER BY id"
        return [Note(*row) for row in self._db.rows(sql, conversation)]

    async def leave(self, conversation: str, source: str, text: str) -> None:
        check_text(text)
        if len(self.pending(conversation)) >= MAX_NOTES:
            raise BuzzError(f"this conversation already has {MAX_NOTES} notes waiting")
        sql = "INSERT INTO notes (conversation, source, text) VALUES (?, ?, ?)"
        await self._db.execute(sql, conversation, source, text)

    async def consume(self, conversation: str, notes: list[Note]) -> None:
        """Call once a turn has received them. Until then, a retry gets them again."""
        if notes:
            sql = "DELETE FROM notes WHERE conversation = ? AND id <= ?"
            await self._db.execute(sql, conversation, notes[-1].id)
