"""Opening and hiding DMs. The request stays on this node; a new DM reaches others as a declaration."""

from itertools import count

from buzznode.community.channel_ids import dm_id, is_derived
from buzznode.community.channel_rules import NOT_A_MEMBER
from buzznode.community.control import Control
from buzznode.community.judgement import Judgement
from buzznode.community.limits import MAX_DM_MEMBERS
from buzznode.community.state import Channel, State
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode, is_hex32
from buzznode.store.entry import entry_for
from buzznode.store.log import EventLog


def hidden_dms(log: EventLog, relay: str, viewer: str) -> set[str]:
    stored = log.current(relay, kinds.HIDDEN_DMS, viewer)
    return set(stored.event.values("h") if stored else ())


class DirectMessages:
    """Callers hold the control's lock."""

    def __init__(self, control: Control, owner: Signer, relay: Signer) -> None:
        self._control = control
        self._owner = owner
        self._relay = relay

    async def open(self, request: Event) -> str:
        participants = {request.pubkey, *request.values("p")}
        if not 2 <= len(participants) <= MAX_DM_MEMBERS or not all(map(is_hex32, participants)):
            raise Refused(f"invalid: a DM takes 1 to {MAX_DM_MEMBERS - 1} other public keys")
        channel, created = await self._find_or_declare(request.pubkey, participants)
        await self._record(request, channel, hidden=False)
        return _response(channel, created)

    async def add(self, case: Judgement, record: Event) -> str:
        """A DM grows in place for agents, or when its history is to be shared. Otherwise another opens.

        That is decided once, here: a newcomer who later posed as an agent would be let into the history.
        """
        command, state = case.command, self._control.state
        source = state.channels[command.tag("h") or ""]
        newcomers = set(command.values("p")) - source.members.keys()
        if command.tag("history") == "include" or all(_is_agent(key, state) for key in newcomers):
            await self._control.apply(case, record)
            return _response(source.id, False)
        return _response(*await self._find_or_declare(command.pubkey, source.members.keys() | newcomers))

    async def hide(self, request: Event) -> str:
        channel = self._control.state.channels.get(request.tag("h") or "")
        if channel is None or not channel.is_dm or request.pubkey not in channel.members:
            raise Refused(NOT_A_MEMBER)
        await self._record(request, channel.id, hidden=True)
        return ""

    async def _find_or_declare(self, opener: str, participants: set[str]) -> tuple[str, bool]:
        state, community = self._control.state, self._control.founding.id
        generation = next(n for n in count() if dm_id(community, participants, n) not in state.channels)
        theirs = {dm_id(community, participants, n) for n in range(generation)}
        found = [
            c for c in state.channels.values() if c.is_dm and _is_between(c, participants, theirs, state)
        ]
        if found:
            return min(found, key=lambda dm: (len(dm.members), dm.id)).id, False
        channel_id = dm_id(community, participants, generation)
        tags = [
            ["h", channel_id],
            ["generation", str(generation)],
            ["opener", opener],
            ["community", community],
        ]
        declaration = self._owner.sign(kinds.DM_DECLARE, tags + [["p", key] for key in sorted(participants)])
        await self._control.apply(*self._control.judge(declaration))
        return channel_id, True

    async def _record(self, request: Event, channel: str, *, hidden: bool) -> None:
        log, viewer = self._control.log, request.pubkey
        entries = [entry_for(request, channel)]
        before = hidden_dms(log, self._relay.pubkey, viewer)
        if (channel in before) != hidden:
            tags = [["d", viewer], ["p", viewer], *(["h", dm] for dm in sorted(before ^ {channel}))]
            created_at = log.next_version_time(self._relay.pubkey, kinds.HIDDEN_DMS, viewer)
            entries.append(entry_for(self._relay.sign(kinds.HIDDEN_DMS, tags, created_at=created_at), None))
        await log.change(lambda transaction: transaction.append(entries))


def _is_agent(pubkey: str, state: State) -> bool:
    return state.owners.get(pubkey) in state.roster


def _is_between(dm: Channel, participants: set[str], theirs: set[str], state: State) -> bool:
    """Agents that were brought into a DM between people do not make it another DM.

    It must have begun as `theirs`, or anyone's agent could open it ahead of them and listen in.
    """
    if dm.members.keys() == participants:
        return True
    people = {member for member in dm.members if not _is_agent(member, state)}
    return participants == people and (dm.id in theirs or not is_derived(dm.id))


def _response(channel: str, created: bool) -> str:
    return "response:" + encode({"channel_id": channel, "created": created}).decode()
