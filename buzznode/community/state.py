"""A community as it stands. Nothing here is ever changed in place, so any thread may read it."""

from math import inf

import msgspec

from buzznode.community.roles import MEMBER, can_post
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event

NEVER = -1
SOLO_LABEL = "buzz.solo"


class Channel(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    type: str
    creator: str
    created_at: int
    visibility: str
    name: str = ""
    about: str = ""
    topic: str = ""
    purpose: str = ""
    labels: tuple[str, ...] = ()
    join_role: str = MEMBER
    unlisted: bool = False
    archived: bool = False
    deleted: bool = False
    ttl: int | None = None
    ttl_deadline: int | None = None  # this node's own reckoning
    members: dict[str, str] = {}  # public key -> role
    posted_until: dict[str, int] = {}  # when each guest or former member lost the right
    open_until: int = NEVER  # when non-members lost it
    hidden: frozenset[str] = frozenset()  # messages that an admin deleted

    @property
    def is_open(self) -> bool:
        return self.visibility == "open"

    @property
    def is_dm(self) -> bool:
        return self.type == "dm"

    @property
    def is_solo(self) -> bool:
        return SOLO_LABEL in self.labels and not self.is_open

    def may_read(self, pubkey: str) -> bool:
        """For someone who is admitted to the community."""
        return self.is_open or pubkey in self.members

    def may_post(self, pubkey: str) -> bool:
        return can_post(self.members.get(pubkey) or (self.join_role if self.is_open else None))

    def hides(self, event: Event) -> bool:
        """An edit holds its message's text, so the two are hidden together."""
        if event.kind == kinds.EDIT and event.tag("e") in self.hidden:
            return True
        return event.id in self.hidden and event.kind != kinds.DELETION

    def post_deadline(self, pubkey: str) -> float:
        """The latest date that this author's events here may bear."""
        if self.may_post(pubkey):
            return inf
        return max(NEVER if pubkey in self.members else self.open_until, self.posted_until.get(pubkey, NEVER))


class State(msgspec.Struct, frozen=True, kw_only=True):
    roster: dict[str, str] = {}  # public key -> role
    admitted_until: dict[str, int] = {}  # former members, and authors whom an admin vouched for
    owners: dict[str, str] = {}  # agent -> owner
    archived: frozenset[str] = frozenset()  # identities, by NIP-IA
    icon: str | None = None
    channels: dict[str, Channel] = {}
    deleted_channels: dict[str, Channel] = {}

    def channel_even_if_deleted(self, channel_id: str) -> Channel | None:
        return self.channels.get(channel_id) or self.deleted_channels.get(channel_id)

    def admits(self, pubkey: str) -> bool:
        return pubkey in self.roster or self.owners.get(pubkey) in self.roster

    def admission_deadline(self, pubkey: str, owner: str | None = None) -> float:
        """The latest date that this author's events may bear. `owner` is one that an event itself proves."""
        sponsors = (pubkey, self.owners.get(pubkey, ""), owner or "")
        return max(inf if key in self.roster else self.admitted_until.get(key, NEVER) for key in sponsors)

    def shows(self, event: Event, channel_id: str | None) -> bool:
        """Whether content is visible: its author had the right, and had not lost it by its date."""
        author, kind = event.pubkey, event.kind
        deadline = inf
        # A gift wrap is signed by a key made for the occasion.
        if author not in self.roster and kind != kinds.GIFT_WRAP:
            deadline = self.admitted_until.get(author, NEVER)
            if event.created_at > deadline:  # else no owner need be looked for
                deadline = self.admission_deadline(author, owner_of_event(event))
        if channel_id:
            channel = self.channels.get(channel_id)
            if channel is None or (channel.hidden and channel.hides(event)):
                return False
            deadline = min(deadline, channel.post_deadline(author))
        if event.created_at <= deadline:
            return True
        # A purge cannot be undone, so what causes one must count whether it or a removal came first.
        purges = kind == kinds.DELETION or kinds.is_replaceable(kind) or kinds.is_addressable(kind)
        return purges and deadline != NEVER
