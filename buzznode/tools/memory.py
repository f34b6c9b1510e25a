"""Tools for an agent's own memory."""

from buzznode.agents.memory import Memory, version_of
from buzznode.chat.directory import fold_name
from buzznode.errors import BuzzError
from buzznode.nostr.engram import CORE, full_slug
from buzznode.tools.files import required_text
from buzznode.tools.table import ToolCall, tool
from buzznode.tools.text import listed, said

LARGE_CORE_BYTES = 10_000
_LARGE_CORE = (
    "\nEvery session pays to read `core`. Move details to other entries and link them: [[mem/name]]."
)
_MAX_MATCHES = 20
_MATCH_CHARACTERS = 1000


@tool(always=True)
async def mem_get(call: ToolCall, slug: str | None = None, q: str = "") -> str:
    """Read the entry `slug` of your memory, or find those with every word of `q`. Neither lists them all."""
    memory = _memory(call)
    if slug:
        if (text := memory.get(slug := full_slug(slug))) is None:
            raise BuzzError(f"you have no memory called {slug}")
        return f"version: {version_of(text)}\n\n{text}"
    entries = memory.entries()
    if not (words := fold_name(q).split()):
        lines = [f"{slug} ({len(text.encode())} bytes)" for slug, text in entries.items()]
        return listed(lines, "Your memory is empty.")
    folded = {slug: fold_name(f"{slug} {text}") for slug, text in entries.items()}
    found = [slug for slug in entries if all(word in folded[slug] for word in words)]
    lines = [f"{slug}: {said(entries[slug], _MATCH_CHARACTERS)}" for slug in found[:_MAX_MATCHES]]
    if len(found) > _MAX_MATCHES:
        lines.append(f"{len(found) - _MAX_MATCHES} more match; add a word.")
    return listed(lines, "No memory matches.")


@tool(always=True, acts=True)
async def mem_set(
    call: ToolCall, slug: str, text: str | None = None, path: str | None = None, expected: str | None = None
) -> str:
    """Save `text`, or the workspace file at `path`, in your memory. Only you and your owner can read it.

    `core` is shown to each new session of yours; other entries have names like `projects/billing`.
    To replace one, give the version that `mem_get` showed as `expected`. For a new one, leave that out.
    """
    slug, text = full_slug(slug), await required_text(call, text, path)
    await _memory(call).change(slug, text, expected or None)
    is_large_core = slug == CORE and len(text.encode()) > LARGE_CORE_BYTES
    return f"saved; version {version_of(text)}" + _LARGE_CORE * is_large_core


@tool(acts=True)
async def mem_rm(call: ToolCall, slug: str, expected: str) -> str:
    """Delete an entry of your memory. `expected` is the version that `mem_get` showed."""
    await _memory(call).change(slug := full_slug(slug), None, expected)
    return f"deleted {slug}"


def _memory(call: ToolCall) -> Memory:
    return Memory(call.member, call.runner.owner.pubkey)
