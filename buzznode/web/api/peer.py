"""The nodes and relays with which communities are kept in step."""

import socket
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from buzznode.chat.directory import directory_of
from buzznode.errors import BuzzError
from buzznode.home import DEFAULT_PORT
from buzznode.sync.addresses import relay_url
from buzznode.sync.invites import Invite, read_invite
from buzznode.sync.link import Link
from buzznode.sync.listening import PUBLIC_PORT, Door
from buzznode.sync.sharing import refuse_replica
from buzznode.web.api import Call, operation, perform


def selected(call: Call, peer: str | None = None) -> list[Link]:
    """Every community's peers, unless one is selected; or the one peer with this number or address."""
    links = call.node.sync.links(call.community if call.community_name else None)
    if peer is None:
        return links
    names = peer.strip().rstrip("/")
    found = [link for link in links if names in (str(link.peer.id), link.peer.url, _address(link))]
    if len(found) != 1:
        problem = "several peers are at" if found else "no peer is"
        raise BuzzError(f"{problem} {peer!r}", in_terminal="give a number from `buzznode peer list`")
    return found


async def describe(link: Link) -> dict[str, Any]:
    peer = link.peer
    return {
        "id": peer.id,
        "community": link.community.name,
        "kind": peer.kind,
        "url": peer.url,
        "address": _address(link),
        "state": link.state,
        "backlog": await link.backlog(),
        "synced_at": peer.synced_at,
        "problem": "" if link.state in ("live", "syncing") else peer.problem,
        "detail": await link.remarks(),
    }


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [await describe(link) for link in selected(call)]


@operation
async def add(
    call: Call,
    url: str,
    mailbox: bool = False,
    plain: tuple[str, ...] = (),
    hosted: bool = False,
    accept_terms: bool = False,
    confirm_age: bool = False,
) -> dict[str, Any]:
    """`url` is an invite link, or the address of a node or a relay. `plain` names open channels."""
    from buzznode.sync import peering

    sync, community, had = call.node.sync, call.community, {each.name for each in call.node.communities}
    invite = read_invite(url)
    if sum(map(bool, (invite, mailbox, plain, hosted))) > 1:
        raise BuzzError(
            "a peer is of one kind: a node, a mailbox, a plain mirror or a hosted Buzz",
            in_terminal="give just one of a buzznode invite link, --mailbox, --plain and --hosted",
        )
    if invite:
        peer = await describe(await peering.accept_invite(sync, invite))
    elif plain:
        channels = [call.me.channel(channel).id for channel in plain]
        peer = await describe(await peering.add_plain(sync, relay_url(url), community, channels))
    elif (kind := "hosted" if hosted else "mailbox" if mailbox else await peering.kind_at(url)) == "hosted":
        consent = {"accept_terms": accept_terms, "confirm_age": confirm_age}
        peer = await perform(call, "hosted.join", {"url": url, **consent})
    elif kind == "node":
        link = await peering.add_node(sync, relay_url(url), community, or_its_own=not call.community_name)
        peer = await describe(link)
    else:
        peer = await describe(await peering.add_mailbox(sync, relay_url(url), community, check=not mailbox))
    return peer | {"joined": peer["community"] not in had}


@operation
async def remove(call: Call, peer: str) -> None:
    await call.node.sync.remove(*selected(call, peer))


@operation
async def pause(call: Call, peer: str | None = None, paused: bool = True) -> None:
    """With no peer named, all of them."""
    for link in selected(call, peer):
        await call.node.sync.pause(link, paused)


@operation
async def invite(call: Call, member: str | None = None, via: str | None = None) -> dict[str, Any]:
    """A link to this node, or to a mailbox that it uses. `member` is put on the roster."""
    node, community, listening = call.node, call.community, call.node.sync.listening
    mailboxes = [link for link in node.sync.links(community) if link.peer.kind == "mailbox"]
    path, owner = f"/c/{community.id}", node.owner.pubkey
    refuse_replica(community)
    if via is None and (door := listening.door):
        made = Invite("node", door.url + path, owner, community.founding, listening.pin(door))
    elif via is None and not mailboxes:
        made = Invite("node", f"ws://127.0.0.1:{node.port or DEFAULT_PORT}{path}", owner, community.founding)
    elif (link := selected(call, via)[0] if via else mailboxes[0]) in mailboxes:
        made = Invite("mailbox", link.peer.url, owner, community.founding)
    else:
        raise BuzzError(f"peer {via} is not a mailbox of {community.name}")
    if member and call.me.directory.find(member) not in community.state.roster:
        await perform(call, "member.add", {"member": member})
    is_local = made.kind == "node" and not listening.door
    return {"link": made.link, "kind": made.kind, "url": made.url, "local_only": is_local}


@operation
async def listen(
    call: Call,
    host: str | None = None,
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = PUBLIC_PORT,
    bind: str | None = None,
    certificate: str | None = None,
    key: str | None = None,
) -> dict[str, Any]:
    """Let other machines reach the relay. `host` is the name or address by which they will."""
    if key and not certificate:
        raise BuzzError("a private key needs its certificate", in_terminal="add --certificate")
    door = Door((host or bind or socket.gethostname()).strip("[]").lower(), port, bind, certificate, key)
    try:
        is_a_host = urlsplit(relay_url(door.url)).hostname == door.host not in ("0.0.0.0", "::")
    except BuzzError:
        is_a_host = False
    if not is_a_host:
        raise BuzzError(
            f"others cannot dial {door.host!r}: give this machine's name or address, with no port"
        )
    await call.node.sync.listening.change(door)
    return await incoming(call)


@operation
async def unlisten(call: Call) -> None:
    await call.node.sync.listening.change(None)


@operation
async def incoming(call: Call) -> dict[str, Any]:
    """Where this node listens for other machines, and whose nodes are connected to it."""
    sync, listening = call.node.sync, call.node.sync.listening
    members = {
        directory_of(community).label(exchange.member)
        for community in call.node.communities
        for exchange in sync.neighbours(community).exchanges
        if exchange.is_incoming
    }
    return {
        "url": listening.door and listening.door.url,
        "running": listening.applied is not None,
        "problem": listening.problem,
        "members": sorted(members),
    }


def _address(link: Link) -> str:
    return link.peer.url.removesuffix(f"/c/{link.community.id}")
