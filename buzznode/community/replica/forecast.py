"""What a command will do once the relay has it, by the rules that our own communities follow."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from buzznode.community.channel_rules import Creation
from buzznode.community.fold import Fold, channel_of_command
from buzznode.community.graph import record_tags
from buzznode.community.judgement import Judgement
from buzznode.community.registers import COMMUNITY, Key, Write
from buzznode.community.snapshot import updated_state
from buzznode.community.state import State
from buzznode.nostr import kinds
from buzznode.nostr.event import Event

_SETTINGS = (
    *("visibility", "name", "about", "topic", "purpose", "labels"),
    *("join_role", "unlisted", "archived", "ttl"),
)


def forecast(state: State, authority: Event, command: Event) -> tuple[Judgement, State]:
    """Raises `Refused`. `authority` is the founding event, under the hosted relay's key.

    The state is the first record of a fold, and the command the second. The roster is left as it is: it
    changes only when the relay says so.
    """
    fold = Fold(authority, state.owners)
    root = fold.graph.records[authority.id]
    for key, value in _facts(state, command):
        fold.registers.add(Write(key, value, root, authority, False, 0))
    record = replace(command, kind=kinds.ORDER_RECORD, tags=record_tags(authority.id, command.id, [root.id]))
    case = fold.judge(command, fold.graph.place(record))
    for write in case.writes:
        fold.registers.add(write)
    channel = channel_of_command(command)
    return case, updated_state(state, fold, [channel] if channel else [])


def _facts(state: State, command: Event) -> Iterator[tuple[Key, Any]]:
    for member in {command.pubkey, state.owners.get(command.pubkey, ""), *command.values("p")}:
        if member in state.roster:
            yield Key(COMMUNITY, "role", member), state.roster[member]
    if channel := state.channels.get(channel_of_command(command) or ""):
        yield Key(channel.id, "creation"), Creation(channel.creator, channel.type, channel.created_at)
        for name in _SETTINGS:
            yield Key(channel.id, name), getattr(channel, name)
        # An open channel may have no members, and the registers expect a role of some sort.
        for member, role in ({command.pubkey: None} | channel.members).items():
            yield Key(channel.id, "role", member), role
