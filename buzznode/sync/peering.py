"""Turning what the owner typed into a peer: an invite link, another node's address, or a relay's."""

import ssl
from typing import Any
from urllib.parse import urlsplit

import msgspec
import trio

from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.relay.websocket import SocketClosed
from buzznode.sync.addresses import is_safe_from_onlookers, relay_url
from buzznode.sync.client import connect
from buzznode.sync.direct.link import Greeting, NodeOptions, dial
from buzznode.sync.invites import Invite
from buzznode.sync.link import Kind, Link
from buzznode.sync.mailbox.link import MailboxOptions
from buzznode.sync.mailbox.wraps import mailbox_key
from buzznode.sync.plain import PlainOptions
from buzznode.sync.service import Sync
from buzznode.sync.sharing import refuse_replica

_INFORMATION_SECONDS = 10
_MAX_INFORMATION_BYTES = 1 << 20


async def accept_invite(sync: Sync, invite: Invite) -> Link:
    """Joins the community, if this node lacks it. The network is not needed."""
    url = relay_url(invite.url)
    if invite.kind == "node":
        _require_tls(url)
    community = await sync.communities.add(invite.founding)
    options = (
        NodeOptions(invite.member, invite.pin) if invite.kind == "node" else MailboxOptions(invite.member)
    )
    return await _add(sync, community, invite.kind, url, options)


async def add_node(sync: Sync, url: str, community: Community, *, or_its_own: bool) -> Link:
    """With `or_its_own`, a node that lacks `community` is asked for its default one, which is joined."""
    _require_tls(url)
    base, _, named = url.partition("/c/")
    try:
        greeting = await _greeting(sync, url if named else f"{base}/c/{community.id}")
    except SocketClosed:
        if named or not or_its_own:
            raise
        greeting = await _greeting(sync, base)
    if greeting.node == community.relay.pubkey:
        raise BuzzError("that address is this node's own")
    community = await sync.communities.add(greeting.founding)
    return await _add(sync, community, "node", f"{base}/c/{community.id}", NodeOptions(greeting.member))


async def add_mailbox(sync: Sync, url: str, community: Community, *, check: bool) -> Link:
    if check:
        try:
            async with connect(url, mailbox_key(community.id, sync.owner.pubkey)):
                pass
        except SocketClosed as error:
            raise BuzzError(
                f"{error}. For another node, use its invite link",
                in_terminal="to add a relay all the same, use --mailbox",
            ) from None
    return await _add(sync, community, "mailbox", url, MailboxOptions())


async def add_plain(sync: Sync, url: str, community: Community, channels: list[str]) -> Link:
    for channel in map(community.state.channels.__getitem__, channels):
        if not channel.is_open:
            raise BuzzError(
                f"{channel.name or 'a DM'} is private, and only open channels can be mirrored plain"
            )
    return await _add(sync, community, "plain", url, PlainOptions(sorted(set(channels))))


async def kind_at(text: str) -> Kind:
    """Whatever is neither a node nor a hosted Buzz is taken for an ordinary relay."""
    if text.strip().startswith("buzz://") or urlsplit(url := relay_url(text)).path.startswith("/invite/"):
        return "hosted"
    software = str((await _information(url)).get("software"))
    return "node" if software == "buzznode" else "hosted" if software.endswith("/buzz") else "mailbox"


async def _information(url: str) -> dict[str, Any]:
    """What a relay says of itself (NIP-11). Many say nothing."""
    import httpx

    address, body = "http" + url.removeprefix("ws"), b""
    try:
        with trio.fail_after(_INFORMATION_SECONDS):
            async with (
                httpx.AsyncClient(trust_env=False, verify=ssl.create_default_context()) as http,
                http.stream("GET", address, headers={"Accept": "application/nostr+json"}) as response,
            ):
                async for chunk in response.aiter_bytes():
                    if len(body := body + chunk) > _MAX_INFORMATION_BYTES:
                        break
        return msgspec.json.decode(body, type=dict[str, Any])
    except (httpx.HTTPError, httpx.InvalidURL, trio.TooSlowError, ValueError, msgspec.DecodeError):
        return {}


async def _greeting(sync: Sync, url: str) -> Greeting:
    async with dial(url, "", sync.owner) as (_, greeting):
        return greeting
    raise AssertionError("unreachable")


async def _add(sync: Sync, community: Community, kind: Kind, url: str, options: object) -> Link:
    refuse_replica(community)
    return await sync.add(community, kind, url, options)


def _require_tls(url: str) -> None:
    if not is_safe_from_onlookers(url):
        raise BuzzError(f"a node at {urlsplit(url).hostname} must be reached by wss://; use its invite link")
