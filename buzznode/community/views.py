"""The relay-signed events from which Buzz clients read the state: 39000-39002, 13534 and 13535."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from buzznode.community.roles import GUEST, is_admin
from buzznode.community.state import Channel, State
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag
from buzznode.store.entry import Entry, entry_for
from buzznode.store.log import EventLog


def fresh_views(
    log: EventLog, relay: Signer, state: State, channels: Iterable[Channel], *, roster: bool
) -> Iterator[Entry]:
    """A new version of each of these views that the log has out of date."""
    wanted: list[tuple[int, str | None, list[Tag]]] = []
    if roster:
        members = [["member", *member] for member in sorted(state.roster.items())]
        wanted.append((kinds.ROSTER, None, [["-"], *members]))
        wanted.append(
            (kinds.ARCHIVED_IDENTITIES, None, [["-"], *(["p", key] for key in sorted(state.archived))])
        )
    for channel in channels:
        wanted += [(kind, channel.id, tags) for kind, tags in _channel_views(channel)]
    for kind, channel_id, tags in wanted:
        stored = log.current(relay.pubkey, kind, channel_id or "")
        if stored is None or stored.event.tags != tags:
            created_at = log.next_version_time(relay.pubkey, kind, channel_id or "")
            yield entry_for(relay.sign(kind, tags, created_at=created_at), channel_id)


def _channel_views(channel: Channel) -> Iterator[tuple[int, list[Tag]]]:
    head = [["d", channel.id]]
    tail = [*(["t", label] for label in (channel.type, *channel.labels)), ["P", channel.creator]]
    members = sorted(channel.members.items())
    yield kinds.CHANNEL_METADATA, head + _metadata(channel) + tail
    yield kinds.CHANNEL_ADMINS, head + [["p", key, role] for key, role in members if is_admin(role)] + tail
    yield kinds.CHANNEL_MEMBERS, head + [["p", key, "", role] for key, role in members] + tail


def _metadata(channel: Channel) -> list[Tag]:
    tags = [["name", channel.name]]
    tags += [[name, text] for name in ("about", "topic", "purpose") if (text := getattr(channel, name))]
    tags += [["public"]] if channel.is_open else [["private"], ["closed"]]
    if not channel.is_open or channel.join_role == GUEST:
        tags.append(["restricted"])
    if channel.is_dm:
        tags += [["hidden"], *(["p", member] for member in sorted(channel.members))]
    if channel.unlisted:
        tags.append(["unlisted"])
    if channel.archived:
        tags.append(["archived", "true"])
    if channel.ttl and channel.ttl_deadline:
        deadline = datetime.fromtimestamp(channel.ttl_deadline, UTC).isoformat()
        tags += [["ttl", str(channel.ttl)], ["ttl_deadline", deadline]]
    return [*tags, ["join_role", channel.join_role], ["created_at", str(channel.created_at)]]
