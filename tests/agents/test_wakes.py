import trio

from buzznode.agents.wakes import Wake


async def test_a_wake_found_as_it_is_being_saved_is_the_one_that_will_run(node):
    wakes, wake = node.runner.wakes, Wake(agent="a", community="c", cause="anchor", source="test")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wakes.add, [wake])
        while not wake.id:
            await trio.lowlevel.checkpoint()
        while not (found := wakes.caused_by(["anchor"])):
            pass  # the writer's thread commits, and `add` cannot hear of it yet

    assert found[0] is wake
