"""The pictures of the owner and their agents."""

from buzznode.agents.life.pictures import MAX_PICTURE_BYTES, copy_picture, picture_of, set_square_picture
from buzznode.agents.sharing.files import given_file
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.web.api import Call, operation
from buzznode.web.api.agent import as_member


def _member(call: Call, agent: str | None) -> Member:
    return call.me if agent is None else as_member(call, agent)


@operation
async def set_(
    call: Call, agent: str | None = None, path: str | None = None, data: bytes | None = None
) -> str:
    """The owner's, or an agent's, in the selected community. Returns the picture's `/media/` path."""
    member = _member(call, agent)
    with given_file(path, data, MAX_PICTURE_BYTES) as image:
        await set_square_picture(member, image)
    return member.directory.profile(member.pubkey).picture


@operation
async def copy(call: Call, source: str, agent: str | None = None) -> None:
    """Use the picture that they have in the community `source`."""
    member, community = _member(call, agent), call.node.communities.find(source)
    if picture_of(community, member.pubkey) is None:
        raise BuzzError(f"there is no picture to copy in {community.name}")
    await copy_picture(community, member)


@operation
async def clear(call: Call, agent: str | None = None) -> None:
    await _member(call, agent).update_profile(picture=None)
