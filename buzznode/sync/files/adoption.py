"""History from another relay has no order records. The admin who imports it answers for it."""

from collections.abc import Iterator
from itertools import islice

import trio

from buzznode.chat.member import Member
from buzznode.community.channel_ids import is_channel_id, may_create
from buzznode.community.fold import channel_of_command
from buzznode.community.graph import record_tags
from buzznode.community.limits import MAX_ADDED_AT_ONCE, MAX_NAME_CHARACTERS
from buzznode.community.registers import COMMUNITY, Key
from buzznode.community.replication import replicate
from buzznode.community.roles import is_admin
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag, is_hex32, is_sound
from buzznode.store.entry import Origin
from buzznode.sync.files.lines import Survey

_VOUCHED_AT_ONCE = 1000
_NO_ROSTER = "restricted: another relay's roster is not adopted"
_NOT_NEW = "restricted: a command is adopted only with the creation of a channel that is new here"


class Adoption:
    def __init__(self, admin: Member, survey: Survey) -> None:
        self.vouched = 0
        self.channels: list[str] = []
        self._admin = admin
        self._community = admin.community
        self._survey = survey
        if not is_admin(admin.community.state.roster.get(admin.pubkey)):
            raise BuzzError(
                f"this history has no founding event, so it needs an admin of {admin.community.name} to"
                " vouch for it",
                in_terminal="choose a community of your own with --community",
            )

    async def prepare(self) -> None:
        """Order the commands of new channels, and vouch for new authors. The file is stored after this."""
        sound = await trio.to_thread.run_sync(list, filter(is_sound, self._survey.commands))
        commands = self._of_new_channels(sound)
        created = {channel_of_command(c) for c in commands if c.kind == kinds.CHANNEL_CREATE}
        own = [
            command
            for channel in sorted(self._survey.posters.keys() - created)
            if self._is_new(channel) and may_create(channel, self._community.id, self._admin.pubkey)
            for command in self._stand_in(channel)
        ]
        self.channels = sorted(filter(None, created | set(map(channel_of_command, own))))
        own += self._vouchers()
        ordered = [c for c in commands if channel_of_command(c) in created] + own
        records = await trio.to_thread.run_sync(
            self._records, ordered, self._community.control.fold.graph.latest()
        )
        await replicate(self._community, own + records, Origin.IMPORTED)

    def left_out(self, events: list[Event]) -> list[tuple[Event, str]]:
        """The commands that got no record, and could only wait for ever, each with the reason."""
        ordered = self._community.control.fold.graph.ordered
        return [
            (event, _NO_ROSTER if event.kind in kinds.ROSTER_COMMANDS else _NOT_NEW)
            for event in events
            if event.kind in kinds.COMMANDS and event.id not in ordered and is_sound(event)
        ]

    def _is_new(self, channel: str) -> bool:
        return is_channel_id(channel) and channel not in self._community.control.fold.registers.scopes

    def _of_new_channels(self, commands: list[Event]) -> list[Event]:
        found = {
            command.id: command
            for command in commands
            if self._is_new(channel := channel_of_command(command) or "")
            and command.tag("community") in (None, self._community.id)
            and not self._was_removed(command.pubkey)
            and (
                command.kind != kinds.CHANNEL_CREATE
                or may_create(channel, self._community.id, command.pubkey)
            )
        }
        return sorted(found.values(), key=lambda c: (c.created_at, c.kind != kinds.CHANNEL_CREATE))

    def _stand_in(self, channel: str) -> Iterator[Event]:
        """For a channel whose creation is missing. It is open only if its own relay said so."""
        described = self._survey.metadata.get(channel)
        name = described and " ".join((described.tag("name") or "").split())[:MAX_NAME_CHARACTERS]
        is_open = described is not None and described.has("public")
        settings = [
            ["name", name or f"imported-{channel[:8]}"],
            ["visibility", "open" if is_open else "private"],
        ]
        yield self._admin.sign(kinds.CHANNEL_CREATE, [["h", channel], *settings])
        posters = [key for key in self._survey.posters[channel] if not self._was_removed(key)]
        for members in _named(posters if not is_open else [], MAX_ADDED_AT_ONCE):
            yield self._admin.sign(kinds.CHANNEL_ADD, [["h", channel], *members])

    def _vouchers(self) -> Iterator[Event]:
        deadline = self._community.state.admission_deadline
        strangers = [
            author
            for author, latest in self._survey.latest.items()
            if latest > deadline(author) and not self._was_removed(author)
        ]
        for authors in _named(strangers, _VOUCHED_AT_ONCE):
            self.vouched += len(authors)
            yield self._admin.sign(kinds.VOUCH, authors)

    def _was_removed(self, author: str) -> bool:
        """Importing a file must not undo a removal."""
        state, registers = self._community.state, self._community.control.fold.registers
        keys = (author, state.owners.get(author, ""))
        return not state.admits(author) and any(registers.history(Key(COMMUNITY, "role", k)) for k in keys)

    def _records(self, commands: list[Event], previous: list[str]) -> list[Event]:
        records: list[Event] = []
        for command in commands:
            if command.id not in self._community.control.fold.graph.ordered:
                tags = record_tags(self._community.id, command.id, previous)
                records.append(self._admin.signer.sign(kinds.ORDER_RECORD, tags))
                previous = [records[-1].id]
        return records


def _named(keys: list[str], at_once: int) -> Iterator[list[Tag]]:
    tags = (["p", key] for key in sorted(keys) if is_hex32(key))
    while some := list(islice(tags, at_once)):
        yield some
