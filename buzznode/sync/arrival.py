"""The owner's first steps in a community that this node has joined."""

from buzznode.chat.member import Member
from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.nostr import kinds


async def introduce_owner(communities: Communities, community: Community) -> None:
    """Give the owner their name there, once they are a member and if they have none yet."""
    owner = community.owner
    if community.state.admits(owner.pubkey) and not community.log.current(owner.pubkey, kinds.PROFILE):
        for other in sorted(communities, key=lambda each: each.id != communities.default_id):
            if other.log.current(owner.pubkey, kinds.PROFILE):
                name = Member(other, owner).directory.name(owner.pubkey)
                await Member(community, owner).update_profile(display_name=name, name=name)
                return
