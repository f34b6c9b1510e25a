"""Signing a browser in: a link that works once, then a cookie and a page key.

Browsers send a cookie to every port of a host, so any local server that the owner visits sees ours. The
cookie alone therefore opens only the empty frame and media whose hash is known. Everything else also needs
the page key, which the frame keeps in storage that belongs to this exact origin and sends as a header.
"""

import secrets
import time
from hashlib import sha256
from typing import NamedTuple

from buzznode.store.database import Connection, Database

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 90 * 24 * 3600
KEY_HEADER = "x-buzznode-key"


class Session(NamedTuple):
    cookie: str
    page_key: str
    path: str  # where its link led


def new_token() -> str:
    return secrets.token_urlsafe(24)


async def issue_link(db: Database, path: str = "/", token: str | None = None) -> str:
    """The path and query of a new sign-in link."""
    token = token or new_token()
    row = (_digest(token), path, time.time() + LINK_SECONDS)
    await db.execute("INSERT INTO sign_in_links VALUES (?, ?, ?)", *row)
    return link_of(token)


def link_of(token: str) -> str:
    return f"/sign-in?token={token}"


async def redeem(db: Database, token: str) -> Session | None:
    def spend(connection: Connection) -> Session | None:
        now = time.time()
        for table in ("sign_in_links", "browser_sessions"):
            connection.execute(f"DELETE FROM {table} WHERE expires_at < ?", (now,))
        sql = "DELETE FROM sign_in_links WHERE token = ? RETURNING path"
        for (path,) in connection.execute(sql, (_digest(token),)).fetchall():
            session = Session(new_token(), new_token(), str(path))
            row = (_digest(session.cookie), _digest(session.page_key), now + SESSION_SECONDS)
            connection.execute("INSERT INTO browser_sessions VALUES (?, ?, ?)", row)
            return session
        return None

    return await db.write(spend)


def is_signed_in(db: Database, cookie: str, page_key: str | None = None) -> bool:
    """With no `page_key`, only the cookie is checked."""
    sql = "SELECT page_key FROM browser_sessions WHERE cookie = ? AND expires_at > ?"
    stored = db.value(sql, _digest(cookie), time.time())
    return stored is not None and (page_key is None or stored == _digest(page_key))


async def carry_over(source: Database, target: Database) -> None:
    """Have the browsers that are signed in to one node, and no others, be signed in to another."""
    await end_all(target)
    for row in source.rows("SELECT * FROM browser_sessions"):
        await target.execute("INSERT INTO browser_sessions VALUES (?, ?, ?)", *row)


async def end_all(db: Database) -> None:
    await db.execute("DELETE FROM sign_in_links; DELETE FROM browser_sessions")


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
