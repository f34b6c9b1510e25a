"""Signing browsers in and out."""

import re

from buzznode.errors import BuzzError
from buzznode.web import sessions
from buzznode.web.api import Call, operation
from buzznode.web.warm_up import expect_browser


@operation
async def link(call: Call, path: str = "/") -> str:
    """A URL that signs one browser in, once, and takes it to `path`."""
    if call.node.port is None:
        raise BuzzError("the node is not running; start it with `buzznode up`")
    if not re.fullmatch(r"/(\w[\w/?=&%.-]*|\?[\w=]+)?", path, re.ASCII):
        raise BuzzError(f"{path!r} is not a path in the UI")
    expect_browser()
    return f"http://127.0.0.1:{call.node.port}{await sessions.issue_link(call.node.db, path)}"


@operation
async def end(call: Call) -> None:
    """Sign every browser out, and void the links not yet used."""
    await sessions.end_all(call.node.db)
    call.node.runner.changes.notify("session", None)
