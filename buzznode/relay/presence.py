"""Who is online, as they last said."""

import trio

from buzznode.nostr.event import Event

LAPSE_SECONDS = 180
_STATUS_CHARACTERS = 128


class Presence:
    def __init__(self) -> None:
        self._statuses: dict[str, tuple[str, float]] = {}

    def note(self, event: Event) -> None:
        status = (event.tag("status") or event.content)[:_STATUS_CHARACTERS]
        if status in ("", "offline"):
            self.forget(event.pubkey)
        else:
            self._statuses[event.pubkey] = (status, trio.current_time() + LAPSE_SECONDS)

    def forget(self, pubkey: str) -> None:
        self._statuses.pop(pubkey, None)

    def status(self, pubkey: str) -> str | None:
        status, lapses = self._statuses.get(pubkey, (None, 0.0))
        return status if trio.current_time() < lapses else None
