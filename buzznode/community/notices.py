"""Relay-signed announcements of what changed. They come from comparing states, so sync makes them too."""

from typing import Any

from buzznode.community.registers import COMMUNITY, Key, Registers
from buzznode.community.state import Channel, State
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag, encode
from buzznode.store.entry import Entry, entry_for

_ANNOUNCED_SETTINGS = {
    "topic": "topic",
    "purpose": "purpose",
    "visibility": "visibility",
    "ttl": "ttl_seconds",
}


class Notices:
    def __init__(self, relay: Signer, registers: Registers) -> None:
        self.entries: list[Entry] = []
        self._relay = relay
        self._registers = registers

    def of_roster(self, old: State, new: State) -> None:
        for member in sorted(old.roster.keys() ^ new.roster.keys()):
            kind = kinds.MEMBER_ANNOUNCED if member in new.roster else kinds.MEMBER_WITHDRAWN
            self._add(kind, [["-"], ["p", member]], self._cause(Key(COMMUNITY, "role", member)))
        for identity in sorted(old.archived ^ new.archived):
            if cause := self._cause(Key(COMMUNITY, "archived", identity)):
                kind = kinds.IDENTITY_ARCHIVED if identity in new.archived else kinds.IDENTITY_UNARCHIVED
                consent = {new.owners.get(identity): "owner", identity: "self"}.get(cause.pubkey, "admin")
                tags = [["-"], ["p", identity], ["consent", consent, cause.pubkey], ["e", cause.id]]
                tags += [tag for tag in cause.tags if tag[0] in ("reason", "replaced-by")]
                self._add(kind, tags, cause, cause.content)

    def of_channel(self, old: Channel | None, new: Channel) -> None:
        if old is None:
            cause = self._cause(Key(new.id, "creation"))
            if new.is_dm:
                self._say(new, "dm_created", cause, actor=new.creator, participants=sorted(new.members))
            else:
                self._say(new, "channel_created", cause)
        else:
            self._of_settings(old, new)
        was_in = old.members if old else {}
        for member in sorted(was_in.keys() ^ new.members.keys()):
            cause = self._cause(Key(new.id, "role", member))
            joined = member in new.members
            self._tell(new, member, kinds.MEMBER_ADDED if joined else kinds.MEMBER_REMOVED, cause)
            if cause and cause.kind not in (kinds.CHANNEL_CREATE, kinds.DM_DECLARE):
                gone = "member_left" if cause.pubkey == member else "member_removed"
                self._say(new, "member_joined" if joined else gone, cause, target=member)

    def of_deletion(self, channel: Channel, message: str, cause: Event | None) -> None:
        names = ("public_reason", "reason_code", "action_id")
        reasons = {name: cause.tag(name) for name in names if cause and cause.tag(name)}
        self._say(channel, "message_deleted", cause, target_event_id=message, **reasons)

    def _of_settings(self, old: Channel, new: Channel) -> None:
        for setting, field in _ANNOUNCED_SETTINGS.items():
            if getattr(old, setting) != (value := getattr(new, setting)):
                self._say(new, f"{setting}_changed", self._cause(Key(new.id, setting)), **{field: value})
        if old.archived != new.archived:
            write = self._registers.winner(Key(new.id, "archived"))
            cause = write.command if write and write.value == new.archived else None  # else its TTL did it
            self._say(new, "channel_archived" if new.archived else "channel_unarchived", cause)
            if not new.archived:
                for member in new.members:
                    self._tell(new, member, kinds.MEMBER_ADDED, cause)
        for message in sorted(new.hidden - old.hidden):
            self.of_deletion(new, message, self._cause(Key(new.id, "hidden", message)))
        if new.deleted and not old.deleted:
            self._say(new, "channel_deleted", self._cause(Key(new.id, "deleted")))

    def _cause(self, key: Key) -> Event | None:
        write = self._registers.winner(key)
        return write.command if write else None

    def _say(self, channel: Channel, what: str, cause: Event | None, **fields: Any) -> None:
        body = {"type": what, "actor": (cause or self._relay).pubkey} | fields
        self._add(kinds.SYSTEM_MESSAGE, [["h", channel.id]], cause, encode(body).decode(), channel.id)

    def _tell(self, channel: Channel, member: str, kind: int, cause: Event | None) -> None:
        what = "member_added" if kind == kinds.MEMBER_ADDED else "member_removed"
        body = {"type": what, "channel_id": channel.id, "actor": (cause or self._relay).pubkey}
        self._add(kind, [["p", member], ["h", channel.id], ["t", channel.type]], cause, encode(body).decode())

    def _add(
        self, kind: int, tags: list[Tag], cause: Event | None, content: str = "", channel: str | None = None
    ) -> None:
        if cause:
            # Keeps apart two notices of the same second that would otherwise be one event.
            tags = [*tags, ["command", cause.id]]
        # A line in the timeline stands where the change was made. The rest is news, whenever that was.
        created_at = cause.created_at if cause and channel else None
        self.entries.append(entry_for(self._relay.sign(kind, tags, content, created_at), channel))
