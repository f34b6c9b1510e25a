"""Changing which of the owner's nodes runs an agent.

The node that has the agent names the new home, and leaves its key and settings in the log, encrypted to that
node alone. The owner takes them up there: a command from elsewhere is never run unasked.
"""

import os
import time
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from buzznode.agents.config import AgentConfig
from buzznode.agents.eligibility import is_answered
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Wake
from buzznode.chat import posting
from buzznode.chat.directory import fold_name
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.custody.vault import SECRET_BYTES, Vault
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.filter import Filter
from buzznode.nostr.nip19 import parse_pubkey
from buzznode.store.entry import Entry
from buzznode.sync.files.devices import device_label, find_device

_PREFIX = "buzznode:move:"


class _Handover(msgspec.Struct):
    secret: str  # by NIP-44, from the owner to the new home; it opens the next two
    key: bytes
    config: bytes
    since: int  # the date of the first mention that the old home leaves unanswered


class _Arrival(NamedTuple):
    community: Community
    entry: Entry
    signer: Signer
    config: AgentConfig
    since: int


def arrivals(runner: Runner) -> dict[str, AgentConfig]:
    """The agents that were moved to this node and wait to be taken up, by key."""
    return {found.signer.pubkey: found.config for found in _handovers(runner)}


async def move(runner: Runner, reference: str, to: str | None, community: Community) -> str:
    """Make `to`, or this node, the agent's home in all its communities. Returns what to tell the owner."""
    node = find_device(community, to) if to else community.relay.pubkey
    if node != community.relay.pubkey:
        agent, device = runner.agents.find(reference), device_label(community, node)
        await _hand_over(runner, agent, node)
        name = agent.config.name
        return (
            f"{name} has stopped here. Sync or exchange with {device}, then run"
            f" `buzznode agent move {name}` there."
        )
    name, pubkey = fold_name(reference.strip().removeprefix("@")), parse_pubkey(reference)
    news = [
        await _take_up(runner, *found)
        for found in _handovers(runner)
        if name == fold_name(found.config.name) or pubkey == found.signer.pubkey
    ]
    agent = runner.agents.find(reference)
    for each in filter(None, map(runner.communities.get, agent.communities)):
        news.append(await _claim(runner, agent, each))
    return " ".join(dict.fromkeys(filter(None, [f"{agent.config.name} runs on this node.", *news])))


async def _hand_over(runner: Runner, agent: Agent, node: str) -> None:
    if any(turn.agent.pubkey == agent.pubkey for turn in runner.lanes.turns.values()):
        raise BuzzError(f"{agent.config.name} is working; wait, or interrupt it, and then move it")
    runner.communities.require_open(agent.communities)
    random = os.urandom(SECRET_BYTES)
    vault, secret = _vault(random), runner.owner.encrypt(node, random.hex())
    for community in filter(None, map(runner.communities.get, agent.communities)):
        record = community.log.current(runner.owner.pubkey, kinds.AGENT_RECORD, agent.pubkey)
        if record is None or not community.state.admits(runner.owner.pubkey):
            continue
        owner, member = Member(community, runner.owner), runner.agents.member(agent, community)
        await owner.replace(kinds.AGENT_RECORD, agent.pubkey, [["home", node]], record.event.content)
        if community.replica:  # a key is not left on someone else's server, however well encrypted
            continue
        await runner.catch_up(community)
        pending = [wake.at_ms // 1000 for wake in _open_wakes(runner, agent, community)]
        config = vault.seal(encode(replace(agent.config, workspace="")).decode())
        handover = _Handover(secret, vault.wrap(member.signer), config, min([int(time.time()), *pending]))
        await owner.replace(
            kinds.PRIVATE_RECORD, _PREFIX + agent.pubkey, [["to", node]], encode(handover).decode()
        )


def _vault(secret: bytes) -> Vault:
    return Vault(secret, b"", "memory")


def _handovers(runner: Runner) -> list[_Arrival]:
    """Those that are for this node."""
    found, owner = [], runner.owner.pubkey
    for community in runner.communities:
        for entry in community.log.find(Filter(authors=[owner], kinds=[kinds.PRIVATE_RECORD])):
            if entry.event.tag("to") == community.relay.pubkey:
                handover = msgspec.json.decode(entry.event.content, type=_Handover)
                vault = _vault(bytes.fromhex(community.relay.decrypt(owner, handover.secret)))
                signer = vault.unwrap(handover.key)
                config = msgspec.json.decode(vault.unseal(handover.config), type=AgentConfig)
                found.append(_Arrival(community, entry, signer, config, handover.since))
    return found


async def _take_up(
    runner: Runner, community: Community, entry: Entry, signer: Signer, config: AgentConfig, since: int
) -> str:
    agents, news = runner.agents, ""
    if agent := agents.get(signer.pubkey):
        await agents.edit(
            agent.pubkey, msgspec.to_builtins(replace(config, workspace=agent.config.workspace))
        )
    else:
        news = "Its workspace and API key stayed behind; set them with `buzznode agent edit`."
        agent = await agents.create(community, config, signer=signer)
    if community.id not in agent.communities:
        agent = await agents.set_membership(agent.pubkey, community, community.log.head)
    sql = "SELECT min(seq) FROM events WHERE created_at >= ?"
    first = await community.log.db.read(lambda db: db.execute(sql, (since,)).get)
    await runner.revisit(agent, community, min(first or entry.seq, entry.seq) - 1)
    await posting.delete(Member(community, runner.owner), entry)  # its key has no more business in the log
    return news


async def _claim(runner: Runner, agent: Agent, community: Community) -> str:
    """Without the old home's word, which may have answered what still waits here."""
    if runner.agents.runs_here(agent, community):
        await runner.agents.announce(agent, community)
        return ""
    await runner.catch_up(community)
    doubtful = [wake for wake in _open_wakes(runner, agent, community) if wake.state == "queued"]
    for wake in doubtful:
        if is_answered(wake, community):
            runner.wakes.move(wake, "answered")
        else:
            runner.wakes.move(wake, "held", "Its old home may have answered it already.", "late")
    await runner.wakes.save(doubtful)
    await runner.agents.announce(agent, community, claim=True)
    runner.changes.notify("agent", agent.pubkey)
    news = "Its old home stops running it once the two have synced."
    if held := sum(wake.state == "held" for wake in doubtful):
        news += f" {held} earlier wakes are held, in case they were answered there: see `buzznode wakes`."
    return news


def _open_wakes(runner: Runner, agent: Agent, community: Community) -> list[Wake]:
    return [w for w in runner.wakes.open.values() if (w.agent, w.community) == (agent.pubkey, community.id)]
