"""The two kinds of database file, how to tell that a file is one of them, and how to upgrade it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import apsw

from buzznode.errors import BuzzError

_HERE = Path(__file__).parent


class OtherVersion(BuzzError):
    """The file may be sound, and another release reads it."""


class Format(NamedTuple):
    name: str
    application_id: int
    schema_files: list[Path]  # of the latest format
    #: The first takes a file from format 1 to 2, and so on. A released one is never changed.
    migrations: Sequence[Callable[[apsw.Connection], object]] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def create(self, db: apsw.Connection) -> None:
        with db:
            for file in self.schema_files:
                db.execute(file.read_text(encoding="utf-8")).fetchall()
            db.pragma("application_id", self.application_id)
            db.pragma("user_version", self.version)

    def check(self, db: apsw.Connection) -> None:
        """Refuse, without writing to it, a file that this release cannot read."""
        if db.pragma("application_id") != self.application_id or db.pragma("user_version") < 1:
            raise BuzzError(f"{db.filename} is not a buzznode {self.name} database")
        if (version := db.pragma("user_version")) > self.version:
            raise OtherVersion(
                f"{db.filename} has format {version}, newer than this buzznode reads: upgrade buzznode"
            )

    def upgrade(self, db: apsw.Connection) -> None:
        """Copy an older file, then run all that it lacks or none. Foreign keys must be off, for rebuilds."""
        if (version := db.pragma("user_version")) == self.version:
            return
        try:
            _back_up(db, Path(f"{db.filename}.format-{version}"))
            with db:
                for migrate in self.migrations[version - 1 :]:
                    migrate(db)
                if broken := db.execute("PRAGMA foreign_key_check").fetchall():
                    raise ValueError(f"a row of {broken[0][0]} would refer to nothing")
                db.pragma("user_version", self.version)
        except Exception as error:
            raise OtherVersion(
                f"cannot upgrade {db.filename} from format {version} to {self.version}: {error}."
                " It is unchanged, and the earlier buzznode still reads it"
            ) from None


def _back_up(db: apsw.Connection, path: Path) -> None:
    draft = Path(f"{path}.part")
    try:
        draft.unlink(missing_ok=True)
        with closing(apsw.Connection(str(draft))) as copy, copy.backup("main", db, "main") as backup:
            backup.step()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


# A wheel and the binary carry schema.sql beside this module; a checkout has it at the top.
_PACKAGED = _HERE / "schema.sql"
RELAY = Format("relay", 0x427A5265, [_PACKAGED if _PACKAGED.exists() else _HERE.parents[1] / "schema.sql"])
NODE = Format("node", 0x427A4E6F, sorted((_HERE / "node_schema").glob("*.sql")))
