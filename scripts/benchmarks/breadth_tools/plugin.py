"""A plugin that the benchmark installs in the home, to reach the plugin API as a user's would."""

from buzznode.plugins.api import Host, OwnerCall, Plugin, ToolCall


def setup(host: Host) -> None:
    async def tally_add(call: ToolCall, item: str) -> str:
        """Count an item."""
        await host.store.put({item: 1})
        return f"counted {len(await host.store.scan('', int))}"

    async def turns(call: OwnerCall, since: float) -> int:
        return sum([len(await host.turns(agent, since=since)) for agent in host.agents()])

    async def place(call: OwnerCall, channel: str, root: str) -> tuple[str, str]:
        return host.place_names(call.community, channel, root)

    async def note(call: OwnerCall, agent: str) -> None:
        await host.note(host.agent(agent), "a note", channel="general")

    async def wake(call: OwnerCall, agent: str) -> int:
        return await host.wake(host.agent(agent), "a wake", channel="general")

    host.add_tool(tally_add)
    for operation in (turns, place, note, wake):
        host.add_operation(operation)


PLUGIN = Plugin(description="Is timed.", setup=setup)
