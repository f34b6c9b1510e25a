"""What a damaged log still shows to have been closed, so that a rebuilt one does not open it again.

A lost command or order record undoes every command that came after it.
"""

from buzznode.community.community import Community
from buzznode.community.fold import channel_of_command
from buzznode.community.state import State
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.store.entry import HIDDEN, Entry

_VIEWS = (kinds.ROSTER, kinds.CHANNEL_METADATA, kinds.CHANNEL_MEMBERS)
_IN_A_CHANNEL = (kinds.CHANNEL_REMOVE, kinds.CHANNEL_LEAVE, kinds.CHANNEL_DELETE, kinds.MODERATE)


class Closures:
    def __init__(self) -> None:
        self._commands: list[Event] = []
        self._views: list[Event] = []
        self._hidden: list[str] = []

    def note(self, entry: Entry, *, is_current: bool) -> None:
        """One that has a body. Only a command says anything if it is from a backup."""
        event = entry.event
        if event.kind in kinds.COMMANDS:
            if entry.state != HIDDEN:
                self._commands.append(event)
        elif is_current and entry.state == HIDDEN:
            self._hidden.append(event.id)
        elif is_current and event.kind in _VIEWS:
            self._views.append(event)

    def hold_in(self, community: Community) -> bool:
        state, applied = community.state, community.control.fold.applied
        return not (
            any(command.id not in applied and _would_close(command, state) for command in self._commands)
            or any(_is_wider(state, view) for view in self._views)
            or any(map(community.log.get, self._hidden))
        )


def _would_close(command: Event, state: State) -> bool:
    if command.kind in (kinds.ROSTER_REMOVE, kinds.ROSTER_LEAVE):
        return (command.tag("p") or command.pubkey) in state.roster
    closes = command.kind == kinds.CHANNEL_EDIT and command.tag("visibility") == "private"
    return (closes or command.kind in _IN_A_CHANNEL) and channel_of_command(command) in state.channels


def _is_wider(state: State, view: Event) -> bool:
    if view.kind == kinds.ROSTER:
        return bool(state.roster.keys() - view.values("member"))
    if (channel := state.channels.get(view.tag("d") or "")) is None:
        return False
    if view.kind == kinds.CHANNEL_METADATA:
        return channel.is_open and view.has("private")
    return not channel.is_open and bool(channel.members.keys() - view.values("p"))
