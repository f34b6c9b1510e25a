"""Gathering what one prompt needs: the request, the unseen history, the notes and the owner's choices."""

from math import inf
from typing import NamedTuple

from buzznode.agents import prompts
from buzznode.agents.notes import Note
from buzznode.agents.places import Place
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import Wake
from buzznode.chat.member import Member
from buzznode.chat.reading import Message, with_edits
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import display_order

SHOWN_MESSAGES = 12
_CONSIDERED_MESSAGES = 200


class Briefing(NamedTuple):
    text: str
    notes: list[Note]


async def brief(
    runtime: Runtime, member: Member, place: Place, wake: Wake, seen: int | None, *, notice: str = ""
) -> Briefing:
    """`seen` is how far this session has read here, or `None` for a new one. Raises `BuzzError`."""
    owner = runtime.owner.pubkey
    history, left_out = await _unseen(member, place, wake, seen)
    canvas = None
    if place.scope == "solo":
        canvas = member.community.log.newest(Filter(kinds=[kinds.CANVAS], channels=[place.channel or ""]))
    if wake.has_message:
        request = prompts.request(member, wake, await _message(member, wake), owner)
    else:
        request = runtime.hooks.wake_sections.get(wake.source, prompts.unwritten_request)(wake)
    notes = runtime.notes.pending(place.conversation)
    sections = [
        prompts.history(member, place, history, left_out, owner),
        prompts.context(member, place, owner),
        prompts.canvas(canvas.event.content if canvas and canvas.seq > (seen or 0) else ""),
        prompts.notes(notes),
        prompts.RESUMED if wake.resumed else notice,
        request,
        *(section(wake) for section in runtime.hooks.turn_sections),
    ]
    return Briefing(prompts.joined(sections), notes)


async def steering_text(runtime: Runtime, member: Member, place: Place, wake: Wake, seen: int) -> str:
    owner = runtime.owner.pubkey
    history = prompts.history(member, place, *await _unseen(member, place, wake, seen), owner)
    return prompts.joined(
        [history, prompts.request(member, wake, await _message(member, wake), owner, steering=True)]
    )


def owners_choices(runtime: Runtime, wake: Wake) -> dict[str, str]:
    """What the owner's message asks of this agent for that turn alone, in tags of `[name, agent, value]`."""
    community = runtime.communities.get(wake.community)
    message = community.log.get(wake.cause) if community and wake.author == runtime.owner.pubkey else None
    tags = message.event.tags if message else []
    return {
        tag[0]: tag[2] for tag in tags if tag[0] in ("model", "effort", "queue") and tag[1:-1] == [wake.agent]
    }


async def _message(member: Member, wake: Wake) -> Message:
    entry = member.community.log.get(wake.cause)
    if entry is None:
        raise BuzzError("The message was deleted.")
    return (await with_edits(member, [entry], wake.let_through_at))[0]


async def _unseen(member: Member, place: Place, wake: Wake, seen: int | None) -> tuple[list[Message], int]:
    """The newest that the session has not been shown, and how many more there are.

    The cursor is a `seq`, not a time, so a message that arrives late by sync is still new.
    """
    if place.channel is None:
        return [], 0
    wanted = Filter(kinds=kinds.MESSAGES, channels=[place.channel], limit=_CONSIDERED_MESSAGES)
    if place.root:
        wanted.tags = {"e": [place.root]}
    log = member.community.log
    after, upto = (0, inf) if wake.resumed else (seen or 0, wake.seq)
    query = member.query(wanted)
    query.after = after or None
    seqs = [seq for (seq,) in await log.select(query, "e.seq")]
    entries = log.where("seq IN (SELECT value FROM json_each(?))", encode(seqs).decode()) if seqs else []
    root = log.get(place.root) if place.root else None
    if root and root.seq > after and member.can_see(root):
        entries.append(root)
    entries = [
        entry
        for entry in sorted(entries, key=lambda entry: (entry is not root, display_order(entry.event)))
        if entry.event.id != wake.cause
        and (entry.seq <= upto or display_order(entry.event)[0] < wake.at_ms)
        and (entry.event.pubkey != member.pubkey or seen is None or wake.resumed)
    ]
    # A long thread keeps its first message, which is usually the task.
    first = entries[:1] if entries and entries[0] is root else []
    rest = entries[len(first) :]
    latest = sorted(rest, key=lambda entry: entry.seq) if after else rest
    chosen = {entry.seq for entry in latest[len(first) - SHOWN_MESSAGES :]}
    shown = first + [entry for entry in rest if entry.seq in chosen]
    return await with_edits(member, shown), len(entries) - len(shown)
