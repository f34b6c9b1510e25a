"""Which events wake which agents, and the state in which each such wake begins."""

import logging

from buzznode.agents.eligibility import answers, is_answered, refusal, unanswered_sender
from buzznode.agents.hops import hops_of, is_by_agent
from buzznode.agents.registry import Agent
from buzznode.agents.rules import CHAT_KINDS, MENTIONS, first_match
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import NODE_FAULT, Hold, Wake
from buzznode.community.community import Community
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.threads import root_of, time_ms
from buzznode.store.entry import Entry, Origin

LATE_SECONDS = 3600
CONTROL_WORDS = ("!cancel", "!rotate", "!shutdown")

logger = logging.getLogger(__name__)


class Mentions:
    def __init__(self, runtime: Runtime, community: Community) -> None:
        self._runtime = runtime
        self._community = community

    def wakes_for(self, entries: list[Entry], listeners: list[Agent]) -> list[Wake]:
        """One for each agent and message, unless it has been made before. They are not saved yet."""
        agents = {agent.pubkey: agent for agent in listeners}
        subscribers = [key for key, agent in agents.items() if agent.config.rules]
        found: dict[tuple[str, str], Wake] = {}
        for entry in entries:
            for key in self._addressed(entry, subscribers):
                if key in agents and (wake := self._wake_for(agents[key], entry)):
                    found.setdefault((wake.agent, wake.cause), wake)
        for known in self._runtime.wakes.caused_by([cause for _, cause in found]) if found else ():
            if known.community == self._community.id:
                found.pop((known.agent, known.cause), None)
        return list(found.values())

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
            wake.label, wake.hops = label, hops_of(self._runtime.wakes, community, agent.pubkey, event)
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
                and not is_by_agent(self._community, event)
            )
            return "mention" if mentioned or is_to_it else None
        mentioned |= is_solo_request(self._community, channel, event, agent.pubkey)
        rule = first_match(agent.config.rules or MENTIONS, event, channel.id, mentioned=mentioned)
        if rule is None or not (
            mentioned or answers(self._runtime, agent, event.pubkey, channel, self._community)
        ):
            return None
        return "mention" if mentioned else f"rule {rule.prompt_tag or rule.name}"

    def _judge(self, wake: Wake, agent: Agent, entry: Entry) -> None:
        if is_answered(wake, self._community):
            wake.state = "answered"
        elif reason := refusal(wake, agent, self._community):
            wake.state, wake.reason = "refused", reason
        elif held := self._hold(wake, agent, entry):
            hold, wake.reason = held
            wake.state, wake.hold = ("refused", None) if wake.label in CONTROL_WORDS else ("held", hold)
        elif wake.label in CONTROL_WORDS:
            wake.state, wake.reason = "silent", f"Taken as the command {wake.label}."

    def _hold(self, wake: Wake, agent: Agent, entry: Entry) -> tuple[Hold, str] | None:
        if reason := unanswered_sender(self._runtime, wake, agent, self._community):
            return "sender", reason
        if entry.origin == Origin.IMPORTED:
            return "import", "It arrived by import."
        if entry.received_at - entry.event.created_at > LATE_SECONDS:
            return "late", "It arrived more than an hour after it was written."
        return None


def is_solo_request(community: Community, channel: Channel, event: Event, agent: str) -> bool:
    """In a Solo chat, a person's message that names no member counts as a mention of its only agent."""
    return (
        channel.is_solo
        and event.kind in kinds.MESSAGES
        and not is_by_agent(community, event)
        and [key for key in channel.members if key in community.state.owners] == [agent]
        and channel.members.keys().isdisjoint(event.values("p"))
    )
