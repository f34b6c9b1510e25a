"""What the owner's agents remember. The owner may read and correct all of it."""

from buzznode.agents.memory import Memory, version_of
from buzznode.errors import BuzzError
from buzznode.nostr.engram import full_slug
from buzznode.web.api import Call, operation
from buzznode.web.api.agent import as_member


def _memory(call: Call, agent: str) -> Memory:
    return Memory(as_member(call, agent), call.node.owner.pubkey)


def _entry(slug: str, text: str) -> dict[str, str]:
    return {"slug": slug, "text": text, "version": version_of(text)}


@operation
async def list_(call: Call, agent: str) -> list[dict[str, str]]:
    return [_entry(*entry) for entry in _memory(call, agent).entries().items()]


@operation
async def read(call: Call, agent: str, slug: str) -> dict[str, str]:
    if (text := _memory(call, agent).get(slug := full_slug(slug))) is None:
        raise BuzzError(f"there is no memory called {slug}")
    return _entry(slug, text)


@operation
async def write(call: Call, agent: str, slug: str, text: str, expected: str | None = None) -> dict[str, str]:
    """With `expected`, only if the entry is still of that version; an empty one means that it is new."""
    memory, slug = _memory(call, agent), full_slug(slug)
    await (memory.put(slug, text) if expected is None else memory.change(slug, text, expected or None))
    return _entry(slug, text)


@operation
async def delete(call: Call, agent: str, slug: str, expected: str | None = None) -> None:
    entry = await read(call, agent, slug)
    await _memory(call, agent).change(entry["slug"], None, expected or entry["version"])
