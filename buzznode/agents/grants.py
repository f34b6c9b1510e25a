"""Bearer tokens. Each lets one conversation use one agent's tools, and dies with its process."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from buzznode.agents.hops import hops_tag
from buzznode.agents.places import Place
from buzznode.agents.wakes import Wake, Wakes
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr.event import Tag
from buzznode.nostr.threads import ANSWERS_TAG

#: In place of `ANSWERS_TAG`, which names an event, on what it posts for a wake that has no message.
WAKE_TAG = "wake"


@dataclass(eq=False)
class Grant:
    """Who is calling a tool, from where, and in answer to what."""

    member: Member
    place: Place
    workspace: Path
    wake_store: Wakes
    hops: int = 0  # of the latest turn, which also covers a call made after it
    wakes: list[Wake] = field(default_factory=list)  # those that the running turn covers
    is_final: bool = False  # the agent has said that it is done

    def reply_tags(self) -> list[Tag]:
        """For every message, edit or reaction. They let recovery read a turn's outcome from the log."""
        answers = [
            [ANSWERS_TAG, wake.cause] if wake.has_message else [WAKE_TAG, wake.mark] for wake in self.wakes
        ]
        return [*answers, hops_tag(self.hops)]

    def note_post(self, tags: list[Tag], *, final: bool = False) -> None:
        """Call after publishing with these `reply_tags`."""
        self.is_final = final
        for wake in self.wakes:
            if not wake.has_message or [ANSWERS_TAG, wake.cause] in tags:
                wake.posted = True
                self.wake_store.move(wake, wake.state, wake.reason, wake.hold)

    async def note_action(self) -> None:
        """Call before doing anything that should not be repeated unasked after a crash."""
        if fresh := [wake for wake in self.wakes if not wake.acted]:
            for wake in fresh:
                wake.acted = True
            try:
                await self.wake_store.save(fresh)
            except BuzzError:
                for wake in fresh:  # or the next action would go ahead unrecorded
                    wake.acted = False
                raise


class Grants:
    def __init__(self) -> None:
        self._grants: dict[bytes, Grant] = {}  # by hash, so that a look-up's timing tells nothing

    def find(self, token: str) -> Grant | None:
        return self._grants.get(_digest(token))

    @contextmanager
    def issue(self, grant: Grant) -> Iterator[str]:
        token = secrets.token_urlsafe(32)
        self._grants[_digest(token)] = grant
        try:
            yield token
        finally:
            self.revoke(token)

    def revoke(self, token: str) -> None:
        self._grants.pop(_digest(token), None)


def _digest(token: str) -> bytes:
    return sha256(token.encode()).digest()
