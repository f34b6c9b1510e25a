"""rust_nostr.py PORT FOLDER: run rust-nostr's relay on LMDB, on loopback. Python only starts it.

Its rate limit is lifted; storage and durability are its defaults. It is pinned to 0.44, since later bindings
send every database call back through Python.
"""

import asyncio
import sys

import nostr_sdk as sdk


async def serve(port: int, folder: str) -> None:
    limit = sdk.RateLimit(max_reqs=1000, notes_per_minute=1_000_000_000)
    builder = sdk.RelayBuilder().addr("127.0.0.1").port(port).database(sdk.NostrDatabase.lmdb(folder))
    relay = sdk.LocalRelay(builder.rate_limit(limit))
    await relay.run()
    print("ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(serve(int(sys.argv[1]), sys.argv[2]))
