import gc
import weakref

import trio

from buzznode.relay.access import NOT_SAVED
from buzznode.relay.session import Session
from tests.support.node import PATIENCE_SECONDS
from tests.support.relay_client import running_relay


async def test_a_closed_socket_is_freed_without_the_collector_which_a_node_seldom_runs(tmp_path):
    async with running_relay(tmp_path) as site:
        client = await site.join(site.owner)
        await client.subscribe("live", {"kinds": [9]})
        (session,) = (s for s in gc.get_objects() if type(s) is Session and s.community is site.community)
        freed = trio.Event()
        weakref.finalize(session._socket._connection, freed.set)
        del session
        gc.disable()
        try:
            client.socket.abort()
            with trio.fail_after(PATIENCE_SECONDS):
                await freed.wait()
        finally:
            gc.enable()


async def test_a_client_is_told_of_a_full_disk_without_its_path(tmp_path):
    async with running_relay(tmp_path) as site:
        client, event = await site.join(site.owner), site.owner.sign(1, [], "x" * 200_000)
        await site.community.log.db.execute("PRAGMA max_page_count = 1")

        assert await client.offer(event) == [False, NOT_SAVED]
        assert (await site.call(site.owner, "/events", event)).json() == {"error": NOT_SAVED}

        await site.community.log.db.execute("PRAGMA max_page_count = 1000000")
        assert await client.offer(event) == [True, ""]
