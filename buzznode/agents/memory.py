"""An agent's memory (NIP-AE): entries that only it and its owner can read."""

from hashlib import sha256
from weakref import WeakValueDictionary

import trio

from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import engram, kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter

#: By agent. Its sessions run at once, and two that read the same version must not both replace it.
_changing: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()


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

    async def change(self, slug: str, text: str | None, expected: str | None) -> None:
        """Like `put`, but only from the version `expected`, which is `None` for a new entry."""
        async with _changing.setdefault(self._agent.pubkey, trio.Lock()):
            before = self.get(slug)
            if before is None and (expected or text is None):
                raise BuzzError(
                    f"there is no memory called {slug}" + "; leave out `expected`" * (text is not None)
                )
            if before is not None and expected != version_of(before):
                problem = "has changed since that version" if expected else "already exists"
                raise BuzzError(f"the memory {slug} {problem}; read it, and give its version as `expected`")
            await self.put(slug, text)

    def _address(self, slug: str) -> str:
        return self._agent.signer.engram_address(self._owner, slug)

    def _open(self, event: Event) -> engram.Engram | None:
        try:
            entry = engram.parse_body(self._agent.signer.decrypt(self._owner, event.content))
        except BuzzError:
            return None
        return entry if entry and self._address(entry.slug) == event.tag("d") else None
