"""Measuring a finished turn. What this writes into its record is what its budget is charged.

ACP reports leave out subagents and failed turns, so where the agent keeps a history, a turn gets the
requests in it that no earlier turn got. ACP's figures stand in when the history is missing or behind.
"""

import time
from collections.abc import Callable

import msgspec
import trio

from buzznode.plugins.api import Agent, Host, TurnRecord, Usage
from buzznode.plugins.usage import ledger
from buzznode.plugins.usage.histories import claude, codex, goose, opencode
from buzznode.plugins.usage.histories.reading import History, Request, Unreadable
from buzznode.plugins.usage.prices import list_price

_READERS: dict[str, Callable[[str], History]] = {
    "claude": claude.read,
    "codex": codex.read,
    "goose": goose.read,
    "opencode": opencode.read,
}
#: An agent may answer a moment before its history is on disk.
PAUSES_SECONDS = (0, 0.05, 0.15, 0.3, 0.5)
_TOKENS = ("input", "output", "cache_read", "cache_write")


class _Session(msgspec.Struct):
    """What has been counted of one of an agent's sessions."""

    requests: set[str] = set()
    covered_until: float = 0  # ACP's figures have stood in for the requests up to this time
    advanced_usd: float = 0  # estimated for failed turns, whose cost the agent reports with a later one


async def measure(host: Host, record: TurnRecord) -> None:
    agent, reported = host.agent(record.agent), record.usage
    key = f"session/{record.conversation}/{record.type}/{record.session}"
    session = host.store.get(key, _Session) or _Session()
    requests, is_whole = await _new_requests(host, agent, record, session)
    if requests:
        session.requests.update(request.id for request in requests)
        tokens = {name: sum(getattr(request, name) for request in requests) for name in _TOKENS}
        record.model = record.model or requests[0].model
    else:
        tokens = {name: getattr(reported, name) for name in _TOKENS}
        if reported.input is not None:
            session.covered_until = time.time()
            counts = {name: count or 0 for name, count in tokens.items()}
            requests = [Request(id="", at=record.started_at, model=record.model, **counts)]
    cost, is_priced = await trio.to_thread.run_sync(_cost, requests, reported.cost_usd, session, agent)
    record.usage = Usage(**tokens, cost_usd=cost)
    is_whole &= record.stop_reason not in (None, "cancelled")  # else a request may have been under way
    is_priced &= is_whole or bool(reported.cost_usd)
    entry = ledger.entry_for(
        record, agent.config.name, tokens_partial=not is_whole, cost_partial=not is_priced
    )
    await host.store.put({ledger.key_of(record): entry, key: session if record.type in _READERS else None})


async def _new_requests(
    host: Host, agent: Agent, record: TurnRecord, session: _Session
) -> tuple[list[Request], bool]:
    """Those that the history adds, if it covers what ACP reported, and whether nothing is missing."""
    if record.type not in _READERS or not record.session:
        return [], True
    reported = _size(record.usage)
    for pause in PAUSES_SECONDS:
        await trio.sleep(pause)
        try:
            history = await trio.to_thread.run_sync(_READERS[record.type], record.session)
        except Unreadable:
            continue
        new = [request for request in history.requests.values() if request.id not in session.requests]
        if any(session.covered_until < request.at < record.started_at for request in new):
            unmeasured_until = await _unmeasured_until(host, agent, record)
            session.covered_until = max(session.covered_until, unmeasured_until)
        new = [request for request in new if request.at > session.covered_until]
        if sum(map(_size, new)) >= reported:
            return new, not history.has_gaps
    return [], False


async def _unmeasured_until(host: Host, agent: Agent, record: TurnRecord) -> float:
    """The end of the session's last turn that was counted by ACP's figures while the plugin was off."""
    for turn in await host.turns(agent):
        is_counted = turn.session == record.session and turn.ended_at and turn.usage != Usage()
        if is_counted and host.store.get(ledger.key_of(turn), ledger.Entry) is None:
            return turn.ended_at or 0
    return 0


def _cost(
    requests: list[Request], reported: float | None, session: _Session, agent: Agent
) -> tuple[float | None, bool]:
    """The cost, and whether it covers every request. A cost of zero is an agent that knows no price."""
    if reported and not session.advanced_usd:
        # OpenCode leaves its subagents out of what it reports, and not out of what it records.
        return max(reported, round(sum(request.cost_usd or 0 for request in requests), 9)), True
    prices = [request.cost_usd or list_price(request, agent) for request in requests]
    cost = sum(filter(None, prices))
    if reported:
        cost, session.advanced_usd = max(cost, reported - session.advanced_usd), 0
    else:
        session.advanced_usd += cost
    return round(cost, 9) or None, bool(reported) or None not in prices


def _size(usage: Usage | Request) -> int:
    return sum(getattr(usage, name) or 0 for name in _TOKENS)
