"""Changing which of the owner's nodes runs an agent.

The old home gives the agent up and leaves a handover. It then runs nowhere until the owner takes it up on the
new one, since a command from elsewhere is never run unasked.
"""

import time
from functools import partial

import msgspec
from msgspec.structs import replace

from buzznode.agents.config import AgentConfig
from buzznode.agents.eligibility import is_answered
from buzznode.agents.life.handover import Belongings, Handover, erase_handover, handovers, leave_handover
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.agents.sharing.packs.parcel import Parcel, parcel_for, receive
from buzznode.agents.sharing.packs.shelf import Shelf
from buzznode.agents.wakes import Wake
from buzznode.chat.directory import fold_name, fold_reference
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.nip19 import parse_pubkey
from buzznode.sync.files.devices import device_label, find_device

_MAX_WAITING = 500  # named in a handover, which is one event; the new home holds the rest
_MAX_REMEMBERED = 500  # of the latest wakes, likewise


def arrivals(runner: Runner) -> dict[str, AgentConfig]:
    """The agents that were moved to this node and wait to be taken up, by key."""
    return {found.signer.pubkey: found.belongings.config for found in handovers(runner)}


async def move(runner: Runner, shelf: Shelf, reference: str, to: str | None, community: Community) -> str:
    """Make `to`, or this node, the agent's home in all its communities. Returns what to tell the owner."""
    node = find_device(community, to) if to else community.relay.pubkey
    if node == community.relay.pubkey:
        news = await _bring_here(runner, shelf, reference)
    else:
        news = await _send_away(
            runner, shelf, runner.agents.find(reference), node, device_label(community, node)
        )
    return " ".join(dict.fromkeys(filter(None, news)))


async def _send_away(runner: Runner, shelf: Shelf, agent: Agent, node: str, device: str) -> list[str]:
    name, parcel = agent.config.name, await parcel_for(shelf, agent)
    runner.communities.require_open(agent.communities)
    if any(turn.agent.pubkey == agent.pubkey for turn in runner.lanes.turns.values()):
        raise BuzzError(f"{name} is working; wait, or interrupt it, and then move it")
    for community in runner.agents.communities_of(agent):
        await _give_up(runner, agent, community, node, parcel)
    return [
        f"{name} has stopped here.",
        f"Sync or exchange with {device}, then run `buzznode agent move {name}` there.",
        parcel.advice if parcel and not parcel.files else "",
    ]


async def _give_up(
    runner: Runner, agent: Agent, community: Community, node: str, pack: Parcel | None
) -> None:
    owner, record = Member(community, runner.owner), runner.agents.record(agent, community)
    if record is None or not community.state.admits(owner.pubkey):
        return
    was_home = runner.agents.runs_here(agent, community)
    await owner.replace(kinds.AGENT_RECORD, agent.pubkey, [["moving-to", node]], record.content)
    if community.replica:  # a key is not left on someone else's server, however well encrypted
        return
    await runner.catch_up(community)
    now_ms, wakes = time.time_ns() // 1_000_000, _open_wakes(runner, agent, community)
    waiting = [wake.cause for wake in wakes if was_home and wake.has_message and _is_untouched(wake)]
    latest = runner.wakes.latest(_MAX_REMEMBERED, agent.pubkey)
    older = runner.wakes.latest_date(agent.pubkey, before=latest[-1].id) if latest else 0
    belongings = Belongings(
        config=replace(agent.config, workspace=""),
        pack=pack,
        left_at_ms=now_ms,
        since=min([now_ms, *(wake.at_ms for wake in wakes)]) // 1000,
        waiting=waiting[:_MAX_WAITING],
        remembers_from_ms=older + 1,
        settled=[wake.mark for wake in latest if wake.community == community.id and not wake.is_open],
    )
    await leave_handover(owner, node, runner.keys.signer(agent.pubkey), belongings)


def _is_untouched(wake: Wake) -> bool:
    is_due = wake.state == "queued" or wake.hold == "budget"
    return is_due and not (wake.acted or wake.resumed or wake.steered)


async def _bring_here(runner: Runner, shelf: Shelf, reference: str) -> list[str]:
    name, pubkey = fold_reference(reference), parse_pubkey(reference)
    found = {
        each.community.id: each
        for each in handovers(runner)
        if name == fold_name(each.belongings.config.name) or pubkey == each.signer.pubkey
    }
    news = []
    for handover in found.values():
        news += await _take_up(runner, shelf, handover)
    try:
        agent = runner.agents.find(reference)
    except BuzzError:
        raise BuzzError(
            f"no agent called {reference!r} has arrived; move it from its home, then sync or exchange"
        ) from None
    for community in runner.agents.communities_of(agent):
        news += await _claim(runner, agent, community, found.get(community.id))
        await erase_handover(Member(community, runner.owner), agent.pubkey)
    return [f"{agent.config.name} runs on this node.", *news]


async def _take_up(runner: Runner, shelf: Shelf, handover: Handover) -> list[str]:
    """Save the agent and record its mentions. None of them runs before `_claim`."""
    agents, (community, _, signer, belongings), news = runner.agents, handover, []
    if agent := agents.get(signer.pubkey):
        config = replace(belongings.config, workspace=agent.config.workspace)
        agent = await agents.edit(agent.pubkey, msgspec.to_builtins(config))
    else:
        news.append("Its workspace and API key stayed behind; set them with `buzznode agent edit`.")
        agent = await agents.add(community, belongings.config, signer)
    if community.id not in agent.communities:
        agent = await agents.set_membership(agent.pubkey, community, community.log.head)
    if belongings.pack:
        news.append(await receive(shelf, agents, belongings.pack, agent))
    first = await _first_seq(handover, "created_at >= ?", belongings.since)
    earliest = await _first_seq(
        handover,
        "created_at >= ? AND seq >= (SELECT min(seq) FROM events WHERE author = ?)",
        belongings.remembers_from_ms // 1000,
        community.log.names.number(agent.pubkey),
    )
    await runner.revisit(agent, community, min(first, earliest) - 1, partial(_sift, belongings, first))
    return news


async def _first_seq(handover: Handover, condition: str, *values: int) -> int:
    """No later than the handover's own."""
    sql, last = f"SELECT min(seq) FROM events WHERE {condition}", handover.entry.seq
    return min(await handover.community.log.db.read(lambda db: db.execute(sql, values).get) or last, last)


def _sift(belongings: Belongings, first: int, wakes: list[Wake]) -> list[Wake]:
    """Before `first`, the old home left nothing open, but it may never have been sent a mention."""
    settled, kept = set(belongings.settled), []
    for wake in wakes:
        if wake.seq >= first:
            kept.append(wake)
        elif wake.label == "mention" and wake.at_ms >= belongings.remembers_from_ms:
            if wake.is_open and wake.mark in settled:  # saved all the same, for the next move
                wake.state, wake.reason, wake.hold = "refused", "Its old home dealt with it.", None
            kept.append(wake)
    return kept


async def _claim(runner: Runner, agent: Agent, community: Community, handover: Handover | None) -> list[str]:
    """The log does not show a turn that failed or said nothing, so what the old home may have run is held."""
    if runner.agents.runs_here(agent, community):
        await runner.agents.announce(agent, community)
        return []
    await runner.catch_up(community)
    doubtful = [wake for wake in _open_wakes(runner, agent, community) if wake.state == "queued"]
    if handover:
        left_at_ms, waiting = handover.belongings.left_at_ms, set(handover.belongings.waiting)
        doubtful = [wake for wake in doubtful if wake.at_ms < left_at_ms and wake.cause not in waiting]
    for wake in doubtful:
        if is_answered(wake, community):
            runner.wakes.move(wake, "answered")
        else:
            runner.wakes.move(wake, "held", "Its old home may have run it already.", "late")
    await runner.wakes.save(doubtful)
    await runner.agents.announce(agent, community, claim=True)
    news = [] if handover else ["Its old home stops running it once the two have synced."]
    if held := sum(wake.state == "held" for wake in doubtful):
        news.append(f"{held} earlier wakes are held, in case they ran there: see `buzznode wakes`.")
    return news


def _open_wakes(runner: Runner, agent: Agent, community: Community) -> list[Wake]:
    return [w for w in runner.wakes.open.values() if (w.agent, w.community) == (agent.pubkey, community.id)]
