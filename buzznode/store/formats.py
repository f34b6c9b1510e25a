"""The two kinds of database file, and how to tell that a file is one of them."""

from pathlib import Path
from typing import NamedTuple

import apsw

from buzznode.errors import BuzzError

_HERE = Path(__file__).parent


class Format(NamedTuple):
    name: str
    application_id: int
    version: int
    schema_files: list[Path]

    def create(self, db: apsw.Connection) -> None:
        with db:
            for file in self.schema_files:
                db.execute(file.read_text(encoding="utf-8")).fetchall()
            db.pragma("application_id", self.application_id)
            db.pragma("user_version", self.version)

    def check(self, db: apsw.Connection) -> None:
        """Refuse, without writing to it, a file that this release cannot read."""
        if db.pragma("application_id") != self.application_id:
            raise BuzzError(f"{db.filename} is not a buzznode {self.name} database")
        if (version := db.pragma("user_version")) > self.version:
            raise BuzzError(
                f"{db.filename} has format {version}, newer than this buzznode reads: upgrade buzznode"
            )


# A wheel and the binary carry schema.sql beside this module; a checkout has it at the top.
_PACKAGED = _HERE / "schema.sql"
RELAY = Format("relay", 0x427A5265, 1, [_PACKAGED if _PACKAGED.exists() else _HERE.parents[1] / "schema.sql"])
NODE = Format("node", 0x427A4E6F, 1, sorted((_HERE / "node_schema").glob("*.sql")))
