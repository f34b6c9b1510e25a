"""The stored usage of each turn. It outlives the agent, and the agent's own history files."""

import msgspec
import trio

from buzznode.plugins.api import Host, TurnRecord, Usage


class Entry(msgspec.Struct, frozen=True, kw_only=True):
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
    return f"{_prefix(record.community, _day_number(record.started_at))}{record.id}"


async def entries(host: Host, community: str, since: float, until: float) -> list[Entry]:
    """Of the turns that began in that time.

    A turn that was not measured, as while the plugin was off, has what the agent itself reported.
    """
    found: dict[int, Entry] = {}
    for day in range(_day_number(since), _day_number(until) + 1):
        await trio.lowlevel.checkpoint()
        found |= {entry.turn: entry for entry in host.store.scan(_prefix(community, day), Entry).values()}
    for agent in host.agents():
        await trio.lowlevel.checkpoint()
        for record in host.turns(agent, since=since):
            if record.community == community and record.session and record.id not in found:
                found[record.id] = entry_for(record, agent.config.name)
    return [entry for entry in found.values() if since <= entry.at < until]


def _prefix(community: str, day: int) -> str:
    return f"turn/{community}/{day}/"


def _day_number(at: float) -> int:
    return int(at // 86400)
