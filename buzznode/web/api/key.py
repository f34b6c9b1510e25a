"""The owner's key."""

import trio

from buzznode.custody.keyfile import export_key
from buzznode.web.api import Call, operation


@operation
async def export(call: Call, passphrase: str) -> str:
    """As an ncryptsec. There is no way to get it unencrypted."""
    return await trio.to_thread.run_sync(export_key, call.node.owner, passphrase)
