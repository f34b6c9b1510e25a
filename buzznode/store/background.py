"""Writes that nobody waits for."""

import logging
from typing import Any

from buzznode.store.database import Database

logger = logging.getLogger(__name__)


def log_failure(result: object, error: Exception | None) -> None:
    if error:
        logger.error("a write failed: %s", error)


def write_soon(db: Database, sql: str, *values: Any) -> None:
    """It lands in order, before any later write, but a crash may lose it."""
    db.submit(lambda connection: connection.execute(sql, values).fetchall(), log_failure)
