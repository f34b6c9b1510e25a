"""What an agent's old home leaves in a community's log for its new one, encrypted to that node alone."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from buzznode.agents.config import AgentConfig
from buzznode.agents.runtime import Runtime
from buzznode.agents.sharing.packs.parcel import Parcel
from buzznode.chat import posting
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.custody.vault import SECRET_BYTES, Vault
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.filter import Filter
from buzznode.store.entry import Entry

_PREFIX = "buzznode:move:"


class Belongings(msgspec.Struct, kw_only=True):
    config: AgentConfig
    pack: Parcel | None
    left_at_ms: int
    since: int  # the date of the first mention that the old home leaves unsettled
    waiting: list[str]  # the mentions that it is sure not to have begun
    remembers_from_ms: int  # the date from which `settled` is complete
    settled: list[str]  # the marks of the mentions that it has done with


class Handover(NamedTuple):
    community: Community
    entry: Entry
    signer: Signer
    belongings: Belongings


class _Sealed(msgspec.Struct):
    secret: str  # by NIP-44, from the owner to the new home; it opens the next two
    key: bytes
    belongings: bytes


async def leave_handover(owner: Member, node: str, agent: Signer, belongings: Belongings) -> None:
    secret = os.urandom(SECRET_BYTES)
    vault = _vault(secret)
    sealed = _Sealed(
        owner.signer.encrypt(node, secret.hex()), vault.wrap(agent), vault.seal(encode(belongings).decode())
    )
    await owner.replace(kinds.PRIVATE_RECORD, _PREFIX + agent.pubkey, [["to", node]], encode(sealed).decode())


async def erase_handover(owner: Member, agent: str) -> None:
    """Once it has a home again. One that was left for another node would have mentions run twice there."""
    if entry := owner.community.log.current(owner.pubkey, kinds.PRIVATE_RECORD, _PREFIX + agent):
        await posting.delete(owner, entry)


def handovers(runtime: Runtime) -> Iterator[Handover]:
    """Those that are for this node."""
    owner = runtime.owner.pubkey
    for community in runtime.communities:
        for entry in community.log.find(Filter(authors=[owner], kinds=[kinds.PRIVATE_RECORD])):
            if entry.event.tag("to") == community.relay.pubkey:
                sealed = msgspec.json.decode(entry.event.content, type=_Sealed)
                vault = _vault(bytes.fromhex(community.relay.decrypt(owner, sealed.secret)))
                belongings = msgspec.json.decode(vault.unseal(sealed.belongings), type=Belongings)
                yield Handover(community, entry, vault.unwrap(sealed.key), belongings)


def _vault(secret: bytes) -> Vault:
    return Vault(secret, b"", "memory")
