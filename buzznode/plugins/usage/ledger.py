"""The stored usage of each turn. It outlives the agent, and the agent's own history files."""

import msgspec
import trio

from buzznode.plugins.api import Host, TurnRecord, Usage


class Entry(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    turn: int
    at: float
    agent: str
    name: str  # as it was then, for an agent that has been deleted
    type: str
    conversation: str
    channel: str | None
    root: str | None
    usage: Usage
    tokens_partial: bool = False
    cost_partial: bool = False


def entry_for(
    record: TurnRecord, name: str, *, tokens_partial: bool = False, cost_partial: bool = False
) -> Entry:
    return Entry(
        turn=record.id,
        at=record.started_at,
        agent=record.agent,
        name=name,
        type=record.type,
        conversation=record.conversation,
        channel=record.channel,
        root=record.root,
        usage=record.usage,
        tokens_partial=tokens_partial,
        cost_partial=cost_partial,
    )


def key_of(record: TurnRecord) -> str:
    return f"turn/{record.community}/{_day_number(record.started_at)}/{record.id}"


async def entries(host: Host, community: str, since: float) -> list[Entry]:
    """Of the turns that began then or later.

    A turn that was not measured, as while the plugin was off, has what the agent itself reported.
    """
    measured = await host.store.scan(f"turn/{community}/", Entry, start=str(_day_number(since)))
    turns = [(agent.config.name, await host.turns(agent, since=since)) for agent in host.agents()]

    def merged() -> list[Entry]:
        found = {entry.turn: entry for entry in measured.values() if entry.at >= since}
        return [
            *found.values(),
            *(
                entry_for(record, name)
                for name, records in turns
                for record in records
                if record.id not in found and record.community == community and record.session
            ),
        ]

    return await trio.to_thread.run_sync(merged)


def _day_number(at: float) -> int:
    """It has five digits from 1997 to 2243, so keys sort by day."""
    return int(at // 86400)
