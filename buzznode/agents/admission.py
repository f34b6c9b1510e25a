"""Follows a community's log, and turns what is addressed to an agent into a wake, exactly once."""

import logging
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from buzznode.agents.eligibility import is_answered, refusal
from buzznode.agents.grants import HOPS_TAG
from buzznode.agents.holds import mark_held
from buzznode.agents.registry import Agent
from buzznode.agents.rules import CHAT_KINDS, MENTIONS, first_match
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import NODE_FAULT, Hold, Wake
from buzznode.chat.directory import directory_of
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event
from buzznode.nostr.threads import ANSWERS_TAG, root_of, time_ms
from buzznode.store.entry import Entry, Origin
from buzznode.store.settings import put_position, read_position
from buzznode.tasks import contained

LATE_SECONDS = 3600
CONTROL_WORDS = ("!cancel", "!rotate", "!shutdown")
_FOLLOWER = "mentions"
_SAVE_EVERY = 2000  # events that woke nobody, which are harmless to read again

logger = logging.getLogger(__name__)


class Admission:
    def __init__(
        self, runtime: Runtime, community: Community, obey: Callable[[Wake, str], Awaitable[None]]
    ) -> None:
        self._runtime = runtime
        self._community = community
        self._obey = obey
        self.position = self._saved = read_position(runtime.db, _FOLLOWER, community.id)

    def is_caught_up(self) -> bool:
        return self.position >= self._community.log.head or not self._agents()

    async def follow(self) -> None:
        changes = self._runtime.changes
        while True:
            if not (agents := self._agents()):
                await changes.next().wait()
                continue
            earliest = min(agent.communities[self._community.id] for agent in agents)
            self.position = max(self.position, earliest)
            changes.notify("admitted", self._community.id)
            batch = await self._community.log.after(self.position)
            await self._admit(batch.entries, self._agents(), batch.upto)
            self._settle_answered_elsewhere(batch.entries)
            self.position = batch.upto

    async def revisit(self, agent: Agent, after: int) -> None:
        """Admit mentions from before the agent was here, as for one that has moved from another node."""
        upto = agent.communities[self._community.id]  # the follower takes the rest, so the two cannot race
        earlier = replace(agent, communities={self._community.id: after})
        while after < upto:
            entries, after = await self._community.log.after(after)
            await self._admit([entry for entry in entries if entry.seq <= upto], [earlier], None)

    def _agents(self) -> list[Agent]:
        return [agent for agent in self._runtime.agents if self._community.id in agent.communities]

    async def _admit(self, entries: list[Entry], listeners: list[Agent], upto: int | None) -> None:
        """`upto` is the follower's position, to be saved with the wakes."""
        runtime, agents = self._runtime, {agent.pubkey: agent for agent in listeners}
        subscribers = [key for key, agent in agents.items() if agent.config.rules]
        found: dict[tuple[str, str], Wake] = {}
        for entry in entries:
            for key in self._addressed(entry, subscribers):
                if key in agents and (wake := self._wake_for(agents[key], entry)):
                    found.setdefault((wake.agent, wake.cause), wake)
        for known in runtime.wakes.caused_by([cause for _, cause in found]) if found else ():
            if known.community == self._community.id:
                found.pop((known.agent, known.cause), None)
        wakes = list(found.values())
        if upto is None:
            await runtime.wakes.add(wakes)
        elif wakes or upto - self._saved > _SAVE_EVERY:
            await runtime.wakes.add(wakes, lambda db: put_position(db, _FOLLOWER, self._community.id, upto))
            self._saved = upto
        for wake in wakes:
            if wake.label in CONTROL_WORDS and wake.state == "silent":
                with contained(wake.label):
                    await self._obey(wake, wake.label)
            elif wake.state == "held":
                await mark_held(runtime, wake)

    def _settle_answered_elsewhere(self, entries: list[Entry]) -> None:
        wakes = self._runtime.wakes
        answers = {
            (entry.event.pubkey, cause)
            for entry in entries
            if entry.origin != Origin.LIVE
            for cause in entry.event.values(ANSWERS_TAG)
        }
        for wake in list(wakes.open.values()) if answers else ():
            if (wake.agent, wake.cause) in answers and wake.state != "running" and not wake.posted:
                wakes.move(wake, "answered")

    def _addressed(self, entry: Entry, subscribers: list[str]) -> list[str]:
        event = entry.event
        channel = self._community.state.channels.get(entry.channel or "")
        if channel is None or event.kind in kinds.CONTROL or event.kind in kinds.LOCAL_ONLY:
            return []
        listening = [key for key in subscribers if key in channel.members]
        return [
            *event.values("p"),
            *listening,
            *(channel.members if channel.is_dm or channel.is_solo else ()),
        ]

    def _wake_for(self, agent: Agent, entry: Entry) -> Wake | None:
        community, event = self._community, entry.event
        if event.pubkey == agent.pubkey or entry.seq <= agent.communities[community.id]:
            return None
        # An edit is the same mention as the message that it edits.
        message = community.log.get(event.tag("e") or "") if event.kind == kinds.EDIT else entry
        if message is None or message.event.pubkey == agent.pubkey:
            return None
        wake = Wake(
            agent=agent.pubkey,
            community=community.id,
            cause=message.event.id,
            source="message",
            channel=entry.channel,
            root=root_of(message.event),
            author=event.pubkey,
            seq=entry.seq,
            at_ms=time_ms(message.event),
        )
        try:
            if (label := self._reason_to_wake(agent, entry)) is None:
                return None
            wake.label, wake.hops = label, hops_of(self._runtime, community, agent.pubkey, event)
            self._judge(wake, agent, entry)
        except BuzzError:
            raise  # a read failed, and the whole batch is tried again
        except Exception:  # trying again would meet the same fault, and hold up every later mention
            logger.exception("could not judge event %s", event.id)
            wake.state, wake.reason = "refused", NODE_FAULT
        return wake

    def _reason_to_wake(self, agent: Agent, entry: Entry) -> str | None:
        event, channel = entry.event, self._community.state.channels[entry.channel or ""]
        mentioned = agent.pubkey in event.values("p")
        if mentioned and event.kind == kinds.MESSAGE and event.pubkey == self._runtime.owner.pubkey:
            *named, word = event.content.split() or [""]
            names = ("", f"@{agent.config.name}".casefold(), f"@{agent.config.display_name}".casefold())
            if word in CONTROL_WORDS and " ".join(named).casefold() in names:
                return word
        if channel.is_dm and event.kind in CHAT_KINDS:
            # Between two agents even a DM takes a mention, or every answer would draw another.
            is_to_it = (
                len(channel.members) == 2
                and event.kind != kinds.EDIT
                and not _is_agent(self._community, event)
            )
            return "mention" if mentioned or is_to_it else None
        if channel.is_solo and event.kind in kinds.MESSAGES and not _is_agent(self._community, event):
            agents = [key for key in channel.members if key in self._community.state.owners]
            mentioned |= agents == [agent.pubkey] and channel.members.keys().isdisjoint(event.values("p"))
        rule = first_match(agent.config.rules or MENTIONS, event, channel.id, mentioned=mentioned)
        if rule is None or not (mentioned or self._answers(agent, event, is_dm=channel.is_dm)):
            return None
        return "mention" if mentioned else f"rule {rule.prompt_tag or rule.name}"

    def _judge(self, wake: Wake, agent: Agent, entry: Entry) -> None:
        if is_answered(wake, self._community):
            wake.state = "answered"
        elif reason := refusal(wake, agent, self._community):
            wake.state, wake.reason = "refused", reason
        elif hold := self._hold(agent, entry):
            wake.state = "refused" if wake.label in CONTROL_WORDS else "held"
            wake.hold, wake.reason = hold[0] if wake.state == "held" else None, hold[1]
        elif wake.label in CONTROL_WORDS:
            wake.state, wake.reason = "silent", f"Taken as the command {wake.label}."

    def _hold(self, agent: Agent, entry: Entry) -> tuple[Hold, str] | None:
        event, is_dm = entry.event, self._community.state.channels[entry.channel or ""].is_dm
        if not self._answers(agent, event, is_dm=is_dm):
            sender = directory_of(self._community).label(event.pubkey)
            return "sender", f"{agent.config.name} does not answer {sender}{' in a DM' * is_dm}."
        if entry.origin == Origin.IMPORTED:
            return "import", "It arrived by import."
        if entry.received_at - event.created_at > LATE_SECONDS:
            return "late", "It arrived more than an hour after it was written."
        return None

    def _answers(self, agent: Agent, event: Event, *, is_dm: bool) -> bool:
        mode = agent.config.respond_to
        if mode == "nobody":
            return False
        if self._runtime.is_ours(event.pubkey, self._community):
            return True
        return not is_dm and (
            mode == "anyone" or (mode == "allowlist" and event.pubkey in agent.config.allowlist)
        )


def _is_agent(community: Community, event: Event) -> bool:
    return event.pubkey in community.state.owners or owner_of_event(event) is not None


def hops_of(runtime: Runtime, community: Community, agent: str, event: Event) -> int:
    """The hop count of a wake that this event causes."""
    if not _is_agent(community, event):
        return 0
    claimed = event.tag(HOPS_TAG) or ""
    if claimed.isascii() and claimed.isdigit() and len(claimed) < 10:
        return max(int(claimed), 1)
    # Another runner's agent does not count, so take it to be answering this agent's last turn.
    return hops_after_last_turn(runtime, agent)


def hops_after_last_turn(runtime: Runtime, agent: str) -> int:
    return sum(wake.hops + 1 for wake in runtime.wakes.latest(1, agent)) + 1
