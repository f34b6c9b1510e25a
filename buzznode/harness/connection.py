"""JSON-RPC with an agent process, over its stdin and stdout."""

import itertools
import json
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio

from buzznode.harness import wire
from buzznode.harness.contract import LAST_OUTPUT
from buzznode.harness.supervisor import Child, keep_tail
from buzznode.harness.wire import Json, RpcError, dig

MAX_LINE_BYTES = 16 * 1024 * 1024
STDERR_TAIL_BYTES = 1500
EXIT_SECONDS = 1.0  # for an agent to save its session once its stdin closes

log = logging.getLogger(__name__)


class Disconnected(Exception):
    """No reply will come. The message completes a sentence that begins with the agent's name."""


class Reply:
    def __init__(self) -> None:
        self.arrived = trio.Event()
        self._outcome: Json | Exception = {}

    def settle(self, outcome: Json | Exception) -> None:
        self._outcome = outcome
        self.arrived.set()

    def result(self) -> Json:
        """Raises `RpcError` or `Disconnected`."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


class Connection:
    """Sending never blocks, so an agent that stops reading cannot hold up a deadline or a cancel."""

    def __init__(self, child: Child) -> None:
        self.closed = trio.Event()
        self._child = child
        self._ids = itertools.count(1)
        self._pending: dict[int, Reply] = {}
        self._outbox, self._unsent = trio.open_memory_channel[bytes](math.inf)
        self._stderr = bytearray()
        self._reason: str | None = None

    def send(self, **fields: Any) -> None:
        with suppress(trio.ClosedResourceError):
            self._outbox.send_nowait(wire.encode(**fields))

    def start(self, method: str, params: Json) -> Reply:
        reply = Reply()
        if self.closed.is_set():
            reply.settle(Disconnected(self._reason))
        else:
            request_id = next(self._ids)
            self.send(id=request_id, method=method, params=params)
            self._pending[request_id] = reply
        return reply

    async def request(self, method: str, params: Json) -> Json:
        reply = self.start(method, params)
        await reply.arrived.wait()
        return reply.result()

    def last_words(self) -> str:
        text = self._stderr.decode(errors="replace").strip()
        return LAST_OUTPUT + text if text else ""

    async def close(self, reason: str, patience: float = EXIT_SECONDS) -> None:
        """End the process tree. Whoever still waits for a reply is given `reason`."""
        self._reason = self._reason or reason
        await self._child.end(patience)

    async def serve(self, handle: Callable[[Json], None]) -> None:
        """Pass the agent's requests and notifications to `handle`, until the process ends."""
        assert self._child.stderr
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                nursery.start_soon(keep_tail, self._child.stderr, self._stderr, STDERR_TAIL_BYTES)
                nursery.start_soon(self._read, handle)
                status = await self._child.wait()
                await self._child.end()  # its descendants may hold the pipes open
                self._outbox.close()
                nursery.cancel_scope.relative_deadline = 5
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            self._reason = self._reason or f"{how}.{self.last_words()}"
        finally:
            self._outbox.close()
            self.closed.set()
            for reply in self._pending.values():
                reply.settle(Disconnected(self._reason))
            self._pending.clear()

    async def _write(self) -> None:
        async for line in self._unsent:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):  # `serve` reports the exit
                await self._child.stdin.send_all(line)

    async def _read(self, handle: Callable[[Json], None]) -> None:
        line, skipping = bytearray(), False
        async for chunk in self._child.stdout:
            for index, piece in enumerate(chunk.split(b"\n")):
                if index:
                    self._receive(line, handle)
                    line, skipping = bytearray(), False
                if not skipping:
                    line.extend(piece)
                if len(line) > MAX_LINE_BYTES:
                    # An update or stray output can be missed. A request or a reply cannot.
                    if line.startswith(b"{") and b'"session/update"' not in line[:200]:
                        return await self.close(f"sent a message of over {MAX_LINE_BYTES >> 20} MiB.", 0)
                    line, skipping = bytearray(), True
        self._receive(line, handle)
        return await self._child.end(EXIT_SECONDS)

    def _receive(self, line: bytearray, handle: Callable[[Json], None]) -> None:
        message = _decode(line)
        if not isinstance(message, dict):
            return
        if "method" in message:
            try:
                handle(message)
            except Exception:
                log.exception("could not handle an agent's %s", message["method"])
        elif isinstance(message.get("id"), int) and (reply := self._pending.pop(message["id"], None)):
            result = message.get("result")
            error = message.get("error")
            reply.settle(_error(error) if error else result if isinstance(result, dict) else {})


def _decode(line: bytearray) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError, msgspec.DecodeError):
        # JavaScript agents cut strings in the middle of a surrogate pair, which msgspec refuses.
        with suppress(ValueError, RecursionError):
            lenient = json.loads(line.decode(errors="replace"))
            return json.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    return None


def _error(error: Any) -> RpcError:
    message = str(dig(error, "message") or error)
    data = dig(error, "data")
    detail = data if isinstance(data, str) else dig(data, "details") or dig(data, "message")
    if detail and str(detail) not in message:
        message = f"{message}: {detail}"
    code = dig(error, "code")
    return RpcError(
        code if isinstance(code, int) else wire.INTERNAL_ERROR, message.removeprefix("Internal error: ")
    )
