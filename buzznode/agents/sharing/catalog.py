"""A community's catalog (kind 30175): definitions that members offer for others to adopt."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from buzznode.agents.sharing.definition import Definition
from buzznode.chat.directory import fold_name
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode
from buzznode.nostr.filter import Filter

_SHARED = ["shared", "true"]


class _Persona(msgspec.Struct, omit_defaults=True):
    display_name: str
    system_prompt: str | None = None
    avatar_url: str | None = None
    runtime: str | None = None
    model: str | None = None
    provider: str | None = None
    acp_command: str | None = None  # Buzz wants its stock transport named. It is never run here.


class Listing(NamedTuple):
    id: str  # of its event, so it changes with every update
    publisher: str
    address: str  # for an agent that buzznode shared, its key
    updated_at: int
    definition: Definition


async def listings(reader: Member) -> list[Listing]:
    """By name. One that is malformed or holds hidden text is left out."""
    entries = await reader.read(Filter(kinds=[kinds.PERSONA]))
    found = filter(None, (_listing(entry.event) for entry in entries))
    current = [each for each in found if reader.community.state.admits(each.publisher)]
    return sorted(current, key=lambda each: (fold_name(each.definition.name), each.id))


def own_listing(owner: Member, agent: str) -> Listing | None:
    stored = owner.community.log.current(owner.pubkey, kinds.PERSONA, agent)
    return _listing(stored.event) if stored else None


async def share(owner: Member, agent: str, definition: Definition) -> None:
    """List an agent, or bring its listing up to date."""
    listed = own_listing(owner, agent)
    if listed is None or listed.definition != definition:
        persona = _Persona(
            definition.name,
            definition.instructions or None,
            definition.picture or None,
            definition.runtime or None,
            definition.model or None,
            definition.provider or None,
            "buzz-acp",
        )
        await owner.replace(kinds.PERSONA, agent, [_SHARED], encode(persona).decode())


async def unshare(owner: Member, agent: str) -> None:
    """The listing is replaced by one that only its author may read.

    Other members' nodes never get that one, so a deletion, which they do get, goes ahead of it.
    """
    stored = owner.community.log.current(owner.pubkey, kinds.PERSONA, agent)
    if stored and _SHARED in stored.event.tags:
        await owner.publish(kinds.DELETION, [["e", stored.event.id], ["k", str(kinds.PERSONA)]])
        await owner.replace(kinds.PERSONA, agent, [], stored.event.content)


def _listing(event: Event) -> Listing | None:
    if _SHARED in event.tags:
        with suppress(msgspec.DecodeError, RecursionError, BuzzError):
            persona = msgspec.json.decode(event.content, type=_Persona)
            definition = Definition(
                name=persona.display_name,
                instructions=persona.system_prompt or "",
                runtime=persona.runtime or "",
                provider=persona.provider or "",
                model=persona.model or "",
                picture=persona.avatar_url or "",
            )
            return Listing(
                event.id, event.pubkey, event.tag("d") or "", event.created_at, definition.checked()
            )
    return None
