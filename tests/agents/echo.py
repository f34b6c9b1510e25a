"""An agent that repeats the last word of its request, and a turn of its that stays open."""

from tests.support.node import on_request, reply

ECHO = on_request(r"(\w+)\"", reply(r"heard \1"))


async def start_slow_turn(node, gate, **settings):
    """It ends once the file `gate` exists."""
    await node.add_agent(
        "Echo", on_request("slow", {"wait_for": str(gate)}, reply("heard slow")), ECHO, **settings
    )
    root = await node.send("@Echo slow")
    await node.until(lambda: any(turn.can_steer for turn in node.runner.lanes.turns.values()))
    return root
