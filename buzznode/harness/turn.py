"""One running turn: what the agent has said and asked, and how long it may stay silent."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from buzznode.harness.wire import Json, dig

SILENCE_SECONDS = 900
MAX_TEXT_CHARS = 200_000


class Turn:
    def __init__(self) -> None:
        self.patience = trio.CancelScope()  # cancelled by silence, or by `cancel`
        self.cancelled = False
        self.prompted = False
        self.text = ""  # since the last tool call
        self._calls: dict[str, Json] = {}
        self._questions: set[trio.CancelScope] = set()

    def heard(self) -> None:
        self.patience.deadline = math.inf if self._questions else trio.current_time() + SILENCE_SECONDS

    def observe(self, update: Json) -> None:
        self.heard()
        match update.get("sessionUpdate"):
            case "agent_message_chunk" if isinstance(text := dig(update, "content", "text"), str):
                self.text += text[: MAX_TEXT_CHARS - len(self.text)]
            case "tool_call":
                self.text = ""
                self.join(update)
            case "tool_call_update" if update.get("status") in ("completed", "failed"):
                self._calls.pop(str(update.get("toolCallId")), None)
            case "tool_call_update":
                self.join(update)

    def join(self, news: Json) -> Json:
        """All that is known of a tool call, since each message about it carries only what changed."""
        call = self._calls.setdefault(str(news.get("toolCallId")), {"firstTitle": news.get("title")})
        call.update({key: value for key, value in news.items() if value not in (None, {}, [])})
        return dict(call)

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Stop the clock while the owner decides. The block is cancelled if the turn ends first."""
        with trio.CancelScope() as question:
            if self.cancelled:
                question.cancel()
            self._questions.add(question)
            self.heard()
            try:
                yield
            finally:
                self._questions.remove(question)
                self.heard()

    def cancel(self) -> None:
        self.cancelled = True
        self.patience.cancel()
        for question in self._questions:
            question.cancel()
