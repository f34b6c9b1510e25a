"""The small numbers that stand for public keys and channel ids in the log."""

from buzznode.store.database import Connection, Damaged, fetch

GLOBAL = 0
UNKNOWN = -1


class Names:
    """Only the writer's thread adds names. Any thread may look one up."""

    def __init__(self, db: Connection) -> None:
        self.file = db.filename
        self.reload(db)

    def reload(self, db: Connection) -> None:
        self.values: dict[int, str] = dict(fetch(db, "SELECT n, value FROM names"))
        self._numbers = {value: n for n, value in self.values.items()}

    def number(self, value: str) -> int:
        """`UNKNOWN`, which matches no row, for a name that was never stored."""
        return self._numbers.get(value, UNKNOWN)

    def intern(self, db: Connection, value: str) -> int:
        number = self._numbers.get(value)
        if number is None:
            number = len(self.values) + 1
            if not fetch(db, "INSERT OR IGNORE INTO names VALUES (?, ?) RETURNING 1", number, value):
                raise Damaged(self.file, "its table of names disagrees with its index")
            self.values[number] = value
            self._numbers[value] = number
        return number
