"""Sending from the UI's composer."""

import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
import trio

from buzznode.chat import channels, posting
from buzznode.chat.member import Member
from buzznode.nostr.event import Event, Tag
from buzznode.nostr.filter import Filter
from buzznode.web.addressing import audience_of, prefill
from buzznode.web.api import Call, operation
from buzznode.web.api.message import warning_of

NONCE_TAG = "client_nonce"
Choice = Literal["model", "effort", "queue"]


@dataclass
class _Attempts:
    """At one message. They overlap when a tab closes on a busy node, and another takes over."""

    lock: trio.Lock = field(default_factory=trio.Lock)
    began: int | None = None


@lru_cache(256)
def _attempts(nonce: str) -> _Attempts:
    return _Attempts()


@operation
async def review(call: Call, channel: str, text: str) -> dict[str, list[str]]:
    """Whom a draft addresses, and the names that stand for them."""
    audience = audience_of(call.me, call.me.channel(channel), text)
    pubkeys = audience.members + audience.outsiders
    return {"pubkeys": pubkeys, "names": [name for key in pubkeys for name in call.me.directory.aliases(key)]}


@operation
async def send(
    call: Call,
    channel: str,
    text: str,
    nonce: str,
    thread: str | None = None,
    attachments: tuple[Annotated[Tag, msgspec.Meta(min_length=1)], ...] = (),
    choices: dict[str, dict[Choice, str]] | None = None,
    outsiders: Literal["ask", "invite", "leave"] = "ask",
    tried_at: int | None = None,
) -> dict[str, Any]:
    """Returns `outsiders` instead of sending if the text names non-members and the owner has not decided.

    `choices` are by agent, for this message alone. `tried_at` is when an attempt with the same `nonce` began
    whose answer never came: if that one was stored, nothing more is.
    """
    me = call.me
    target = me.channel(channel)
    root = me.thread_in(target.id, thread) if thread else None
    audience = audience_of(me, target, text)
    async with (attempts := _attempts(nonce)).lock:
        tried_at, attempts.began = tried_at or attempts.began, attempts.began or int(time.time())
        event = None if tried_at is None else await _already_sent(me, nonce, tried_at)
        if event is None:
            if audience.outsiders and outsiders == "ask":
                may_invite = not target.is_dm and target.may_post(me.pubkey)
                return {
                    "outsiders": list(map(me.directory.label, audience.outsiders)),
                    "may_invite": may_invite,
                }
            invited = audience.outsiders if outsiders == "invite" else []
            for pubkey in invited:
                await channels.add_member(me, target, pubkey)
            notified, target = audience.members + invited, me.channel(target.id)
            tags = [*attachments, *(["mention", key] for key in audience.outsiders if key not in invited)]
            tags += [[k, key, v] for key in notified for k, v in (choices or {}).get(key, {}).items() if v]
            tags.append([NONCE_TAG, nonce])
            sent = await posting.send(
                me, target, text, root=root, mentions=notified, tags=tags, resolve_names=False
            )
            event = sent.event
    wakes_an_agent = any(key in me.community.state.owners for key in event.values("p"))
    return {
        "id": event.id,
        "warning": warning_of(call, posting.Sent(event, audience.unknown)),
        "prefill": prefill(me, target, root),
        "starts_thread": wakes_an_agent and not (root or target.is_dm or target.is_solo),
    }


async def _already_sent(me: Member, nonce: str, tried_at: int) -> Event | None:
    await me.community.log.db.write(lambda db: None)  # the earlier attempt may still be with the writer
    since = max(0, min(tried_at, int(time.time())) - 60)
    own = me.community.log.find(Filter(authors=[me.pubkey], since=since))
    return next((entry.event for entry in own if entry.event.tag(NONCE_TAG) == nonce), None)
