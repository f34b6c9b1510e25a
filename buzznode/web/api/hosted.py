"""Joining a community on a hosted Buzz relay."""

from typing import Any

from buzznode.chat.member import Member
from buzznode.nostr import kinds
from buzznode.sync.hosted import joining
from buzznode.web.api import Call, operation
from buzznode.web.api.peer import describe


@operation
async def join(call: Call, url: str, accept_terms: bool = False, confirm_age: bool = False) -> dict[str, Any]:
    """`url` is an invite link, or the relay's address for a member. Returns the peer, after a first sync."""
    node, address = call.node, joining.parse_address(url)
    name = call.me.directory.name(node.owner.pubkey)
    community = await joining.join(
        node.communities, node.owner, address, accept_terms=accept_terms, confirm_age=confirm_age
    )
    link = await node.sync.add(community, "hosted", address.url, {})
    # Only a pull shows whether they have a profile there already, which must not be overwritten.
    if await node.sync.once(link) and not community.log.current(node.owner.pubkey, kinds.PROFILE):
        await Member(community, node.owner).update_profile(display_name=name, name=name)
        await node.sync.once(link)
    return await describe(link)
