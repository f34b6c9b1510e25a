"""A signal cancels the whole node at once."""

import trio
import trio.testing

from tests.support.node import running_node


async def test_a_community_stays_open_for_a_turn_that_is_still_ending(tmp_path):
    with trio.CancelScope() as whole:
        async with running_node(tmp_path, serve=False) as node:
            whole.cancel()
            with trio.CancelScope(shield=True):
                await trio.testing.wait_all_tasks_blocked()
                await node.send("last words")

    async with running_node(tmp_path, serve=False) as node:
        assert await node.texts() == ["last words"]
