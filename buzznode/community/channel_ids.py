"""Channel ids that prove where they came from.

Both sorts are version 8 UUIDs. A creation may claim such an id only if it derives from the creator's key,
so nobody can forge a rival to our channels, or create one in a DM's place.
"""

import os
import re
from collections.abc import Iterable
from hashlib import sha256
from uuid import UUID

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SALT_BYTES = 4


def is_channel_id(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def mint_channel_id(community: str, creator: str, salt: bytes | None = None) -> str:
    salt = salt or os.urandom(_SALT_BYTES)
    return _uuid8(salt + sha256(f"buzznode:channel:{community}:{creator}:{salt.hex()}".encode()).digest())


def is_derived(channel: str) -> bool:
    return channel[14] == "8"


def may_create(channel: str, community: str, creator: str) -> bool:
    salt = UUID(channel).bytes[:_SALT_BYTES]
    return not is_derived(channel) or channel == mint_channel_id(community, creator, salt)


def dm_id(community: str, participants: Iterable[str], generation: int = 0) -> str:
    """`generation` rises when the last DM of these participants has taken in someone else."""
    text = f"buzznode:dm:{community}:{generation}:{','.join(sorted(participants))}"
    return _uuid8(sha256(text.encode()).digest())


def _uuid8(data: bytes) -> str:
    value = bytearray(data[:16])
    value[6] = value[6] & 0x0F | 0x80
    value[8] = value[8] & 0x3F | 0x80
    return str(UUID(bytes=bytes(value)))
