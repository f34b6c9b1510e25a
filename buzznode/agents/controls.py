"""The owner's hand on a conversation: Interrupt, Compact and New, from the UI, a message or a Buzz client."""

import msgspec

from buzznode.agents.lanes import Lanes
from buzznode.agents.places import Place
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import Wake
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.store.entry import Entry

_BY_OWNER = "You interrupted it."


class _ControlFrame(msgspec.Struct, rename="camel"):
    type: str
    channel_id: str | None = None


class Controls:
    def __init__(self, runtime: Runtime, lanes: Lanes) -> None:
        self._runtime = runtime
        self._lanes = lanes

    def interrupt(self, agent: Agent, channel: str | None = None, conversation: str | None = None) -> int:
        """Stop the agent's turns: all, a channel's or a conversation's. Returns how many there were."""
        turns = [
            turn
            for key, turn in self._lanes.turns.items()
            if turn.agent.pubkey == agent.pubkey
            and channel in (None, turn.place.channel)
            and conversation in (None, key)
        ]
        for turn in turns:
            turn.interrupt(_BY_OWNER)
        return len(turns)

    async def compact(self, agent: Agent, community: Community, place: Place) -> None:
        conversation = self._lanes.conversation(agent, community, place)
        if obstacle := self._lanes.obstacle(agent, community):
            raise BuzzError(obstacle)
        if not conversation.has_history:
            raise BuzzError(f"{agent.config.name} has no conversation here yet")
        with self._lanes.reserving(conversation):
            session, _ = await conversation.open(agent, place)
            await session.compact()

    async def renew(self, agent: Agent, community: Community, place: Place) -> None:
        """Start afresh: the next turn opens a new session, primed with the recent messages."""
        conversation = self._lanes.conversation(agent, community, place)
        with self._lanes.reserving(conversation):
            await conversation.forget()

    async def obey(self, wake: Wake) -> None:
        """Act on `!cancel`, `!rotate` or `!shutdown`. Outside a thread, `!cancel` covers the channel."""
        agent, community, place = self._runtime.locate(wake)
        if wake.label == "!shutdown":
            await self._runtime.agents.edit(agent.pubkey, {"stopped": True})
        elif wake.label == "!cancel":
            self.interrupt(agent, wake.channel, None if wake.root == wake.cause else place.conversation)
        elif self._lanes.is_running:
            self.interrupt(agent, conversation=place.conversation)
            await self._lanes.conversation(agent, community, place).forget()

    def on_entries(self, entries: list[Entry]) -> None:
        for entry in entries:
            event = entry.event
            if event.kind == kinds.AGENT_RECORD and event.pubkey == self._runtime.owner.pubkey:
                self._runtime.changes.notify("agent", event.tag("d"))  # its home may have moved
            elif event.kind == kinds.OBSERVER_FRAME and event.tag("frame") == "control":
                self._on_control_frame(event)

    def _on_control_frame(self, event: Event) -> None:
        owner, agent = self._runtime.owner, self._runtime.agents.get(event.tag("agent") or "")
        if agent is None or event.pubkey != owner.pubkey:
            return
        try:
            frame = msgspec.json.decode(owner.decrypt(agent.pubkey, event.content), type=_ControlFrame)
        except (BuzzError, msgspec.DecodeError):
            return
        if frame.type == "cancel_turn":
            self.interrupt(agent, frame.channel_id)
