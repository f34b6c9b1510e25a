"""The agent's line to its client, and the turn that it is working on."""

import itertools
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from buzznode.harness import wire
from buzznode.harness.wire import Json, dig

_OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]


class TurnCancelled(Exception):
    pass


class Client:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self.session_id = ""
        self.replies: dict[int, queue.SimpleQueue[Json]] = {}
        self.ids = itertools.count(1)
        self._writing = threading.Lock()

    def write(self, line: bytes) -> None:
        with self._writing, suppress(BrokenPipeError):  # then stdin ends too, and with it the agent
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def update(self, kind: str, /, **fields: Any) -> None:
        params = {"sessionId": self.session_id, "update": {"sessionUpdate": kind, **fields}}
        self.write(wire.encode(method="session/update", params=params))


class Turn:
    """Runs in a thread of its own. `cancel` and `steer` come from the thread that reads stdin."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.usage: dict[str, int] = {}
        self._cancelled = threading.Event()
        self._abort: Callable[[], object] | None = None
        self._steered: list[str] | None = []  # None once it is too late
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            if self._abort:
                with suppress(OSError):
                    self._abort()

    def steer(self, text: str) -> bool:
        with self._lock:
            if self._steered is None or self._cancelled.is_set():
                return False
            self._steered.append(text)
            return True

    def take_steered(self, *, or_finish: bool = False) -> list[str]:
        """The text added since the last call. With `or_finish`, if there is none, none is accepted later."""
        with self._lock:
            texts = self._steered or []
            self._steered = None if or_finish and not texts else []
            return texts

    def pause(self, seconds: float = 0) -> None:
        """Raises `TurnCancelled`, as does everything here that waits."""
        if self._cancelled.wait(seconds):
            raise TurnCancelled

    @contextmanager
    def aborted_by(self, abort: Callable[[], object]) -> Iterator[None]:
        """Have a cancel call `abort`, which must make the block end soon."""
        try:
            with self._lock:
                self._abort = abort
            if self._cancelled.is_set():
                self.cancel()
            yield
        finally:
            with self._lock:
                self._abort = None
            self.pause()

    def say(self, text: str) -> None:
        self.client.update("agent_message_chunk", content={"type": "text", "text": text})

    def count(self, **tokens: int) -> None:
        """Add to the turn's usage, under ACP's names."""
        for name, number in tokens.items():
            self.usage[name] = self.usage.get(name, 0) + number

    def begin_call(self, **fields: Any) -> str:
        self.pause()
        call_id = f"call-{next(self.client.ids)}"
        self.client.update("tool_call", toolCallId=call_id, status="pending", **fields)
        return call_id

    def end_call(self, call_id: str, text: str, *, ok: bool) -> None:
        content = [{"type": "content", "content": {"type": "text", "text": text}}]
        status = "completed" if ok else "failed"
        self.client.update("tool_call_update", toolCallId=call_id, status=status, content=content)

    def permitted(self, call_id: str) -> bool:
        request_id = next(self.client.ids)
        reply = self.client.replies[request_id] = queue.SimpleQueue()
        params = {
            "sessionId": self.client.session_id,
            "toolCall": {"toolCallId": call_id},
            "options": _OPTIONS,
        }
        self.client.write(wire.encode(id=request_id, method="session/request_permission", params=params))
        with self.aborted_by(lambda: reply.put({})):
            outcome = dig(reply.get(), "result", "outcome")
        if dig(outcome, "outcome") == "cancelled":
            raise TurnCancelled
        return bool(dig(outcome, "optionId") == "allow")
