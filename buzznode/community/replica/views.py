"""The state that a hosted relay's signed views describe."""

from collections.abc import Mapping

from buzznode.community.channel_settings import TYPES
from buzznode.community.roles import GUEST, MEMBER, OWNER, RANKS
from buzznode.community.state import Channel, State
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_hex32

Views = Mapping[int, Event]  # one scope's, by kind


class ReplicaState(State, frozen=True, kw_only=True):
    def shows(self, event: Event, channel_id: str | None) -> bool:
        """The relay judged each author's right as the event arrived, so only moderation hides one."""
        channel = self.channel_even_if_deleted(channel_id or "")
        return channel is None or not channel.hides(event)


def roster_in(views: Views) -> dict[str, str] | None:
    """`None` for a relay that admits anyone."""
    roster = views.get(kinds.ROSTER)
    return _roles(roster, "member", 2) if roster else None


def archived_in(views: Views) -> frozenset[str]:
    archived = views.get(kinds.ARCHIVED_IDENTITIES)
    return frozenset(archived.values("p") if archived else ())


def channel_in(channel_id: str, views: Views) -> Channel:
    metadata, listed = views[kinds.CHANNEL_METADATA], views.get(kinds.CHANNEL_MEMBERS)
    members = _roles(listed, "p", 3) if listed else {}
    labels = metadata.values("t")
    channel_type = "dm" if metadata.has("hidden") else next((t for t in labels if t in TYPES), "stream")
    # Older relays name no creator.
    creator = metadata.tag("P") or next((key for key, role in members.items() if role == OWNER), "")
    return Channel(
        id=channel_id,
        type=channel_type,
        creator=creator or metadata.pubkey,
        created_at=_number(metadata.tag("created_at")) or metadata.created_at,
        visibility="private" if metadata.has("private") or channel_type == "dm" else "open",
        name=metadata.tag("name") or channel_id,
        about=metadata.tag("about") or "",
        topic=metadata.tag("topic") or "",
        purpose=metadata.tag("purpose") or "",
        labels=tuple(label for label in labels if label not in TYPES),
        join_role=GUEST if metadata.tag("join_role") == GUEST else MEMBER,
        unlisted=metadata.has("unlisted"),
        archived=metadata.tag("archived") == "true",
        ttl=_number(metadata.tag("ttl")),  # with no deadline: it is the relay that archives
        members=members,
    )


def _roles(view: Event, name: str, role_at: int) -> dict[str, str]:
    return {
        tag[1]: tag[role_at] if len(tag) > role_at and tag[role_at] in RANKS else MEMBER
        for tag in view.tags
        if tag[0] == name and len(tag) > 1 and is_hex32(tag[1])
    }


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 12 else None
