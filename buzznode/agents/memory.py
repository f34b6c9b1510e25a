"""An agent's memory (NIP-AE): entries that only it and its owner can read."""

from hashlib import sha256

from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import engram, kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter


def version_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


class Memory:
    def __init__(self, agent: Member, owner: str) -> None:
        self._agent = agent
        self._owner = owner

    def get(self, slug: str) -> str | None:
        """`None` if there is no such entry. Raises `BuzzError` if there is one that cannot be read."""
        stored = self._agent.community.log.current(self._agent.pubkey, kinds.ENGRAM, self._address(slug))
        if stored is None:
            return None
        if entry := self._open(stored.event):
            return entry.text
        raise BuzzError(f"the memory {slug} is damaged")

    def entries(self) -> dict[str, str]:
        stored = self._agent.community.log.find(Filter(kinds=[kinds.ENGRAM], authors=[self._agent.pubkey]))
        opened = filter(None, (self._open(entry.event) for entry in stored))
        return dict(sorted((slug, text) for slug, text in opened if text is not None))

    async def put(self, slug: str, text: str | None) -> None:
        """`None` deletes the entry."""
        content = self._agent.signer.encrypt(self._owner, engram.encode_body(slug, text))
        await self._agent.replace(kinds.ENGRAM, self._address(slug), [["p", self._owner]], content)

    def _address(self, slug: str) -> str:
        return self._agent.signer.engram_address(self._owner, slug)

    def _open(self, event: Event) -> engram.Engram | None:
        try:
            entry = engram.parse_body(self._agent.signer.decrypt(self._owner, event.content))
        except BuzzError:
            return None
        return entry if entry and self._address(entry.slug) == event.tag("d") else None
